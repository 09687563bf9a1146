import numpy as np
import pytest
from scipy import stats
from scipy.stats import ttest_1samp

from benchmarks.studies.false_verdicts import WORLDS, judged, share_decided, simulate
from unhorse.stats.intervals import accuracy_interval
from unhorse.stats.metrics import ACCURACY
from unhorse.stats.verdict import contrast, holm, verdict_of


@pytest.mark.parametrize("rows", [40, 500])
@pytest.mark.parametrize(("seed_spread", "row_spread"), WORLDS.values())
def test_equal_arms_are_seldom_called_different(rows, seed_spread, row_spread):
    # 5%, and two standard errors of this simulation.
    assert share_decided(1000, rows=rows, seed_spread=seed_spread, row_spread=row_spread) <= 0.064


def test_the_detectable_difference_is_detected_about_four_times_in_five():
    world = {"rows": 2000, "seed_spread": 0.05, "row_spread": 0.3}
    random, groups = np.random.default_rng(1), np.arange(2000)
    stated = np.median([judged(simulate(random, **world), groups).detectable for _ in range(100)])
    per_unit = np.mean([simulate(random, gain=0.2, **world).mean() for _ in range(100)]) / 0.2
    assert 0.7 <= share_decided(300, gain=stated / per_unit, **world) <= 0.93


def test_with_only_seeds_varying_it_is_students_interval():
    by_seed = np.array([0.01, 0.03, 0.02, 0.05, -0.01])
    interval = judged(np.tile(by_seed[:, None], 10_000), np.arange(10_000)).difference
    expected = stats.ttest_1samp(by_seed, 0).confidence_interval()
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(("wins", "losses"), [(5, 0), (7, 0), (9, 1), (7, 2), (30, 18), (32, 15), (1, 9)])
def test_with_only_rows_varying_it_decides_as_mcnemar_does(wins, losses):
    row = np.array([1.0] * wins + [-1.0] * losses + [0.0] * 200)
    verdict = verdict_of(judged(np.tile(row, (5, 1)), np.arange(len(row))).difference)
    decided = "better" if wins > losses else "worse"
    assert verdict == (decided if stats.binomtest(wins, wins + losses).pvalue < 0.05 else "undecided")


@pytest.mark.parametrize("rows", [30, 100])
def test_arms_that_never_differ_claim_no_more_than_the_rows_can_show(rows):
    interval = judged(np.zeros((5, rows)), np.arange(rows)).difference
    unseen = stats.binomtest(0, rows, alternative="less").proportion_ci().high
    assert (interval.low, interval.high) == pytest.approx((-unseen, unseen), rel=0.06)
    assert (interval.mean, verdict_of(interval)) == (0, "undecided")
    assert judged(np.zeros((5, 100)), np.arange(100)).detectable == 0.06


def test_one_stray_flip_claims_no_more_than_the_rule_of_three():
    scores = np.zeros((5, 100))
    scores[0, 0] = 1
    assert judged(scores, np.arange(100)).difference.low == pytest.approx(0.002 - 0.03)


def test_swapping_arms_mirrors_and_repeating_rows_adds_no_evidence():
    scores, groups = simulate(np.random.default_rng(0), 300, 0.1, 0.5, gain=0.3), np.arange(300)
    interval, mirrored = judged(scores, groups).difference, judged(-scores, groups).difference
    assert (mirrored.low, mirrored.high) == pytest.approx((-interval.high, -interval.low))
    repeated = judged(np.tile(scores, 4), np.tile(groups, 4)).difference
    assert repeated.model_dump() == pytest.approx(interval.model_dump())


@pytest.mark.parametrize("right", [0, 37, 50])
def test_one_models_accuracy_has_wilsons_interval(right):
    interval = accuracy_interval((np.arange(50) < right)[None] * 1.0, np.arange(50))
    expected = stats.binomtest(right, 50).proportion_ci(method="wilson")
    assert (interval.low, interval.high) == pytest.approx(expected, abs=1e-9)


def test_seeds_that_disagree_widen_an_arms_interval():
    def width(counts):
        interval = accuracy_interval((np.arange(1000) < np.array(counts)[:, None]) * 1.0, np.arange(1000))
        return interval.high - interval.low

    assert width([700, 800, 900]) > 5 * width([800, 800, 800])


def test_the_p_value_is_the_paired_t_tests_when_only_seeds_vary():
    by_seed = np.array([0.01, 0.03, 0.02, 0.005, 0.015])
    scores, groups = np.repeat(by_seed[:, None], 20_000, axis=1), np.arange(20_000)
    assert judged(scores, groups, rivals=["arm"]).p_value == pytest.approx(
        ttest_1samp(by_seed, 0).pvalue, rel=1e-3
    )
    assert judged(0 * scores, groups, rivals=["arm"]).p_value == 1


def test_holm_by_hand():
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    assert holm([0.6, 0.7]) == [1, 1]


def test_a_single_run_has_students_interval_with_a_continuity_correction():
    after, before = np.random.default_rng(0).random((2, 200)) < [[0.8], [0.6]]
    low, high = stats.ttest_rel(after * 1.0, before * 1.0).confidence_interval()
    found = contrast({"before": before, "after": after}, ACCURACY, np.arange(200))["after"].difference
    assert (found.low, found.high) == pytest.approx((low - 1 / 200, high + 1 / 200))


def test_rows_of_a_single_group_decide_nothing():
    found = judged(np.ones(50), np.zeros(50, int))
    assert (found.verdict, found.difference.low, found.difference.high) == ("undecided", -1, 1)


@pytest.mark.parametrize(
    ("trivial", "blind", "verdict"),
    [("new", None, "undecided"), ("new", 0.6, "undecided"), ("new", 0.5, "better"), ("old", None, "better")],
)
def test_a_trivial_arm_can_lose_and_beats_only_one_that_is_no_worse_than_blind(trivial, blind, verdict):
    scores = {"old": np.arange(100) < 50, "new": np.arange(100) < 80}
    options = {"trivial": {trivial: "constant"}.get, "blind": blind}
    found = contrast(scores, ACCURACY, np.arange(100), **options)["new"]
    mirrored = contrast(scores, ACCURACY, np.arange(100), base="new", **options)["old"]
    assert (found.verdict, bool(found.withheld)) == (verdict, verdict == "undecided")
    assert mirrored.withheld == found.withheld
