"""Tasks that are ready to train, for tests that call the training loop themselves."""

from benchmarks.fits import prepared_task
from unhorse.runtime.machine import CPU as CPU


def classifier_training(data, **settings):
    task = prepared_task(data, **settings)
    return task.training(task.recipe, None)
