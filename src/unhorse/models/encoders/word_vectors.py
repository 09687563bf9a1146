"""The embedding matrix that training starts from: learnt from the texts without labels, or given."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from threadpoolctl import threadpool_limits

from unhorse.data.vectors import Vectors
from unhorse.errors import UnhorseError
from unhorse.text.batches import PAD, Sequences

SCALE = 0.3  # Each vector's root mean square entry.
_GUESSING_WIDTH = 64


def starting_vectors(sequences: Sequences, words: int, width: int) -> NDArray[np.float32]:
    """Learn equally long vectors by latent semantic analysis, which is an SVD of the texts' word counts."""
    from sklearn.feature_extraction.text import TfidfTransformer  # Workers are spared the import.
    from sklearn.utils.extmath import randomized_svd

    ids = np.concatenate(sequences)
    ends = np.cumsum([0, *map(len, sequences)])
    counts = csr_array((np.ones(len(ids), np.float32), ids, ends), shape=(len(sequences), words))
    counts.sum_duplicates()
    # Common words are damped beyond tf-idf, or they would take up most of the directions.
    damping = (np.bincount(counts.indices, minlength=words).astype(np.float32) + 5) ** -0.25
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(counts) @ diags_array(damping)
    with threadpool_limits(1):  # While workers start on every core, more threads only wait for each other.
        _, values, directions = randomized_svd(
            weighted, min(width + 1, *counts.shape), n_iter=4, random_state=0
        )
    # A trace of noise sets apart words that always occur together, or never, and fills a matrix of low rank.
    vectors = np.random.default_rng(0).normal(0, 1e-6, (words, width))
    # The first direction only says how common a word is.
    vectors[:, : len(values) - 1] += directions[1:].T * values[1:]
    return _with_zero_padding(_equally_long(vectors))


def given_vectors(
    given: Vectors, words: list[str], sequences: Sequences, width: int | None
) -> NDArray[np.float32]:
    """Return the `given` vectors of `words`, centred, equally long, and cut to `width` principal directions.

    A word without one is placed by the linear map that best takes the others there from `starting_vectors`.
    An unsure guess comes out short, and stays so.
    """
    from sklearn.linear_model import Ridge

    known = np.array([word in given for word in words])
    matrix = np.array([given[word] for word in words if word in given], dtype=np.float64)
    if len(matrix) > 1:
        matrix -= matrix.mean(0)
    if width is not None and width > matrix.shape[1]:
        raise UnhorseError(
            f"`--embeddings` has vectors of width {matrix.shape[1]}. Lower `--embedding-size`."
        )
    if width is not None and width < matrix.shape[1]:
        matrix = matrix @ np.linalg.eigh(matrix.T @ matrix)[1][:, -width:]
    matrix = _equally_long(matrix)
    own = starting_vectors(sequences, len(words), _GUESSING_WIDTH)
    guesses = Ridge(fit_intercept=False).fit(own[known], matrix).predict(own).reshape(len(words), -1)
    guesses[known] = matrix
    return _with_zero_padding(guesses)


def _equally_long(vectors: NDArray[np.float64]) -> NDArray[np.float64]:
    vectors *= SCALE * np.sqrt(vectors.shape[1]) / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-30)
    return vectors


def _with_zero_padding(vectors: NDArray[np.float64]) -> NDArray[np.float32]:
    vectors[PAD] = 0
    return vectors.astype(np.float32)
