"""Matches the data's labels with a scorer's classes."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from rapidfuzz.distance import OSA

from unhorse.audit.scorer import Scorer
from unhorse.audit.searches.victim import VictimError
from unhorse.audit.sigmoids import Sigmoids
from unhorse.data.class_names import are_numbers, class_name, class_number, sorted_classes
from unhorse.data.examples import Examples
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.text.texts import Pair, is_empty

_PLAIN = "Thank you, see you tomorrow."
_TARGET_TEXTS = 3


def label_mapping(given: Mapping[Any, Any] | Sequence[str] | None) -> dict[str, str]:
    """Read `--label-map`."""
    if isinstance(given, Mapping):
        return {str(label): str(name) for label, name in given.items()}
    pairs = [given] if isinstance(given, str) else given or []
    if wrong := [pair for pair in pairs if "=" not in pair]:
        raise UnhorseError(f"`--label-map` must be LABEL=CLASS, such as pos=POSITIVE, and not {wrong[0]!r}.")
    return {label.strip(): name.strip() for label, _, name in (pair.rpartition("=") for pair in pairs)}


def spread(texts: Sequence[str], most: int) -> list[str]:
    """Return up to `most` texts from all over the data."""
    texts = [text for text in texts if not is_empty(text)]
    return texts[:: 1 + (len(texts) - 1) // most] if texts and most else []


@dataclass(frozen=True)
class Labels:
    """The data's labels, with what `--label-map` and `--target` say of them."""

    examples: Examples
    in_data: list[str]
    mapping: Mapping[str, str]
    target: str | None
    """The target, in the data's spelling if a row has it."""

    @classmethod
    def of(cls, examples: Examples, mapping: Mapping[str, str], target: str | None) -> Self:
        in_data = list(examples.class_counts())
        if unknown := mapping.keys() - {*in_data, target}:
            raise UnhorseError(f"`--label-map` names {min(unknown)!r}, but the data's labels are {in_data}.")
        if target is not None and target not in in_data and target not in mapping:
            alike = [label for label in in_data if label.casefold() == target.casefold()]
            alike += [label for label in in_data if class_number(mapping.get(label, label), [target]) == 0]
            target = alike[0] if alike else target
        return cls(examples, in_data, mapping, target)

    @cached_property
    def all(self) -> list[str]:
        """The data's labels, and the target even if no row has it."""
        return list(dict.fromkeys([*self.in_data, self.target])) if self.target else self.in_data

    @property
    def to_match(self) -> list[str]:
        """The labels that must have a class. A target without rows may be a class's own name instead."""
        return self.all if self.target in self.mapping else self.in_data

    def class_of(self, label: str) -> str:
        return self.mapping.get(label, label)

    def texts_of(self, label: str, most: int) -> list[str]:
        """Return a few texts of a label. Only the target can lack rows, and a plain sentence stands in."""
        texts = self.examples.texts
        own = [text for text, named in zip(texts, self.examples.labels, strict=True) if named == label]
        return spread(own, most) or [Pair(_PLAIN, _PLAIN) if isinstance(texts[0], Pair) else _PLAIN]


@dataclass(frozen=True)
class Classes:
    names: list[str]
    numbers: dict[str, int]
    """The class of each label."""
    notes: list[Note] = field(default_factory=list)


@dataclass(frozen=True)
class Matched:
    """A scorer whose classes stand for the data's labels."""

    scorer: Scorer
    numbers: dict[str, int]
    """The class of each label."""
    notes: list[Note]
    digest: str = ""
    """Tells the model, and how it is read, from any other."""
    further_digest: str | None = None
    """A hash of more answers, where those behind the `digest` are all 0 or 1 and so fit many models."""
    has_scores: bool = True
    """Whether its probabilities are graded. Bare labels and booleans give only 0 and 1."""
    is_noisy: bool = False
    later_notes: Callable[[], list[Note]] = list
    """Returns what its answers have shown since."""


def numbers_of(labels: Sequence[str], classes: list[str], mapping: Mapping[str, str]) -> dict[str, int]:
    """Find the class of each label. `mapping` may name the class, or number it from 0."""
    found = {one: class_number(mapping.get(one, one), classes, by_number=one in mapping) for one in labels}
    if missing := [label for label, number in found.items() if number is None]:
        raise _unmatched(missing, classes)
    return {label: number for label, number in found.items() if number is not None}


