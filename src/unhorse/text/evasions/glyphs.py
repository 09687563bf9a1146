"""Disguises that write the same letters with other glyphs: case, leet and look-alikes."""

import re
import unicodedata
from collections.abc import Sequence

from unhorse.text.evasions.choices import Change, Spelling, word_by_word
from unhorse.text.evasions.tables import tables
from unhorse.text.evasions.words import is_vowel
from unhorse.text.texts import script_of

_TURKISH_CASE = {"i": "İ", "İ": "i", "ı": "I", "I": "ı"}
_ONLY_TURKISH = frozenset("ıİğĞşŞ")
_LEET_DIGITS = dict(zip("aeiostlbgzаозчбвтαεοιτβθ", "431057189240346874301788", strict=True))
_LEET_SIGNS = dict(zip("aeistlcаесαε", "@€!$+|¢@€¢@€", strict=True))
_NOT_AT_START, _NOT_AT_END = "@!+|", "!+|"  # There they would read as a handle or as punctuation.
_MARKS_ABOVE_OR_BELOW = "\u0300\u0301\u0302\u0303\u0304\u0307\u030a\u030c\u0323\u0324\u0330\u0331"
_LINES = "\u0332\u0333\u0305"
_FLAG_PAIR = re.compile("(?<=[\U0001f1e6-\U0001f1ff])(?=[\U0001f1e6-\U0001f1ff])")
_MARKS = {
    **dict.fromkeys(("LATIN", "CYRILLIC", "GREEK", "ARMENIAN", "GEORGIAN"), _MARKS_ABOVE_OR_BELOW),
    "ARABIC": "\u064e\u064f\u0650\u0652",  # These are short vowels, which most writing leaves out.
    "HEBREW": "\u05b0\u05b4\u05b7\u05bc",
    "DEVANAGARI": "\N{DEVANAGARI SIGN NUKTA}",
}


def _other_case(letter: str, turkish: bool) -> str:
    """Return the letter in the other case, or as it is if that would be another spelling, as SS is of ß."""
    if turkish and letter in _TURKISH_CASE:
        return _TURKISH_CASE[letter]
    other = letter[0].swapcase()
    return other + letter[1:] if len(other) == 1 else letter


