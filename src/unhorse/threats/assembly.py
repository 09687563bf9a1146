"""From an audit's settings to the constraints on its edits."""

import os

import torch

from unhorse.data.tokenizer import Tokenizer
from unhorse.errors import UnhorseError
from unhorse.files import user_path
from unhorse.models.hub import is_hub_name
from unhorse.settings.audit import AuditSettings
from unhorse.threats.constraints import WordConstraints
from unhorse.threats.english import english
from unhorse.threats.masked import MaskedModel
from unhorse.threats.transformations import CloseSynonyms, SynonymTable, Transformation, Typos

_MASKED_MODEL = "distilbert/distilbert-base-uncased"
_STRICT_EDITS = 10  # Every swap risks the meaning a little, and the risks add up.


def constraints_for(settings: AuditSettings, device: torch.device) -> WordConstraints:
    strict = settings.preset == "strict"
    sources = [_source(name, device, strict=strict) for name in settings.substitutes]
    protected = frozenset(Tokenizer.fit(settings.protect).words)
    return WordConstraints(sources, strict, settings.max_changed, max_edits(settings), protected)


def max_edits(settings: AuditSettings) -> int | None:
    return settings.max_edits or (_STRICT_EDITS if settings.preset == "strict" else None)


def _source(name: str, device: torch.device, *, strict: bool) -> Transformation:
    if name == "wordnet":
        return CloseSynonyms() if strict else SynonymTable(english().synonyms)
    if name == "typos":
        return Typos()
    if name == "mlm":
        return MaskedModel(_MASKED_MODEL, device)
    path = user_path(name)
    is_folder = os.path.isdir(path)  # noqa: PTH112
    if is_folder and not (path / "config.json").exists():
        example = min(path.glob("*.json*"), default=path / "table.json")
        raise UnhorseError(
            f"--substitutes {name} is a folder, and no model. Name a table, such as {example}."
        )
    is_model = is_folder or (is_hub_name(name) and "/" in name)
    if is_model and not name.lower().endswith((".json", ".gz")):
        return MaskedModel(name, device)
    if not os.path.exists(path):  # noqa: PTH110
        raise UnhorseError(f"There is no file {name}. Give --substitutes wordnet, typos, mlm or a JSON file.")
    return SynonymTable.read(path)
