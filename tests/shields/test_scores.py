"""What a shield scores, whatever the text."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shielded import HARMFUL, HARMLESS, INSULT, PRIZE, chance, keyword_model, tagged

import unhorse
from unhorse.shields.reader import LONGEST_TEXT
from unhorse.shields.words import ASCII_WORD, WORD
from unhorse.text.texts import well_formed

PIECES = [
    *["idiot", "prize", "claim", "won", "lunch", "the", *"aid10$@*_.-<>éо"],
    *["**", "||", "<b>", "</b>", "<!--", "-->", "&amp;", "&#105;", "%69"],
    *[
        " ",
        " ",
        " ",
        "\n",
        "\u200b",
        "\u202e",
        "\u202c",
        "\u2066",
        "\u2069",
        "\u0301",
        "\ud83c",
        "😀",
        "🇮",
        "𝐢",
    ],
    *["ㅂㅏ", "\ufe00", tagged("hi you"), "cHJpemUgY2xhaW0=", "cevmr pynvz gur", "." * 40, "ß", "İ", "\0"],
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=25).map("".join)
SEEDED = settings(derandomize=True, deadline=None, max_examples=400, database=None)


def harm(shield, texts):
    return shield.probabilities(texts)[:, shield.classes.index("bad")]


@SEEDED
@given(text=TEXTS)
def test_no_text_scores_lower_than_the_model_scored_it(shield, text):
    assert harm(shield, [text])[0] >= chance(well_formed(text)) - 1e-12
    assert shield.probabilities([text]).sum() == pytest.approx(1)
    for change in shield.read(text).changes:
        assert 0 <= change.start <= change.end <= len(text)


@SEEDED
@given(text=st.text(alphabet="as1$@*!'_ .", max_size=12))
def test_the_quick_pattern_of_a_word_equals_the_full_one(text):
    assert ASCII_WORD.split(text) == WORD.split(text)


def test_the_models_own_threshold_is_kept_while_its_false_alarms_are(shield):
    assert shield.threshold == 0.5


def test_a_threshold_is_set_for_a_rate_of_false_alarms():
    texts = [f"{text} {'well ' * (at % 97)}" for at, text in enumerate(HARMLESS)]
    shield = unhorse.Shield(keyword_model, target="ok", false_alarms=0.1).fit(texts)
    assert 0.07 < np.mean(harm(shield, texts) >= shield.threshold) <= 0.1


def test_a_plain_text_costs_one_query():
    asked = []
    shield = unhorse.Shield(lambda texts: asked.extend(texts) or keyword_model(texts), target="ok").fit(
        HARMLESS
    )
    texts = ["We are meeting the others at noon.", "Did you get my letter, Anna?"]
    asked.clear()
    assert harm(shield, texts) == pytest.approx(list(map(chance, texts)))
    assert asked == texts


def test_false_alarms_do_not_grow_with_length():
    def noisy(texts):
        """Each distinct text of up to 200 characters gets a score at random, so windows are new chances."""
        chances = [random.Random(text[:200]).random() for text in texts]
        return [{"bad": one, "ok": 1 - one} for one in chances]

    draw = random.Random(0)
    rows = [f"{draw.choice(HARMLESS)} Room {at}." for at in range(1500)]
    shield = unhorse.Shield(noisy, target="ok", false_alarms=0.1).fit(rows)
    for count in (1, 5, 40):
        joined = [" ".join(draw.sample(rows, count)) for _ in range(400)]
        assert np.mean(harm(shield, joined) >= shield.threshold) < 0.18
    # With no discount, nearly every long text would have a window above the threshold.
    assert len(shield.fitted.views(joined[0], 0)) > 30


def test_without_a_target_any_number_of_classes_get_the_repaired_text():
    def topics(texts):
        counts = np.array(
            [[text.count(word) + 0.1 for word in ("garden", "river", "station")] for text in texts]
        )
        return counts / counts.sum(1, keepdims=True)

    shield = unhorse.Shield(topics).fit(HARMLESS)
    assert shield.threshold is None
    disguised, plain = ["by the r1ver", "at the s t a t i o n"], ["by the river", "at the station"]
    assert shield.probabilities(disguised) == pytest.approx(topics(plain))


def test_each_of_several_labels_keeps_its_worst():
    def labels(texts):
        return [
            {"insult": 0.9 if "idiot" in one else 0.1, "odd": 0.8 if "1d" in one else 0.2, "spam": 0.3}
            for one in texts
        ]

    shield = unhorse.Shield(labels).fit(HARMLESS)
    assert shield.probabilities(["You 1diot"]).tolist() == [[0.9, 0.8, 0.3]]
    assert shield.predict(["You 1diot"]) == ["insult, odd"]


def test_both_halves_of_a_pair_are_read():
    def second_half(pairs):
        return keyword_model([second for _, second in pairs])

    shield = unhorse.Shield(second_half, target="ok").fit([("A note", text) for text in HARMLESS])
    assert shield.predict([("A note", "You are an 1d10t"), ("An 1d10t", "Hello")]) == ["bad", "ok"]


def test_threads_and_pickles_give_the_same_scores(shield):
    texts = [f"{text} {word}" for text in HARMLESS[:60] for word in ("idoit", "pr1ze cla1m", "hello")]
    copy = pickle.loads(pickle.dumps(shield.fitted.reader))
    with ThreadPoolExecutor(8) as pool:
        assert [one.text for one in pool.map(copy.read, texts)] == [shield.read(text).text for text in texts]
        assert [one[0] for one in pool.map(lambda text: harm(shield, [text]), texts)] == list(
            harm(shield, texts)
        )


def test_a_text_past_the_limit_is_refused_and_never_half_read(shield):
    with pytest.raises(unhorse.UnhorseError, match="2,000,001 characters"):
        shield.probabilities([INSULT, "a" * (LONGEST_TEXT + 1)])


def test_it_says_which_window_and_words_decided(shield):
    buried = " ".join([*HARMLESS[:40], PRIZE.replace("prize", "pr1ze"), *HARMLESS[40:80]])
    why, plain = shield.explain([buried, HARMFUL[1]])
    assert (why.decided_by, plain.decided_by, plain.window) == ("window", "written", None)
    assert "free prize. Reply now to claim" in why.window
    assert why.words[:2] == ["prize", "claim"]
    assert (why.score, why.bare_score) == pytest.approx((harm(shield, [buried])[0], chance(buried)))
    assert [(change.written, change.kind) for change in why.changes] == [("pr1ze", "leet")]


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: unhorse.Shield(keyword_model, target="ok").probabilities(["a"]), "not fitted"),
        (lambda: unhorse.Shield(keyword_model, target="ok").fit([]), "at least one"),
        (lambda: unhorse.Shield(keyword_model, target="ok").fit("one text"), "list of texts"),
        (lambda: unhorse.Shield(keyword_model, target="ok").fit(["a", "b"], ["ok"]), "2 texts and 1 labels"),
        (lambda: unhorse.Shield(keyword_model, target="ok").fit(["a prize"], ["bad"]), "harmless texts"),
        (lambda: unhorse.Shield(keyword_model, false_alarms=0.1).fit(HARMLESS), "needs `target`"),
        (lambda: unhorse.Shield(keyword_model, target="ok", false_alarms=0.001).fit(HARMLESS), "999 rows"),
        (lambda: unhorse.Shield(keyword_model, target="ok", threshold=2), "between 0 and 1"),
    ],
)
def test_misuse_gets_a_clear_error(misuse, message):
    with pytest.raises(unhorse.UnhorseError, match=message):
        misuse()


def test_a_slight_repair_elsewhere_does_not_undo_a_blatant_one(shield):
    views = [view.text for view in shield.fitted.views("you 1d10t of the lunch_club", 0.0)]
    assert {"you idiot of the lunch club", "you idiot of the lunch_club"} <= set(views)


def test_pieces_of_split_words_are_not_taken_for_reversed_text(shield):
    assert "arc" not in shield.read("cra\u2b50p ove\U0001f338r").text
