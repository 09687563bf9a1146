"""Each metric against scikit-learn, SciPy or seqeval, and each influence against leaving the row out."""

import numpy as np
import pytest
from scipy.stats import spearmanr
from sklearn import metrics

from unhorse.stats.catalogue import NAMED, recall_at
from unhorse.stats.influences import entities
from unhorse.stats.predictions.scoring import blocks_of, jackknife

RANDOM = np.random.default_rng(0)
ROWS = 300
TWO, THREE, MARKS = (
    RANDOM.integers(2, size=ROWS),
    RANDOM.integers(3, size=ROWS),
    RANDOM.random((ROWS, 3)) < 0.3,
)
TIED = (TWO + RANDOM.normal(size=ROWS)).round(1)
CHANCES = (raw := np.exp(np.eye(3)[THREE] + RANDOM.normal(size=(ROWS, 3)))) / raw.sum(1, keepdims=True)
BY_LABEL = MARKS + RANDOM.normal(size=(ROWS, 3))
NUMBERS = (TIED + RANDOM.normal(size=ROWS)).round()
TAGS = ["O", "O", "B-a", "I-a", "B-b", "I-b"]


def macro_f1(labels, predictions):
    return metrics.f1_score(labels, predictions, average="macro")


CASES = {
    "accuracy of several": ("accuracy", MARKS, BY_LABEL > 0.5, metrics.accuracy_score),
    "macro-F1 of several": ("macro-f1", MARKS, BY_LABEL > 0.5, macro_f1),
    "AUC with ties": ("auc", TWO, TIED, metrics.roc_auc_score),
    "AUC of three": ("auc", THREE, CHANCES, lambda y, p: metrics.roc_auc_score(y, p, multi_class="ovr")),
    "AUC of several": ("auc", MARKS, BY_LABEL, metrics.roc_auc_score),
    "AP with ties": ("average-precision", TWO, TIED, metrics.average_precision_score),
    "AP of three": ("average-precision", THREE, CHANCES, metrics.average_precision_score),
    "AP of several": ("average-precision", MARKS, BY_LABEL, metrics.average_precision_score),
    "RMSE": ("rmse", NUMBERS, TIED, lambda y, p: -metrics.root_mean_squared_error(y, p)),
    "Spearman with ties": ("spearman", NUMBERS, TIED, lambda y, p: spearmanr(y, p).statistic),
}


@pytest.mark.parametrize(("name", "labels", "predictions", "peer"), CASES.values(), ids=CASES)
def test_the_mean_is_the_metric_and_the_rest_is_each_rows_influence(name, labels, predictions, peer):
    scores, whole = NAMED[name].row_scores(labels, predictions), peer(labels, predictions)
    assert scores.mean() == pytest.approx(whole, abs=1e-12)
    without = np.array([peer(np.delete(labels, row, 0), np.delete(predictions, row, 0)) for row in range(12)])
    assert scores[:12] - whole == pytest.approx((ROWS - 1) * (whole - without), rel=0.08, abs=0.02)


@pytest.mark.parametrize("rate", [0, 0.01, 0.1, 0.5])
@pytest.mark.parametrize("scores", [TIED, TWO + np.sin(np.arange(ROWS))], ids=["tied", "distinct"])
def test_recall_is_the_best_point_of_the_roc_curve_within_the_rate(rate, scores):
    alarms, recalls, _ = metrics.roc_curve(TWO, scores, drop_intermediate=False)
    assert recall_at(rate).row_scores(TWO, scores).mean() == pytest.approx(recalls[alarms <= rate].max())


def test_the_spread_of_recall_covers_its_threshold():
    random, labels = np.random.default_rng(1), np.arange(3000) % 2
    found = np.array(
        [recall_at(0.02).row_scores(labels, 2 * labels + random.normal(size=3000)) for _ in range(200)]
    )
    assert (found.std(1) / np.sqrt(3000)).mean() == pytest.approx(found.mean(1).std(), rel=0.15)


def test_entities_are_read_as_conll_does():
    tags = ("I-a", "I-a", "B-a", "I-b", "O", "S-a", "B-a", "E-a", "I-a")
    assert entities(tags) == {("a", 0, 2), ("a", 2, 3), ("b", 3, 4), ("a", 5, 6), ("a", 6, 8), ("a", 8, 9)}
    true, predicted = [["B-a", "I-a", "O"], ["B-b"]], [["B-a", "O", "B-b"], ["B-b"]]
    assert NAMED["entity-f1"].row_scores(true, predicted).mean() == pytest.approx(2 * 1 / (2 + 3))


@pytest.mark.parametrize("tags", [TAGS, [*TAGS, "E-a", "S-a", "E-b", "S-b"]], ids=["BIO", "BIOES"])
def test_entity_f1_is_seqevals(tags):
    seqeval, random = pytest.importorskip("seqeval.metrics"), np.random.default_rng(0)
    true = [random.choice(tags, random.integers(1, 9)).tolist() for _ in range(ROWS)]
    predicted = [[tag if random.random() < 0.8 else str(random.choice(tags)) for tag in row] for row in true]
    assert NAMED["entity-f1"].row_scores(true, predicted).mean() == pytest.approx(
        seqeval.f1_score(true, predicted)
    )


def test_the_jackknife_of_a_mean_gives_each_blocks_mean():
    blocks = blocks_of(np.arange(ROWS) // 2)
    scores = jackknife(lambda labels, predictions: (labels * predictions).mean(), blocks, TWO, TIED)
    assert np.bincount(blocks, scores) == pytest.approx(np.bincount(blocks, TWO * TIED))


def test_a_block_holds_whole_groups_of_one_fold():
    groups = np.arange(3000) // 3
    blocks = blocks_of(groups, groups % 5)
    assert 100 <= blocks.max() + 1 < 105
    assert len(set(zip(groups, blocks, strict=True))) == 1000
    assert len(set(zip(groups % 5, blocks, strict=True))) == blocks.max() + 1


def test_entity_f1_is_what_seqeval_gave():
    """The figure is seqeval 1.2.2's, so that this runs where it is not installed."""
    tags = [*TAGS, "E-a", "S-a", "E-b", "S-b"]
    true = [[tags[(row * at + row // 3 + at * at) % 10] for at in range(1 + row % 8)] for row in range(ROWS)]
    predicted = [
        [tags[row % 10] if (row + at) % 4 == 0 else tag for at, tag in enumerate(own)]
        for row, own in enumerate(true)
    ]
    assert NAMED["entity-f1"].row_scores(true, predicted).mean() == pytest.approx(0.75553369)
