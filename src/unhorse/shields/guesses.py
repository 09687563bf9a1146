"""Guesses which word is meant by one with look-alikes, leet or stray signs. Misspellings come last."""

import re
from collections.abc import Iterator

from unhorse.shields.lexicon import COMMON, key
from unhorse.shields.skeletons import LATIN, Alphabet
from unhorse.shields.spelling import MASKS, Guess, Speller
from unhorse.text.evasions.words import is_alphabetic
from unhorse.text.folding import lookalikes

_SYMBOLS = "".join(sign for sign in lookalikes() if not sign.isalnum() and sign < "\uffff")
SIGN = rf"[@$€¢!|+*#%'’{_SYMBOLS}]"
"""The signs that may stand for a letter, or between a word's letters."""
SIGNS = re.compile(f"{SIGN}+")
STRAY_SIGN = re.compile(f"(?!['’]){SIGN}")
FLAG = re.compile("[\U0001f1e6-\U0001f1ff]")
STRAY_COST = 1.5

_LEET = re.compile(rf"\d|(?!['’{MASKS}]){SIGN}")
_FORMATTED = re.compile(r"(\*+|\|\|)\w+\1")
_ODD_STROKE = re.compile("I[a-z]|[a-z]I|[A-Z]l[A-Z]|^l[A-Z]|[A-Z]{2}l")
_LOOKALIKE_COST, _LEET_COST, _SECOND_READING_COST = 1.0, 1.0, 0.7


def glyph_guess(written: str, speller: Speller) -> Guess | None:
    """Return the likeliest word that has just these letters, however their glyphs are read."""
    return max(_glyph_guesses(written, speller), default=None)


def best_guess(written: str, speller: Speller, least: float) -> Guess | None:
    """Read the word's glyphs in each way and, unless that spells a common word, try misspellings too.

    No time is spent on guesses that are less likely than `least`.
    """
    if (
        written.isalpha()
        and written.isascii()
        and not _ODD_STROKE.search(written)
        and speller.alphabet.script == LATIN
    ):
        letters = written.lower()
        return max(
            [*speller.accented(letters, _LOOKALIKE_COST), *speller.misspelt(letters, least)], default=None
        )
    guess = glyph_guess(written, speller)
    letters, cost, kind = _first_reading(written, speller.alphabet)
    is_settled = cost and guess and guess.likelihood + cost >= COMMON
    if is_settled or not letters or not (written.isascii() or _has_spelling(written)):
        return guess
    misspelt = speller.misspelt(letters, least + cost)
    guesses = [Guess(one.likelihood - cost, one.words, kind if cost else one.kind) for one in misspelt]
    return max([guess, *guesses] if guess else guesses, default=None)


def has_leet(word: str) -> bool:
    return not word.isalpha() and _LEET.search(word) is not None


def _has_spelling(written: str) -> bool:
    return is_alphabetic(written) and not FLAG.search(written)


def _first_reading(written: str, alphabet: Alphabet) -> tuple[str, float, str]:
    """Return the word's letters as they are usually read, what that reading costs, and its kind."""
    skeleton = alphabet.skeleton(written)
    cost = 0 if skeleton == key(written) else _LOOKALIKE_COST
    if has_leet(skeleton):
        return skeleton.translate(alphabet.leet), cost + _LEET_COST, "leet"
    return skeleton, cost, "lookalikes"


def _glyph_guesses(written: str, speller: Speller) -> Iterator[Guess]:
    alphabet = speller.alphabet
    letters, cost, kind = _first_reading(written, alphabet)
    yield from speller.exact(letters, cost, kind) if cost else speller.accented(letters, _LOOKALIKE_COST)
    if cost or (not written.islower() and _ODD_STROKE.search(written)):
        yield from speller.alike(letters, max(cost, _LOOKALIKE_COST) + _SECOND_READING_COST / 2, kind)
    if cost:
        for second in _second_readings(written, alphabet):
            yield from speller.exact(second, cost + _SECOND_READING_COST, kind)
    if not written.isalnum():
        yield from _without_signs(alphabet.skeleton(written), cost, speller)


def _second_readings(written: str, alphabet: Alphabet) -> set[str]:
    """Return the skeletons in which one kind of character, or every kind, is read in its second way."""
    second = alphabet.second_readings
    if not (doubtful := second.keys() & map(ord, written)):
        return set()
    tables = [second, *({code: second[code]} for code in doubtful)]
    return {alphabet.skeleton(written.translate(table)).translate(alphabet.leet) for table in tables}


def _without_signs(skeleton: str, cost: float, speller: Speller) -> Iterator[Guess]:
    """Take the signs for formatting or for separators. In a word of one or two letters they are masks."""
    cost, kind = (STRAY_COST / 2, "markup") if _FORMATTED.search(skeleton) else (cost + STRAY_COST, "spacing")
    for bare in {SIGNS.sub("", skeleton), STRAY_SIGN.sub("", skeleton)} - {skeleton}:
        if len(bare) > 2 or len(skeleton) == len(bare) + 1 or kind == "markup":
            yield from speller.exact(bare.translate(speller.alphabet.leet), cost, kind)
