"""Where substitutes come from: a table, close synonyms, or slips on a keyboard."""

import gzip
import json
import re
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Protocol

from unhorse.errors import UnhorseError
from unhorse.threats.english import english

Span = tuple[int, int]

_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
_BESIDE = {key: row[max(0, i - 1) : i] + row[i + 1 : i + 2] for row in _KEY_ROWS for i, key in enumerate(row)}
_TYPOS_A_WORD = 12
_LONGEST_CUE = 30
_NEXT_WORD = re.compile(r"^ +(\w+)")


class Transformation(Protocol):
    @property
    def checks_grammar(self) -> bool:
        """Whether `strict` must still check its proposals' part of speech."""

    def propose(self, text: str, spans: Sequence[Span]) -> list[Sequence[str]]:
        """For the word at each span, what it might become."""


@dataclass(frozen=True)
class SynonymTable:
    words: Mapping[str, Sequence[str]]
    checks_grammar: bool = True

    def propose(self, text: str, spans: Sequence[Span]) -> list[Sequence[str]]:
        found = (text[start:end].replace("’", "'") for start, end in spans)
        return [self.words.get(word) or self.words.get(word.lower(), ()) for word in found]

    @classmethod
    def read(cls, path: Path) -> "SynonymTable":
        fix = 'It must be UTF-8 JSON, gzipped if its name ends in .gz, like {"film": ["movie", "picture"]}.'
        try:
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
                words = json.load(file)
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise UnhorseError(f"Cannot read --substitutes {path}: {error.strerror}.") from error
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise UnhorseError(f"--substitutes {path} cannot be read ({error}). {fix}") from error
        if not isinstance(words, dict) or not words:
            raise UnhorseError(f"--substitutes {path} holds no table. {fix}")
        for word, others in words.items():
            if not isinstance(others, list) or not all(isinstance(other, str) for other in others):
                raise UnhorseError(f"--substitutes {path}: {word!r} has no list of words. {fix}")
        words = {word: [other.strip() for other in others] for word, others in words.items()}
        # A word that the table has only with capitals or spaces also serves for its other spellings.
        return cls({word.strip().lower(): others for word, others in words.items()} | words)


@dataclass(frozen=True)
class CloseSynonyms:
    checks_grammar: ClassVar[bool] = False

    def propose(self, text: str, spans: Sequence[Span]) -> list[Sequence[str]]:
        def close(start: int, end: int) -> list[str]:
            before = "".join(text[max(0, start - _LONGEST_CUE) : start].replace("’", "'").split()[-1:])
            after = "".join(_NEXT_WORD.findall(text[end : end + _LONGEST_CUE]))
            return english().close_to(text[start:end].lower(), before.lower(), after.lower())

        return [close(*span) for span in spans]


@dataclass(frozen=True)
class Typos:
    """One slip inside a word: two letters swapped, one dropped, or the key beside it on a QWERTY keyboard."""

    checks_grammar: ClassVar[bool] = False

    def propose(self, text: str, spans: Sequence[Span]) -> list[Sequence[str]]:
        return [_typos(text[start:end].lower()) for start, end in spans]


def _typos(word: str) -> list[str]:
    inside = range(1, len(word) - 1) if len(word) > 3 else range(0)
    slips = [
        *(word[:i] + word[i + 1] + word[i] + word[i + 2 :] for i in inside[:-1]),
        *(word[:i] + word[i + 1 :] for i in inside),
        *(word[:i] + key + word[i + 1 :] for i in inside for key in _BESIDE.get(word[i], "")),
    ]
    return slips[:: -(-len(slips) // _TYPOS_A_WORD) or 1]
