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
from unhorse.shields.words import COMMON_WORD, FOREIGN, LONE, UNCOMMON, Word, Words, suspicion_of

INTACT = "\0"
"""Stands for each character of a link or an id. No word reaches across one."""
_FRAGMENTS = re.compile(f"{LONE}{{3,}}|[{LONE}{UNCOMMON}]{UNCOMMON}+{LONE}?|{UNCOMMON}{LONE}")
_FORMATTING = re.compile(r"`|~~|\|\||[\u2300-\u2bff\U0001f000-\U0001faff]")
_USUAL_GAPS = " -.,'’\r\n:;!?()/\""
_PLAIN_GAPS = frozenset(sign + space for sign in ["", *_USUAL_GAPS, "..", "..."] for space in ("", " "))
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
        if not _PLAIN_GAPS.issuperset(self.gaps):
            ties = "".join(
                ["t" if gap.strip(_USUAL_GAPS) and " " not in gap else " " for gap in self.gaps[:-1]]
            )
            for tied in re.finditer("t+", ties):
                runs += self._disguised_further(*tied.span())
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
            if word and speller.priors[word] > apart and self._may_join(first, last, word):
                yield Run(last, first, speller.priors[word] - apart, word)

    def _may_join(self, first: int, last: int, word: str) -> bool:
        """Numbers stay numbers, and common words make no hashtag."""
        if last <= first + 2 and self.written[first].isdecimal() and self.written[last].isdecimal():
            return False
        return word in self.reader.common or set(self.forms[first : last + 1]) != {COMMON_WORD}

    def _disguised_further(self, first: int, last: int) -> Iterator[Run]:
        """Read a run of fragments as one word, which may have leet or a typo too."""
        pieces, gaps = self.written[first : last + 1], self.gaps[first:last]
        written = "".join(pieces)
        is_spelt_out = len(written) == len(pieces)
        if not 2 < len(written) <= _MOST_PIECES or written.isdecimal() or max(map(len, gaps)) > _LONGEST_GAP:
            return
        if INTACT in "".join(gaps) or (" " in gaps and not is_spelt_out and min(map(len, pieces)) > 2):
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
        gaps = "".join(self.gaps[run.first : run.last])
        is_formatted = _FORMATTING.search(gaps) is not None
        weight = self.reader.weight_of(run.words)
        if len(pieces) > 3 or is_formatted or (len(run.words) > 2 and gaps.strip(_USUAL_GAPS)):
            slight = SUSPICIOUS
        elif len(run.words) < 3 or (
            gaps in (" ", "-") and set(self.forms[run.first : run.last + 1]) == {COMMON_WORD}
        ):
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
