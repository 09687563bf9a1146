"""From character ids to the ids of known words, with misspelt, split and joined words repaired.

This is symmetric-delete spelling correction in tensor operators, so that it is exported with the network. A
word's key is the sum of a code for each pair of neighbouring characters, its two boundaries included. The key
after deleting a character, or splitting or joining words, is then a few additions away.

A word has two keys. The exact one tells spellings apart. The loose one ignores doubled letters, and takes
accented letters, look-alikes and leet for the plain letter.
"""

import math
import re
from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from unhorse.data.batches import PAD
from unhorse.data.characters import LONGEST_SHAPE, RESERVED, is_letter
from unhorse.data.folding import LEET, lookalikes

_WAYS = 4  # A slot of the index holds this many entries. Any further ones, the least useful, are dropped.
_SHORTEST = 3  # A shorter word is found inside too many others, and is one edit from too many.
_WHOLE, _PIECE = 2**40 + 15, 2**41 + 27  # Added to a key, these ask for only one kind of entry.
_OFFSET = 40_503
_INNER_VOWEL = re.compile("(?<=.)[aeiou]")


class Words(NamedTuple):
    ids: Tensor
    """Each word's id, a second word that it holds or starts, and the sign of a repair: (texts, words, 3)."""
    places: Tensor
    """Where each word's last character is among the text's ids: (texts, words)."""


def before(values: Tensor) -> Tensor:
    """Return each place's left neighbour, or zero."""
    return pad(values, (1, 0))[:, :-1]


def prime_from(number: int) -> int:
    return next(odd for odd in count(number | 1, 2) if all(odd % d for d in range(3, math.isqrt(odd) + 1, 2)))


def _after(values: Tensor) -> Tensor:
    return pad(values, (0, 1))[:, 1:]


def _loose_pair(first: Tensor, second: Tensor) -> Tensor:
    gap = first - second
    return gap * gap * (first + _OFFSET)


def _exact_pair(first: Tensor, second: Tensor) -> Tensor:
    return (first * first + 1) * second + first * _OFFSET


def _plain_letters(alphabet: Sequence[str]) -> list[int]:
    """Give each character the id of the first that a reader could take it for."""
    plain = {
        sign: letter for letter, signs in LEET.items() for sign in signs if is_letter(sign)
    } | lookalikes()
    first: dict[str, int] = {}
    letters = (plain.get(character, character).replace("l", "i") for character in alphabet)
    return [first.setdefault(letter, index) for index, letter in enumerate(letters)]


def _variants(word: str) -> list[str]:
    """Return the word less each one letter, less its vowels, and with its vowels or its middle starred."""
    if len(word) < _SHORTEST or not word.isalpha():
        return []
    shorter = [word[:place] + word[place + 1 :] for place in range(len(word))]
    return [*shorter, _INNER_VOWEL.sub("", word), _INNER_VOWEL.sub("*", word), f"{word[0]}*{word[-1]}"]


