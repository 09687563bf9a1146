"""Reads numbers as class probabilities: a distribution, one score, or independent sigmoids."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import OSA

from unhorse.audit.foreign.answers import Answers
from unhorse.audit.foreign.classes import Classes, Labels, in_order, named_classes, unnamed_classes
from unhorse.audit.searches.queries import Floats
from unhorse.data.class_names import class_number
from unhorse.errors import UnhorseError, option

_NO_AND_YES = (["0", "1"], ["false", "true"])


def sum_to_one(scores: Floats) -> NDArray[np.bool_]:
    """Return which rows are probabilities, perhaps rounded."""
    fitting: NDArray[np.bool_] = (scores >= 0).all(1) & np.isclose(scores.sum(1), 1, atol=0.02)
    return fitting


def in_range(scores: Floats) -> NDArray[np.bool_]:
    return (scores >= 0) & (scores <= 1)


def _scores(answers: Answers, width: int) -> Floats:
    if answers.scores is None:
        raise ValueError("it gave labels, and at first gave numbers")
    if answers.scores.shape[1] != width:
        raise ValueError(f"it gave shape {answers.scores.shape} for {len(answers.scores)} texts")
    return answers.scores


@dataclass(frozen=True)
class Distribution:
    """A probability for each class."""

    classes: Classes
    width: int
    has_scores = True
    key = ""

    def probabilities(self, answers: Answers) -> Floats:
        scores = _scores(answers, self.width)
        if not sum_to_one(scores).all():
            raise ValueError("its numbers are not probabilities that sum to 1")
        return scores

    def later_notes(self) -> list[str]:
        return []


@dataclass(frozen=True)
class Sigmoids:
    """One or more scores that need not sum to 1."""

    classes: Classes
    width: int
    columns: list[int] | None
    """The largest of these is the chance of the second of two classes. With None, each column is a class."""
    has_scores: bool = True

    @property
    def key(self) -> str:
        return f" sigmoids {self.columns}"

    def probabilities(self, answers: Answers) -> Floats:
        scores = _scores(answers, self.width)
        if not in_range(scores).all():
            raise ValueError("its numbers are not probabilities between 0 and 1")
        if self.columns is None:
            scores = scores.clip(1e-300)
            shares: Floats = scores / scores.sum(1, keepdims=True)
            return shares
        largest = scores[:, self.columns].max(1)
        return np.stack([1 - largest, largest], 1)

    def later_notes(self) -> list[str]:
        return []


def one_score(labels: Labels, name: str | None) -> Sigmoids:
    """Decide which labels a single score is the chance of. `name` is that of its column, if it has one."""
    sides, target = _given_sides(labels, name) or _usual_sides(labels, name), labels.target
    if target is not None and target not in sides:
        sides[target] = int(set(sides.values()) == {0})
    if target is not None or len(set(sides.values())) == 1:
        rest = 1 - (sides[target] if target is not None else max(sides.values()))
        sides = dict.fromkeys(labels.all, rest) | sides
    if missing := [label for label in labels.all if label not in sides]:
        raise UnhorseError(
            f"The model gives one score for each text, and the data's labels are {labels.in_data[:10]}. "
            "Name the class that a low score stands for with `--target`, or give "
            f"{option('label_map', f'{missing[0]}=1')} for a label with high scores and =0 for the others."
        )
    names = _two_names(labels, sides)
    notes = _if_no_rows(labels)
    if not labels.mapping:
        notes.append(
            f"The model's score was taken as the chance of {names[1]!r}, against {names[0]!r}. "
            "--label-map LABEL=1 names the label with high scores."
        )
    return Sigmoids(Classes(names, sides, notes), 1, [0])


def _given_sides(labels: Labels, name: str | None) -> dict[str, int]:
    """Return 1 for each label that `--label-map` gives high scores, and 0 for each that it gives low ones."""
    sides = {}
    for label, given in labels.mapping.items():
        side = 1 if name and class_number(given, [name]) == 0 else class_number(given, ["0", "1"])
        side = class_number(given, ["false", "true"]) if side is None else side
        if side is None:
            raise UnhorseError(
                f"The model gives one score for each text, and has no class {given!r}. Give "
                f"{option('label_map', f'{label}=1')} if that label has high scores, or else =0."
            )
        sides[label] = side
    return sides


def _usual_sides(labels: Labels, name: str | None) -> dict[str, int]:
    """Return the sides that the labels' own names settle, or else those of two sorted labels."""
    for pair in _NO_AND_YES:
        if all(label.casefold() in pair for label in labels.all):
            return {label: pair.index(label.casefold()) for label in labels.all}
    if name and _are_named([name]) and (number := class_number(name, labels.all)) is not None:
        return {labels.all[number]: 1}
    if labels.target is None and len(labels.all) == 2:
        return {label: side for side, label in enumerate(in_order(labels.all))}
    return {}


