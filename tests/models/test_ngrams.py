import numpy as np
import pytest

from unhorse.models.language.ngrams import NGrams


def probability(model, *words):
    return float(np.exp(model.log_probabilities(*model.tokenizer.ids_of(words).astype(np.int64)[:, None]))[0])


def test_a_probability_by_hand():
    model = NGrams.fit(["a b", "a b", "a c"])
    # Bigrams: (end a), (a b), (a c), (b end), (c end), each after one kind of word.
    # There are five tokens, each smoothed by 0.5.
    single = 1.5 / 7.5
    double = 0.25 / 2 + 0.75 * single
    assert probability(model, "<eos>", "a", "b") == pytest.approx(1.25 / 3 + 1.75 / 3 * double)
    assert probability(model, "c", "a", "b") == pytest.approx(double)
    assert probability(model, "a", "zebra", "b") == pytest.approx(single)


def test_every_context_sums_to_one_and_survives_saving(lines, tmp_path):
    NGrams.fit(lines).write(tmp_path)
    model = NGrams.read(tmp_path)
    grid = np.ix_(*[np.arange(len(model.tokenizer.words))] * 3)
    found = model.log_probabilities(*grid)
    np.testing.assert_allclose(np.exp(found).sum(2), 1, rtol=1e-5)
    np.testing.assert_array_equal(found, NGrams.fit(lines).log_probabilities(*grid))
    assert model.tokenizer.words == NGrams.fit(lines).tokenizer.words
