"""Lower-cased words and punctuation, with offsets into the user's own text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tokenizers
from numpy.typing import NDArray
from tokenizers import Regex, models, normalizers, pre_tokenizers, trainers

from unhorse.data.batches import PAD, Sequences
from unhorse.data.examples import MARKUP
from unhorse.errors import UnhorseError

UNKNOWN = 1
SPECIAL = {"<pad>": PAD, "<unk>": UNKNOWN}

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"  # A token a character.
_LETTER = rf"[\w&&[^{_UNSPACED}]]"
_TOKEN = rf"{_LETTER}+(?:'{_LETTER}+)*|[^\s\p{{Cc}}\p{{Cf}}]"
_ENTITIES = {
    " ": "&nbsp;",
    '"': "&quot;",
    "'": "&apos;|&#0?39;|&#x27;",
    "<": "&lt;",
    ">": "&gt;",
    "&": "&amp;",
}
# The library's encodings weigh over 100 bytes a token, so only this many texts are held as those at once.
_CHUNK = 500


@dataclass(frozen=True)
class Tokenizer:
    backend: tokenizers.Tokenizer

    @classmethod
    def of(cls, words: Sequence[str]) -> "Tokenizer":
        """A tokenizer whose ids are the special tokens', then those of `words` in order."""
        vocabulary = {word: index for index, word in enumerate([*SPECIAL, *words])}
        backend = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
        backend.normalizer = normalizers.Sequence(
            [
                normalizers.Replace(Regex(MARKUP), " "),
                *(normalizers.Replace(Regex(entity), sign) for sign, entity in _ENTITIES.items()),
                normalizers.Replace("’", "'"),
                normalizers.NFKC(),
                normalizers.Lowercase(),
            ]
        )
        backend.pre_tokenizer = pre_tokenizers.Split(Regex(_TOKEN), "removed", invert=True)
        return cls(backend)

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "Tokenizer":
        """A tokenizer that knows every word of `texts`, commonest first."""
        backend = cls.of([]).backend
        backend.train_from_iterator(texts, trainers.WordLevelTrainer(vocab_size=2**31, show_progress=False))
        vocabulary = backend.get_vocab()
        return cls.of(sorted(vocabulary, key=vocabulary.get))

    @cached_property
    def words(self) -> list[str]:
        vocabulary = self.backend.get_vocab()
        return sorted(vocabulary, key=vocabulary.get)

    def encode(self, texts: Sequence[str]) -> Sequences:
        """A text with no token becomes one unknown word, so that every text gets a prediction."""
        if isinstance(texts, str):
            raise UnhorseError("Give a list of texts, even for one: [text].")
        listed = list(texts)

        def rows() -> Iterator[NDArray[np.int32]]:
            for start in range(0, len(listed), _CHUNK):
                for encoding in self.backend.encode_batch_fast(listed[start : start + _CHUNK]):
                    yield np.array(encoding.ids or [UNKNOWN], dtype=np.int32)

        return list(rows())

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where each token stands in `text`."""
        # The library places a decoded entity at its last character only.
        starts = {found.end() - 1: found.start() for found in re.finditer("|".join(_ENTITIES.values()), text)}
        return [(starts.get(start, start), end) for start, end in self.backend.encode(text).offsets]

    def narrowed(
        self, sequences: Sequences, min_texts: int, size: int
    ) -> tuple["Tokenizer", NDArray[np.int32]]:
        """Keep the `size` words in most texts, each in `min_texts` at least. Also gives old id -> new id."""
        counts = np.bincount(np.concatenate([np.unique(ids) for ids in sequences]), minlength=len(self.words))
        counts[: len(SPECIAL)] = 0
        kept = np.argsort(-counts, kind="stable")[: min(size, int((counts >= min_texts).sum()))]
        renumber = np.full(len(self.words), UNKNOWN, dtype=np.int32)
        renumber[kept] = np.arange(len(kept)) + len(SPECIAL)
        return self.of([self.words[index] for index in kept]), renumber
