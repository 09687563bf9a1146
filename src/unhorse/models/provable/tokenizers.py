"""Tokenizers whose reading of one part of a text does not depend on the rest, and that read all of it."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Self

import tokenizers
from tokenizers import Regex, models, normalizers, pre_tokenizers, trainers

from unhorse.text.batches import Sequences
from unhorse.text.folding import lookalikes, native_marks
from unhorse.text.texts import SEPARATOR
from unhorse.text.tokenizer import INVISIBLE, SPECIAL, TOKEN, UNSPACED, Tokenizer

UNLIMITED = 2**31 - 1
"""This stands for `max_length` in the settings of a model that has none."""
GAP = len(SPECIAL)
"""The id of the whitespace between two words. The ids of known tokens follow it."""

_GAP = "\n"
_WHITESPACE = r"[\s\x1c-\x1f]+"  # This is where Python's `str.split` splits.
_NUMBER = r"\d+(?:[/.,:]\d+)+"
_RUN = rf"[\w&&[{UNSPACED}]][\w&&[{UNSPACED}\p{{Lm}}]]*"  # Japanese lengthens a vowel with a modifier letter.
_FEWEST_TEXTS = 2
FEWEST_WORDS = 3  # Texts with fewer between whitespace are taken to be written without spaces.
# This matches before whatever NFKD makes a combining mark of. The last two are half-width voicing marks.
_BEFORE_A_MARK = r"(?<=.)(?=[\p{M}\x{ff9e}\x{ff9f}])"
_BARRIER = "\N{COMBINING GRAPHEME JOINER}"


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
    def knowing(cls, tokens: Sequence[str], *, whole_runs: bool = False) -> Self:
        """With `whole_runs`, a run of Thai or Japanese is one token, and not one for each character."""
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
        patterns = [r"\n", _NUMBER, *([_RUN] if whole_runs else []), TOKEN]
        backend.pre_tokenizer = pre_tokenizers.Split(Regex("|".join(patterns)), "removed", invert=True)
        return cls(backend)

    @classmethod
    def fit(cls, texts: Sequence[str], *, whole_runs: bool = False) -> Self:
        # A word is read alike wherever it stands, so each distinct one is read only once.
        words = {word for text in texts for word in text.split()}
        backend = cls.knowing([], whole_runs=whole_runs).backend
        backend.train_from_iterator(words, trainers.WordLevelTrainer(vocab_size=2**31, show_progress=False))
        return cls.knowing(sorted(backend.get_vocab().keys() - {*SPECIAL, _GAP}), whole_runs=whole_runs)

    def non_word_ids(self, rows: int) -> tuple[int, ...]:
        return tuple(range(GAP + 1))


def is_segmented(texts: Sequence[str]) -> bool:
    """Return whether texts in a script without spaces have had spaces put between their words.

    Most of the runs of that script then recur. A word has one vote, so its characters must not stand for it.
    """
    runs = pre_tokenizers.Split(Regex(_RUN), "removed", invert=True).pre_tokenize_str
    counts = Counter(run for text in texts if not text.isascii() for run in {run for run, _ in runs(text)})
    recurring = sum(count for count in counts.values() if count >= _FEWEST_TEXTS)
    return 2 * recurring > counts.total() and median(len(t.split()) for t in texts) >= FEWEST_WORDS


class SingleCharacters(Untruncated):
    """It reads each character by itself, so the known ids of joined texts are those of the parts in turn.

    NFKD decomposes each character alone, and then reorders only combining marks. The only known ones are
    those that spell the words of the training texts. If there are any, a barrier keeps each mark in place.
    """

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        counts = Counter(one for text in texts for one in set(unicodedata.normalize("NFKD", text)))
        common = "".join(one for one, count in counts.items() if count >= _FEWEST_TEXTS)
        always = {*map(chr, range(0x80)), *lookalikes(), *SEPARATOR, "€"}
        every = always.union(common, common.lower(), common.upper())
        marks = native_marks(texts)
        known = sorted(marks | {one for one in every if one.isprintable() and not unicodedata.combining(one)})
        vocabulary = {character: number for number, character in enumerate([*SPECIAL, *known])}
        backend = tokenizers.Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>"))
        in_order = [
            normalizers.Replace(Regex(_BEFORE_A_MARK), _BARRIER),
            normalizers.NFKD(),
            normalizers.Replace(_BARRIER, ""),
        ]
        backend.normalizer = normalizers.Sequence(
            [
                normalizers.Replace(Regex(INVISIBLE), ""),
                normalizers.Replace(Regex(r"[\s&&[^ ]]"), " "),
                *(in_order if marks else [normalizers.NFKD()]),
            ]
        )
        return cls(backend)

    def whole_words(self) -> dict[int, str]:
        return {}
