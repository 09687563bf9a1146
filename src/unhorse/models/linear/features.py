"""The two kinds of features of a linear model. Each turns texts into a sparse matrix, (texts, features)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, hstack

from unhorse.stats.tasks.task import Floats
from unhorse.text.batches import Sequences
from unhorse.text.tokenizer import Tokenizer

Codes = NDArray[np.int64]
Weights = NDArray[np.float32] | csr_array
"""These are shaped (features + 1, classes). The last row is the bias."""

_CACHED_WORDS = 2**16


def count_matrix(rows: Sequence[Any], width: int) -> csr_array:
    """Return a matrix with an entry of 1 for each column that each of the `rows` lists. Repeats add up."""
    columns = np.concatenate([np.asarray(row, np.int32) for row in rows])
    ends = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return csr_array((np.ones(len(columns), np.float32), columns, ends), shape=(len(rows), width))


@dataclass(frozen=True)
class WordNGrams:
    """Which words and word pairs a text holds, however often."""

    tokenizer: Tokenizer
    codes: Codes
    """The sorted codes of the known n-grams, as `codes_of` makes them."""

    @classmethod
    def fit(cls, texts: Sequence[str], most: int | None) -> tuple[Self, csr_array]:
        """Learn the `most` n-grams that the most texts hold. Also return the features of those texts."""
        tokenizer = Tokenizer.fit(texts)
        held = [_distinct_codes(ids) for ids in tokenizer.encode(texts)]
        codes, counts = np.unique(np.concatenate(held), return_counts=True)
        if most is not None:
            codes = np.sort(codes[np.argsort(-counts, kind="stable")[:most]])
        features = cls(tokenizer, codes)
        return features, features._of_codes(held)

    def __call__(self, texts: Sequence[str]) -> csr_array:
        return self.of_ids(self.tokenizer.encode(texts))

    def of_ids(self, sequences: Sequences) -> csr_array:
        return self._of_codes([_distinct_codes(ids) for ids in sequences])

    def changes(self, rows: Codes, codes: Codes, signs: Codes, texts: int) -> csr_array:
        """Return how the features of `texts` move if each of `rows` gains an n-gram, or with -1 loses it."""
        columns, known = self._look_up(codes)
        entries = signs[known].astype(float), (rows[known], columns[known])
        return csr_array(entries, shape=(texts, len(self.codes)))

    def _of_codes(self, held: Sequence[Codes]) -> csr_array:
        columns, known = self._look_up(np.concatenate(held))
        ends = np.append(0, known.cumsum())[np.cumsum([0, *map(len, held)])]
        entries = np.ones(ends[-1]), columns[known].astype(np.int32), ends.astype(np.int32)
        return csr_array(entries, shape=(len(held), len(self.codes)))

    def _look_up(self, codes: Codes) -> tuple[Codes, NDArray[np.bool_]]:
        """Return each code's column, and whether the code is really there."""
        columns = np.minimum(np.searchsorted(self.codes, codes), len(self.codes) - 1)
        return columns, self.codes[columns] == codes


def codes_of(ids: Sequence[int]) -> list[int]:
    """Code each word as its id, and each pair with the first word's id in the high 32 bits."""
    return [*ids, *(first << 32 | second for first, second in pairwise(ids))]


def _distinct_codes(ids: NDArray[np.int32]) -> Codes:
    """Return the sorted set of `codes_of(ids)`."""
    wide = ids.astype(np.int64)
    # Asking for counts makes NumPy sort rather than hash, which on these codes is many times faster.
    return np.unique(np.concatenate([wide, wide[:-1] << 32 | wide[1:]]), return_counts=True)[0]


class Tfidf:
    """Words and word pairs, and 2 to 5 characters within words, as scikit-learn's `char_wb` counts them.

    A text's character n-grams are the sum of its words', so each distinct word is cut up only once.
    """

    def __init__(self, most: int | None) -> None:
        from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer

        limits = {"max_features": most, "dtype": np.float32}
        self._words = TfidfVectorizer(
            ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|[^\w\s]", **limits
        )
        self._characters = CountVectorizer(analyzer="char_wb", ngram_range=(2, 5), **limits)
        self._weighting = TfidfTransformer(sublinear_tf=True)
        self._ngrams_of = self._characters.build_analyzer()
        self._columns_of = lru_cache(_CACHED_WORDS)(self._look_up)

    @classmethod
    def fit(cls, texts: Sequence[str], most: int | None) -> tuple[Self, csr_array]:
        """Learn `most` n-grams of words and as many of characters. Also return the features of the texts."""
        features = cls(most)
        features._characters.fit(sorted({word for text in texts for word in text.lower().split()}))
        by_characters = features._weighting.fit_transform(features._character_counts(texts))
        return features, csr_array(hstack([features._words.fit_transform(texts), by_characters], "csr"))

    def __call__(self, texts: Sequence[str]) -> csr_array:
        by_characters = self._weighting.transform(self._character_counts(texts), copy=False)
        return csr_array(hstack([self._words.transform(texts), by_characters], "csr"))

    def _character_counts(self, texts: Sequence[str]) -> csr_array:
        numbers = {"": 0}
        words = [[numbers.setdefault(word, len(numbers)) for word in text.lower().split()] for text in texts]
        by_word = count_matrix(list(map(self._columns_of, numbers)), len(self._characters.vocabulary_))
        return csr_array(count_matrix(words, len(numbers)) @ by_word)

    def _look_up(self, word: str) -> NDArray[np.int32]:
        columns = map(self._characters.vocabulary_.get, self._ngrams_of(word))
        return np.array([column for column in columns if column is not None], np.int32)


def margins(features: csr_array, weights: Weights) -> Floats:
    """Return the product with the weights, plus their bias."""
    return product(features, weights) + _dense(weights[-1:])


def product(features: csr_array, weights: Weights) -> Floats:
    """Multiply by the weights without their bias, in the precision of the features."""
    if features.dtype == weights.dtype:
        return _dense(features @ weights[:-1])
    # SciPy would first widen all the weights, so it gets only the rows that are used.
    used, columns = np.unique(features.indices, return_inverse=True)
    narrow = csr_array((features.data, columns, features.indptr), (features.shape[0], len(used)))
    return _dense(narrow @ weights[used])


def _dense(matrix: Any) -> Floats:
    return np.asarray(matrix.toarray() if isinstance(matrix, csr_array) else matrix, np.float64)