def _two_names(labels: Labels, sides: dict[str, int]) -> list[str]:
    """Name each of two classes by the target or its only label, or else by what it is not."""
    members = [[label for label in labels.all if sides[label] == side] for side in (0, 1)]
    low, high = ([labels.target] if labels.target in some else some for some in members)
    return [
        f"not {other[0]}" if len(own) != 1 and len(other) == 1 else " or ".join(own) or "another class"
        for own, other in ((low, high), (high, low))
    ]


def _if_no_rows(labels: Labels) -> list[str]:
    if labels.target is None or labels.target in labels.in_data or len(labels.in_data) == 1:
        return []
    for label in labels.in_data:
        if len(label) > 2 and not label.isdecimal() and OSA.distance(label, labels.target) == 1:
            raise UnhorseError(
                f"No row has the label of {option('target', labels.target)}. Did you mean {label!r}?"
            )
    return [f"No row has the label {labels.target!r}, so all of {labels.in_data[:10]} count as its opposite."]


def _are_named(names: list[str]) -> bool:
    """Return whether the columns have real names, and not only numbers such as 0 or LABEL_0."""
    return not all(name.removeprefix("LABEL_").isdecimal() for name in names)


def sigmoids(
    labels: Labels, width: int, names: list[str] | None, of_target: Callable[[str], Floats]
) -> Sigmoids:
    """Decide how to read independent scores. `of_target` gives those of a few texts of the target class."""
    if width == 1:
        return one_score(labels, names[0] if names else None)
    if labels.target is None:
        return _largest_wins(labels, width, names)
    target, names = labels.target, names or [str(column) for column in range(width)]
    given = {label: _columns(label, labels.mapping[label], names) for label in labels.mapping}
    columns = sorted({column for label in given if label != target for column in given[label]})
    if not columns:
        own = given.get(target) or _own_column(labels, target, names, of_target)
        columns = [column for column in range(width) if column not in own]
    if not columns or set(columns) & set(given.get(target, ())):
        raise UnhorseError(
            f"`--label-map` must leave the other labels a column that {target!r} does not have."
        )
    sides = {label: int(label != target) for label in labels.all}
    note = (
        f"The model's scores were read as independent sigmoids, and the largest of the columns "
        f"{[names[column] for column in columns][:20]} as the chance that a text is not {target!r}. "
        "--label-map LABEL=COLUMN,COLUMN chooses the columns."
    )
    return Sigmoids(Classes(_two_names(labels, sides), sides, [*_if_no_rows(labels), note]), width, columns)


def _columns(label: str, given: str, names: list[str]) -> list[int]:
    """Return the columns that `--label-map` gives a label, with commas between them."""
    whole = class_number(given, names) is not None
    parts = [given] if whole else [part.strip() for part in given.split(",")]
    found = [class_number(part, names, by_number=True) for part in parts]
    if None in found:
        raise UnhorseError(
            f"The model has no column {parts[found.index(None)]!r}. Its columns are {names[:20]}. "
            f"Name one, as in {option('label_map', f'{label}={names[0]}')}."
        )
    return [column for column in found if column is not None]


def _own_column(
    labels: Labels, target: str, names: list[str], of_target: Callable[[str], Floats]
) -> list[int]:
    """Return the target's own column, if it has one.

    Without names, two columns may be two labels or two kinds of harm. So the column in the target's place
    among the sorted labels is its own only if the target's texts score high there.
    """
    if _are_named(names):
        own = class_number(target, names)
        return [] if own is None else [own]
    if len(names) != len(labels.all):
        return []
    place = in_order(labels.all).index(target)
    place = place if (numbered := class_number(str(place), names)) is None else numbered
    high = of_target(target)[:, place] > 0.5
    return [place] if 2 * high.sum() > len(high) else []


def _largest_wins(labels: Labels, width: int, names: list[str] | None) -> Sigmoids:
    advice = "The model's scores are independent sigmoids. Give a label that has no column as `--target`."
    if not (labels.mapping or width == len(labels.all) or (names and _are_named(names))):
        raise UnhorseError(f"{advice} Or give each label one of the {width} columns with `--label-map`.")
    try:
        classes = named_classes(labels, names) if names else unnamed_classes(labels, width)
    except UnhorseError as error:
        raise UnhorseError(f"{error.template} {advice}") from error
    note = (
        "The model's scores were read as independent sigmoids. The largest is its prediction, and each "
        "probability is a score's share of their sum."
    )
    return Sigmoids(replace(classes, notes=[*classes.notes, note]), width, None)
