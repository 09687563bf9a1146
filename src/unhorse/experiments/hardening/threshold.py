"""More harmless dev rows, on which to set a threshold."""

from dataclasses import replace

import numpy as np

from unhorse.audit.threshold import rows_wanted
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples, is_harmless
from unhorse.data.splits import Splits

_SPARE_SHARE = 0.2
_PLENTY = 2  # Training keeps at least this many harmless rows for each other one.


def with_more_harmless_dev(splits: Splits, target: str | None, rate: float, seed: int) -> Splits:
    """Move harmless training rows to the dev rows, where they are plenty and the threshold needs them."""
    train = splits.train
    harmless = np.array([is_harmless(label, target) for label in train.labels])
    spare = min(_SPARE_SHARE * harmless.sum(), harmless.sum() - _PLENTY * (~harmless).sum())
    held = sum(is_harmless(label, target) for label in splits.dev.labels)
    if (wanted := min(spare, rows_wanted(rate) - held)) < 1:
        return splits
    groups = groups_of(train.texts, train.labels, train.groups)
    drawn = np.random.default_rng(seed).permutation(np.setdiff1d(groups, groups[~harmless]))
    moved = np.isin(groups, drawn[np.cumsum(np.bincount(groups)[drawn]) <= wanted])
    left, taken = (train.take(np.flatnonzero(rows).tolist()) for rows in (~moved, moved))
    return replace(splits, train=left, dev=Examples.joined([splits.dev, taken]))
