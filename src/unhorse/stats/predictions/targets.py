"""Turns labels and predictions into what a metric reads, and refuses those that it cannot score."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from unhorse.errors import UnhorseError
from unhorse.settings.verdict import ScoringOptions
from unhorse.stats.metrics import Metric
from unhorse.stats.predictions.arrays import Array, Column

_TAG = re.compile(r"O|[BIESLU]([-_].+)?")
_IGNORED = -100  # Hugging Face gives this label to tokens that are not scored.
_WHOLE = re.compile(r"-?(0|[1-9]\d*)(\.0+)?")
_FEW_ROWS = 20
_SURELY = 3  # This many standard errors are no chance.
_OF_CLASSES = ("classes", "scores")


class Targets(Protocol):
    labels: Array
    notes: list[str]

    def read(self, run: Column) -> Array: ...


def targets_for(metric: Metric, labels: Column, options: ScoringOptions) -> Targets:
    labels, options = _without_one_hot(labels, options) if metric.reads in _OF_CLASSES else (labels, options)
    several = labels.values.ndim > 1 or any(isinstance(row, list) for row in labels.values[:1])
    by_class = SeveralLabels if several else OneLabel
    kinds: dict[str, Any] = {"classes": by_class, "scores": by_class, "numbers": Numbers, "tags": Tags}
    if options.positive is not None and metric.reads not in _OF_CLASSES:
        raise UnhorseError(
            f"`--positive` names a class, and {metric.label} has no use for one. Leave it out."
        )
    targets: Targets = kinds.get(metric.reads, AsGiven)(metric, labels, options)
    return targets


def _without_one_hot(labels: Column, options: ScoringOptions) -> tuple[Column, ScoringOptions]:
    """Turn a matrix with a single 1 in every row into one class a row."""
    values = labels.values
    if values.ndim != 2 or values.dtype.kind not in "biuf" or not np.isin(values, (0, 1)).all():
        return labels, options
    classes = list(labels.header or range(values.shape[1])) if options.classes is None else options.classes
    if (values.sum(1) != 1).any() or len(classes) != values.shape[1]:
        return labels, options
    named = replace(labels, values=np.array(list(map(str, classes)))[values.argmax(1)], header=None)
    return named, options.model_copy(update={"classes": classes})


def class_name(value: Any) -> str:
    """Spell a class so that 1, 1.0, "1" and True are one."""
    spelt = str(value).strip()
    spelt = {"true": "1", "false": "0"}.get(spelt.lower(), spelt)
    return spelt.partition(".")[0] if _WHOLE.fullmatch(spelt) else spelt


def _names(values: Array) -> tuple[list[str], Array]:
    """Return the names of the different values, and each row's place among them."""
    different, places = np.unique(
        values.astype(str) if values.dtype == object else values, return_inverse=True
    )
    return [class_name(value) for value in different.tolist()], places


def _ordered(names: Sequence[str], given: Sequence[Any] | None, labels: Column) -> list[str]:
    if given is None:
        return sorted(set(names), key=int if all(map(_WHOLE.fullmatch, names)) else str)
    classes = list(map(class_name, given))
    if len(set(classes)) < len(classes):
        raise UnhorseError("`--classes` names a class twice. Give each once.")
    if unknown := sorted(set(names) - set(classes)):
        if all(name.isdecimal() and int(name) < len(classes) for name in names):
            return [str(number) for number in range(len(classes))]  # The labels are places in the list.
        raise UnhorseError(f"`--classes` lacks {unknown[0]!r}, which is among {labels.name}.")
    return classes


def _positive(options: ScoringOptions, classes: list[str]) -> int | None:
    if options.positive is None:
        return None
    for known in (classes, [] if options.classes is None else list(map(class_name, options.classes))):
        if (name := class_name(options.positive)) in known:
            return known.index(name)
    raise UnhorseError(f"`--positive` cannot be {options.positive}. The classes are {_some(classes)}.")


def _some(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:8]) + (", ..." if len(names) > 8 else "")


