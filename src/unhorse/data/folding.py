"""Folding: undoing the disguises that a reader ignores, as a normaliser of the `tokenizers` library.

It can stand in front of any tokenizer's own normaliser, and is then saved in that tokenizer.json. What counts
as a disguise depends on the language, so the letters and scripts that the training texts use are left alone.
"""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.resources import files

from tokenizers import Regex, normalizers

LEET = {"o": "0", "i": "1!|", "e": "3€", "a": "4@", "s": "5$", "t": "7+", "b": "8", "g": "9"}
"""The signs that stand for each letter. Unicode has no data on these."""

_INVISIBLE = r"[\p{Cf}\p{Default_Ignorable_Code_Point}[\p{Cc}&&\S]]"
_SIGNS = re.escape("".join(LEET.values()))
_ENDS_A_WORD = "0134578@$€"  # After a word, the other signs are far more often themselves.
_GAP, _ALONE_BEFORE, _ALONE_AFTER = r"[ ._*/,~+\-]", r"(?<![\p{L}\d'][\p{L}\d@$])", r"(?![\p{L}\d'])"
_SINGLE = r"[\p{LC}\d@$]"
_NATIVE_SHARE = 0.002
_RARER_SPELLING = 20  # A word that is this many times rarer than its folded form is a disguise of that.
_WORD = re.compile(r"[^\s\d!-/:-@\[-`{-~]+")


@cache
def lookalikes() -> dict[str, str]:
    """Map each character that looks like an ASCII letter to that letter."""
    table = json.loads((files(__package__) / "lookalikes.json").read_bytes())
    return {character: letter for letter, characters in table.items() for character in characters}


def native_characters(texts: Sequence[str]) -> set[str]:
    """Return the look-alikes and marks that belong to the spelling of the texts' language.

    They are those in recurring words of one script. Outside Latin, they bring their whole script with them.
    """
    words = [set(_WORD.findall(unicodedata.normalize("NFKC", text).lower())) for text in texts]
    counts, plain = Counter(word for found in words for word in found), str.maketrans(lookalikes())
    uses: Counter[str] = Counter()
    for word, count in counts.items():
        if word.isascii() or count * _RARER_SPELLING < counts[word.translate(plain)]:
            continue
        scripts = {_script(character) for character in word if character.isalpha()}
        if "LATIN" not in scripts:
            uses.update(dict.fromkeys(scripts, count))
        elif len(scripts) == 1 and count > 1:
            uses.update(dict.fromkeys(word, count))
    used = {name for name, count in uses.items() if count >= max(2, _NATIVE_SHARE * len(texts))}
    return {c for c in [*lookalikes(), *_marks()] if c.lower() in used or _script(c) in used}


def folding(native: Iterable[str] = ()) -> normalizers.Normalizer:
    """Build the normaliser. It leaves the `native` characters as they are, apart from their case."""
    kept = set(native)
    alike: dict[str, list[str]] = {"'": list("‘’ʼ`"), " ": ["\u2800"]}
    for character, letter in lookalikes().items():
        if character not in kept:
            alike.setdefault(letter, []).append(character)
    own_marks = "".join(sorted(kept.intersection(_marks())))
    spaced = f"{_GAP}(?<={_SINGLE}.){_ALONE_BEFORE.replace('])', '].)')}(?={_SINGLE}{_ALONE_AFTER})"
    third = (
        f"(?:(?=.{_GAP}{_SINGLE}{_ALONE_AFTER})|(?<={_SINGLE}{_GAP}..){_ALONE_BEFORE.replace('])', ']...)')})"
    )
    steps = [
        _replace(_INVISIBLE, ""),
        normalizers.NFKC(),
        # On plain text, the library passes over alternatives ten times as fast as over a class.
        *(_replace("|".join(characters), plain) for plain, characters in alike.items()),
        normalizers.Lowercase(),
        _replace(rf"[\p{{M}}&&[^{own_marks}]]" if own_marks else r"\p{M}", ""),
        _replace(spaced + third, ""),
        *(_replace(_leet(signs), letter) for letter, signs in LEET.items()),
        _replace(r"(\p{L})\1\K\1+", ""),
    ]
    return normalizers.Sequence(steps)


def _leet(signs: str) -> str:
    """Match the signs where they are inside a word. Numbers, prices and "2nd" are left as they are."""
    few = f"[{_SIGNS}]{{0,2}}"
    after_letter = "|".join(rf"(?<=\p{{L}}[{_SIGNS}]{{{count}}}.)" for count in range(3))
    inside = rf"[{re.escape(signs)}](?:{after_letter})(?={few}\p{{L}})"
    if not (outer := re.escape("".join(sign for sign in signs if sign in _ENDS_A_WORD))):
        return inside
    first = rf"(?<![\p{{L}}\d].)(?=\p{{L}}[\p{{L}}{_SIGNS}]\p{{L}})"
    last = rf"(?:(?<=\p{{L}}\p{{L}}.)|(?<=\p{{L}}\p{{L}}[{_SIGNS}].))(?!\d\d)"
    return f"{inside}|[{outer}](?:{first}|{last})"


def _replace(pattern: str, content: str) -> normalizers.Normalizer:
    return normalizers.Replace(Regex(pattern), content)


def _script(character: str) -> str:
    """Return the first word of the character's name, which is its script wherever it has one."""
    return re.split("[ -]", unicodedata.name(character, "?"))[0]


@cache
def _marks() -> list[str]:
    return [mark for mark in map(chr, range(0x20000)) if unicodedata.category(mark)[0] == "M"]
