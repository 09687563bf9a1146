import json
from collections import Counter

import numpy as np
import pytest
from sklearn.metrics import average_precision_score, roc_auc_score

import unhorse
from unhorse.experiments.classifiers.recipes import read_classifier
from unhorse.settings.commands import CompareOptions, StudyOptions
from unhorse.training import fit


@pytest.fixture(scope="module")
def authored(make_reviews, write_csv, tmp_path_factory):
    rows = [(*row, f"author {number // 3}") for number, row in enumerate(make_reviews(150))]
    return write_csv(tmp_path_factory.mktemp("folds") / "rows.csv", rows, ("text", "label", "author"))


def test_each_row_is_tested_once_and_never_beside_its_group(authored):
    folds = read_classifier(CompareOptions(data=authored, folds=5, group_column="author"))[0].splits
    assert set(Counter(text for fold in folds for text in fold.test.texts).values()) == {1}
    for fold in folds:
        assert sum(map(len, fold.parts)) == 150
        assert 24 <= len(fold.test) <= 36
        assert not set(fold.test.groups) & {*fold.train.groups, *fold.dev.groups}


def test_a_study_tests_no_row_that_tuned_its_settings(authored, inline, tiny_study, tmp_path):
    inline(unhorse.study, authored, tmp_path, **tiny_study | {"folds": 3, "trials": 1, "model": "cnn"})
    tested = set(json.loads((tmp_path / "predictions.json").read_text())["texts"])
    folds = read_classifier(StudyOptions(data=authored, folds=3), one_dev=True)[0].splits
    assert all(fold.dev.texts == folds[0].dev.texts for fold in folds)
    assert len(tested) + len(folds[0].dev) == 150 == len(tested | set(folds[0].dev.texts))


def test_a_cross_validation_resumes_and_ranks_within_each_fold(authored, quick, tmp_path, interrupt):
    options = quick | {"folds": 3, "seeds": 2, "metric": "auc", "audit_rows": 6, "workers": 1, "epochs": 2}
    calls = interrupt(fit, "train", at=5)
    with pytest.raises(KeyboardInterrupt):
        unhorse.compare(authored, tmp_path, model="cnn", **options)
    result = unhorse.compare(authored, tmp_path, model="cnn", **options)
    assert len(calls) == 3 * 2 * 3 + 1
    saved = json.loads((tmp_path / "predictions.json").read_text())
    labels, folds = np.array(saved["labels"]), np.array(saved["folds"])
    scores = np.array(saved["arms"]["nbsvm"][0]["probabilities"])
    by_fold = [roc_auc_score(labels[folds == at], scores[folds == at], multi_class="ovr") for at in range(3)]
    assert result.arms["nbsvm"].test_score.mean == pytest.approx(
        np.average(by_fold, weights=np.bincount(folds))
    )
    assert (result.data.test_rows, result.data.folds) == (150, 3)
    assert dict(unhorse.verdict(tmp_path).difference) == pytest.approx(dict(result.difference))


def test_a_metric_of_scores_measures_the_class_that_is_named(reviews, make_reviews, tmp_path):
    texts, labels = zip(*make_reviews(60, seed=9), strict=True)
    options = {"model": "nbsvm", "metric": "average-precision", "positive": "good", "progress": False}
    result = unhorse.train(reviews, tmp_path, test={"text": texts, "label": labels}, **options)
    scores = unhorse.load(tmp_path).probabilities(texts)[:, 1]
    assert result.test_score.mean == pytest.approx(average_precision_score(np.equal(labels, "good"), scores))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 3, "test": {"text": ["a"], "label": ["good"]}}, "tests on the data's own rows"),
        ({"folds": 100, "group_column": "author"}, "needs as many different texts"),
        ({"metric": "auc", "positive": "fine"}, "none of the classes"),
        ({"positive": "good"}, "has no use for one"),
        ({"false_alarms": 0.1}, "is for .*recall"),
        ({"metric": "spearman"}, "regression"),
    ],
)
def test_what_cannot_work_is_refused_before_training(authored, tmp_path, options, message):
    with pytest.raises(unhorse.UnhorseError, match=message):
        unhorse.compare(authored, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()
