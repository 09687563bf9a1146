"""From character ids to the ids of known words, with misspelt, split and joined words repaired.

This is symmetric-delete spelling correction in tensor operators, so that it is exported with the network. A
word's key is the sum of a code for each pair of neighbouring characters, its two boundaries included. The key
after deleting a character, or splitting or joining words, is then a few additions away.

A word has three keys, which are tried in turn. The exact one tells spellings apart. The plain one takes accented
letters, leet and letters that sound alike for one letter, and a long run for two. The loose one takes any run
for one letter.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from unhorse.data.batches import PAD
from unhorse.data.characters import INNER, LONGEST_SHAPE, RESERVED, Characters, is_letter, is_separator
from unhorse.data.folding import LEET, lookalikes

_WAYS = 4  # A slot of the index holds this many entries. Any further ones, the least useful, are dropped.
_SHORTEST = 3  # A shorter word is found inside too many others, and is one edit from too many.
_PLAIN, _LOOSE, _PIECE = (
    2**40 + 15,
    2**41 + 27,
    2**42 + 15,
)  # Added to a key, these ask for one kind of entry.
_OFFSET = 40_503
_FAR = 2**50
_SOUNDS = str.maketrans("lkzy", "icsi")  # The l is there because 1 and | stand for both it and i.
_INNER_VOWEL = re.compile("(?<=.)[aeiou]")
_FRAGMENTS = 4  # A split word is rejoined from up to this many.
_GAP_COST = 5.0  # Fragments are joined if that makes the text e to this power times likelier, for each gap.
_UNKNOWN_RARITY = 3.0  # An unknown word is e to this power times rarer than the rarest known one.


class Words(NamedTuple):
    """Each of these is (texts, words), and zero after a text's end."""

    ids: Tensor
    repaired: Tensor
    """This is 1 where the text does not spell a known word."""
    places: Tensor
    """The place of one of the word's characters among the text's ids: the last, unless it was split off."""


def before(values: Tensor) -> Tensor:
    """Return each place's left neighbour, or zero."""
    return pad(values[:, :-1], (1, 0))


def prime_from(number: int) -> int:
    return next(odd for odd in count(number | 1, 2) if all(odd % d for d in range(3, math.isqrt(odd) + 1, 2)))


def _after(values: Tensor) -> Tensor:
    return pad(values[:, 1:], (0, 1))


def _loose_pair(first: Tensor, second: Tensor) -> Tensor:
    gap = first - second
    return gap * gap * (first + _OFFSET)


def _exact_pair(first: Tensor, second: Tensor) -> Tensor:
    return (first * first + 1) * second + first * _OFFSET


def _columns(numbers: Tensor) -> Tensor:
    """Return zeros with a column for each of `numbers`, which count from 1. Column 0 takes what is unused."""
    return numbers.new_zeros((numbers.shape[0], numbers.max().clamp(min=1) + 1))  # type: ignore[arg-type]


def _loosely(alphabet: Sequence[str]) -> list[int]:
    """Give each character the id of the first that a reader could take it for."""
    plain = {sign: letter for letter, signs in LEET.items() for sign in signs} | lookalikes()
    first: dict[str, int] = {}
    letters = (plain.get(character, character).translate(_SOUNDS) for character in alphabet)
    return [first.setdefault(letter, index) for index, letter in enumerate(letters)]


def _variants(word: str) -> list[str]:
    """Return the word less each one letter, less its vowels, and with its vowels or a stretch starred."""
    if len(word) < _SHORTEST or not word.replace("'", "").isalpha():
        return []
    shorter = [word[:place] + word[place + 1 :] for place in range(len(word))]
    starred = [f"{word[0]}*{word[stop:]}" for stop in {3, 4, len(word) - 1} if stop <= len(word)]
    vowels = [_INNER_VOWEL.sub("", word), _INNER_VOWEL.sub("", word[:-1]) + word[-1]]
    return list(dict.fromkeys([*shorter, *vowels, _INNER_VOWEL.sub("*", word), *starred]))


