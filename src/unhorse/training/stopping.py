"""Which epoch to keep and when to stop, from the dev rows alone."""

from unhorse.results import Epoch

# On fewer rows, the peak of accuracy is mostly luck, and the loss picks a more accurate model.
_ROWS_TO_TRUST_ACCURACY = 1000


def best_epoch(epochs: list[Epoch], dev_rows: int, majority: float = 0) -> int:
    """Return the epoch to keep, from 1. `majority` is the accuracy of predicting the majority class."""
    if epochs[0].dev_certified_accuracy is not None:
        return _most_accurate(epochs, majority)  # A model that predicts one class is easily certified.
    return _most_accurate(epochs) if dev_rows >= _ROWS_TO_TRUST_ACCURACY else _lowest_loss(epochs)


def should_stop(epochs: list[Epoch], patience: int, majority: float) -> bool:
    """Say whether neither dev accuracy nor dev loss has improved for `patience` epochs.

    An adversary can hold a young model at the majority class for several epochs. That plateau does not count.
    """
    if not epochs or max(epoch.dev_accuracy for epoch in epochs) <= majority:
        return False
    return len(epochs) - max(_most_accurate(epochs), _lowest_loss(epochs)) >= patience


def cut_short(epochs: list[Epoch], limit: int) -> bool:
    """Say whether the last epoch allowed beat all before it, in both accuracy and loss."""
    last = epochs[-1]
    more_accurate = all(last.dev_score > epoch.dev_score for epoch in epochs[:-1])
    return more_accurate and _lowest_loss(epochs) == limit


def _most_accurate(epochs: list[Epoch], floor: float = -1) -> int:
    ranks = [
        (epoch.dev_accuracy > floor, epoch.dev_certified_accuracy or 0, epoch.dev_score, -epoch.dev_loss)
        for epoch in epochs
    ]
    return 1 + ranks.index(max(ranks))


def _lowest_loss(epochs: list[Epoch]) -> int:
    return 1 + min(range(len(epochs)), key=lambda i: epochs[i].dev_loss)
