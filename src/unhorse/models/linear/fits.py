"""Fits a linear model: learns its features, tries a few weights, and keeps the best on the dev rows."""

import math
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse import csc_array, csr_array
from scipy.special import expit, log_expit, log_softmax

from unhorse.data.examples import Examples
from unhorse.models.linear.features import Tfidf, Weights, WordNGrams, margins
from unhorse.models.linear.model import SCORES_AT_ONCE, Linear, NGramLinear
from unhorse.registry import MULTI_LABEL, REGRESSION
from unhorse.stats.metrics import ACCURACY, Metric
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Array, Floats, Task

_SVM_PENALTIES = (0.1, 0.3, 1.0)
_CROSS_PENALTIES = (0.1, 0.3, 1.0, 3.0)
_FOLDS, _HELD_OUT_SCORES = 5, 6000  # Folds are fitted until their rows and classes give so many scores.
_RIDGE_PENALTIES = (1, 3, 10, 30, 100, 300)
# These limits of TF-IDF hold for words and for characters, each by themselves.
_MOST_NGRAMS, _MOST_WEIGHTS = 2**18, 2**24
_MOST_CHARACTERS = 2e7  # On TF-IDF, the SVM keeps about 70 bytes for each character.
# The SVM's share against plain naive Bayes. The paper's 0.25 suits balanced classes; dev rows choose.
SVM_SHARES = (0.25, 0.5, 1.0)
MOST_WEIGHTS = 2**26  # Past this many, each class weighs only its own texts' n-grams and the commonest.
_COMMON_WEIGHTS = 2**23  # That many weights, over all classes, go to the commonest n-grams.

Marks = NDArray[np.bool_]


