import numpy as np
import pytest
from messages import made_up_messages
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import accuracy_score, f1_score
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

import unhorse
from unhorse.data.examples import Examples
from unhorse.models.linear import fits
from unhorse.models.linear.features import Tfidf
from unhorse.models.linear.fits import fit_linear


def fitted(texts, labels, classes):
    data = Examples(list(texts), [classes[label] for label in labels])
    return fit_linear(data, data, classes, text_columns=["text"])


def test_it_is_wang_and_mannings_formula(make_reviews):
    rows = make_reviews(150)
    texts, y = [text for text, _ in rows], np.array([label == "good" for _, label in rows])
    vectorizer = CountVectorizer(binary=True, ngram_range=(1, 2), token_pattern=r"\w+|\.")
    f = vectorizer.fit_transform(texts).toarray()
    p, q = 1 + f[y].sum(0), 1 + f[~y].sum(0)
    rho = np.log((p / p.sum()) / (q / q.sum()))
    svm = LinearSVC(C=1, tol=1e-6, max_iter=100_000).fit(f * rho, y)
    w, new = svm.coef_[0], [text for text, _ in make_reviews(30, seed=1)]

    found = fitted(texts, y * 1, ["other", "good"]).probabilities(new)
    log_odds = np.log(found[:, 1] / found[:, 0])
    features = vectorizer.transform(new).toarray() * rho
    candidates = [
        features @ ((1 - b) * np.abs(w).mean() + b * w) + b * svm.intercept_ for b in (0.25, 0.5, 1)
    ]
    unit = [scores / np.linalg.norm(scores) for scores in candidates]
    assert min(np.abs(log_odds / np.linalg.norm(log_odds) - scores).max() for scores in unit) < 1e-3


def test_pairs_count_repeats_do_not_and_classes_may_be_many():
    model = fitted(["x y", "y x", "z z"] * 3, [0, 1, 2] * 3, ["a", "b", "c"])
    found = model.probabilities(["x y", "y x", "z z", "z z z z", "unseen"])
    assert found.argmax(1)[:3].tolist() == [0, 1, 2]
    assert found[2] == pytest.approx(found[3])
    assert found.sum(1) == pytest.approx(1)


def test_with_too_many_weights_each_class_weighs_only_some_ngrams(make_reviews, monkeypatch, tmp_path):
    monkeypatch.setattr(fits, "MOST_WEIGHTS", 100)
    monkeypatch.setattr(fits, "SVM_SHARES", (0.5,))
    monkeypatch.setattr(fits, "_COMMON_WEIGHTS", 3)  # That is the full stop, which every text has.
    texts, labels = zip(*make_reviews(60), strict=True)
    classes, y = np.unique(labels, return_inverse=True)
    vectorizer = CountVectorizer(binary=True, ngram_range=(1, 2), token_pattern=r"\w+|\.")
    f, new = vectorizer.fit_transform(texts).toarray(), [text for text, _ in make_reviews(30, seed=1)]
    columns, weights = [], 0
    for inside in (y == label for label in range(3)):
        p, q, own = 1 + f[inside].sum(0), 1 + f[~inside].sum(0), f[inside].any(0)
        rho = np.log((p / p.sum()) / (q / q.sum()))[own]
        svm = LinearSVC(C=1, tol=1e-6, max_iter=100_000).fit(f[:, own] * rho, inside)
        w, features = svm.coef_[0], vectorizer.transform(new).toarray()[:, own] * rho
        columns.append(features @ (np.abs(w).mean() + w) + svm.intercept_)
        weights += own.sum() + 1

    fitted(texts, y, classes.tolist()).save(tmp_path)
    model = unhorse.load(tmp_path)
    found, expected = np.log(model.probabilities(new)), np.stack(columns, 1)
    found, expected = (scores - scores.mean(1, keepdims=True) for scores in (found, expected))
    assert found / np.linalg.norm(found) == pytest.approx(expected / np.linalg.norm(expected), abs=1e-3)
    assert model.weights.nnz <= weights


def test_scores_do_not_depend_on_how_many_are_made_at_once(make_reviews, monkeypatch):
    texts = [text for text, _ in make_reviews(31)]
    model = fitted(texts, np.arange(31) % 3, ["a", "b", "c"])
    whole = model.probabilities(texts)
    monkeypatch.setattr("unhorse.models.linear.model.SCORES_AT_ONCE", 12)
    assert (model.probabilities(texts) == whole).all()


def test_the_dev_rows_choose_the_mix_in_the_runs_metric(make_reviews, monkeypatch, tmp_path):
    def scarce(count, seed):
        rows = enumerate(make_reviews(count, seed))
        return [row for at, row in rows if row[1] == "good" or at % 15 < 3]

    def dev_scores(metric, out):
        options = {"dev": dev, "test": scarce(60, 200), "metric": metric, "progress": False}
        unhorse.train(scarce(150, 2), tmp_path / out, model="nbsvm", **options)
        model = unhorse.load(tmp_path / out)
        answers = np.array(model.classes)[model.probabilities(texts).argmax(1)]
        return accuracy_score(labels, answers), f1_score(labels, answers, average="macro")

    texts, labels = zip(*(dev := scarce(150, 100)), strict=True)
    chosen, mixes = dev_scores("macro-f1", "chosen"), []
    for share in fits.SVM_SHARES:
        monkeypatch.setattr(fits, "SVM_SHARES", (share,))
        mixes.append(dev_scores("accuracy", str(share)))
    assert chosen[1] == max(f1 for _, f1 in mixes) > max(mixes, key=lambda scores: scores[0])[1]


def test_the_tfidf_features_are_those_of_scikit_learn():
    texts = [text for text, _ in made_up_messages(40)] + ["Schön, a  PRIZE!\nprize"]
    peer = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|[^\w\s]"),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True),
    ).fit(texts)
    features, seen = Tfidf.fit(texts, None)
    assert np.allclose(seen.toarray(), peer.transform(texts).toarray(), atol=1e-6)
    for asked in ([*texts[-3:], "", "a pr1ze prize prize"], [" "]):
        assert np.allclose(features(asked).toarray(), peer.transform(asked).toarray(), atol=1e-6)


def test_tfidf_learns_two_classes_or_more(make_reviews):
    for rows in (made_up_messages(150), make_reviews(150)):
        data = Examples(*map(list, zip(*rows, strict=True)))
        classes = list(data.class_counts())
        model = fit_linear(data.take(range(100)), data.take(range(100, 120)), classes, tfidf=True)
        answers = np.array(classes)[model.probabilities(data.texts[120:]).argmax(1)]
        assert np.mean(answers == data.labels[120:]) > 0.8
