"""The words that a shield knows: those of its languages, of the user's texts, and of other languages."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import islice

from unhorse.text.evasions.tables import tables
from unhorse.text.texts import script_of

COMMON, SURELY_REAL = 3.0, 3.7
"""A common word has one use in a million. Some of those are misspellings, but none with five uses."""
CREDIT = (
    "Word frequencies from wordfreq, by Robyn Speer (CC BY-SA 4.0), which credits its own sources. "
    "English words from SCOWL, by Kevin Atkinson."
)
MARKS = "".join(mark for mark in map(chr, range(0x300, 0xFE00)) if unicodedata.category(mark)[0] == "M")
_WORD = re.compile(rf"[^\W\d_](?:[^\W\d_]|[{MARKS}]|['’][^\W\d_])*")
_NUMBER = re.compile(r"\b(?=[^\W\d_]{0,9}[0-9])[^\W_]{1,20}\b")
_TO_ZERO = str.maketrans("123456789", "0" * 9)
_MIXED = re.compile("[a-z][α-ѐ]|[α-ѐ][a-z]")
_TAG = re.compile(r"[#@]\w+")
_MOST_WORDS = 120_000
_TELLING_WORDS = 1500  # The commonest words of a language, which show that a text is in it.
_SECOND_LANGUAGE = 0.1
_MOST_LANGUAGES = 3
_FEWEST_USES = 3
_TEXTS_SAMPLED = 2000


@dataclass(frozen=True)
class Lexicon:
    languages: list[str]
    frequencies: dict[str, float]
    """Each word's frequency on the Zipf scale: the logarithm to base 10 of its uses in a billion words."""
    rare_words: frozenset[str]
    """Words that are not surely real by their frequency, but are in a dictionary or the user's texts."""
    foreign_words: frozenset[str]
    """Words that are far more common in another language."""
    shared_words: frozenset[str]
    """Words that are about as common in another language, and so tell nothing of a text's."""
    spellings: dict[str, str]
    """How the user's texts spell a word, where that differs from its `key`, as with ß."""
    weights: dict[str, float] = field(default_factory=dict)
    """How far each word moves the model towards harm. The words that it leans on most have about 1."""
    cased: bool = False
    """Whether the model tells capitals from small letters."""
    telling_kinds: frozenset[str] = frozenset()
    """The kinds of disguise that the user's harmless texts so seldom seem to have that one is suspicious."""


def key(word: str) -> str:
    """Return the form under which a lexicon lists a word."""
    return word.lower() if word.isascii() else unicodedata.normalize("NFC", word).casefold().replace("’", "'")


def shape(token: str) -> str:
    """Return what numbers of one form have in common. They share a weight."""
    return token.translate(_TO_ZERO)


def number_counts(texts: Sequence[str]) -> Counter[str]:
    """Count the texts that use each shape of number, under the first number of that shape."""
    first: dict[str, str] = {}
    numbers = ({first.setdefault(shape(one), one) for one in _NUMBER.findall(text.lower())} for text in texts)
    return Counter(number for own in numbers for number in sorted(own))


def word_counts(texts: Sequence[str]) -> Counter[str]:
    """Count the texts that use each word, in small letters."""
    return Counter(word for text in texts for word in dict.fromkeys(_WORD.findall(text.lower())))


def lexicon_for(texts: Sequence[str], ordinary: Sequence[str]) -> Lexicon:
    """Build the lexicon for the languages of `texts`. The `ordinary` ones hold no disguises to learn."""
    languages = _languages(texts[:: 1 + len(texts) // _TEXTS_SAMPLED])
    frequencies: dict[str, float] = {}
    for language in languages:
        for word, frequency in islice(_words(language, "best"), _MOST_WORDS // len(languages)):
            frequencies[word] = max(frequency, frequencies.get(word, 0))
    dictionary = tables().common_words if "en" in languages else frozenset()
    vouched = {word for word in dictionary if len(word) > 2}
    foreign, shared = _other_languages(languages, frequencies, dictionary)

    counts = word_counts([_TAG.sub("", text) for text in ordinary])
    total = max(counts.total(), 100_000)  # A few texts say little of how common a word is.
    for word, count in counts.items():
        if count >= _FEWEST_USES and len({script_of(letter) for letter in word if letter.isalpha()}) == 1:
            frequency = round(math.log10(1e9 * (count - _FEWEST_USES + 1) / total), 2)
            frequencies[key(word)] = max(frequency, COMMON, frequencies.get(key(word), 0))
            vouched.add(key(word))
            if frequency > COMMON + 1.5:
                foreign.discard(key(word))
    spellings = {key(word): word for word, _ in reversed(word_counts(texts).most_common()) if "’" not in word}
    return Lexicon(
        languages,
        frequencies,
        frozenset(word for word in vouched if frequencies.get(word, 0) < SURELY_REAL),
        frozenset(foreign),
        frozenset(shared),
        {listed: word for listed, word in spellings.items() if listed != word and listed in frequencies},
    )


def _words(language: str, size: str) -> Iterator[tuple[str, float]]:
    """Yield a language's words, the commonest first. Unlike wordfreq's own look-ups, this caches nothing."""
    import wordfreq  # Only fitting needs it.

    for centibels, words in enumerate(wordfreq.read_cBpack(wordfreq.available_languages(size)[language])):
        frequency = round(9 - centibels / 100, 2)
        yield from (
            (word, frequency)
            for word in words
            if (word.isalpha() or _WORD.fullmatch(word)) and not _MIXED.search(word)
        )


@cache
def _telling_words() -> dict[str, dict[str, float]]:
    import wordfreq

    languages = sorted(wordfreq.available_languages("small"))
    return {language: dict(islice(_words(language, "small"), _TELLING_WORDS)) for language in languages}


def _languages(texts: Sequence[str]) -> list[str]:
    """Return the language that most texts are in, and any others that a tenth of them are in."""
    uses: dict[str, list[tuple[str, float]]] = {}
    for language, words in _telling_words().items():
        for word, frequency in words.items():
            uses.setdefault(word, []).append((language, frequency - COMMON))
    votes: Counter[str] = Counter()
    for text in texts:
        fits: dict[str, float] = {}
        written = dict.fromkeys(map(key, _WORD.findall(text[:500])))
        for word in written:  # Chinese and Japanese have no spaces, so their characters vote.
            for part in word if word not in uses and unicodedata.east_asian_width(word[0]) == "W" else [word]:
                for language, fit in uses.get(part, ()):
                    fits[language] = fits.get(language, 0) + fit
        if fits:
            votes[max(fits, key=fits.__getitem__)] += len(written)
    first, *others = [language for language, _ in votes.most_common(_MOST_LANGUAGES)] or ["en"]
    return [first, *(language for language in others if votes[language] >= _SECOND_LANGUAGE * votes.total())]


def _other_languages(
    languages: list[str], frequencies: dict[str, float], dictionary: frozenset[str]
) -> tuple[set[str], set[str]]:
    """Return the foreign words and the shared ones."""
    foreign, shared = set(), set()
    for language, words in _telling_words().items():
        for word, abroad in words.items() if language not in languages else ():
            at_home = frequencies.get(word, 0)
            if (
                abroad >= at_home + 1.5
                and at_home < COMMON + 1.5
                and (len(word) < 4 or word not in dictionary)
            ):
                foreign.add(word)
            elif abroad >= at_home - 0.3:
                shared.add(word)
    return foreign, shared - foreign
