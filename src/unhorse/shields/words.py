"""Reads one word by itself: as it stands, or as the word that it disguises."""

import math
import re
import unicodedata
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from unhorse.shields.draft import SLIGHT, SUSPICIOUS
from unhorse.shields.guesses import (
    FLAG,
    SIGN,
    SIGNS,
    STRAY_COST,
    STRAY_SIGN,
    best_guess,
    glyph_guess,
    has_leet,
)
from unhorse.shields.lexicon import COMMON, MARKS, SURELY_REAL, Lexicon, key, shape
from unhorse.shields.skeletons import LATIN, alphabet_of, in_one_script, is_mixed, scripts_in
from unhorse.shields.spelling import DRAWN_OUT, LEANED_ON, ONE_MORE_WORD, Guess, Speller
from unhorse.text.texts import script_of

COMMON_WORD, LONE, NUMBER, UNCOMMON = "w", "l", "n", "u"
HOME, UNKNOWN, FOREIGN = 2.0, -0.4, -1.0
"""What a word tells of whether its neighbours are in the shield's languages."""

_LETTERS = rf"(?:[^\W_]++|[{MARKS}\U0001f150-\U0001f189\U0001f1e6-\U0001f1ff])++"
WORD = re.compile(rf"((?:[$€¢]|@(?=ss))?{_LETTERS}(?:{SIGN}{{1,6}}{_LETTERS})*+[$€¢*@]{{0,6}}+)")
ASCII_WORD = re.compile(
    r"((?:[a-zA-Z0-9]|\$(?=[a-zA-Z0-9])|@(?=ss))[a-zA-Z0-9]*+(?:[@$!|+*#%']{1,6}[a-zA-Z0-9]++)*+[$*@]{0,6}+)"
)
"""A quicker equal of `WORD`, for ASCII texts."""

_CODE = r"[A-Z]\d+|\d[A-Z]|[A-Z]{1,2}2[A-Z]?"
_NOT_A_WORD = re.compile(rf"{_CODE}|[$€¢]\d+\w?|.*\d{{4}}.*|\d\ufe0f?\u20e3|({FLAG.pattern}{{2}})\1*")
"""Codes, prices, keycaps and flags."""
_HAS_NUMBER = re.compile(r"^\d|\d$|\d{3}")
_MEASURE = re.compile(r"\d+[^\W\d]{1,2}|[^\W\d]\d+")
_CASE_CHANGE = re.compile("[a-z][A-Z]")
_CAMEL_CASE = re.compile("(?<=[a-zß-ÿа-я]{2})(?=[A-ZÀ-ÞА-Я][a-zß-ÿа-я]{2})")
_LONGEST = 120
_REMEMBERED, _READ_AHEAD = 50_000, 5000
_NUMBER, _MEASURED, _NUMBERED = 4.5, 3.6, 2.2  # These are the likelihoods of 12, 5pm and mp3.
_NAME_COST = 0.8  # A word with a capital may be a name.
_BOLDNESS = 1.0  # In a text that seems disguised, a repair may be this much less likely than the word.
_SLIP = 0.3
_TELLING_WEIGHT = 0.4


class Word(NamedTuple):
    skeleton: str
    """Its letters, for joining with its neighbours."""
    likelihood: float
    weight: float
    vote: float
    """`HOME`, `UNKNOWN`, `FOREIGN`, or 0 if it tells nothing."""
    form: str = UNCOMMON
    """`COMMON_WORD`, `LONE`, `NUMBER` or `UNCOMMON`, as one character, so that a pattern can find runs."""
    meant: str | None = None
    """The word that it disguises, if any. The likelihood and the weight are then that one's."""
    kind: str = ""
    suspicion: float = 0.0
    is_sure: bool = False
    """Whether the repair holds in any language, and in a text with no other sign of disguise."""

    def meaning(self, meant: str, kind: str, suspicion: float = 0.0, *, is_sure: bool = False) -> "Word":
        return Word(*self[:5], meant, kind, suspicion, is_sure)


