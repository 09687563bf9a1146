"""From the user's arguments to a classifier's data, read, split and checked."""

import os
from dataclasses import dataclass, replace

from unhorse.data.examples import Examples
from unhorse.data.readers.sources import named_splits
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits, overlap
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.leakage import split_rows
from unhorse.experiments.classifiers.scoring import TestSet
from unhorse.experiments.results.classifiers import DataSummary
from unhorse.experiments.run import Origin
from unhorse.files import digest_of, user_path
from unhorse.notes import Note
from unhorse.registry import REGRESSION, TASKS
from unhorse.settings.commands import ClassifierOptions
from unhorse.settings.data import reading_options
from unhorse.settings.experiment import FoldSettings
from unhorse.settings.training import Settings
from unhorse.shields import bare_folder
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import is_imbalanced
from unhorse.text.texts import key_of
from unhorse.text.tokenizer import blank_tokenizer
from unhorse.training.fit import TrainingRows


@dataclass(frozen=True)
class Sources:
    """A run's files as they were read, before any split."""

    main: Reading
    reader: Reader
    """The reader of the main file, to read more like it."""
    rows: dict[str, Examples]
    """The rows of `data`, and of any `dev` and `test`."""
    unlabelled: list[str] | None
    skipped: int
    arguments: dict[str, object]
    hashes: dict[str, str | None]
    notes: list[Note]
    """Each step that follows adds its own."""


@dataclass(frozen=True)
class Dataset:
    """Without a cross-validation, each list has one entry."""

    splits: list[Splits]
    rows: list[TrainingRows]
    origin: Origin

    def tests(self, recipe: Settings) -> TestSet:
        return TestSet(self.splits, self.rows[0].task, metric_in(recipe, self.rows[0].classes))


def read_dataset(options: ClassifierOptions, settings: Settings, *, one_dev: bool = False) -> Dataset:
    """Read and split the data. With `one_dev`, all folds share their dev rows, and none tests those."""
    folds = options.part(FoldSettings).folds
    sources = read_sources(options, folds)
    splits, grouping = split_rows(sources.rows, settings.seed, sources.notes, folds, one_dev=one_dev)
    return dataset_of(sources, splits, grouping, settings)


def read_sources(options: ClassifierOptions, folds: int | None = None) -> Sources:
    own = named_splits(options.data)
    given = {"data": options.data}
    for name, source in (("dev", options.dev), ("test", options.test)):
        given[name] = own.get(name) if source is None else named_splits(source).get(name, source)
    if folds and options.test is not None:
        raise UnhorseError("`--folds` tests on the data's own rows. Leave out `--test` or `--folds`.")
    given |= {"test": None if folds else given["test"], "unlabelled": options.unlabelled}
    given = {name: source for name, source in given.items() if source is not None}
    readers = Reader(**reading_options(options)).for_each(given)
    readings = _read_labelled(given, readers)
    main = readings["data"]
    notes = [note for reading in readings.values() for note in reading.notes]
    if folds and "test" in own:
        notes.append(Note("test_split_unread", f"With --folds, the test split of {main.name} is not read."))
    unlabelled = None
    if "unlabelled" in given:
        unlabelled, reading_notes = readers["unlabelled"].unlabelled(given["unlabelled"], main.text_columns)
        notes += reading_notes
    arguments: dict[str, object] = {}
    for name, source in given.items():
        if path := as_path(source) or as_path(getattr(options, name)):
            arguments[name] = str(path)
        elif getattr(options, name) is not None:  # A split that came with the data needs no argument.
            arguments[name] = ...
    rows = {name: reading.examples for name, reading in readings.items()}
    hashes = {name: rows[name].digest()[:16] if name in rows else None for name in ("data", "dev", "test")}
    skipped = sum(reading.skipped for reading in readings.values())
    arguments |= reading_options(options)
    return Sources(main, readers["data"], rows, unlabelled, skipped, arguments, hashes, notes)


def _read_labelled(given: dict[str, object], readers: dict[str, Reader]) -> dict[str, Reading]:
    """Read the training, dev and test rows. If some have only a `ClassLabel`'s numbers, all go by those."""
    main = readers["data"].labelled(given["data"])
    readings = {"data": main}
    for name in ("dev", "test"):
        if name in given:
            readings[name] = readers[name].labelled(given[name], like=main)
    plain = {label for one in readings.values() if not one.class_names for label in one.examples.labels}
    if any(map(str.isdecimal, plain)):
        return {name: reading.matched_to(plain) for name, reading in readings.items()}
    return readings


