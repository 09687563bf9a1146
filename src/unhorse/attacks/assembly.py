"""Builds the runner that carries out an audit's settings."""

from collections.abc import Mapping

import numpy as np
import torch

from unhorse.attacks.runner import LabelledText, Runner
from unhorse.attacks.victims import Victim
from unhorse.data.reading import Reading
from unhorse.errors import UnhorseError, option
from unhorse.registry import SEARCHES
from unhorse.settings.audit import AuditSettings
from unhorse.threats.assembly import constraints_for, max_edits
from unhorse.threats.pretrained import SentenceConstraint, fluency_constraint, similarity_constraint


def with_defaults(settings: AuditSettings, victim: Victim) -> AuditSettings:
    """Return the settings with the defaults that depend on the preset and the model."""
    if hasattr(SEARCHES[settings.attack], "needs_gradient") and not victim.has_gradient:
        search = option("attack", settings.attack)
        raise UnhorseError(f"{search} needs a gradient, which this model lacks. Use `--attack auto`.")
    max_queries = settings.max_queries or victim.default_queries
    return settings.model_copy(update={"max_queries": max_queries, "max_edits": max_edits(settings)})


def runner_for(
    settings: AuditSettings, victim: Victim, classes: list[str], target: int | None, device: torch.device
) -> Runner:
    settings, constraints = with_defaults(settings, victim), constraints_for(settings, device)
    assert settings.max_queries is not None
    limits: list[SentenceConstraint] = []
    if settings.min_similarity is not None:
        limits.append(similarity_constraint(settings.similarity_model, settings.min_similarity, device))
    if settings.max_perplexity_ratio is not None:
        limits.append(fluency_constraint(settings.fluency_model, settings.max_perplexity_ratio, device))
    return Runner(
        victim, classes, constraints, limits, settings.attack, settings.max_queries, target, settings.seed
    )


def sampled_rows(reading: Reading, numbers: Mapping[str, int], settings: AuditSettings) -> list[LabelledText]:
    """Return the seeded sample of rows to attack. `numbers` has each label's class."""
    texts, labels = reading.examples.texts, reading.examples.labels
    groups = reading.examples.groups or [""] * len(texts)
    sample = np.sort(np.random.default_rng(settings.seed).permutation(len(texts))[: settings.limit])
    return [LabelledText(reading.rows[i], texts[i], labels[i], numbers[labels[i]], groups[i]) for i in sample]
