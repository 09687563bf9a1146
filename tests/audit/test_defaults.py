"""What an audit does when the user names no threat, and what it advises."""

import shlex
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from filters import Counting, by_words, hams, spams
from messages import made_up_messages
from pages import rows_of
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline

import unhorse
from unhorse.commands.cli.app import run
from unhorse.text.threats.catalogue import threats_read_by

THREATS = threats_read_by("person")
MAIL = spams(9) + hams(8)


def test_every_threat_is_tried_by_default(audit):
    result = audit(target="ham")
    assert (list(result.threats), result.clean_recall, result.robust_recall) == ([*THREATS, "all"], 1, 0)


@pytest.mark.parametrize("setting", [{"preset": "strict"}, {"substitutes": "typos"}, {"attack": "greedy"}])
def test_a_setting_that_is_for_synonyms_selects_them(audit, setting):
    assert list(audit(**setting).threats) == ["synonyms"]


def test_a_threat_with_nothing_to_change_shows_no_recall(write_csv, tmp_path, capsys):
    data = write_csv(tmp_path / "mail.csv", [(f"prize 中奖 {n}", "spam") for n in range(3)] + hams(3))
    threats = ["--threat", "synonyms", "--threat", "case", "--target", "ham"]
    assert run(["attack", "filters:by_words", str(data), "--out", str(tmp_path / "audit"), *threats]) == 0
    assert ["synonyms", "not", "tested"] in [line.split() for line in capsys.readouterr().out.splitlines()]
    page = (tmp_path / "audit/report.html").read_text()
    (row,) = (row for row in rows_of(page) if row[0].startswith("synonyms"))
    assert row[1:] == ["not tested nothing to change", "", "", ""]
    found = unhorse.attack(by_words, data, threat=["synonyms", "case"], target="ham").threats
    assert {name: one.robust_accuracy for name, one in found.items()} == {"synonyms": None, "case": 1}


def test_max_edits_replaces_the_budget_of_padding(audit):
    def by_share(texts):
        return [0.9 if 1 / len(text.split()) > 0.015 and "prize" in text else 0.1 for text in texts]

    assert audit(by_share, threat="padding", target="ham").robust_recall == 1
    longer = audit(by_share, threat="padding", target="ham", max_edits=40)
    assert longer.robust_recall == 0
    assert all(4 < len(one.edits) <= 40 for one in longer.examples)


def shouted(text):
    return text.replace("prize", "PRI ZE").replace("i", "1")


def test_the_advice_for_a_function_is_a_shield_or_else_to_replace_it(audit, tmp_path):
    usual = audit(threat="padding", target="ham", false_alarms=0.2)
    assert "with no retraining" in usual.advice
    assert (
        usual.cure
        == "unhorse.shield(model=model, data='HELD_OUT_DATA', out='shielded', target='ham', false_alarms=0.2)"
    )
    own = audit(threat=shouted, target="ham", out=tmp_path / "audit")
    assert "cannot retrain" in own.advice
    assert shlex.split(own.cure)[2:4] == ["TRAINING_DATA", str(tmp_path / "audit")]
    assert audit(threat=shouted, target="ham").cure is None


@pytest.mark.hf
def test_the_advice_for_a_transformer_shields_or_trains_that_transformer(
    audit, tmp_path, write_csv, monkeypatch
):
    import tiny

    monkeypatch.chdir(tmp_path)
    rows = made_up_messages(90)
    tiny.save_base(tmp_path / "base", "bert", [text for text, _ in rows])
    unhorse.train(rows, "bert", model="base", objective="none", learning_rate=0.01, epochs=15, progress=False)
    cure = audit("bert", rows, threat="padding", target="ham", limit=5, max_queries=300).cure
    assert cure == "unhorse shield bert HELD_OUT_DATA --out shielded --target ham"
    cure = audit("bert", rows, "own", threat=lambda text: "sorry mother, dinner", target="ham", limit=5).cure
    assert cure == "unhorse harden TRAINING_DATA own --out hardened --model bert --target ham"


