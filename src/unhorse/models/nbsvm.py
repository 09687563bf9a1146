"""NB-SVM (Wang and Manning, 2012): a linear SVM on words and word pairs, scaled by naive Bayes ratios."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.sparse import csr_array
from scipy.special import log_softmax, softmax

from unhorse.data.batches import Encoded, Sequences
from unhorse.data.examples import Columns, Text, as_texts
from unhorse.data.tokenizer import Tokenizer
from unhorse.files import user_path
from unhorse.models.storage import Stored

# The SVM's share against plain naive Bayes. The paper's 0.25 suits balanced classes; dev rows choose.
_SVM_SHARES = (0.25, 0.5, 1.0)

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class NBSVM:
    tokenizer: Tokenizer
    classes: list[str]
    ngrams: NDArray[np.int64]
    """The sorted codes of the known n-grams, as `_ngrams` makes them."""
    weights: NDArray[np.float32]
    """These are shaped (ngrams + 1, classes). The last row is the bias."""
    text_columns: Columns

    def scores(self, sequences: Sequences) -> Floats:
        return np.asarray(_presence(sequences, self.ngrams) @ self.weights, dtype=np.float64)

    def probabilities(self, texts: Sequence[Text]) -> Floats:
        return softmax(self.scores(self.tokenizer.encode(as_texts(texts, self.text_columns))), axis=1)

    def save(self, folder: str | os.PathLike[str]) -> None:
        self.stored().write(user_path(folder))

    def stored(self) -> Stored:
        config = {"model": "nbsvm", "classes": self.classes, "text_columns": self.text_columns}
        return Stored(config, {"ngrams": self.ngrams, "weights": self.weights}, self.tokenizer)

    @classmethod
    def restore(cls, stored: Stored) -> "NBSVM":
        config, arrays = stored.config, stored.weights
        classes = stored.classes(arrays["weights"].shape[1])
        return cls(stored.tokenizer, classes, arrays["ngrams"], arrays["weights"], config["text_columns"])


def fit_nbsvm(
    tokenizer: Tokenizer, classes: list[str], train: Encoded, dev: Encoded, text_columns: Columns
) -> NBSVM:
    ngrams = _distinct(np.concatenate([_ngrams(ids) for ids in train.sequences]))
    features = _presence(train.sequences, ngrams)
    if len(classes) == 2:
        halves = [part / 2 for part in _one_against_rest(features, train.labels == 1)]
        bayes, svm = (np.stack([-half, half], axis=1) for half in halves)
    else:
        fits = [_one_against_rest(features, train.labels == label) for label in range(len(classes))]
        bayes, svm = (np.stack(columns, axis=1) for columns in zip(*fits, strict=True))

    held_out = _presence(dev.sequences, ngrams)
    mixes = ((1 - share) * bayes + share * svm for share in _SVM_SHARES)
    weights = max(mixes, key=lambda mix: ((held_out @ mix).argmax(1) == dev.labels).sum())
    weights = weights * _sharpness(held_out @ weights, dev.labels)
    return NBSVM(tokenizer, classes, ngrams, weights.astype(np.float32), text_columns)


def _one_against_rest(features: csr_array, inside: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Return the weights of naive Bayes, at the SVM's scale, and the SVM's. Each ends with its bias."""
    from sklearn.exceptions import ConvergenceWarning  # Only one worker needs these, and they load slowly.
    from sklearn.svm import LinearSVC

    words = features[:, :-1]
    p, q = 1 + words.T @ inside.astype(float), 1 + words.T @ (~inside).astype(float)
    ratios = np.log((p / p.sum()) / (q / q.sum()))
    words.data = ratios[words.indices]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The last digits do not move a prediction.
        svm = LinearSVC(C=1.0, dual=True, random_state=0).fit(words, inside)
    coefficients = svm.coef_[0]
    return np.append(np.abs(coefficients).mean() * ratios, 0), np.append(
        coefficients * ratios, svm.intercept_
    )


def _sharpness(scores: Floats, labels: NDArray[np.int64]) -> float:
    """Return the factor that turns margins into calibrated logits. Smoothed targets keep it finite."""
    doubt = 1 / (len(labels) + 2)

    def loss(log_factor: float) -> float:
        logs = log_softmax(scores * np.exp(log_factor), axis=1)
        return -float((1 - doubt) * logs[np.arange(len(labels)), labels].mean() + doubt * logs.mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-6, 6), method="bounded").x))


def _ngrams(ids: NDArray[np.int32]) -> NDArray[np.int64]:
    """Code each distinct word as its id, and each pair with the first word's id in the high 32 bits."""
    wide = ids.astype(np.int64)
    return _distinct(np.concatenate([wide, wide[:-1] << 32 | wide[1:]]))


def _distinct(codes: NDArray[np.int64]) -> NDArray[np.int64]:
    # Asking for counts makes NumPy sort rather than hash, which on these codes is many times faster.
    return np.unique(codes, return_counts=True)[0]


def _presence(sequences: Sequences, ngrams: NDArray[np.int64]) -> csr_array:
    """Return a matrix, (texts, ngrams + 1), with 1 where a text holds an n-gram and in the last column."""
    rows = []
    for ids in sequences:
        codes = _ngrams(ids)
        places = np.searchsorted(ngrams, codes).clip(max=len(ngrams) - 1)
        rows.append(np.append(places[ngrams[places] == codes], len(ngrams)).astype(np.int32))
    columns = np.concatenate(rows)
    ends = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((np.ones(len(columns)), columns, ends), shape=(len(rows), len(ngrams) + 1))