def _numbers(column: Column, advice: str) -> Array:
    try:
        numbers = column.values.astype(np.float64)
    except (TypeError, ValueError):
        numbers = None
    if numbers is not None and np.isfinite(numbers).all():
        return numbers
    rows = column.values.tolist()
    row = next((at for at, value in enumerate(rows) if _shape(value) in (None, *_unlike(value, rows[0]))), 0)
    raise column.refusal(row, f"is {rows[row]!r:.60}. {advice}")


def _shape(value: Any) -> tuple[int, ...] | None:
    """Return the shape of a row of finite numbers, and None for anything else."""
    try:
        numbers = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        return None
    return numbers.shape if np.isfinite(numbers).all() else None


def _unlike(value: Any, first: Any) -> list[tuple[int, ...] | None]:
    return [_shape(value)] if _shape(value) != _shape(first) else []


def _by_header(run: Column, scores: Array, classes: list[str]) -> Array:
    """Put columns that are named after the classes into the classes' order."""
    header = [class_name(name) for name in run.header or ()]
    if set(header) >= set(classes):
        first = [header.index(name) for name in classes]
        return scores[:, first + [at for at in range(len(header)) if at not in first]]
    return scores


def _are_probabilities(scores: Array) -> bool:
    return bool(scores.min() >= 0 and scores.max() <= 1)


def _rare_notes(metric: Metric, counts: Array) -> list[str]:
    fewest = int(counts[counts > 0].min())
    if metric.name == "accuracy" or fewest >= _FEW_ROWS:
        return []
    return [f"A class has only {fewest} of the rows, so the interval for {metric.label} is rough."]


