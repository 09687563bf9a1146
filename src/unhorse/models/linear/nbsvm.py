"""NB-SVM (Wang and Manning, 2012): a linear SVM on features that are scaled by naive Bayes ratios."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array

from unhorse.models.linear.features import Weights
from unhorse.stats.tasks.task import Array, Floats

# The SVM's share against plain naive Bayes. The paper's 0.25 suits balanced classes; dev rows choose.
SVM_SHARES = (0.25, 0.5, 1.0)
MOST_WEIGHTS = 2**26  # Past this many, each class weighs only its own texts' n-grams and the commonest.
_COMMON_WEIGHTS = 2**23  # That many weights, over all classes, go to the commonest n-grams.

Marks = NDArray[np.bool_]


def nbsvm_weights(features: csr_array, labels: Array, classes: int) -> Iterator[Weights]:
    """Yield the weights of each mix of the SVM and naive Bayes."""
    counts = _text_counts(features)
    bayes: Any
    svm: Any
    if labels.ndim == 2:
        bayes, svm = _dense_fits(features, counts, list(labels.T.astype(bool)))
        bayes[-1] = svm[-1]  # Naive Bayes has no bias, and each label's share of the rows is in the SVM's.
    elif classes == 2:
        bayes, svm = map(for_two_classes, _dense_fits(features, counts, [labels == 1]))
    elif features.shape[1] * classes <= MOST_WEIGHTS:
        bayes, svm = _dense_fits(features, counts, [labels == label for label in range(classes)])
    else:
        bayes, svm = _sparse_fits(features, counts, labels, classes)
    svm -= bayes  # This is done in place, since the weights may fill much of the memory.
    return (bayes + share * svm for share in SVM_SHARES)


def fit_svm(features: csr_array, labels: Array, **options: float) -> NDArray[np.float32]:
    """Return the weights of each class against the rest, or of the second of two, and then the bias."""
    from sklearn.exceptions import ConvergenceWarning  # Only one worker needs these, and they load slowly.
    from sklearn.svm import LinearSVC

    if (labels == labels[0]).all():
        return np.array([[0]] * features.shape[1] + [[2 if labels[0] else -2]], np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # No prediction would move.
        svm = LinearSVC(dual=True, random_state=0, **options).fit(features, labels)
    return np.vstack([svm.coef_.T, svm.intercept_]).astype(np.float32, order="C")


def for_two_classes(weights: NDArray[np.float32]) -> NDArray[np.float32]:
    """Turn the one column that gives the second class's lead into a column for each class."""
    return weights * np.array([-0.5, 0.5], np.float32)


def _dense_fits(features: csr_array, counts: Array, columns: list[Marks]) -> NDArray[np.float32]:
    """Return the weights of naive Bayes and of the SVM, with every n-gram for each column's marked rows."""
    fits = np.empty((2, features.shape[1] + 1, len(columns)), np.float32)
    for column, marks in enumerate(columns):
        fits[:, :, column] = _fit(features, _ratios(_text_counts(features[marks]), counts), marks)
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
        fits.append(_fit(by_ngram[:, own].tocsr(), ratios, marks))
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


def _fit(features: csr_array, ratios: Floats, marks: Marks) -> NDArray[np.float32]:
    """Return the weights of naive Bayes, at the SVM's scale, above the SVM's. Each ends with its bias."""
    scaled = csr_array((ratios[features.indices], features.indices, features.indptr), shape=features.shape)
    svm = fit_svm(scaled, marks, C=1.0)[:, 0]
    bayes = np.append(np.abs(svm[:-1]).mean() * ratios, 0)
    return np.array([bayes, svm * np.append(ratios, 1)], np.float32)
