"""The user's own harmless texts, which `--harmless` names."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unhorse.audit.rows import LabelledText, sampled
from unhorse.data.class_names import class_number
from unhorse.data.reading import Reader, Reading
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.settings.types import as_list


@dataclass(frozen=True)
class HarmlessFile:
    name: str
    rows: list[LabelledText]
    notes: list[Note]

    def sample(self, most: int, seed: int) -> "HarmlessFile":
        if len(self.rows) <= most:
            return self
        note = Note("harmless_sample", f"a sample of {most:,} of its {len(self.rows):,} texts was scored.")
        return HarmlessFile(self.name, sampled(self.rows, most, seed), [*self.notes, note.about(self.name)])

    @property
    def digest(self) -> str:
        content = json.dumps([self.name, [row.text for row in self.rows]])
        return hashlib.sha256(content.encode()).hexdigest()[:16]


def named_sources(given: Any) -> dict[str, Any]:
    """Return each source by its name: its key in a dict, or its file's stem."""
    if given is None or isinstance(given, Mapping):
        return {str(name): source for name, source in (given or {}).items()}
    sources: dict[str, Any] = {}
    for path in as_list(given):
        if not isinstance(path, str | os.PathLike):
            raise UnhorseError(
                '`--harmless` takes files. Give texts from memory a name, as in {"code": texts}.'
            )
        stem = Path(Path(os.path.abspath(path)).name.removesuffix(".gz")).stem  # noqa: PTH100
        if stem in sources:
            raise UnhorseError(f"`--harmless` names two files with the stem {stem!r}. Rename one.")
        sources[stem] = path
    return sources


def read_harmless(
    name: str, source: Any, like: Reading, numbers: Mapping[str, int], target: int, encoding: str
) -> HarmlessFile:
    """Read texts with or without labels. `numbers` has the class of each label of the data, `like`."""
    reader = Reader(encoding=encoding, role="harmless")
    labelled = None
    with suppress(UnhorseError):  # It need have no labels, and other faults show when it is read again.
        labelled = reader.labelled(source, like, known=like.text_columns).matched_to(numbers)
    if labelled and (classes := _known_classes(labelled, like, numbers)):
        pairs = zip(labelled.examples.texts, labelled.examples.labels, strict=True)
        texts, notes = [text for text, label in pairs if classes.get(label, target) == target], labelled.notes
        if not texts:
            raise UnhorseError(
                f"In {option('harmless', labelled.name)}, every row has a harmful label. Give harmless texts."
            )
        if harmful := len(labelled.examples) - len(texts):
            note = Note("harmful_rows", f"rows with a harmful label were left out: {harmful:,}.")
            notes = [*notes, note.about(labelled.name)]
    else:
        texts, notes = _unlabelled(reader, source, like, labelled)
    if not texts:
        raise UnhorseError(f"{option('harmless', name)} has only empty texts.")
    return HarmlessFile(
        name, [LabelledText(row, text, "", target) for row, text in enumerate(texts, 1)], notes
    )


def _known_classes(labelled: Reading, like: Reading, numbers: Mapping[str, int]) -> dict[str, int]:
    """Return the class of each label that the data has too, unless the labels seem to be something else."""
    names, labels = list(numbers), labelled.examples.class_counts()
    places = {label: class_number(label, names) for label in labels}
    known = {label: numbers[names[place]] for label, place in places.items() if place is not None}
    return known if labelled.label_columns == like.label_columns or len(known) == len(labels) else {}


def _unlabelled(
    reader: Reader, source: Any, like: Reading, labelled: Reading | None
) -> tuple[list[str], list[Note]]:
    try:
        return reader.unlabelled(source, known=like.text_columns)
    except UnhorseError as error:
        if labelled:  # Its labels show which column holds the texts.
            return list(labelled.examples.texts), labelled.notes
        raise UnhorseError(error.template.replace("`--unlabelled`", "`--harmless`")) from None
