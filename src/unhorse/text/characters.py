"""The tokenizer of the hybrid model, which gives one id for each character.

Capitals and look-alikes have ids of their own, which a table folds into those of plain letters. That is part
of the network, where it takes a fraction of the time that a normaliser would.
"""

import json
import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import tokenizers
from numpy.typing import NDArray
from tokenizers import Regex, models, normalizers

from unhorse.text.batches import Sequences
from unhorse.text.folding import closing_gaps, folding_table, native_characters
from unhorse.text.texts import MARKUP, WORDLESS_TAG
from unhorse.text.tokenizer import (
    ENTITIES,
    INVISIBLE,
    SPECIAL,
    UNKNOWN,
    Tokenizer,
    Word,
    blank_tokenizer,
    is_unspaced,
)

MOST_DIGITS = 14
RESERVED = 2 + MOST_DIGITS
"""The first word ids are padding, any unknown word, and unknown numbers of each length."""
INNER = "!"
"""Between two letters, this counts as a letter."""
_SIGNS = "*@$€¢|+"
_OTHER_SIGN = "\N{CURRENCY SIGN}"  # It stands for every sign that the training texts lack.
_ALWAYS = f" \t\n\rabcdefghijklmnopqrstuvwxyz0123456789{_SIGNS}{INNER}'{_OTHER_SIGN}"
_FEWEST_TEXTS = 2
_AS_A_SPACE = f"{WORDLESS_TAG}|[<>]"  # So a word in angle brackets counts just as it does without them.


def is_letter(character: str) -> bool:
    """Return whether the character joins its like into words. Any other is a word alone, or a space."""
    if len(character) != 1:
        return character == "<unk>"  # It may be a look-alike that the folding does not know.
    return character in _SIGNS or (unicodedata.category(character)[0] in "LMN" and not is_unspaced(character))


def is_separator(character: str) -> bool:
    """Return whether it counts as a space between two letters, so that a word split by it is rejoined."""
    return character not in SPECIAL and (
        unicodedata.category(character)[0] in "PS" and character not in _SIGNS + INNER
    )


def _normalizer(native: Collection[str]) -> normalizers.Normalizer:
    # Each step costs time even where it changes nothing, so the entities that say little share one.
    entities = {" ": "&(?:nbsp|quot|lt|gt);", "'": ENTITIES["'"] + "|´", "&": ENTITIES["&"]}
    return normalizers.Sequence(
        [
            # It must come first, for the model to be provably immune to invisible characters.
            normalizers.Replace(Regex(INVISIBLE), ""),
            normalizers.Replace(Regex(_AS_A_SPACE), " "),
            *(normalizers.Replace(Regex(entity), sign) for sign, entity in entities.items()),
            *closing_gaps(native),
        ]
    )


@dataclass(frozen=True)
class Characters(Tokenizer):
    """Its `words` are characters. The network finds the `known` words among them by itself."""

    plain: Sequence[int] = ()
    """For each id, the id that it is folded into."""
    known: Sequence[str] = ()
    """The words of the network's embedding matrix, from the row `RESERVED` on."""

    characters_a_token = 2
    unit = "characters"

    @classmethod
    def learn(cls, texts: Sequence[str], earlier: "Characters | None" = None) -> "Characters":
        """Build a tokenizer for the texts' characters. It keeps the folding and the ids of an `earlier`."""
        if earlier is None:
            native = native_characters(texts)
            normalizer = _normalizer(native)
            folded = {one: one for one in (*SPECIAL, *_ALWAYS)} | folding_table(native)
        else:
            # A stored tokenizer may drop all markup, with the words in it.
            stored = earlier.backend.to_str().replace(json.dumps(MARKUP), json.dumps(_AS_A_SPACE))
            normalizer = tokenizers.Tokenizer.from_str(stored).normalizer
            folded = {one: earlier.words[to] for one, to in zip(earlier.words, earlier.plain, strict=True)}
        counts = Counter(one for text in texts for one in set(normalizer.normalize_str(text).lower()))
        common = sorted(character for character, count in counts.items() if count >= _FEWEST_TEXTS)
        for character in [*_ALWAYS, *common]:
            plain = folded.setdefault(character, " " if character.isspace() else character)
            if len(capital := character.upper()) == 1:
                folded.setdefault(capital, plain)
        if "İ" not in folded:  # Its small form is two characters.
            folded["İ"] = "i"
        vocabulary = {character: number for number, character in enumerate(folded)}
        backend = tokenizers.Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
        if earlier is None:
            # An unknown character counts as a letter, so one in place of each space would join all the words.
            signs = re.escape("".join(one for one in folded if unicodedata.category(one[0])[0] in "PS"))
            others = normalizers.Replace(Regex(rf"[\p{{P}}\p{{S}}&&[^{signs}]]"), _OTHER_SIGN)
            normalizer = normalizers.Sequence([normalizer, others])
        backend.normalizer = normalizer
        return cls(
            backend, [vocabulary[plain] for plain in folded.values()], earlier.known if earlier else ()
        )

    def encode(self, texts: Sequence[str], max_length: int | None = None) -> Sequences:
        """Return folded ids, so that texts which the network cannot tell apart are equal."""
        return [self._plain[ids] for ids in super().encode(texts, max_length)]

    def head(self, text: str, tokens: int) -> str:
        """Do not cut inside what may be a long tag once its invisible characters are gone."""
        head = super().head(text, tokens)
        is_in_tag = head is not text and self.dropped_tags == MARKUP and head.rfind("<") > head.rfind(">")
        return text if is_in_tag and not text.isascii() else head

    def cut(self, text: str) -> list[str]:
        """Split the folded text into words as the network does, leaving out unknown characters."""
        return self._word.findall(self.backend.normalizer.normalize_str(text).translate(self._folding))

    def locate(self, text: str, max_length: int | None = None) -> list[Word]:
        """Return the words that the network reads. A word's embedding lies at its last character."""
        text = text if max_length is None else self.head(text, max_length)
        starts = [start for start, _ in self.backend.encode(text).offsets]
        words = []
        for word in blank_tokenizer().locate(text):
            first, stop = bisect_left(starts, word.start), bisect_left(starts, word.end)
            if first < stop <= (max_length or stop):
                words.append(Word(word.start, word.end, slice(stop - 1, stop)))
        return words

    def whole_words(self) -> dict[int, str]:
        known = dict(enumerate(self.known, RESERVED))
        return {number: word for number, word in known.items() if any(map(str.isalnum, word))} or known

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Return rows of the embedding matrix. They are those of the words as spelt, without repair."""
        return [[self._numbers.get(part, UNKNOWN) for part in self.cut(word)] for word in words]

    def non_word_ids(self, rows: int) -> tuple[int, ...]:
        return tuple(range(RESERVED))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.known, RESERVED)}

    @cached_property
    def _plain(self) -> NDArray[np.int32]:
        return np.array(self.plain, np.int32)

    @cached_property
    def _folding(self) -> dict[int, str]:
        pairs = zip(self.words, self.plain, strict=True)
        return {ord(one): self.words[plain] for one, plain in pairs if one not in SPECIAL}

    @cached_property
    def _word(self) -> re.Pattern[str]:
        read = sorted(one for one in set(self._folding.values()) if not one.isspace())
        letter, separator, any_one = (
            f"[{re.escape(''.join(filter(test, read)))}]" for test in (is_letter, is_separator, None)
        )
        dropped = f"(?<={letter}){separator}{letter}"
        return re.compile(f"{letter}+(?:[{re.escape(INNER)}]{letter}+)*|(?!{dropped}){any_one}")
