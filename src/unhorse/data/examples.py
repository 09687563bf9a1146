"""Labelled texts, and what makes two texts the same."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from unhorse.text.texts import key_of

NO_LABEL = "none"
"""This is what `--target` calls the multi-label rows that have no label."""


class LabelSet(str):
    """A row's labels, of which it may have several or none. Code that knows nothing of them sees one."""

    names: tuple[str, ...]

    def __new__(cls, names: Iterable[str]) -> Self:
        own = tuple(sorted(set(names)))
        labels = super().__new__(cls, ", ".join(own) or f"({NO_LABEL})")
        labels.names = own
        return labels

    def __getnewargs__(self) -> tuple[tuple[str, ...]]:  # type: ignore[override]
        return (self.names,)


class Quantity(str):
    """A label that is a number. A model has one output for it, whatever its value."""

    names = ("value",)

    def __new__(cls, value: float | str) -> Self:
        return super().__new__(cls, repr(float(value)).removesuffix(".0"))


def names_in(label: str) -> tuple[str, ...]:
    """Return the names of the model's outputs that the label speaks of."""
    return getattr(label, "names", (label,))


def is_harmless(label: str, target: str | None) -> bool:
    """Say whether a row has no label but the target."""
    return target is not None and set(names_in(label)) <= {target}


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[str]
    groups: list[str] | None = None
    """Each row's cell in the group column, if there is one. An empty cell is in no group."""

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> "Examples":
        rows = list(rows)
        groups = self.groups and [self.groups[row] for row in rows]
        return Examples([self.texts[row] for row in rows], [self.labels[row] for row in rows], groups)

    @classmethod
    def joined(cls, parts: Sequence["Examples"]) -> "Examples":
        groups = [name for part in parts for name in part.groups or [""] * len(part)]
        return cls(
            [text for part in parts for text in part.texts],
            [label for part in parts for label in part.labels],
            groups if any(part.groups for part in parts) else None,
        )

    def class_counts(self) -> dict[str, int]:
        return dict(sorted(Counter(name for label in self.labels for name in names_in(label)).items()))

    @cached_property
    def keys(self) -> list[bytes]:
        """Return a key for each text. Texts that differ only in case, spacing or markup share one."""
        return [key_of(text) for text in self.texts]

    def digest(self) -> str:
        digest = hashlib.sha256()
        for row in zip(self.texts, self.labels, strict=True):
            digest.update(json.dumps(row).encode())
        return digest.hexdigest()
