"""The rows of a hardening run: several files, an audit's examples, and the splits of an earlier run.

No test row may be one that the model has learnt, whether from a disguised copy or through its start.
"""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.threshold import rows_wanted
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples, is_harmless
from unhorse.data.readers.tables import Source, as_path, is_table
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits, scarce_classes, split
from unhorse.errors import UnhorseError
from unhorse.experiments.classifiers.data import Dataset, dataset_of, read_sources
from unhorse.experiments.classifiers.leakage import split_rows
from unhorse.experiments.hardening.hard_cases import HardCases, read_hard_cases
from unhorse.models.training_rows import PARTS, read_splits, short_keys
from unhorse.notes import Note
from unhorse.settings.commands import HardenOptions
from unhorse.settings.training import Settings
from unhorse.shields.lexicon import lexicon_for
from unhorse.shields.reader import Reader as TextReader
from unhorse.text.texts import SEPARATOR, Pair
from unhorse.text.threats.catalogue import threat_names
from unhorse.text.tokenizer import blank_tokenizer

_AUDIT_COLUMNS = {"original", "adversarial", "label", "threat"}
_COMPARED_CHARACTERS = 20_000
_SPARE_SHARE = 0.2
_PLENTY = 2  # Training keeps at least this many harmless rows for each other one.


def _sources_in(data: Source) -> list[Source]:
    """Return each of several files or tables. A list of anything else is the rows of one source."""
    if isinstance(data, list | tuple) and data and all(as_path(one) or is_table(one) for one in data):
        return list(data)
    return [data]


def _examples_file(source: Source) -> Path | None:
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
        if not _AUDIT_COLUMNS.issubset(first.split(",")):
            return None
        exact = path.with_suffix(".jsonl")
        return exact if path.stem == "examples" and exact.exists() else path
    return path if all(f'"{name}": ' in first for name in ("original", "adversarial", "edits")) else None


def audits_among(data: Source) -> list[Path]:
    """Return the files of those sources that hold an audit's examples."""
    return list(filter(None, map(_examples_file, _sources_in(data))))


def read_pooled(options: HardenOptions, settings: Settings) -> tuple[Dataset, HardCases]:
    """Split all the labelled files as one, and then add the audits' examples to the training rows."""
    given = _sources_in(options.data)
    if not (labelled := [source for source in given if _examples_file(source) is None]):
        raise UnhorseError(
            "An audit's examples are not enough to train on. Name a file of labelled texts before them."
        )
    sources = read_sources(options.model_copy(update={"data": labelled[0]}))
    main, notes, seed = sources.main, sources.notes, settings.seed
    further: list[tuple[str, Examples]] = []
    for source in labelled[1:]:
        reading = sources.reader.labelled(source, like=main)
        _check_shape(reading.name, len(reading.text_columns) == 2, main)
        notes += reading.notes
        if new := sorted(reading.examples.class_counts().keys() - main.examples.class_counts().keys()):
            sentence = (
                f"{reading.name} adds classes that {main.name} lacks: {new[:10]}. Check that it should."
            )
            notes.append(Note("new_classes", sentence))
        further.append((reading.name, reading.examples))
    rows = sources.rows | {"data": Examples.joined([main.examples, *(examples for _, examples in further)])}
    (splits,), grouping = split_rows(rows, seed, notes)
    if earlier := read_splits(settings.init or (settings.model if settings.pretrained else None)):
        splits = _as_before(splits, rows, earlier, seed, notes)
    elif "dev" not in rows:
        splits = _with_more_harmless_dev(splits, settings.target, options.rate, seed)
    if further:
        splits = _without_disguised_copies(splits, notes)
    for path in audits_among(options.data):
        originals, evasions = _learnable(path, *_read_examples(path, main, splits.classes), notes)
        splits = _with_examples(splits, path, originals, evasions, notes)
        further.append((str(path), evasions))
    if further:
        paths = list(map(as_path, given))
        digests = [str(sources.hashes["data"]), *(examples.digest()[:16] for _, examples in further)]
        sources = replace(
            sources,
            main=replace(main, name=" + ".join([main.name, *(name for name, _ in further)])),
            arguments=sources.arguments | {"data": list(map(str, paths)) if all(paths) else ...},
            hashes=sources.hashes | {"data": "+".join(digests)},
        )
    cases = read_hard_cases(options, main, splits, notes)
    if cases.digest:
        sources = replace(sources, hashes=sources.hashes | {"hard_cases": cases.digest})
    return dataset_of(sources, [splits], grouping, settings), cases


def read_untested(options: HardenOptions, settings: Settings) -> Dataset:
    """Hold out only dev rows, unless given. If some class cannot spare one, training rows pick the epoch."""
    sources = read_sources(options)
    data, seed = sources.main.examples, settings.seed
    groups, nothing = groups_of(data.texts, data.labels, data.groups), data.take([])
    if "dev" in sources.rows:
        splits = split(data, sources.rows["dev"], nothing, seed, groups)
    elif scarce_classes(data, groups, 2):
        splits = split(data, data, nothing, seed, groups)
    else:
        splits = split(data, None, nothing, seed, groups)
        splits = _with_more_harmless_dev(splits, settings.target, options.rate, seed)
    return dataset_of(sources, [splits], None, settings)


def _with_more_harmless_dev(splits: Splits, target: str | None, rate: float, seed: int) -> Splits:
    """Move harmless training rows to the dev rows, where they are plenty and the threshold needs them."""
    train = splits.train
    harmless = np.array([is_harmless(label, target) for label in train.labels])
    spare = min(_SPARE_SHARE * harmless.sum(), harmless.sum() - _PLENTY * (~harmless).sum())
    held = sum(is_harmless(label, target) for label in splits.dev.labels)
    if (wanted := min(spare, rows_wanted(rate) - held)) < 1:
        return splits
    groups = groups_of(train.texts, train.labels, train.groups)
    drawn = np.random.default_rng(seed).permutation(np.setdiff1d(groups, groups[~harmless]))
    moved = np.isin(groups, drawn[np.cumsum(np.bincount(groups)[drawn]) <= wanted])
    dev = Examples.joined([splits.dev, _marked(train, moved)])
    return replace(splits, train=_marked(train, ~moved), dev=dev)


