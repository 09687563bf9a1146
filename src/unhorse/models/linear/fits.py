"""Fits a linear model: learns its features, tries a few weights, and keeps the best on the dev rows."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.sparse import csr_array
from scipy.special import expit, log_expit, log_softmax

from unhorse.data.examples import Examples
from unhorse.models.linear import nbsvm
from unhorse.models.linear.features import Tfidf, Weights, WordNGrams, margins
from unhorse.models.linear.model import SCORES_AT_ONCE, Linear
from unhorse.registry import MULTI_LABEL, REGRESSION
from unhorse.stats.metrics import ACCURACY, Metric
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Array, Floats, Task

_SVM_PENALTIES = (0.1, 0.3, 1.0)
_RIDGE_PENALTIES = (1, 3, 10, 30, 100, 300)
# These limits of TF-IDF hold for words and for characters, each by themselves.
_MOST_NGRAMS, _MOST_WEIGHTS = 2**18, 2**24
_MOST_CHARACTERS = 2e7  # On TF-IDF, the SVM keeps about 70 bytes for each character.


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
    features: Tfidf | WordNGrams
    if tfidf:
        train = _affordable_rows(train)
        features, seen = Tfidf.fit(train.texts, min(_MOST_NGRAMS, _MOST_WEIGHTS // len(classes)))
    else:
        # Only exclusive classes can have sparse weights, and so room for every n-gram.
        most = None if task.exclusive else nbsvm.MOST_WEIGHTS // len(nbsvm.SVM_SHARES) // len(classes)
        features, seen = WordNGrams.fit(train.texts, most)

    labels = task.encode(train.labels, classes)
    if task.name == REGRESSION:
        candidates = _ridge_weights(seen, task.logits(labels))
    elif tfidf:
        candidates = _svm_weights(seen, labels, len(classes))
    else:
        candidates = nbsvm.nbsvm_weights(seen, labels, len(classes))

    step = 1 + len(dev) * len(classes) // (2 * SCORES_AT_ONCE)
    held_out, dev_labels = features(dev.texts[::step]), task.encode(dev.labels[::step], classes)

    def scored(weights: Weights) -> tuple[float, Linear]:
        outputs = task.outputs(_calibrate(weights, margins(held_out, weights), dev_labels, task))
        tuned = task.tuned(outputs, dev_labels, metric)
        model = Linear(features, weights, classes, tuned, list(text_columns))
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


def _svm_weights(features: csr_array, labels: Array, classes: int) -> Iterator[Weights]:
    for penalty in _SVM_PENALTIES:
        if labels.ndim == 2:
            yield np.hstack([nbsvm.fit_svm(features, marks, C=penalty, tol=0.01) for marks in labels.T])
        else:
            weights = nbsvm.fit_svm(features, labels, C=penalty, tol=0.01)
            yield nbsvm.for_two_classes(weights) if classes == 2 else weights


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
