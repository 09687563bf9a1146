"""Labelled texts, and what makes two texts the same."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from unhorse.errors import UnhorseError

_ATTRIBUTE = r"""\s+[a-zA-Z-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+)"""
MARKUP = rf"<!--[^<>]*-->|</?[a-zA-Z][a-zA-Z0-9]*(?::[a-z]+)?(?:{_ATTRIBUTE})*\s*(?:/\s*)?>"
"""Any HTML tag or comment, but not the middle of "a <b and c> d". Duplicates may differ in these."""
_WORDLESS = "br|wbr|hr|p|a|b|i|s|u|em|div|li|ol|ul|td|th|tr|h1|h2|h3|h4|h5|h6"
WORDLESS_TAG = rf"<!-- ?-->|</?(?:{_WORDLESS}|{_WORDLESS.upper()}) ?/? ?>"
"""The tags that a tokenizer reads as a space. Any other may hold a message, so it is read as text."""
SEPARATOR = " ‖ "
_SURROGATE = re.compile("[\ud800-\udfff]")

Text = str | tuple[str, str]
Columns = list[str]
"""These are the one or two text columns that a model was trained on, or none if they are unknown."""


class Pair(str):
    """A sentence pair. Code that knows nothing of pairs sees one text with a separator in the middle."""

    first: str
    second: str

    def __new__(cls, first: str, second: str) -> Self:
        pair = super().__new__(cls, first + SEPARATOR + second)
        pair.first, pair.second = first, second
        return pair

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.first, self.second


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


def key_of(text: str) -> bytes:
    """Hash the text without its markup, unless it is nothing but markup."""
    return hashlib.blake2b((bare(text) or folded(text)).encode(), digest_size=16).digest()


def is_empty(text: str) -> bool:
    """Return whether there is nothing to read in the text, or in either half of a pair."""
    halves = (text.first, text.second) if isinstance(text, Pair) else (text,)
    return not all(half[:1].isalnum() or re.sub(WORDLESS_TAG, "", half).strip() for half in halves)


def well_formed(text: str) -> str:
    """Put U+FFFD for each lone surrogate. JSON can hold half of an emoji, which no encoder accepts."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    if isinstance(text, Pair):
        return Pair(well_formed(text.first), well_formed(text.second))
    return _SURROGATE.sub("\ufffd", text)


def apply_edits(text: str, edits: Sequence[tuple[int, int, str]]) -> str:
    """Put each word in place of its span, in order. Every other character stays, and a pair stays a pair."""
    pieces: list[str] = []
    done = 0
    for start, end, word in edits:
        pieces += text[done:start], word
        done = end
    edited = "".join(pieces) + text[done:]
    if not isinstance(text, Pair):
        return edited
    cut = len(text.first) + sum(
        len(word) - (end - start) for start, end, word in edits if end <= len(text.first)
    )
    return Pair(edited[:cut], edited[cut + len(SEPARATOR) :])


def cased_like(original: str, word: str) -> str:
    if original.isupper() and len(original) > 1:
        return word.upper()
    return word[0].upper() + word[1:] if original[0].isupper() else word


def as_texts(given: Sequence[Text], columns: Columns) -> list[str]:
    """Turn tuples into pairs, and check that the texts suit a model that was trained on `columns`."""
    if isinstance(given, str):
        raise UnhorseError("Give a list of texts, even for one: [text].")
    texts = [well_formed(text if isinstance(text, str) else Pair(*text)) for text in given]
    if columns and any(isinstance(text, Pair) != (len(columns) == 2) for text in texts):
        raise UnhorseError(
            f"The model reads sentence pairs ({columns[0]!r} and {columns[1]!r}). Give two texts as "
            "`--text` (in Python, a tuple for each pair), or two columns as `--text-column`."
            if len(columns) == 2
            else "The model was trained on single texts, not on sentence pairs. Give it one text at a time."
        )
    return texts


def bare(text: str) -> str:
    """Return the text without markup, case or spaces."""
    return folded(re.sub(MARKUP, "", text))


def folded(text: str) -> str:
    """Return the text without case or spaces."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
