import pytest

from unhorse.results import Epoch
from unhorse.training.stopping import best_epoch, cut_short, should_stop


def curve(*pairs):
    return [Epoch(train_loss=0, dev_accuracy=accuracy, dev_loss=loss) for accuracy, loss in pairs]


def test_the_best_epoch_is_the_most_accurate_unless_dev_is_too_small_to_tell():
    epochs = curve((0.7, 0.1), (0.8, 0.5), (0.8, 0.4), (0.8, 0.6))
    assert (best_epoch(epochs, dev_rows=1000), best_epoch(epochs, dev_rows=999)) == (3, 1)


def test_the_best_certified_epoch_does_more_than_name_one_class():
    figures = [(0.9, 0.2), (0.7, 0.4), (0.5, 0.5)]
    epochs = [Epoch(train_loss=0, dev_loss=0, dev_accuracy=a, dev_certified_accuracy=c) for a, c in figures]
    assert best_epoch(epochs, dev_rows=10, majority=0.5) == 2


def test_a_fit_is_cut_short_only_while_both_figures_improve_at_the_limit():
    assert cut_short(curve((0.7, 0.5), (0.8, 0.4)), limit=2)
    assert not cut_short(curve((0.7, 0.5), (0.8, 0.4)), limit=3)
    assert not cut_short(curve((0.7, 0.5), (0.8, 0.6)), limit=2)
    assert not cut_short(curve((1.0, 0.5), (1.0, 0.4)), limit=2)


@pytest.mark.parametrize(
    ("epochs", "stops"),
    [
        (curve((0.8, 0.4), (0.7, 0.5)), False),
        (curve((0.8, 0.4), (0.7, 0.5), (0.7, 0.5)), True),
        (curve((0.8, 0.4), (0.7, 0.3), (0.7, 0.5)), False),
        (curve(*[(0.5, 0.69)] * 9), False),
    ],
)
def test_patience_counts_neither_a_falling_loss_nor_the_plateau(epochs, stops):
    assert should_stop(epochs, patience=2, majority=0.5) is stops
