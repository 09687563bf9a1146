import numpy as np

from unhorse.models.encoders.word_vectors import starting_vectors


def test_words_that_share_texts_start_close_even_with_few_texts():
    random = np.random.default_rng(0)
    topics = [[2, 3, 4], [5, 6, 7], [8, 9, 10]]
    sequences = [np.array([11, *random.choice(topics[i % 3], 8)], np.int32) for i in range(60)]
    vectors = starting_vectors(sequences, words=12, width=32)
    assert vectors.shape == (12, 32)
    assert not vectors[0].any()
    assert vectors[2] @ vectors[3] > vectors[2] @ vectors[5]
    assert len(np.unique(vectors, axis=0)) == 12
