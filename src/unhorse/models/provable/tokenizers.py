"""Tokenizers whose reading of one part of a text does not depend on the rest, and that read all of it."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Self

import tokenizers
from tokenizers import Regex, models, normalizers, pre_tokenizers, trainers

from unhorse.data.batches import Sequences
from unhorse.data.examples import SEPARATOR
from unhorse.data.folding import lookalikes
from unhorse.data.tokenizer import INVISIBLE, SPECIAL, TOKEN, Tokenizer

UNLIMITED = 2**31 - 1
"""This stands for `max_length` in the settings of a model that has none."""
GAP = len(SPECIAL)
"""The id of the whitespace between two words. The ids of known tokens follow it."""

_GAP = "\n"
_WHITESPACE = r"[\s\x1c-\x1f]+"  # This is where Python's `str.split` splits.
_NUMBER = r"\d+(?:[/.,:]\d+)+"
_FEWEST_TEXTS = 2


class Untruncated(Tokenizer):
    """It ignores any limit on the length, since an attacker could push words past that."""

    def encode(self, texts: Sequence[str], max_length: int | None = None) -> Sequences:
        return super().encode(texts)

    def head(self, text: str, tokens: int) -> str:
        return text

    def longer_than(self, texts: Sequence[str], max_length: int) -> int:
        return 0


class SpacedWords(Untruncated):
    """It puts `GAP` where the user's text has whitespace, and nowhere else.

    Whitespace becomes a line break before NFKC, which makes spaces of some signs but a line break of none. No
    later step looks across a line break. Markup is not removed, since a tag may span any number of words.
    """

    @classmethod
    def knowing(cls, tokens: Sequence[str]) -> Self:
        vocabulary = {token: number for number, token in enumerate([*SPECIAL, _GAP, *tokens])}
        backend = tokenizers.Tokenizer(models.WordLevel(vocabulary, unk_token="<unk>"))
        backend.normalizer = normalizers.Sequence(
            [
                normalizers.Replace(Regex(INVISIBLE), ""),
                normalizers.Replace(Regex(_WHITESPACE), _GAP),
                normalizers.Replace("’", "'"),
                normalizers.NFKC(),
                normalizers.Lowercase(),
            ]
        )
        backend.pre_tokenizer = pre_tokenizers.Split(Regex(rf"\n|{_NUMBER}|{TOKEN}"), "removed", invert=True)
        return cls(backend)

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        # A word is read alike wherever it stands, so each distinct one is read only once.
        backend, words = cls.knowing([]).backend, {word for text in texts for word in text.split()}
        backend.train_from_iterator(words, trainers.WordLevelTrainer(vocab_size=2**31, show_progress=False))
        return cls.knowing(sorted(backend.get_vocab().keys() - {*SPECIAL, _GAP}))

    def non_word_ids(self, rows: int) -> tuple[int, ...]:
        return tuple(range(GAP + 1))


class SingleCharacters(Untruncated):
    """It reads each character by itself, so the known ids of joined texts are those of the parts in turn.

    NFKD decomposes each character alone, and then reorders only combining marks, of which none is known.
    """

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        counts = Counter(one for text in texts for one in set(unicodedata.normalize("NFKD", text)))
        common = "".join(one for one, count in counts.items() if count >= _FEWEST_TEXTS)
        every = {
            *map(chr, range(0x80)),
            *common,
            *common.lower(),
            *common.upper(),
            *lookalikes(),
            *SEPARATOR,
            "€",
        }
        known = sorted(one for one in every if one.isprintable() and not unicodedata.combining(one))
        vocabulary = {character: number for number, character in enumerate([*SPECIAL, *known])}
        backend = tokenizers.Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
        backend.normalizer = normalizers.Sequence(
            [
                normalizers.Replace(Regex(INVISIBLE), ""),
                normalizers.Replace(Regex(r"[\s&&[^ ]]"), " "),
                normalizers.NFKD(),
            ]
        )
        return cls(backend)

    def whole_words(self) -> dict[int, str]:
        return {}
