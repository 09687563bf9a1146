"""The embedding matrix that training starts from: learnt from the texts without labels, or given."""

import os
from collections.abc import Collection, Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import diags_array
from threadpoolctl import threadpool_limits

from unhorse.data.vectors import Vectors, read_vectors
from unhorse.errors import UnhorseError, flag, option
from unhorse.files import user_path
from unhorse.models.hugging_face import hub
from unhorse.models.linear.features import count_matrix
from unhorse.notes import Note
from unhorse.settings.training import Recipe, Settings
from unhorse.text.batches import PAD, Sequences

SCALE = 0.3  # Each vector's root mean square entry.
_GUESSING_WIDTH = 64
_VECTOR_SUFFIXES = (".txt", ".vec", ".bin", ".gz", ".zip", ".tsv")


def starting_vectors(sequences: Sequences, words: int, width: int) -> NDArray[np.float32]:
    """Learn equally long vectors by latent semantic analysis, which is an SVD of the texts' word counts."""
    from sklearn.feature_extraction.text import TfidfTransformer  # Workers are spared the import.
    from sklearn.utils.extmath import randomized_svd

    counts = count_matrix(sequences, words)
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


def vectors_for(
    given: Vectors, words: list[str], sequences: Sequences, width: int | None
) -> NDArray[np.float32]:
    """Return the `given` vectors of `words`, centred, equally long, and cut to `width` principal directions.

    A word without one is placed by the linear map that best takes the others there from `starting_vectors`.
    An unsure guess comes out short, and stays so. If none are given, all are learnt from the `sequences`.
    """
    if not given:
        assert width is not None
        return starting_vectors(sequences, len(words), width)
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


def vector_source(settings: Settings) -> str | None:
    """Name the setting that brings word vectors, if one does."""
    return next((name for name in ("init", "embeddings") if getattr(settings, name)), None)


def read_embeddings(source: str | None, words: list[str], size: int) -> Vectors:
    """Return the vectors that `--embeddings` has for `words`, and for its commonest others up to `size`."""
    if source is None:
        return {}
    others = max(0, size - len(words))
    path = user_path(source)
    names_a_file = source.lower().endswith(_VECTOR_SUFFIXES) or not hub.is_hub_name(source)
    if names_a_file and not os.path.isdir(path):  # noqa: PTH112
        return read_vectors(path, set(words), others)
    return hub.embedding_vectors(source, words, others)


def check_coverage(recipe: Recipe, counts: Mapping[str, int], known: Collection[str]) -> list[Note]:
    """Refuse given vectors that know no training word, and return a note if they know few."""
    if (source := vector_source(recipe)) is None:
        return []
    if not any(word in known for word in list(counts)[: recipe.vocabulary_size]):
        named = option(source, getattr(recipe, source))
        raise UnhorseError(f"{named} has no word of the training texts. Check its language.")
    covered = sum(count for word, count in counts.items() if word in known) / sum(counts.values())
    note = f"{flag(source)} has vectors for only {covered:.0%} of the words in the training texts."
    return [Note("few_vectors", note)] if covered < 0.8 else []
