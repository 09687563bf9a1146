"""The rows of a hardening run: several files, an audit's examples, and the splits of an earlier run.

No test row may be one that the model has learnt, whether from a disguised copy or through its start.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples
from unhorse.data.readers.tables import Source, as_path, is_table
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits, scarce_classes, split
from unhorse.errors import UnhorseError
from unhorse.experiments.classifiers.leakage import split_rows
from unhorse.experiments.hardening.threshold import with_more_harmless_dev
from unhorse.models.training_rows import PARTS, short_keys
from unhorse.settings.experiment import USUAL_FALSE_ALARMS
from unhorse.text.folding import folding
from unhorse.text.texts import SEPARATOR, Pair

_AUDIT_COLUMNS = {"original", "adversarial", "label", "threat"}


def sources_in(data: Source) -> list[Source]:
    """Return each of several files or tables. A list of anything else is the rows of one source."""
    if isinstance(data, list | tuple) and data and all(as_path(one) or is_table(one) for one in data):
        return list(data)
    return [data]


def examples_file(source: Source) -> Path | None:
    """Return the file of an audit's examples, if the source is that or the audit's folder."""
    path = as_path(source)
    if path is not None and path.is_dir() and (path / "run.json").exists():
        path /= "examples.jsonl"
        if not path.exists():
            raise UnhorseError(f"{path.parent} holds no finished audit. Name a file of labelled texts.")
        return path
    if path is None or path.suffix not in (".jsonl", ".csv") or not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = file.readline(2**24).strip()
    if not first and path.name == "examples.jsonl":
        return path
    if path.suffix == ".csv":
        # The table may have an apostrophe before a text, and runs a pair's halves together.
        exact = path.with_suffix(".jsonl")
        is_ours = _AUDIT_COLUMNS.issubset(first.split(","))
        return None if not is_ours else exact if path.stem == "examples" and exact.exists() else path
    return path if all(f'"{name}": ' in first for name in ("original", "adversarial", "edits")) else None


@dataclass
class Pooling:
    """Splits the main source together with the `others`, and then adds the examples of the `audits`."""

    others: Sequence[Source]
    audits: Sequence[Path]
    earlier: dict[str, str]
    """The split that each row was in when the starting model was trained."""
    target: str | None = None
    false_alarms: float = USUAL_FALSE_ALARMS
    names: list[str] = field(default_factory=list)
    digests: list[str] = field(default_factory=list)
    """These are filled with the further sources' names and hashes, as they are read."""

    def __call__(
        self, main: Reading, reader: Reader, rows: dict[str, Examples], seed: int, notes: list[str]
    ) -> tuple[Splits, str | None, list[str]]:
        readings = [reader.labelled(source, like=main) for source in self.others]
        for reading in readings:
            _check_shape(reading.name, len(reading.text_columns) == 2, main)
            notes += reading.notes + _new_labels(reading, main)
            self._read(reading.name, reading.examples)
        data = Examples.joined([main.examples, *(reading.examples for reading in readings)])
        splits, grouping, leaks = split_rows(rows | {"data": data}, seed, notes, only_duplicates=False)
        if self.earlier:
            splits = self._as_before(splits, data, rows, seed, notes)
        elif "dev" not in rows:
            splits = with_more_harmless_dev(splits, self.target, self.false_alarms, seed)
        if readings:
            splits = _without_disguised_copies(splits, notes)
        for path in self.audits:
            originals, evasions = _read_examples(path, main, splits.classes)
            self._read(str(path), evasions)
            splits = _with_examples(splits, path, originals, evasions, notes)
        return splits, grouping, leaks

    def _read(self, name: str, rows: Examples) -> None:
        self.names.append(name)
        self.digests.append(rows.digest()[:16])

    def _as_before(
        self, fresh: Splits, data: Examples, rows: dict[str, Examples], seed: int, notes: list[str]
    ) -> Splits:
        """Keep each group in the split that it had, and split only the new ones."""
        groups = groups_of(data.texts, data.labels, data.groups)
        open_parts = [name for name in PARTS if name not in rows]
        places = np.full(groups.max() + 1, len(PARTS))
        for group, key in zip(groups, short_keys(data.texts), strict=True):
            if (name := self.earlier.get(key)) in open_parts:
                places[group] = min(places[group], PARTS.index(name))
        if (places == len(PARTS)).all():
            kept = list(fresh.parts)
        else:
            *kept, new = (data.take(np.flatnonzero(places[groups] == at).tolist()) for at in range(4))
            for at, part in enumerate(_split_what_can_be(new, rows, seed)):
                kept[at] = rows.get(PARTS[at]) or Examples.joined([kept[at], part])
            notes.append(
                f"Rows that the starting model has met keep their split. New rows: {len(new):,} of "
                f"{len(data):,}."
            )
        if not all(map(len, kept)) or len(kept[0].class_counts()) < len(fresh.classes):
            raise UnhorseError(
                "Too few rows are left to train and test on, once those that the starting model has met keep "
                "their split. Give all the files that it was hardened with, or `--dev` and `--test`."
            )
        if learnt := sum(self.earlier.get(key) == "train" for key in short_keys(kept[2].texts)):
            notes.append(f"Test rows that the starting model trained on: {learnt:,}. They flatter it.")
        return Splits(kept[0], kept[1], kept[2], fresh.classes)


