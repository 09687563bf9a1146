"""Open a model, whichever kind it is."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from typing import Any

from unhorse.audit.foreign.model import gives_sigmoids
from unhorse.audit.scorer import Classifier
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.export.layout import is_export
from unhorse.models.hugging_face.hub import is_hub_name, open_config
from unhorse.models.hugging_face.network import open_classifier
from unhorse.models.language.causal import CausalModel
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.neural import NeuralClassifier
from unhorse.models.opening import WITHOUT_SHIELD, without_shield
from unhorse.models.storage import LANGUAGE_MODEL, Stored, reading_model
from unhorse.notes import Note
from unhorse.registry import MODELS
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import usual_modes
from unhorse.shields import bare_folder, is_shield
from unhorse.stats.tasks.multi_label import MultiLabel


def load(folder: str | os.PathLike[str], *, device: str = "auto") -> Classifier:
    """Load a model without any shield: by its folder or, from Hugging Face, by its hub name too."""
    path = bare_folder(user_path(folder))
    folder = folder if path == user_path(folder) else path
    target = choose_device(device)
    with usual_modes(), reading_model(path):
        if is_shield(path):
            raise UnhorseError(f"{path} holds a shield, and this needs the model itself. Name that.")
        if is_export(path):
            raise UnhorseError(f"{path} holds an export, and this needs the model that it came from.")
        if name := _hugging_face_name(folder):
            return open_classifier(name, target)
        stored = Stored.read(path)
        if (kind := stored.config["model"]) in MODELS:
            return MODELS[kind].restore(stored, target)
    if kind == LANGUAGE_MODEL:
        raise UnhorseError(f"{path} holds a {kind}. Start a classifier from it with {option('init', path)}.")
    raise UnhorseError(f"{path} holds a {kind} model, which is new. Upgrade unhorse.")


def opened_model(model: str | os.PathLike[str] | Classifier, device: str) -> tuple[Any, list[Note]]:
    """Return the model itself, and a note if that leaves out a shield."""
    if isinstance(model, str | os.PathLike):
        return load(model, device=device), [WITHOUT_SHIELD] if is_shield(user_path(model)) else []
    return without_shield(model)


def load_sigmoids(folder: str | os.PathLike[str], device: str) -> NeuralClassifier | None:
    """Load a Hugging Face classifier whose outputs are sigmoids, and return None for any other model."""
    with usual_modes(), reading_model(user_path(folder)):
        if (name := _hugging_face_name(folder)) and gives_sigmoids(open_config(name)):
            model = open_classifier(name, choose_device(device), any_head=True)
            return replace(model, task=MultiLabel()) if model.task.exclusive else model
    return None


def load_language_model(folder: str | os.PathLike[str], *, device: str) -> LanguageModel | CausalModel:
    target = choose_device(device)
    if name := _hugging_face_name(folder):
        return CausalModel.open(name, target)
    return LanguageModel.read(user_path(folder), target)


def _hugging_face_name(folder: str | os.PathLike[str]) -> str | None:
    # Beside other models, as in "run/vanila", a name that does not exist is a mistyped folder.
    parent = user_path(folder).parent
    if is_hub_name(folder) and not (parent.name and any(parent.glob("*/config.json"))):
        return os.fspath(folder)
    with suppress(OSError, ValueError, TypeError):
        if "model_type" in json.loads((user_path(folder) / "config.json").read_bytes()):
            return str(user_path(folder).absolute())
    return None
