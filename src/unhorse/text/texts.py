"""Texts and sentence pairs: their markup, their edits, and what makes two of them the same."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any, Self

from unhorse.errors import UnhorseError

_ATTRIBUTE = r"""\s+[a-zA-Z-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+)"""
MARKUP = rf"<!--[^<>]*-->|</?[a-zA-Z][a-zA-Z0-9]*(?::[a-z]+)?(?:{_ATTRIBUTE})*\s*(?:/\s*)?>"
"""Any HTML tag or comment, but not the middle of "a <b and c> d". Duplicates may differ in these."""
_WORDLESS = "br|wbr|hr|p|a|b|i|s|u|em|div|li|ol|ul|td|th|tr|h1|h2|h3|h4|h5|h6"
WORDLESS_TAG = rf"<!-- ?-->|</?(?:{_WORDLESS}|{_WORDLESS.upper()}) ?/? ?>"
"""The tags that a tokenizer reads as a space. Any other may hold a message, so it is read as text."""
SEPARATOR = " ‖ "
_SURROGATE = re.compile("[\ud800-\udfff]")
Span = tuple[int, int]
Proposals = Iterable[tuple[Span, Sequence[str]]]
"""Spans of a text, each with the strings that might replace it. An empty span inserts."""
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


def script_of(word: str) -> str:
    """Return the first word of the first letter's Unicode name, such as LATIN or ARABIC."""
    return re.split("[ -]", unicodedata.name(word[0], "?"))[0]


def as_texts(given: Sequence[Text], columns: Columns) -> list[str]:
    """Turn tuples into pairs, and check that the texts suit a model that was trained on `columns`."""
    if isinstance(given, str):
        raise UnhorseError("Give a list of texts, even for one: [text].")
    texts = [well_formed(text if isinstance(text, str) else _pair_in(text)) for text in given]
    if columns and any(isinstance(text, Pair) != (len(columns) == 2) for text in texts):
        raise UnhorseError(
            f"The model reads sentence pairs ({columns[0]!r} and {columns[1]!r}). Give two texts as "
            "`--text` (in Python, a tuple for each pair), or two columns as `--text-column`."
            if len(columns) == 2
            else "The model was trained on single texts, not on sentence pairs. Give it one text at a time."
        )
    return texts


def _pair_in(given: Any) -> Pair:
    halves = list(given) if isinstance(given, Iterable) else []
    if len(halves) != 2 or not all(isinstance(half, str) for half in halves):
        raise UnhorseError(f"{given!r:.40} is neither a text nor a pair of texts. Fill it in, or remove it.")
    return Pair(*halves)


def bare(text: str) -> str:
    """Return the text without markup, case or spaces."""
    return folded(re.sub(MARKUP, "", text))


def folded(text: str) -> str:
    """Return the text without case or spaces."""
    return "".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