def _split_what_can_be(new: Examples, rows: dict[str, Examples], seed: int) -> Sequence[Examples]:
    """Split new rows, unless they have only one class or a scarce one. Then all are for training."""
    nothing = new.take([])
    if len(new.class_counts()) < 2 or scarce_classes(new, groups_of(new.texts, new.labels, new.groups), 3):
        return new, nothing, nothing
    return split(new, nothing if "dev" in rows else None, nothing if "test" in rows else None, seed).parts


def _check_shape(name: str, pairs: bool, main: Reading) -> None:
    if pairs != (len(main.text_columns) == 2):
        raise UnhorseError(f"Only one of {main.name} and {name} holds sentence pairs. Leave one out.")


def _new_labels(reading: Reading, main: Reading) -> list[str]:
    if not (new := sorted(reading.examples.class_counts().keys() - main.examples.class_counts().keys())):
        return []
    return [f"{reading.name} adds classes that {main.name} lacks: {new[:10]}. Check that it should."]


def _near(rows: Examples, splits: Splits, *, folded: bool) -> np.ndarray:
    """Mark the rows that are copies of a dev or test row."""
    every = Examples.joined([rows, splits.dev, splits.test])
    texts = list(map(folding().normalize_str, every.texts)) if folded else every.texts
    groups = groups_of(texts, every.labels)
    return np.isin(groups[: len(rows)], groups[len(rows) :])


def _without_disguised_copies(splits: Splits, notes: list[str]) -> Splits:
    near = _near(splits.train, splits, folded=True)
    train = splits.train.take(np.flatnonzero(~near).tolist())
    if not near.any() or len(train.class_counts()) < len(splits.classes):
        return splits
    notes.append(f"Training rows left out as plain or disguised copies of a dev or test row: {near.sum():,}.")
    return Splits(train, splits.dev, splits.test, splits.classes)


def _read_examples(path: Path, main: Reading, classes: list[str]) -> tuple[Examples, Examples]:
    """Return an audit's originals and the texts that were made of them, both with their true labels."""
    if not path.stat().st_size:
        return Examples([], []), Examples([], [])
    originals, evasions = (
        Reader(column, "label", task=main.task).labelled(path).examples
        for column in ("original", "adversarial")
    )
    if len(originals) != len(evasions):
        raise UnhorseError(f"{path} has an example with an empty text. Remove that row.")
    if unknown := sorted(set(evasions.class_counts()) - set(classes)):
        raise UnhorseError(
            f"{path} has labels that the data lacks: {unknown[:10]}. Give an audit of rows that are labelled "
            f"like these ({classes[:10]})."
        )
    if len(main.text_columns) == 2:
        _check_shape(str(path), all(SEPARATOR in text for text in evasions.texts), main)
        evasions = Examples([Pair(*text.split(SEPARATOR, 1)) for text in evasions.texts], evasions.labels)
    return originals, evasions


def _with_examples(
    splits: Splits, path: Path, originals: Examples, evasions: Examples, notes: list[str]
) -> Splits:
    near = _near(originals, splits, folded=False)
    note = f"{path}: examples that join the training rows, with their true labels: {(~near).sum():,}."
    if near.any():
        note += f" Left out, since they were made from dev or test rows: {near.sum():,}."
    notes.append(note)
    train = Examples.joined([splits.train, evasions.take(np.flatnonzero(~near).tolist())])
    return Splits(train, splits.dev, splits.test, splits.classes)
