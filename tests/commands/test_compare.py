import json

import numpy as np
import pytest
from sklearn.metrics import recall_score

import unhorse
from unhorse import UnhorseError
from unhorse.data.reading import Reader
from unhorse.data.splits import split
from unhorse.training import fit


def figures(result):
    return result.model_dump(exclude={"command", "data"})


def test_every_arm_leaves_its_best_on_dev_model(compared, reviews):
    result, out = compared
    test = split(Reader().labelled(reviews).examples, None, None, 0).test
    assert list(result.arms) == ["vanilla", "adversarial", "noise", "nbsvm"]
    for name, arm in result.arms.items():
        predicted = [p.label for p in unhorse.predict(out / name, test.texts).predictions]
        best = max(arm.runs, key=lambda run: run.dev_accuracy).test_accuracy if arm.runs else arm.accuracy
        assert np.mean(np.array(predicted) == test.labels) == pytest.approx(best)
        assert best > 0.75
    recalls = [score.recall for score in result.arms["nbsvm"].classes.values()]
    assert recalls == pytest.approx(recall_score(test.labels, predicted, average=None))


def test_the_result_adds_up_and_is_stored(compared):
    result, out = compared
    vanilla, adversarial, noise, _ = result.arms.values()
    assert result.difference.mean == pytest.approx(adversarial.accuracy - vanilla.accuracy)
    assert result.beyond_noise.mean == pytest.approx(adversarial.accuracy - noise.accuracy)
    assert [run.seed for run in noise.runs] == [0, 1, 2]
    assert vanilla.perturbed[0].accuracy == pytest.approx(vanilla.accuracy)
    assert json.loads((out / "result.json").read_text()) == result.model_dump()
    assert not (out / ".work").exists()


def test_the_audit_of_an_arm_equals_an_attack_on_its_model(compared, reviews, tmp_path):
    result, out = compared
    test, arms = split(Reader().labelled(reviews).examples, None, None, 0).test, result.robustness.arms
    rows = list(zip(test.texts, test.labels, strict=True))
    audit = unhorse.attack(out / "nbsvm", rows, tmp_path, threat="synonyms", max_queries=500, progress=False)
    assert audit.robust_accuracy == pytest.approx(arms["nbsvm"].mean)
    assert audit.robust_accuracy < audit.clean_accuracy == pytest.approx(result.robustness.clean["nbsvm"])
    assert result.robustness.difference.mean == pytest.approx(arms["adversarial"].mean - arms["vanilla"].mean)


@pytest.mark.slow
def test_workers_do_not_change_the_result(compared, reviews, quick, tmp_path):
    assert figures(unhorse.compare(reviews, tmp_path, seeds=3, workers=2, **quick)) == figures(compared[0])


@pytest.mark.slow
def test_at_radius_zero_the_arms_are_the_same(reviews, quick, tmp_path):
    result = unhorse.compare(reviews, tmp_path, seeds=2, workers=1, strength=0, **quick)
    assert (result.verdict, result.difference.mean) == ("undecided", 0)
    assert result.difference.high == -result.difference.low == pytest.approx(3 / result.data.test_rows)
    assert result.noise_difference == result.difference


def test_the_test_rows_choose_nothing(reviews, make_reviews, quick, tmp_path):
    other = [(text + " novel", "bad") for text, _ in make_reviews(40, seed=2)]
    results = [
        unhorse.compare(reviews, tmp_path / name, test=test, seeds=2, workers=1, **quick)
        for name, test in (("a", make_reviews(60, seed=1)), ("b", other))
    ]
    assert results[0].best_arm == results[1].best_arm
    files = [path for path in (tmp_path / "a").glob("*/*") if path.name != "splits.json"]  # It lists them.
    assert len(files) == 15
    assert all(
        path.read_bytes() == (tmp_path / "b" / path.parent.name / path.name).read_bytes() for path in files
    )


@pytest.mark.slow
def test_the_same_call_resumes_and_then_reprints(compared, reviews, quick, tmp_path, interrupt):
    started = interrupt(fit, "train", at=5)
    with pytest.raises(KeyboardInterrupt):
        unhorse.compare(reviews, tmp_path, seeds=3, workers=1, **quick)
    for _ in range(2):
        assert figures(unhorse.compare(reviews, tmp_path, seeds=3, workers=1, **quick)) == figures(
            compared[0]
        )
    assert len(started) == 10


def test_a_different_run_is_refused_by_name(compared, reviews, make_reviews, quick):
    out = compared[1]
    with pytest.raises(UnhorseError, match="different run: `seeds` was 3, now 5"):
        unhorse.compare(reviews, out, **quick)
    with pytest.raises(UnhorseError, match="hash of the data"):
        unhorse.compare(make_reviews(449), out, seeds=3, **quick)
    with pytest.raises(UnhorseError, match="command was compare, now train"):
        unhorse.train(reviews, out, **quick)


@pytest.mark.slow
def test_divergence_in_a_worker_frees_the_folder_for_the_mended_call(reviews, quick, tmp_path):
    with pytest.raises(UnhorseError, match="diverged"):
        unhorse.compare(reviews, tmp_path, seeds=2, workers=2, **quick | {"learning_rate": 1e6})
    assert unhorse.train(reviews, tmp_path, **quick).test_accuracy > 0.75


def test_the_smallest_data_that_splits_still_gets_a_verdict(quick, tmp_path):
    rows = [(f"film {word} {label}", label) for label in ("yes", "no") for word in ("a", "b", "c")]
    assert unhorse.compare(rows, tmp_path, seeds=2, workers=1, **quick).verdict == "undecided"


@pytest.mark.slow
def test_where_nbsvm_is_the_model_to_keep_it_is_attacked_with_disguises(reviews, quick, tmp_path):
    untrained = quick | {"epochs": 1, "learning_rate": 1e-6, "embedding_learning_rate": 1e-6}
    result = unhorse.compare(reviews, tmp_path, seeds=2, workers=1, audit_rows=90, **untrained)
    found = result.linear_under_disguise
    assert (result.best_arm, found.rows, found.clean) == ("nbsvm", 90, result.arms["nbsvm"].accuracy)
    assert max(found.threats.values()) < found.clean / 2
    assert f"to {found.threats['typos']:.1%} with typos" in (tmp_path / "report.html").read_text()
