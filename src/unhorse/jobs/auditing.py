"""From an audit's settings to the runner that carries them out."""

import os
from collections.abc import Mapping

import numpy as np
import torch

from unhorse.attacks.runner import Row, Runner
from unhorse.attacks.searches import NEED_GRADIENT
from unhorse.attacks.victims import Victim
from unhorse.audit_settings import AuditSettings
from unhorse.data.reading import Reading
from unhorse.data.tokenizer import Tokenizer
from unhorse.errors import UnhorseError
from unhorse.files import user_path
from unhorse.models.hub import is_hub_name
from unhorse.substitutes.english import english
from unhorse.substitutes.judges import Judge, fluency_judge, similarity_judge
from unhorse.substitutes.masked import MaskedModel
from unhorse.substitutes.rules import Rules
from unhorse.substitutes.sources import CloseSynonyms, Source, Table, Typos

_MASKED_MODEL = "distilbert/distilbert-base-uncased"
_STRICT_EDITS = 10  # Every swap risks the meaning a little, and the risks add up.


def filled(settings: AuditSettings, victim: Victim) -> AuditSettings:
    """With the defaults that depend on the preset and the model."""
    if settings.attack in NEED_GRADIENT and not victim.has_gradient:
        raise UnhorseError(f"--attack {settings.attack} needs a gradient, which this model lacks. Use auto.")
    return settings.model_copy(
        update={"max_queries": settings.max_queries or victim.default_queries, "max_edits": _edits(settings)}
    )


def runner_for(
    settings: AuditSettings, victim: Victim, classes: list[str], target: int | None, device: torch.device
) -> Runner:
    settings, rules = filled(settings, victim), rules_for(settings, device)
    assert settings.max_queries is not None
    judges: list[Judge] = []
    if settings.min_similarity is not None:
        judges.append(similarity_judge(settings.similarity_model, settings.min_similarity, device))
    if settings.max_perplexity_ratio is not None:
        judges.append(fluency_judge(settings.fluency_model, settings.max_perplexity_ratio, device))
    return Runner(
        victim, classes, rules, judges, settings.attack, settings.max_queries, target, settings.seed
    )


def rules_for(settings: AuditSettings, device: torch.device) -> Rules:
    strict = settings.preset == "strict"
    sources = [_source(name, device, strict=strict) for name in settings.substitutes]
    protected = frozenset(Tokenizer.fit(settings.protect).words)
    return Rules(sources, strict, settings.max_changed, _edits(settings), protected)


def sampled_rows(reading: Reading, numbers: Mapping[str, int], settings: AuditSettings) -> list[Row]:
    """`numbers` has each label's class."""
    texts, labels = reading.examples.texts, reading.examples.labels
    sample = np.sort(np.random.default_rng(settings.seed).permutation(len(texts))[: settings.limit])
    return [Row(reading.rows[i], texts[i], labels[i], numbers[labels[i]]) for i in sample]


def _edits(settings: AuditSettings) -> int | None:
    return settings.max_edits or (_STRICT_EDITS if settings.preset == "strict" else None)


def _source(name: str, device: torch.device, *, strict: bool) -> Source:
    if name == "wordnet":
        return CloseSynonyms() if strict else Table(english().synonyms)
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
    return Table.read(path)
