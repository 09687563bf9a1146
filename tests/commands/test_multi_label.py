import csv
import json
import shlex

import numpy as np
import pytest
import topics
from serving import assert_serves
from sklearn.metrics import f1_score
from topics import CUES, QUICK

import unhorse
from unhorse.commands.cli.app import run

NAMES = sorted(CUES)
TEST = topics.labelled(90, seed=1)
TEXTS = [row["text"] for row in TEST]
MARKS = np.array([[name in row["labels"] for name in NAMES] for row in TEST])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("topics")
    return topics.save(folder / "train.jsonl", topics.labelled(400)), topics.save(folder / "test.jsonl", TEST)


@pytest.fixture(scope="module")
def compared(files):
    out = files[0].parent / "run"
    options = QUICK | {"model": "cnn", "seeds": 2, "workers": 1, "audit_rows": 10}
    return unhorse.compare(files[0], out, test=files[1], **options), out


def marks_by(model, texts=TEXTS):
    found = unhorse.predict(model, text=texts).predictions
    return np.array([[name in one.labels for name in NAMES] for one in found])


def test_the_figures_are_those_of_scikit_learn_on_the_kept_models(compared):
    result, out = compared
    assert (result.settings.task, result.settings.metric) == ("multi-label", "macro-f1")
    linear, marks = result.arms["nbsvm"], marks_by(out / "nbsvm")
    assert linear.macro_f1 == pytest.approx(f1_score(MARKS, marks, average="macro"))
    assert linear.accuracy == pytest.approx((marks == MARKS).all(1).mean())
    kept = f1_score(MARKS, marks_by(out / "vanilla"), average="macro")
    assert pytest.approx(kept) in [one.test_macro_f1 for one in result.arms["vanilla"].runs]
    assert min(kept, linear.macro_f1) > 0.9


def test_the_saved_predictions_give_the_same_verdict(compared):
    result, out = compared
    assert dict(unhorse.verdict(out).difference) == pytest.approx(dict(result.difference))
    assert unhorse.verdict(out, metric="auc").arms["vanilla"].mean > 0.95


def test_a_file_of_predictions_has_the_labels_and_each_probability(compared, files, tmp_path):
    model = unhorse.load(compared[1] / "vanilla")
    assert (
        run(["predict", str(compared[1] / "vanilla"), str(files[1]), "--out", str(tmp_path / "p.csv")]) == 0
    )
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text(encoding="utf-8-sig").splitlines()))
    chances = [[float(row[f"p_{name}"]) for name in NAMES] for row in rows]
    np.testing.assert_allclose(chances, model.probabilities(TEXTS), atol=1e-6)
    assert [[name in row["predicted_labels"] for name in NAMES] for row in rows] == marks_by(model).tolist()


@pytest.mark.parametrize("arm", ["vanilla", "nbsvm"])
def test_an_attack_changes_the_labels_or_with_a_target_sheds_them_all(compared, files, arm):
    options = {"threat": "typos", "limit": 25, "max_changed": 0.5, "progress": False}
    model = compared[1] / arm
    examples = unhorse.attack(model, files[1], **options).examples
    before, after = (
        marks_by(model, [getattr(one, text) for one in examples]) for text in ("original", "adversarial")
    )
    assert (before == MARKS[[one.row - 1 for one in examples]]).all()
    assert (before != after).any(1).all()
    examples = unhorse.attack(model, files[1], target="none", **options).examples
    assert not marks_by(model, [one.adversarial for one in examples]).any()
    assert [one.label for one in examples] == [
        ", ".join(sorted(TEST[one.row - 1]["labels"])) for one in examples
    ]


@pytest.mark.parametrize("arm", ["vanilla", "nbsvm"])
def test_an_export_keeps_the_thresholds(compared, tmp_path, arm):
    model = unhorse.load(compared[1] / arm)
    unhorse.export(model, tmp_path / "served")
    assert_serves(tmp_path / "served", model, [TEXTS, [""]])
    config = json.loads((tmp_path / "served/config.json").read_text())
    assert ((model.probabilities(TEXTS) >= config["thresholds"]) == marks_by(model)).all()


def test_what_needs_one_class_a_text_says_so(compared, files, tmp_path):
    with pytest.raises(unhorse.UnhorseError, match="this is a multi-label model"):
        unhorse.explain(compared[1] / "vanilla", "a prize")
    with pytest.raises(unhorse.UnhorseError, match=r"votes.* cannot do .*multi-label"):
        unhorse.train(files[0], tmp_path, model="votes")
    with pytest.raises(unhorse.UnhorseError, match=r"rmse.* is not for multi-label"):
        unhorse.train(files[0], tmp_path, metric="rmse")


HARDENING = QUICK | {"audit_rows": 6, "max_queries": 40, "workers": 1, "defend_against": ["typos", "padding"]}


@pytest.mark.slow
def test_a_hardened_filter_is_kept_as_it_was_scored(files, tmp_path):
    options = HARDENING | {"test": files[1], "target": "none", "false_alarms": 0.1}
    result = unhorse.harden(files[0], tmp_path / "run", **options)
    model, figures = unhorse.load(tmp_path / "run/model"), result.models["hardened"]
    marks, harmful = marks_by(model), MARKS.any(1)
    assert figures.score.mean == pytest.approx(f1_score(MARKS, marks, average="macro"))
    assert figures.detection.recall.mean == marks[harmful].any(1).mean() > 0.9
    assert figures.detection.false_alarms["clean"].mean == marks[~harmful].any(1).mean()
    padding = " ".join(np.array(TEXTS)[~harmful][:4])
    disguised = marks_by(model, [f"{padding} your PR1ZE now, you cl0wn {padding}"])
    assert disguised.tolist() == [[True, True, False]]
    unhorse.export(model, tmp_path / "served")
    assert_serves(tmp_path / "served" / "behind", model.bare)

    def without_cues(text):
        return " ".join(word for word in text.split() if word in topics.FILLER)

    audit = {"target": "none", "threat": without_cues, "limit": 20, "progress": False}
    assert unhorse.attack(model, files[0], tmp_path / "audit", **audit).examples
    again = unhorse.harden([files[0], tmp_path / "audit"], init=tmp_path / "run/model", **options)
    assert again.before == "earlier"
    assert again.data.train_rows > result.data.train_rows


