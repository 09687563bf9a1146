"""Tasks that are ready to train, for tests that call the training loop themselves."""

from contextlib import nullcontext

import torch

from unhorse.report.progress import Progress
from unhorse.settings.commands import ClassifierOptions
from unhorse.tasks.classification import Classification
from unhorse.tasks.task import Workplace

CPU = torch.device("cpu")


def classifier_training(data, **settings):
    task = Classification(ClassifierOptions(data=data, **settings), alone=True)
    task.prepare(Workplace(None, nullcontext, CPU, Progress(visible=False), shares_disk=True))
    return task.training(task.recipe, None)