class Speller(nn.Module):
    """It has nothing to learn. Its tables give each character's codes, which are zero for a space."""

    letter: Tensor
    inner: Tensor
    separator: Tensor
    exact: Tensor
    loose: Tensor
    shape: Tensor
    index: Tensor
    rarity: Tensor
    """Minus the logarithm of each word's frequency. A last entry is for unknown words."""

    def __init__(self, characters: int, words: int, slots: int) -> None:
        super().__init__()
        self.words, self.slots = words, slots
        for name in ("letter", "inner", "separator", "exact", "loose", "shape"):
            self.register_buffer(name, torch.zeros(characters, dtype=torch.int64))
        self.register_buffer("index", torch.full((slots, _WAYS), -(2**60)))
        self.register_buffer("rarity", torch.zeros(words + 1))

    @classmethod
    def of(cls, tokenizer: Characters, frequencies: Sequence[float]) -> "Speller":
        """Index the tokenizer's known words. An earlier word wins an ambiguous repair."""
        alphabet = [tokenizer.words[plain] for plain in tokenizer.plain]
        numbered = list(enumerate(tokenizer.known, RESERVED))
        variants = [(number, one) for number, word in numbered for one in (word, *_variants(word))]
        pieces = [(number, word) for number, word in numbered if len(word) >= _SHORTEST and word.isalpha()]
        slots = prime_from(len(variants) // 2 + 2 * RESERVED + 3 * len(numbered))
        speller = cls(len(alphabet), RESERVED + len(numbered), slots)
        speller._describe(alphabet, tokenizer.plain)
        speller.rarity[RESERVED:-1] = -torch.tensor(frequencies).log()
        speller.rarity[-1] = speller.rarity.max() + _UNKNOWN_RARITY
        numbers = {character: number for number, character in enumerate(tokenizer.words)}

        def keys(entries: list[tuple[int, str]], table: Tensor, pair: Callable[..., Tensor]) -> Tensor:
            spelt = " ".join(["", *(word for _, word in entries), ""])
            code = table[torch.from_numpy(np.array([numbers[character] for character in spelt]))]
            return pad(pair(code[:-1], code[1:]).cumsum(0), (1, 0))[code == 0].diff()

        all_keys = [
            keys(numbered, speller.exact, _exact_pair),
            keys(numbered, speller.loose, _exact_pair) + _PLAIN,
            keys(numbered, speller.loose, _loose_pair) + _LOOSE,
            keys(pieces, speller.loose, _exact_pair) + _PIECE,
            keys(variants, speller.loose, _loose_pair),
        ]
        owners = [number for number, _ in (*numbered * 3, *pieces, *variants)]
        speller._enter(torch.cat(all_keys), torch.from_numpy(np.array(owners, np.int64)))
        return speller

    def _describe(self, alphabet: Sequence[str], plain: Sequence[int]) -> None:
        codes = torch.from_numpy(np.random.default_rng(0).permutation(max(2**15, len(alphabet))) + 1)
        is_read = torch.tensor([number != PAD and not one.isspace() for number, one in enumerate(alphabet)])
        self.letter = torch.tensor([int(is_letter(character)) for character in alphabet])
        self.inner = torch.tensor([int(character in INNER) for character in alphabet])
        self.separator = torch.tensor([int(is_separator(character)) for character in alphabet])
        self.exact = codes[list(plain)] * is_read
        self.loose = self.exact[_loosely(alphabet)]
        self.shape = torch.tensor([1 + LONGEST_SHAPE * character.isdigit() for character in alphabet])

    def _enter(self, keys: Tensor, ids: Tensor) -> None:
        """Store each key less its id. The keys in a slot lie too far apart to be mistaken for each other."""
        first = np.sort(np.unique(keys.numpy(), return_index=True)[1])
        keys, ids = keys[first], ids[first]
        slots, order = (keys % self.slots).sort(stable=True)
        ways = torch.arange(len(slots)) - torch.searchsorted(slots, slots)
        fits = ways < _WAYS
        self.index[slots[fits], ways[fits]] = (keys - ids)[order][fits]

    def _find(self, keys: Tensor) -> Tensor:
        """Return each key's word id, or `words` if it has none."""
        gaps = (keys[..., None] - embedding(keys.fmod(self.slots), self.index)).abs()
        ways = gaps.unbind(-1)  # Reducing so short an axis is several times slower than comparing its parts.
        return reduce(torch.minimum, ways).clamp(max=self.words)

    def loosely(self, ids: Tensor) -> Tensor:
        return self.loose[ids]

    def forward(self, ids: Tensor) -> Words:
        letter = self.letter[ids]
        between = before(letter) * _after(letter)
        letter = letter + between * self.inner[ids]
        exact = self.exact[ids] * (1 - between * self.separator[ids])
        has_left, read = letter * before(letter), exact.clamp(max=1)
        last, place = read - _after(has_left), torch.arange(ids.shape[1], device=ids.device)
        word = (read - has_left).cumsum(1) * read
        zeros = _columns(word)

        pairs = _exact_pair(before(exact) * has_left, exact) + exact * _OFFSET * last
        key, length, ends = (zeros.scatter_add(1, word, values) for values in (pairs, read, last * place))
        real = length.clamp(max=1)
        starts, known = (ends + 1 - length) * real, self._find(key) * real
        unknown = (known == self.words).long()
        first, second = self._repairs(ids, has_left, unknown, word)
        shape = self.shape[ids.gather(1, starts)] + length.clamp(max=LONGEST_SHAPE)
        first = torch.where(unknown == 0, known, torch.where(first < self.words, first, shape))

        # Against a boundary, a character's code is itself on its left and `_OFFSET` times that on its right.
        final = before(exact.gather(1, ends) * real)
        joined, absorbed = self._joins(key, final * final * exact.gather(1, starts) * real, known)
        is_joined, kept = joined.clamp(max=1), real * (1 - absorbed)
        is_split = (second < self.words).long() * kept * (1 - is_joined)
        first = torch.where(joined > 0, joined, first)

        column = (kept + is_split).cumsum(1)
        columns = torch.cat([(column - is_split) * kept, column * is_split], 1)
        parts = (first, second), (torch.maximum(unknown, is_joined), real), (ends - is_split, ends)
        zeros = _columns(column)
        return Words(*(zeros.scatter_add(1, columns, torch.cat(part, 1))[:, 1:] for part in parts))

    def _joins(self, key: Tensor, junction: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Return the word that each fragment starts, or zero, and mark the fragments that go into those."""
        link, rarity = key + junction, self.rarity[known]
        apart, best = rarity, torch.zeros_like(rarity)
        joined, gaps = torch.zeros_like(key), torch.zeros_like(key)
        for number in range(1, _FRAGMENTS):
            link, rarity = _after(link), _after(rarity)
            key, apart = key + link, apart + rarity - _GAP_COST
            found = self._find(key)
            gain = (apart - self.rarity[found]) * ((found < self.words) & (known > 0))
            is_better, best = gain > best, torch.maximum(gain, best)
            joined, gaps = torch.where(is_better, found, joined), torch.where(is_better, number, gaps)

        def covered(gaps: Tensor) -> Tensor:
            reach = gaps
            for _ in range(_FRAGMENTS - 2):
                reach = torch.maximum(gaps, before(reach) - 1)
            return before(reach).clamp(max=1)

        is_free = 1 - covered(gaps)  # Of two joins that overlap, the earlier one stands.
        return joined * is_free, covered(gaps * is_free)

    def _repairs(self, ids: Tensor, has_left: Tensor, unknown: Tensor, word: Tensor) -> tuple[Tensor, Tensor]:
        """Return the one or two words that each `unknown` word may stand for. `words` stands for none.

        Few words are unknown, so their characters are gathered into one row, after a space.
        """
        none, chosen = self.words, unknown.gather(1, word).flatten().nonzero()[:, 0]
        number = unknown.flatten().cumsum(0).view_as(unknown) * unknown
        code = pad(self.loosely(ids.flatten()[chosen])[None], (1, 0))
        has_left = pad(has_left.flatten()[chosen][None], (1, 0))
        word = pad(number.gather(1, word).flatten()[chosen][None], (1, 0))
        zeros, place = _columns(word), torch.arange(word.shape[1], device=word.device)

        def least(values: Tensor) -> Tensor:
            return (zeros + _FAR).scatter_reduce(1, word, values, "amin")

        def first_of(found: Tensor, otherwise: Tensor) -> Tensor:
            return torch.where(found < none, found, otherwise)

        def nearest(keys: Tensor, distance: Tensor) -> Tensor:
            found = self._find(keys + _PIECE)
            best = least(torch.where(found < none, found + distance * none, _FAR))
            return torch.where(best < _FAR, best.fmod(none), none)

        left, right, last = before(code) * has_left, _after(code * has_left), 1 - _after(has_left)
        entering, leaving = _loose_pair(left, code), _loose_pair(code, right)
        loose_key = zeros.scatter_add(1, word, entering + leaving * last)
        shortened = loose_key.gather(1, word) - entering - leaving + _loose_pair(left, right)
        mended = torch.minimum(self._find(loose_key), least(self._find(shortened)))

        closing, is_third = code * _OFFSET, (code == left) & (code == before(left))
        pairs = _exact_pair(left, code) * (1 - is_third.long()) + closing * last
        key = zeros.scatter_add(1, word, pairs)
        whole = first_of(self._find(key + _PLAIN), first_of(self._find(loose_key + _LOOSE), mended))

        so_far = pairs.cumsum(1) - (key.cumsum(1) - key).gather(1, word)
        head = nearest(so_far + closing, word.shape[1] - place)
        tail = nearest(key.gather(1, word) - so_far + closing * last + code, place)
        second = torch.where((whole == none) & (head < none), tail, none)
        first = first_of(whole, first_of(head, tail))
        return first[0][number], torch.where(unknown > 0, second[0][number], none)