def _marked(rows: Examples, marks: NDArray[np.bool_]) -> Examples:
    return rows.take(np.flatnonzero(marks).tolist())


def _as_before(
    fresh: Splits, rows: dict[str, Examples], earlier: dict[str, str], seed: int, notes: list[Note]
) -> Splits:
    """Keep each group in the split that it had for the starting model, and split only the new ones."""
    data = rows["data"]
    groups = groups_of(data.texts, data.labels, data.groups)
    open_parts = [name for name in PARTS if name not in rows]
    places = np.full(groups.max() + 1, len(PARTS))
    for group, key in zip(groups, short_keys(data.texts), strict=True):
        if (name := earlier.get(key)) in open_parts:
            places[group] = min(places[group], PARTS.index(name))
    if (places == len(PARTS)).all():
        kept = list(fresh.parts)
    else:
        kept = [_marked(data, places[groups] == at) for at in range(len(PARTS))]
        new = _marked(data, places[groups] == len(PARTS))
        for at, part in enumerate(_split_what_can_be(new, rows, seed)):
            kept[at] = rows.get(PARTS[at]) or Examples.joined([kept[at], part])
        notes.append(
            Note(
                "earlier_splits",
                f"Rows that the starting model has met keep their split. "
                f"New rows: {len(new):,} of {len(data):,}.",
            )
        )
    train, dev, test = kept
    if not all(map(len, kept)) or len(train.class_counts()) < len(fresh.classes):
        raise UnhorseError(
            "Too few rows are left to train and test on, once those that the starting model has met keep "
            "their split. Give all the files that it was hardened with, or `--dev` and `--test`."
        )
    if learnt := sum(earlier.get(key) == "train" for key in short_keys(test.texts)):
        notes.append(
            Note(
                "start_trained_on_test",
                f"Test rows that the starting model trained on: {learnt:,}. They flatter it.",
            )
        )
    return Splits(train, dev, test, fresh.classes)


def _split_what_can_be(new: Examples, rows: dict[str, Examples], seed: int) -> Sequence[Examples]:
    """Split new rows, unless they have only one class or a scarce one. Then all are for training."""
    nothing = new.take([])
    if len(new.class_counts()) < 2 or scarce_classes(new, groups_of(new.texts, new.labels, new.groups), 3):
        return new, nothing, nothing
    return split(new, nothing if "dev" in rows else None, nothing if "test" in rows else None, seed).parts


def _check_shape(name: str, pairs: bool, main: Reading) -> None:
    if pairs != (len(main.text_columns) == 2):
        raise UnhorseError(f"Only one of {main.name} and {name} holds sentence pairs. Leave one out.")


def _near(rows: Examples, splits: Splits, *, folded: bool) -> NDArray[np.bool_]:
    """Mark the rows that are copies of a dev or test row."""
    every = Examples.joined([rows, splits.dev, splits.test])
    texts = every.texts
    if folded:
        reader = TextReader(lexicon_for(texts, []))
        texts = [reader.read(text[:_COMPARED_CHARACTERS]).boldest for text in texts]
    groups = groups_of(texts, every.labels)
    return np.isin(groups[: len(rows)], groups[len(rows) :])


def _without_disguised_copies(splits: Splits, notes: list[Note]) -> Splits:
    near = _near(splits.train, splits, folded=True)
    train = _marked(splits.train, ~near)
    if not near.any() or len(train.class_counts()) < len(splits.classes):
        return splits
    notes.append(
        Note(
            "disguised_copies",
            f"Training rows left out as plain or disguised copies of a dev or test row: {near.sum():,}.",
        )
    )
    return replace(splits, train=train)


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


def _learnable(
    path: Path, originals: Examples, evasions: Examples, notes: list[Note]
) -> tuple[Examples, Examples]:
    """Leave out the examples whose harm a model does not read. It would learn to flag the text around it."""
    if not len(evasions):
        return originals, evasions
    threats = [""] * len(evasions)
    with suppress(UnhorseError):  # The first audits named no threat.
        threats = Reader("threat", "label").labelled(path).examples.texts
    unread = threat_names(lambda threat: not threat.learnable)
    readings = [" ".join(blank_tokenizer().cut(text[:_COMPARED_CHARACTERS])) for text in evasions.texts]
    sources = Counter(reading for reading, _ in set(zip(readings, originals.keys, strict=True)))
    pairs = zip(threats, readings, strict=True)
    kept = np.array([threat not in unread and sources[reading] == 1 for threat, reading in pairs])
    if not kept.all():
        sentence = (
            f"{path}: examples left out, since a model reads only the harmless text around them: "
            f"{(~kept).sum():,}. The shield reads the rest."
        )
        notes.append(Note("unread_examples", sentence))
    return _marked(originals, kept), _marked(evasions, kept)


def _with_examples(
    splits: Splits, path: Path, originals: Examples, evasions: Examples, notes: list[Note]
) -> Splits:
    near = _near(originals, splits, folded=False)
    note = f"{path}: examples that join the training rows, with their true labels: {(~near).sum():,}."
    if near.any():
        note += f" Left out, since they were made from dev or test rows: {near.sum():,}."
    notes.append(Note("audit_examples", note))
    train = Examples.joined([splits.train, _marked(evasions, ~near)])
    return replace(splits, train=train)
