"""Stratified, seeded splits that keep each group of rows together."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from unhorse.data.columns import TWO_CLASSES
from unhorse.data.duplicates import Numbers, groups_of
from unhorse.data.examples import Examples, LabelSet, Quantity, names_in
from unhorse.data.readers.tables import quoted
from unhorse.errors import UnhorseError, option

TEST_SHARE = 0.2
DEV_SHARE = 0.1
_RANGES = 5
_FEWEST_GROUPS = 10


@dataclass(frozen=True)
class Splits:
    train: Examples
    dev: Examples
    test: Examples
    classes: list[str]

    @property
    def parts(self) -> tuple[Examples, Examples, Examples]:
        return self.train, self.dev, self.test


def split(
    data: Examples, dev: Examples | None, test: Examples | None, seed: int, groups: Numbers | None = None
) -> Splits:
    """Hold out whichever of test and dev was not given. The order of the rows makes no difference.

    Rows with one number in `groups` stay together. By default those are copies and named groups.
    """
    classes = list(data.class_counts())
    if len(set(data.labels)) < 2:
        raise UnhorseError(
            f"Every row has the label {data.labels[0]!r}, and a classifier needs at least two classes. "
            "Add rows of another class, or check `--label-column`."
        )
    for name, given in (("dev", dev), ("test", test)):
        if given is not None and (unknown := sorted(set(given.class_counts()) - set(classes))):
            raise UnhorseError(
                f"The {option(name)} data has labels that the training data lacks: {quoted(unknown)}. "
                f"Use the training labels ({quoted(classes)}), or remove those rows."
            )
    groups = groups_of(data.texts, data.labels, data.groups) if groups is None else groups
    needed = 1 + [dev, test].count(None)
    if small := scarce_classes(data, groups, needed):
        units = "groups in `--group-column`" if data.groups else "texts"
        are_numbers = all(re.fullmatch(r"[-+\d.,eE]+", label) for label in classes)
        are_numbers = are_numbers and (len(classes) > 10 or not all(map(str.isdecimal, classes)))
        task = (
            f" {TWO_CLASSES} To predict the labels as numbers, give `--task regression`."
            if are_numbers
            else ""
        )
        raise UnhorseError(
            f"Too few rows to split in class {quoted(small)}: each class needs at least {needed} different "
            f"{units}. Add rows, merge or remove the class, or check `--label-column`.{task}"
        )

    random = np.random.default_rng(seed)
    strata = _stratified(data, groups)
    pools = [
        [pool[i] for i in random.permutation(len(pool))]
        for pool in _groups_by_stratum(strata, groups, needed)
    ]
    if test is None:
        test = data.take(row for pool in pools for row in _draw(pool, TEST_SHARE, leave=needed - 1))
    if dev is None:
        dev = data.take(row for pool in pools for row in _draw(pool, DEV_SHARE, leave=1))
    kept = [row for pool in pools for group in pool for row in group]
    if lost := sorted(set(strata.labels) - {strata.labels[row] for row in kept}):
        raise UnhorseError(
            f"Every group with a row of class {quoted(lost)} was held out. Add rows, or try another `--seed`."
        )
    return Splits(data.take(kept), dev, test, classes)


def folds_of(
    data: Examples, dev: Examples | None, count: int, seed: int, groups: Numbers, classes: list[str]
) -> list[Splits]:
    """Test each row in one of `count` splits. Without `dev`, each holds its own out of its training rows."""
    if (different := len(set(groups.tolist()))) < count:
        raise UnhorseError(
            f"{option('folds', count)} needs as many different texts, and there are {different:,}."
        )
    random = np.random.default_rng(seed)
    folds = np.zeros(len(data), np.int64)
    sizes = np.zeros(count, np.int64)
    for pool in _groups_by_stratum(_stratified(data, groups), groups, 1):
        own = np.zeros(count, np.int64)
        # Large groups go first, so that the small ones can even the folds out.
        for group in sorted((pool[i] for i in random.permutation(len(pool))), key=len, reverse=True):
            folds[group] = fold = np.lexsort((sizes, own))[0]
            own[fold] += len(group)
            sizes[fold] += len(group)
    splits = []
    for fold in range(count):
        rest = np.flatnonzero(folds != fold)
        train = data.take(rest.tolist())
        test = data.take(np.flatnonzero(folds == fold).tolist())
        if dev is None:
            parts = split(train, None, data.take([]), seed, groups[rest])
            splits.append(Splits(parts.train, parts.dev, test, classes))
        else:
            splits.append(Splits(train, dev, test, classes))
    return splits


def ungrouped_sizes(data: Examples, dev: Examples | None, test: Examples | None) -> tuple[int, int, int]:
    """Return how many training, dev and test rows `split` would give if each row were a group of its own."""
    counts = list(_stratified(data, np.arange(len(data))).class_counts().values())
    tests = [_goal(TEST_SHARE, count) if test is None else 0 for count in counts]
    devs = [
        _goal(DEV_SHARE, count - held) if dev is None else 0
        for count, held in zip(counts, tests, strict=True)
    ]
    return len(data) - sum(devs) - sum(tests), sum(devs) or len(dev or ()), sum(tests) or len(test or ())


def scarce_classes(data: Examples, groups: Numbers, needed: int) -> list[str]:
    """Return the classes that have rows in fewer groups than `needed`."""
    labels = _stratified(data, groups).labels
    counts = Counter(label for label, _ in set(zip(labels, groups.tolist(), strict=True)))
    return sorted(label for label, count in counts.items() if count < needed)


def overlap(rows: Examples, *others: Examples) -> int:
    """Count the `rows` that have a duplicate among `others`."""
    seen = {key for other in others for key in other.keys}
    return sum(key in seen for key in rows.keys)


def _stratified(data: Examples, groups: Numbers) -> Examples:
    """Label the rows with what a split keeps in proportion: a class, the rarest label, or a number's range.

    A stratum of the last two kinds that has few groups joins the largest.
    """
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


def _groups_by_stratum(data: Examples, groups: Numbers, needed: int) -> list[list[list[int]]]:
    """Sort the groups by their majority class or, if that leaves a class too few, by their rarest one."""
    sizes = data.class_counts()
    members = defaultdict(list)
    for row in sorted(range(len(data)), key=lambda row: (data.keys[row], data.labels[row], data.texts[row])):
        members[groups[row]].append(row)

    def by_class(choose: Callable[[Counter[str]], str]) -> list[list[list[int]]]:
        strata: dict[str, list[list[int]]] = {label: [] for label in sizes}
        for group in members.values():
            strata[choose(Counter(data.labels[row] for row in group))].append(group)
        return list(strata.values())

    strata = by_class(lambda labels: labels.most_common(1)[0][0])
    if min(map(len, strata)) >= needed:
        return strata
    strata = by_class(lambda labels: min(labels, key=sizes.__getitem__))
    # The strata that are still too small join the first that is large enough.
    large = [stratum for stratum in strata if len(stratum) >= needed]
    leftover = [group for stratum in strata if len(stratum) < needed for group in stratum]
    return [large[0] + leftover, *large[1:]] if large else [leftover]


def _draw(pool: list[list[int]], share: float, leave: int) -> list[int]:
    """Remove about that share of the rows from the pool: one group at least, and never the last `leave`."""
    goal = _goal(share, sum(map(len, pool)))
    rows: list[int] = []
    for index in reversed(range(len(pool))):
        # A text repeated very often is passed over, since it would swamp the held-out rows.
        if len(pool) > leave and len(rows) + len(pool[index]) <= goal:
            rows += pool.pop(index)
    return rows or pool.pop(min(range(len(pool)), key=lambda index: len(pool[index])))


def _goal(share: float, rows: int) -> int:
    return max(1, round(share * rows))
