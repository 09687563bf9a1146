"""The forms in which people's models answer, and how each is read as class probabilities."""

import enum
import json
from types import SimpleNamespace

import numpy as np
import pandas
import polars
import pytest
import torch
from opened import opened
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import unhorse
from unhorse import UnhorseError
from unhorse.audit.searches.victim import VictimError

TEXTS, SPAM = ["win cash", "win a prize", "see you"], [0.875, 0.625, 0.125]


def spam(texts):
    return [0.875 if "cash" in text else 0.625 if "win" in text else 0.125 for text in texts]


def target(model, labels=("ham", "spam"), harmless="ham", **mapping):
    """The first label's texts are harmless, unless it is the only one."""
    rows = [
        (f"{'see you' if at == 0 and len(labels) > 1 else 'win cash'} {n}", label)
        for at, label in enumerate(labels)
        for n in range(6)
    ]
    return opened(model, rows, harmless, **mapping)


def scores(found, texts=TEXTS):
    """Return each text's chance of any class but the harmless one."""
    rows = found.victim.probabilities(texts)
    assert rows.shape == (len(texts), len(found.matched.scorer.classes))
    assert rows.sum(1) == pytest.approx(1)
    return np.delete(rows, found.target, 1).sum(1).tolist()


def predicted(found, texts=TEXTS):
    return [found.matched.scorer.classes[number] for number in found.victim.probabilities(texts).argmax(1)]


def top_label(ham="ham", other="spam"):
    return lambda texts: [{"label": other if p > 0.5 else ham, "score": max(p, 1 - p)} for p in spam(texts)]


def bare(ham="ham", other="spam"):
    return lambda texts: [other if p > 0.5 else ham for p in spam(texts)]


GRADED = {
    "list": spam,
    "array": lambda texts: np.array(spam(texts), np.float32),
    "column": lambda texts: np.array(spam(texts))[:, None],
    "tensor": lambda texts: torch.tensor(spam(texts), requires_grad=True),
    "squeezed": lambda texts: torch.tensor(spam(texts)).squeeze(),
    "tensors": lambda texts: list(torch.tensor(spam(texts), requires_grad=True)),
    "generator": lambda texts: iter(spam(texts)),
    "series": lambda texts: pandas.Series(spam(texts), index=range(7, 7 + len(texts))),
    "polars": lambda texts: polars.Series(spam(texts)),
    "named score": lambda texts: [{"score": p} for p in spam(texts)],
    "named for the target": lambda texts: [{"ham": 1 - p} for p in spam(texts)],
    "unnamed columns": lambda texts: [[1 - p, p] for p in spam(texts)],
    "top label": top_label(),
    "top label in a list": lambda texts: [[one] for one in top_label()(texts)],
    "top label in a frame": lambda texts: pandas.DataFrame(top_label("HAM", "SPAM")(texts)),
    "only what it looks for": lambda texts: [{"label": "spam", "score": p} for p in spam(texts)],
    "sigmoids": lambda texts: [[p / 2, 0.0625, p] for p in spam(texts)],
    "two kinds of harm": lambda texts: [[p, p / 2] for p in spam(texts)],
    "sigmoids that sum to 1 on spam": lambda texts: [[p, 0.125] for p in spam(texts)],
    "a sigmoid for each label": lambda texts: [[0.9 - p, p] for p in spam(texts)],
    "named sigmoids": lambda texts: [{"scam": p / 2, "ham": 0.9, "advert": p} for p in spam(texts)],
    "sigmoids in a frame": lambda texts: pandas.DataFrame({"scam": spam(texts), "advert": 0.0625}),
    "sigmoids of a pipeline": lambda texts: [
        [{"label": "scam", "score": p}, {"label": "advert", "score": p / 2}] for p in spam(texts)
    ],
}


@pytest.mark.parametrize("labels", [("ham", "spam"), ("spam",)], ids=["both", "only spam"])
@pytest.mark.parametrize("form", GRADED)
def test_the_score_is_exactly_the_users_number(form, labels):
    found = target(GRADED[form], labels)
    assert scores(found) == SPAM
    assert found.matched.has_scores
    assert found.notes
    assert [found.matched.numbers["spam"]] * 2 + [found.target] == [
        found.matched.scorer.classes.index(name) for name in predicted(found)
    ]


class Verdict(enum.StrEnum):
    HAM, SPAM = "ham", "spam"


