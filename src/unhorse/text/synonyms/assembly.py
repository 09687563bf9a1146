"""Builds the constraints on edits from an audit's settings."""

import os
from collections.abc import Sequence

import torch

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.hugging_face.hub import is_hub_name
from unhorse.models.language.entailment import Entailed, Entailment
from unhorse.models.language.substitutes import MaskedModel
from unhorse.registry import TRANSFORMATIONS
from unhorse.settings.audit import CONTEXTUAL, AuditSettings
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.synonyms.transformations import SynonymTable, Transformation
from unhorse.text.texts import well_formed
from unhorse.text.threats.threat import Constraints
from unhorse.text.tokenizer import Tokenizer

# Every swap risks the meaning, and the risks add up. A masked model's swap risks far more than a synonym.
_USUAL_EDITS = {"strict": 10, CONTEXTUAL: 1, "paper": None}


def synonym_constraints(settings: AuditSettings, device: torch.device) -> Constraints:
    """Return the swaps that an attack may make, under any preset."""
    words = constraints_for(settings, device)
    if settings.preset != CONTEXTUAL:
        return words
    return Entailed(words, Entailment(settings.entailment_model, device))


def substitutes_of(settings: AuditSettings) -> list[str]:
    is_usual = settings.preset == CONTEXTUAL and "substitutes" not in settings.model_fields_set
    return [*settings.substitutes, "mlm"] if is_usual else settings.substitutes


def constraints_for(settings: AuditSettings, device: torch.device) -> WordConstraints:
    """Return the rules on single words. They are all that a defence or a certificate goes by."""
    strict = settings.preset != "paper"
    transformations = [_transformation(name, device, strict=strict) for name in substitutes_of(settings)]
    if settings.preset == CONTEXTUAL:
        transformations = [one.paraphrasing() for one in transformations]
    protected = protected_words(settings)
    return WordConstraints(transformations, strict, settings.max_changed, max_edits(settings), protected)


def protected_words(settings: AuditSettings) -> frozenset[str]:
    return frozenset(Tokenizer.fit(list(map(well_formed, settings.protect))).words)


def max_edits(settings: AuditSettings) -> int | None:
    return settings.max_edits or _USUAL_EDITS[settings.preset]


def threat_notes(substitutes: Sequence[str] | None) -> list[str]:
    """Return the warnings that belong beside any figure that rests on these `substitutes`."""
    return [
        f"--substitutes {name} proposes what is fluent, and most of its swaps change the meaning, under this "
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
