import numpy as np
import pytest

from unhorse.experiments.hardening.threshold import rank_for, rate_to_expect, threshold_for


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