class OneLabel:
    """Each row has one class. A run gives classes, one score a row, or a score for each class."""

    def __init__(self, metric: Metric, labels: Column, options: ScoringOptions) -> None:
        names, places = _names(labels.values)
        if (
            labels.values.dtype.kind == "f"
            and len(names) > 2
            and (labels.values % 1).any()
            and len(names) * 5 > len(labels)
        ):
            raise UnhorseError(
                f"Classes are needed for {metric.label}, and {labels.name} are quantities. "
                "Give `--metric rmse` or `--metric spearman`."
            )
        seen: dict[str, str] = {}
        for at, name in enumerate(names if options.classes is None else ()):
            if (twin := seen.setdefault(name.casefold().rstrip("."), name)) != name:
                raise UnhorseError(
                    f"Both {twin[:60]!r} and {name[:60]!r} are among {labels.name}. Spell them alike or, if "
                    "they are two classes, name all as `--classes`."
                )
            if len(parts := re.split(r"\s*[,;|]\s*", name)) > 1 and set(names).issuperset(parts):
                raise labels.refusal(
                    int(np.argmax(places == at)),
                    f"is {name[:60]!r}, which reads as several labels. Write each row's as a list, such as "
                    "[a, b], or name it among `--classes` if it is one class.",
                )
        self._metric, self._given = metric, options.classes
        self.classes = _ordered(names, options.classes, labels)
        self._true = np.array([self.classes.index(name) for name in names])[places]
        self._positive = _positive(options, self.classes)
        self.labels = self._true
        if metric.reads == "scores":
            if self._positive is not None:
                self.labels = (self._true == self._positive).astype(np.int64)
            if len(set(self.labels.tolist())) < 2:
                raise UnhorseError(f"Two classes are needed for {metric.label}, and {labels.name} have one.")
        self.notes = _rare_notes(metric, np.bincount(self.labels))

    def read(self, run: Column) -> Array:
        if self._metric.reads == "scores":
            return self._scores(run.probabilities or run)
        if run.values.ndim > 1 or any(isinstance(row, list) for row in run.values[:1]):
            best: Array = self._matrix(run).argmax(1)
            return best
        if run.values.dtype.kind == "f" and (run.values % 1).any() and not self._names_classes(run):
            return self._decided(run)
        return self._named(run)

    def _names_classes(self, run: Column) -> bool:
        return set(_names(run.values)[0]) <= set(self.classes)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def _named(self, run: Column) -> Array:
        names, places = _names(run.values)
        listed = list(map(class_name, [] if self._given is None else self._given))
        numbers = {name: at for at, name in enumerate(listed)} | {str(at): at for at in range(len(listed))}
        numbers |= {name: at for at, name in enumerate(self.classes)}
        unknown = [name for name in names if name not in numbers]
        folded = {name.casefold() for name in self.classes}
        twins = [
            name
            for name in unknown
            if name.casefold() in folded or name.casefold() in ("nan", "none", "null", "na", "n/a", "<na>")
        ]
        if twins or len(unknown) == len(names):
            name = (twins or unknown)[0]
            raise run.refusal(
                int(np.argmax(places == names.index(name))),
                f"is {name[:60]!r}, but the labels are {_some(self.classes)}. Spell them alike, or give "
                "`--classes` in order if these are their numbers.",
            )
        if unknown:
            self._note(
                f"Predictions of a class that no row has, such as {unknown[0][:60]!r}, count as wrong."
            )
        return np.array([numbers.get(name, len(self.classes)) for name in names])[places]

    def _matrix(self, run: Column) -> Array:
        """Return a score for each class, in their order. Classes that no row has come last."""
        scores = _numbers(run, "Every row needs one number for each class.")
        if scores.ndim != 2:
            raise UnhorseError(f"The shape of {run.name} is {scores.shape}, and not (rows, classes).")
        width, are_numbers = scores.shape[1], all(map(str.isdecimal, self.classes))
        if set(map(class_name, run.header or ())) >= set(self.classes):
            return _by_header(run, scores, self.classes)
        is_normalised = np.allclose(scores.sum(1), 1, atol=0.02)
        are_classes = are_numbers and np.isin(scores, list(map(int, self.classes))).all()
        if not is_normalised and (are_classes or (width != len(self.classes) and _are_probabilities(scores))):
            raise UnhorseError(
                f"The columns of {run.name} do not look like class scores. If each is a run, transpose it."
            )
        if width == len(self.classes):
            if self._given is None and not are_numbers:
                self._note(f"Columns of scores were taken in the order {_some(self.classes)}. See --classes.")
                self._check_side(run, scores[:, -1] - scores[:, 0])
            return scores
        if self._given is not None or not are_numbers or int(self.classes[-1]) >= width:
            raise UnhorseError(
                f"There are {len(self.classes)} classes ({_some(self.classes)}), but {width} columns of "
                f"scores in {run.name}. Name each column's class with `--classes`."
            )
        self._note(
            f"Scores have {width} columns, which were taken as the classes from 0 up. Some have no row."
        )
        return _by_header(replace(run, header=range(width)), scores, self.classes)

    def _scored_class(self, run: Column) -> int:
        """Return the class that one score a row is for."""
        if self._positive is not None:
            return self._positive
        if len(self.classes) != 2:
            raise UnhorseError(
                f"There are {len(self.classes)} classes ({_some(self.classes)}), but one score a row in "
                f"{run.name}. Give "
                "scores for each class, or for a number `--metric rmse`."
            )
        self._note_positive()
        return 1

    def _note_positive(self) -> None:
        if self.classes not in (["0", "1"], ["-1", "1"]):
            self._note(f"The positive class was taken to be {self.classes[1]!r}. --positive names another.")

    def _check_side(self, run: Column, scores: Array) -> None:
        """Refuse scores that plainly fall for the class that was assumed. They would reverse the verdict."""
        is_assumed = (
            self._given is None and (self._positive is None or run.values.ndim > 1) and len(self.classes) == 2
        )
        if not is_assumed or all(map(_WHOLE.fullmatch, self.classes)) or not np.ptp(scores):
            return
        if np.corrcoef(self._true, scores)[0, 1] < -_SURELY / np.sqrt(len(scores)):
            raise UnhorseError(
                f"The scores in {run.name} were taken to be for {self.classes[1]!r}, but are higher for "
                f"{self.classes[0]!r}. Give `--positive` for a lone score, or the columns' `--classes`."
            )

    def _decided(self, run: Column) -> Array:
        positive = self._scored_class(run)
        if len(self.classes) != 2:
            raise UnhorseError(
                f"One score a row in {run.name} cannot pick one of {len(self.classes)} classes."
            )
        if run.values.min() > 0 and not _are_probabilities(run.values):
            raise UnhorseError(
                f"The scores in {run.name} are neither probabilities nor logits, so they give no classes. "
                "Give the predicted classes, or `--metric auc`."
            )
        self._check_side(run, run.values)
        cut = 0.5 if _are_probabilities(run.values) else 0
        self._note(f"A score above {cut:g} counts as a prediction of {self.classes[positive]!r}.")
        return np.where(run.values > cut, positive, 1 - positive)

    def _scores(self, run: Column) -> Array:
        if run.values.ndim == 1 and not any(isinstance(row, list) for row in run.values[:1]):
            scores = _numbers(
                run, f"Scores or probabilities are needed for {self._metric.label}, and not classes."
            )
            self._scored_class(run)
            self._check_side(run, scores)
            if len(np.unique(scores)) == 2 and self._names_classes(run):
                self._note(
                    f"Some predictions are classes. Scores would tell more about {self._metric.label}."
                )
                return np.asarray(self._named(run) == self._scored_class(run), dtype=np.float64)
            return scores
        scores = self._matrix(run)
        if self._positive is None and len(self.classes) > 2:
            return scores
        positive = self._scored_class(run)
        if _are_probabilities(scores):
            return scores[:, positive]
        odds: Array = scores[:, positive] - np.logaddexp.reduce(np.delete(scores, positive, 1), axis=1)
        return odds


