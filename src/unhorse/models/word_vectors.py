"""A starting embedding table, from which words share texts in the training rows. No label is used."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, diags_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.utils.extmath import randomized_svd

from unhorse.data.batches import PAD, Sequences

SCALE = 0.3  # Each vector's root mean square entry.


def starting_vectors(sequences: Sequences, words: int, width: int) -> NDArray[np.float32]:
    """Latent semantic analysis: an SVD of the text-by-word table, with all vectors made equally long."""
    ids = np.concatenate(sequences)
    ends = np.cumsum([0, *map(len, sequences)])
    counts = csr_array((np.ones(len(ids), np.float32), ids, ends), shape=(len(sequences), words))
    counts.sum_duplicates()
    # Common words are damped beyond tf-idf, or they would take up most of the directions.
    damping = (np.bincount(counts.indices, minlength=words).astype(np.float32) + 5) ** -0.25
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(counts) @ diags_array(damping)
    _, values, directions = randomized_svd(weighted, min(width + 1, *counts.shape), n_iter=4, random_state=0)
    # A trace of noise sets apart words that always occur together, or never, and fills a table of low rank.
    vectors = np.random.default_rng(0).normal(0, 1e-6, (words, width))
    # The first direction only says how common a word is.
    vectors[:, : len(values) - 1] += directions[1:].T * values[1:]
    vectors *= SCALE * np.sqrt(width) / np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[PAD] = 0
    return vectors.astype(np.float32)
