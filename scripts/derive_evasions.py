"""Derive the tables of look-alike letters, English spellings and Chinese homophones that the evasions use.

    python scripts/derive_evasions.py [/usr/share]

It needs PyPI's confusable-homoglyphs, which packages Unicode's confusables.txt, fonttools and pypinyin, and
Debian's scowl and fonts-dejavu-core. The lists of letters and words in this file are model-reviewed.
"""

import gzip
import json
import re
import string
import sys
import unicodedata
from collections import defaultdict
from importlib.resources import files
from pathlib import Path

from fontTools.ttLib import TTFont
from pypinyin import pinyin

TARGET = Path(__file__).resolve().parents[1] / "src/unhorse/text/evasions/tables.json.gz"
CYRILLIC = "абвгдеёжзийклмнопрстуфхцчшщъыьэюяіјѕ"
GREEK = "αβγδεζηθικλμνξοπρστυφχψω"
LETTERS = string.ascii_letters + CYRILLIC + CYRILLIC.upper() + GREEK + GREEK.upper()

# Unicode calls these confusable, but they make a reader stop, or few phones can draw them.
HARD_TO_READ = "ƄᑲᖯᑯẝքƍꙇӏƖǀռᴑσգզᴦƽɯѡաᕁᕽɣყƷƦϺͿꜱʚꞓƃƂᴙƅɞꙅᴈᴎɜͷͶꙍẟᕷծꝊƟʍѝЍ"
# These read at once, but do not pass for the letter itself.
TOLD_APART = "ɑαЬᴄҽցհıɪɩιոᴏρгᴜʋυսᴠνѵᴡʏγүᴢᗞϜԌᕼᒍᒪᑭՏՍᑌѴᐯУҮĸᴋπᴨᴛτткκƞɛєԑʙᴫᴍʜɸφфᒥȜӠɅᐱՓßθΘӨѲпѱᐃƩѰ"
TWIN_SCRIPTS = ("LATIN", "GREEK", "CYRILLIC", "ARMENIAN", "CANADIAN")
# Evaders also write these, which Unicode does not list because a careful reader can tell them apart.
NEAR_TWINS = {
    "b": "ь", "c": "ϲς", "e": "εєɛ", "f": "ƒ", "h": "ћ", "k": "κк", "l": "ℓ", "m": "м", "n": "ηп",
    "t": "τт", "u": "μ", "w": "ωш", "x": "χ", "E": "Є", "к": "kκ", "и": "u", "п": "n", "т": "τ",
    "κ": "k", "η": "n", "τ": "t", "χ": "x", "ω": "w", "ε": "є", "ß": "β",
    "ي": "ی", "ی": "ي", "ك": "ک", "ک": "ك", "ه": "ھ",
}  # fmt: skip
ACCENTS = "ACUTE|GRAVE|CIRCUMFLEX|TILDE|DIAERESIS|MACRON|BREVE|CARON|CEDILLA|OGONEK|STROKE|TONOS"
ACCENTED = re.compile(rf"(.+) WITH (?:{ACCENTS}|DOT ABOVE|DOT BELOW|RING ABOVE|LINE BELOW)")
OTHER_LETTERS = "äöüÄÖÜѓќЃЌ"  # In their languages these tell common words apart, as in schon and schön.
# Each pattern names an alphabet's letters. Fraktur and thin script are left out as slow to read.
MATHEMATICAL = (
    "BOLD", "ITALIC", "BOLD ITALIC", "BOLD SCRIPT", "DOUBLE-STRUCK", "SANS-SERIF", "SANS-SERIF BOLD",
    "SANS-SERIF ITALIC", "SANS-SERIF BOLD ITALIC", "MONOSPACE",
)  # fmt: skip
ALPHABETS = {
    **{style.lower(): (f"MATHEMATICAL {style} {{0}} {{1}}",) for style in MATHEMATICAL},
    "double-struck": ("MATHEMATICAL DOUBLE-STRUCK {0} {1}", "DOUBLE-STRUCK {0} {1}"),
    "fullwidth": ("FULLWIDTH LATIN {0} LETTER {1}",),
    "circled": ("CIRCLED LATIN {0} LETTER {1}",),
    "negative circled": ("NEGATIVE CIRCLED LATIN CAPITAL LETTER {1}",),
    "squared": ("SQUARED LATIN CAPITAL LETTER {1}",),
    "small capitals": ("LATIN LETTER SMALL CAPITAL {1}",),
}
# No normal form gives these back as plain letters. Each is where its A stands among the code points.
RARE_ALPHABETS = {
    "flags": 0x1F1E6,
    "parenthesised": 0x249C,
    "negative squared": 0x1F170,
    "parenthesised capitals": 0x1F110,
    "outlined": 0x1CCD6,
}
TYPED_SMALL_CAPITALS = "ᴀʙᴄᴅᴇғɢʜɪᴊᴋʟᴍɴᴏᴘǫʀsᴛᴜᴠᴡxʏᴢ"  # Online converters borrow letters for F and Q.
SUPERSCRIPTS = "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖqʳˢᵗᵘᵛʷˣʸᶻ"
CHINESE_NEGATIONS = "不没无非别未勿莫否"