class Words:
    """Reads words, and remembers the latest. It is safe across threads."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        frequencies = lexicon.frequencies
        by_script: dict[str, list[str]] = {}
        for word in [
            *frequencies,
            *(one for one in lexicon.weights if one not in frequencies and "0" not in one),
        ]:
            by_script.setdefault(LATIN if word.isascii() else script_of(word), []).append(word)
        self._scripts = [script for script, words in by_script.items() if 5 * len(words) >= len(frequencies)]
        self.spellers = [Speller(lexicon, alphabet_of(script), by_script[script]) for script in self._scripts]
        self.common = frozenset(word for word, frequency in frequencies.items() if frequency >= COMMON)
        self._native = set("".join(islice(frequencies, _READ_AHEAD)))
        self._remembered = lru_cache(_REMEMBERED)(self._read)
        for word in [
            *islice(frequencies, _READ_AHEAD),
            *lexicon.weights,
        ]:  # So the first texts are as quick as any.
            self.read_all([word, word.title()] if word in self.common else [])

    def read_all(self, words: list[str]) -> list[Word]:
        if max(map(len, words), default=0) <= _LONGEST:
            return list(map(self._remembered, words))
        return [self._remembered(word) if len(word) <= _LONGEST else Word("-", 0, 0, 0) for word in words]

    def weight_of(self, words: str) -> float:
        return max([self.lexicon.weights.get(word, 0.0) for word in words.split(" ")])

    def respelt(self, words: str, written: str) -> str:
        """Return the words as the user's texts spell them, with the capitals of what was `written`."""
        meant = " ".join([self.lexicon.spellings.get(word, word) for word in words.split(" ")])
        if not written[0].isupper() or (self.lexicon.cased and self.weight_of(words) >= LEANED_ON):
            return meant
        if written[1:].isupper():
            return meant.upper()
        return meant if written[1:2].isupper() else meant[0].upper() + meant[1:]

    def _read(self, written: str) -> Word:
        lexicon, listed = self.lexicon, key(written)
        frequency = lexicon.frequencies.get(listed, 0)
        if (
            frequency >= SURELY_REAL
            or listed in lexicon.rare_words
            or (frequency >= COMMON and written.istitle())
        ):
            return self._real(written, listed)
        if written.isdecimal():
            skeleton = self._skeleton(written) if len(written) == 1 else "-"
            return Word(
                skeleton,
                _NUMBER,
                lexicon.weights.get(shape(listed), 0),
                0,
                LONE if len(written) == 1 else NUMBER,
            )
        as_written = self._as_written(written, listed)
        if not written.isalpha() and _NOT_A_WORD.fullmatch(written):
            return as_written
        is_sure = is_mixed(written)
        is_foreign = not is_sure and not scripts_in(written).issubset(self._scripts)
        least = -math.inf if is_sure else as_written.likelihood - _BOLDNESS
        guess = self._guess(written, least, only_glyphs=is_foreign)
        lead = -math.inf if not guess or guess.words == listed else self._lead(guess, written, as_written)
        if guess and (lead > 0 or (is_sure and guess.words != listed)) and frequency < COMMON:
            return self._repaired(written, guess, as_written, is_sure=is_sure)
        # It may well be real, so it is no sign of disguise. It is repaired only beside others.
        if (
            guess
            and lead > -_BOLDNESS
            and written.isalpha()
            and (frequency < COMMON or self.weight_of(guess.words) < LEANED_ON)
        ):
            return self._repaired(written, guess, as_written, is_sure=False)._replace(suspicion=0)
        if frequency >= COMMON:
            return self._real(written, listed)
        if is_sure:
            return as_written.meaning(in_one_script(written), "lookalikes", SUSPICIOUS, is_sure=True)
        if is_foreign:
            return as_written._replace(vote=FOREIGN)
        return as_written if frequency else self._plainer(written, as_written)

    def _skeleton(self, word: str) -> str:
        script = script_of(word) if len(self._scripts) > 1 else None
        alphabet = alphabet_of(script if script in self._scripts else next(iter(self._scripts), LATIN))
        skeleton = alphabet.skeleton(word)
        return skeleton if skeleton.isalpha() else skeleton.translate(alphabet.leet)

    def _real(self, written: str, listed: str) -> Word:
        """A real word may still be drawn out, or have odd capitals or loose marks."""
        lexicon = self.lexicon
        frequency = lexicon.frequencies.get(listed, COMMON - 1)
        form, vote = LONE if len(listed) == 1 else COMMON_WORD, 0.0
        if listed in lexicon.foreign_words:
            vote = FOREIGN
        elif frequency > COMMON + 0.5 and len(listed) > 1 and listed not in lexicon.shared_words:
            vote = HOME
        word = Word(self._skeleton(listed), frequency, lexicon.weights.get(listed, 0.0), vote, form)
        if len(set(listed)) > 1 and DRAWN_OUT.search(listed) and (guess := self._guess(listed)):
            return word.meaning(self.respelt(guess.words, written), "repeats")
        if written == listed:
            return word
        if not unicodedata.is_normalized("NFC", written):
            return word.meaning(unicodedata.normalize("NFC", written), "lookalikes", _SLIP)
        return self._recased(written, word)

    def _recased(self, written: str, word: Word) -> Word:
        """Odd capitals are worth a query only if the model reads case. A name may have one, as in eBay."""
        is_leaned_on = word.weight >= LEANED_ON
        is_odd = not (written.isupper() or written[1:].islower() or len(written) == 1)
        if self.lexicon.cased and not written.islower() and (is_odd or is_leaned_on):
            is_blatant = is_leaned_on and not written[1:].islower()
            return word.meaning(written.lower(), "case", SUSPICIOUS if is_blatant else _SLIP)
        if is_odd and (is_leaned_on or len(_CASE_CHANGE.findall(written)) > 1):
            return word.meaning(written.lower(), "case", is_sure=True)
        return word

    def _as_written(self, written: str, listed: str) -> Word:
        """A word that no list has is the less likely the longer it is. Signs may part it into several."""
        lexicon = self.lexicon
        likelihood = lexicon.frequencies.get(listed, min(1, 3.5 - 0.5 * len(listed)))
        vote = 0 if listed in lexicon.frequencies else UNKNOWN
        if listed.isalpha():
            vote = FOREIGN if listed in lexicon.foreign_words else vote
            return Word(self._skeleton(written), likelihood, lexicon.weights.get(listed, 0.0), vote)
        parts = [part for part in SIGNS.split(listed) if part]
        if len(parts) > 1 and all(part in self.common or part.isdecimal() for part in parts):
            apart = sum(
                lexicon.frequencies.get(part, _NUMBER) - ONE_MORE_WORD - STRAY_COST / 2 for part in parts
            )
            likelihood, vote = max(likelihood, apart + ONE_MORE_WORD), 0
        elif parts[0] in self.common and len(parts[0]) > 1 and len(parts) == 1:
            likelihood, vote = _MEASURED, 0
        elif listed.isalnum() and _HAS_NUMBER.search(listed):
            likelihood, vote = _MEASURED if _MEASURE.fullmatch(listed) else _NUMBERED, 0
        return Word(self._skeleton(written), likelihood, self.weight_of(shape(" ".join(parts))), vote)

    def _guess(self, written: str, least: float = 0, *, only_glyphs: bool = False) -> Guess | None:
        """A word with a number is more often a code than misspelt, unless it then gives a weighty word."""
        has_number = not written.isalpha() and _HAS_NUMBER.search(written) is not None
        guesses = []
        for speller in self.spellers:
            guess = (
                None
                if only_glyphs or (has_number and len(written) < 4)
                else best_guess(written, speller, least)
            )
            if only_glyphs or (has_number and not (guess and self.weight_of(guess.words) > _TELLING_WEIGHT)):
                guess = glyph_guess(written, speller)
            guesses += [guess] if guess else []
        return max(guesses, default=None)

    def _lead(self, guess: Guess, written: str, as_written: Word) -> float:
        """Return how much likelier the guess is than the word as it stands."""
        if written.isalpha() and as_written.weight > max(LEANED_ON, self.weight_of(guess.words)):
            return -math.inf  # The model already knows this spelling.
        may_be_name = written.isalpha() and written.istitle() and guess.kind not in ("lookalikes", "repeats")
        return guess.likelihood - (_NAME_COST if may_be_name else 0) - as_written.likelihood

    def _repaired(self, written: str, guess: Guess, as_written: Word, *, is_sure: bool) -> Word:
        weight = self.weight_of(guess.words)
        telling = weight
        slight, vote = _SLIP if written.islower() else SLIGHT, 0.0
        if guess.kind == "lookalikes":
            slight, vote = SUSPICIOUS / 2, FOREIGN if as_written.vote == FOREIGN else HOME / 2
        elif guess.kind == "leet" or (not written.isalpha() and STRAY_SIGN.search(written)):
            is_inside = len(written) > 2 and written[0].isalpha() and written[-1].isalpha()
            slight = SUSPICIOUS if is_inside and guess.likelihood > COMMON else SUSPICIOUS / 2
        elif guess.kind == "spacing":  # Hashtags, identifiers and compounds are written so.
            slight = slight if written.islower() else 0
            telling = weight / 2
        elif as_written.vote == FOREIGN and guess.kind == "typos":
            vote = FOREIGN
        word = Word(
            as_written.skeleton, guess.likelihood, weight, vote, LONE if len(written) == 1 else UNCOMMON
        )
        suspicion = SUSPICIOUS if is_sure else suspicion_of(slight, telling)
        return word.meaning(self.respelt(guess.words, written), guess.kind, suspicion, is_sure=is_sure)

    def _plainer(self, written: str, as_written: Word) -> Word:
        """Take the marks, the leet and the drawn-out letters from a word that no list has, such as a name."""
        if written.isalpha() and len(parts := _CAMEL_CASE.split(written)) > 1:
            return as_written.meaning(" ".join(parts), "spacing")
        if (written.isalpha() and written.isascii() and not DRAWN_OUT.search(written)) or FLAG.search(
            written
        ):
            return as_written
        listed = re.sub(r"\*\*|\|\|", "", key(written))
        letters = "".join([one if one in self._native else self._skeleton(one) for one in listed])
        plain = DRAWN_OUT.sub(r"\1", letters)
        if (
            plain == key(written)
            or not plain.isalpha()
            or (not has_leet(written[1:-1]) and _HAS_NUMBER.search(written))
            or sum(map(str.isdigit, written)) > len(written) / 2
            or _MEASURE.fullmatch(written)
        ):
            return as_written
        kind = "repeats" if plain != letters else "leet" if has_leet(written) else "lookalikes"
        return as_written.meaning(self.respelt(plain, written), kind)


def suspicion_of(slight: float, weight: float) -> float:
    """A slip that is `slight` in any word is suspicious in one that the model leans on."""
    return slight + (max(0, weight) / _TELLING_WEIGHT) ** 2 * (SUSPICIOUS - slight)