def _unmatched(labels: list[str], classes: list[str]) -> UnhorseError:
    return UnhorseError(
        f"The model has no class for the labels {labels[:10]}. Its classes are {classes[:20]}. "
        f"Say which is which, as in {option('label_map', f'{labels[0]}={classes[0]}')}, for each label."
    )


def named_classes(labels: Labels, names: list[str]) -> Classes:
    """Match the labels with a model's own class names. Of two classes, the target is the one with no rows."""
    numbers, target = numbers_of(labels.to_match, names, labels.mapping), labels.target
    free = {0, 1} - set(numbers.values()) if len(names) == 2 else set()
    if not free or target is None or target in numbers or class_number(target, names) is not None:
        return Classes(names, numbers)
    note = f"No row has the label {target!r}. It was taken as the model's other class, {names[min(free)]!r}."
    return Classes(names, numbers | {target: min(free)}, [Note("target_without_rows", note)])


def unnamed_classes(labels: Labels, width: int) -> Classes:
    """Name a function's columns by `--label-map` or else, as scikit-learn does, by the sorted labels."""
    numbered = list(map(str, range(width)))
    if not labels.mapping:
        fitting = [some for some in (labels.in_data, labels.all) if len(some) == width]
        found = named_classes(labels, sorted_classes(fitting[0]) if fitting else numbered)
        note = f"The function's columns were taken as {found.names}. --label-map LABEL=COLUMN changes that."
        return replace(found, notes=[Note("unnamed_columns", note), *found.notes])
    if missing := [label for label in labels.to_match if label not in labels.mapping]:
        raise _unmatched(missing, numbered)
    columns = numbers_of(labels.to_match, numbered, labels.mapping)
    named = {column: label for label, column in reversed(columns.items())}
    names = [named.get(column, f"column {column}") for column in range(width)]
    if width == 2 and len(named) == 1 and labels.target and labels.target not in [*columns, *names]:
        names[1 - min(named)] = labels.target
    return Classes(names, columns)


def matched_sigmoids(scorer: Scorer, labels: Labels) -> Matched:
    """Match the labels with a scorer of one or more independent probabilities."""
    columns: list[int] | None
    if len(scorer.classes) == 1:
        classes, columns = _one_score(labels, scorer.classes[0]), [0]
    elif labels.target is None:
        classes, columns = _largest_wins(labels, scorer.classes), None
    else:
        columns = _harmful_columns(scorer, labels, labels.target)
        note = Note(
            "sigmoids",
            "The model's scores were read as independent sigmoids, and the largest of the columns "
            f"{[scorer.classes[column] for column in columns][:20]} as the chance that a text is not "
            f"{labels.target!r}. --label-map LABEL=COLUMN,COLUMN chooses the columns.",
        )
        classes = _two_classes(labels, {label: 0 if label == labels.target else 1 for label in labels.all})
        classes = replace(classes, notes=[*classes.notes, note])
    sigmoids = Sigmoids(scorer, classes.names, columns)
    return Matched(sigmoids, classes.numbers, classes.notes, f" sigmoids {columns}")


def _one_score(labels: Labels, column: str) -> Classes:
    """Give the class 1 to the labels that a single score is the chance of, and 0 to the others."""
    sides = {label: _given_side(label, given, column) for label, given in labels.mapping.items()}
    sides = sides or _usual_sides(labels, column)
    if labels.target is not None:
        target_side = sides.setdefault(labels.target, 1 if set(sides.values()) == {0} else 0)
        sides = dict.fromkeys(labels.all, 1 - target_side) | sides
    elif len(set(sides.values())) == 1:
        sides = dict.fromkeys(labels.all, 1 - max(sides.values())) | sides
    if missing := [label for label in labels.all if label not in sides]:
        raise UnhorseError(
            f"The model gives one score for each text, and the data's labels are {labels.in_data[:10]}. "
            "Name the class that a low score stands for with `--target`, or give "
            f"{option('label_map', f'{missing[0]}=1')} for a label with high scores and =0 for the others."
        )
    classes = _two_classes(labels, sides)
    note = Note(
        "one_score",
        f"The model's score was taken as the chance of {classes.names[1]!r}, against {classes.names[0]!r}. "
        "--label-map LABEL=1 names the label with high scores.",
    )
    return classes if labels.mapping else replace(classes, notes=[*classes.notes, note])


def _given_side(label: str, given: str, column: str) -> int:
    if class_name(given) in ("0", "1"):
        return int(class_name(given))
    if class_number(given, [column]) is None:
        raise UnhorseError(
            f"The model gives one score for each text, and has no class {given!r}. Give "
            f"{option('label_map', f'{label}=1')} if that label has high scores, or else =0."
        )
    return 1


