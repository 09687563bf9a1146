"""Repairs the words of a text together, and leaves other languages, links and ids alone."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, compress, count
from typing import Any

from unhorse.shields.draft import SLIGHT, Repair
from unhorse.shields.joins import INTACT, Pieces
from unhorse.shields.words import ASCII_WORD, UNCOMMON, WORD, Word, Words, suspicion_of

_INTACT = re.compile(
    r"""(?<![\w.+-])(?: [a-zA-Z]{2,10}://\S+ | (?i:www)\.\S+ | @(?!ss)\w+ | [\w.+-]++@[\w-]++\.[\w.-]+
    | [\w-]{2,}+(?:\.[\w-]++){0,5}?\.(?:com|org|net|edu|gov|co\.uk)\b\S*
    | [\da-fA-F]{8}(?:-[\da-fA-F]{4,12}){4} )""",
    re.VERBOSE,
)
_HAS_INTACT = re.compile(r"[@/.-](?:(?<=@)|(?<=//)|(?<=[wW]\.)|(?<=\.)(?:co|org|net|edu|gov)|(?<=-)\w{4}-)")
_NEIGHBOURS = 4  # So many words on each side say which language a word is in.
_NO_WORDS: list[tuple[Any, ...]] = [()] * len(Word._fields)


class Sentence:
    """A text as its words and the gaps between them. It may be of any length."""

    __slots__ = ("_meant", "_parts", "_pieces", "_votes", "weights", "written")

    def __init__(self, text: str, reader: Words) -> None:
        if _HAS_INTACT.search(text):
            text = _INTACT.sub(lambda match: INTACT * len(match[0]), text)
        self._parts = parts = (ASCII_WORD if text.isascii() else WORD).split(text)
        self.written = parts[1::2]
        words = reader.read_all(self.written)
        skeletons, _, weights, self._votes, forms, self._meant, *_ = (
            zip(*words, strict=True) if words else _NO_WORDS
        )
        self.weights: Sequence[float] = weights
        self._pieces = Pieces(reader, self.written, parts[2::2], words, skeletons, "".join(forms))

    @property
    def forms(self) -> str:
        return self._pieces.forms

    def longest_part(self) -> int:
        return max(map(len, self._parts))

    def bounds(self) -> list[int]:
        """Return where each word starts and ends, in turn."""
        return list(accumulate(map(len, self._parts)))

    def uncommon(self) -> list[str]:
        return list(compress(self.written, map(UNCOMMON.__eq__, self.forms)))

    def repairs(self) -> list[Repair]:
        """Return the repairs in order."""
        pieces = self._pieces
        joins, is_tied = pieces.joins(), "_" in pieces.gaps or "-" in pieces.gaps
        if not (joins or is_tied or any(self._meant)):
            return []
        found = {place: (place, pieces.words[place]) for place in compress(count(), self._meant)}
        bounds, votes = self.bounds(), list(self._votes)
        joined: set[int] = set()
        for first, last, word in joins:
            for place in range(first, last + 1):
                found.pop(place, None)
                votes[place] = word.vote
            found[first] = last, word
            joined.update(range(first, last))
        repairs = [
            Repair(
                bounds[2 * first],
                bounds[2 * last + 1],
                word.meant or "",
                word.kind,
                word.suspicion,
                word.is_sure,
            )
            for first, (last, word) in found.items()
            if word.is_sure or sum(votes[max(0, first - _NEIGHBOURS) : last + 1 + _NEIGHBOURS]) > -1
        ]
        if is_tied:
            repairs += self._untied(bounds, joined)
        return sorted(repairs)

    def _untied(self, bounds: list[int], joined: set[int]) -> Iterator[Repair]:
        """Part the words that a hyphen or an underscore ties together, which can hide both from a model."""
        for place, gap in enumerate(self._pieces.gaps[:-1]):
            if gap in ("_", "-") and place not in joined and self.written[place][-1].isalpha():
                weight = max(self.weights[place : place + 2])
                suspicion = suspicion_of(SLIGHT / 2, weight) if gap == "_" else suspicion_of(0, weight / 2)
                yield Repair(
                    bounds[2 * place + 1], bounds[2 * place + 2], " ", "spacing", suspicion, is_sure=False
                )
