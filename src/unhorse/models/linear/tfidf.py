"""The baseline that most filters are: a linear SVM on the TF-IDF of words and of their characters."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from unhorse.data.examples import Examples
from unhorse.models.linear.fits import calibrated
from unhorse.models.linear.nbsvm import Floats, sharpness
from unhorse.stats.metrics import Metric
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Problem

_PENALTIES = (0.1, 0.3, 1.0)
_CHARACTERS_AT_ONCE = 2**20
_KEPT_WORDS = 2**16
_MOST_NGRAMS, _MOST_WEIGHTS = 2**18, 2**24  # These hold for words and for characters, each by themselves.
_MOST_FITTED_CHARACTERS = 2e7  # The SVM keeps about 70 bytes for each.


class Features:
    """Words and word pairs, and 2 to 5 characters within words, as scikit-learn's `char_wb` counts them.

    A text's character n-grams are the sum of its words', so each distinct word is cut up only once.
    """

    def __init__(self, texts: Sequence[str], most: int = _MOST_NGRAMS) -> None:
        from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

        self._words = TfidfVectorizer(
            ngram_range=(1, 2),
            sublinear_tf=True,
            token_pattern=r"\w+|[^\w\s]",
            max_features=most,
            dtype=np.float32,
        ).fit(texts)
        ngrams = CountVectorizer(
            analyzer="char_wb", ngram_range=(2, 5), max_features=most, dtype=np.float32
        ).fit(sorted({word for text in texts for word in text.lower().split()}))
        self._vocabulary, self._cut = ngrams.vocabulary_, ngrams.build_analyzer()
        self._ngrams_in = lru_cache(_KEPT_WORDS)(self._look_up)
        self._weights = TfidfTransformer(sublinear_tf=True).fit(self._counts(texts))

    def __call__(self, texts: Sequence[str]) -> Any:
        by_characters = self._weights.transform(self._counts(texts), copy=False)
        return hstack([self._words.transform(texts), by_characters], format="csr")

    def _counts(self, texts: Sequence[str]) -> Any:
        numbers: dict[str, int] = {}
        rows = [[numbers.setdefault(word, len(numbers)) for word in text.lower().split()] for text in texts]
        words = np.fromiter((word for row in rows for word in row), np.int32)
        ends = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        uses = csr_array((np.ones(len(words), np.float32), words, ends), (len(rows), max(1, len(numbers))))
        found = list(map(self._ngrams_in, numbers or [""]))
        columns, ends = np.concatenate(found), np.cumsum([0, *map(len, found)], dtype=np.int32)
        shape = len(found), len(self._vocabulary)
        return uses @ csr_array((np.ones(len(columns), np.float32), columns, ends), shape)

    def _look_up(self, word: str) -> NDArray[np.int32]:
        numbers = map(self._vocabulary.get, self._cut(word))
        return np.array([number for number in numbers if number is not None], np.int32)


@dataclass(frozen=True)
class Tfidf:
    """Its penalty and the scale of its probabilities are chosen on the dev rows. It is never saved."""

    features: Features
    weights: Floats
    """These give the logits. The last row is the bias."""
    classes: list[str]
    problem: Problem

    @classmethod
    def fit(
        cls,
        train: Examples,
        dev: Examples,
        classes: list[str],
        metric: Metric,
        problem: Problem = SINGLE_LABEL,
    ) -> "Tfidf":
        train = fitted_rows(train)
        features = Features(train.texts, min(_MOST_NGRAMS, _MOST_WEIGHTS // len(classes)))
        seen, held_out = features(train.texts), features(dev.texts)
        labels, dev_labels = (problem.encode(part.labels, classes) for part in (train, dev))

        def scored(penalty: float) -> tuple[float, Tfidf]:
            if problem.exclusive:
                weights = _svm(seen, labels, penalty) * np.array(
                    [-0.5, 0.5] if len(classes) == 2 else 1, np.float32
                )
                weights *= sharpness(_scores(held_out, weights), dev_labels)
            else:
                weights = np.hstack([_svm(seen, marks, penalty) for marks in labels.T])
                weights = calibrated(weights, _scores(held_out, weights), dev_labels).astype(np.float32)
            outputs = _outputs(problem, _scores(held_out, weights))
            tuned = problem.tuned(outputs, dev_labels, metric)
            return tuned.row_scores(metric, dev_labels, outputs).mean(), cls(
                features, weights, classes, tuned
            )

        return max(map(scored, _PENALTIES), key=lambda fit: fit[0])[1]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        size = max(1, _CHARACTERS_AT_ONCE * len(texts) // max(1, sum(map(len, texts))))
        parts = (self.features(texts[at : at + size]) for at in range(0, len(texts), size))
        return _outputs(self.problem, np.concatenate([_scores(part, self.weights) for part in parts]))


def _svm(features: Any, labels: NDArray[Any], penalty: float) -> Any:
    """Return the weights of each class against the rest, or of the second of two, and then the bias."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.svm import LinearSVC

    if (labels == labels[0]).all():
        return np.array([[0]] * features.shape[1] + [[1 if labels[0] else -1]], np.float32)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        svm = LinearSVC(C=penalty, dual=True, tol=0.01, random_state=0).fit(features, labels)
    return np.vstack([svm.coef_.T, svm.intercept_]).astype(np.float32, order="C")


def _scores(features: Any, weights: Floats) -> Floats:
    return np.asarray(features @ weights[:-1] + weights[-1], np.float64)


def _outputs(problem: Problem, logits: Floats) -> Floats:
    return problem.outputs(logits)


def fitted_rows(train: Examples) -> Examples:
    """Return the training rows or, of too much text, an even share of each class."""
    share = _MOST_FITTED_CHARACTERS / sum(map(len, train.texts))
    if share >= 1:
        return train
    drawn = np.random.default_rng(0).random(len(train)) < share
    drawn[np.unique(train.labels, return_index=True)[1]] = True
    return train.take(np.flatnonzero(drawn).tolist())
