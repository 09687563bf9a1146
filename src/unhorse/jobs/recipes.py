"""From the settings asked for to those that a run uses, and to its objective."""

import hashlib
import os
from pathlib import Path
from typing import Any

import torch

from unhorse.adversary.objectives import OBJECTIVES, Objective
from unhorse.errors import UnhorseError
from unhorse.files import user_path
from unhorse.lm_settings import LMSettings
from unhorse.models import hub
from unhorse.models.language.recurrent import LanguageModel
from unhorse.settings import OBJECTIVE_SETTINGS, Recipe, Settings, flag

_VECTOR_SUFFIXES = (".txt", ".vec", ".bin", ".gz", ".zip", ".tsv")


def objective_for(settings: Settings | LMSettings) -> Objective | None:
    return None if settings.objective == "none" else OBJECTIVES[settings.objective](**_given(settings))


def idle_notes(settings: Settings | LMSettings) -> list[str]:
    """Only notes, so that --objective none can override a --config file."""
    idle = _given(settings) if settings.objective == "none" else {}
    return [f"{flag(name)} does nothing with --objective none." for name in idle]


def _given(settings: Settings | LMSettings) -> dict[str, Any]:
    return settings.model_dump(include={"strength", "epsilon", *OBJECTIVE_SETTINGS}, exclude_none=True)


def recipe_for(settings: Settings, texts: list[str], unlabelled: list[str]) -> Recipe:
    """With every default filled in, for these training `texts`."""
    if settings.pretrained:
        try:
            config = hub.open_config(settings.model)
        except UnhorseError as error:
            raise UnhorseError(f"{error} The built-in models are lstm and cnn.") from error
        longest = hub.length_limit(config, hub.open_tokenizer(settings.model))
        recipe = settings.fine_tuning_recipe(len(texts), config.get_text_config().hidden_size, longest)
    else:
        recipe = settings.model_copy(update=_inherited(settings)).recipe(texts, unlabelled)
    return recipe.model_copy(update=objective_settings(recipe))


def _inherited(settings: Settings) -> dict[str, int]:
    """The sizes that `--init` fixes."""
    if settings.init is None:
        return {}
    shape = LanguageModel.read(user_path(settings.init), torch.device("cpu")).network.shape
    sizes = {"embedding_size": shape.embedding_size}
    if settings.model == "lstm":
        sizes["hidden_size"] = shape.hidden_size
    for name, size in sizes.items():
        if getattr(settings, name) not in (None, size):
            raise UnhorseError(f"--init {settings.init} has a {flag(name)} of {size}. Leave that flag out.")
    return sizes


def objective_settings(settings: Settings | LMSettings) -> dict[str, Any]:
    """Those that the objective takes, with its defaults filled in."""
    if (objective := objective_for(settings)) is None:
        return {}
    own = {
        name: getattr(objective, name)
        for name, users in OBJECTIVE_SETTINGS.items()
        if settings.objective in users
    }
    return own | {objective.radius_name: objective.radius}


def is_vector_file(source: str) -> bool:
    """Whether `--embeddings` means a file, even a missing one, rather than a Hugging Face model."""
    if os.path.isdir(user_path(source)):  # noqa: PTH112
        return False
    return source.lower().endswith(_VECTOR_SUFFIXES) or not hub.is_hub_name(source)


def start_digests(settings: Settings) -> dict[str, str | None]:
    """Hashes of the local files that training starts from, so that a resumed run notices a change."""
    sources = {
        "model": settings.model if settings.pretrained else None,
        "embeddings": settings.embeddings,
        "init": settings.init,
    }
    tables = "".join(digest_of(user_path(name)) or "" for name in settings.substitutes or ())
    return {
        f"the hash of {flag(name)}": None if source is None else digest_of(user_path(source))
        for name, source in sources.items()
    } | {"the hash of --substitutes": tables or None}


def digest_of(path: Path) -> str | None:
    """Of a file, or of a model's folder. None for what is neither."""
    if not os.path.exists(path):  # noqa: PTH110
        return None
    digest = hashlib.sha256()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file == path or file.suffix in (".safetensors", ".bin", ".json"):
            with file.open("rb") as opened:
                digest.update(hashlib.file_digest(opened, "sha256").digest())
    return digest.hexdigest()[:16]