def fit_linear(
    train: Examples,
    dev: Examples,
    classes: list[str],
    task: Task = SINGLE_LABEL,
    metric: Metric = ACCURACY,
    *,
    tfidf: bool = False,
    text_columns: Sequence[str] = (),
) -> Linear:
    """Fit NB-SVM on words and word pairs or, with `tfidf`, an SVM on the TF-IDF of words and characters.

    For a number, ridge regression takes the place of either. The `metric` on `dev` picks among the fits.
    """
    features: Any
    kind = Linear if tfidf else NGramLinear
    if tfidf:
        train = _affordable_rows(train)
        features, seen = Tfidf.fit(train.texts, min(_MOST_NGRAMS, _MOST_WEIGHTS // len(classes)))
    else:
        # Only exclusive classes can have sparse weights, and so room for every n-gram.
        most = None if task.exclusive else MOST_WEIGHTS // len(SVM_SHARES) // len(classes)
        features, seen = WordNGrams.fit(train.texts, most)

    labels = task.encode(train.labels, classes)
    if task.name == REGRESSION:
        candidates = _ridge_weights(seen, task.logits(labels))
    elif tfidf:
        candidates = (_svm_weights(seen, labels, len(classes), penalty) for penalty in _SVM_PENALTIES)
    else:
        candidates = _nbsvm_weights(seen, labels, len(classes))

    # The dev rows are thinned if their scores for so many classes would fill the memory.
    step = 1 + len(dev) * len(classes) // (2 * SCORES_AT_ONCE)
    held_out, dev_labels = features(dev.texts[::step]), task.encode(dev.labels[::step], classes)

    def scored(weights: Weights) -> tuple[float, Linear]:
        outputs = task.outputs(_calibrate(weights, margins(held_out, weights), dev_labels, task))
        tuned = task.tuned(outputs, dev_labels, metric)
        model = kind(features, weights, classes, tuned, list(text_columns))
        return tuned.row_scores(metric, dev_labels, outputs).mean(), model

    return max(map(scored, candidates), key=lambda fit: fit[0])[1]


def _affordable_rows(train: Examples) -> Examples:
    """Return the training rows or, of too much text, an even share of each class."""
    share = _MOST_CHARACTERS / sum(map(len, train.texts))
    if share >= 1:
        return train
    drawn = np.random.default_rng(0).random(len(train)) < share
    drawn[np.unique(train.labels, return_index=True)[1]] = True
    return train.take(np.flatnonzero(drawn).tolist())


def _ridge_weights(features: csr_array, targets: Floats) -> Iterator[Weights]:
    from sklearn.linear_model import Ridge

    for penalty in _RIDGE_PENALTIES:
        ridge = Ridge(penalty, solver="sparse_cg").fit(features, targets)
        yield np.append(ridge.coef_, ridge.intercept_)[:, None].astype(np.float32)


def _svm_weights(features: csr_array, labels: Array, classes: int, penalty: float) -> NDArray[np.float32]:
    if labels.ndim == 2:
        return np.hstack([_fit_svm(features, marks, C=penalty, tol=0.01) for marks in labels.T])
    weights = _fit_svm(features, labels, C=penalty, tol=0.01)
    return _for_two_classes(weights) if classes == 2 else weights


def cross_validated_svm(features: csr_array, labels: Array, classes: int, task: Task) -> NDArray[np.float32]:
    """Return weights that give logits, and then the bias. Held-out rows pick the penalty and the scale."""
    features.indices, features.indptr = features.indices.astype(np.int32), features.indptr.astype(np.int32)
    folds = np.random.default_rng(0).permutation(len(labels)) % _FOLDS
    if task.exclusive and len(labels) > classes:  # Every fit must see every class.
        folds[np.unique(labels, return_index=True)[1]] = -1
    wanted = math.ceil(_FOLDS * _HELD_OUT_SCORES / (len(labels) * classes))
    held = [np.flatnonzero(folds == fold) for fold in np.unique(folds[folds >= 0])[:wanted]]
    truth = labels[np.concatenate(held)]

    @cache
    def scores(step: int) -> Floats:
        rests = (np.setdiff1d(np.arange(len(labels)), rows) for rows in held)
        fits = (_svm_weights(features[rest], labels[rest], classes, _CROSS_PENALTIES[step]) for rest in rests)
        return np.concatenate([margins(features[rows], fit) for rows, fit in zip(held, fits, strict=True)])

    def loss(step: int) -> float:
        logits = _calibrate(np.zeros((1, classes), np.float32), scores(step), truth, task)
        if task.exclusive:
            return -float(log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean())
        return -float(log_expit(np.where(truth, logits, -logits)).mean())

    step = 1
    while step + 1 < len(_CROSS_PENALTIES) and loss(step + 1) < loss(step):
        step += 1
    step = min(0, step, key=loss) if step == 1 else step
    weights = _svm_weights(features, labels, classes, _CROSS_PENALTIES[step])
    _calibrate(weights, scores(step), truth, task)
    return weights


def _calibrate(weights: Weights, scores: Floats, labels: Array, task: Task) -> Floats:
    """Change the weights in place, so that they give logits. Return the logits of the dev rows' `scores`."""
    if task.exclusive:
        slope = _temperature_slope(scores, labels)
        weights *= slope
        return scores * slope
    if task.name == MULTI_LABEL:
        slope, offsets = _platt_scaling(scores, labels)
        weights *= slope
        weights[-1] += offsets
        return scores * slope + offsets
    return scores


def _temperature_slope(scores: Floats, labels: Array) -> float:
    """Return the factor that turns margins into calibrated logits. Smoothed targets keep it finite."""
    doubt = 1 / (len(labels) + 2)

    def loss(log_slope: float) -> float:
        logs = log_softmax(scores * np.exp(log_slope), axis=1)
        return -float((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x))


def _platt_scaling(scores: Floats, labels: Array) -> tuple[float, Floats]:
    """Return one slope for all labels, and an offset for each, that turn margins into calibrated logits."""
    doubt = 1 / (labels.size + 2)
    targets = labels * (1 - 2 * doubt) + doubt

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        slope, shared, own = point[0], point[1], point[2:]
        logits = scores * slope + shared + own
        errors = expit(logits) - targets
        entropy = -(targets * log_expit(logits) + (1 - targets) * log_expit(-logits)).sum()
        # The penalty keeps the offset of a label without dev rows near the others'.
        gradient = [(errors * scores).sum(), errors.sum(), *(errors.sum(0) + own)]
        return entropy + own @ own / 2, np.array(gradient)

    bounds = [(1e-3, 1e3)] + [(None, None)] * (1 + labels.shape[1])
    start = np.append(1.0, np.zeros(1 + labels.shape[1]))
    point = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    return float(point[0]), point[1] + point[2:]


def _nbsvm_weights(features: csr_array, labels: Array, classes: int) -> Iterator[Weights]:
    """Yield the weights of each mix of the SVM and naive Bayes (Wang and Manning, 2012).

    The SVM learns from features that are scaled by naive Bayes ratios.
    """
    counts = _text_counts(features)
    bayes: Any
    svm: Any
    if labels.ndim == 2:
        bayes, svm = _dense_fits(features, counts, list(labels.T.astype(bool)))
        bayes[-1] = svm[-1]  # Naive Bayes has no bias, and each label's share of the rows is in the SVM's.
    elif classes == 2:
        bayes, svm = map(_for_two_classes, _dense_fits(features, counts, [labels == 1]))
    elif features.shape[1] * classes <= MOST_WEIGHTS:
        bayes, svm = _dense_fits(features, counts, [labels == label for label in range(classes)])
    else:
        bayes, svm = _sparse_fits(features, counts, labels, classes)
    svm -= bayes  # This is done in place, since the weights may fill much of the memory.
    return (bayes + share * svm for share in SVM_SHARES)


def _fit_svm(features: csr_array, labels: Array, **options: float) -> NDArray[np.float32]:
    """Return the weights of each class against the rest, or of the second of two, and then the bias."""
    from sklearn.exceptions import ConvergenceWarning  # Only one worker needs these, and they load slowly.
    from sklearn.svm import LinearSVC

    if (labels == labels[0]).all():
        return np.array([[0]] * features.shape[1] + [[2 if labels[0] else -2]], np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # No prediction would move.
        svm = LinearSVC(dual=True, random_state=0, **options).fit(features, labels)
    return np.vstack([svm.coef_.T, svm.intercept_]).astype(np.float32, order="C")


def _for_two_classes(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn the one column that gives the second class's lead into a column for each class."""
    return weights * np.array([-0.5, 0.5], np.float32)


def _dense_fits(features: csr_array, counts: Array, columns: list[Marks]) -> NDArray[np.float32]:
    """Return the weights of naive Bayes and of the SVM, with every n-gram for each column's marked rows."""
    fits = np.empty((2, features.shape[1] + 1, len(columns)), np.float32)
    for column, marks in enumerate(columns):
        fits[:, :, column] = _fit_one_class(features, _ratios(_text_counts(features[marks]), counts), marks)
    return fits


def _sparse_fits(features: csr_array, counts: Array, labels: Array, classes: int) -> list[csr_array]:
    """Return the same with each class's own n-grams and the commonest. They grow only with `features`."""
    by_ngram = features.tocsc()
    common = np.argsort(-counts, kind="stable")[: _COMMON_WEIGHTS // classes]
    fits, rows = [], []
    for label in range(classes):
        marks = labels == label
        own, inside = np.unique(np.append(features[marks].indices, common), return_counts=True)
        inside[np.searchsorted(own, common)] -= 1
        ratios = _ratios(inside, counts[own], ngrams=len(counts), total=features.nnz)
        fits.append(_fit_one_class(by_ngram[:, own].tocsr(), ratios, marks))
        rows.append(np.append(own, len(counts)))
    layout = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
    return [csc_array((data, *layout), shape=(len(counts) + 1, classes)).tocsr() for data in np.hstack(fits)]


def _text_counts(features: csr_array) -> Array:
    return np.bincount(features.indices, minlength=features.shape[1])


def _ratios(inside: Array, counts: Array, ngrams: int | None = None, total: int | None = None) -> Floats:
    """Return the log-count ratios of n-grams that `counts` texts hold, of which `inside` are of the class.

    If these are not all the n-grams, `ngrams` is the number of all and `total` the sum of their counts.
    """
    ngrams = ngrams or len(counts)
    outside = (total or counts.sum()) - inside.sum()
    p = (1 + inside) / (ngrams + inside.sum())
    q = (1 + counts - inside) / (ngrams + outside)
    return np.asarray(np.log(p / q))


def _fit_one_class(features: csr_array, ratios: Floats, marks: Marks) -> NDArray[np.float32]:
    """Return the weights of naive Bayes, at the SVM's scale, above the SVM's. Each ends with its bias."""
    scaled = csr_array((ratios[features.indices], features.indices, features.indptr), shape=features.shape)
    svm = _fit_svm(scaled, marks, C=1.0)[:, 0]
    bayes = np.append(np.abs(svm[:-1]).mean() * ratios, 0)
    return np.array([bayes, svm * np.append(ratios, 1)], np.float32)
