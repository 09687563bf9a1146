"""Builds the constraints on edits from an audit's settings."""

import os
from collections.abc import Sequence

import torch

from unhorse.data.tokenizer import Tokenizer
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.hub import is_hub_name
from unhorse.registry import TRANSFORMATIONS
from unhorse.settings.audit import AuditSettings
from unhorse.threats.constraints import WordConstraints
from unhorse.threats.pretrained import MaskedModel
from unhorse.threats.transformations import SynonymTable, Transformation

_STRICT_EDITS = 10  # Every swap risks the meaning a little, and the risks add up.


def constraints_for(settings: AuditSettings, device: torch.device) -> WordConstraints:
    strict = settings.preset == "strict"
    transformations = [_transformation(name, device, strict=strict) for name in settings.substitutes]
    protected = protected_words(settings)
    return WordConstraints(transformations, strict, settings.max_changed, max_edits(settings), protected)


def protected_words(settings: AuditSettings) -> frozenset[str]:
    return frozenset(Tokenizer.fit(settings.protect).words)


def max_edits(settings: AuditSettings) -> int | None:
    return settings.max_edits or (_STRICT_EDITS if settings.preset == "strict" else None)


def threat_notes(substitutes: Sequence[str] | None) -> list[str]:
    """Return the warnings that belong beside any figure that rests on these `substitutes`."""
    return [
        f"--substitutes {name} proposes what is fluent, and most of its swaps change the meaning, under any "
        "preset. A model that then changes its answer may be right, so read the examples before trusting "
        "the figures."
        for name in substitutes or ()
        if (TRANSFORMATIONS[name] is MaskedModel if name in TRANSFORMATIONS else _names_model(name))
    ]


def _names_model(name: str) -> bool:
    is_model = os.path.isdir(user_path(name)) or (is_hub_name(name) and "/" in name)  # noqa: PTH112
    return is_model and not name.lower().endswith((".json", ".gz"))


def _transformation(name: str, device: torch.device, *, strict: bool) -> Transformation:
    """Return the transformation registered under `name`, or else the model or the JSON file at that path."""
    if name in TRANSFORMATIONS:
        return TRANSFORMATIONS[name].build(strict=strict, device=device)
    path, given = user_path(name), option("substitutes", name)
    if os.path.isdir(path) and not (path / "config.json").exists():  # noqa: PTH112
        example = min(path.glob("*.json*"), default=path / "table.json")
        raise UnhorseError(f"{given} is a folder that holds no model. Name a JSON file, such as {example}.")
    if _names_model(name):
        return MaskedModel(name, device)
    if not os.path.exists(path):  # noqa: PTH110
        names = ", ".join(TRANSFORMATIONS)
        raise UnhorseError(f"There is no file {name}. Set `--substitutes` to {names} or a JSON file.")
    return SynonymTable.read(path)
