"""From character ids to the ids of known words, with misspelt, split and joined words repaired.

This is symmetric-delete spelling correction in tensor operators, so that it is exported with the network. A
word's key is the sum of a code for each pair of neighbouring characters, its two boundaries included. The key
after deleting a character, or splitting or joining words, is then a few additions away.

A word has three keys, which are tried in turn. The exact one tells spellings apart. The plain one takes
accented letters and leet for the plain letter, an l for an i, and a long run for two. The loose one tells an
l from an i, and takes any run for one. Then come the words within one edit, and two words that were joined.
"""

import re
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from unhorse.models.tensors import before, prime_from
from unhorse.runtime.devices import integer_device
from unhorse.text import batches
from unhorse.text.batches import PAD, Sequences
from unhorse.text.characters import INNER, MOST_DIGITS, RESERVED, Characters, is_letter, is_separator
from unhorse.text.folding import LEET, folding_table
from unhorse.text.tokenizer import UNKNOWN

_CHARACTERS_AT_ONCE = 2**16
_WAYS = 4  # A slot of the index holds this many entries. Any further ones, the least useful, are dropped.
_LOAD = 1.4  # At this many entries a slot, about 1% are dropped.
_SHORTEST = 3  # A shorter word is found inside too many others, and is one edit from too many.
_PLAIN, _LOOSE = 2**40 + 15, 2**41 + 27  # Added to a key, these ask for only one kind of entry.
_OFFSET = 40_503
_FAR = 2**42
_LONGEST_LEET = 3  # A word of mostly digits, and of more than this many, is a number.
# Each is a spelling, and another of the same sound or look. An l may be written as a 1, which is read as i.
_SOUNDS = "l>i f>ph ph>f c>k s>z y>ie x>ks cks>x oo>u u>oo th>d ight>ite"
_RESPELLINGS = [pair.split(">") for pair in _SOUNDS.split()]
_INNER_VOWEL = re.compile("(?<=.)[aeiou]")
_RUN_TOGETHER = 14  # A word of more characters than this is searched for known words.
_FOUND_LENGTHS = (4, 12)
_LETTER_RARITY = 3.0  # Each letter that no known word explains makes a text e to this power times rarer.
_FRAGMENTS = 5  # A split word is rejoined from up to this many.
_GAP_COST = 5.0  # Fragments are joined if that makes the text e to this power times likelier, for each gap.
_TYPO_COST = 4.0  # A word is taken to be e to this power times rarer with a typo than without.
_MOST_REPAIRED = 12_000  # Only the first words have their slips indexed, which keeps the model small.
_UNKNOWN_RARITY = 3.0  # An unknown word is e to this power times rarer than the rarest known one.


class Words(NamedTuple):
    """Each of these is (texts, words), and zero after a text's end."""

    ids: Tensor
    places: Tensor
    """The place of one of the word's characters among the text's ids: the last, unless it was split off."""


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


def loose_spellings(words: Sequence[str]) -> list[str]:
    """Write with one letter all the characters that a reader could take for it."""
    table = str.maketrans(LEET | folding_table())
    return [word.translate(table) for word in words]


def _loose_ids(alphabet: Sequence[str], ell: str = "l") -> list[int]:
    """Give each character the id of the first with its loose spelling. An unknown one is like a star."""
    first: dict[str, int] = {}
    letters = [one.replace("l", ell) for one in loose_spellings([alphabet[PAD], "*", *alphabet[2:]])]
    return [first.setdefault(letter, index) for index, letter in enumerate(letters)]


def _slips(word: str) -> list[str]:
    """Return the word with each one letter left out, swapped with the next, or starred to match any."""
    swapped = [word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(len(word) - 1)]
    return [word[:at] + sign + word[at + 1 :] for sign in ("", "*") for at in range(len(word))] + swapped