class SeveralLabels:
    """Each row has any number of classes: as a list of them, or as a column of 0 and 1 for each."""

    def __init__(self, metric: Metric, labels: Column, options: ScoringOptions) -> None:
        self._metric, values = metric, labels.values
        self._is_matrix = values.ndim == 2 and values.dtype.kind in "biuf" and np.isin(values, (0, 1)).all()
        if self._is_matrix:
            names = (
                options.classes if options.classes is not None else labels.header or range(values.shape[1])
            )
            self.classes, marks = list(map(class_name, names)), values == 1
            if len(self.classes) != values.shape[1]:
                raise UnhorseError(
                    f"`--classes` needs a name for each of the {values.shape[1]} columns of labels."
                )
        else:
            names = sorted({class_name(name) for row in self._lists(labels) for name in row})
            if "O" in names and all(map(_TAG.fullmatch, names)):
                raise UnhorseError(f"Tags are scored by `--metric entity-f1`, and {labels.name} are tags.")
            self.classes = _ordered(names, options.classes, labels)
            marks = self._marks(labels)[:, :-1]
        if (positive := _positive(options, self.classes)) is not None and metric.reads != "scores":
            raise UnhorseError(f"With several labels a row, {metric.label} has no use for `--positive`.")
        self._kept = slice(None) if positive is None else slice(positive, positive + 1)
        self.labels = marks[:, self._kept]
        if not (self.labels.any(0) & ~self.labels.all(0)).any():
            raise UnhorseError(f"Every row of {labels.name} is the same, so there is nothing to score.")
        self.notes = _rare_notes(metric, self.labels.sum(0))
        if metric.reads == "classes":
            self.labels = _with_spare_column(self.labels)

    @staticmethod
    def _lists(column: Column) -> list[list[Any]]:
        return [row if isinstance(row, list) else [row] for row in column.values.tolist()]

    def _marks(self, column: Column) -> Array:
        """Return a column for each class, and a last one for all the classes that no row has."""
        numbers = {name: at for at, name in enumerate(self.classes)}
        marks = np.zeros((len(column), len(numbers) + 1), dtype=bool)
        for row, names in enumerate(self._lists(column)):
            marks[row, [numbers.get(class_name(name), -1) for name in names]] = True
        if marks[:, -1].any() and not marks[:, :-1].any():
            raise column.refusal(
                int(marks[:, -1].argmax()),
                f"has none of the labels, which are {_some(self.classes)}. Spell them alike.",
            )
        return marks

    def read(self, run: Column) -> Array:
        run = run.probabilities or run if self._metric.reads == "scores" else run
        values = run.values
        is_numeric = values.ndim == 2 and values.dtype.kind in "biuf" and values.shape[1] > 0
        are_scores = is_numeric and (
            self._is_matrix or values.dtype.kind == "f" or values.shape[1] == len(self.classes)
        )
        if not are_scores:
            if self._metric.reads == "scores" or (
                self._is_matrix and values.ndim == 1 and values.dtype != object
            ):
                raise UnhorseError(f"Give a column for each of the {len(self.classes)} labels in {run.name}.")
            return self._marks(run)
        if values.shape[1] != len(self.classes):
            raise UnhorseError(
                f"There are {len(self.classes)} labels, but {values.shape[1]} columns in {run.name}. "
                "Give one for each, in the order of `--classes`."
            )
        scores = _by_header(run, values.astype(np.float64), self.classes)[:, self._kept]
        if self._metric.reads == "scores":
            return scores
        return _with_spare_column(scores > (0.5 if _are_probabilities(scores) else 0))


