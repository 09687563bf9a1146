"""Finds the words that may be disguised, their letters, and the parts that a message needs intact."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import chain

from unhorse.text.synonyms.english import APOSTROPHES, NEGATIONS, in_contraction, word_set
from unhorse.text.texts import MARKUP, Span

_LONGEST_WORD = 64  # A longer run of letters is a key or an encoded file.
_VIRAMA = 9  # This is the combining class of the mark that binds two Indic consonants into one shape.
_VOWELS = frozenset("aeiouıæøаеиоуыэюяієαεηιουω")
_NEGATIONS = NEGATIONS | word_set(
    "nicht nichts nie niemals niemand nein kein keine keinen keinem keiner keines ohne kaum pas jamais "
    "rien sans aucun aucune nunca nada nadie ningún ninguna sin não nem sem senza niente niet geen nooit "
    "değil yok hiç нет никогда ничего нельзя без δεν μην όχι ποτέ χωρίς ليس ليست بدون אין בלי नहीं"
)
_DOMAIN_ENDINGS = "com|net|org|edu|gov|info|biz|mobi|app|dev|xyz|top|site|online|shop|club|link|example"
# The lookbehinds let each pattern start only once in a run of characters, which keeps the search linear.
_INTACT = re.compile(
    rf"""{MARKUP}
    | &\#?\w+;
    | (?<![\w+.-])[\w+.-]+(?:://[^\s<>]*|@[\w-]+(?:\.[\w-]+)*)
    | \b(?i:https?\b|www\.|mailto:)[^\s<>]*
    | (?<![\w-])(?<![\w-]\.)(?:[\w-]+\.)+
      (?: (?:(?i:{_DOMAIN_ENDINGS})|[a-z]{{2}}|(?<=\.CO\.)UK)\b(?:[/?:\#][^\s<>]+)? | [a-z]+/[^\s<>]+ )
    | @\w+(?:\.\w+)*
    | (?<![^\W_])[A-Za-z]*\d[A-Za-z\d]*(?:[.,:/-]\d[A-Za-z\d]*)*
    """,
    re.VERBOSE,
)


@cache
def _word_pattern() -> re.Pattern[str]:
    """Return the pattern of a run of letters with their marks. `re` has no class for either."""
    marks, numerals = [], []
    for character in map(chr, chain(range(0x80, 0x20000), range(0xE0100, 0xE01F0))):
        category = unicodedata.category(character)
        if category[0] == "M":
            marks.append(character)
        elif category in ("Nl", "No"):
            numerals.append(character)
    letter = rf"(?:[A-Za-z]|(?![\0-\x7f])[^\W\d{''.join(numerals)}])"
    return re.compile(rf"{letter}(?:{letter}|(?![\0-\x7f])[{''.join(marks)}])*")


def intact_parts(text: str) -> list[Span]:
    """Return the spans of links, addresses, handles, markup, and numbers with their units, in order."""
    return [match.span() for match in _INTACT.finditer(text)]


@lru_cache(maxsize=256)  # Every threat asks about the same text.
def words_of(text: str) -> tuple[Span, ...]:
    """Return the words that may be disguised: runs of letters with their marks, outside `intact_parts`."""
    free = _INTACT.sub(lambda match: " " * len(match[0]), text)
    pattern = _word_pattern()
    whole = {match.span() for match in pattern.finditer(text)} if free != text else None
    spans = (match.span() for match in pattern.finditer(free) if len(match[0]) <= _LONGEST_WORD)
    return tuple(span for span in spans if whole is None or span in whole)


def contracted_words(text: str) -> set[Span]:
    """Return the pieces of contractions, such as the don and the t of don't."""
    if not any(apostrophe in text for apostrophe in APOSTROPHES):
        return set()
    return {span for span in words_of(text) if in_contraction(text, *span)}


def letters_of(word: str) -> list[str]:
    """Split a word into the pieces that no edit may part: a letter with its marks, or an Indic conjunct."""
    if word.isalpha():
        return list(word)
    letters = [word[0]]
    for character in word[1:]:
        if not character.isalpha() or unicodedata.combining(letters[-1][-1]) == _VIRAMA:
            letters[-1] += character
        else:
            letters.append(character)
    return letters


@lru_cache(maxsize=4096)
def is_vowel(letter: str) -> bool:
    return letter not in "йЙ" and unicodedata.normalize("NFD", letter)[0].lower() in _VOWELS


def is_alphabetic(word: str) -> bool:
    """Return whether it has no ideographs or syllable blocks, of which each carries too much to lose."""
    return word.isascii() or all(unicodedata.east_asian_width(character) != "W" for character in word)


def is_negation(word: str) -> bool:
    return word.lower() in _NEGATIONS
