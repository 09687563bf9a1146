"""Derive the table of characters that look like an ASCII letter, from Unicode's own data.

    pip install confusable-homoglyphs==3.3.1 && python scripts/derive_lookalikes.py

The sources are decompositions, character names, and the confusables of Unicode Technical Standard 39.
Characters that NFKC changes are left out, since the folding applies NFKC first.
"""

import json
import re
import string
import sys
import unicodedata
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

TARGET = Path(__file__).resolve().parents[1] / "src/unhorse/text/lookalikes.json"
NAMED = re.compile(r"(?:LATIN|REGIONAL INDICATOR) .*?\b([A-Z])(?: WITH .*| BAR)?$")
# People write these for Latin letters, but the standard has no entry for them, or leads to another letter.
BY_EYE = {"e": "єЄε", "n": "пηπ", "r": "гя", "u": "μ", "w": "шщω"}
CONFUSABLES = json.loads((files("confusable_homoglyphs") / "confusables.json").read_bytes())


def bare(text):
    marks = ("Mn", "Me", "Cf")
    return "".join(c for c in unicodedata.normalize("NFKD", text) if unicodedata.category(c) not in marks)


def by_name(text):
    """Return the letter that the text is, apart from marks, or that Unicode's name says that it is."""
    if len(base := bare(text)) != 1:
        return "m" if base == "rn" else None  # The standard's prototype of m is rn.
    if base.isascii():
        return base.lower() if base.isalpha() else None
    named = NAMED.search(unicodedata.name(base, ""))
    return named and named[1].lower()


def by_shape(character, *, ascii_only):
    """Return the letter of the character's prototype, or else of a character with the same prototype."""
    near = [bare(entry["c"]) for entry in CONFUSABLES.get(character, [])]
    further = [entry["c"] for other in near for entry in CONFUSABLES.get(other, [])]
    alike = [other for other in near + further if other.isascii() or not ascii_only]
    letter = next(filter(None, map(by_name, alike)), None)
    return "i" if letter == "l" and character.isupper() else letter  # The prototype of I is l.


def letter_of(character):
    """Go by the surest evidence. A small letter with no double of its own takes after its capital."""
    base = bare(character)
    forms = [form for form in (character, base, base.upper(), base.lower()) if len(form) == 1]
    shapes = (by_shape(form, ascii_only=only) for only in (True, False) for form in forms)
    by_eye = (letter for letter, characters in BY_EYE.items() if character in characters)
    return next(by_eye, None) or by_name(character) or next(filter(None, shapes), None)


def derive():
    table = defaultdict(set)
    for character in map(chr, range(128, sys.maxunicode + 1)):
        kind, is_wide = unicodedata.category(character), unicodedata.east_asian_width(character) == "W"
        if kind[0] not in "LNS" or kind == "Sc" or is_wide or not (letter := letter_of(character)):
            continue  # Currency signs and ideographs mean something in any language.
        folded = unicodedata.normalize("NFKC", character)
        if len(folded) == 1 and not folded.isascii():
            table[letter_of(folded) or letter].add(folded)
    return {letter: "".join(sorted(table[letter])) for letter in string.ascii_lowercase}


if __name__ == "__main__":
    TARGET.write_text(json.dumps(derive(), ensure_ascii=False, indent=0) + "\n", encoding="utf-8")
