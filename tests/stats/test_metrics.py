import numpy as np
import pytest
from sklearn.metrics import f1_score

import unhorse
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


@pytest.mark.slow
def test_the_metric_decides_a_comparison(make_reviews, quick, tmp_path):
    rows = [row for at, row in enumerate(make_reviews(600)) if row[1] == "good" or at % 5 == 0]
    result = unhorse.compare(
        rows, tmp_path, metric="macro-f1", strength=0.3, seeds=2, workers=1, audit_rows=0, **quick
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
    assert "Test macro-F1" in (tmp_path / "report.html").read_text()
