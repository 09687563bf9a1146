"""What a split keeps in proportion: the classes, each row's rarest label, or ranges of a number."""

from collections import Counter
from dataclasses import replace

import numpy as np

from unhorse.data.duplicates import Numbers
from unhorse.data.examples import Examples, LabelSet, Quantity, names_in

_RANGES = 5
_FEWEST_GROUPS = 10


def stratified(data: Examples, groups: Numbers) -> Examples:
    """Return the rows with their strata as labels. One with few groups joins the largest."""
    if not data.labels or not isinstance(data.labels[0], LabelSet | Quantity):
        return data
    if isinstance(data.labels[0], Quantity):
        values = np.array([float(label) for label in data.labels])
        bounds = np.quantile(values, np.arange(1, _RANGES) / _RANGES)
        strata = [f"range {at + 1}" for at in np.searchsorted(bounds, values)]
    else:
        counts = data.class_counts()
        strata = [min(names_in(label), key=counts.__getitem__, default=str(label)) for label in data.labels]
    sizes = Counter(stratum for stratum, _ in set(zip(strata, groups.tolist(), strict=True)))
    largest = max(sorted(sizes), key=sizes.__getitem__)
    return replace(data, labels=[one if sizes[one] >= _FEWEST_GROUPS else largest for one in strata])
