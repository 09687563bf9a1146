"""Which characters look like plain letters, and which of them belong to a language's own spelling."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files

from unhorse.text.texts import script_of

_LEET = {"o": "0", "i": "1!|", "e": "3€", "a": "4@", "s": "5$", "t": "7+", "b": "8", "g": "9", "c": "¢"}
LEET = {sign: letter for letter, signs in _LEET.items() for sign in signs}
"""The letter that each sign stands for inside a word. Unicode has no data on these."""

_PUNCTUATION = dict.fromkeys("‘’ʼ`´", "'") | {"\N{BRAILLE PATTERN BLANK}": " "}
_NATIVE_SHARE = 0.002
_RARER_SPELLING = 20  # A word that is this many times rarer than its folded form is a disguise of that.
_WORD = re.compile(r"[^\s\d!-/:-@\[-`{-~]+")


@cache
def lookalikes() -> dict[str, str]:
    """Map each character that looks like an ASCII letter to that letter."""
    table = json.loads((files(__package__) / "lookalikes.json").read_bytes())
    return {character: letter for letter, characters in table.items() for character in characters}


def folding_table(native: Collection[str] = ()) -> dict[str, str]:
    """Map each disguised character, but for the `native` ones, to the plain one. Every folding uses this."""
    return _PUNCTUATION | {one: letter for one, letter in lookalikes().items() if one not in native}


def native_characters(texts: Sequence[str]) -> set[str]:
    """Return the look-alikes and marks that belong to the spelling of the texts' language.

    They are those in recurring words of one script. Outside Latin, they bring their whole script with them.
    """
    used = _spelling(texts)
    return {one for one in [*lookalikes(), *_marks()] if _is_among(one, used)}


def native_marks(texts: Sequence[str]) -> set[str]:
    """Return the combining marks, after NFKD, that spell words in the texts' language, as tones do."""
    used = _spelling(texts)
    held = {one for text in texts for one in set(unicodedata.normalize("NFKC", text))}
    native = "".join(one for one in [*held, *_marks()] if _is_among(one, used))
    return set(filter(unicodedata.combining, unicodedata.normalize("NFKD", native)))


def _is_among(character: str, used: set[str]) -> bool:
    return character.lower() in used or script_of(character) in used


def _spelling(texts: Sequence[str]) -> set[str]:
    """Return the Latin characters, and the names of the other scripts, that the texts' words often use."""
    words = [set(_WORD.findall(unicodedata.normalize("NFKC", text).lower())) for text in texts]
    counts = Counter(word for found in words for word in found)
    plain = str.maketrans(lookalikes())
    uses: Counter[str] = Counter()
    for word, count in counts.items():
        if word.isascii() or count * _RARER_SPELLING < counts[word.translate(plain)]:
            continue
        scripts = {script_of(character) for character in word if character.isalpha()}
        if "LATIN" not in scripts:
            uses.update(dict.fromkeys(scripts, count))
        elif len(scripts) == 1 and count > 1:
            uses.update(dict.fromkeys(word, count))
    return {name for name, count in uses.items() if count >= max(2, _NATIVE_SHARE * len(texts))}


@cache
def _marks() -> list[str]:
    return [mark for mark in map(chr, range(0x20000)) if unicodedata.category(mark)[0] == "M"]
