"""The threats that disguise words, character by character.

Each function offers whole words with their disguises, in the order in which to try them: three that change
one character, then forms that change the whole word, then others. The choices depend only on the word.
"""

from collections.abc import Callable
from functools import lru_cache
from itertools import pairwise

from unhorse.text.evasions import gaps, glyphs, misspellings
from unhorse.text.evasions.choices import Word
from unhorse.text.evasions.words import Span, words_of
from unhorse.text.synonyms.english import in_contraction

Offers = list[tuple[Span, tuple[str, ...]]]
Disguise = Callable[[Word], tuple[str, ...]]

_CACHED = 2**16
_APOSTROPHES = frozenset("'’‘`´")


@lru_cache(maxsize=_CACHED)
def _disguises(disguise: Disguise, word: str) -> tuple[str, ...]:
    return disguise(Word(word))


def _offers(disguise: Disguise, text: str) -> Offers:
    return [(span, new) for span in words_of(text) if (new := _disguises(disguise, text[span[0] : span[1]]))]


def _contracted(text: str) -> set[Span]:
    """Return the pieces of contractions, such as the don and the t of don't."""
    if _APOSTROPHES.isdisjoint(text):
        return set()
    return {span for span in words_of(text) if in_contraction(text, *span)}


def typos(text: str) -> Offers:
    """Offer slips, dropped or starred vowels, and spellings by sound. Negations stay as they are."""
    contracted = _contracted(text)
    return [offer for offer in _offers(misspellings.mistyped, text) if offer[0] not in contracted]


def repeats(text: str) -> Offers:
    """Offer words with repeated letters, such as freeee."""
    return _offers(misspellings.repeated, text)


def case(text: str) -> Offers:
    """Offer words with letters in the other case, such as fReE."""
    return _offers(glyphs.recased, text)


def leet(text: str) -> Offers:
    """Offer words with digits and signs for letters, such as fr33."""
    return _offers(glyphs.in_leet, text)


def lookalikes(text: str) -> Offers:
    """Offer words with confusable letters, with added marks, and in fancy alphabets."""
    return _offers(glyphs.in_lookalikes, text)


def invisible(text: str) -> Offers:
    """Offer words with zero-width and other invisible characters inside."""
    return _offers(gaps.with_invisibles, text)


def spacing(text: str) -> Offers:
    """Offer words that are split or spelt out, such as f r e e, and pairs of neighbours that are joined."""
    offers = _offers(gaps.spaced, text)
    contracted = _contracted(text)
    for (start, gap), (after, end) in pairwise(span for span in words_of(text) if span not in contracted):
        if text[gap:after] == " " and (new := gaps.joined(text[start:gap], text[after:end])):
            offers.append(((start, end), new))
    return sorted(offers)
