import shlex

import numpy as np
import pytest
from sklearn.metrics import f1_score

import unhorse
from unhorse.commands.cli.app import run
from unhorse.stats.intervals import influence_interval
from unhorse.stats.metrics import MACRO_F1


def drawn(random, rows):
    labels = random.choice(3, rows, p=[0.8, 0.15, 0.05])
    return labels, np.where(random.random(rows) < 0.7, labels, random.integers(4, size=rows))


def test_row_scores_have_macro_f1s_mean_and_its_spread():
    random = np.random.default_rng(0)
    samples = [drawn(random, 1000) for _ in range(400)]
    scores = np.array([MACRO_F1.row_scores(*sample) for sample in samples])
    assert scores[0].mean() == pytest.approx(f1_score(*samples[0], labels=[0, 1, 2], average="macro"))
    assert scores.std(1).mean() / 1000**0.5 == pytest.approx(scores.mean(1).std(), rel=0.1)


def test_the_interval_of_macro_f1_covers_the_truth():
    random, groups = np.random.default_rng(0), np.arange(400)
    truth = f1_score(*drawn(random, 200_000), labels=[0, 1, 2], average="macro")
    intervals = [
        influence_interval(MACRO_F1.row_scores(*drawn(random, 400))[None], groups, 1) for _ in range(500)
    ]
    assert 0.92 <= np.mean([one.low <= truth <= one.high for one in intervals]) <= 0.98


def test_arms_that_never_differ_may_still_differ_on_a_rare_class():
    labels = np.repeat([0, 1], [980, 20])
    three_missed = 1 - f1_score(labels, np.repeat([0, 1], [983, 17]), average="macro")
    runs = [labels, labels]
    interval = unhorse.verdict(labels, {"old": runs, "new": runs}, metric="macro-f1").difference
    assert interval.high == pytest.approx(three_missed, rel=0.1)


def test_the_metric_decides_a_comparison_and_is_the_one_shown(
    make_reviews, quick, write_csv, tmp_path, capsys
):
    rows = [row for at, row in enumerate(make_reviews(600)) if row[1] == "good" or at % 5 == 0]
    result = unhorse.compare(
        write_csv(tmp_path / "rows.csv", rows),
        tmp_path / "run",
        metric="macro-f1",
        strength=0.3,
        seeds=2,
        workers=1,
        audit_rows=0,
        **quick,
    )
    arms = result.arms
    assert result.data.imbalanced
    assert result.linear_difference.mean == pytest.approx(
        arms["nbsvm"].macro_f1 - arms["adversarial"].macro_f1
    )
    assert arms["vanilla"].macro_f1 == pytest.approx(
        np.mean([one.f1 for one in arms["vanilla"].classes.values()])
    )
    assert arms["vanilla"].dev_score != arms["vanilla"].dev_accuracy
    page = (tmp_path / "run" / "report.html").read_text()
    assert all(f">{label} macro-F1</text>" in page for label in ("Test", "Dev"))
    assert "Dev accuracy" not in page
    assert run(shlex.split(result.command)[1:]) == 0
    arm, lines = arms["vanilla"], [line.split() for line in capsys.readouterr().out.splitlines()]
    mean, low, high, dev, accuracy = (
        f"{share:.1%}"
        for share in (
            arm.macro_f1,
            arm.macro_f1_interval.low,
            arm.macro_f1_interval.high,
            arm.dev_score,
            arm.accuracy,
        )
    )
    assert ["Vanilla", mean, low, "to", high, dev, accuracy] in lines
    assert f"{low} to {high}" in page
