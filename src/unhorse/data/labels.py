"""Checks that each label can be taken as one class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from unhorse.data.limits import CLASSES
from unhorse.errors import UnhorseError
from unhorse.text.texts import folded

ONE_LABEL = "For several labels a text, give `--task multi-label`."
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)? ?%?")
_FEW_CLASSES = 10


def check_names(name: str, labels: Collection[str]) -> None:
    """Refuse too many labels, and two that differ only in their spelling."""
    if len(labels) > CLASSES:
        raise UnhorseError(
            f"{name} has {len(labels):,} different labels, past the limit of {CLASSES:,}. "
            "Check `--label-column`."
        )
    seen: dict[str, str] = {}
    for label in sorted(labels):
        visible = "".join(sign for sign in folded(label) if unicodedata.category(sign) != "Cf")
        twin = seen.setdefault(re.sub(r"^(-?\d+)\.0+$", r"\1", visible.rstrip(".") or label), label)
        if twin != label:
            raise UnhorseError(
                f"{name} has the labels {twin!r} and {label!r}. If they are one class, spell them alike; "
                "if they are two, rename one."
            )


def check_classes(name: str, labels: set[str]) -> list[str]:
    """Refuse classes that are surely several labels, and return notes on those that may be no classes."""
    split = {label: [part.strip() for part in re.split("[,;|]", label)] for label in sorted(labels)}
    for label, parts in split.items():
        written_list = re.fullmatch(r"\[.*[, ].*\]", label) and all(other[0] == "[" for other in labels)
        if written_list or (len(parts) > 1 and labels.issuperset(parts)):
            raise UnhorseError(
                f"{name} has the label {label[:80]!r}, which reads as several. {ONE_LABEL} If the "
                "combination is a class of its own, give it a name."
            )
    uses = Counter(part for parts in split.values() for part in set(parts))
    notes = []
    if shared := [
        label for label, parts in split.items() if len(parts) > 1 and any(uses[one] > 1 for one in parts)
    ]:
        notes.append(
            f"{name}: a label such as {shared[0][:80]!r} is taken as one class. {ONE_LABEL.replace('`', '')}"
        )
    if _are_quantities(labels):
        notes.append(
            f"{name}: the labels look like numbers, such as scores, but are taken as {len(labels):,} classes "
            "with no order, so a near miss counts as wrong. --task regression predicts the number."
        )
    return notes


def _are_quantities(labels: set[str]) -> bool:
    """Return whether the labels are numbers, and unlike class ids: some have fractions, or many have gaps."""
    if len(labels) < 3 or not all(map(_NUMBER.fullmatch, labels)):
        return False
    values = [float(label.rstrip("% ").replace(",", ".")) for label in labels]
    gaps = max(values) - min(values) >= len(values)
    return not all(map(float.is_integer, values)) or (gaps and len(values) > _FEW_CLASSES)