SIZE = 50  # This is SCOWL's size for an ordinary spelling checker. A larger one has rarer words.
TO_BRITISH = (
    ("or", "our"), ("iz", "is"), ("yz", "ys"), ("er", "re"), ("ered", "red"), ("ering", "ring"), ("l", "ll"),
    ("ll", "l"), ("nse", "nce"), ("e", "ae"), ("og", "ogue"), ("ay", "ey"), ("ol", "oul"),
    ("sk", "sc"), ("z", "s"), ("elry", "ellery"), ("num", "nium"), ("paj", "pyj"), ("mus", "mous"),
)  # fmt: skip


def twins(letter, confusables, drawn):
    """The letters that look like this one, and that no normal form turns back into it."""
    near = [entry["c"] for entry in confusables.get(letter, ())]
    if not letter.isascii():  # The file links each letter to one prototype, and that to all the others.
        near += [entry["c"] for other in near for entry in confusables.get(other, ())]
    found = [
        other
        for other in near
        if len(other) == 1
        and other != letter
        and other.isalpha()
        and other in drawn
        and other not in HARD_TO_READ
        and unicodedata.name(other).startswith(TWIN_SCRIPTS)
        and unicodedata.normalize("NFKC", other) == other
    ]
    return "".join(dict.fromkeys(found)) if letter != "σ" else ""  # A Greek reader sees no o in it.


def accented(drawn):
    table = {}
    for other in sorted(drawn - set(OTHER_LETTERS)):
        match = ACCENTED.fullmatch(unicodedata.name(other, ""))
        if match and (letter := named(match[1])) and letter in LETTERS:
            table[letter] = table.get(letter, "") + other
    return table


def named(name):
    try:
        return unicodedata.lookup(name)
    except KeyError:
        return ""


def alphabet(patterns):
    table = {}
    for letter in string.ascii_letters + GREEK + GREEK.upper():
        _, size, _, name = unicodedata.name(letter).split()
        if other := next(filter(None, (named(pattern.format(size, name)) for pattern in patterns)), ""):
            table[letter] = other
    return table


def rare_alphabets():
    runs = {name: [chr(first + at) for at in range(26)] for name, first in RARE_ALPHABETS.items()}
    runs |= {"typed small capitals": TYPED_SMALL_CAPITALS, "superscripts": SUPERSCRIPTS}
    return {name: dict(zip(string.ascii_letters, [*run, *run], strict=True)) for name, run in runs.items()}


def homophones():
    """Group the 3,755 common characters of GB 2312 by their usual reading, with its tone."""
    cells = [bytes([row, cell]) for row in range(0xB0, 0xD8) for cell in range(0xA1, 0xFF)][:3755]
    groups = defaultdict(str)
    for character in b"".join(cells).decode("gb2312"):
        if character not in CHINESE_NEGATIONS:
            groups[pinyin(character)[0][0]] += character
    return [group for group in groups.values() if len(group) > 1]


def scowl(share, kind):
    paths = [path for path in (share / "dict/scowl").glob(f"{kind}-words.*") if int(path.suffix[1:]) <= SIZE]
    words = {word for path in paths for word in path.read_text(encoding="utf-8").split()}
    return {word for word in words if re.fullmatch("a|[a-z]{2,}", word)}


def spellings(american, british):
    """American -> British. SCOWL lists apart the words that both use, such as check, tire and meter."""
    pairs = {}
    for word in sorted(american - british):
        found = {
            word[: match.start()] + new + word[match.end() :]
            for old, new in TO_BRITISH
            for match in re.finditer(old, word)
        } & (british - american)
        if len(found) == 1 and len(word) > 3:
            pairs[word] = found.pop()
    return pairs


def derive(share):
    confusables = json.loads((files("confusable_homoglyphs") / "confusables.json").read_bytes())
    drawn = set(map(chr, TTFont(share / "fonts/truetype/dejavu/DejaVuSans.ttf").getBestCmap()))
    found = {letter: twins(letter, confusables, drawn) for letter in LETTERS}
    same = {letter: "".join(c for c in others if c not in TOLD_APART) for letter, others in found.items()}
    same["I"] += "ΙІ"  # Unicode files these under l.
    near = {
        letter: "".join(c for c in found.get(letter, "") if c in TOLD_APART) + NEAR_TWINS.get(letter, "")
        for letter in [*LETTERS, *NEAR_TWINS]
    }
    alphabets = {name: alphabet(patterns) for name, patterns in ALPHABETS.items()}
    alphabets["italic"]["h"] = unicodedata.lookup("PLANCK CONSTANT")
    alphabets["small capitals"] = {
        old: new for old, new in alphabets["small capitals"].items() if new in drawn
    }
    common = set().union(*(scowl(share, kind) for kind in ("english", "american", "british")))
    return {
        "notice": "Derived from Unicode's data, SCOWL and pypinyin. See NOTICE, beside this file.",
        "twins": {letter: others for letter, others in same.items() if others},
        "near_twins": {letter: others for letter, others in near.items() if others},
        "accented": accented(drawn),
        "alphabets": alphabets,
        "rare_alphabets": rare_alphabets(),
        "homophones": homophones(),
        "common_words": sorted(common),
        "british": spellings(scowl(share, "american"), scowl(share, "british")),
    }


if __name__ == "__main__":
    tables = derive(Path(sys.argv[1] if len(sys.argv) > 1 else "/usr/share"))
    TARGET.write_bytes(gzip.compress(json.dumps(tables, ensure_ascii=False).encode(), mtime=0))
