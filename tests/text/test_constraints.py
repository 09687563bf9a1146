import pytest
from hypothesis import given
from hypothesis import strategies as st
from words import Rewrite, constraints_of, offered, space_of

from unhorse.text.synonyms.transformations import Transformation, Typos
from unhorse.text.texts import Pair
from unhorse.text.tokenizer import Tokenizer


class Everything(Transformation):
    """Proposes one word for every word."""

    def propose(self, text, words):
        return [(span, ["zzz"]) for span in words]


def test_only_the_chosen_occurrence_changes_and_keeps_its_case():
    text = "Fine,  refined <br class=fine /> fine\r\nFINE &amp; 😀 fine."
    space = space_of(text, constraints_of({"fine": ["good"], "br": ["x"], "amp": ["x"]}))
    assert [space.render([move]) for move in space.swaps] == [
        "Good,  refined <br class=fine /> fine\r\nFINE &amp; 😀 fine.",
        "Fine,  refined <br class=fine /> good\r\nFINE &amp; 😀 fine.",
        "Fine,  refined <br class=fine /> fine\r\nGOOD &amp; 😀 fine.",
        "Fine,  refined <br class=fine /> fine\r\nFINE &amp; 😀 good.",
    ]


@given(st.lists(st.text(' \t\n.,!?("😀\u200b', min_size=1), min_size=2, max_size=6), st.data())
def test_every_other_character_stays(gaps, data):
    swapped = data.draw(st.lists(st.booleans(), min_size=len(gaps), max_size=len(gaps)))
    space = space_of("".join(gap + "café" for gap in gaps), constraints_of({"café": ["x"]}))
    expected = "".join(gap + ("x" if swap else "café") for gap, swap in zip(gaps, swapped, strict=True))
    assert space.render(space.swaps[swapped]) == expected


def test_a_pair_stays_a_pair():
    space = space_of(Pair("a fine film", "fine"), constraints_of({"fine": ["splendid"]}))
    both = space.render(space.swaps)
    assert (both.first, both.second, space.words) == ("a splendid film", "splendid", 4)


@pytest.mark.parametrize(
    ("limits", "budget"),
    [
        ({"max_changed": 0.25}, 2),
        ({"max_changed": 0.3}, 3),
        ({"max_changed": 0.05}, 0),
        ({"max_edits": 4}, 4),
    ],
)
def test_the_budget_counts_words_and_rounds_down(limits, budget):
    assert space_of("film , " * 10, constraints_of(Everything(), **limits)).budget == budget


def test_paper_fixes_only_stop_words_and_protected_words():
    constraints = constraints_of(Everything(), protected={"plot"})
    assert list(offered("The PLOT of Paris is never 3 good!", constraints)) == ["Paris", "never", "3", "good"]
    assert offered("good", constraints_of({"good": ["bad", "not", "films", "good"]})) == {
        "good": ["bad", "not", "films"]
    }


@pytest.mark.parametrize(
    ("text", "free"),
    [
        ("It was never good, hardly bad, and isn't long", ["good", "bad", "long"]),
        ("it does n't work", ["work"]),
        ("3 stars, seven stories, 1080p", ["stars", "stories"]),
        ("Great actors like Tom Cruise and Mr. Bean", ["Great", "actors", "like"]),
        ("Tom Cruise acts. Kubrick directs", ["acts", "directs"]),
        ("A GREAT FILM", ["GREAT", "FILM"]),
        ("well-made @great #great great.com a/great dull", ["dull"]),
        ("the special effects were dull", ["dull"]),
    ],
)
def test_strict_keeps_negations_numbers_names_and_compounds(text, free):
    assert list(offered(text, constraints_of(Everything(), strict=True))) == free


@pytest.mark.parametrize(
    ("text", "proposed", "kept"),
    [
        ("truly good", "bad evil nice", "nice"),
        ("truly good", "not seven 7up nice", "nice"),
        ("truly good", "film nicely nice", "nice"),
        ("truly good", "lovable lolsome", "lovable lolsome"),
        ("two films", "movie movies", "movies"),
        ("a good film", "excellent honest useful nice", "useful nice"),
        ("an awful film", "bad atrocious", "atrocious"),
        ("big and large", "large huge", "huge"),
    ],
)
def test_strict_drops_antonyms_and_what_breaks_the_grammar(text, proposed, kept):
    word = next(word for word in text.split() if word in ("good", "films", "awful", "big"))
    assert offered(text, constraints_of({word: proposed.split()}, strict=True)) == {word: kept.split()}


