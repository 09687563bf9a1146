"""`unhorse.verdict` on predictions in memory."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
from scipy import sparse, stats
from scipy.special import softmax
from sklearn import metrics

import unhorse
from unhorse import UnhorseError, verdict

RANDOM, ROWS = np.random.default_rng(0), 240
LABELS, NAMES = RANDOM.integers(2, size=ROWS), np.array(["ham", "spam"])
LOGITS = {
    arm: gain * np.eye(2)[LABELS] + RANDOM.normal(size=(3, ROWS, 2)) for arm, gain in (("old", 1), ("new", 3))
}
CLASSES = {arm: runs.argmax(2) for arm, runs in LOGITS.items()}


def arms(form):
    return {arm: [form(run) for run in runs] for arm, runs in LOGITS.items()}


def chance(run):
    return softmax(run, axis=1)[:, 1]


SCORES = {
    "logits": (LABELS, np.asarray),
    "probabilities": (LABELS.tolist(), lambda run: softmax(run, axis=1).tolist()),
    "one-hot labels": (np.eye(2)[LABELS], lambda run: run + 5),
    "one probability": (LABELS == 1, chance),
    "one logit": (
        torch.tensor(LABELS),
        lambda run: torch.tensor(run[:, 1:] - run[:, :1], requires_grad=True),
    ),
    "a series": (pd.Series(NAMES[LABELS], dtype="category"), lambda run: pd.Series(chance(run))),
    "named columns": (NAMES[LABELS], lambda run: pd.DataFrame(run[:, ::-1], columns=["spam", "ham"])),
    "dicts": (NAMES[LABELS], lambda run: [{"SPAM": spam, "HAM": ham} for ham, spam in run]),
    "a label with its score": (
        LABELS,
        lambda run: [{"label": f"LABEL_{int(p > 0.5)}", "score": max(p, 1 - p)} for p in chance(run)],
    ),
    "polars": (pl.Series(LABELS), lambda run: pl.Series(chance(run))),
}


@pytest.mark.parametrize(("labels", "form"), SCORES.values(), ids=SCORES)
def test_every_form_of_scores_gives_scikit_learns_figures(labels, form):
    accuracies = [metrics.accuracy_score(LABELS, run) for run in CLASSES["new"]]
    assert verdict(labels, arms(form)).arms["new"].runs == pytest.approx(accuracies)
    areas = [metrics.roc_auc_score(LABELS, chance(run)) for run in LOGITS["new"]]
    assert verdict(labels, arms(form), metric="AUC").arms["new"].runs == pytest.approx(areas)


def test_every_form_of_runs_gives_one_result():
    expected = verdict(LABELS, CLASSES)
    assert expected.summary[0].startswith("'new' is better than 'old': accuracy changed by +")
    for form in (torch.tensor, lambda runs: pd.DataFrame(runs.T), lambda runs: dict(enumerate(runs * 1.0))):
        assert verdict(LABELS, {arm: form(runs) for arm, runs in CLASSES.items()}) == expected
    assert verdict(NAMES[LABELS], CLASSES, classes=NAMES).difference == expected.difference
    assert verdict(LABELS, CLASSES, baseline="new").verdict == "worse"


def test_numbered_labels_and_runs_follow_the_order_of_classes():
    frames = arms(lambda run: pd.DataFrame(run[:, ::-1], columns=["spam", "ham"]))
    assert verdict(LABELS, frames, classes=NAMES).difference == verdict(LABELS, CLASSES).difference
    by_auc = verdict(LABELS, CLASSES, metric="auc", classes=NAMES, positive="ham")
    assert by_auc.arms["new"].runs[0] == pytest.approx(metrics.roc_auc_score(LABELS, CLASSES["new"][0]))


def test_the_positive_class_and_the_rate_are_the_users():
    found = verdict(NAMES[LABELS], LOGITS, metric="recall", false_alarms=0.1, positive="ham")
    alarms, recalls, _ = metrics.roc_curve(1 - LABELS, -chance(LOGITS["old"][0]), drop_intermediate=False)
    assert found.arms["old"].runs[0] == pytest.approx(recalls[alarms <= 0.1].max())
    assert "recall at 10% false alarms changed" in found.summary[0]


def test_one_run_covers_the_rows_alone_and_says_so():
    found = verdict(LABELS, {arm: runs[0] for arm, runs in CLASSES.items()})
    right = [runs[0] == LABELS for runs in CLASSES.values()]
    low, high = stats.ttest_rel(right[1] * 1.0, right[0] * 1.0).confidence_interval()
    assert (found.difference.low, found.difference.high) == pytest.approx((low - 1 / ROWS, high + 1 / ROWS))
    assert not found.covers_seeds
    assert "With one run an arm, seeds are not covered" in found.summary[-1]
    assert "one run of 'old'" in verdict(LABELS, CLASSES | {"old": CLASSES["old"][0]}).summary[-1]
    assert "not covered" not in str(verdict(LABELS, CLASSES).summary)


@pytest.mark.parametrize("metric", ["auc", "rmse", lambda y, p: np.abs(y - p).mean()])
def test_copies_of_a_row_in_one_group_add_no_evidence(metric):
    once, copied = arms(chance), arms(lambda run: chance(run).repeat(4))
    grouped = verdict(LABELS.repeat(4), copied, metric=metric, groups=np.arange(ROWS).repeat(4))
    assert dict(grouped.difference) == pytest.approx(dict(verdict(LABELS, once, metric=metric).difference))
    assert grouped.groups == ROWS


def test_folds_are_draws_and_may_be_given_apart():
    folds = np.arange(ROWS) // 48
    lucky = {"old": LABELS + 0.5, "new": LABELS + np.array([0.1, 0.1, 0.2, 0.6, 0.7])[folds]}
    assert verdict(LABELS, lucky, metric="rmse").verdict == "better"
    found = verdict(LABELS, lucky, metric="rmse", folds=folds)
    assert (found.verdict, found.folds) == ("undecided", 5)
    apart = {arm: np.split(run, 5) for arm, run in lucky.items()}
    for labels in (np.split(LABELS, 5), LABELS.reshape(5, -1)):
        assert verdict(labels, apart, metric="rmse", folds=True).difference == found.difference
        with pytest.raises(UnhorseError, match="`folds=True` if these are folds"):
            verdict(labels, apart, metric="rmse")
    parts, runs = np.split(LABELS, [100, 150]), arms(lambda run: np.split(run, [100, 150]))
    areas = [metrics.roc_auc_score(y, chance(run)) for y, run in zip(parts, runs["old"][0], strict=True)]
    by_auc = verdict(parts, runs, metric="auc", folds=True)
    assert by_auc.arms["old"].runs[0] == pytest.approx(np.average(areas, weights=[100, 50, 90]))


def test_several_labels_may_be_lists_or_matrices():
    marks = RANDOM.random((ROWS, 3)) < 0.3
    logits = {
        arm: [gain * (marks - 0.5) + RANDOM.normal(size=marks.shape)] for arm, gain in (("a", 1), ("b", 3))
    }

    def lists(matrix):
        return [[name for name, mark in zip("xyz", row, strict=True) if mark] for row in matrix]

    expected = metrics.f1_score(marks, logits["b"][0] > 0, average="macro")
    named = {arm: lists(runs[0] > 0) for arm, runs in logits.items()}
    for labels, given in (
        (marks, logits),
        (sparse.csr_array(marks), logits),
        (lists(marks), logits),
        (lists(marks), named),
    ):
        assert verdict(labels, given, metric="macro-f1").arms["b"].mean == pytest.approx(expected)
    extra = verdict(
        lists(marks), {"a": lists(marks), "b": [[*row, "w"] for row in lists(marks)]}, metric="accuracy"
    )
    assert (extra.arms["a"].mean, extra.arms["b"].mean) == (1, 0)
    assert verdict(lists(marks), logits).arms["b"].mean == pytest.approx(expected)
    by_auc = verdict(lists(marks), logits, metric="auc")
    assert by_auc.arms["b"].mean == pytest.approx(metrics.roc_auc_score(marks, logits["b"][0]))


def test_tags_may_be_names_or_a_trainers_padded_numbers():
    tags, true = ["O", "B-a", "I-a"], [[1, 2, 0], [0, 1, -100], [1, -100, -100]]
    given = {
        "old": [[[1, 0, 0], [0, 1, 1], [1, 2, 2]]],
        "new": [np.eye(3)[[[1, 2, 0], [0, 1, 0], [1, 0, 0]]]],
    }
    found = verdict(true, given, metric="entity-f1", classes=tags)
    assert (found.arms["old"].mean, found.arms["new"].mean) == pytest.approx((2 / 3, 1))
    named = [["B-a", "I-a", "O"], ["O", "B-a"], ["B-a"]]
    again = verdict(named, {"old": [["B-a", "O", "O"], *named[1:]], "new": named}, metric="entity-f1")
    assert again.difference == found.difference


@pytest.mark.parametrize(
    ("loss", "form"),
    [(metrics.brier_score_loss, chance), (lambda y, p: (y != p).mean(), lambda run: run.argmax(1))],
)
def test_a_loss_is_known_by_its_score_on_perfect_predictions(loss, form):
    given = {arm: runs[:1] for arm, runs in arms(form).items()}
    found = verdict(LABELS, given, metric=loss)
    assert (found.verdict, found.lower_is_better) == ("better", True)
    assert found.arms["new"].mean == pytest.approx(loss(LABELS, given["new"][0]))
    assert found.difference.high < 0


def test_a_function_gets_about_the_interval_of_the_same_named_metric():
    named, own = (
        verdict(LABELS, CLASSES, metric=metric) for metric in ("accuracy", lambda y, p: (y == p).mean())
    )
    assert dict(own.difference) == pytest.approx(dict(named.difference), abs=0.01)
    assert (
        verdict(LABELS, CLASSES, metric=lambda y, p: (y == p).mean(), lower_is_better=True).verdict == "worse"
    )


def test_more_arms_widen_the_intervals_unless_the_question_is_fixed():
    pair, third = verdict(LABELS, CLASSES), CLASSES["old"][::-1]
    three = verdict(LABELS, {"old": CLASSES["old"], "other": third, "new": CLASSES["new"]})
    assert (three.candidate, three.contrasts["other"].verdict) == ("new", "undecided")
    assert three.difference.low < pair.difference.low
    planned = verdict(LABELS, {"noise": third, "adversarial": CLASSES["new"], "vanilla": CLASSES["old"]})
    assert planned.difference == pair.difference
    assert planned.summary[1].startswith("Random noise does not explain it")


def test_a_constant_model_wins_nothing_and_twins_are_named():
    labels = (np.arange(ROWS) % 10 == 0) * 1
    found = verdict(labels, {"old": [LABELS, LABELS], "new": np.zeros((2, ROWS))})
    assert found.difference.low > 0
    assert (found.verdict, "same answer" in found.withheld) == ("undecided", True)
    assert found.note_codes.count("same_runs") == 2
    same = verdict(LABELS, {"a": LABELS + 0.5, "b": LABELS + 0.5}, metric="rmse")
    assert same.summary[0] == "There is no difference here: 'a' and 'b' have the same RMSE."


def holed(value):
    return [*LABELS[:7].tolist(), value, *LABELS[8:].tolist()]


REFUSALS = [
    ({"new": [LABELS, LABELS[1:], LABELS]}, {}, "240 labels, but 239 entries in run 1 of the arm 'new'"),
    ({"new": [LABELS, LABELS, holed(np.nan)]}, {}, "run 2 of the arm 'new', index 7 is missing, NaN"),
    ({"new": holed(None)}, {}, "the arm 'new', index 7 is missing"),
    ({"new": pd.Series(holed(None), dtype="Int64")}, {}, "index 7 is missing"),
    ({"new": holed(np.inf)}, {"metric": "auc"}, "index 7 is missing, NaN or infinite"),
    ({"new": [LABELS, None, LABELS]}, {}, "run 1 of the arm 'new'"),
    ({"new": []}, {}, "no predictions in the arm 'new'"),
    ({"new": [LABELS, LABELS]}, {}, "'old' has 3, 'new' has 2"),
    ({"new": NAMES[LABELS]}, {}, "but the labels are '0', '1'"),
    ({"new": NAMES[LABELS]}, {"metric": "auc"}, "Scores or probabilities are needed for AUC"),
    ({"new": [np.ones((ROWS, 2, 2))]}, {}, "not .rows, classes"),
    ({"new": CLASSES["new"].T}, {}, "If each is a run, transpose it"),
    ({}, {"groups": [1, 2]}, "2 entries in the groups"),
    ({}, {"groups": [1] * ROWS}, "two different ones"),
    ({}, {"metric": "auc", "folds": LABELS}, "only one class"),
    ({}, {"metric": "f2"}, "It must be accuracy, macro-f1"),
    ({}, {"metric": "entity-f1"}, "no tag such as O"),
    ({}, {"metric": lambda y, p: np.nan}, "gave nan for run 0 of the arm 'old'"),
    ({}, {"false_alarms": 0.1}, "is for `metric='recall'`"),
    ({}, {"baseline": "base"}, "The arms are 'old', 'new'"),
]


@pytest.mark.parametrize(("changed", "keywords", "message"), REFUSALS, ids=[case[2] for case in REFUSALS])
def test_bad_predictions_are_refused_by_name(changed, keywords, message):
    with pytest.raises(UnhorseError, match=message):
        verdict(LABELS, CLASSES | changed, **keywords)


def test_misaligned_rows_and_doubtful_labels_are_refused():
    labels = pd.Series(LABELS)
    with pytest.raises(UnhorseError, match="pandas index of the arm 'new'"):
        verdict(labels, {"old": labels, "new": labels.sort_values()})
    tags = [["O", "B-a"], ["O"], ["B-a"]]
    with pytest.raises(UnhorseError, match="the arm 'new', index 0 has 1 tags, but its labels have 2"):
        verdict(tags, {"old": [tags], "new": [tags[::-1]]}, metric="entity-f1")
    with pytest.raises(UnhorseError, match="index 2 is 'a,b', which reads as several"):
        verdict(["a", "b", "a,b"], {"old": ["a"] * 3, "new": ["b"] * 3})
    with pytest.raises(UnhorseError, match="Both 'A' and 'a'"):
        verdict(["a", "b", "A"], {"old": ["a"] * 3, "new": ["b"] * 3})
    for form in (chance, np.asarray):
        with pytest.raises(UnhorseError, match="taken to be for 'spam', but are higher for 'ham'"):
            verdict(NAMES[1 - LABELS], arms(form), metric="auc")
    with pytest.raises(UnhorseError, match="Give one if all runs share their rows"):
        verdict([LABELS] * 3, CLASSES)
    with pytest.raises(UnhorseError, match="are quantities"):
        verdict(chance(LOGITS["old"][0]), arms(chance))


def test_it_runs_where_torch_cannot_be_imported(tmp_path):
    (tmp_path / "all.csv").write_text("label,old,new\n1,1,0\n0,0,0\n1,0,1\n")
    script = (
        "import runpy, sys; sys.modules.update(torch=None); runpy.run_module('unhorse', run_name='__main__')"
    )
    subprocess.run(
        [sys.executable, "-c", script, "verdict", "all.csv", "--out", "run"], cwd=tmp_path, check=True
    )
    assert unhorse.Judgement.model_validate_json((tmp_path / "run/result.json").read_text()).rows == 3