@pytest.mark.slow
def test_without_a_target_hardening_counts_the_rows_with_every_label_right(files, tmp_path):
    options = HARDENING | {"defend_against": ["typos"], "audit_rows": len(TEST)}
    result = unhorse.harden(files[0], tmp_path, test=files[1], **options)
    right = (marks_by(tmp_path / "model") == MARKS).all(1).mean()
    assert result.robustness.clean["hardened"].mean == pytest.approx(right)
    assert result.robustness.threats["leet"].difference.low > 0


@pytest.mark.slow
def test_a_study_tunes_by_macro_f1(files):
    options = {"epochs": 3, "trials": 2, "seeds": 2, "audit_rows": 0, "workers": 1}
    result = unhorse.study(files[0], **QUICK | options)
    assert (result.plan.metric, result.settings.model) == ("macro-f1", "hybrid")
    assert result.arms["vanilla"].macro_f1 > 0.8


@pytest.mark.slow
@pytest.mark.hf
def test_a_fine_tuned_model_opens_in_plain_transformers(files, tmp_path):
    import tiny
    import transformers

    base = tiny.save_base(tmp_path / "base", "bert", TEXTS)
    options = {"model": base, "learning_rate": 0.02, "epochs": 6, "device": "cpu", "progress": False}
    assert unhorse.train(files[0], tmp_path / "model", objective="vat", **options).test_macro_f1 > 0.8
    model = unhorse.load(tmp_path / "model")
    plain = transformers.pipeline("text-classification", str(tmp_path / "model"), top_k=None, device="cpu")
    chances = [
        [one["score"] for one in sorted(row, key=lambda one: one["label"])] for row in plain(TEXTS[:5])
    ]
    np.testing.assert_allclose(chances, model.probabilities(TEXTS[:5]), atol=1e-5)
    unhorse.export(model, tmp_path / "served")
    assert_serves(tmp_path / "served", model, [TEXTS])
    hardening = {"audit_rows": 4, "max_queries": 20, "target": "none", "false_alarms": 0.1}
    result = unhorse.harden(files[0], tmp_path / "hardened", test=files[1], **options | hardening)
    flagged = marks_by(tmp_path / "hardened/model").any(1)
    assert result.models["hardened"].detection.recall.mean == flagged[MARKS.any(1)].mean()


@pytest.mark.parametrize(("given", "model"), [({}, "hybrid"), ({"model": "lstm"}, "lstm")])
def test_the_default_model_is_hybrid_and_the_command_repeats_the_run(files, tmp_path, capsys, given, model):
    result = unhorse.train(files[0], tmp_path, **QUICK | given | {"epochs": 1})
    assert result.settings.model == model
    assert run([*shlex.split(result.command)[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["test_score"] == dict(result.test_score)


@pytest.mark.parametrize("layout", ["list", "names", "marks", "fasttext", "apart"])
def test_what_predict_writes_gets_the_verdict_of_the_models_own_thresholds(compared, files, tmp_path, layout):
    rows, options = [(row["text"], row["labels"]) for row in TEST], {}
    lines = {
        "list": ["text;emotions", *(f"{text};{own}" for text, own in rows)],
        "names": ["text;labels", *(f"{text};{', '.join(own)}" for text, own in rows)],
        "marks": [
            ";".join(["text", *NAMES]),
            *(";".join([t, *map(str, m * 1)]) for t, m in zip(TEXTS, MARKS, strict=True)),
        ],
        "fasttext": [" ".join([*(f"__label__{name}" for name in own), text]) for text, own in rows],
        "apart": ["text", *TEXTS],
    }[layout]
    (data := tmp_path / ("rows.txt" if layout == "fasttext" else "rows.csv")).write_text("\n".join(lines))
    written = [tmp_path / f"{arm}.csv" for arm in ("vanilla", "nbsvm")]
    for file in written:
        unhorse.predict(compared[1] / file.stem, data, out=file)
    options = {"label_column": "emotions"} if layout == "list" else {}
    result = unhorse.verdict([files[1], *written] if layout == "apart" else written, **options)
    for name, arm in result.arms.items():
        assert arm.mean == pytest.approx(f1_score(MARKS, marks_by(compared[1] / name), average="macro"))


def test_a_data_frame_has_the_labels_and_their_probabilities(compared):
    frame = unhorse.predict(compared[1] / "nbsvm", text=["a prize for you"]).to_frame()
    assert (frame["predicted_labels"][0], frame["p_money"][0] > 0.5) == (["money"], True)


def test_vat_compares_squares_within_an_objective_of_weights_too(files, tmp_path):
    def losses(divergence):
        objective = unhorse.SAM(embeddings=unhorse.VAT(strength=0.5, divergence=divergence))
        options = QUICK | {"model": "cnn", "epochs": 1, "objective": objective}
        return unhorse.train(files[0], tmp_path / str(divergence), **options).epochs[0].train_loss

    assert losses(None) == losses("squared") != losses("kl")