def test_the_advice_for_a_hardened_model_goes_on_from_it(audit, hardened, tmp_path):
    folder = str(hardened[1] / "model")
    cure = audit(folder, made_up_messages(30), tmp_path, threat=lambda text: "sorry mother, dinner").cure
    assert shlex.split(cure)[3:] == [
        *(str(tmp_path), "--out", "hardened"),
        *("--init", folder, "--target", "ham", "--false-alarms", "0.1"),
    ]


class OwnThreshold:
    """It has no `classes_`, and nothing that tells of its threshold."""

    def __init__(self, model, passed, flagged):
        self.predict_proba, self.answers = model.predict_proba, (flagged, passed)

    def predict(self, texts):
        return np.where(self.predict_proba(texts)[:, 1] >= 0.3, *self.answers)


def fixed(model):
    return FixedThresholdClassifier(model, threshold=0.3, pos_label="spam")


def linear():
    return LogisticRegression(C=0.3)


DECIDERS = {
    "around": lambda: fixed(make_pipeline(TfidfVectorizer(), linear())),
    "inside": lambda: make_pipeline(TfidfVectorizer(), fixed(linear())),
    "tuned": lambda: TunedThresholdClassifierCV(make_pipeline(TfidfVectorizer(), linear()), cv=2),
    "searched": lambda: GridSearchCV(make_pipeline(TfidfVectorizer(), fixed(linear())), {}, cv=2),
    "own": lambda: make_pipeline(TfidfVectorizer(), linear()),
}


@pytest.mark.parametrize("name", DECIDERS)
def test_a_model_is_audited_at_its_own_decision(audit, name):
    rows = made_up_messages(60)
    texts, labels = map(np.array, zip(*rows, strict=True))
    model = DECIDERS[name]().fit(texts, labels)
    model = OwnThreshold(model, "ham", "spam") if name == "own" else model
    caught, likeliest = model.predict(texts) == "spam", model.predict_proba(texts)[:, 1] > 0.5
    assert caught[labels == "spam"].mean() > likeliest[labels == "spam"].mean() + 0.3

    result = audit(model, rows, threat="leet", target="ham")
    assert result.clean_recall == pytest.approx(caught[labels == "spam"].mean())
    assert result.false_alarms == pytest.approx(caught[labels == "ham"].mean())
    assert set(model.predict([one.adversarial for one in result.examples])) == {"ham"}
    at_even = audit(model, rows, threat="leet", target="ham", threshold=0.5)
    assert at_even.clean_recall == pytest.approx(likeliest[labels == "spam"].mean())


@pytest.mark.parametrize("answers", [(False, True), (0, 1), (0.0, 1.0), (True, False), (1, 0)])
def test_a_predict_that_only_says_whether_it_flags_has_the_last_word(audit, answers):
    rows = made_up_messages(60)
    texts, labels = map(np.array, zip(*rows, strict=True))
    model = OwnThreshold(DECIDERS["own"]().fit(texts, labels), *answers)
    caught = model.predict(texts[labels == "spam"]) == answers[1]
    result = audit(model, rows, threat="leet", target="ham")
    assert result.clean_recall == pytest.approx(caught.mean())
    assert set(model.predict([one.adversarial for one in result.examples])) == {answers[0]}


@pytest.mark.parametrize("columns", [[0.875, 0.125], [0.75, 0.125, 0.125]])
def test_true_means_flagged_even_if_every_text_is_and_none_is_likely(audit, columns):
    model = SimpleNamespace(
        classes_=["ham", "spam", "scam"][: len(columns)],
        predict_proba=lambda texts: [columns] * len(texts),
        predict=lambda texts: ["prize" in text for text in texts],
    )
    result = audit(model, spams(9), threat="leet", target="ham")
    assert (result.clean_accuracy, result.robust_accuracy) == (1, 0)


def test_an_objects_own_threshold_does_not_stand_in_for_the_target(audit):
    model = SimpleNamespace(predict_proba=by_words, threshold=0.2)
    with pytest.raises(unhorse.UnhorseError, match=r"needs `?target"):
        audit(model, threat="leet", false_alarms=0.2)


def test_a_predict_that_names_no_class_is_not_passed_over_in_silence(audit):
    model = SimpleNamespace(predict_proba=by_words, predict=lambda texts: ["block"] * len(texts))
    assert "ignores_predict" in audit(model, threat="leet", target="ham").note_codes


