"""NB-SVM (Wang and Manning, 2012): a linear SVM on words and word pairs, scaled by naive Bayes ratios."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.sparse import csc_array, csr_array
from scipy.special import log_softmax, softmax

from unhorse.audit.searches.victim import Victim
from unhorse.files import user_path
from unhorse.models.export.linear import NGramScores
from unhorse.models.export.parts import ExportError, Parts, parts_from_ids
from unhorse.models.storage import SPARSE_FORMAT, Stored
from unhorse.models.training_rows import copy_splits
from unhorse.stats.metrics import ACCURACY, Metric
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Problem, problem_in
from unhorse.text.batches import Encoded, Sequences
from unhorse.text.texts import Columns, Text, as_texts
from unhorse.text.tokenizer import Tokenizer

# The SVM's share against plain naive Bayes. The paper's 0.25 suits balanced classes; dev rows choose.
SVM_SHARES = (0.25, 0.5, 1.0)
MOST_WEIGHTS = 2**26  # Past this many, each class weighs only its own texts' n-grams and the commonest.
_COMMON_WEIGHTS = 2**23  # That many weights, over all classes, go to the commonest n-grams.
_SCORES_AT_ONCE = 2**22
_SPARSE_PARTS = ("data", "indices", "indptr")

Floats = NDArray[np.float64]
Codes = NDArray[np.int64]
Weights = NDArray[np.floating] | csr_array


@dataclass(frozen=True)
class NBSVM:
    tokenizer: Tokenizer
    classes: list[str]
    ngrams: NDArray[np.int64]
    """The sorted codes of the known n-grams, as `_ngrams` makes them."""
    weights: NDArray[np.float32] | csr_array
    """These are shaped (ngrams + 1, classes). The last row is the bias."""
    text_columns: Columns
    problem: Problem = SINGLE_LABEL
    """For a regression, the weights are those of ridge regression on the same features."""
    folder: Path | None = None
    """Where it was loaded from, which may hold a record of its training rows."""

    def scores(self, sequences: Sequences) -> Floats:
        scores, size = np.empty((len(sequences), len(self.classes))), _SCORES_AT_ONCE // len(self.classes)
        for first in range(0, len(sequences), size):
            features = presence(sequences[first : first + size], self.ngrams)
            scores[first : first + size] = _product(features, self.weights)
        return scores

    def shifts(self, rows: Codes, codes: Codes, signs: Codes, texts: int) -> Floats:
        """Return how the scores of `texts` move if each of `rows` gains an n-gram, or with -1 loses it."""
        places, known = _looked_up(codes, self.ngrams)
        entries = signs[known].astype(float), (rows[known], places[known])
        return _product(csr_array(entries, shape=(texts, len(self.ngrams) + 1)), self.weights)

    def probabilities(self, texts: Sequence[Text]) -> Floats:
        return self.outputs(self.scores(self.tokenizer.encode(as_texts(texts, self.text_columns))))

    def outputs(self, scores: Floats) -> Floats:
        return self.problem.outputs(scores)

    def victim(self) -> Victim:
        from unhorse.models.victims.linear import linear_victim  # It is built on this module.

        return linear_victim(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        self.stored().write(user_path(folder))
        copy_splits(self.folder, user_path(folder))

    def export_parts(self) -> Parts:
        if isinstance(self.weights, csr_array):
            raise ExportError("it is an NB-SVM of so many classes that its weights are sparse")
        scores, pairs = NGramScores(self.ngrams, self.weights), len(self.text_columns) == 2
        return parts_from_ids(scores, self.tokenizer.backend, None, pairs=pairs)

    def stored(self) -> Stored:
        config = {"model": "nbsvm", "classes": self.classes, "text_columns": self.text_columns}
        config |= self.problem.stored()
        if not isinstance(self.weights, csr_array):
            return Stored(config, {"ngrams": self.ngrams, "weights": self.weights}, self.tokenizer)
        parts = {f"weights.{part}": getattr(self.weights, part) for part in _SPARSE_PARTS}
        return Stored(
            config | {"format": SPARSE_FORMAT, "outputs": len(self.classes)},
            {"ngrams": self.ngrams, **parts},
            self.tokenizer,
        )

    @classmethod
    def restore(cls, stored: Stored) -> "NBSVM":
        config, arrays = stored.config, stored.weights
        weights: NDArray[np.float32] | csr_array
        if "weights" in arrays:
            weights = arrays["weights"]
        else:
            data, indices, indptr = (arrays[f"weights.{part}"] for part in _SPARSE_PARTS)
            weights = csr_array((data, indices, indptr), shape=(len(arrays["ngrams"]) + 1, config["outputs"]))
            weights.check_format()
        classes = stored.classes(weights.shape[1])
        return cls(
            stored.tokenizer, classes, arrays["ngrams"], weights, config["text_columns"], problem_in(config)
        )


def fit_nbsvm(
    tokenizer: Tokenizer,
    classes: list[str],
    train: Encoded,
    dev: Encoded,
    text_columns: Columns,
    metric: Metric = ACCURACY,
) -> NBSVM:
    """Fit on `train`, and keep the mix of SVM and naive Bayes that does best on `dev` in the `metric`."""
    ngrams = ngrams_of(train.sequences)
    features = presence(train.sequences, ngrams)
    is_small = len(classes) == 2 or len(ngrams) * len(classes) <= MOST_WEIGHTS
    fits: tuple[Any, Any] = (_dense_fits if is_small else _sparse_fits)(features, train.labels, len(classes))
    bayes, svm = fits

    step = 1 + len(dev) * len(classes) // (2 * _SCORES_AT_ONCE)
    held_out, labels = presence(dev.sequences[::step], ngrams), dev.labels[::step]
    by_bayes, by_svm = _product(held_out, bayes), _product(held_out, svm)
    mixes = {share: (1 - share) * by_bayes + share * by_svm for share in SVM_SHARES}
    share = max(mixes, key=lambda share: SINGLE_LABEL.score(metric, labels, softmax(mixes[share], axis=1)))
    bayes *= 1 - share  # This is done in place, since the weights may fill much of the memory.
    svm *= share
    svm += bayes
    svm *= sharpness(mixes[share], labels)
    return NBSVM(tokenizer, classes, ngrams, svm.astype(np.float32), text_columns)


def _dense_fits(features: csr_array, labels: Codes, classes: int) -> tuple[Floats, Floats]:
    """Return the weights of naive Bayes and of the SVM, with every n-gram for every class."""
    words, fits = features[:, :-1], np.empty((2, features.shape[1], classes))
    for label in [1] if classes == 2 else range(classes):
        fits[:, :, label] = fit_label(words, labels == label)
    if classes == 2:
        fits[:, :, 1] /= 2
        fits[:, :, 0] = -fits[:, :, 1]
    return fits[0], fits[1]


def fit_label(words: csr_array, marks: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the weights of naive Bayes and of the SVM that tell the marked rows from the rest."""
    counts, inside = (np.bincount(rows.indices, minlength=words.shape[1]) for rows in (words, words[marks]))
    return _one_against_rest(words, _ratios(inside, counts, len(counts), inside.sum(), words.nnz), marks)


