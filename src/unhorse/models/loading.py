"""Open a model, whichever kind it is."""

import json
import os
from contextlib import suppress
from pathlib import Path

from unhorse.files import user_path
from unhorse.models.devices import choose_device
from unhorse.models.hub import is_hub_name
from unhorse.models.nbsvm import NBSVM
from unhorse.models.neural import NeuralClassifier
from unhorse.models.storage import Classifier, Stored, damaged


def load(folder: str | os.PathLike[str], *, device: str = "auto") -> Classifier:
    """Load what `train` wrote, an arm of `compare`, or a Hugging Face classifier by folder or hub name."""
    path, target = user_path(folder), choose_device(device)
    try:
        if is_hub_name(folder) or _is_hugging_face(path):
            return NeuralClassifier.open(
                os.fspath(folder) if is_hub_name(folder) else str(path.absolute()), target
            )
        stored = Stored.read(path)
        if stored.config["model"] == "nbsvm":
            return NBSVM.restore(stored)
        return NeuralClassifier.restore(stored, target)
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise damaged(path, error) from error


def _is_hugging_face(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        return "model_type" in json.loads((folder / "config.json").read_bytes())
    return False