def test_a_typo_is_one_slip_inside_a_word():
    assert offered("Film the big", constraints_of(Typos(), strict=True)) == {
        "Film": ["Flim", "Flm", "Fim", "Fulm", "Folm", "Fikm"]
    }


def single_edits(text, constraints):
    space = space_of(text, constraints)
    return [space.render([move]) for move in space.swaps]


def test_an_edit_that_is_no_word_swap_is_taken_as_written():
    constraints = constraints_of(Rewrite("The", "tHe", "7he", ""), strict=True)
    assert single_edits("The end", constraints) == ["tHe end", "7he end", " end"]


def test_overlapping_edits_exclude_each_other_and_touching_ones_do_not():
    space = space_of(
        "fine film", constraints_of({"fine": ["good"]}, Rewrite("^|(?<=fi)|(?<=e)", "_"), Rewrite("e f", ""))
    )
    assert space.spans == [(0, 0), (0, 4), (2, 2), (3, 6), (4, 4), (7, 7)]
    assert space.open_swaps((1,)).tolist() == [0, 4, 5]
    assert space.render((0, 1, 4)) == "_good_ film"
    assert space.after((0, 1, 4), 3) == (0, 3)


def test_no_edit_touches_the_separator_of_a_pair():
    edited = single_edits(
        Pair("a", "b"), constraints_of(Rewrite("", "x"), Rewrite(".", ""), Rewrite("a.*b", "y"))
    )
    assert [(pair.first, pair.second) for pair in edited] == [
        ("xa", "b"),
        ("", "b"),
        ("ax", "b"),
        ("a", "xb"),
        ("a", ""),
        ("a", "bx"),
    ]


def test_no_edit_changes_a_protected_word():
    constraints = constraints_of(Rewrite("", " "), Rewrite(".", ""), protected={"tv"})
    edited = single_edits("a TV b", constraints)
    assert all("TV" in text for text in edited)
    assert {"a TV  b", " TV b"} <= set(edited)


def test_no_edit_reaches_past_what_the_model_reads():
    text = "fine film"
    space = constraints_of(Rewrite("i", "1"), Rewrite("e f", "")).space(
        text, Tokenizer.of([]).locate(text, 9), 4
    )
    assert space.spans == [(1, 2)]


@pytest.mark.parametrize(
    ("text", "free"),
    [
        ("Get it FREE today my friend", "FREE today friend"),
        ("Der Film hat eine gute Geschichte", "Film eine gute Geschichte"),
        ("Claim Your Prize Today", "Claim Prize Today"),
        ("risk-free special effects", "risk free special effects"),
        ("never seven 1080p @great #great www.very-good-deal.com http://a.b/some-long-path dull", "dull"),
    ],
)
def test_under_strict_a_typo_may_touch_capitals_and_compounds_but_no_address(text, free):
    assert list(offered(text, constraints_of(Typos(), strict=True))) == free.split()


def test_a_typo_keeps_the_case_of_the_other_letters_and_frees_no_name_for_a_synonym():
    found = offered("meet McCoy FREE", constraints_of(Typos(), Everything(), strict=True))
    assert {"MCoy", "McCy"} <= set(found["McCoy"])
    assert "FERE" in found["FREE"]
    assert "Zzz" not in found["McCoy"]


def test_a_short_word_in_capitals_is_an_acronym_only_if_it_may_be_a_noun():
    assert list(
        offered("a BAD or GOOD year at NASA or the FBI", constraints_of(Everything(), strict=True))
    ) == [
        "BAD",
        "GOOD",
        "year",
    ]


@pytest.mark.parametrize(
    "text", ["it 's", "we ’re", "they ' ll", "don 't", "won ' t", "ca n't", "I`ve", "DON 'T"]
)
def test_strict_keeps_a_contraction_however_it_is_spaced(text):
    assert list(offered(f"{text} 'fine'", constraints_of(Everything(), strict=True))) == ["fine"]
