"""Fits each task's linear baseline on words and word pairs."""

from dataclasses import replace
from functools import singledispatch

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array
from scipy.special import expit, log_expit

from unhorse.models.linear.nbsvm import (
    MOST_WEIGHTS,
    NBSVM,
    SVM_SHARES,
    Floats,
    fit_label,
    fit_nbsvm,
    ngrams_of,
    presence,
)
from unhorse.stats.metrics import Metric
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.regression import Regression
from unhorse.stats.tasks.task import Array, Problem
from unhorse.text.batches import Encoded
from unhorse.text.texts import Columns
from unhorse.text.tokenizer import Tokenizer

_PENALTIES = (1, 3, 10, 30, 100, 300)


def fit_linear(
    problem: Problem,
    tokenizer: Tokenizer,
    classes: list[str],
    train: Encoded,
    dev: Encoded,
    text_columns: Columns,
    metric: Metric,
) -> NBSVM:
    """Fit on `train`, and keep the candidate that does best on `dev` in the `metric`."""
    if problem.exclusive:
        return fit_nbsvm(tokenizer, classes, train, dev, text_columns, metric)
    ngrams = ngrams_of(train.sequences, MOST_WEIGHTS // len(SVM_SHARES) // len(classes))
    features, held_out = (presence(part.sequences, ngrams) for part in (train, dev))
    fits = []
    for weights in _candidates(problem, features, train.labels, held_out, dev.labels):
        model = NBSVM(tokenizer, classes, ngrams, weights.astype(np.float32), text_columns, problem)
        outputs = model.outputs(np.asarray(held_out @ model.weights))
        tuned = problem.tuned(outputs, dev.labels, metric)
        fits.append((tuned.row_scores(metric, dev.labels, outputs).mean(), replace(model, problem=tuned)))
    return max(fits, key=lambda fit: fit[0])[1]


@singledispatch
def _candidates(
    problem: Problem, features: csr_array, labels: Array, held_out: csr_array, dev_labels: Array
) -> list[Floats]:
    """Return several sets of weights that give the problem's logits. The last row of each is the bias."""
    raise NotImplementedError


@_candidates.register
def _ridges(
    problem: Regression, features: csr_array, labels: Array, held_out: csr_array, dev_labels: Array
) -> list[Floats]:
    from sklearn.linear_model import Ridge

    words, targets = features[:, :-1], problem.logits(labels)
    fits = (Ridge(penalty, solver="sparse_cg").fit(words, targets) for penalty in _PENALTIES)
    return [np.append(fit.coef_, fit.intercept_)[:, None] for fit in fits]


@_candidates.register
def _one_against_rest(
    problem: MultiLabel, features: csr_array, labels: Array, held_out: csr_array, dev_labels: Array
) -> list[Floats]:
    words, fits = features[:, :-1], np.zeros((2, features.shape[1], labels.shape[1]))
    for label, marks in enumerate(labels.T.astype(bool)):
        if marks.any() and not marks.all():
            fits[:, :, label] = fit_label(words, marks)
        else:
            fits[:, -1, label] = 2.0 if marks[0] else -2.0
    # Naive Bayes has no bias, and each label's share of the rows is in the SVM's.
    fits[0, -1] = fits[1, -1]
    mixes = ((1 - share) * fits[0] + share * fits[1] for share in SVM_SHARES)
    return [calibrated(weights, held_out @ weights, dev_labels) for weights in mixes]


def calibrated(weights: Floats, margins: Floats, labels: Array) -> Floats:
    """Turn margins into logits by Platt's method, with one slope for all labels and an offset for each."""
    doubt = 1 / (labels.size + 2)
    targets = labels * (1 - 2 * doubt) + doubt

    def loss(point: Floats) -> tuple[float, Floats]:
        logits = margins * point[0] + point[1] + point[2:]
        errors = expit(logits) - targets
        value = -(targets * log_expit(logits) + (1 - targets) * log_expit(-logits)).sum()
        # The penalty keeps the offset of a label without dev rows near the others'.
        slopes = [(errors * margins).sum(), errors.sum(), *(errors.sum(0) + point[2:])]
        return value + point[2:] @ point[2:] / 2, np.array(slopes)

    bounds = [(1e-3, 1e3)] + [(None, None)] * (1 + labels.shape[1])
    start = np.append(1.0, np.zeros(1 + labels.shape[1]))
    slope, shared, *own = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds).x
    weights = weights * slope
    weights[-1] += shared + np.array(own)
    return weights
