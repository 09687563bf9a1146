import json
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
import tokenizers
import topics
from scipy.stats import spearmanr
from sklearn.metrics import root_mean_squared_error
from topics import QUICK

import unhorse
from unhorse.models.heads import HEADS

TEST = topics.priced(80, seed=1)
TEXTS, PRICES = [row["text"] for row in TEST], np.array([row["price"] for row in TEST])
OPTIONS = QUICK | {"task": "regression", "model": "cnn"}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prices")
    return topics.save(folder / "train.jsonl", topics.priced(300)), topics.save(folder / "test.jsonl", TEST)


@pytest.fixture(scope="module")
def compared(files):
    out = files[0].parent / "run"
    return unhorse.compare(files[0], out, test=files[1], seeds=2, workers=1, audit_rows=10, **OPTIONS), out


def values_by(model, texts=TEXTS):
    return np.array([one.value for one in unhorse.predict(model, text=texts).predictions])


def served(folder):
    batch = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode_batch(TEXTS)
    inputs = {
        "input_ids": [one.ids for one in batch],
        "attention_mask": [one.attention_mask for one in batch],
    }
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return session.run(["values"], {one.name: np.array(inputs[one.name]) for one in session.get_inputs()})[0]


def test_the_figures_are_those_of_scikit_learn_and_scipy_in_the_unit_of_the_labels(compared):
    result, out = compared
    values = values_by(out / "ridge")
    expected = {"rmse": root_mean_squared_error(PRICES, values), "spearman": spearmanr(PRICES, values)[0]}
    assert result.arms["ridge"].test_scores == pytest.approx(expected)
    kept = root_mean_squared_error(PRICES, values_by(out / "vanilla"))
    assert pytest.approx(kept, rel=1e-4) in [one.test_score for one in result.arms["vanilla"].runs]
    assert max(kept, expected["rmse"]) < PRICES.std() / 2


def test_a_smaller_error_is_the_gain(compared):
    result, out = compared
    errors = {name: arm.test_score.mean for name, arm in result.arms.items()}
    assert result.difference.mean == pytest.approx(errors["adversarial"] - errors["vanilla"])
    assert result.best_arm == min(result.arms, key=lambda name: result.arms[name].dev_score)
    assert dict(unhorse.verdict(out).difference) == pytest.approx(dict(result.difference))
    assert "accuracy" not in result.summary[0]


@pytest.mark.slow
def test_the_unit_of_the_labels_changes_nothing(files, tmp_path):
    cents = [row | {"price": 100 * row["price"] - 5e4} for row in topics.priced(300)]
    one, other = (
        unhorse.train(data, tmp_path / data.stem, objective="none", **OPTIONS | {"epochs": 2}).test_scores
        for data in (files[0], topics.save(tmp_path / "cents.jsonl", cents))
    )
    assert other == pytest.approx({"rmse": 100 * one["rmse"], "spearman": one["spearman"]}, rel=1e-3)


@pytest.mark.parametrize("arm", ["vanilla", "ridge"])
def test_an_attack_pushes_the_number_out_of_the_tolerance(compared, files, arm):
    model = compared[1] / arm
    audit = unhorse.attack(model, files[1], threat="typos", tolerance=60, progress=False)
    assert audit.clean_accuracy == pytest.approx((abs(values_by(model) - PRICES) <= 60).mean())
    labels = PRICES[[one.row - 1 for one in audit.examples]]
    assert len(labels) > 20
    assert (abs(values_by(model, [one.adversarial for one in audit.examples]) - labels) > 60).all()


@pytest.mark.parametrize("arm", ["vanilla", "ridge"])
def test_an_export_gives_the_number_itself(compared, tmp_path, arm):
    unhorse.export(compared[1] / arm, tmp_path / "served")
    np.testing.assert_allclose(served(tmp_path / "served")[:, 0], values_by(compared[1] / arm), rtol=1e-5)


