"""Open a model's folder, whichever kind it holds."""

import os

from unhorse.files import user_path
from unhorse.models.devices import choose_device
from unhorse.models.nbsvm import NBSVM
from unhorse.models.neural import NeuralClassifier
from unhorse.models.storage import Classifier, Stored, damaged


def load(folder: str | os.PathLike[str], *, device: str = "auto") -> Classifier:
    """Load what `train` wrote, or one arm of what `compare` wrote."""
    path, target = user_path(folder), choose_device(device)
    stored = Stored.read(path)
    try:
        if stored.config["model"] == "nbsvm":
            return NBSVM.restore(stored)
        return NeuralClassifier.restore(stored, target)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, error) from error
