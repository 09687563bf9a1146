"""Finds the word that was most likely meant by one that is not spelt as any.

A word's likelihood is its frequency on the Zipf scale, and each way to misspell it has a cost on that scale:
a cost of 2 means that one use in a hundred is written so. Evaders disguise the words that the model leans on,
so those count as likelier.
"""

import heapq
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import OSA, Hamming, Prefix

from unhorse.shields.lexicon import COMMON, Lexicon
from unhorse.shields.skeletons import NEAR_KEYS, Alphabet, consonants, sounds, squeezed

ONE_MORE_WORD = 9.0
"""Two words in a row are this much less likely than the sum of their frequencies, being per billion."""
LEANED_ON = 0.2
"""The model leans on a word of this weight."""
MASKS = "*#%?"

_COMMONEST = 30_000
_FAVOUR = 2.4  # A word of full weight counts as 250 times likelier.
_RIVALS = 4  # An index keeps only the likeliest few words under each key.
_LONGEST = 24
_SWAP, _OMISSION, _SLIP, _ANY_LETTER = 1.8, 2.0, 2.6, 3.4  # A slip is a neighbouring key, or another vowel.
_FIRST_LETTER = 0.8
_BY_EAR, _BY_EAR_EDIT = 1.8, 0.9  # Where the consonants sound the same, each edit costs little.
_FURTHER_VOWEL = 0.3
_TOO_COMMON, _DAMPING = 5.0, 0.6  # Above this frequency, a word is hardly likelier to be disguised.
_LIKELIEST_SPLIT = 3.5
_DOUBLED, _STRETCHED = 1.4, 0.5
_MASKED = 0.5
_NO_SPACE = 0.7
_SHORT_WORD = 5.5  # A word of one or two letters is split off only if it has this frequency.
DRAWN_OUT = re.compile(r"(.)\1{2,}")
_MASK = re.compile(f"[{MASKS}]")


class Guess(NamedTuple):
    likelihood: float
    words: str
    kind: str


class Speller:
    """Indexes the words of one alphabet that a repair may give: the commonest, and those leaned on."""

    def __init__(self, lexicon: Lexicon, alphabet: Alphabet, listed: list[str]) -> None:
        frequencies, weights = lexicon.frequencies, lexicon.weights
        self.alphabet, self._frequencies = alphabet, frequencies
        commonest = heapq.nlargest(_COMMONEST, listed, key=lambda word: frequencies.get(word, 0))
        self.priors = {
            word: max(frequencies.get(word, 0), COMMON) + _favour(weights.get(word, 0))
            for word in [*commonest, *(word for word in listed if word in weights)]
            if len(word) <= _LONGEST and word not in lexicon.foreign_words
        }
        self.words: dict[str, str] = {}
        """The likeliest word with each skeleton."""
        for word in sorted(self.priors, key=lambda word: (-self.priors[word], word)):
            skeleton = alphabet.skeleton(word)
            self.words.setdefault(word if skeleton == word else skeleton, word)
        rare = (word for word in reversed(listed) if not word.isascii() and word not in self.priors)
        self._rare_with_marks = {bare: word for word in rare if (bare := alphabet.skeleton(word)) != word}
        self._ranks = {
            skeleton: self.priors[word] - _DAMPING * max(0, frequencies.get(word, 0) - _TOO_COMMON)
            for skeleton, word in self.words.items()
        }
        self.prefixes = {skeleton[:end] for skeleton in self.words for end in range(1, len(skeleton) + 1)}
        self._near: dict[str, tuple[str, ...]] = {}
        self._by_ear: dict[str, tuple[str, ...]] = {}
        self._unrepeated: dict[str, tuple[str, ...]] = {}
        self._blurred: dict[str, tuple[str, ...]] = {}
        self._by_shape: dict[tuple[str, int], list[str]] = {}
        for skeleton in self.words:
            alone = (skeleton,)
            for shorter in _omissions(skeleton) if len(skeleton) > 3 else ():
                _add(self._near, shorter, alone)
            _add(self._by_ear, consonants(skeleton), alone)
            _add(self._blurred, skeleton.translate(alphabet.blur), alone)
            _add(self._unrepeated, squeezed(skeleton), alone)
            if len(alike := self._by_shape.setdefault((skeleton[:1], len(skeleton)), [])) < 200:
                alike.append(skeleton)

    def exact(self, skeleton: str, cost: float, kind: str) -> Iterator[Guess]:
        if word := self.words.get(skeleton):
            yield Guess(self.priors[word] - cost, word, kind)
        elif (word := self._rare_with_marks.get(skeleton, skeleton)) in self._frequencies:
            yield Guess(self._frequencies[word] - cost, word, kind)

    def alike(self, skeleton: str, cost: float, kind: str) -> Iterator[Guess]:
        """Yield the words that differ only in letters with the same look-alikes, such as i and l."""
        for other in self._blurred.get(skeleton.translate(self.alphabet.blur), ()):
            if other != skeleton:
                yield from self.exact(other, cost, kind)

    def accented(self, skeleton: str, cost: float) -> Iterator[Guess]:
        """Yield the word whose marks have been left out, if there is one."""
        if (word := self.words.get(skeleton, skeleton)) != skeleton:
            yield Guess(self.priors[word] - cost, word, "typos")

    def misspelt(self, skeleton: str, least: float) -> list[Guess]:
        """Return likely words for a skeleton that is none, perhaps without those less likely than `least`."""
        if not skeleton.isalpha() and _MASK.search(skeleton):
            return list(self._unmasked(skeleton))
        guesses: list[Guess] = []
        if (unrepeated := squeezed(skeleton)) != skeleton:
            guesses += self._repeated(skeleton, unrepeated)
            if len(skeleton) - len(unrepeated) > 2 or DRAWN_OUT.search(skeleton):
                if guesses:
                    return guesses
                skeleton = unrepeated
        if 2 < len(skeleton) <= _LONGEST:
            guesses += self._mistyped(skeleton, least)
        least = max(least, max(guesses).likelihood) if guesses else least
        if len(skeleton) > 3 and least < _LIKELIEST_SPLIT and (split := self._split(skeleton)):
            guesses.append(split)
        return guesses

    def _repeated(self, skeleton: str, unrepeated: str) -> Iterator[Guess]:
        cost = _DOUBLED
        if DRAWN_OUT.search(skeleton):
            cost = _STRETCHED
            for shorter in (DRAWN_OUT.sub(r"\1", skeleton), DRAWN_OUT.sub(r"\1\1", skeleton)):
                yield from self.exact(shorter, cost, "repeats") if shorter not in self.words else ()
        for other in self._unrepeated.get(unrepeated, ()):
            if OSA.distance(skeleton, other) == len(skeleton) - len(other) > 0:
                yield self._guess(other, cost + 0.1 * (len(skeleton) - len(other)), "repeats")

    def _mistyped(self, skeleton: str, least: float) -> Iterator[Guess]:
        shorter = _omissions(skeleton)
        by_ear = self._by_ear.get(consonants(skeleton), ())
        near = {*by_ear, *self._near.get(skeleton, ()), *filter(self.words.__contains__, shorter)}
        near.update(*filter(None, map(self._near.get, shorter)))
        for other in sorted(near, key=self._ranks.__getitem__, reverse=True):
            if self._ranks[other] - _SWAP < least:
                return
            cost = _typo_cost(skeleton, other, sounds_alike=other in by_ear)
            if self._ranks[other] - cost >= least:
                least = self._ranks[other] - cost
                yield Guess(least, self.words[other], "typos")

    def _unmasked(self, skeleton: str) -> Iterator[Guess]:
        """A mask, such as a star, stands for any one letter."""
        masks = len(_MASK.findall(skeleton))
        others = self._by_shape.get((skeleton[0], len(skeleton)), [])
        found = process.extract(skeleton, others, scorer=Hamming.distance, score_cutoff=masks, limit=2)
        fitting = [other for other, *_ in found]
        if masks == 1:
            near = self._near.get(_MASK.sub("", skeleton), ())
            fitting += [other for other in near if Hamming.distance(skeleton, other) == 1]
        for other in fitting:
            yield self._guess(other, _MASKED * masks, "typos")

    def _guess(self, skeleton: str, cost: float, kind: str) -> Guess:
        return Guess(self._ranks[skeleton] - cost, self.words[skeleton], kind)

    def _split(self, skeleton: str) -> Guess | None:
        """Return the likeliest words that were written with no spaces between them."""
        best: dict[int, tuple[float, tuple[str, ...]]] = {0: (ONE_MORE_WORD + _NO_SPACE, ())}
        prefixes, size = self.prefixes, len(skeleton)
        for start in range(size):
            if start not in best:
                continue
            (before, words), end = best[start], start + 1
            while end <= size and (part := skeleton[start:end]) in prefixes:
                word = self.words.get(part)
                if word and (len(part) > 2 or self.priors[word] >= _SHORT_WORD):
                    likelihood = before + self.priors[word] - ONE_MORE_WORD - _NO_SPACE
                    if end not in best or likelihood > best[end][0]:
                        best[end] = likelihood, (*words, word)
                end += 1
        likelihood, words = best.get(len(skeleton), (0, ()))
        return Guess(likelihood, " ".join(words), "spacing") if len(words) > 1 else None