def _usual_sides(labels: Labels, column: str) -> dict[str, int]:
    """Return the sides that the labels' own names settle, or else those of two sorted labels."""
    if set(map(class_name, labels.all)) <= {"0", "1"}:
        return {label: int(class_name(label)) for label in labels.all}
    if not are_numbers([column]) and (number := class_number(column, labels.all)) is not None:
        return {labels.all[number]: 1}
    if labels.target is None and len(labels.all) == 2:
        return {label: side for side, label in enumerate(sorted_classes(labels.all))}
    return {}


def _two_classes(labels: Labels, sides: dict[str, int]) -> Classes:
    """Name each of two classes by the target or its only label, or else by what it is not."""
    target = labels.target
    members = [[label for label in labels.all if sides[label] == side] for side in (0, 1)]
    members = [[target] if target in some else some for some in members]
    names = []
    for own, other in (members, members[::-1]):
        is_the_rest = len(own) != 1 and len(other) == 1
        names.append(f"not {other[0]}" if is_the_rest else " or ".join(own) or "another class")
    if target is None or target in labels.in_data or len(labels.in_data) == 1:
        return Classes(names, sides)
    for label in labels.in_data:
        if len(label) > 2 and not label.isdecimal() and OSA.distance(label, target) == 1:
            raise UnhorseError(f"No row has the label of {option('target', target)}. Did you mean {label!r}?")
    note = f"No row has the label {target!r}, so all of {labels.in_data[:10]} count as its opposite."
    return Classes(names, sides, [Note("target_without_rows", note)])


def _harmful_columns(scorer: Scorer, labels: Labels, target: str) -> list[int]:
    """Return the columns that `--label-map` gives the other labels, or else all but the target's own."""
    given = {label: _columns_in(label, named, scorer.classes) for label, named in labels.mapping.items()}
    harmless = given.pop(target, [])
    columns = sorted({column for own in given.values() for column in own})
    if not columns:
        harmless = harmless or _own_column(scorer, labels, target)
        columns = [column for column in range(len(scorer.classes)) if column not in harmless]
    if not columns or set(columns) & set(harmless):
        raise UnhorseError(f"`--label-map` must leave the other labels a column that {target!r} lacks.")
    return columns


def _columns_in(label: str, given: str, names: list[str]) -> list[int]:
    """Return the columns that `--label-map` gives a label, with commas between them."""
    columns = []
    for part in given.split(",") if class_number(given, names) is None else [given]:
        if (column := class_number(part.strip(), names, by_number=True)) is None:
            raise UnhorseError(
                f"The model has no column {part.strip()!r}. Its columns are {names[:20]}. "
                f"Name one, as in {option('label_map', f'{label}={names[0]}')}."
            )
        columns.append(column)
    return columns


def _own_column(scorer: Scorer, labels: Labels, target: str) -> list[int]:
    """Return the target's own column, if it has one.

    Without names, two columns may be two labels or two kinds of harm. So the column in the target's place
    among the sorted labels is its own only if the target's texts score high there.
    """
    if not are_numbers(scorer.classes):
        own = class_number(target, scorer.classes)
        return [] if own is None else [own]
    if len(scorer.classes) != len(labels.all):
        return []
    (place,) = _columns_in(target, str(sorted_classes(labels.all).index(target)), scorer.classes)
    are_high = []
    for text in labels.texts_of(target, _TARGET_TEXTS):
        with suppress(VictimError):
            are_high.append(scorer.probabilities([text])[0, place] > 0.5)
    return [place] if 2 * sum(are_high) > len(are_high) else []


def _largest_wins(labels: Labels, names: list[str]) -> Classes:
    advice = "The model's scores are independent sigmoids. Give a label that has no column as `--target`."
    if are_numbers(names) and not labels.mapping and len(names) != len(labels.all):
        raise UnhorseError(f"{advice} Or give each label one of the {len(names)} columns with `--label-map`.")
    try:
        is_unnamed = names == list(map(str, range(len(names))))
        classes = unnamed_classes(labels, len(names)) if is_unnamed else named_classes(labels, names)
    except UnhorseError as error:
        raise UnhorseError(f"{error.template} {advice}") from error
    note = Note(
        "sigmoids",
        "The model's scores were read as independent sigmoids. The largest is its prediction, and each "
        "probability is a score's share of their sum.",
    )
    return replace(classes, notes=[*classes.notes, note])
