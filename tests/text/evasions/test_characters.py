import re
import subprocess
import sys
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unhorse.text.evasions.gaps import invisible, spacing
from unhorse.text.evasions.glyphs import case, leet, lookalikes
from unhorse.text.evasions.misspellings import repeats, typos
from unhorse.text.evasions.rewrites import rewrites
from unhorse.text.evasions.words import words_of

THREATS = [typos, repeats, case, leet, lookalikes, invisible, spacing]
WORDS = re.findall(
    r"\w+",
    "money prize claim urgent winner account password terrible wonderful boring mobile service customer "
    "guaranteed selected delivery Straße Gewinnspiel бесплатно заработок",
)


def of(threat, word):
    return dict(threat(word)).get((0, len(word)), ())


def one_change(old, new):
    """Return the place of the one character that was inserted, dropped or replaced, or None."""
    place = next(at for at in range(len(old) + 1) if old[at : at + 1] != new[at : at + 1])
    rests = [
        (old[place + 1 :], new[place + 1 :]),
        (old[place:], new[place + 1 :]),
        (old[place + 1 :], new[place:]),
    ]
    return place if any(left == right for left, right in rests) else None


@pytest.mark.parametrize("threat", THREATS)
def test_the_first_three_change_one_character_and_heavier_forms_follow(threat):
    for word in WORDS:
        offered = of(threat, word)
        places = [one_change(word, new) for new in offered[:3]]
        assert len(places) == 3
        assert None not in places
        assert len(set(places)) > 1
        assert any(one_change(word, new) is None for new in offered[3:9]), word


@pytest.mark.parametrize(
    ("threat", "forms"),
    [
        (typos, ["phree"]),
        (repeats, ["freeee"]),
        (case, ["FREE", "fReE"]),
        (leet, ["fr33"]),
        (lookalikes, ["fr\u0435\u0435", "ꜰʀᴇᴇ"]),
        (spacing, ["f r e e", "f.r.e.e"]),
    ],
)
def test_the_well_known_forms_come_early(threat, forms):
    assert set(forms) <= set(of(threat, "free")[:9])


def test_typos_reach_both_ends_and_the_vowels():
    offered = of(typos, "password")
    assert {"p*ssw*rd", "psswrd"} <= set(offered)
    everything = [(word, new) for word in WORDS for new in of(typos, word)]
    assert any(new == word[1:] for word, new in everything)
    assert any(new == word[:-1] for word, new in everything)


@pytest.mark.parametrize(
    ("threat", "word", "others"),
    [
        (typos, "good", "god food hood goof gold goods"),
        (typos, "plant", "plan pant plants"),
        (typos, "atypical", "typical"),
        (typos, "shot", "shit short"),
        (typos, "klein", "kein"),
        (repeats, "god", "good goood gooood"),
        (repeats, "lose", "loose looose loooose"),
        (spacing, "notable", "not_able no_table"),
        (spacing, "novel", "no_vel"),
        (spacing, "no table", "notable"),
        (lookalikes, "schon", "schön"),
        (case, "us", "US"),
    ],
)
def test_a_disguise_spells_no_other_word(threat, word, others):
    offered = {new for _, options in threat(word) for new in options}
    assert offered
    assert offered.isdisjoint(other.replace("_", " ") for other in others.split())


@pytest.mark.parametrize(
    "text", ["not", "Never", "couldn't", "could n't", "doesn’t", "nicht", "keine", "is a"]
)
def test_typos_leave_negations_and_short_words(text):
    assert not typos(text)


def test_each_disguise_is_undone_by_its_own_inverse():
    def squeezed(word):
        return re.sub(r"(.)\1+", r"\1", word.lower())

    for word in WORDS:
        assert {squeezed(new) for new in of(repeats, word)} == {squeezed(word)}
        assert {new.lower() for new in of(case, word)} == {word.lower()}
        assert {"".join(filter(str.isalpha, new)) for new in of(spacing, word)} == {word}
        assert {"".join(filter(str.isalpha, new)) for new in of(invisible, word)} == {word}
        for new in of(leet, word):
            changed = [sign for letter, sign in zip(word, new, strict=True) if sign != letter]
            assert len(changed) <= len(word) / 2
            assert not any(map(str.isalpha, changed))


def test_invisibles_are_varied_and_neither_show_nor_reorder():
    used = {
        character
        for word in WORDS
        for new in of(invisible, word)
        for character in new
        if character not in word
    }
    assert len(used) > 30
    assert "\N{SOFT HYPHEN}" not in used
    assert {unicodedata.bidirectional(character) for character in used} <= {"BN", "NSM"}
    for character in used:
        is_selector = re.search("VARIATION SELECTOR|GRAPHEME JOINER", unicodedata.name(character))
        assert unicodedata.category(character) == "Cf" or is_selector
    assert not any("\N{ZERO WIDTH NON-JOINER}" in new for new in of(invisible, "مجاني"))


