"""From the user's arguments to a classifier's data, read, split and checked."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples
from unhorse.data.readers.sources import named_splits
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits, overlap
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.leakage import in_folds, split_rows
from unhorse.experiments.objectives import idle_notes
from unhorse.experiments.results.classifiers import DataSummary
from unhorse.experiments.task import Origin
from unhorse.files import digest_of, user_path
from unhorse.models.kinds import kind_of
from unhorse.registry import REGRESSION, TASKS
from unhorse.settings.commands import ClassifierOptions
from unhorse.settings.data import reading_options
from unhorse.settings.experiment import StudySettings
from unhorse.settings.training import Settings
from unhorse.stats.intervals import Groups
from unhorse.stats.metrics import Metric, is_imbalanced
from unhorse.stats.tasks.task import Array, Problem
from unhorse.text.batches import Encoded, Sequences
from unhorse.text.synonyms.assembly import threat_notes
from unhorse.text.texts import Columns, key_of
from unhorse.text.tokenizer import blank_tokenizer


@dataclass(frozen=True)
class ClassifierRows:
    splits: Splits
    unlabelled: list[str]
    text_columns: Columns
    summary: DataSummary
    task: str
    folds: Sequence[Splits] = ()
    """With these, `splits` has the first fold's training and dev rows, and the test rows of all."""

    @cached_property
    def problem(self) -> Problem:
        problem = TASKS[self.task]()
        return problem.fitted(problem.encode(self.splits.train.labels, self.splits.classes))

    def encoded(self, rows: Examples) -> Array:
        return self.problem.encode(rows.labels, self.splits.classes)

    @property
    def majority(self) -> float:
        """The dev accuracy of always predicting the majority class."""
        return self.problem.constant_accuracy(self.encoded(self.splits.dev))

    def majority_score(self, metric: Metric) -> float:
        """Return the dev score of the best model that ignores the text."""
        scores = self.problem.blind_scores(metric, self.encoded(self.splits.dev), len(self.splits.classes))
        return metric.unsigned(float(scores.mean()))

    @property
    def texts_to_learn_from(self) -> list[str]:
        return self.splits.train.texts + self.unlabelled

    @cached_property
    def test_groups(self) -> Groups:
        return groups_of(self.splits.test.texts, self.splits.test.labels, self.splits.test.groups)

    def labelled(self, sequences: list[Sequences]) -> list[Encoded]:
        """Pair the training, dev and test `sequences` with their encoded labels."""
        return [
            Encoded(ids, self.encoded(part)) for part, ids in zip(self.splits.parts, sequences, strict=True)
        ]


Splitter = Callable[
    [Reading, Reader, dict[str, Examples], int, list[str]], tuple[Splits, str | None, list[str]]
]
"""Does the work of `split_rows`, and is first given the main reading and its reader, to read more like it."""


