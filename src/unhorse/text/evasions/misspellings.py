"""Disguises that change a word's spelling: typos and repeated letters."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain

from unhorse.text.evasions.choices import Change, Offers, Spelling, word_by_word
from unhorse.text.evasions.tables import tables
from unhorse.text.evasions.words import contracted_words, is_alphabetic, is_negation, is_vowel
from unhorse.text.synonyms.english import word_set
from unhorse.text.texts import cased_like

_KEY_ROWS = word_set(
    "qwertyuiop asdfghjkl zxcvbnm йцукенгшщзхъ фывапролджэ ячсмитьбю ερτυθιοπ ασδφγηξκλ ζχψωβνμ קראטו "
    "שדגכעיחל זסבהנמצת ضصثقفغعهخحج شسيبلاتنمكط"
)
_BESIDE = {key: row[max(0, i - 1) : i] + row[i + 1 : i + 2] for row in _KEY_ROWS for i, key in enumerate(row)}
_BESIDE |= {key.upper(): others.upper() for key, others in _BESIDE.items()}


def _rules(text: str) -> list[tuple[re.Pattern[str], str]]:
    return [(re.compile(old), new) for old, _, new in (rule.partition(">") for rule in text.split())]


def _spellings(text: str) -> dict[str, list[str]]:
    return {word: others.split("/") for word, _, others in (entry.partition(">") for entry in text.split())}


# A rule is a pattern, ">", and what sounds the same.
_SOUNDS = _rules(
    r"ph>f ck>k ck>kk (?<!c)c(?=[aoulr])>k qu>kw (?<=[aeiou])x>ks ^f(?=[aeiour])>ph "
    r"ß>ss ä>ae ö>oe ü>ue (?<=\w)tz>z"
)
_ENGLISH_SOUNDS = _SOUNDS + _rules(
    r"ight>ite (?<!s)tion>shun ee>ea ea(?=[kmlpt])>ee oo(?=[dlmnt])>u (?<=\w\w\w)ing$>in (?<=\w\w\w)er$>ur "
    r"(?<=\w\w[^aeiou])y$>ie (?<=\w\w[^aeiou])y$>i (?<=\w[^siu])s$>z (?<=[aeiou])s(?=e)>z ^wh(?!o)>w "
    r"^wr>r ^kn>n c(?=[ei][^aeou])>s ous$>us ture>cher (?<=[^aeiou])i(?=[^aeiou]e)>y cks$>x"
)
_OTHER_SOUNDS = _SOUNDS + _rules(
    r"sch>sh ei>ai (?<=\w)ie>ih eu>oi ^v(?=[eo])>f ç>c ş>sh ğ>g (?<=\w)о(?=\w\w)>а (?<=\w)е(?=\w\w)>и "
    r"ть?ся$>ца (?<=[жш])и>ы ё>е ω>ο ώ>ό η>ι ή>ί αι>ε ει>ι [أإآ]>ا ة$>ه "
    r"ी>ि ू>ु श>स"
)
_TEXTING = _spellings(
    "you>u/yu your>ur/yer are>r the>teh/tha this>dis that>dat they>dey what>wat/wut was>wuz love>luv "
    "please>plz/pls thanks>thx/thanx because>cuz/coz people>ppl text>txt message>msg tonight>tonite "
    "through>thru though>tho enough>enuf money>munny/monee girl>gurl boy>boi good>gud with>wiv/wif "
    "have>hav give>giv laugh>laff tough>tuff said>sed says>sez school>skool cool>kewl stupid>stoopid "
    "really>rly/rilly sorry>sry"
)
_JOINS_NO_NEXT_LETTER = "اأإآدذرزژوؤةءى"
_CHINESE = re.compile("[\u4e00-\u9fff]+")  # A run with kana in it is Japanese, and has other sounds.
_MOST_SLIPS = 12
_TATWEEL = "\N{ARABIC TATWEEL}"


def _is_no_word(new: str) -> bool:
    return new.lower() not in tables().common_words and not is_negation(new)


def _by_sound(text: str) -> Iterator[str]:
    lower = text.lower()
    if cased_like(text, lower) != text:
        return
    yield from (cased_like(text, new) for new in _TEXTING.get(lower, ()))
    if len(text) > 3:
        for pattern, sound in _ENGLISH_SOUNDS if lower in tables().common_words else _OTHER_SOUNDS:
            if match := pattern.search(lower):
                yield cased_like(text, lower[: match.start()] + sound + lower[match.end() :])


def _swapped(letters: Sequence[str], place: int) -> str:
    return "".join([*letters[:place], letters[place + 1], letters[place], *letters[place + 2 :]])


def slips(word: str) -> list[str]:
    """Return the typos that leave one word with the same first and last letter, as a substitute must be."""
    inside = range(1, len(word) - 1) if len(word) > 3 else range(0)
    forms = [
        *(_swapped(word, place) for place in inside[:-1]),
        *(word[:at] + word[at + 1 :] for at in inside),
        *(word[:at] + key + word[at + 1 :] for at in inside for key in _BESIDE.get(word[at].lower(), "")),
    ]
    step = math.ceil(len(forms) / _MOST_SLIPS)
    return forms[::step] if forms else []


def typos(text: str) -> Offers:
    """Offer words with typos. Negations and contractions stay as they are."""
    contracted = contracted_words(text)
    return [offer for offer in _mistyped(text) if offer[0] not in contracted]


def _with_homophones(word: Spelling) -> tuple[str, ...]:
    """Return a run of Chinese with one character, or every third, replaced by one that sounds the same."""
    alike = tables().homophones
    changes: list[Change] = [(at, alike[one]) for at, one in enumerate(word.letters) if one in alike]
    return word.disguises([changes], [word.changed(changes[first::3]) for first in range(3)])


@word_by_word
def _mistyped(word: Spelling) -> tuple[str, ...]:
    """Return slips, dropped or starred vowels, and spellings by sound. A shorter word gets milder ones."""
    letters, size = word.letters, len(word.letters)
    if size > 1 and not word.text.isascii() and _CHINESE.fullmatch(word.text):
        return _with_homophones(word)
    if size < 3 or is_negation(word.text) or not is_alphabetic(word.text):
        return ()
    keys = [(place, _BESIDE[letter]) for place, letter in enumerate(letters) if letter in _BESIDE]
    added: list[Change] = [
        (place, [letters[place] + (key if word.text.isupper() else key.lower()) for key in beside])
        for place, beside in keys
        if size > 3 or place == size - 1
    ]
    if size == 3:
        return word.disguises([added], _by_sound(word.text), _is_no_word)

    # A reader leans most on the first letter and then on the last, so only longer words may lose them.
    places = range(0 if size > 5 else 1, size if size > 4 else size - 1)
    vowels = [place for place in range(1, size - 1) if is_vowel(letters[place])]
    starred: list[Change] = [(place, "*") for place in vowels]
    dropped: list[Change] = [(place, [""]) for place in (places if size > 4 else vowels)]
    missed: list[Change] = [(place, beside) for place, beside in keys if place in places]
    first_swapped = 0 if size > 5 and not word.text.istitle() else 1
    swaps = [_swapped(letters, place) for place in word.rotated(range(first_swapped, size - 1))]
    heavy = [word.changed(starred[: size // 2])]
    if size - len(vowels) >= 4:
        heavy.append(word.changed((place, [""]) for place in vowels))
    sounds = list(_by_sound(word.text))
    kinds = word.rotated([dropped, starred, missed, added])
    return word.disguises(kinds, chain(heavy, sounds[:2], swaps[:2], sounds[2:], swaps[2:6]), _is_no_word)


@word_by_word
def repeats(word: Spelling) -> tuple[str, ...]:
    """Return the word with letters doubled or drawn out, and Arabic words stretched."""
    letters, last = word.letters, len(word.letters) - 1
    if not last or not is_alphabetic(word.text):
        return ()

    def longer(place: int, extra: int) -> Change:
        letter = letters[place]
        is_initial = not place and word.text.istitle() and len(letter.lower()) == len(letter)
        return place, [letter + (letter.lower() if is_initial else letter) * extra]

    # Where doubling spells another word, as from "god" or "lose", so would drawing the letter out.
    places = [
        place
        for place in range(last + 1)
        if (place == last or (last > 1 and letters[place] != letters[place + 1]))
        and len(letters[place]) < 3  # An Indic conjunct is a whole syllable.
        and _is_no_word(word.changed([longer(place, 1)]))
    ]
    if not places:
        return ()
    vowels = [place for place in places if is_vowel(letters[place])]
    consonants = [place for place in places if place not in vowels]
    stretched: list[Change] = [
        (place, [letter + _TATWEEL])
        for place, letter in enumerate(letters[:-1])
        if "ب" <= letter[0] <= "ي" and letter[0] not in _JOINS_NO_NEXT_LETTER
    ]
    stressed = word.pick([place for place in vowels if place] or places[-1:])
    heavy = [
        word.changed([longer(stressed, 3)]),
        word.changed(stretched or (longer(place, 2) for place in vowels[:3])),
        word.changed([longer(places[-1], 4)]),
        word.changed(longer(place, 1) for place in (places if last > 2 else ())),
        word.changed([longer(stressed, 2), longer(places[-1], 2)]),
        word.changed([longer(stressed, 6)]),
        *(
            word.changed([longer(place, word.pick((2, 3)) if place in vowels else 2)])
            for place in word.rotated(places)[:6]
        ),
    ]
    kinds = [vowels, [place for place in consonants if place < last], [last] if last in consonants else []]
    return word.disguises([stretched, *([longer(place, 1) for place in kind] for kind in kinds)], heavy)
