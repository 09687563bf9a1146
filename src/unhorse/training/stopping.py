"""Which epoch to keep and when to stop, from the dev rows alone."""

from unhorse.results import Epoch


def best_epoch(epochs: list[Epoch]) -> int:
    """Counted from 1: the highest dev accuracy, and among equals the lowest dev loss."""
    return 1 + max(range(len(epochs)), key=lambda i: (epochs[i].dev_accuracy, -epochs[i].dev_loss))


def should_stop(epochs: list[Epoch], patience: int, majority: float) -> bool:
    """Whether neither dev accuracy nor dev loss has improved for `patience` epochs.

    An adversary can hold a young model at `majority`, the accuracy of always naming the commonest class,
    for several epochs. That plateau does not count.
    """
    if not epochs or max(epoch.dev_accuracy for epoch in epochs) <= majority:
        return False
    lowest_loss = 1 + min(range(len(epochs)), key=lambda i: epochs[i].dev_loss)
    return len(epochs) - max(best_epoch(epochs), lowest_loss) >= patience