def _sparse_fits(features: csr_array, labels: Codes, classes: int) -> tuple[csr_array, csr_array]:
    """Return the same with each class's own n-grams and the commonest. They grow only with `features`."""
    words, fits, places = features[:, :-1], [], []
    by_ngram, counts = words.tocsc(), np.bincount(words.indices, minlength=words.shape[1])
    common = np.argsort(-counts, kind="stable")[: _COMMON_WEIGHTS // classes]
    for label in range(classes):
        own, inside = np.unique(np.append(words[labels == label].indices, common), return_counts=True)
        inside[np.searchsorted(own, common)] -= 1
        ratios = _ratios(inside, counts[own], len(counts), inside.sum(), words.nnz)
        fits.append(_one_against_rest(by_ngram[:, own].tocsr(), ratios, labels == label))
        places.append(np.append(own, len(counts)))
    layout = np.concatenate(places), np.cumsum([0, *map(len, places)])
    bayes, svm = (
        csc_array((np.concatenate(columns), *layout), shape=(features.shape[1], classes)).tocsr()
        for columns in zip(*fits, strict=True)
    )
    return bayes, svm


def _ratios(inside: Codes, counts: Codes, ngrams: int, all_inside: int, all_counts: int) -> Floats:
    """Return the log-count ratios of n-grams that `counts` texts hold, of which `inside` are of the class."""
    p = (1 + inside) / (ngrams + all_inside)
    q = (1 + counts - inside) / (ngrams + all_counts - all_inside)
    ratios: Floats = np.log(p / q)
    return ratios


def _one_against_rest(words: csr_array, ratios: Floats, inside: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the weights of naive Bayes, at the SVM's scale, and the SVM's. Each ends with its bias."""
    from sklearn.exceptions import ConvergenceWarning  # Only one worker needs these, and they load slowly.
    from sklearn.svm import LinearSVC

    scaled = csr_array((ratios[words.indices], words.indices, words.indptr), shape=words.shape)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The last digits do not move a prediction.
        svm = LinearSVC(C=1.0, dual=True, random_state=0).fit(scaled, inside)
    coefficients = svm.coef_[0]
    return np.append(np.abs(coefficients).mean() * ratios, 0), np.append(
        coefficients * ratios, svm.intercept_
    )


def _product(features: csr_array, weights: Weights) -> Floats:
    """Multiply by only the rows of `weights` that are used, since SciPy would first widen them all."""
    used, columns = np.unique(features.indices, return_inverse=True)
    product = (
        csr_array((features.data, columns, features.indptr), (features.shape[0], len(used))) @ weights[used]
    )
    return np.asarray(product.toarray() if isinstance(product, csr_array) else product, np.float64)


def sharpness(scores: Floats, labels: NDArray[np.int64]) -> float:
    """Return the factor that turns margins into calibrated logits. Smoothed targets keep it finite."""
    doubt = 1 / (len(labels) + 2)

    def loss(log_factor: float) -> float:
        logs = log_softmax(scores * np.exp(log_factor), axis=1)
        return -float((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x))


def codes_of(ids: Sequence[int]) -> list[int]:
    """Code the words and pairs of a few tokens as `_ngrams` does, but with their repeats."""
    return [*ids, *(first << 32 | second for first, second in pairwise(ids))]


def ngrams_of(sequences: Sequences, most: int | None = None) -> Codes:
    """Return the sorted codes of the texts' n-grams, or of the `most` that the most texts hold."""
    codes, counts = np.unique(np.concatenate([_ngrams(ids) for ids in sequences]), return_counts=True)
    return codes if most is None else np.sort(codes[np.argsort(-counts, kind="stable")[:most]])


def _ngrams(ids: NDArray[np.int32]) -> NDArray[np.int64]:
    """Code each distinct word as its id, and each pair with the first word's id in the high 32 bits."""
    wide = ids.astype(np.int64)
    return _distinct(np.concatenate([wide, wide[:-1] << 32 | wide[1:]]))


def _distinct(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    # Asking for counts makes NumPy sort rather than hash, which on these codes is many times faster.
    return np.unique(codes, return_counts=True)[0]


def _looked_up(codes: Codes, ngrams: Codes) -> tuple[Codes, NDArray[np.bool_]]:
    """Return each code's place among the `ngrams`, and whether it is really there."""
    places = np.minimum(np.searchsorted(ngrams, codes), len(ngrams) - 1)
    return places, ngrams[places] == codes


def presence(sequences: Sequences, ngrams: NDArray[np.int64]) -> csr_array:
    """Return a matrix, (texts, ngrams + 1), with 1 where a text holds an n-gram and in the last column."""
    rows = []
    for ids in sequences:
        places, known = _looked_up(_ngrams(ids), ngrams)
        rows.append(np.append(places[known], len(ngrams)).astype(np.int32))
    columns = np.concatenate(rows)
    ends = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((np.ones(len(columns)), columns, ends), shape=(len(rows), len(ngrams) + 1))