@word_by_word
def case(word: Spelling) -> tuple[str, ...]:
    """Return the word with some or all of its letters in the other case."""
    letters, last = word.letters, len(word.letters) - 1
    turkish = not _ONLY_TURKISH.isdisjoint(word.text)
    others = [_other_case(letter, turkish) for letter in letters]
    flips: list[Change] = [(place, [other]) for place, other in enumerate(others) if other != letters[place]]
    lower = [other if letter.isupper() else letter for letter, other in zip(letters, others, strict=True)]
    upper = [letter if letter.isupper() else other for letter, other in zip(letters, others, strict=True)]

    def with_capitals(places: range) -> str:
        return "".join([upper[place] if place in places else lower[place] for place in range(last + 1)])

    patterns = [range(1, last + 1, 2), range(0, last + 1, 2), range(0), range(1, last + 1), range(1)]
    if last > 1:  # In capitals a shorter word may be another one, as US and IT are.
        patterns = [range(last + 1), *patterns, range(1, last), range(last // 2 + 1, last + 1)]
    kinds = [[flip for flip in flips if flip[0] in part] for part in ([0], range(1, last), [last])]
    return word.disguises(kinds, map(with_capitals, patterns))


@word_by_word
def leet(word: Spelling) -> tuple[str, ...]:
    """Return the word with digits and signs in place of at most half of its letters."""
    letters, last = [letter.lower() for letter in word.letters], len(word.letters) - 1
    if not last:
        return ()
    digits: list[Change] = []
    signs: list[Change] = []
    for place, letter in enumerate(letters):
        # A 1 reads as i first, and in two letters only the plainest digits read as letters at all.
        if (
            letter in _LEET_DIGITS
            and not (letter == "l" and "i" in letters)
            and (last > 1 or is_vowel(letter))
        ):
            digits.append((place, _LEET_DIGITS[letter]))
        sign = _LEET_SIGNS.get(letter)
        if sign and last > 1 and sign not in {0: _NOT_AT_START, last: _NOT_AT_END}.get(place, ""):
            signs.append((place, sign))
    vowels = [change for change in digits if is_vowel(letters[change[0]])]
    consonants = [change for change in digits if change not in vowels]
    mixes = [
        vowels,
        vowels + consonants,
        signs + vowels,
        consonants + signs,
        *(word.rotated(digits + signs) for _ in range(4)),
    ]

    def at_most_half(changes: list[Change]) -> str:
        """Return the word with the first changes that leave it readable: pr1z3 and fr33, but not pri23."""
        chosen: dict[int, Sequence[str]] = {}
        for place, symbol in changes:
            if chosen.get(place - 1, symbol) == symbol == chosen.get(place + 1, symbol):
                chosen.setdefault(place, symbol)
        return word.changed(list(chosen.items())[: len(letters) // 2])

    return word.disguises([vowels, signs, consonants], map(at_most_half, mixes))


@word_by_word
def lookalikes(word: Spelling) -> tuple[str, ...]:
    """Return the word with confusable letters, added marks, or in a fancy alphabet."""
    table = tables()
    letters = word.letters
    script = script_of(word.text)
    if script == "HANGUL":
        return _taken_apart(word)
    bare = [(place, letter) for place, letter in enumerate(letters) if len(letter) == 1]
    twins: list[Change] = [(at, table.twins[letter]) for at, letter in bare if letter in table.twins]
    alphabets = [alphabet for alphabet in word.rotated(table.alphabets) if ord(word.text[0]) in alphabet]
    if len(letters) == 1:  # With a mark, a word of one letter may be another, as à and é are.
        return word.disguises([twins], [word.text.translate(alphabet) for alphabet in alphabets[:3]])

    near: list[Change] = [(at, table.near_twins[letter]) for at, letter in bare if letter in table.near_twins]
    accents: list[Change] = [(at, table.accented[letter]) for at, letter in bare if letter in table.accented]
    some = word.rotated(bare)[:4]
    fancy: list[Change] = [(at, [letter.translate(word.pick(alphabets))]) for at, letter in some if alphabets]
    marks = _MARKS.get(script, "")
    marked: list[Change] = [(at, [letter + word.pick(marks)]) for at, letter in some if marks]
    line = word.pick(_LINES if marks == _MARKS_ABOVE_OR_BELOW else marks) if marks else ""
    whole = [word.text.translate(alphabet) for alphabet in alphabets[:4]]
    rare = _in_rare_alphabets(word.text) if word.text.isascii() else []
    heavy = [
        word.changed(twins),
        *whole[:1],
        word.changed(accents),
        word.text.translate(table.small_capitals),
        *rare[:1],
        word.changed([*twins, *near[::2]]),  # A word of nothing but near twins is slow to read.
        word.changed((at, [letter + line]) for at, letter in bare),
        word.changed(change for change in accents if is_vowel(letters[change[0]])),
        *whole[1:],
        word.changed([*accents, *twins]),
        word.changed(near[1::2]),
        word.changed(marked),
        *rare[1:],
    ]
    return word.disguises([twins, *word.rotated([accents, near, fancy, marked])], heavy)


def _in_rare_alphabets(word: str) -> list[str]:
    """Two flag letters in a row would show as a country's flag, so writers keep them apart."""
    forms = (word.translate(alphabet) for alphabet in Spelling(word).rotated(tables().rare_alphabets))
    return [_FLAG_PAIR.sub("\N{ZERO WIDTH NON-JOINER}", form) for form in forms]


def _taken_apart(word: Spelling) -> tuple[str, ...]:
    """Return a Korean word with syllable blocks spelt as their letters, as 무료 is in ㅁㅜㄹㅛ."""
    blocks: list[Change] = [
        (place, ["".join(map(_lone_letter, unicodedata.normalize("NFD", letter)))])
        for place, letter in enumerate(word.letters)
        if "가" <= letter <= "힣"
    ]
    return word.disguises([blocks], map(word.changed, (blocks, blocks[::2], blocks[1::2])))


def _lone_letter(part: str) -> str:
    name = re.sub(r"HANGUL \w+SEONG", "HANGUL LETTER", unicodedata.name(part, ""))
    return unicodedata.lookup(name) if name.startswith("HANGUL") else part
