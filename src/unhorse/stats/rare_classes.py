"""What an interval needs beyond its large-sample form when a metric rests on few rows of some class.

`sizes` has a number for each class that the metric is a mean over: the independent rows that measure it.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

from unhorse.stats.intervals import FEWEST_FLIPS, Groups, Scores

_AMPLE = 30
_WIDEST = 0.5  # This is the largest standard deviation of a score between 0 and 1.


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
    if len(rare) >= _AMPLE or not (own := squares[list(rare)].sum()):
        return 1.0
    return _student(max(1, len(rare) - 1) * (squares.sum() / own) ** 2, quantile)


def _student(freedom: float, quantile: float) -> float:
    """The root undoes the bias of a variance about the class's own mean."""
    if quantile <= 0.5:
        return 1.0
    return float(stdtrit(freedom, quantile) / ndtri(quantile) * math.sqrt(1 + 1 / freedom))


def unmeasured_margin(sizes: Sequence[float], quantile: float) -> float:
    """Return one arm's margin for the classes whose rows are too few to show how much they vary."""
    variance = sum(_WIDEST**2 / size for size in sizes if size < FEWEST_FLIPS)
    return float(ndtri(quantile) * math.sqrt(variance) / len(sizes)) if variance else 0.0
