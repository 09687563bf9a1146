"""The hybrid model's tokenizer: whole words, and pieces of the words that it does not know."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby, pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray
from tokenizers import Regex, models, normalizers

from unhorse.text.batches import Sequences
from unhorse.text.tokenizer import SPECIAL, UNKNOWN, Tokenizer, Word

CONTINUES = "##"
"""A piece that does not start its word has this in front."""
LONG_NUMBERS = r"\d(?:(?=\d\d)|(?<=\d\d)(?=\d)|(?<=\d\d\d))"
"""Each digit in a run of three or more. It is read as 0, since such a number says most by its length."""
_MACHINE_MADE = "|".join(
    [
        r"\b\h{8}(?:-\h{4}){3}-\h{12}\b",
        r"\b(?=\w{12})(?:[a-z]*+\d++(?=[a-z])){4}\w*",
        r"&#x?\h++;?|(?:%\h\h){2,}",
        r"(?<=[:=\"'])\s?(?:#\h{3,8}|\d++(?:px|pt))\b",
    ]
)
"""Ids, escapes, and colours and sizes in markup. In pieces, their digits would look like those of spam."""
_LONGEST_WORD = 60
_LONGEST_AFFIX = 8
_FEWEST_WORDS = 3  # A start or an ending becomes a piece once this many different words have it.


@dataclass(frozen=True)
class Pieces(Tokenizer):
    """It encodes a text as rows of the model's tables. The start of "Assam" has another row than a word."""

    rows: NDArray[np.int32] = field(compare=False)
    """Each id's row where it ends its word, and below that, where more of the word follows."""
    vectors: int
    """The rows before this one have a word vector."""

    @classmethod
    def learn(cls, known: Sequence[str], seen: Sequence[str], most: int) -> Self:
        """Know these words, and cut others into at `most` so many further pieces of the `seen` words."""
        affixes: Counter[str] = Counter()
        for word in seen:
            sizes = range(2, min(len(word), _LONGEST_AFFIX + 1))
            affixes.update(part for size in sizes for part in (word[:size], CONTINUES + word[-size:]))
        affixes.update(
            {CONTINUES + word: _FEWEST_WORDS for word in known if len(word) > 2 and word.isalpha()}
        )
        common = [piece for piece, count in affixes.most_common(most) if count >= _FEWEST_WORDS]
        letters = sorted({letter for word in seen if len(word) > 1 for letter in word})
        singles = [mark + letter for mark in ("", CONTINUES) for letter in letters]
        pieces = list(dict.fromkeys([*SPECIAL, *known, *singles, *common]))
        backend = cutter().backend
        backend.model = word_pieces(pieces)
        rows = np.arange(2 * len(pieces), dtype=np.int32).reshape(2, -1)
        return cls(backend, rows, len(SPECIAL) + len(known))

    @cached_property
    def continues(self) -> NDArray[np.int32]:
        """A 1 for each id that does not start its word."""
        return np.array([piece.startswith(CONTINUES) for piece in self.words], np.int32)

    @cached_property
    def known(self) -> dict[int, str]:
        """The word of each row that has a vector."""
        pairs = reversed(list(zip(self.rows[0].tolist(), self.words, strict=True)))
        return dict(sorted({row: word for row, word in pairs if UNKNOWN < row < self.vectors}.items()))

    def spellings(self) -> list[str]:
        """Spell each row of a tokenizer that was learnt, with a space where its word starts or ends."""
        cut = [
            piece.removeprefix(CONTINUES) if piece[:2] == CONTINUES else f" {piece}" for piece in self.words
        ]
        blank = [""] * len(SPECIAL)
        return [*blank, *(f"{piece} " for piece in cut[len(blank) :]), *blank, *cut[len(blank) :]]

    def encode(self, texts: Sequence[str], max_length: int | None = None) -> Sequences:
        if not (sequences := super().encode(texts, max_length)):
            return []
        ids = np.concatenate(sequences)
        rows = self.rows[np.roll(self.continues[ids], -1), ids]  # No text starts inside a word.
        return [rows[start:end] for start, end in pairwise([0, *accumulate(map(len, sequences))])]

    def locate(self, text: str, max_length: int | None = None) -> list[Word]:
        numbers = self.backend.encode(text if max_length is None else self.head(text, max_length)).word_ids
        grouped = groupby(super().locate(text, max_length), lambda piece: numbers[piece.tokens.start])
        words = (list(pieces) for _, pieces in grouped)
        return [
            Word(one[0].start, one[-1].end, slice(one[0].tokens.start, one[-1].tokens.stop)) for one in words
        ]

    def whole_words(self) -> dict[int, str]:
        return {row: word for row, word in self.known.items() if any(map(str.isalnum, word))} or self.known

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        return [rows.tolist() for rows in with_vectors(self.encode(words), self.vectors)]


def cutter() -> Tokenizer:
    """Return a new tokenizer that splits a text into words as `Pieces` does."""
    blank = Tokenizer.of([])
    replaced = {_MACHINE_MADE: " ", LONG_NUMBERS: "0"}
    steps = [
        *blank.backend.normalizer,
        *(normalizers.Replace(Regex(old), new) for old, new in replaced.items()),
    ]
    blank.backend.normalizer = normalizers.Sequence(steps)
    return blank


def word_pieces(pieces: Sequence[str]) -> models.WordPiece:
    vocabulary = {piece: number for number, piece in enumerate(pieces)}
    return models.WordPiece(vocabulary, unk_token="<unk>", max_input_chars_per_word=_LONGEST_WORD)


def with_vectors(sequences: Sequences, vectors: int) -> Sequences:
    """Put the unknown word in the place of each row that has no vector."""
    return [np.where(rows < vectors, rows, UNKNOWN).astype(np.int32) for rows in sequences]
