"""Verdicts when a class has few test rows."""

import numpy as np
import pytest
from messages import SMALL, made_up_messages
from scipy.stats import ttest_1samp

import unhorse
from benchmarks.verdicts.rare_classes import CASES, count_decided
from unhorse.stats.intervals import independent_rows

NAMED = [case for case, (metric, _) in CASES.items() if isinstance(metric, str)]


def test_rows_of_one_group_count_as_one():
    marks = np.array([[1, 0], [1, 0], [1, 1], [0, 1], [0, 1], [0, 0]])
    inside, outside = independent_rows(marks, np.array([0, 0, 0, 1, 2, 2]))
    assert inside.tolist() == [1, 3]
    assert outside.tolist() == pytest.approx([9 / 5, 9 / 5])


@pytest.mark.parametrize("case", NAMED)
def test_one_row_of_a_class_decides_nothing(case):
    assert count_decided(case, 1, 10) == 0


@pytest.mark.parametrize("rows", [1, 40])
def test_the_reason_is_given_and_groups_count_as_one(rows):
    labels, low = np.arange(500) < rows, np.random.default_rng(0).random(500)
    groups = np.where(labels, 0, np.arange(500))
    result = unhorse.verdict(labels, {"old": low, "new": low + labels}, metric="auc", groups=groups)
    assert (result.verdict, result.arms["new"].mean) == ("undecided", pytest.approx(1))
    assert "only 1 independent test row" in result.withheld
    assert result.withheld in result.summary[0]
    assert result.arms["new"].low < 0.5


def test_with_eight_positive_rows_auc_has_the_interval_of_a_t_test_on_their_ranks():
    random, labels = np.random.default_rng(0), np.arange(20_008) < 8
    ranks = random.random((2, 8))
    old, new = (np.append(own, np.linspace(0, 1, 20_000)) for own in ranks)
    found = unhorse.verdict(labels, {"old": old, "new": new}, metric="auc").difference
    gains = ranks[1] - ranks[0]
    low, high = ttest_1samp(gains, 0).confidence_interval()
    step = np.abs(gains - gains.mean()).max() / 8  # This is the continuity correction.
    assert (found.low, found.high) == pytest.approx((low - step, high + step), abs=1e-3)


def test_a_rare_class_among_many_does_not_hide_a_large_gain():
    labels = np.append(np.arange(1000) % 10, 10)
    worse = np.where(np.arange(1001) < 400, (labels + 1) % 10, labels)
    assert unhorse.verdict(labels, {"old": worse, "new": labels}, metric="macro-f1").verdict == "better"


@pytest.mark.slow
@pytest.mark.parametrize("count", [2, 3, 6, 12])
@pytest.mark.parametrize("case", CASES)
def test_equal_arms_are_seldom_called_different(case, count):
    assert sum(count_decided(case, count, 60, noise=noise) for noise in (0.4, 1.5)) <= 12  # 5% would be 6.


@pytest.mark.slow
@pytest.mark.parametrize(("command", "more"), [("compare", {}), ("study", {"trials": 2})])
def test_an_experiment_gives_the_reason_too(command, more, tmp_path):
    rows = made_up_messages(240)
    test = [row for row in rows[160:] if row[1] == "ham"] + [("claim a prize, winner", "spam")]
    settings = SMALL | more | {"seeds": 2, "audit_rows": 0, "workers": 1, "progress": False}
    result = getattr(unhorse, command)(rows[:160], tmp_path, test=test, metric="auc", **settings)
    assert result.verdict == "undecided"
    assert "only 1 independent test row" in result.withheld
    assert result.withheld in result.summary[0]