def dataset_of(sources: Sources, splits: list[Splits], grouping: str | None, settings: Settings) -> Dataset:
    """Check the splits, and describe them. `grouping` is a hash of the groups that they keep together."""
    main, notes = sources.main, sources.notes
    if (tokens := settings.shorter_than) is not None:
        before = len(splits[0].train)
        splits = [_shorter(fold, tokens, dev_too="dev" not in sources.rows) for fold in splits]
        left_out = before - len(splits[0].train)
        notes.append(
            Note(
                "long_rows_left_out",
                f"Training rows left out for having {tokens:,} tokens or more: {left_out:,}.",
            )
        )
    train, dev, test = splits[0].parts
    if test_overlap := overlap(test, train, dev):
        notes.append(
            Note(
                "test_overlap",
                f"Test rows that repeat a training or dev text: {test_overlap:,} of {len(test):,}. "
                "They flatter the test accuracy; remove them from one file for a clean figure.",
            )
        )
    if shared := overlap(dev, train):
        notes.append(
            Note("dev_overlap", f"Dev rows that repeat a training text: {shared:,} of {len(dev):,}.")
        )
    unlabelled = _unseen_texts(sources.unlabelled, splits, notes)
    classes = splits[0].classes
    summary = DataSummary(
        name=main.name,
        **main.columns,
        classes=[] if main.task == REGRESSION else classes,
        folds=len(splits) if len(splits) > 1 else None,
        imbalanced=is_imbalanced(list(train.class_counts().values()) or [1]),
        train_rows=len(train),
        dev_rows=len(dev),
        test_rows=sum(len(fold.test) for fold in splits),
        unlabelled_rows=len(unlabelled),
        skipped=sources.skipped,
        truncated=0,
        test_overlap=test_overlap,
    )
    sizes = f"{len(train):,} training, {len(dev):,} dev and {len(test):,} test rows"
    description = (
        f"{main.name}: texts from {' and '.join(map(repr, main.text_columns))}, "
        f"{TASKS[main.task].answers.format(len(classes))} from {main.label_column!r}; "
        + (f"{summary.folds} folds of about {sizes}." if summary.folds else f"{sizes}.")
    )
    digest = Examples(unlabelled, [""] * len(unlabelled)).digest()[:16] if unlabelled else None
    hashes = sources.hashes | {"unlabelled": digest, "groups": grouping} | _hashes_of_files(settings)
    rows = [
        TrainingRows(one.train, one.dev, classes, main.task, main.text_columns, unlabelled) for one in splits
    ]
    return Dataset(splits, rows, Origin(summary, sources.arguments, hashes, description, notes))


def _hashes_of_files(settings: Settings) -> dict[str, str | None]:
    """Hash the local files that training starts from, so that a resumed run notices a change in them."""
    config = bare_folder(user_path(settings.model)) / "config.json"
    is_folder = settings.pretrained and os.path.isfile(config)  # noqa: PTH113
    files = {
        "model": settings.model if is_folder else None,
        "embeddings": settings.embeddings,
        "init": settings.init,
    }
    hashes = {name: file and digest_of(user_path(file)) for name, file in files.items()}
    synonyms = "".join(digest_of(user_path(name)) or "" for name in settings.substitutes or ())
    return hashes | {"substitutes": synonyms or None}


def _shorter(splits: Splits, tokens: int, *, dev_too: bool) -> Splits:
    def short(rows: Examples) -> Examples:
        read = blank_tokenizer().encode(rows.texts, tokens)
        return rows.take(row for row, ids in enumerate(read) if len(ids) < tokens)

    kept = replace(splits, train=short(splits.train), dev=short(splits.dev) if dev_too else splits.dev)
    if not len(kept.dev) or len(kept.train.class_counts()) < len(splits.train.class_counts()):
        given = option("shorter_than", tokens)
        raise UnhorseError(f"{given} leaves a class or the dev rows empty. Raise it.")
    return kept


def _unseen_texts(unlabelled: list[str] | None, splits: list[Splits], notes: list[Note]) -> list[str]:
    """Return the unlabelled texts that repeat no dev or test row."""
    if unlabelled is None:
        return []
    held_out = {*splits[0].dev.keys, *(key for fold in splits for key in fold.test.keys)}
    kept = [text for text in unlabelled if key_of(text) not in held_out]
    if not kept:
        raise UnhorseError(
            "`--unlabelled` has no text beyond the dev and test rows. Add some, or leave it out."
        )
    if left_out := len(unlabelled) - len(kept):
        notes.append(
            Note(
                "unlabelled_overlap",
                f"Unlabelled texts left out since they repeat a dev or test text: {left_out:,}.",
            )
        )
    return kept