@pytest.mark.parametrize("labels", [("ham", "spam"), ("spam",)], ids=["both", "only spam"])
@pytest.mark.parametrize(
    ("model", "mapping"),
    [
        (bare(), {}),
        (bare("Ham", "SPAM"), {}),
        (bare(*Verdict), {}),
        (bare(False, True), {}),
        (bare(0, 1), {"ham": "0", "spam": "1"}),
        (bare("LABEL_1", "LABEL_0"), {"ham": "1", "spam": "LABEL_0"}),
        (bare({"label": "ham"}, {"label": "spam"}), {}),
        (lambda texts: pandas.Series(bare()(texts)), {}),
        (lambda texts: torch.tensor(spam(texts)) > 0.5, {}),
        (SimpleNamespace(predict=lambda texts: np.array(bare()(texts))), {}),
    ],
)
def test_bare_labels_and_booleans_have_no_scores(model, mapping, labels):
    found = target(model, labels, **mapping)
    assert (scores(found), found.matched.has_scores) == ([1, 1, 0], False)


@pytest.mark.parametrize(
    ("labels", "harmless", "mapping", "high"),
    [
        (("valid", "abuse"), "valid", {}, ["abuse"]),
        (("ham", "spam", "scam"), "HAM", {}, ["scam", "spam"]),
        (("ham", "spam", "scam"), "ham", {"spam": "1"}, ["scam", "spam"]),
        (("ham", "spam"), "ham", {"ham": "1"}, ["ham"]),
        (("0", "1"), "1", {}, ["1"]),
        (("0",), "1", {}, ["1"]),
        (("False", "True"), "True", {}, ["True"]),
        (("1",), None, {}, ["1"]),
        (("valid", "abuse"), None, {}, ["valid"]),
        (("9", "10"), None, {}, ["10"]),
        (("valid", "abuse"), None, {"abuse": "1"}, ["abuse"]),
        (("a", "b", "c"), None, {"b": "0"}, ["a", "c"]),
    ],
)
def test_which_labels_one_score_is_the_chance_of(labels, harmless, mapping, high):
    found = target(spam, labels, harmless, **mapping)
    (row,) = found.victim.probabilities(["cash"])
    assert sorted(label for label, number in found.matched.numbers.items() if row[number] == 0.875) == high
    assert len(set(found.matched.scorer.classes)) == 2
    assert any(note.code == "one_score" for note in found.notes) != bool(mapping)


def test_a_score_that_is_often_an_integer_is_no_label():
    def rules(texts):
        return [0.75 if text == "win cash 1" else 0 for text in texts]

    assert scores(target(rules), texts=["win cash 1", "hello"]) == [0.75, 0]


@pytest.mark.parametrize("build", [bare, top_label])
def test_a_class_that_the_data_lacks_is_another_class(build):
    def model(texts):
        return [build("ham", "advert" if "prize" in text else "spam")([text])[0] for text in texts]

    found = target(model)
    assert not any("advert" in note for note in found.notes)
    assert predicted(found) == ["spam", "another class", "ham"]
    assert any("advert" in note for note in found.notes)


def test_a_top_label_with_a_low_score_stays_the_prediction():
    def model(texts):
        return [{"label": "spam", "score": 0.4} if t == "close" else top_label()([t])[0] for t in texts]

    assert predicted(target(model), ["close"]) == ["spam"]


def test_the_target_may_be_the_models_own_name_or_its_only_other_class():
    mapped = target(top_label("LABEL_0", "LABEL_1"), harmless="LABEL_0", ham="LABEL_0", spam="LABEL_1")
    assert scores(mapped) == SPAM
    for model in (GRADED["unnamed columns"], lambda texts: [{"a": 1 - p, "1": p} for p in spam(texts)]):
        assert scores(target(model, ["spam"], spam="1")) == SPAM


def test_a_label_map_chooses_among_sigmoids_and_names_the_stored_run():
    def model(texts):
        return [{"scam": p, "advert": p / 2, "rude": 0.25} for p in spam(texts)]

    every, some, same = target(model), target(model, spam="advert, rude"), target(model, spam="scam,rude")
    assert scores(some) == [0.4375, 0.3125, 0.25]
    assert scores(every) == scores(same) == scores(target(model, ham="advert"))
    assert len({every.matched.digest, some.matched.digest, same.matched.digest}) == 3


def test_without_a_target_the_largest_sigmoid_wins():
    found = target(lambda texts: [{"spam": p / 2, "ham": 0.25} for p in spam(texts)], harmless=None)
    assert predicted(found) == ["spam", "spam", "ham"]
    assert found.victim.probabilities(TEXTS)[:, 0] == pytest.approx([p / (p + 0.5) for p in SPAM])


