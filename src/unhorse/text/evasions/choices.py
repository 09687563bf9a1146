"""Chooses among a word's many disguises, and puts them in the order in which a search should try them.

Three that change one character come first, and then those that change the whole word.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, wraps
from itertools import accumulate, zip_longest
from typing import TypeVar

from unhorse.text.evasions.words import letters_of, words_of
from unhorse.text.texts import Span

T = TypeVar("T")
Change = tuple[int, Sequence[str]]
"""A letter's place in the word, and the strings of which one may be written there."""
Offers = list[tuple[Span, tuple[str, ...]]]

_FIRST = 3
_SINGLES = 20
_MOST = 32


class Spelling:
    """A word's letters, with random choices that depend only on the word."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.letters = letters_of(text)
        self._state = zlib.crc32(text.encode())

    def pick(self, options: Sequence[T]) -> T:
        # This is a linear congruential generator. Seeding `random.Random` would take longer than the word.
        self._state = state = (self._state * 1664525 + 1013904223) & 0xFFFFFFFF
        return options[(state >> 16) % len(options)]

    def rotated(self, options: Sequence[T]) -> list[T]:
        """Return all the options, starting from a random one."""
        start = self.pick(range(len(options))) if options else 0
        return [*options[start:], *options[:start]]

    def changed(self, changes: Iterable[Change]) -> str:
        """Return the word with all of the changes."""
        letters = self.letters.copy()
        for place, options in changes:
            letters[place] = self.pick(options) if len(options) > 1 else options[0]
        return "".join(letters)

    def disguises(
        self,
        kinds: Iterable[Sequence[Change]],
        heavy: Iterable[str],
        allowed: Callable[[str], bool] | None = None,
    ) -> tuple[str, ...]:
        """Return three single changes, then the `heavy` forms, and then the other single changes.

        The kinds take turns, so the first three differ in kind and in place as far as the word allows.
        """
        text = self.text
        ends = [0, *accumulate(map(len, self.letters))]
        singles: dict[str, tuple[int, int]] = {}
        for turn in zip_longest(*[self.rotated(kind) for kind in kinds if kind]):
            if len(singles) >= _SINGLES:
                break
            for kind, change in enumerate(turn):
                if change:
                    place, options = change
                    letter = self.pick(options) if len(options) > 1 else options[0]
                    new = text[: ends[place]] + letter + text[ends[place + 1] :]
                    if new != text and (allowed is None or allowed(new)):
                        singles.setdefault(new, (kind, place))
        forms = [new for new in heavy if new != self.text and (allowed is None or allowed(new))]
        return tuple(dict.fromkeys([*_unlike(singles), *forms, *singles]))[:_MOST]


def word_by_word(disguise: Callable[[Spelling], tuple[str, ...]]) -> Callable[[str], Offers]:
    """Turn a function of one word into one that offers each word of a text with its disguises."""

    @wraps(disguise)
    def offers(text: str) -> Offers:
        return [(span, new) for span in words_of(text) if (new := _cached(disguise, text[span[0] : span[1]]))]

    return offers


@lru_cache(maxsize=2**16)
def _cached(disguise: Callable[[Spelling], tuple[str, ...]], word: str) -> tuple[str, ...]:
    return disguise(Spelling(word))


def _unlike(singles: dict[str, tuple[int, int]]) -> list[str]:
    """Return the first few disguises that differ in kind and place, or else in place, or else at all."""
    chosen: list[str] = []
    kinds, places = set(), set()
    for new_kind, new_place in ((True, True), (False, True), (False, False)):
        for new, (kind, place) in singles.items():
            if (new_kind and kind in kinds) or (new_place and place in places) or new in chosen:
                continue
            chosen.append(new)
            kinds.add(kind)
            places.add(place)
            if len(chosen) == _FIRST:
                return chosen
    return chosen
