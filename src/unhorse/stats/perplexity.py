"""95% intervals for perplexities, over both seeds and test text. `losses` is (seeds, blocks).

Neighbouring tokens share a topic, so the unit of evidence is a block of text.
"""

import numpy as np
from numpy.typing import NDArray

from unhorse.results import Interval
from unhorse.stats.intervals import UPPER, margin

_BLOCK_TOKENS = 1000
_BLOCKS = (10, 200)


def in_blocks(losses: NDArray[np.float32]) -> list[float]:
    """Sum the tokens' losses into blocks, scaled so that the blocks' mean is exactly the tokens' mean."""
    count = min(len(losses), int(np.clip(len(losses) // _BLOCK_TOKENS, *_BLOCKS)))
    return [
        float(block.sum(dtype=np.float64)) * count / len(losses) for block in np.array_split(losses, count)
    ]


def perplexity_interval(losses: NDArray[np.float64]) -> Interval:
    mean, half = losses.mean(), margin(losses, np.arange(losses.shape[1]), UPPER)
    return Interval(mean=np.exp(mean), low=np.exp(mean - half), high=np.exp(mean + half))
