"""Which epoch to keep and when to stop, from the dev rows alone.

`majority` is what a model that ignores the text scores: its accuracy or, where epochs have a `dev_metric`,
its signed score in that.
"""

import math

from unhorse.results import Epoch
from unhorse.stats.metrics import ACCURACY, Metric

# On fewer rows, the peak of accuracy is mostly luck, and the loss picks a more accurate model.
_ROWS_TO_TRUST_ACCURACY = 1000


def best_epoch(epochs: list[Epoch], dev_rows: int, majority: float = 0, metric: Metric = ACCURACY) -> int:
    """Return the epoch to keep, from 1."""
    if epochs[0].dev_certified_accuracy is not None:
        return _best_scoring(epochs, metric, majority)  # A model that predicts one class is easily certified.
    return _best_scoring(epochs, metric) if dev_rows >= _ROWS_TO_TRUST_ACCURACY else _lowest_loss(epochs)


def should_stop(epochs: list[Epoch], patience: int, majority: float, metric: Metric = ACCURACY) -> bool:
    """Say whether neither the dev score nor the dev loss has improved for `patience` epochs.

    An adversary can hold a young model at the majority class for several epochs. That plateau does not count.
    """
    if not epochs or max(_skill(epoch, metric) for epoch in epochs) <= majority:
        return False
    return len(epochs) - max(_best_scoring(epochs, metric), _lowest_loss(epochs)) >= patience


def cut_short(epochs: list[Epoch], limit: int, metric: Metric = ACCURACY) -> bool:
    """Say whether the last epoch allowed beat all before it, in both score and loss."""
    *earlier, last = (metric.signed(epoch.dev_score) for epoch in epochs)
    return all(last > score for score in earlier) and _lowest_loss(epochs) == limit


def _skill(epoch: Epoch, metric: Metric) -> float:
    """Return the score that is to beat `majority`."""
    return (epoch.dev_accuracy or 0) if epoch.dev_metric is None else metric.signed(epoch.dev_metric)


def _best_scoring(epochs: list[Epoch], metric: Metric, floor: float = -math.inf) -> int:
    def rank(epoch: Epoch) -> tuple[bool, float, float, float]:
        has_skill = _skill(epoch, metric) > floor
        return has_skill, epoch.dev_certified_accuracy or 0, metric.signed(epoch.dev_score), -epoch.dev_loss

    return 1 + epochs.index(max(epochs, key=rank))


def _lowest_loss(epochs: list[Epoch]) -> int:
    return 1 + min(range(len(epochs)), key=lambda i: epochs[i].dev_loss)
