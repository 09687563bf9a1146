from dataclasses import replace

import numpy as np
import pytest
from filters import Counting, by_code, hams, score, spams
from hypothesis import given
from hypothesis import strategies as st

from unhorse import UnhorseError
from unhorse.audit.searches.goals import Goal
from unhorse.audit.threshold import rank_for, rate_to_expect, threshold_for


@pytest.mark.parametrize(("rows", "rate"), [(99, 0.01), (385, 0.01), (60, 0.1)])
def test_new_texts_raise_the_false_alarms_that_are_promised(rows, rate):
    """The scores are uniform, so the true rate at a threshold is one minus that threshold."""
    random = np.random.default_rng(0)
    rates = np.array([1 - threshold_for(random.random(rows), rate) for _ in range(4000)])
    expected = rate_to_expect(rows, rate)
    assert rate - 1 / (rows + 1) < expected.mean <= rate
    assert rates.mean() == pytest.approx(expected.mean, rel=0.05)
    assert np.mean((expected.low <= rates) & (rates <= expected.high)) == pytest.approx(0.95, abs=0.015)


def test_too_few_rows_are_all_let_through():
    assert rank_for(98, 0.01) == 0
    assert threshold_for(np.array([0.1, 0.2]), 0.01) == threshold_for(np.array([]), 0.01) == 0.5
    assert 0.9 < threshold_for(np.array([0.1, 0.9]), 0.01) < 0.901


def test_tied_and_extreme_scores_give_a_threshold_that_a_model_can_store():
    assert 0 < threshold_for(np.zeros(200), 0.1) < 1e-9
    assert 0.3 < threshold_for(np.full(200, 0.3), 0.1) < 0.301
    assert threshold_for(np.ones(200), 0.1) == 1


@given(st.lists(st.integers(1, 20), min_size=3, max_size=3), st.integers(0, 2), st.integers(1, 20))
def test_the_margin_is_below_zero_exactly_when_the_text_gets_through(weights, target, twentieths):
    probabilities, goal = np.array([weights]) / sum(weights), Goal(0, target, twentieths / 20)
    if (rest := 20 * (sum(weights) - weights[target])) != twentieths * sum(weights):
        through = rest < twentieths * sum(weights)
        assert (goal.decisions(probabilities)[0] == target) == through
        assert (goal.margins(np.log(probabilities))[0] < 0) == through


def test_recall_and_false_alarms_are_those_at_the_threshold(audit):
    result = audit(data=spams(9) + hams(20), threat="case", target="ham", false_alarms=0.3)
    # Five hams have one chatty word. Above the sixth score, 6 in 21 new hams are expected.
    assert result.threshold == pytest.approx(score(hams(2)[1][0]), rel=2e-4)
    assert (result.false_alarms, result.clean_recall) == (0.25, 1)
    assert result.skipped == {"already of the target class": 20}
    strict = audit(threat="leet", target="ham", threshold=0.9)
    assert (strict.clean_recall, strict.false_alarms, strict.counts.wrong) == (6 / 9, 0, 3)
    assert [len(one.edits) for one in strict.examples] == [1, 2] * 3
    assert strict.summary[0] == "Recall falls from 66.7% to 0.0% under attack."
    assert {one.after.label for one in strict.examples} == {"ham"}


def test_a_score_that_equals_the_threshold_is_caught(audit):
    assert audit(by_code, threat="rewrites", target="ham", threshold=0.6).robust_recall == 1


def test_the_limit_counts_attacked_texts_and_false_alarms_use_all_harmless_rows(audit):
    result = audit(data=spams(9) + hams(100), threat="leet", target="ham", false_alarms=0.26, limit=5)
    assert (result.counts.fooled + result.counts.robust, result.counts.skipped) == (5, 0)
    assert result.false_alarms == 0.25


