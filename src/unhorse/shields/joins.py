"""Finds the pieces of a text that are likelier as one word, such as "pr ize" and "p.r.i.z.e"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import add
from typing import NamedTuple

from unhorse.shields.draft import SUSPICIOUS
from unhorse.shields.lexicon import key
from unhorse.shields.spelling import ONE_MORE_WORD, Speller
from unhorse.shields.words import FOREIGN, LONE, UNCOMMON, Word, Words, suspicion_of

INTACT = "\0"
"""Stands for each character of a link or an id. No word reaches across one."""
_FRAGMENTS = re.compile(f"{LONE}{{3,}}|[{LONE}{UNCOMMON}]{UNCOMMON}+{LONE}?|{UNCOMMON}{LONE}")
_FORMATTING = re.compile(r"`|~~|\|\||[\u2300-\u2bff\U0001f000-\U0001faff]")
_LONGEST_GAP = 8
_MOST_PIECES = 24
_SPACE, _SIGN, _FURTHER_GAP, _OTHER_GAP = 3.0, 1.5, 0.3, 1.0  # What each gap in a word costs.


class Run(NamedTuple):
    last: int
    first: int
    gain: float
    """How much likelier the `words` are than the pieces."""
    words: str


@dataclass(slots=True)
class Pieces:
    reader: Words
    written: list[str]
    gaps: list[str]
    """The gap after each piece."""
    words: list[Word]
    skeletons: Sequence[str]
    forms: str
    """Each piece's `Word.form`."""

    def joins(self) -> list[tuple[int, int, Word]]:
        """Return the first and last piece of each word. Of runs that overlap, the best set wins."""
        runs: list[Run] = []
        for speller in self.reader.spellers:
            pairs = map(add, self.skeletons, self.skeletons[1:])
            for first in compress(count(), map(speller.prefixes.__contains__, pairs)):
                runs += self._words_from(first, speller)
        for fragments in _FRAGMENTS.finditer(self.forms):
            runs += self._disguised_further(fragments.start(), fragments.end() - 1)
        return [(run.first, run.last, self._joined(run)) for run in _best_of(runs)] if runs else []

    def _words_from(self, first: int, speller: Speller) -> Iterator[Run]:
        """Yield each word that the pieces from `first` on spell."""
        skeleton, first_gap = self.skeletons[first], self.gaps[first]
        apart = self.words[first].likelihood + _cost_of(first_gap)
        for last in range(first + 1, min(len(self.words), first + _MOST_PIECES)):
            gap = self.gaps[last - 1]
            skeleton += self.skeletons[last]
            if skeleton not in speller.prefixes or len(gap) > _LONGEST_GAP or INTACT in gap:
                return
            apart += self.words[last].likelihood - ONE_MORE_WORD
            apart += _FURTHER_GAP if gap == first_gap else _OTHER_GAP
            word = speller.words.get(skeleton)
            if word and speller.priors[word] > apart and not self._is_number(first, last):
                yield Run(last, first, speller.priors[word] - apart, word)

    def _is_number(self, first: int, last: int) -> bool:
        return last <= first + 2 and self.written[first].isdecimal() and self.written[last].isdecimal()

    def _disguised_further(self, first: int, last: int) -> Iterator[Run]:
        """Read a run of fragments as one word, which may have leet or a typo too."""
        pieces, gaps = self.written[first : last + 1], self.gaps[first:last]
        written = "".join(pieces)
        is_spelt_out = len(written) == len(pieces)
        if not 2 < len(written) <= _MOST_PIECES or written.isdecimal() or max(map(len, gaps)) > _LONGEST_GAP:
            return
        if " " in gaps and not is_spelt_out and (len(written) > 12 or min(map(len, pieces)) > 2):
            return
        (word,) = self.reader.read_all([written])
        words = key(word.meant or written)
        is_listed = words in self.reader.lexicon.frequencies and (bool(word.meant) or len(words) > 3)
        apart = sum([one.likelihood - ONE_MORE_WORD + _FURTHER_GAP for one in self.words[first : last + 1]])
        gain = word.likelihood - _cost_of(gaps[0]) - apart - ONE_MORE_WORD
        if gain > 0 and (is_listed or (is_spelt_out and " " in words)):
            yield Run(last, first, gain, words)

    def _joined(self, run: Run) -> Word:
        pieces, written = self.words[run.first : run.last + 1], self.written[run.first : run.last + 1]
        is_formatted = _FORMATTING.search("".join(self.gaps[run.first : run.last])) is not None
        weight = self.reader.weight_of(run.words)
        if len(pieces) > 3 or is_formatted:
            slight = SUSPICIOUS
        elif len(run.words) < 3 or not set(self.forms[run.first : run.last + 1]) & {LONE, UNCOMMON}:
            slight = 0  # Compounds are written both ways.
        else:
            slight = SUSPICIOUS / 2
        vote = FOREIGN if all(piece.vote == FOREIGN for piece in pieces) else 0
        meant, kind = (
            self.reader.respelt(run.words, "".join(written)),
            "markup" if is_formatted else "spacing",
        )
        return Word("", 0, weight, vote).meaning(meant, kind, suspicion_of(slight, weight))


def _cost_of(gap: str) -> float:
    return _SPACE if gap[-1:].isspace() else _SIGN


def _best_of(runs: list[Run]) -> Iterator[Run]:
    """Yield the runs that do not overlap and have the largest gain together, from the last to the first."""
    ends, gains = [-1], [0.0]
    chosen: list[tuple[Run, int]] = [(runs[0], 0)]  # Each has the place of the best choice before it.
    for run in sorted(runs):
        before = len(ends) - 1
        while ends[before] >= run.first:
            before -= 1
        if gains[before] + run.gain > gains[-1]:
            ends.append(run.last)
            gains.append(gains[before] + run.gain)
            chosen.append((run, before))
    place = len(chosen) - 1
    while place:
        run, place = chosen[place]
        yield run
