"""95% intervals that cover both the choice of seeds and the choice of test rows.

`scores` is (seeds, rows). `groups` gives each row a number that repeats of one text share: they are not
independent evidence, so each group counts as one draw. `sizes` has a number for each class that a metric
is a mean over: the independent rows that measure it. An interval is widened where some are few.
"""

import math
from collections.abc import Collection, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.results import Interval

Scores = NDArray[np.float64]
Groups = NDArray[np.int64]

UPPER = 0.975
POWER = 0.8
# Fewer rows than this cannot pass a two-sided sign test at 5%, even if all of them flip one way.
FEWEST_FLIPS = 6
_AMPLE = 30  # A class with this many rows needs no widening.
_WIDEST = 0.5  # This is the largest standard deviation of a score between 0 and 1.

normal_quantile = NormalDist().inv_cdf


def t_quantile(freedom: float, share: float) -> float:
    from scipy.special import stdtrit  # An audit, which has no seeds, starts sooner without it.

    return float(stdtrit(freedom, share))


def accuracy_interval(scores: Scores, groups: Groups) -> Interval:
    """Return Wilson's interval for the rows, widened in quadrature by Student's for the seeds."""
    return _wilson(scores, _effective_rows(groups))


def influence_interval(scores: Scores, groups: Groups, leverage: float) -> Interval:
    """Return the same for a share whose rows weigh unequally, as if from the rows that their spread is worth.

    Where they do not spread, one row is taken to move the share by `leverage` times as much as an accuracy.
    """
    mean, rows = float(scores.mean()), _effective_rows(groups)
    squares = [(np.bincount(groups, run - run.mean()) ** 2).sum() for run in scores]
    spread = np.mean(squares) / len(groups) ** 2
    is_spread = spread > 1e-15 and mean * (1 - mean) > 1e-12
    return _wilson(scores, min(rows, mean * (1 - mean) / spread) if is_spread else rows / leverage)


def _effective_rows(groups: Groups) -> float:
    """Return how many independent rows these groups are worth, by Kish's formula."""
    return len(groups) ** 2 / float((np.bincount(groups) ** 2).sum())


def _wilson(scores: Scores, rows: float) -> Interval:
    mean, z = float(scores.mean()), normal_quantile(UPPER)
    centre = (mean + z**2 / (2 * rows)) / (1 + z**2 / rows)
    spread = z * np.sqrt(mean * (1 - mean) / rows + (z / (2 * rows)) ** 2) / (1 + z**2 / rows)
    seeds = len(scores)
    by_seed = 0.0
    if seeds > 1:
        by_seed = t_quantile(seeds - 1, UPPER) * scores.mean(1).std(ddof=1) / np.sqrt(seeds)
    low = mean - np.hypot(mean - (centre - spread), by_seed)
    high = mean + np.hypot(centre + spread - mean, by_seed)
    return Interval(mean=mean, low=max(0.0, float(low)), high=min(1.0, float(high)))


def margin(scores: Scores, groups: Groups, quantile: float) -> float:
    """Return the half width of the interval for the mean, with seeds and rows as crossed random effects.

    Each takes its own t quantile. A bootstrap over five seeds is too narrow: it takes their spread as known.
    With one seed, only the rows are covered. A single draw shows nothing.
    """
    seeds, draws = len(scores), int(groups.max()) + 1
    if draws == 1:
        return np.inf
    centred = np.stack([np.bincount(groups, row) for row in scores - scores.mean()]) * (draws / len(groups))
    seed_means, row_means = centred.mean(1), centred.mean(0)
    if seeds == 1:
        return float(t_quantile(draws - 1, quantile) * np.sqrt(row_means.var(ddof=1) / draws))
    residual = ((centred - seed_means[:, None] - row_means) ** 2).sum() / ((seeds - 1) * (draws - 1))
    seed_part = seed_means.var(ddof=1) / seeds
    # The seed part already holds the residual, so rows add only what they vary beyond it.
    row_part = max(0.0, row_means.var(ddof=1) - residual / seeds) / draws
    by_seed, by_row = t_quantile(seeds - 1, quantile), t_quantile(draws - 1, quantile)
    return math.sqrt(by_seed**2 * seed_part + by_row**2 * row_part)


def independent_rows(labels: NDArray[Any], groups: Groups) -> tuple[Scores, Scores]:
    """Return how many independent rows each class is worth, and how many all its other rows are.

    `labels` has each row's class, or a column of 0 and 1 for each class. The sizes are Kish's.
    """
    everyone = np.bincount(groups).astype(float)
    members, classes = (np.arange(len(labels)), labels) if labels.ndim == 1 else labels.nonzero()
    width = labels.max() + 1 if labels.ndim == 1 else labels.shape[1]
    cells, counts = np.unique(classes.astype(np.int64) * len(everyone) + groups[members], return_counts=True)
    cell_classes, cell_groups = np.divmod(cells, len(everyone))
    rows = np.bincount(cell_classes, counts, width)
    squares = np.bincount(cell_classes, counts**2, width)
    products = np.bincount(cell_classes, counts * everyone[cell_groups], width)
    other_squares = everyone @ everyone - 2 * products + squares
    return rows**2 / squares.clip(min=1), (len(groups) - rows) ** 2 / other_squares.clip(min=1)


def widening(sizes: Sequence[float], quantile: float) -> float:
    """Return by how much Student's interval exceeds the normal one, with Satterthwaite's degrees of freedom.

    A class is taken to add to the variance in inverse proportion to its size.
    """
    measured = [size for size in sizes if size >= FEWEST_FLIPS]
    doubt = sum(1 / (size**2 * (size - 1)) for size in measured if size < _AMPLE)
    return _student(sum(1 / size for size in measured) ** 2 / doubt, quantile) if doubt else 1.0


def widening_for(rare: Collection[int], paired: Scores, groups: Groups, quantile: float) -> float:
    """Return the same for any function, from the share of the variance that lies in the `rare` groups."""
    squares = np.bincount(groups, paired.mean(0) - paired.mean()) ** 2
    own = squares[list(rare)].sum()
    if len(rare) >= _AMPLE or own == 0:
        return 1.0
    return _student(max(1, len(rare) - 1) * (squares.sum() / own) ** 2, quantile)


def _student(freedom: float, quantile: float) -> float:
    """The root undoes the bias of a variance about the class's own mean."""
    if quantile <= 0.5:
        return 1.0
    return float(t_quantile(freedom, quantile) / normal_quantile(quantile) * math.sqrt(1 + 1 / freedom))


def unmeasured_margin(sizes: Sequence[float], quantile: float) -> float:
    """Return one arm's margin for the classes whose rows are too few to show how much they vary."""
    variance = sum(_WIDEST**2 / size for size in sizes if size < FEWEST_FLIPS)
    return float(normal_quantile(quantile) * math.sqrt(variance) / len(sizes)) if variance else 0.0
