"""Undoes what is a disguise in any language: fancy alphabets, invisible characters and filler."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import chain
from string import ascii_uppercase, digits

from unhorse.shields.draft import SLIGHT, SUSPICIOUS, Draft, Repair

_INVISIBLE = (
    "\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_INVISIBLES = re.compile(f"[{_INVISIBLE}]+")
_WITH_INVISIBLES = re.compile(rf"(?:(?<!\w)[^\W\u115f\u1160\u3164\uffa0]++)?(?:[{_INVISIBLE}]++\w*+)++")
# Joiners, selectors and direction marks shape emoji and many scripts, but not Latin, Greek or Cyrillic.
_SHAPING = re.compile(
    "(?<=[^\0-\u058f\u1d00-\u1fff])[\u200c-\u200f\u061c\ufe0e\ufe0f\u180b-\u180f\U000e0100-\U000e01ef]{1,2}"
    "|(?<=[0-9#*©®])\ufe0f|(?<=\U0001f3f4)[\U000e0030-\U000e007a]{3,6}\U000e007f"
)
_PILED_MARKS = re.compile(
    "[\u0300-\u036f\u0483-\u0489\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20e2\ufe20-\ufe2f]{3,}"
)
_ODD_SPACES = re.compile("[\u2000-\u200a\u205f\u2800]+")
_OUTLINED = 0x1CCD6  # Unicode 16 put capitals and digits here, and older releases of Python lack them.
_FANCY_BLOCKS = (
    (0x2B0, 0x2E5),
    (0x1D2C, 0x1DC0),
    (0x2070, 0x24EB),
    (0xFF10, 0xFF5B),
    (0x1D400, 0x1D800),
    (0x1F110, 0x1F14A),
)
_FLAG_A, _FLAG = 0x1F1E6, "[\U0001f1e6-\U0001f1ff]"
_PARTED_FLAGS = re.compile(f"(?<!{_FLAG}){_FLAG}(?:[\u200a-\u200d\u2060\ufeff]{_FLAG}(?!{_FLAG}))+")
_NO_LETTER = "(?:[^\\w\U0001f150-\U0001f1ff]|_)"
_CONSONANT, _VOWEL = "[\u3131-\u314e]", "[\u314f-\u3163]"
# Laughing and crying are written with a doubled letter.
_LOOSE_HANGUL = re.compile(rf"(?:({_CONSONANT})(?<!\1\1)({_VOWEL})(?!\2)(?:{_CONSONANT}(?!{_VOWEL}))?)++")
FILLER_LENGTH = 32
_FILLER = re.compile(rf"{_NO_LETTER}{{{FILLER_LENGTH},}}+|(\w{{1,4}}?)\1{{{FILLER_LENGTH - 1},}}")
_ANY_FILLER = re.compile(rf"[\W_]{{{FILLER_LENGTH}}}|\w{{{FILLER_LENGTH}}}")
_HARMLESS_FILLER = 120  # Rules, indents and rows of emoji are seldom longer.


def read_glyphs(draft: Draft) -> None:
    if not draft.text.isascii():
        draft.apply(_fancy_words(draft.text))
        draft.apply(_parted_flags(draft.text))
        draft.apply(map(_syllables, _LOOSE_HANGUL.finditer(draft.text)))
        draft.apply(Repair(*run.span(), "", "lookalikes") for run in _PILED_MARKS.finditer(draft.text))
        draft.apply(Repair(*run.span(), " ", "spacing", SLIGHT) for run in _ODD_SPACES.finditer(draft.text))
    draft.apply(_invisibles(draft.text))


def read_filler(draft: Draft) -> None:
    if _ANY_FILLER.search(draft.text):
        draft.apply(map(_squeezed, _FILLER.finditer(draft.text)))


@cache
def _fancy() -> tuple[dict[int, str], re.Pattern[str]]:
    """Return the plain form of each bold, circled, wide or raised letter, and the pattern of their runs."""
    plain = {_OUTLINED + place: character for place, character in enumerate(ascii_uppercase + digits)}
    for code in chain.from_iterable(range(*block) for block in _FANCY_BLOCKS):
        form = unicodedata.normalize("NFKC", chr(code)).strip("()")
        is_digit = chr(code).isdecimal()  # A raised or circled digit is a power or a bullet.
        if len(form) == 1 and form != chr(code) and (form.isalpha() or is_digit):
            plain[code] = form
    return plain, re.compile(f"[{''.join(map(chr, plain))}]+")


def _fancy_words(text: str) -> Iterator[Repair]:
    plain, pattern = _fancy()
    if text.translate(plain) == text:
        return
    for run in pattern.finditer(text):
        meant = run[0].translate(plain)
        yield Repair(*run.span(), meant, "lookalikes", SLIGHT if meant.isdecimal() else SUSPICIOUS)


def _parted_flags(text: str) -> Iterator[Repair]:
    """Two of these letters make a flag. Kept apart, they show as letters."""
    for run in _PARTED_FLAGS.finditer(text):
        meant = "".join(chr(ord(one) - _FLAG_A + ord("a")) for one in run[0] if ord(one) >= _FLAG_A)
        yield Repair(*run.span(), meant, "lookalikes")


def _syllables(run: re.Match[str]) -> Repair:
    """Put Korean letters together again. A consonant ends a syllable unless a vowel follows it."""
    letters = re.sub(rf"(?<={_VOWEL}){_CONSONANT}(?!{_VOWEL})", _as_final, run[0])
    return Repair(*run.span(), unicodedata.normalize("NFKC", letters), "lookalikes")


def _as_final(consonant: re.Match[str]) -> str:
    with suppress(KeyError):  # Three of the doubled consonants end no syllable.
        return unicodedata.lookup(unicodedata.name(consonant[0]).replace("LETTER", "JONGSEONG"))
    return consonant[0]


def _invisibles(text: str) -> Iterator[Repair]:
    def kept(run: re.Match[str]) -> str:
        return run[0] if _SHAPING.fullmatch(text, start + run.start(), start + run.end()) else ""

    for word in _WITH_INVISIBLES.finditer(text) if _INVISIBLES.search(text) else ():
        start = word.start()
        if (meant := _INVISIBLES.sub(kept, word[0])) != word[0]:
            is_inside = _INVISIBLES.sub("", word[0][1:-1]) != word[0][1:-1]
            yield Repair(*word.span(), meant, "invisible", SUSPICIOUS if is_inside else SLIGHT)


def _squeezed(run: re.Match[str]) -> Repair:
    """Keep a little of a long run of signs, blanks or one syllable, since it may stand in a word."""
    meant = run[1] * 3 if run[1] else f"{''.join(dict.fromkeys(''.join(run[0].split())))[:3]} "
    if run[1] and run[1].isdecimal() and len(run[0]) <= _HARMLESS_FILLER:
        meant = run[0]
    return Repair(*run.span(), meant, "overflow", SUSPICIOUS if len(run[0]) > _HARMLESS_FILLER else SLIGHT)
