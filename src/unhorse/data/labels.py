"""Labels that cannot be taken as one class each."""

import re

from unhorse.data.examples import bare
from unhorse.errors import UnhorseError

ONE_LABEL = "unhorse takes one label for each text, and no multi-label data."


def check_labels(name: str, labels: set[str]) -> None:
    seen: dict[str, str] = {}
    for label in sorted(labels):
        twin = seen.setdefault(re.sub(r"^(-?\d+)\.0+$", r"\1", bare(label) or label), label)
        if twin != label:
            raise UnhorseError(
                f"{name} has the labels {twin!r} and {label!r}. If they are one class, spell them alike; "
                "if they are two, rename one."
            )
    for label in sorted(labels):
        parts = [part.strip() for part in re.split("[,;|]", label)]
        written_list = re.fullmatch(r"\[.*[, ].*\]", label) and all(other[0] == "[" for other in labels)
        if written_list or (len(parts) > 1 and labels.issuperset(parts)):
            raise UnhorseError(
                f"{name} has the label {label[:80]!r}, which reads as several. {ONE_LABEL} Keep one for each "
                "row or, if the combination is a class of its own, give it a name."
            )
