"""Stratified, seeded splits that keep duplicates together."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from unhorse.data.examples import Examples, key_of
from unhorse.errors import UnhorseError, option

TEST_SHARE = 0.2
DEV_SHARE = 0.1


@dataclass(frozen=True)
class Splits:
    train: Examples
    dev: Examples
    test: Examples
    classes: list[str]

    @property
    def parts(self) -> tuple[Examples, Examples, Examples]:
        return self.train, self.dev, self.test


def split(data: Examples, dev: Examples | None, test: Examples | None, seed: int) -> Splits:
    """Hold out whichever of test and dev was not given. The order of the rows makes no difference."""
    classes = list(data.class_counts())
    if len(classes) < 2:
        raise UnhorseError(
            f"Every row has the label {classes[0]!r}, and a classifier needs at least two classes. "
            "Add rows of another class, or check `--label-column`."
        )
    for name, given in (("dev", dev), ("test", test)):
        if given is not None and (unknown := sorted(set(given.labels) - set(classes))):
            raise UnhorseError(
                f"The {option(name)} data has labels that the training data lacks: {_some(unknown)}. "
                f"Use the training labels ({_some(classes)}), or remove those rows."
            )
    groups = _groups_by_class(data)
    needed = 1 + (dev is None) + (test is None)
    if small := [label for label in classes if len(groups[label]) < needed]:
        raise UnhorseError(
            f"Too few rows to split in class {_some(small)}: each class needs at least {needed} different "
            "texts. Add rows, merge or remove the class, or check `--label-column`."
        )

    random = np.random.default_rng(seed)
    pools = [[groups[label][i] for i in random.permutation(len(groups[label]))] for label in classes]
    if test is None:
        test = data.take(row for pool in pools for row in _draw(pool, TEST_SHARE, leave=needed - 1))
    if dev is None:
        dev = data.take(row for pool in pools for row in _draw(pool, DEV_SHARE, leave=1))
    return Splits(data.take(row for pool in pools for group in pool for row in group), dev, test, classes)


def overlap(rows: Examples, *others: Examples) -> int:
    """Count the `rows` that have a duplicate among `others`."""
    seen = {key for other in others for key in other.keys}
    return sum(key in seen for key in rows.keys)


def _groups_by_class(data: Examples) -> dict[str, list[list[int]]]:
    """Group rows with their duplicates. A group with mixed labels belongs to its majority class."""
    by_key = defaultdict(list)
    for row in sorted(range(len(data)), key=lambda row: (data.keys[row], data.labels[row], data.texts[row])):
        by_key[data.keys[row]].append(row)
    by_class = defaultdict(list)
    for group in by_key.values():
        by_class[Counter(data.labels[row] for row in group).most_common(1)[0][0]].append(group)
    return by_class


def _draw(pool: list[list[int]], share: float, leave: int) -> list[int]:
    """Remove about that share of the rows from the pool: one group at least, and never the last `leave`."""
    goal = max(1, round(share * sum(map(len, pool))))
    rows: list[int] = []
    for index in reversed(range(len(pool))):
        # A text repeated very often is passed over, since it would swamp the held-out rows.
        if len(pool) > leave and len(rows) + len(pool[index]) <= goal:
            rows += pool.pop(index)
    return rows or pool.pop(min(range(len(pool)), key=lambda index: len(pool[index])))


def _some(labels: list[str]) -> str:
    shown = ", ".join(repr(label[:40]) for label in labels[:5])
    return shown + (f" and {len(labels) - 5:,} more" if len(labels) > 5 else "")


def groups_of(texts: Sequence[str]) -> NDArray[np.int64]:
    """Give each text a number that it shares with its duplicates."""
    numbers: dict[bytes, int] = {}
    return np.array([numbers.setdefault(key_of(text), len(numbers)) for text in texts])