class Speller(nn.Module):
    """It has nothing to learn. Its tables give each character's codes, which are zero for a space."""

    letter: Tensor
    exact: Tensor
    loose: Tensor
    shape: Tensor
    index: Tensor

    def __init__(self, characters: int, words: int, slots: int) -> None:
        super().__init__()
        self.words, self.slots = words, slots
        for name in ("letter", "exact", "loose", "shape"):
            self.register_buffer(name, torch.zeros(characters, dtype=torch.int64))
        self.register_buffer("index", torch.full((slots, _WAYS), -(2**60)))

    @classmethod
    def of(cls, alphabet: Sequence[str], words: Sequence[str]) -> "Speller":
        """Index `words`, which get the ids from `RESERVED` on. An earlier word wins an ambiguous repair."""
        numbered = list(enumerate(words, RESERVED))
        variants = [(number, one) for number, word in numbered for one in (word, *_variants(word))]
        pieces = [(number, word) for number, word in numbered if len(word) >= _SHORTEST and word.isalpha()]
        speller = cls(
            len(alphabet),
            RESERVED + len(words),
            prime_from(len(variants) // 2 + 2 * RESERVED + 2 * len(words)),
        )
        codes = torch.from_numpy(np.random.default_rng(0).permutation(max(2**15, len(alphabet))) + 1)
        is_read = torch.tensor([number != PAD and not one.isspace() for number, one in enumerate(alphabet)])
        speller.letter = torch.tensor([int(is_letter(character)) for character in alphabet])
        speller.exact = codes[: len(alphabet)] * is_read
        speller.loose = speller.exact[_plain_letters(alphabet)]
        speller.shape = torch.tensor([1 + LONGEST_SHAPE * character.isdigit() for character in alphabet])
        numbers = {character: number for number, character in enumerate(alphabet)}

        def keys(entries: list[tuple[int, str]], table: Tensor, pair: Callable[..., Tensor]) -> Tensor:
            spelt = " ".join(["", *(word for _, word in entries), ""])
            code = table[torch.from_numpy(np.array([numbers.get(character, 1) for character in spelt]))]
            return pad(pair(code[:-1], code[1:]).cumsum(0), (1, 0))[code == 0].diff()

        all_keys = [
            keys(numbered, speller.exact, _exact_pair),
            keys(numbered, speller.loose, _loose_pair) + _WHOLE,
            keys(pieces, speller.exact, _exact_pair) + _PIECE,
            keys(variants, speller.loose, _loose_pair),
        ]
        owners = [number for number, _ in (*numbered, *numbered, *pieces, *variants)]
        speller._enter(torch.cat(all_keys), torch.from_numpy(np.array(owners, np.int64)))
        return speller

    def _enter(self, keys: Tensor, ids: Tensor) -> None:
        """Store each key less its id. The keys in a slot lie too far apart to be mistaken for each other."""
        first = np.sort(np.unique(keys.numpy(), return_index=True)[1])
        keys, ids = keys[first], ids[first]
        slots, order = (keys % self.slots).sort(stable=True)
        ways = torch.arange(len(slots)) - torch.searchsorted(slots, slots)
        fits = ways < _WAYS
        self.index[slots[fits], ways[fits]] = (keys - ids)[order][fits]

    def _find(self, keys: Tensor) -> Tensor:
        """Return each key's word id, or `words` or more if it has none."""
        return (keys[..., None] - embedding(keys % self.slots, self.index)).abs().amin(-1)

    def forward(self, ids: Tensor) -> Words:
        none = self.words
        letter, exact, loose = self.letter[ids], self.exact[ids], self.loose[ids]
        has_left, read = letter * before(letter), exact.clamp(max=1)
        has_right = _after(has_left)
        last, place = read - has_right, torch.arange(ids.shape[1], device=ids.device)
        word = (read - has_left).cumsum(1) * read  # Words count from 1, and column 0 takes the spaces.
        zeros = ids.new_zeros((ids.shape[0], word.max().clamp(min=1) + 1))  # type: ignore[arg-type]

        def summed(values: Tensor) -> Tensor:
            return zeros.scatter_add(1, word, values)

        def least(values: Tensor) -> Tensor:
            return (zeros + 2**50).scatter_reduce(1, word, values, "amin")

        def first_of(found: Tensor, otherwise: Tensor) -> Tensor:
            return torch.where(found < none, found, otherwise)

        def nearest(keys: Tensor, distance: Tensor) -> Tensor:
            found = self._find(keys + _PIECE)
            best = least(torch.where(found < none, found + distance * none, 2**50))
            return torch.where(best < 2**50, best % none, none)

        left, right = before(loose) * has_left, _after(loose) * has_right
        entering, leaving = _loose_pair(left, loose), _loose_pair(loose, right)
        loose_key = summed(entering + leaving * last)
        shortened = loose_key.gather(1, word) - entering - leaving + _loose_pair(left, right)
        mended = torch.minimum(self._find(loose_key), least(self._find(shortened)))
        mended = first_of(self._find(loose_key + _WHOLE), mended)

        # Against a boundary, a character's code is itself on its left and `_OFFSET` times that on its right.
        entering, closing = _exact_pair(before(exact) * has_left, exact), exact * _OFFSET
        key = summed(entering + closing * last)
        so_far = (entering + closing * last).cumsum(1) - (key.cumsum(1) - key).gather(1, word)
        head = nearest(so_far + closing, ids.shape[1] - place)
        tail = nearest(key.gather(1, word) - so_far + closing * last + exact, place)

        length, ends = summed(read), summed(last * place)
        starts = (ends + 1 - length) * length.clamp(max=1)
        final, initial = exact.gather(1, ends), _after(exact.gather(1, starts))
        joined = self._find(key + _after(key) + final * final * initial + _PIECE)

        known, shape = self._find(key), self.shape[ids.gather(1, starts)] + length.clamp(max=LONGEST_SHAPE)
        found = first_of(known, mended)
        second = first_of(
            torch.where(_after(length) > 0, joined, none), torch.where(found < none, none, tail)
        )
        parts = first_of(found, first_of(head, shape)), first_of(second, zeros), (known >= none).long()
        return Words((torch.stack(parts, 2) * length.clamp(max=1)[:, :, None])[:, 1:], ends[:, 1:])