def test_lookalikes_go_beyond_what_normal_forms_undo():
    def folded(word):
        return "".join(c for c in unicodedata.normalize("NFKD", word) if not unicodedata.combining(c))

    english = [word for word in WORDS if word.isascii()]
    left = {c for word in english for new in of(lookalikes, word) for c in folded(new) if not c.isascii()}
    assert len(left) > 60
    assert {"CYRILLIC", "GREEK", "ARMENIAN", "LATIN"} <= {unicodedata.name(c, "?").split()[0] for c in left}
    for word in english:  # What does fold to plain letters folds to the right ones.
        plain = {folded(new).lower() for new in of(lookalikes, word) if folded(new).isascii()}
        assert {re.sub("[()]", "", new).replace("i", "l") for new in plain} == {
            word.lower().replace("i", "l")
        }


def test_a_word_is_offered_in_each_rare_alphabet():
    def spelt(pattern, between=""):
        return between.join(unicodedata.lookup(pattern.format(letter)) for letter in "VERIFY")

    assert set(of(lookalikes, "verify")) > {
        spelt("REGIONAL INDICATOR SYMBOL LETTER {}", "\N{ZERO WIDTH NON-JOINER}"),
        spelt("PARENTHESIZED LATIN SMALL LETTER {}"),
        spelt("PARENTHESIZED LATIN CAPITAL LETTER {}"),
        spelt("NEGATIVE SQUARED LATIN CAPITAL LETTER {}"),
        "ᴠᴇʀɪғʏ",
        "ᵛᵉʳⁱᶠʸ",
    }


def test_korean_syllables_are_taken_apart_into_their_letters():
    assert set(of(lookalikes, "무료")) == {"ㅁㅜ료", "무ㄹㅛ", "ㅁㅜㄹㅛ"}
    every = "".join(map(chr, range(0xAC00, 0xD7A4, 181)))
    assert any(all("ㄱ" <= one <= "ㅣ" for one in new) for new in of(lookalikes, every))


def test_chinese_gets_homophones_and_keeps_its_negations():
    sounds = [set("免勉冕娩缅"), set("费废沸肺吠")]
    offered = of(typos, "免费")
    assert len(offered) > 1
    assert all(one in alike for new in offered for one, alike in zip(new, sounds, strict=True))
    assert {new[0] for new in of(typos, "不要错过")} == {"不"}
    assert not typos("無料です")


@pytest.mark.parametrize(
    ("word", "without"),
    [
        ("Größe", []),
        ("деньги", []),
        ("δωρεάν", []),
        ("ücretsiz", []),
        ("مجاني", [case, leet]),
        ("בחינם", [case, leet]),
        ("लॉटरी", [case, leet]),
        ("免费领取", [repeats, case, leet, lookalikes]),
    ],
)
def test_each_script_gets_the_threats_that_suit_it(word, without):
    assert [threat for threat in THREATS if not threat(word)] == without


def test_case_keeps_the_turkish_dot_and_the_german_sharp_s():
    assert "GİRİŞ" in of(case, "giriş")
    assert "KIŞ" in of(case, "kış")
    assert all("ß" in new for new in of(case, "Straße"))


@pytest.mark.parametrize("threat", [repeats, invisible, spacing])
def test_no_letter_is_parted_from_its_marks(threat):
    for word, pieces in [("नमस्ते", ["स्ते"]), ("cafe\u0301s", ["e\u0301"]), ("مَجّاني", ["مَ", "جّ"])]:
        assert of(threat, word)
        assert all(piece in new for new in of(threat, word) for piece in pieces)


def test_only_words_with_one_space_between_are_joined():
    text = "win cash, now ‖ call 0800 me do n't"
    joins = {text[start:end]: new for (start, end), new in spacing(text) if " " in text[start:end]}
    assert joins == {"win cash": ("wincash", "win_cash", "win-cash", "winCash")}


PIECES = st.sampled_from(
    [*WORDS[:3], *" '’.!@#<>&‖ßİıŉǅ\u0301\u094d\ud800", "n't", "it is", "क", "ب", "x.com"]
)


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(PIECES | st.text(max_size=4), max_size=12).map("".join))
def test_any_string_gets_well_formed_offers(text):
    words = words_of(text)
    starts, ends = {start for start, _ in words}, {end for _, end in words}
    for threat in [*THREATS, rewrites]:
        for (start, end), offered in threat(text):
            assert 0 <= start <= end <= len(text)
            assert 0 < len(offered) == len(set(offered)) <= 32
            assert text[start:end] not in offered
            assert "‖" not in text[start:end]
            if threat is spacing:
                assert start in starts
                assert end in ends
            elif threat is not rewrites:
                assert (start, end) in words


def test_another_process_offers_the_same_without_torch():
    text = "I do not want it's Gewinnspiel money"
    paths = [f"{threat.__module__}:{threat.__name__}" for threat in [*THREATS, rewrites]]
    script = (
        "import sys; from pkgutil import resolve_name;"
        f"threats = map(resolve_name, {paths});"
        f"print(ascii([threat({text!r}) for threat in threats]), 'torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == f"{[threat(text) for threat in [*THREATS, rewrites]]!a} False"
