import numpy as np
import pytest

from unhorse.results import Conclusion, Interval
from unhorse.stats.metrics import PERPLEXITY, in_blocks
from unhorse.stats.sentences import summarise
from unhorse.stats.verdict import contrast, verdict_of


def test_blocks_average_to_the_tokens_mean():
    losses = np.random.default_rng(0).exponential(4, 12_345).astype(np.float32)
    assert len(in_blocks(losses)) == 12
    assert np.mean(in_blocks(losses)) == pytest.approx(losses.mean(dtype=np.float64), rel=1e-12)


def test_the_interval_covers_a_known_gap():
    random, covered = np.random.default_rng(0), 0
    for _ in range(400):
        base = np.log(100) + random.normal(0, 0.01, (3, 40))
        luck = random.normal(0, 0.005, (3, 1)) + random.normal(0, 0.02, 40) + random.normal(0, 0.01, (3, 40))
        scores = {"old": -base, "new": -(base + np.log(0.97) + luck)}
        gap = contrast(scores, PERPLEXITY, np.arange(40))["new"].difference
        covered += gap.low < -3 < gap.high
    assert 0.92 < covered / 400 < 0.99


@pytest.mark.parametrize(
    ("low", "high", "opening"),
    [
        (-3, -1, "Adversarial training helped"),
        (1, 3, "Adversarial training hurt"),
        (-1, 3, "This data cannot"),
    ],
)
def test_a_fall_is_the_gain(low, high, opening):
    gap = Interval(mean=(low + high) / 2, low=low, high=high)
    found = Conclusion.model_construct(
        verdict=verdict_of(gap, PERPLEXITY), difference=gap, detectable_difference=1
    )
    sentences = summarise(PERPLEXITY, found, gap, gap)
    assert sentences[0].startswith(opening)
    assert any("shown a fall of" in one for one in sentences) == (found.verdict == "undecided")
