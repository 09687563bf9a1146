"""Turns labels and each run's predictions into what a metric reads, and refuses those it cannot score."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from unhorse.data.class_names import are_numbers, class_name, class_number, class_numbers, sorted_classes
from unhorse.data.labels import MISSING, reads_as_several
from unhorse.data.readers.tables import quoted
from unhorse.errors import UnhorseError
from unhorse.notes import Note
from unhorse.settings.verdict import ScoringOptions
from unhorse.stats.metrics import Metric
from unhorse.stats.predictions import answers
from unhorse.stats.predictions.answers import are_probabilities, read_labels, read_numbers
from unhorse.stats.predictions.arrays import Array, Column, column_of

_TAG = re.compile(r"O|[BIESLU]([-_].+)?")
_NUMBER = re.compile(r"[-+\d.,eE]+", re.ASCII)
_IGNORED = -100  # Hugging Face gives this label to tokens that are not scored.
_FEW_ROWS = 20
_BEYOND_CHANCE = 3  # This many standard errors are no chance.


@dataclass(frozen=True)
class RunReader:
    labels: Array
    read: Callable[[Column], Array]
    notes: list[Note] = field(default_factory=list)
    """Reading a run may add to these."""


def run_reader(metric: Metric, labels: Column, options: ScoringOptions) -> RunReader:
    is_few_long = (
        labels.has_lists and len(labels) <= _FEW_ROWS and min(map(len, _lists(labels))) > len(labels)
    )
    if is_few_long and options.folds is None and metric.reads != "tags":
        raise UnhorseError(
            f"There are {len(labels)} long arrays in {labels.name}. Give one if all runs share their rows, "
            "`folds=True` if these are folds, or `folds=False` if each is a row."
        )
    if metric.reads in ("classes", "scores"):
        return _class_reader(metric, labels, options)
    if options.positive is not None:
        raise UnhorseError(
            f"`--positive` names a class, and {metric.label} has no use for one. Leave it out."
        )
    if metric.reads == "numbers":
        return _number_reader(metric, labels)
    if metric.reads == "tags":
        return _tag_reader(labels, options.classes)
    return RunReader(labels.values, lambda run: run.values)


class _Classes(NamedTuple):
    names: list[str]
    is_ordered: bool
    """Whether the user gave their order, so that numbers may stand for them."""
    positive: int | None

    def of(self, column: Column) -> Array:
        return read_labels(column, self.names, by_number=self.is_ordered)


def _class_reader(metric: Metric, labels: Column, options: ScoringOptions) -> RunReader:
    values, given = labels.values, options.classes
    is_matrix = values.ndim == 2 and values.dtype.kind in "biuf" and bool(np.isin(values, (0, 1)).all())
    if is_matrix:
        columns = labels.header or range(values.shape[1])
        classes = _classes([], columns if given is None else given, options.positive)
        if len(classes.names) != len(columns):
            raise UnhorseError(f"`--classes` needs a name for each of the {len(columns)} columns of labels.")
        if (values.sum(1) == 1).all():  # These are one-hot.
            labels = Column(labels.name, np.array(classes.names)[values.argmax(1)])
    else:
        every = _flat(labels) if labels.has_lists else labels
        classes = _classes(every.distinct()[0], given, options.positive)
        if len(lacking := every.values[classes.of(every) == len(classes.names)]):
            raise UnhorseError(f"`--classes` lacks {str(lacking[0])!r}, which is among {labels.name}.")
    if labels.has_lists:
        return _several_labels(metric, labels, classes, is_matrix=is_matrix)
    one = _OneLabel(metric, labels, classes)
    return RunReader(one.labels, one.read, one.notes)


def _classes(found: list[str], given: Sequence[Any] | None, positive: Any) -> _Classes:
    names = sorted_classes(map(class_name, found)) if given is None else list(map(class_name, given))
    if len(set(names)) < len(names):
        raise UnhorseError("`--classes` names a class twice. Give each once.")
    number = class_number(class_name(positive), names, by_number=given is not None)
    if positive is not None and number is None:
        raise UnhorseError(f"`--positive` cannot be {positive}. The classes are {quoted(names)}.")
    return _Classes(names, given is not None, None if positive is None else number)


class _OneLabel:
    """Each row has one class. A run gives classes, one score a row, or a score for each class."""

    def __init__(self, metric: Metric, labels: Column, classes: _Classes) -> None:
        self._metric = metric
        self._classes, self._is_ordered, self._positive = classes
        numbers = map(str, range(len(classes.names))) if classes.is_ordered else ()
        # A run may give a class by any of these.
        self._accepted = list({*classes.names, *numbers})
        self._true = self.labels = classes.of(labels)
        if not self._is_ordered:
            self._check_classes(labels)
        if metric.reads == "scores" and self._positive is not None:
            self.labels = (self._true == self._positive).astype(np.int64)
        if metric.reads == "scores" and not np.ptp(self.labels):
            raise UnhorseError(f"Two classes are needed for {metric.label}, and {labels.name} have one.")
        self.notes: list[Note] = []

    def _note(self, code: str, sentence: str) -> None:
        self.notes.append(Note(code, sentence))

    def _check_classes(self, labels: Column) -> None:
        """Refuse labels that look like quantities, misspelt classes or several labels in one string."""
        classes, seen = self._classes, dict[str, str]()
        has_fractions = labels.values.dtype.kind == "f" and (labels.values % 1).any()
        if has_fractions and len(classes) > max(2, len(labels) / 5):
            raise UnhorseError(
                f"Classes are needed for {self._metric.label}, and {labels.name} are quantities. "
                "Give `--metric rmse` or `--metric spearman`."
            )
        for number, name in enumerate(classes):
            if (twin := seen.setdefault(name.casefold().rstrip("."), name)) != name:
                raise UnhorseError(
                    f"Both {twin[:60]!r} and {name[:60]!r} are among {labels.name}. Spell them alike or, if "
                    "they are two classes, name all as `--classes`."
                )
            if reads_as_several(name, classes):
                raise labels.refusal(
                    int(np.argmax(self._true == number)),
                    f"is {name[:60]!r}, which reads as several labels. Write each row's as a list, such as "
                    "[a, b], or name it among `--classes` if it is one class.",
                )

    def read(self, run: Column) -> Array:
        run = answers.unpacked(run)
        if self._metric.reads == "scores":
            return self._scores(run.probabilities or run)
        if answers.holds_labels(run, self._accepted):
            return self._predicted(run)
        return self._matrix(run).argmax(1) if run.has_lists else self._decided(run)

    def _predicted(self, run: Column) -> Array:
        predicted = read_labels(run, self._classes, by_number=self._is_ordered)
        rows = np.flatnonzero(predicted == len(self._classes)).tolist()
        others = {row: str(run.values[row])[:60] for row in rows}
        wrong = [row for row in rows if others[row].casefold() in MISSING]
        if len(rows) == len(run):  # In a column of scores, one cell that is no number makes all of it text.
            wrong = [row for row in rows if not _NUMBER.fullmatch(others[row])] or rows
        if wrong:
            raise run.refusal(
                wrong[0],
                f"is {others[wrong[0]]!r}, but the labels are {quoted(self._classes)}. Give scores or those "
                "classes, or `--classes` in order if these are their numbers.",
            )
        if others:
            name = min(others.values())
            self._note(
                "unknown_class", f"Predictions of a class that no row has, such as {name!r}, count as wrong."
            )
        return predicted

    def _matrix(self, run: Column) -> Array:
        """Return a score for each class, in their order. Classes that no row has come last."""
        classes = self._classes
        scores = read_numbers(run, "Every row needs one number for each class.")
        if scores.ndim == 2 and not answers.named_order(run, classes):
            width, is_numbered = scores.shape[1], all(map(str.isdecimal, classes))
            are_classes = np.isin(scores, [int(name) for name in self._accepted if name.isdecimal()]).all()
            are_lone_scores = width != len(classes) and are_probabilities(scores)
            if (are_classes or are_lone_scores) and not answers.sum_to_one(scores).all():
                raise UnhorseError(
                    f"The columns of {run.name} are no scores of classes. If each is a run, transpose it."
                )
            if not self._is_ordered and is_numbered and width > len(classes):
                run = replace(run, header=range(width))
                self._note(
                    "class_order", f"The {width} columns of scores were taken as the classes from 0 up."
                )
            elif not self._is_ordered and not is_numbered and width == len(classes):
                self._note(
                    "class_order",
                    f"Columns of scores were taken in the order {quoted(classes)}. See --classes.",
                )
                self._check_side(run, scores[:, -1] - scores[:, 0])
        run = replace(run, values=scores, hint="Name each column's class with `--classes`.")
        return answers.read_scores(run, classes, logits=True)

    def _scored_class(self, run: Column) -> int:
        """Return the class that one score a row is for."""
        if self._positive is not None:
            return self._positive
        if len(self._classes) != 2:
            raise UnhorseError(
                f"There are {len(self._classes)} classes ({quoted(self._classes)}), but one score a row in "
                f"{run.name}. Give scores for each class, or for a number `--metric rmse`."
            )
        if self._classes not in (["0", "1"], ["-1", "1"]):
            self._note(
                "positive_guessed",
                f"The positive class was taken to be {self._classes[1]!r}. --positive names another.",
            )
        return 1

    def _check_side(self, run: Column, scores: Array) -> None:
        """Refuse scores that plainly fall for the class that was assumed. They would reverse the verdict."""
        is_named = self._is_ordered or (self._positive is not None and not run.has_lists)
        if is_named or len(self._classes) != 2 or are_numbers(self._classes) or not np.ptp(scores):
            return
        if np.corrcoef(self._true, scores)[0, 1] < -_BEYOND_CHANCE / np.sqrt(len(scores)):
            raise UnhorseError(
                f"The scores in {run.name} were taken to be for {self._classes[1]!r}, but are higher for "
                f"{self._classes[0]!r}. Give `--positive` for a lone score, or the columns' `--classes`."
            )

    def _decided(self, run: Column) -> Array:
        positive, scores = self._scored_class(run), run.values.astype(np.float64)
        if len(self._classes) != 2 or (scores.min() > 0 and not are_probabilities(scores)):
            raise UnhorseError(
                f"The scores in {run.name} are neither the probabilities nor the logits of one of two "
                "classes, so they give no classes. Give the predicted classes, or `--metric auc`."
            )
        self._check_side(run, scores)
        cut = _cut(scores)
        self._note(
            "scores_cut", f"A score above {cut:g} counts as a prediction of {self._classes[positive]!r}."
        )
        return np.where(scores > cut, positive, 1 - positive)

    def _scores(self, run: Column) -> Array:
        """Return the positive class's scores or, of more than two classes with none positive, every one's."""
        if run.has_lists:
            scores = self._matrix(run)
            if self._positive is None and len(self._classes) > 2:
                return scores
            positive = self._scored_class(run)
            if are_probabilities(scores):
                return scores[:, positive]
            return np.asarray(
                scores[:, positive] - np.logaddexp.reduce(np.delete(scores, positive, 1), axis=1)
            )
        if run.confidences is not None and len(self._classes) == 2:
            is_positive = self._predicted(run) == self._scored_class(run)
            return np.where(is_positive, run.confidences, 1 - run.confidences)
        scores = read_numbers(
            run, f"Scores or probabilities are needed for {self._metric.label}, and not classes."
        )
        positive = self._scored_class(run)
        self._check_side(run, scores)
        if len(np.unique(scores)) == 2 and None not in class_numbers(run.distinct()[0], self._accepted):
            self._note(
                "classes_as_scores",
                f"Some predictions are classes. Scores would tell more about {self._metric.label}.",
            )
            return np.asarray(self._predicted(run) == positive, np.float64)
        return scores


def _cut(scores: Array) -> float:
    """Return the probability or the logit above which a score predicts its class."""
    return 0.5 if are_probabilities(scores) else 0


def _several_labels(metric: Metric, labels: Column, known: _Classes, *, is_matrix: bool) -> RunReader:
    """Each row has any number of classes: as a list of them, or as a column of 0 and 1 for each.

    For a metric of classes, a last column marks the rows with any class that no true row has.
    """
    classes, positive = known.names, known.positive
    needs_scores = metric.reads == "scores"
    if "O" in classes and all(map(_TAG.fullmatch, classes)):
        raise UnhorseError(f"Tags are scored by `--metric entity-f1`, and {labels.name} are tags.")
    if positive is not None and not needs_scores:
        raise UnhorseError(f"With several labels a row, {metric.label} has no use for `--positive`.")
    kept = slice(len(classes)) if positive is None else slice(positive, positive + 1)
    marks = (labels.values == 1 if is_matrix else _marks(labels, known))[:, kept]
    if not (marks.any(0) & ~marks.all(0)).any():
        raise UnhorseError(f"Every row of {labels.name} is the same, so there is nothing to score.")

    def read(run: Column) -> Array:
        run = answers.unpacked(run.probabilities if needs_scores and run.probabilities else run)
        values = run.values
        is_numeric = values.ndim == 2 and values.dtype.kind in "biuf" and values.shape[1] > 0
        if is_numeric and (is_matrix or values.dtype.kind == "f" or values.shape[1] == len(classes)):
            run = replace(run, hint="Give one for each label, in the order of `--classes`.")
            scores = answers.read_scores(run, classes, logits=True)[:, kept]
            return scores if needs_scores else np.pad(scores > _cut(scores), ((0, 0), (0, 1)))
        if needs_scores or (is_matrix and not run.has_lists):
            raise UnhorseError(f"Give a column for each of the {len(classes)} labels in {run.name}.")
        return _marks(run, known)

    return RunReader(marks if needs_scores else np.pad(marks, ((0, 0), (0, 1))), read)


def _lists(column: Column) -> list[list[Any]]:
    return [row if isinstance(row, list) else [row] for row in column.values.tolist()]


def _flat(column: Column) -> Column:
    return column_of(column.name, [name for row in _lists(column) for name in row])


def _marks(column: Column, classes: _Classes) -> Array:
    """Return a column for each class, and a last one for all others."""
    marks = np.zeros((len(column), len(classes.names) + 1), dtype=bool)
    rows = np.repeat(np.arange(len(column)), list(map(len, _lists(column))))
    marks[rows, classes.of(_flat(column))] = True
    if marks[:, -1].any() and not marks[:, :-1].any():
        fault = f"has none of the labels, which are {quoted(classes.names)}. Spell them alike."
        raise column.refusal(int(marks[:, -1].argmax()), fault)
    return marks


def _number_reader(metric: Metric, labels: Column) -> RunReader:
    advice = f"Numbers are needed for {metric.label}."
    true = read_numbers(labels, advice)
    if not metric.lower_is_better and (true.ndim > 1 or not np.ptp(true)):
        raise UnhorseError(f"One number a row is needed for {metric.label}, and {labels.name} must vary.")

    def read(run: Column) -> Array:
        if (numbers := read_numbers(run, advice)).shape != true.shape:
            raise UnhorseError(f"The shape of {run.name} is {numbers.shape}, and the labels' {true.shape}.")
        return numbers

    return RunReader(true, read)


def _tag_reader(labels: Column, classes: Sequence[Any] | None) -> RunReader:
    """Each row is a sentence with a tag for each token. With `classes`, tags may be numbers or logits."""
    names = {} if classes is None else dict(enumerate(map(str, classes)))
    true_sentences = _sentences(labels)

    def read(run: Column) -> Array:
        sentences = []
        for row, (true, tags) in enumerate(zip(true_sentences, _sentences(run), strict=True)):
            if len(tags) != len(true):
                raise run.refusal(row, f"has {len(tags)} tags, but its labels have {len(true)}.")
            if names or _IGNORED in true:
                scored = (tag for label, tag in zip(true, tags, strict=True) if label != _IGNORED)
                tags = [
                    names.get(int(np.argmax(tag)) if isinstance(tag, list) else tag, tag) for tag in scored
                ]
            if odd := [tag for tag in map(str, tags) if tag != "O" and not _TAG.fullmatch(tag)]:
                fault = (
                    f"has {odd[0][:60]!r}, which is no tag such as O or B-person. Numbers need `--classes`."
                )
                raise run.refusal(row, fault)
            sentences.append(tags)
        return np.fromiter(sentences, object, len(sentences))

    tagged = read(labels)
    if all(tag == "O" for row in tagged for tag in row):
        raise UnhorseError(f"There is no entity in {labels.name}, so there is nothing to score.")
    return RunReader(tagged, read)


def _sentences(column: Column) -> list[list[Any]]:
    if column.values.ndim == 3:
        column = replace(column, values=column.values.argmax(2))
    return _lists(column) if column.has_lists else [str(row).split() for row in column.values.tolist()]