def _with_spare_column(marks: Array) -> Array:
    return np.pad(marks, ((0, 0), (0, 1)))


class Numbers:
    def __init__(self, metric: Metric, labels: Column, options: ScoringOptions) -> None:
        self._advice, self.notes = f"Numbers are needed for {metric.label}.", list[str]()
        self.labels = self._flat(_numbers(labels, self._advice))
        if not metric.lower_is_better and (self.labels.ndim > 1 or np.ptp(self.labels) == 0):
            raise UnhorseError(f"One number a row is needed for {metric.label}, and {labels.name} must vary.")

    @staticmethod
    def _flat(numbers: Array) -> Array:
        return numbers[:, 0] if numbers.shape[1:] == (1,) else numbers

    def read(self, run: Column) -> Array:
        if (numbers := self._flat(_numbers(run, self._advice))).shape != self.labels.shape:
            raise UnhorseError(
                f"The shape of {run.name} is {numbers.shape}, and the labels' {self.labels.shape}."
            )
        return numbers


class Tags:
    """Each row is a sentence with a tag for each token. With `classes`, tags may be numbers or logits."""

    def __init__(self, metric: Metric, labels: Column, options: ScoringOptions) -> None:
        self._classes = dict(enumerate(map(str, [] if options.classes is None else options.classes)))
        self._true, self.notes = self._sentences(labels), list[str]()
        self.labels = self.read(labels)
        if all(tag == "O" for row in self.labels for tag in row):
            raise UnhorseError(f"There is no entity in {labels.name}, so there is nothing to score.")

    @staticmethod
    def _sentences(column: Column) -> list[list[Any]]:
        values = column.values.argmax(2) if column.values.ndim == 3 else column.values
        return [
            row.split() if isinstance(row, str) else row if isinstance(row, list) else [row]
            for row in values.tolist()
        ]

    def _tag(self, given: Any) -> Any:
        return self._classes.get(int(np.argmax(given)) if isinstance(given, list) else given, given)

    def read(self, run: Column) -> Array:
        sentences = []
        for row, (true, given) in enumerate(zip(self._true, self._sentences(run), strict=True)):
            if len(given) != len(true):
                raise run.refusal(row, f"has {len(given)} tags, but its labels have {len(true)}.")
            tags = given
            if self._classes or _IGNORED in true:
                tags = [self._tag(tag) for label, tag in zip(true, given, strict=True) if label != _IGNORED]
            if odd := [tag for tag in map(str, tags) if tag != "O" and not _TAG.fullmatch(tag)]:
                raise run.refusal(
                    row,
                    f"has {odd[0][:60]!r}, which is no tag such as O or B-person. Numbers need `--classes`.",
                )
            sentences.append(tags)
        return np.fromiter(sentences, object, len(sentences))


@dataclass
class AsGiven:
    """The user's own function gets arrays of whatever was given."""

    metric: Metric
    column: Column
    options: ScoringOptions

    def __post_init__(self) -> None:
        self.labels, self.notes = self.column.values, list[str]()

    def read(self, run: Column) -> Array:
        return run.values
