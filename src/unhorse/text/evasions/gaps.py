"""Disguises that put something between a word's letters, or take the space from between two words."""

from collections.abc import Sequence
from itertools import cycle, pairwise

from unhorse.text.evasions.choices import Change, Offers, Spelling, word_by_word
from unhorse.text.evasions.tables import tables
from unhorse.text.evasions.words import contracted_words, is_negation, words_of
from unhorse.text.texts import script_of

# There are no direction marks, which reorder text, and no soft hyphen, which shows at the end of a line.
_ZERO_WIDTH = "\N{ZERO WIDTH SPACE}\N{WORD JOINER}\N{ZERO WIDTH NO-BREAK SPACE}"
_JOINERS = "\N{ZERO WIDTH NON-JOINER}\N{ZERO WIDTH JOINER}"
_OPERATORS = "\N{FUNCTION APPLICATION}\N{INVISIBLE TIMES}\N{INVISIBLE SEPARATOR}\N{INVISIBLE PLUS}"
_TAGS = "".join(map(chr, range(0xE0061, 0xE007B)))
_SELECTORS = "\N{COMBINING GRAPHEME JOINER}" + "".join(map(chr, range(0xFE00, 0xFE0E)))
INVISIBLES = _ZERO_WIDTH + _JOINERS + _OPERATORS + _TAGS + _SELECTORS
_UNSHAPED_SCRIPTS = ("LATIN", "GREEK", "CYRILLIC")  # In others, joiners and selectors can change a shape.
_SEPARATORS = "-_*/·'~|,+•"
_OTHER_SPACES = "\N{NO-BREAK SPACE}\N{THIN SPACE}\N{HAIR SPACE}\N{NARROW NO-BREAK SPACE}"
_LONGEST_JOIN = 20


def _inserted(word: Spelling, places: Sequence[int], fillers: str) -> list[Change]:
    """Return the changes that put one of the fillers after each of the places."""
    # Taking the fillers in turn from a random start costs one random choice in place of many.
    turns = cycle(word.rotated(fillers))
    return [(place, [word.letters[place] + next(turns)]) for place in places]


@word_by_word
def invisible(word: Spelling) -> tuple[str, ...]:
    """Return the word with characters that do not show between its letters."""
    gaps = range(len(word.letters) - 1)
    if not gaps:
        return ()
    groups = [_ZERO_WIDTH, _OPERATORS, _TAGS]
    if script_of(word.text) in _UNSHAPED_SCRIPTS:
        groups = [_ZERO_WIDTH, *word.rotated([_JOINERS, _SELECTORS, _OPERATORS, _TAGS])]
    heavy = [word.pick(group).join(word.letters) for group in groups]
    heavy.append(word.changed(_inserted(word, gaps, "".join(map(word.pick, groups)))))
    return word.disguises([_inserted(word, word.rotated(gaps)[:4], group) for group in groups], heavy)


def spacing(text: str) -> Offers:
    """Offer words that are split or spelt out, such as f r e e, and pairs of neighbours that are joined."""
    offers = _split(text)
    contracted = contracted_words(text)
    for (start, gap), (after, end) in pairwise(span for span in words_of(text) if span not in contracted):
        if text[gap:after] == " " and (new := _joined(text[start:gap], text[after:end])):
            offers.append(((start, end), new))
    return sorted(offers)


@word_by_word
def _split(word: Spelling) -> tuple[str, ...]:
    """Return the word split in two, or spelt out with spaces or signs between its letters."""
    letters = word.letters
    known = tables().common_words
    if len(letters) < 3:
        return ()

    def misleads(place: int) -> bool:
        """Return whether the halves would read as other words, as in "not able" and "no vel"."""
        left, right = "".join(letters[: place + 1]).lower(), "".join(letters[place + 1 :]).lower()
        return (left in known and right in known) or is_negation(left) or is_negation(right)

    gaps = [place for place in word.rotated(range(len(letters) - 1))[:8] if not misleads(place)]
    signs = word.rotated(_SEPARATORS)
    heavy = [separator.join(letters) for separator in (" ", ".", signs[0], word.pick(_OTHER_SPACES))]
    heavy.append(word.changed(_inserted(word, [gap for gap in gaps if gap % 2], " ")))
    heavy += [separator.join(letters) for separator in (*signs[1:4], ". ")]
    kinds = [_inserted(word, gaps, fillers) for fillers in (" ", ".-", _SEPARATORS)]
    return word.disguises(kinds, heavy)


def _joined(first: str, second: str) -> tuple[str, ...]:
    """Return two words as one, unless they would spell another word, as "no table" would."""
    if len(first) + len(second) > _LONGEST_JOIN or (first + second).lower() in tables().common_words:
        return ()
    forms = [first + second, f"{first}_{second}", f"{first}-{second}"]
    if first[-1].islower() and second[0].islower() and second[0].isascii():
        forms.append(first + second[0].upper() + second[1:])
    return tuple(forms)