@pytest.mark.parametrize("odd", [[0, 0], [np.nan, np.nan]])
def test_one_odd_row_does_not_turn_probabilities_into_sigmoids(odd):
    found = target(lambda texts: [odd if text == "see you 3" else [0.75, 0.25] for text in texts])
    assert not any(note.code == "sigmoids" for note in found.notes)
    with pytest.raises(VictimError, match="sum to 1" if odd[0] == 0 else "NaN"):
        found.victim.probabilities(["see you 3"])


@pytest.mark.parametrize("labels", [["ham", "spam"], ["ham", "scam", "spam"]])
def test_a_linear_svm_by_its_margins_or_its_labels(labels):
    svm = make_pipeline(CountVectorizer(), LinearSVC()).fit(TEXTS[::-1][: len(labels)], labels)
    margins = svm.decision_function(TEXTS)
    expected = expit(margins) if len(labels) == 2 else 1 - softmax(margins, 1)[:, 0]
    wrapper = SimpleNamespace(classes_=labels, decision_function=lambda texts: svm.decision_function(texts))
    for model in (svm, svm.decision_function, wrapper):
        found = target(model)
        assert scores(found) == pytest.approx(expected)
        assert found.notes[0].code == "uncalibrated"
    for model in (svm, svm.predict):
        assert predicted(target(model)) == list(svm.predict(TEXTS))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (lambda texts: [100 * p for p in spam(texts)], {}, "gave 12.5.*divide"),
        (lambda texts: [[p, 4 * p] for p in spam(texts)], {}, "gave 3.5.*logits"),
        (lambda texts: [{"label": "spam", "score": 7}] * len(texts), {}, "gave 7"),
        (lambda texts: [np.nan] * len(texts), {}, "NaN"),
        (lambda texts: [None] * len(texts), {}, "index 0 is missing"),
        (lambda text: "cash" in text, {}, "as a list or an array .* not False"),
        (lambda texts: [], {}, "0 answers for 1"),
        (object(), {}, "no predict_proba"),
        (spam, {"labels": "abc", "harmless": None}, "`target`.*`label_map="),
        (spam, {"labels": ["spam"], "harmless": None}, "`target`"),
        (spam, {"spam": "junk"}, "no class 'junk'"),
        (top_label("LABEL_0", "LABEL_1"), {}, "`label_map='ham=LABEL_0'`"),
        (bare(0, 1), {}, "`label_map='ham=0'`"),
        (bare("ham", "junk"), {}, "`label_map='spam=junk'`"),
        (bare("ham", "junk"), {"spam": "jnuk"}, "`label_map='spam=junk'`"),
        (bare("ok", "spam"), {"labels": ["spam"]}, "`label_map='ham=ok'`"),
        (bare(0, 1), {"labels": "12", "harmless": None}, "none matches '2'"),
        (
            lambda texts: [{"label": bare()([text])[0], "score": spam([text])[0]} for text in texts],
            {},
            "chose 'ham' with a score of 0.125",
        ),
        (GRADED["sigmoids"], {"harmless": None}, "sigmoids.*`target`.*`label_map`"),
        (GRADED["named sigmoids"], {"harmless": None}, r"no class for the labels \['spam'\].*`target`"),
        (GRADED["named sigmoids"], {"spam": "scam,rude"}, "no column 'rude'"),
        (GRADED["named sigmoids"], {"spam": "scam", "ham": "scam"}, "must leave"),
    ],
)
def test_answers_that_cannot_be_read_are_refused_early(model, arguments, message):
    with pytest.raises(UnhorseError, match=message):
        target(model, **arguments)


def test_a_label_that_the_model_rarely_gives_is_confirmed_by_mapping_it_to_itself():
    assert predicted(target(bare("ham", "junk"), spam="spam")) == ["junk", "junk", "ham"]


@pytest.mark.parametrize(("usual", "late"), [(spam, 1.5), (spam, np.nan), (spam, "spam"), (bare(0, 1), 0.5)])
def test_a_later_answer_of_another_form_fails_that_text(usual, late):
    found = target(lambda texts: [late] if texts == ["late"] else usual(texts), "01", "0")
    with pytest.raises(VictimError):
        found.victim.probabilities(["late"])


@pytest.mark.parametrize("model", [spam, top_label(), bare(), GRADED["named sigmoids"]])
def test_a_file_of_only_spam_is_audited(model, tmp_path):
    (table := tmp_path / "table.json").write_text(json.dumps({"win": ["get"]}))
    rows = [("win a big prize", "spam"), ("win some cash now", "spam"), ("a plain text here", "spam")]
    result = unhorse.attack(model, rows, target="ham", substitutes=table, preset="paper", progress=False)
    assert [(one.adversarial, one.after.label) for one in result.examples] == [("get a big prize", "ham")]
    assert (result.counts.robust, result.counts.wrong) == (1, 1)
