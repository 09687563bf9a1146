"""A word's skeleton: its letters in one script, with no case, marks or look-alikes."""

import re
import unicodedata
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

from unhorse.text.evasions.tables import tables
from unhorse.text.folding import LEET, lookalikes
from unhorse.text.texts import script_of

LATIN = "LATIN"
_LETTERS = {"CYRILLIC": "абвгдежзиклмнопрстуфхцчшщъыьэюя", "GREEK": "αβγδεζηθικλμνξοπρστυφχψω"}
_FROM_LATIN = {
    "CYRILLIC": dict(zip("abcehikmnoprstuwxy", "авсеникмпоргстишху", strict=True)),
    "GREEK": dict(zip("abehikmnoptuvwxyz", "αβεηικμηορτυνωχυζ", strict=True)),
}
_LEET = {
    LATIN: LEET | {"6": "b", "2": "z"},
    "CYRILLIC": dict(zip("0134678@$€¢9", "оизчбтвасеся", strict=True)),
    "GREEK": dict(zip("0134789@€", "οιεατβθαε", strict=True)),
}
# A sign or a letter that may also be read in a second way.
_SECOND_READINGS = {
    LATIN: {"6": "g", "ғ": "f", "ǫ": "q", "β": "ß", "0": "u", "@": "u"},
    "CYRILLIC": {"3": "е", "4": "а", "m": "т", "n": "н", "u": "у", "r": "р", "p": "п", "y": "ы", "h": "х"},
    "GREEK": {"8": "θ", "n": "ν"},
}
_BLURRED = {LATIN: {"l": "i", "v": "u"}, "CYRILLIC": {"ь": "в", "б": "в", "щ": "ш"}}
_SOUNDS = str.maketrans("cqzyзщ", "kksiсш")
_SILENT = dict.fromkeys(map(ord, "aeiouh'аеиоуыэюяьъαεηιουω"))
_KEYBOARDS = (("qwertyuiop", "asdfghjkl", "zxcvbnm"), ("ицукенгшщзхъ", "фывапролджэ", "ячсмитьбю"))
NEAR_KEYS = {
    key: "".join(
        other[max(0, at - (to >= line)) : at + 1 + (to <= line)]
        for to, other in enumerate(rows)
        if abs(to - line) < 2
    )
    for rows in _KEYBOARDS
    for line, row in enumerate(rows)
    for at, key in enumerate(row)
}
"""The keys that touch each key. A row lies a little to the right of the one above."""
_LIKE_SCRIPTS = frozenset([LATIN, *_LETTERS, "ARMENIAN", "CHEROKEE", "COPTIC", "LISU", "CANADIAN"])
# The schwa and the open e and o are left out, since many languages spell with them.
_UNUSUAL_LETTER = re.compile("[\u0250-\u0252\u025c-\u02af\u1d00-\u1dbf\ua730-\ua7ff\U0001f150-\U0001f189]")
_REPEATED = re.compile(r"(.)\1+")
_MOST_REMEMBERED = 20_000


class _Table(dict[int, str]):
    """A table for `str.translate`, which works out each character when it first comes."""

    def __init__(self, script: str) -> None:
        self.script = script
        twins = [*tables().near_twins.items(), *tables().twins.items()] if script in _LETTERS else []
        own = _LETTERS.get(script, "")
        self._twins = {
            other: letter.lower() for letter, others in twins if letter.lower() in own for other in others
        }

    def __missing__(self, code: int) -> str:
        plain = self._plain(chr(code))
        if len(self) < _MOST_REMEMBERED:
            self[code] = plain
        return plain

    def _plain(self, character: str) -> str:
        if character in "'’":
            return "'"
        if self.script != LATIN and self.script not in _LETTERS:
            is_optional = character == "\N{ARABIC TATWEEL}" or 0 < unicodedata.combining(character) < 36
            return (
                "" if is_optional and script_of(character) in ("ARABIC", "HEBREW") else character.casefold()
            )
        parts = unicodedata.normalize("NFKD", character)
        base = "".join(part for part in parts if unicodedata.category(part)[0] != "M")
        if len(base) == 1:
            with suppress(KeyError):  # Unicode takes no hook or stroke apart, but names the letter under it.
                base = unicodedata.lookup(unicodedata.name(base, "").partition(" WITH ")[0])
        if (base.casefold().isascii() and self.script == LATIN) or base.casefold() in _LETTERS.get(
            self.script, ""
        ):
            return base.casefold()
        latin = lookalikes().get(character) or lookalikes().get(base) or base.casefold()
        if self.script == LATIN:
            return latin
        twin = self._twins.get(character) or self._twins.get(base)
        return twin or _FROM_LATIN[self.script].get(latin, latin)


@dataclass(frozen=True)
class Alphabet:
    """How to read any word as one of a script."""

    script: str
    letters: dict[int, str]
    leet: dict[int, str]
    second_readings: dict[int, str]
    blur: dict[int, str]
    """Makes one letter of those that share their look-alikes."""

    def folded(self, character: str) -> str:
        """Return the character's plain letter, in its own case."""
        return self.letters[ord(character)].upper() if character.isupper() else self.letters[ord(character)]

    def skeleton(self, word: str) -> str:
        return word.lower() if self.script == LATIN and word.isascii() else word.translate(self.letters)


@cache
def alphabet_of(script: str) -> Alphabet:
    own = (str.maketrans(table.get(script, {})) for table in (_LEET, _SECOND_READINGS, _BLURRED))
    return Alphabet(script, _Table(script), *own)


def scripts_in(word: str) -> set[str]:
    return {LATIN} if word.isascii() else set(map(_script, filter(str.isalpha, word)))


@lru_cache(_MOST_REMEMBERED)
def _script(letter: str) -> str:
    return script_of(letter)


def is_mixed(word: str) -> bool:
    """Say whether no language would spell the word so: it mixes like scripts, or has phonetic letters."""
    if word.isascii():
        return False
    return len(scripts_in(word) & _LIKE_SCRIPTS) > 1 or _UNUSUAL_LETTER.search(word) is not None


def in_one_script(word: str) -> str:
    """Fold a word that no lexicon has into the script in which the fewest of its letters lack a twin."""
    scripts = [None if _UNUSUAL_LETTER.match(one) or not one.isalpha() else _script(one) for one in word]

    def misfits(script: str) -> tuple[int, int]:
        others = [one for one, own in zip(word, scripts, strict=True) if own != script]
        return sum(script not in _scripts_of_twins().get(one, ()) for one in others), len(others)

    script = min((LATIN, *_LETTERS), key=misfits)
    return "".join(
        one if own == script else alphabet_of(script).folded(one)
        for one, own in zip(word, scripts, strict=True)
    )


@cache
def _scripts_of_twins() -> dict[str, set[str]]:
    scripts = defaultdict(set)
    for letter, twins in tables().twins.items():
        for twin in twins:
            scripts[twin].add(script_of(letter))
            scripts[letter].add(script_of(twin))
    return scripts


def squeezed(skeleton: str) -> str:
    """Return the skeleton with each run of one letter written once."""
    return _REPEATED.sub(_first, skeleton)


def _first(run: re.Match[str]) -> str:
    return run[1]


def sounds(skeleton: str) -> str:
    """Spell each sound in one way, and once."""
    return squeezed(skeleton.replace("ph", "f").replace("x", "ks").replace("qu", "kw").translate(_SOUNDS))


def consonants(skeleton: str) -> str:
    """Return what spellings by ear have in common: the first letter, and the sounds of the consonants."""
    heard = sounds(skeleton)
    return squeezed(heard[:1] + heard[1:].translate(_SILENT))
