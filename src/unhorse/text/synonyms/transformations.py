"""The sources of substitutes that need no model: WordNet, the user's table, and slips on a keyboard."""

import gzip
import json
import os
import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.registry import TRANSFORMATIONS
from unhorse.settings.audit import Preset
from unhorse.text.evasions.misspellings import slips
from unhorse.text.synonyms.english import english
from unhorse.text.texts import Proposals, Span

WordLists = Mapping[str, Sequence[str]]

_LONGEST_CUE = 30
_NEXT_WORD = re.compile(r"^ +(\w+)")


class Transformation(ABC):
    """Proposes words in place of words. A subclass needs only `propose`, and a line in `TRANSFORMATIONS`."""

    checks_grammar = False
    """Whether `strict` must also check a swap's part of speech."""
    respells = False
    """Whether a reader still sees the same word, so that `strict` lets it touch names and set phrases too."""
    changes_meaning = False
    """Whether most of its swaps change the meaning, unless an inference model judges them."""

    @abstractmethod
    def propose(self, text: str, words: Sequence[Span]) -> Proposals:
        """Return any of the `words` of the text, each with its substitutes. They take the word's case."""

    @classmethod
    def build(cls, name: str, preset: Preset, device: str) -> "Transformation":
        """Return the transformation that `--substitutes` names, under a preset and on a device."""
        return cls()

    def word_lists(self, words: Sequence[str], texts: Sequence[str]) -> WordLists:
        """Return what each word may become in some context, given a defence's vocabulary and texts."""
        return {word: others for word in words for _, others in self.propose(word, [(0, len(word))])}


@dataclass(frozen=True)
class SynonymTable(Transformation):
    synonyms: WordLists
    checks_grammar = True

    def propose(self, text: str, words: Sequence[Span]) -> Proposals:
        for start, end in words:
            word = text[start:end].replace("’", "'")
            yield (start, end), self.synonyms.get(word) or self.synonyms.get(word.lower(), ())

    def word_lists(self, words: Sequence[str], texts: Sequence[str]) -> WordLists:
        return self.synonyms

    @classmethod
    def build(cls, name: str, preset: Preset, device: str) -> Transformation:
        if not os.path.exists(user_path(name)):  # noqa: PTH110 (Path.exists raises on a long name.)
            names = ", ".join(TRANSFORMATIONS)
            raise UnhorseError(f"There is no file {name}. Set `--substitutes` to {names} or a JSON file.")
        return cls.read(user_path(name))

    @classmethod
    def read(cls, path: Path) -> "SynonymTable":
        fix = 'It must be UTF-8 JSON, gzipped if its name ends in .gz, like {"film": ["movie", "picture"]}.'
        given = option("substitutes", path)
        try:
            with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
                words = json.load(file)
            json.dumps(words, ensure_ascii=False).encode()  # JSON can spell half of a character.
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise UnhorseError(f"Cannot read {given}: {error.strerror}.") from error
        except (OSError, EOFError, ValueError, RecursionError, zlib.error) as error:
            raise UnhorseError(f"{given} cannot be read ({error}). {fix}") from error
        if not isinstance(words, dict) or not words:
            raise UnhorseError(f"{given} holds no table. {fix}")
        for word, others in words.items():
            if not isinstance(others, list) or not all(isinstance(other, str) for other in others):
                raise UnhorseError(f"{given}: {word!r} has no list of words. {fix}")
        words = {word: [other.strip() for other in others] for word, others in words.items()}
        # A word that the table has only with capitals or spaces also serves for its other spellings.
        return cls({word.strip().lower(): others for word, others in words.items()} | words)


class CloseSynonyms(Transformation):
    """Proposes WordNet's synonyms for a word's common senses, in the part of speech that it has here."""

    @classmethod
    def build(cls, name: str, preset: Preset, device: str) -> Transformation:
        return cls() if preset.strict else SynonymTable(english().synonyms)

    def propose(self, text: str, words: Sequence[Span]) -> Proposals:
        for start, end in words:
            before = "".join(text[max(0, start - _LONGEST_CUE) : start].replace("’", "'").split()[-1:])
            after = "".join(_NEXT_WORD.findall(text[end : end + _LONGEST_CUE]))
            yield (start, end), english().close_to(text[start:end].lower(), before.lower(), after.lower())

    def word_lists(self, words: Sequence[str], texts: Sequence[str]) -> WordLists:
        parts = english().close_synonyms.values()
        return {word: [other for part in parts for other in part.get(word, ())] for word in chain(*parts)}


class Typos(Transformation):
    """Proposes one slip inside a word: two letters swapped, one dropped, or a neighbouring key."""

    respells = True

    def propose(self, text: str, words: Sequence[Span]) -> Proposals:
        return [((start, end), slips(text[start:end])) for start, end in words]