def _favour(weight: float) -> float:
    return _FAVOUR * math.sqrt(min(1, weight)) if weight > 0 else 0


def _omissions(skeleton: str) -> list[str]:
    return [skeleton[:place] + skeleton[place + 1 :] for place in range(len(skeleton))]


def _add(index: dict[str, tuple[str, ...]], key: str, alone: tuple[str]) -> None:
    """Most keys lead to one word, so those share its tuple."""
    known = index.setdefault(key, alone)
    if len(known) < _RIVALS and known[-1] != alone[0]:
        index[key] = known + alone


def _typo_cost(written: str, meant: str, *, sounds_alike: bool) -> float:
    edits = OSA.distance(written, meant)
    if len(meant) < 3 or not edits:
        return math.inf
    first = 0 if written[0] == meant[0] else _FIRST_LETTER
    cost = first + (_edit_cost(written, meant) if edits == 1 else _SLIP * edits)
    if not sounds_alike:
        return cost
    if edits == len(meant) - len(written) and len(written) > 2:  # Only vowels are left out.
        cost = min(cost, _OMISSION + _FURTHER_VOWEL * (edits - 1))
    heard, said = sounds(written), sounds(meant)
    edits = OSA.distance(heard, said)
    is_near = 2 * edits <= max(len(heard), len(said)) + 1 and len(heard) - len(said) < 3
    is_near = is_near and (len(heard) > 3 or not edits or len(said) > 3)
    return min(cost, _BY_EAR + _BY_EAR_EDIT * edits) if is_near else cost


def _edit_cost(written: str, meant: str) -> float:
    """Price the one edit between two skeletons."""
    if len(written) < len(meant):
        return _OMISSION
    place = Prefix.similarity(written, meant)
    stray = written[place]
    if len(written) > len(meant):
        neighbours = meant[max(0, place - 1) : place + 1]
        return (
            _SLIP
            if any(one == stray or one in NEAR_KEYS.get(stray, "") for one in neighbours)
            else _ANY_LETTER
        )
    if written[place + 1 :] != meant[place + 1 :]:
        return _SWAP
    return _SLIP if meant[place] in NEAR_KEYS.get(stray, "") else _ANY_LETTER
