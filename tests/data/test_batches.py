import numpy as np

from unhorse.text.batches import pad, scoring_batches, training_batches

SEQUENCES = [np.ones(int(n) + 1, np.int32) for n in np.random.default_rng(0).lognormal(5, 0.7, 2001)]


def test_an_epoch_holds_every_row_once_with_little_padding():
    batches = training_batches(SEQUENCES, 32, np.random.default_rng(0))
    assert sorted(np.concatenate(batches)) == list(range(2001))
    assert {len(rows) for rows in batches} == {31, 32}
    assert sum(pad(SEQUENCES, rows).size for rows in batches) < 1.2 * sum(map(len, SEQUENCES))


def test_scoring_batches_can_limit_their_padding():
    sequences = [np.ones(length) for length in (3, 9, 8, 2, 7, 6)]
    assert [rows.tolist() for rows in scoring_batches(sequences, 100, padding=3)] == [[1, 2, 4], [5, 0], [3]]


def test_scoring_batches_are_bounded_but_take_any_length():
    sequences = [*SEQUENCES, np.ones(20_000, np.int32)]
    batches = list(scoring_batches(sequences, 8192))
    assert sorted(np.concatenate(batches)) == list(range(2002))
    assert all(pad(sequences, rows).size <= 8192 or len(rows) == 1 for rows in batches)