def _other_forms(word: str) -> list[str]:
    """Return the word less its vowels, partly starred, and spelt by its sound."""
    starred = [f"{word[0]}*{word[stop:]}" for stop in (3, 4, len(word) - 1) if stop <= len(word)]
    vowels = [_INNER_VOWEL.sub(sign, word[:-1]) + word[-1] for sign in ("", "*")]
    respelt = []
    for old, new in _RESPELLINGS:
        fewest = 2 if len(old) == len(new) == 1 else 1  # One letter for another is among the slips already.
        if word.count(old) >= fewest:
            respelt.append(word.replace(old, new))
    return list(dict.fromkeys([*vowels, _INNER_VOWEL.sub("", word), *starred, *respelt]))


class Speller(nn.Module):
    """It has nothing to learn. Its tables give each character's codes, which are zero for a space."""

    letter: Tensor
    inner: Tensor
    separator: Tensor
    exact: Tensor
    plain: Tensor
    loose: Tensor
    digit: Tensor
    index: Tensor
    rarity: Tensor
    """Minus the logarithm of each word's frequency. A last entry is for unknown words."""

    def __init__(self, characters: int, words: int, slots: int) -> None:
        super().__init__()
        self.words = words
        self.slots = slots
        for name in ("letter", "inner", "separator", "exact", "plain", "loose", "digit"):
            self.register_buffer(name, torch.zeros(characters, dtype=torch.int64))
        self.register_buffer("index", torch.full((slots, _WAYS), -(2**60)))
        self.register_buffer("rarity", torch.zeros(words + 1))

    @classmethod
    def of(cls, tokenizer: Characters, frequencies: Sequence[float]) -> "Speller":
        """Index the tokenizer's known words. An earlier word wins an ambiguous repair."""
        alphabet = [tokenizer.words[plain] for plain in tokenizer.plain]
        numbered = list(enumerate(tokenizer.known, RESERVED))
        repairable = [
            (number, word) for number, word in numbered if len(word) >= _SHORTEST and word.isalpha()
        ]
        variants = [
            (number, variant)
            for number, word in repairable[:_MOST_REPAIRED]
            for variant in (*_slips(word), *_other_forms(word))
        ]
        # Of the words that differ only in what a key ignores, the commonest is meant.
        commonest = [numbered[at] for at in np.argsort(-np.array(frequencies), kind="stable")]
        slots = prime_from(int((len(variants) + 3 * len(numbered)) / _LOAD) + 2 * RESERVED)
        speller = cls(len(alphabet), RESERVED + len(numbered), slots)
        speller._describe(alphabet, tokenizer.plain)
        speller.rarity[RESERVED:-1] = -torch.tensor(frequencies).log()
        speller.rarity[-1] = speller.rarity.max() + _UNKNOWN_RARITY
        numbers = {character: number for number, character in enumerate(tokenizer.words)}

        def keys(entries: list[tuple[int, str]], table: Tensor, pair: Callable[..., Tensor]) -> Tensor:
            joined = " ".join(["", *(word for _, word in entries), ""])
            code = table[torch.from_numpy(np.array([numbers[character] for character in joined]))]
            return pad(pair(code[:-1], code[1:]).cumsum(0), (1, 0))[code == 0].diff()

        all_keys = [
            keys(numbered, speller.exact, _exact_pair),
            keys(commonest, speller.plain, _exact_pair) + _PLAIN,
            keys(numbered, speller.loose, _loose_pair) + _LOOSE,
            keys(variants, speller.loose, _loose_pair),
        ]
        owners = [number for number, _ in (*numbered, *commonest, *numbered, *variants)]
        speller._enter(torch.cat(all_keys), torch.from_numpy(np.array(owners, np.int64)))
        return speller

    def _describe(self, alphabet: Sequence[str], plain: Sequence[int]) -> None:
        codes = torch.from_numpy(np.random.default_rng(0).permutation(max(2**15, len(alphabet))) + 1)
        is_read = torch.tensor([number != PAD and not one.isspace() for number, one in enumerate(alphabet)])
        self.letter = torch.tensor([int(is_letter(character)) for character in alphabet])
        self.inner = torch.tensor([int(character in INNER) for character in alphabet])
        self.separator = torch.tensor([int(is_separator(character)) for character in alphabet])
        self.exact = codes[list(plain)] * is_read
        self.plain, self.loose = self.exact[_loose_ids(alphabet, "i")], self.exact[_loose_ids(alphabet)]
        self.digit = torch.tensor([int(character.isdigit()) for character in alphabet])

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
        gaps = (keys[..., None] - embedding(keys % self.slots, self.index)).abs()
        ways = gaps.unbind(-1)  # Reducing so short an axis is several times slower than comparing its parts.
        return reduce(torch.minimum, ways).clamp(max=self.words)

    def _apply(self, move: Callable[[Tensor], Tensor], recurse: bool = True) -> Any:
        """Move the tables with the network, but only to a device that computes the keys exactly."""

        def moved(table: Tensor) -> Tensor:
            table = move(table)
            return table.to(integer_device(table.device))

        return super()._apply(moved, recurse)  # type: ignore[no-untyped-call]

    def forward(self, ids: Tensor) -> Words:
        words = self._read(ids.to(self.index.device))
        return Words(words.ids.to(ids.device), words.places.to(ids.device))

    def word_ids(self, sequences: Sequences) -> Sequences:
        """Return each text's words, given its characters."""
        found: dict[int, Any] = {}
        for rows in batches.scoring_batches(sequences, _CHARACTERS_AT_ONCE):
            texts = self(torch.from_numpy(batches.pad(sequences, rows))).ids.numpy().astype(np.int32)
            found.update(zip(rows.tolist(), (ids[ids != PAD] for ids in texts), strict=True))
        return [found[row] for row in range(len(sequences))]

    def _read(self, ids: Tensor) -> Words:
        """Cut the texts into words, look each up or repair it, and join fragments. Marks here are 0 or 1."""
        letter = self.letter[ids]
        between = before(letter) * _after(letter)
        letter = letter + between * self.inner[ids]
        exact = self.exact[ids] * (1 - between * self.separator[ids])
        has_left = letter * before(letter)
        read = exact.clamp(max=1)
        has_left = has_left * (1 - self._starts_within(exact, has_left, ids))
        last = read - _after(has_left)
        place = torch.arange(ids.shape[1], device=ids.device)
        word = (read - has_left).cumsum(1) * read
        zeros = _columns(word)

        pairs = _exact_pair(before(exact) * has_left, exact) + exact * _OFFSET * last
        key, length, ends = (zeros.scatter_add(1, word, values) for values in (pairs, read, last * place))
        real = length.clamp(max=1)
        starts = (ends + 1 - length) * real
        known = self._find(key) * real
        unknown = (known == self.words).long()
        first, second = self._repairs(ids, has_left, unknown, word)
        first = torch.where(unknown == 0, known, first)

        # Against a boundary, a character's code is itself on its left and `_OFFSET` times that on its right.
        final = before(exact.gather(1, ends) * real)
        joined, absorbed = self._joins(key, final * final * exact.gather(1, starts) * real, known)
        is_joined = joined.clamp(max=1)
        kept = real * (1 - absorbed)
        is_split = (second < self.words).long() * kept * (1 - is_joined)
        first = torch.where(joined > 0, joined, first)

        column = (kept + is_split).cumsum(1)
        columns = torch.cat([(column - is_split) * kept, column * is_split], 1)
        parts = (first, second), (ends - is_split, ends)
        zeros = _columns(column)
        return Words(*(zeros.scatter_add(1, columns, torch.cat(part, 1))[:, 1:] for part in parts))

    def _starts_within(self, exact: Tensor, has_left: Tensor, ids: Tensor) -> Tensor:
        """Mark where to cut words that were run together: around numbers and the likeliest known words.

        What is left between the cuts is repaired like any word. Few words are long, so their characters are
        gathered into one row, with a margin at each end.
        """
        shortest, margin = _FOUND_LENGTHS
        word = (1 - has_left).flatten().cumsum(0)
        length = pad(torch.zeros_like(word), (0, 1)).scatter_add(0, word, torch.ones_like(word))
        chosen = (length[word] > _RUN_TOGETHER).nonzero()[:, 0]
        code, word, characters = (
            pad(values.flatten()[chosen][None], (margin + 1, margin)) for values in (exact, word, ids)
        )
        text = pad((chosen // ids.shape[1])[None], (margin + 1, margin))
        digit = self.digit[characters]
        sums = _exact_pair(before(code), code).cumsum(1)[0]
        code, word = code[0], word[0]
        stop = torch.arange(code.shape[0], device=ids.device)

        spans = torch.arange(shortest, margin + 1, device=ids.device)
        start = (stop[:, None] + 1 - spans).clamp(min=0)
        keys = (sums + code * _OFFSET)[:, None] - sums[start] + code[start]
        found = self._find(keys * (word[start] == word[:, None]))
        gain, best = ((_LETTER_RARITY * spans - self.rarity[found]) * (found < self.words)).max(1)
        start = stop + 1 - shortest - best
        rival = (stop[:, None] + torch.arange(-margin, margin, device=ids.device)).clamp(min=0)
        rival = torch.minimum(rival, stop[-1])
        is_beaten = (
            (start[rival] <= stop[:, None]) & (rival >= start[:, None]) & (gain[rival] > gain[:, None])
        )
        kept = ((gain > 0) & (is_beaten.long().sum(1) == 0)).long()

        # The long words of different texts lie side by side here, and no number reaches from one to the next.
        triple = digit * before(digit) * _after(digit) * (before(text) == _after(text))
        number = (triple + before(triple) + _after(triple)).clamp(max=1)
        cuts = (before(kept[None]) + (number != before(number)))[0].scatter_add(0, start.clamp(min=0), kept)
        cuts = cuts[margin + 1 : -margin].clamp(max=1)
        return torch.zeros_like(ids).flatten().scatter(0, chosen, cuts).view_as(ids)

    def _joins(self, key: Tensor, junction: Tensor, known: Tensor) -> tuple[Tensor, Tensor]:
        """Return the word that each fragment starts, or zero, and mark the fragments that go into those."""
        link = key + junction
        rarity = self.rarity[known]
        apart = rarity
        best = torch.zeros_like(rarity)
        joined, gaps = torch.zeros_like(key), torch.zeros_like(key)
        for number in range(1, _FRAGMENTS):
            link, rarity = _after(link), _after(rarity)
            key = key + link
            apart = apart + rarity - _GAP_COST
            found = self._find(key)
            gain = (apart - self.rarity[found]) * ((found < self.words) & (known > 0))
            is_better = gain > best
            best = torch.maximum(gain, best)
            joined, gaps = torch.where(is_better, found, joined), torch.where(is_better, number, gaps)

        def covered(gaps: Tensor) -> Tensor:
            reach = gaps
            for _ in range(_FRAGMENTS - 2):
                reach = torch.maximum(gaps, before(reach) - 1)
            return before(reach).clamp(max=1)

        is_free = 1 - covered(gaps)  # Of two joins that overlap, the earlier one stands.
        return joined * is_free, covered(gaps * is_free)

    def _repairs(self, ids: Tensor, has_left: Tensor, unknown: Tensor, word: Tensor) -> tuple[Tensor, Tensor]:
        """Return the word that each `unknown` word stands for, and a second one in it or else `words`.

        Few words are unknown, so their characters are gathered into one row, after a space.
        """
        none = self.words
        chosen = unknown.gather(1, word).flatten().nonzero()[:, 0]
        number = unknown.flatten().cumsum(0).view_as(unknown) * unknown
        ids, has_left, word = (
            pad(values.flatten()[chosen][None], (1, 0)) for values in (ids, has_left, number.gather(1, word))
        )
        code = self.loose[ids]
        zeros = _columns(word)

        def summed(values: Tensor) -> Tensor:
            return zeros.scatter_add(1, word, values)

        def running(values: Tensor, totals: Tensor) -> Tensor:
            return values.cumsum(1) - (totals.cumsum(1) - totals).gather(1, word)

        def least(values: Tensor, allowed: Tensor) -> Tensor:
            """Return each word's least allowed value, or else one whose remainder by `none + 1` is `none`."""
            nothing = _FAR * (none + 1) + none
            return (zeros + nothing).scatter_reduce(1, word, torch.where(allowed, values, nothing), "amin")

        def first_of(found: Tensor, otherwise: Tensor) -> Tensor:
            return torch.where(found < none, found, otherwise)

        left, right, last = before(code) * has_left, _after(code * has_left), 1 - _after(has_left)
        plain = self.plain[ids]
        previous = before(plain) * has_left
        is_third = ((plain == previous) & (plain == before(previous))).long()
        plain_key = summed(_exact_pair(previous, plain) * (1 - is_third) + plain * _OFFSET * last)
        # These are each character's parts of its word's key: with its left, with its right, and as the last.
        entering, leaving = _loose_pair(left, code), _loose_pair(code, right)
        closing = code * code * (code + _OFFSET)
        key = summed(entering + closing * last)
        whole = first_of(self._find(plain_key + _PLAIN), self._find(key + _LOOSE))

        is_whole = whole < none
        # Try each word less one character, and with a star for one character.
        own_key = key.gather(1, word)
        is_new = (code != left).long()
        others = own_key - entering - leaving
        star = self.loose[UNKNOWN]
        shorter = self._find(others + _loose_pair(left, right) + _LOOSE)
        replaced = self._find(others + _loose_pair(left, star) + _loose_pair(star, right))
        # A run of stars counts as one, so a star beside another would match a shorter word.
        replaced = torch.where((left == star) | (right == star), none, replaced)
        near = torch.minimum(shorter, replaced)
        mended = torch.minimum(self._find(key), least(near, near < none))

        # These are the words that end and that start at each character.
        so_far = running(entering + closing * last, key) - closing * last
        head, tail = (
            self._find(so_far + closing + _LOOSE),
            self._find(own_key - so_far + code * code * _OFFSET + _LOOSE),
        )
        rest = _after(tail)
        base = none + 1
        rarity = (self.rarity[head] + self.rarity[rest]).long()
        halves = least((rarity * base + head) * base + rest, (torch.maximum(head, rest) < none) & (last == 0))
        front, back = halves // base % base, halves % base
        is_likelier = (mended == none) | (halves // (base * base) < self.rarity[mended] + _TYPO_COST)
        is_halved = (whole == none) & (back < none) & is_likelier

        # Failing all that, take the longest known word at each end, or else the shape of a number.
        length = summed(is_new)
        done = running(is_new, length)
        own_length = length.gather(1, word)
        head = least(head + (own_length - done) * base, (head < none) & (done >= _SHORTEST)) % base
        tail = least(tail + done * base, (tail < none) & (own_length - done >= _SHORTEST - 1)) % base
        digits = summed(self.digit[ids] * word.clamp(max=1))
        shape = 1 + digits.clamp(max=MOST_DIGITS) * (2 * digits > summed(torch.ones_like(word)))
        whole = first_of(whole, mended)
        first = torch.where(is_halved, front, first_of(whole, first_of(head, first_of(tail, shape))))
        second = torch.where(is_halved, back, torch.where((whole == none) & (head < none), tail, none))
        # A number says more by its length than by the number that it is nearest to.
        is_number = (shape > _LONGEST_LEET + 1) | ((shape > 1) & ~is_whole)
        first, second = torch.where(is_number, shape, first), torch.where(is_number, none, second)
        return first[0][number], torch.where(unknown > 0, second[0][number], none)