@pytest.mark.parametrize("target", ["ham", None])
def test_a_file_of_only_spam_works_with_a_threshold(audit, target):
    result = audit(
        lambda texts: [score(text) for text in texts], spams(6), threat="leet", threshold=0.9, target=target
    )
    assert (result.clean_recall, result.robust_recall, result.false_alarms) == (4 / 6, 0, None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"false_alarms": 0.01, "target": "ham"},
            "at least 99 rows of 'ham', and the data has 8.*0.112 or more",
        ),
        ({"false_alarms": 0.5}, "needs `target`"),
        ({"threshold": 0.5}, "needs `target`"),
        ({"threshold": 0.5, "false_alarms": 0.5, "target": "ham"}, "not both"),
        ({"false_alarms": 5, "target": "ham"}, "cannot be 5"),
    ],
)
def test_a_threshold_that_cannot_be_set_is_refused_before_the_work(audit, settings, message):
    model = Counting()
    with pytest.raises(UnhorseError, match=message):
        audit(model, threat="leet", **settings)
    assert len(model.texts) < 40


def test_a_rate_that_no_threshold_gives_is_refused_and_frees_the_folder(audit, tmp_path):
    def sure(texts):
        return [{"ham": 0, "spam": 1} if "gate 1" in text else {"ham": 0.5, "spam": 0.5} for text in texts]

    settings = {"data": spams(3) + hams(20), "out": tmp_path, "threat": "case", "target": "ham"}
    with pytest.raises(UnhorseError, match=r"highest score to 55\.0%"):
        audit(sure, false_alarms=0.1, **settings)
    assert audit(sure, false_alarms=0.6, **settings).false_alarms == 0.55


def test_on_only_spam_plain_sentences_tell_a_robust_filter_from_one_that_catches_all(audit):
    settings = {"data": spams(6), "threat": "case", "target": "ham", "threshold": 0.5}
    assert audit(**settings).trivial is None
    assert audit(lambda texts: [0.9] * len(texts), **settings).trivial == "one class"


def test_a_model_is_audited_at_the_threshold_that_it_was_stored_with(audit, model, tmp_path):
    rows = [(f"w{first} w{second}", "01"[first > "c"]) for first in "abcdef" for second in "ghi"]
    harms = np.sort(1 - model.probabilities([text for text, label in rows if label == "1"])[:, 0])
    low, high = (replace(model, target="0", threshold=float(harms[at : at + 2].mean())) for at in (0, 2))
    first = audit(low, rows, tmp_path, threat="repeats")
    assert (first.threshold, first.clean_recall) == (low.threshold, pytest.approx(8 / 9))
    assert audit(high, rows, baseline=tmp_path).clean_recall == pytest.approx(6 / 9)
    assert audit(low, rows, threat="repeats", threshold=high.threshold).clean_recall == pytest.approx(6 / 9)
    with pytest.raises(UnhorseError, match="threshold is for `target=0`"):
        audit(low, rows, threat="repeats", target="1")


def test_the_cure_keeps_the_target_and_the_rate(audit):
    result = audit(data=spams(9) + hams(20), threat="padding", target="ham", false_alarms=0.25)
    assert (
        result.cure == "unhorse.shield(model=model, data='HELD_OUT_DATA', out='shielded', "
        "target='ham', false_alarms=0.25)"
    )
    assert audit(threat="case", target="ham").cure is None


def test_a_target_one_slip_from_a_label_is_refused(audit):
    with pytest.raises(UnhorseError, match="Did you mean 'ham'"):
        audit(lambda texts: [0.9] * len(texts), target="hma", threshold=0.5, threat="leet")


def test_a_low_recall_is_not_blamed_on_the_labels(audit):
    result = audit(data=spams(30) + hams(8), target="ham", threshold=0.98, threat="case")
    assert result.clean_recall == pytest.approx(1 / 3)
    assert "worse_than_guessing" not in result.note_codes


def test_a_threat_that_ran_out_of_queries_is_noted_though_another_fooled_every_text(audit):
    def shout(text):
        return text.replace("i", "1").replace("u", "v")

    result = audit(target="ham", threat=["case", shout], max_queries=5)
    assert (result.robust_accuracy, result.threats["case"].robust_accuracy) == (0, 1)
    assert ": 9." in result.notes[result.note_codes.index("out_of_queries")]
