import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from messages import SMALL, made_up_messages
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import unhorse

TEXTS, LABELS = map(list, zip(*made_up_messages(120), strict=True))
SPAM = np.equal(LABELS, "spam")
NEW = ["claim your prіze, w1nner", "sorry mother, dinner tonight"]


def small(**given):
    settings = {name: value for name, value in SMALL.items() if name != "epochs"}
    return unhorse.TextClassifier(**{"epochs": 3, "device": "cpu", "settings": settings} | given)


@pytest.fixture(scope="module")
def fitted():
    return small(target="ham", false_alarms=0.3).fit(TEXTS, LABELS)


def test_it_predicts_at_its_threshold_as_the_saved_model_does(fitted, tmp_path):
    fitted.save(tmp_path)
    harm, threshold = fitted.predict_proba(TEXTS)[:, 1], unhorse.load(tmp_path).threshold
    assert list(fitted.classes_) == ["ham", "spam"]
    assert list(fitted.predict(TEXTS)) == list(np.where(harm >= threshold, "spam", "ham"))
    assert list(fitted.predict(TEXTS)) == [one.label for one in unhorse.predict(tmp_path, TEXTS).predictions]
    assert list(harm >= threshold) != list(harm >= 0.5)
    assert (fitted.predict_proba([]).shape, fitted.predict([""]).shape) == ((0, 2), (1,))


def test_a_pickle_answers_alike_and_a_clone_is_unfitted(fitted):
    copy = pickle.loads(pickle.dumps(fitted))
    assert np.array_equal(copy.predict_proba(NEW), fitted.predict_proba(NEW))
    assert (copy.model_.threshold, is_classifier(copy)) == (fitted.model_.threshold, True)
    with pytest.raises(NotFittedError):
        pickle.loads(pickle.dumps(clone(fitted))).predict(NEW)


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (np.array(TEXTS), np.where(SPAM, 2, 10)),  # As strings these sort the other way.
        (pd.Series(TEXTS, index=range(120, 0, -1)), pd.Series(SPAM)),
        (pd.DataFrame({"text": TEXTS}), np.where(SPAM, "A", "a ")),
    ],
)
def test_labels_come_back_as_they_were_given(texts, labels, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model, wanted = small().fit(texts, labels), np.asarray(labels)[:2]
    assert (list(model.predict(NEW)), model.predict(NEW).dtype) == (list(wanted), wanted.dtype)
    assert list(model.classes_[model.predict_proba(NEW).argmax(1)]) == list(wanted)
    assert (capfd.readouterr(), list(tmp_path.iterdir())) == (("", ""), [])


@pytest.mark.parametrize(
    ("given", "texts", "labels", "message"),
    [
        ({}, "one text", LABELS, "list of texts"),
        ({}, [None, *TEXTS[1:]], LABELS, "Row 0 holds None"),
        ({}, TEXTS[1:], LABELS, "119 texts and 120 labels"),
        ({}, TEXTS, ["ham"] * 120, "at least two classes"),
        ({}, TEXTS, np.linspace(0, 1, 120), "continuous"),
        ({"target": "eggs"}, TEXTS, LABELS, "none of the classes"),
        ({"false_alarms": 0.1}, TEXTS, LABELS, "`false_alarms` needs `target`"),
        ({"settings": {"out": "here"}}, TEXTS, LABELS, "no training setting 'out'"),
    ],
)
def test_bad_input_is_a_value_error(given, texts, labels, message):
    with pytest.raises(ValueError, match=message):
        small(**given).fit(texts, labels)


@pytest.mark.slow
def test_it_works_inside_scikit_learns_tools(tmp_path):
    assert cross_val_score(small(), TEXTS, LABELS, cv=2, scoring="roc_auc").min() > 0.9
    assert list(CalibratedClassifierCV(small(), cv=2).fit(TEXTS, SPAM).predict(NEW)) == [True, False]
    pipeline = make_pipeline(FunctionTransformer(np.char.lower), small())
    search = GridSearchCV(pipeline, {"textclassifier__epochs": [1, 3]}, cv=2, error_score="raise")
    assert list(search.fit(np.array(TEXTS), LABELS).predict(NEW)) == ["spam", "ham"]
    assert unhorse.export(search.best_estimator_[-1].model_, tmp_path).classes == ["ham", "spam"]


@pytest.mark.slow
def test_a_class_of_one_row_and_empty_texts_are_no_obstacle():
    model = small().fit([*TEXTS[:12], "", "a lone text"], [*LABELS[:12], "ham", "rare"])
    assert model.predict_proba(NEW).shape == (2, 3)


def test_importing_unhorse_loads_neither_torch_nor_scikit_learn():
    script = "import sys, unhorse; dir(unhorse); sys.exit(len({'torch', 'sklearn'} & {*sys.modules}))"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_an_audit_takes_its_threshold(fitted):
    rows = list(zip(TEXTS, LABELS, strict=True))
    audit = unhorse.attack(fitted, rows, threat="invisible", limit=2, max_queries=5, progress=False)
    assert audit.threshold == fitted.model_.threshold
    assert audit.robust_accuracy == audit.clean_accuracy == 1


def test_labels_that_scikit_learn_has_numbered_get_a_way_out():
    with pytest.raises(ValueError, match="Give the target's number"):
        small(target="ham").fit(TEXTS, SPAM.astype(int))
