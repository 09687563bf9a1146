"""Matches the data's labels with the model's classes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unhorse.data.class_names import class_number as class_number
from unhorse.errors import UnhorseError, option


@dataclass(frozen=True)
class Labels:
    """The data's labels, with what `--label-map` and `--target` say of them."""

    in_data: list[str]
    mapping: Mapping[str, str]
    target: str | None
    """The target, in the data's spelling if a row has it."""

    @classmethod
    def of(cls, in_data: list[str], mapping: Mapping[str, str], target: str | None) -> "Labels":
        if unknown := mapping.keys() - {*in_data, target}:
            raise UnhorseError(f"`--label-map` names {min(unknown)!r}, but the data's labels are {in_data}.")
        if target is not None and target not in in_data and target not in mapping:
            alike = [label for label in in_data if label.casefold() == target.casefold()]
            alike += [label for label in in_data if class_number(mapping.get(label, label), [target]) == 0]
            target = alike[0] if alike else target
        return cls(in_data, mapping, target)

    @property
    def all(self) -> list[str]:
        """The data's labels, and the target even if no row has it."""
        return (
            self.in_data if self.target in self.in_data or not self.target else [*self.in_data, self.target]
        )

    @property
    def to_match(self) -> list[str]:
        """The labels that must have a class. A target without rows may be a class's own name instead."""
        return self.all if self.target in self.mapping else self.in_data

    def class_of(self, label: str) -> str:
        return self.mapping.get(label, label)


@dataclass(frozen=True)
class Classes:
    names: list[str]
    numbers: dict[str, int]
    """The class of each label."""
    notes: list[str] = field(default_factory=list)


def named_classes(labels: Labels, names: list[str]) -> Classes:
    """Match the labels with a model's own class names. Of two classes, the target is the one with no rows."""
    numbers, target = matched(labels.to_match, names, labels.mapping), labels.target
    free = {0, 1} - set(numbers.values()) if len(names) == 2 else set()
    if not free or target is None or target in numbers or class_number(target, names) is not None:
        return Classes(names, numbers)
    note = f"No row has the label {target!r}. It was taken as the model's other class, {names[min(free)]!r}."
    return Classes(names, numbers | {target: min(free)}, [note])


def unnamed_classes(labels: Labels, width: int) -> Classes:
    """Name a function's columns by `--label-map` or else, as scikit-learn does, by the sorted labels."""
    numbered = [str(column) for column in range(width)]
    if not labels.mapping:
        names = next(
            (in_order(some) for some in (labels.in_data, labels.all) if len(some) == width), numbered
        )
        found = named_classes(labels, names)
        note = f"The function's columns were taken as {names}. --label-map LABEL=COLUMN changes that."
        return Classes(names, found.numbers, [note, *found.notes])
    columns = matched(labels.to_match, numbered, labels.mapping, each=True)
    named = {column: label for label, column in reversed(columns.items())}
    names = [named.get(column, f"column {column}") for column in range(width)]
    if width == 2 and len(named) == 1 and labels.target and labels.target not in [*columns, *names]:
        names[1 - min(named)] = labels.target
    return Classes(names, columns)


def matched(
    labels: Sequence[str], classes: list[str], given: Mapping[str, str], *, each: bool = False
) -> dict[str, int]:
    """Match each of the data's labels with a class. `given` may name the class, or number it from 0."""
    found = {
        label: class_number(given.get(label, label), classes, by_number=label in given) for label in labels
    }
    if missing := [
        label for label, number in found.items() if number is None or (each and label not in given)
    ]:
        raise UnhorseError(
            f"The model has no class for the labels {missing[:10]}. Its classes are {classes[:20]}. "
            f"Say which is which, as in {option('label_map', f'{missing[0]}={classes[0]}')}, for each label."
        )
    return {label: number for label, number in found.items() if number is not None}


def in_order(labels: list[str]) -> list[str]:
    """Sort labels as scikit-learn does: by value if they are all integers."""
    numeric = all(re.fullmatch(r"-?\d+", label) for label in labels)
    return sorted(labels, key=int) if numeric else sorted(labels)
