"""Tasks that are ready to train, for tests that call the training loop themselves."""

from benchmarks.fits import PreparedData
from unhorse.runtime.machine import CPU as CPU


def classifier_training(data, **settings):
    task = PreparedData(data, **settings)
    return task.training(task.recipe, None)