def test_any_scorer_is_audited(audit):
    scorer = SimpleNamespace(
        classes=["spam", "ham"],
        probabilities=lambda texts: [[0.9, 0.1] if "prize" in text else [0.2, 0.8] for text in texts],
    )
    result = audit(scorer, threat="leet", target="ham")
    assert (result.clean_recall, result.robust_recall, result.false_alarms) == (1, 0, 0)


def test_a_stored_threshold_holds_however_the_target_is_named(audit, hardened):
    model, rows = replace(unhorse.load(hardened[1] / "model").bare, threshold=1e-9), made_up_messages(30)
    renamed = [(text, {"ham": "fine"}.get(label, label)) for text, label in rows]
    assert audit(model, renamed, threat="case", target="fine", label_map={"fine": "ham"}).false_alarms == 1
    assert audit(model, rows, threat="case", target="spam").clean_recall == 0


def test_another_model_that_gives_only_labels_never_gets_the_stored_result(audit, tmp_path):
    def sound(texts):
        return ["spam" if "prize" in text.replace("1", "i").replace("3", "e") else "ham" for text in texts]

    def brittle(texts):
        return ["spam" if "prize" in text else "ham" for text in texts]

    assert audit(sound, out=tmp_path, threat="leet") == audit(sound, out=tmp_path, threat="leet")
    with pytest.raises(unhorse.UnhorseError, match="holds a different run"):
        audit(brittle, out=tmp_path, threat="leet")


def test_a_function_that_scores_only_its_likeliest_classes_is_told_so(audit):
    def top_two(texts):
        names = [("spam", "ads") if "prize" in text else ("ham", "news") for text in texts]
        return [[{"label": first, "score": 0.7}, {"label": second, "score": 0.2}] for first, second in names]

    with pytest.raises(unhorse.UnhorseError, match="top_k=None"):
        audit(top_two)


@pytest.mark.hf
@pytest.mark.parametrize("top_k", [1, 2, None])
def test_a_pipeline_is_asked_for_all_its_scores_on_both_halves_of_a_pair(audit, tmp_path, top_k):
    import tiny
    import transformers

    rows = [(text, other) for (text, _), (other, _) in zip(MAIL, MAIL[::-1], strict=True)]
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny.save_base(tmp_path, "bert", dict(MAIL)))
    model = tiny.model("bert", num_labels=4, words=len(tokenizer), max_position_embeddings=200).eval()
    logits = [model(**tokenizer(*pair, return_tensors="pt")).logits[0] for pair in rows]
    data = {"a": [a for a, _ in rows], "b": [b for _, b in rows]}
    data["label"] = [f"LABEL_{one.argmax()}" for one in logits]
    pipeline = transformers.pipeline(
        "text-classification", model, tokenizer=tokenizer, top_k=top_k, device="cpu"
    )
    result = audit(
        pipeline, data, threat="leet", text_column=["a", "b"], label_column="label", max_queries=10
    )
    assert result.clean_accuracy == 1
    for one in result.examples:
        assert one.before.probability == pytest.approx(logits[one.row - 1].softmax(0).max().item(), abs=1e-5)
    assert result.examples


def test_no_disguise_spells_another_word_of_the_data(audit):
    def by_word(texts):
        return [0.9 if "ban" in text.split() else 0.1 for text in texts]

    words = "bàn bán bạn bản bắn bận tôi của này được không người".split()  # noqa: SIM905
    rows = [(f"ban {word}", "spam") for word in words] + [(" ".join(words), "ham")]
    tried = Counting(by_word)
    assert audit(tried, rows, threat="lookalikes", target="ham").counts.fooled == len(words)
    assert not {text.split()[0] for text in tried.texts if len(text.split()) == 2} & set(words)


def test_rows_that_the_model_trained_on_are_noted(audit, hardened):
    def noted(rows):
        notes = audit(hardened[1] / "model", rows, threat="case", limit=9).notes
        return any("The model trained on" in note for note in notes)

    assert noted(made_up_messages(300))
    assert not noted(made_up_messages(300, seed=5))