def read_rows(
    options: ClassifierOptions, settings: Settings, semi: bool, splitter: Splitter | None = None
) -> tuple[ClassifierRows, Origin]:
    """Read and split the data. `semi` says that an objective trains on unlabelled texts too."""
    idle = options.unlabelled is not None and not semi
    if idle and kind_of(settings.model).pretrained:
        raise UnhorseError(
            "A model that is pretrained already learns from `--unlabelled` texts only with vat or smart. "
            "Give one as `--objective`."
        )
    own = named_splits(options.data)
    dev, test = (
        own.get(name) if source is None else named_splits(source).get(name, source)
        for name, source in (("dev", options.dev), ("test", options.test))
    )
    if count := getattr(options, "folds", None):
        if options.test is not None:
            raise UnhorseError("`--folds` tests on the data's own rows. Leave out `--test` or `--folds`.")
        test = None
    sources = {"data": options.data, "dev": dev, "test": test, "unlabelled": options.unlabelled}
    given = {name: source for name, source in sources.items() if source is not None}
    readers = Reader(**reading_options(options)).for_each(given)
    readings = _read_labelled(given, readers)
    main = readings["data"]
    examples = {name: reading.examples for name, reading in readings.items()}
    notes = [note for reading in readings.values() for note in reading.notes]
    if count:
        divider = in_folds(count, one_dev=isinstance(options, StudySettings))
        splits, grouping, leaks = split_rows(
            examples, settings.seed, notes, only_duplicates=False, split=divider
        )
        notes += [f"With --folds, the test split of {main.name} is not read."] if "test" in own else []
    elif splitter is None:
        splits, grouping, leaks = split_rows(examples, settings.seed, notes, only_duplicates=False)
    else:
        splits, grouping, leaks = splitter(main, readers["data"], examples, settings.seed, notes)
    folds = [replace(splits, other_folds=()), *splits.other_folds]
    if (tokens := settings.shorter_than) is not None:
        folds = [
            _shorter(one, tokens, [] if at else notes, dev_too="dev" not in given)
            for at, one in enumerate(folds)
        ]
    splits = folds[0]
    if test_overlap := overlap(splits.test, splits.train, splits.dev):
        notes.append(
            f"Test rows that repeat a training or dev text: {test_overlap:,} of {len(splits.test):,}. "
            "They flatter the test accuracy; remove them from one file for a clean figure."
        )
    if shared := overlap(splits.dev, splits.train):
        notes.append(f"Dev rows that repeat a training text: {shared:,} of {len(splits.dev):,}.")
    if count:
        splits = replace(splits, test=Examples.joined([fold.test for fold in folds]))
    imbalanced = is_imbalanced(list(splits.train.class_counts().values()) or [1])
    if (
        imbalanced
        and settings.target is None
        and (settings.metric or TASKS[main.task].metrics[0]) == "accuracy"
    ):
        notes.append(
            "The classes are imbalanced, and accuracy hides rare ones. --metric macro-f1 weighs all alike."
        )
    notes += [] if settings.preset else idle_notes(settings)
    notes += threat_notes(settings.substitutes)
    unlabelled = []
    if "unlabelled" in given:
        unlabelled = _read_unlabelled(given["unlabelled"], readers["unlabelled"], main, splits, notes)
        examples["unlabelled"] = Examples(unlabelled, [""] * len(unlabelled))
    if idle and (settings.init or settings.embeddings):
        notes.append("From a pretrained start, --unlabelled only adds to the vocabulary. Try vat or smart.")
    summary = DataSummary(
        name=main.name,
        **main.columns,
        classes=[] if main.task == REGRESSION else splits.classes,
        folds=count,
        imbalanced=imbalanced,
        train_rows=len(splits.train),
        dev_rows=len(splits.dev),
        test_rows=len(splits.test),
        unlabelled_rows=len(unlabelled),
        skipped=sum(reading.skipped for reading in readings.values()),
        truncated=0,
        test_overlap=test_overlap,
    )
    # A split that came with the data and has no path needs no argument of its own.
    named = {name: source if as_path(source) else getattr(options, name) for name, source in given.items()}
    paths = {name: str(as_path(one) or "") or ... for name, one in named.items() if one is not None}
    arguments = paths | reading_options(options)
    hashes = {name: examples[name].digest()[:16] if name in examples else None for name in sources}
    sizes = f"{len(splits.train):,} training, {len(splits.dev):,} dev and {len(folds[0].test):,} test rows"
    description = (
        f"{main.name}: texts from {' and '.join(map(repr, main.text_columns))}, "
        f"{TASKS[main.task].answers.format(len(splits.classes))} from {main.label_column!r}; "
        + (f"{count} folds of about {sizes}." if count else f"{sizes}.")
    )
    origin = Origin(
        main.name, arguments, hashes | {"groups": grouping} | _hashes(settings), description, notes, leaks
    )
    return ClassifierRows(
        splits, unlabelled, main.text_columns, summary, main.task, folds if count else ()
    ), origin


def _read_labelled(given: dict[str, object], readers: dict[str, Reader]) -> dict[str, Reading]:
    """Read the training, dev and test rows. If some have only a `ClassLabel`'s numbers, all go by those."""
    readings = {"data": (main := readers["data"].labelled(given["data"]))}
    readings |= {
        name: readers[name].labelled(given[name], like=main) for name in ("dev", "test") if name in given
    }
    plain = {
        label for reading in readings.values() if not reading.class_names for label in reading.examples.labels
    }
    return (
        {name: reading.spelt_as(plain) for name, reading in readings.items()}
        if any(map(str.isdecimal, plain))
        else readings
    )


def _hashes(settings: Settings) -> dict[str, str | None]:
    """Hash the local files that training starts from, so that a resumed run notices a change in them."""
    files = settings.model_dump(include={"model", "embeddings", "init"})
    is_folder = settings.pretrained and os.path.isfile(user_path(settings.model) / "config.json")  # noqa: PTH113
    files["model"] = settings.model if is_folder else None
    hashes = {name: file and digest_of(user_path(file)) for name, file in files.items()}
    synonyms = "".join(digest_of(user_path(name)) or "" for name in settings.substitutes or ())
    return hashes | {"substitutes": synonyms or None}


def _shorter(splits: Splits, tokens: int, notes: list[str], *, dev_too: bool) -> Splits:
    def short(rows: Examples) -> Examples:
        read = blank_tokenizer().encode(rows.texts, tokens)
        return rows.take(row for row, ids in enumerate(read) if len(ids) < tokens)

    kept = replace(splits, train=short(splits.train), dev=short(splits.dev) if dev_too else splits.dev)
    if not len(kept.dev) or len(kept.train.class_counts()) < len(splits.train.class_counts()):
        raise UnhorseError(
            f"{option('shorter_than', tokens)} leaves a class or the dev rows empty. Raise it."
        )
    left_out = len(splits.train) - len(kept.train)
    notes.append(f"Training rows left out for having {tokens:,} tokens or more: {left_out:,}.")
    return kept


def _read_unlabelled(
    source: object, reader: Reader, main: Reading, splits: Splits, notes: list[str]
) -> list[str]:
    texts, reading_notes = reader.unlabelled(source, main.text_columns)
    notes += reading_notes
    held_out = {*splits.dev.keys, *splits.test.keys}
    kept = [text for text in texts if key_of(text) not in held_out]
    if not kept:
        raise UnhorseError(
            "`--unlabelled` has no text beyond the dev and test rows. Add some, or leave it out."
        )
    if len(kept) < len(texts):
        notes.append(
            f"Unlabelled texts left out since they repeat a dev or test text: {len(texts) - len(kept):,}."
        )
    return kept
