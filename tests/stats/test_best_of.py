from itertools import combinations

import numpy as np
import pytest
from scipy.stats import norm

from benchmarks.studies.false_studies import shares_better
from unhorse.stats.best_of import expected_best, median_band, search_luck
from unhorse.stats.metrics import Metric
from unhorse.stats.verdict import SearchLuck, contrast, holm


def test_the_expected_best_is_the_mean_over_every_choice_of_trials():
    scores = np.array([0.7, 0.9, 0.5, 0.7, 0.85, 0.6])
    by_hand = [np.mean([max(some) for some in combinations(scores, n)]) for n in range(1, 7)]
    assert expected_best(scores) == pytest.approx(by_hand)


def test_the_band_holds_the_true_median_at_every_budget_four_times_in_five():
    random, truth = np.random.default_rng(1), 0.5 ** (1 / np.arange(1, 31))
    bands = [median_band(random.random(30)) for _ in range(500)]
    assert 0.8 <= np.mean([((low <= truth) & (truth <= high)).all() for low, high in bands]) < 0.97
    assert np.isfinite(bands[0][1][:3]).all()
    assert np.isinf(bands[0][1][-1])


def test_luck_is_the_spread_of_the_gap_between_the_best_trials():
    # Of the four equally likely resamples of two trials, one gives a gap of 1, one of -1, and two of 0.
    assert search_luck(np.array([1.0, 0.0]), np.array([0.0, 1.0])) == pytest.approx(0.5**0.5, abs=0.02)
    scores = np.array([0.1, 0.5, 0.3])
    assert search_luck(scores + 0.2, scores) == pytest.approx(0)


class Normal(Metric):
    """Its differences have a known standard deviation of 0.03."""

    def margin(self, paired, groups, quantile):
        return 0.03 * norm.ppf(quantile)


def contrasted(means, **options):
    return contrast(
        {"base": [0]} | {arm: [mean] for arm, mean in means.items()},
        Normal("", "", ""),
        np.arange(1),
        **options,
    )


@pytest.mark.parametrize(
    ("p_values", "rejected"),
    [
        ((0.01, 0.04, 0.03), [True, False, False]),
        ((0.045, 0.01, 0.02), [True] * 3),
        ((0.03, 0.04), [False] * 2),
    ],
)
def test_an_interval_excludes_zero_just_where_holm_rejects(p_values, rejected):
    means = {str(at): (-1) ** at * 0.03 * norm.isf(p / 2) for at, p in enumerate(p_values)}
    found = contrasted(means, rivals=means).values()
    assert [one.difference.low > 0 or one.difference.high < 0 for one in found] == rejected
    assert [one.p_value for one in found] == pytest.approx(holm(p_values))


def test_luck_adds_in_quadrature():
    found = contrasted({"arm": 0}, luck={"arm": SearchLuck(deviation=0.04, trials=10**9)})["arm"]
    assert (found.difference.high, found.uncorrected.high) == pytest.approx(
        (0.05 * 1.959964, 0.03 * 1.959964)
    )


@pytest.mark.slow
def test_equal_arms_are_seldom_told_apart_though_their_winners_often_are():
    equal = shares_better(300, 1.0, 250, 3000)
    assert equal["any arm"] <= 0.05 < equal["winners alone"]
    assert shares_better(30, 0.0, 2500, 3000, gain=0.3)["adversarial"] > 0.8
