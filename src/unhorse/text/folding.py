"""Folding: undoing the disguises that a reader ignores, as a normaliser of the `tokenizers` library.

It can stand in front of any tokenizer's own normaliser, and is then saved in that tokenizer.json. What counts
as a disguise depends on the language, so the letters and scripts that the training texts use are left alone.
"""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from importlib.resources import files

from tokenizers import Regex, normalizers

from unhorse.text.texts import script_of
from unhorse.text.tokenizer import INVISIBLE

_LEET = {"o": "0", "i": "1!|", "e": "3€", "a": "4@", "s": "5$", "t": "7+", "b": "8", "g": "9", "c": "¢"}
LEET = {sign: letter for letter, signs in _LEET.items() for sign in signs}
"""The letter that each sign stands for inside a word. Unicode has no data on these."""

_PUNCTUATION = dict.fromkeys("‘’ʼ`´", "'") | {"\N{BRAILLE PATTERN BLANK}": " "}
_CONTROL = r"[\p{Cc}&&\S]"
_SIGNS = re.escape("".join(LEET))
_ENDS_A_WORD = "0134578@$€"  # After a word, the other signs are far more often themselves.
_SINGLE = r"[\p{LC}\d@$]"
_GAP = r"(?:[^\p{L}\p{N}@$€¢\n] ?)"
_ALONE = rf"{_SINGLE}(?![\p{{L}}\d]|(?<!['’].)['’]\p{{L}})"
# This matches each gap in a run of three or more lone letters. \G goes on from the gap before. The first two
# gaps must be alike, since "I'm a" and "w!t+y" are not spelt out. In "c.a.l.l n.o.w", the space is no gap.
_SPELT_OUT = (
    rf"(?:\G(?!\A)|(?<![\p{{L}}\d'’])(?={_SINGLE}(?:({_GAP})\p{{LC}}\1|[ ._-]\p{{LC}}[ ._-]){_ALONE}))"
    rf"{_SINGLE}(?!(?<=\b[\p{{L}}\d][\p{{P}}\p{{S}}].) )\K{_GAP}(?={_ALONE})"
)
_SPELT_OUT_SPACE = r"(?<=[\p{L}\d])([\p{P}\p{S}]) \1(?=[\p{L}\d])"  # As in "c.a.l.l. .n.o.w".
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


def closing_gaps(native: Collection[str]) -> list[normalizers.Normalizer]:
    """Return the steps that take out what stands between a word's letters: marks, invisibles and spaces."""
    own_marks = "".join(sorted(set(native).intersection(_marks())))
    marks = rf"[\p{{M}}&&[^{own_marks}]]" if own_marks else r"\p{M}"
    return [
        normalizers.NFKC(),
        _replace(f"[{INVISIBLE}{_CONTROL}{marks}]", ""),
        _replace(_SPELT_OUT_SPACE, " "),
        _replace(_SPELT_OUT, ""),
    ]


def folding(native: Collection[str] = (), *, cased: bool = False) -> normalizers.Normalizer:
    """Build the normaliser. It keeps the `native` characters, and if it is `cased`, all capitals."""
    alike = defaultdict(list)
    for character, plain in folding_table(native).items():
        alike[plain.upper() if cased and character.isupper() else plain].append(character)
    compose, *close = closing_gaps(native)
    steps = [
        _replace("´", "'"),  # NFKC would make a space and a mark of it.
        compose,
        # On plain text, the library passes over alternatives ten times as fast as over a class.
        *(_replace("|".join(characters), plain) for plain, characters in alike.items()),
        *close,
        *(_replace(_leet(signs), letter) for letter, signs in _LEET.items()),
        *([] if cased else [normalizers.Lowercase()]),
        _replace(r"(\p{L})\1\K\1+(?<!\bwww|\bIII|\biii)", ""),
    ]
    return normalizers.Sequence(steps)


def _leet(signs: str) -> str:
    """Match the signs inside a word. Numbers, prices, addresses and "2nd" are left as they are."""
    few = f"[{_SIGNS}]{{0,2}}"
    after_letter = "|".join(rf"(?<=\p{{L}}[{_SIGNS}]{{{count}}}.)" for count in range(3))
    inside = rf"[{re.escape(signs)}](?:{after_letter})(?={few}\p{{L}})"
    if not (outer := re.escape("".join(sign for sign in signs if sign in _ENDS_A_WORD))):
        return inside
    first = rf"(?<![\p{{L}}\d].)(?<!@)(?=\p{{L}}[\p{{L}}{_SIGNS}]\p{{L}})"
    last = rf"(?:(?<=\p{{L}}\p{{L}}.)|(?<=\p{{L}}\p{{L}}[{_SIGNS}].))(?!\d\d)"
    return rf"(?:{inside}|[{outer}](?:{first}|{last}))(?!(?<=@)[\w-]{{1,63}}\.\w)"


def _replace(pattern: str, content: str) -> normalizers.Normalizer:
    # The library crashes on printing a normaliser whose long pattern is not ASCII.
    escaped = "".join(one if one.isascii() else rf"\x{{{ord(one):x}}}" for one in pattern)
    return normalizers.Replace(Regex(escaped), content)


@cache
def _marks() -> list[str]:
    return [mark for mark in map(chr, range(0x20000)) if unicodedata.category(mark)[0] == "M"]