@pytest.mark.parametrize(
    "model",
    [
        "cnn",
        "ridge",
        *(pytest.param(one, marks=[pytest.mark.slow, pytest.mark.hf]) for one in ("bert", "gpt2")),
    ],
)
def test_labels_far_from_zero_give_the_scored_model_everywhere(model, tmp_path):
    def shifted(name, rows):
        return topics.save(tmp_path / name, [row | {"price": 1e9 + row["price"] / 20} for row in rows])

    train, test = shifted("train.jsonl", topics.priced(100)), shifted("test.jsonl", TEST)
    options = OPTIONS if model == "cnn" else {"task": "regression", "model": model, "progress": False}
    if model in ("bert", "gpt2"):
        import tiny

        options |= {"model": tiny.save_base(tmp_path / "base", model, TEXTS), "learning_rate": 0.02}
    scores = unhorse.train(train, tmp_path / "model", test=test, objective="none", **options).test_scores
    values, labels = values_by(tmp_path / "model"), 1e9 + PRICES / 20
    assert root_mean_squared_error(labels, values) == pytest.approx(scores["rmse"], rel=1e-5)
    assert values.std() > 1
    (shown,) = unhorse.predict(tmp_path / "model", text=TEXTS[:1]).predictions
    assert shown.label == f"{values[0]:.1f}"

    unhorse.load(tmp_path / "model").save(tmp_path / "copy")
    unhorse.export(tmp_path / "copy", tmp_path / "served")
    for found in (unhorse.load(tmp_path / "copy").probabilities(TEXTS), served(tmp_path / "served")):
        np.testing.assert_allclose(found[:, 0], values, rtol=0, atol=1e-4)
    audit = unhorse.attack(
        tmp_path / "model", test, threat="typos", tolerance=4, max_queries=9, progress=False
    )
    assert audit.clean_accuracy == pytest.approx((abs(values - labels) <= 4).mean())


def test_hardening_is_refused(files):
    with pytest.raises(unhorse.UnhorseError, match="Hardening is for classes"):
        unhorse.harden(files[0], task="regression")


@pytest.mark.slow
def test_a_study_keeps_the_trial_with_the_least_error(files):
    result = unhorse.study(files[0], trials=3, seeds=2, audit_rows=0, workers=1, **OPTIONS | {"epochs": 3})
    search = result.searches["vanilla"]
    assert search.winner.score == min(trial.score for trial in search.trials)


@pytest.mark.slow
@pytest.mark.hf
def test_a_fine_tuned_model_gives_the_number_in_plain_transformers(files, tmp_path):
    import tiny
    import transformers

    base = tiny.save_base(tmp_path / "base", "bert", TEXTS)
    options = {"task": "regression", "learning_rate": 0.02, "epochs": 6, "device": "cpu", "progress": False}
    result = unhorse.train(files[0], tmp_path / "model", model=base, metric="spearman", **options)
    assert result.test_score.mean > 0.8
    plain = transformers.pipeline("text-classification", str(tmp_path / "model"), device="cpu")
    values = [one["score"] for one in plain(TEXTS[:5])]
    np.testing.assert_allclose(values, values_by(tmp_path / "model", TEXTS[:5]), rtol=1e-5)


@pytest.mark.slow
def test_a_cross_validation_predicts_every_row(files, tmp_path):
    options = OPTIONS | {"folds": 2, "seeds": 2, "epochs": 1, "workers": 1, "audit_rows": 4}
    ridge = unhorse.compare(files[1], tmp_path, **options).arms["ridge"]
    saved = json.loads((tmp_path / "predictions.json").read_text())
    assert sorted(saved["labels"]) == sorted(PRICES)
    error = root_mean_squared_error(saved["labels"], saved["arms"]["ridge"][0]["predictions"])
    assert ridge.test_score.mean == pytest.approx(error)


def test_ridge_trains_alone_and_numbers_as_classes_get_the_advice(compared, files, tmp_path):
    alone = unhorse.train(files[0], tmp_path, test=files[1], task="regression", model="ridge", progress=False)
    assert alone.test_scores == compared[0].arms["ridge"].test_scores
    with pytest.raises(unhorse.UnhorseError, match="task='regression'"):
        unhorse.train(files[0], tmp_path / "classes", label_column="price")


def test_an_export_that_rounds_labels_far_from_zero_is_refused(tmp_path, monkeypatch):
    rows = [row | {"price": 1e9 + row["price"] / 20} for row in topics.priced(60)]
    unhorse.train(rows, tmp_path / "model", task="regression", model="ridge", progress=False)
    exact = HEADS["regression"]
    rounding = replace(exact, outputs=lambda task, logits: exact.outputs(task, logits).float())
    monkeypatch.setitem(HEADS, "regression", rounding)
    with pytest.raises(unhorse.UnhorseError, match="gives other values"):
        unhorse.export(tmp_path / "model", tmp_path / "served")


def test_one_test_row_is_refused_before_training(tmp_path):
    rows = [(f"word{n % 7} thing {n % 5}", float(n % 7)) for n in range(60)]
    with pytest.raises(unhorse.UnhorseError, match="an interval needs more"):
        unhorse.train(rows, tmp_path / "run", model="ridge", task="regression", test=rows[:1])
    assert not (tmp_path / "run").exists()
