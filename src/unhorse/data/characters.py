"""The tokenizer of the hybrid model: folded text, with one id for each character."""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import tokenizers
from tokenizers import Regex, models, normalizers

from unhorse.data.examples import MARKUP
from unhorse.data.folding import folding, native_characters
from unhorse.data.tokenizer import ENTITIES, SPECIAL, Tokenizer, Word, blank_tokenizer, is_unspaced

LONGEST_SHAPE = 14
RESERVED = 2 + 2 * LONGEST_SHAPE
"""The first word ids are padding, the sign of a repair, and the shapes of unknown words."""
_ALWAYS = " abcdefghijklmnopqrstuvwxyz0123456789*@$"
_FEWEST_TEXTS = 2


def is_letter(character: str) -> bool:
    """Return whether the character joins its like into words. Any other is a word by itself, or a space."""
    if len(character) != 1:
        return False
    return character in "*@$" or (unicodedata.category(character)[0] in "LMN" and not is_unspaced(character))


def _normalizer(texts: Sequence[str]) -> normalizers.Normalizer:
    return normalizers.Sequence(
        [
            normalizers.Replace(Regex(MARKUP), " "),
            *(normalizers.Replace(Regex(entity), sign) for sign, entity in ENTITIES.items()),
            folding(native_characters(texts)),
            normalizers.Replace(Regex(r"'(?<=\p{L}.)(?=\p{L})"), ""),
            # The network rejoins a word that a space has split, and so also one that these have.
            normalizers.Replace(Regex(r"[._\-/~,](?<=\p{L}.)(?=\p{L})"), " "),
        ]
    )


@dataclass(frozen=True)
class Characters(Tokenizer):
    """Its `words` are characters. The network finds the `known` words among them by itself."""

    known: Sequence[str] = ()
    """The words of the network's embedding matrix, from the row `RESERVED` on."""

    @classmethod
    def learn(cls, texts: Sequence[str], earlier: "Characters | None" = None) -> "Characters":
        """Build a tokenizer for the texts' characters. It keeps the folding and the ids of an `earlier` one."""
        normalizer = _normalizer(texts) if earlier is None else earlier.backend.normalizer
        counts = Counter(character for text in texts for character in set(normalizer.normalize_str(text)))
        common = sorted(character for character, count in counts.items() if count >= _FEWEST_TEXTS)
        alphabet = dict.fromkeys([*(earlier.words if earlier else [*SPECIAL, *_ALWAYS, *"\t\n\r"]), *common])
        vocabulary = {character: number for number, character in enumerate(alphabet)}
        backend = tokenizers.Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
        backend.normalizer = normalizer
        return cls(backend, earlier.known if earlier else ())

    def cut(self, text: str) -> list[str]:
        """Split the folded text into words as the network does, leaving out unknown characters."""
        return self._word.findall(self.backend.normalizer.normalize_str(text))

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
        """Return rows of the embedding matrix. An unknown word has the row of its length, without repair."""
        return [
            [self._numbers.get(part, 1 + min(len(part), LONGEST_SHAPE)) for part in self.cut(word)]
            for word in words
        ]

    def non_word_ids(self, rows: int) -> tuple[int, ...]:
        return tuple(range(RESERVED))

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.known, RESERVED)}

    @cached_property
    def _word(self) -> re.Pattern[str]:
        read = [character for character in self.words[len(SPECIAL) :] if not character.isspace()]
        return re.compile(f"[{re.escape(''.join(filter(is_letter, read)))}]+|[{re.escape(''.join(read))}]")
