"""95% intervals for perplexities, over both seeds and test text. `losses` is (seeds, blocks).

Neighbouring tokens share a topic, so the unit of evidence is a block of text.
"""

import numpy as np
from numpy.typing import NDArray

from unhorse.results import Interval
from unhorse.stats.intervals import POWER, UPPER, margin

_BLOCK_TOKENS = 1000
_BLOCKS = (10, 200)


def in_blocks(losses: NDArray[np.float32]) -> list[float]:
    """From each token's loss to each block's, scaled so that the blocks' mean is exactly the tokens'."""
    count = min(len(losses), int(np.clip(len(losses) // _BLOCK_TOKENS, *_BLOCKS)))
    return [
        float(block.sum(dtype=np.float64)) * count / len(losses) for block in np.array_split(losses, count)
    ]


def perplexity_interval(losses: NDArray[np.float64]) -> Interval:
    mean, half = losses.mean(), _margin(losses, UPPER)
    return Interval(mean=np.exp(mean), low=np.exp(mean - half), high=np.exp(mean + half))


def perplexity_gap(losses: NDArray[np.float64], base: NDArray[np.float64]) -> Interval:
    """The paired ratio's interval, as points above the perplexity of `base`."""
    ratio, start = perplexity_interval(losses - base), np.exp(base.mean())
    return Interval(**{name: start * (value - 1) for name, value in ratio})


def detectable_gap(losses: NDArray[np.float64], base: NDArray[np.float64]) -> float:
    """The smallest true fall in perplexity that an experiment this noisy would show four times in five."""
    needed = _margin(losses - base, UPPER) + _margin(losses - base, POWER)
    return float(np.exp(base.mean()) * -np.expm1(-needed))


def _margin(losses: NDArray[np.float64], quantile: float) -> float:
    return margin(losses, np.arange(losses.shape[1]), quantile)
