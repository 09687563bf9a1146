"""From an audit's settings to the runner that carries them out."""

from collections.abc import Mapping

import numpy as np
import torch

from unhorse.attacks.runner import LabelledText, Runner
from unhorse.attacks.searches import NEED_GRADIENT
from unhorse.attacks.victims import Victim
from unhorse.data.reading import Reading
from unhorse.errors import UnhorseError
from unhorse.settings.audit import AuditSettings
from unhorse.threats.assembly import constraints_for, max_edits
from unhorse.threats.sentences import SentenceConstraint, fluency_judge, similarity_judge


def with_defaults(settings: AuditSettings, victim: Victim) -> AuditSettings:
    """With the defaults that depend on the preset and the model."""
    if settings.attack in NEED_GRADIENT and not victim.has_gradient:
        raise UnhorseError(f"--attack {settings.attack} needs a gradient, which this model lacks. Use auto.")
    return settings.model_copy(
        update={
            "max_queries": settings.max_queries or victim.default_queries,
            "max_edits": max_edits(settings),
        }
    )


def runner_for(
    settings: AuditSettings, victim: Victim, classes: list[str], target: int | None, device: torch.device
) -> Runner:
    settings, rules = with_defaults(settings, victim), constraints_for(settings, device)
    assert settings.max_queries is not None
    judges: list[SentenceConstraint] = []
    if settings.min_similarity is not None:
        judges.append(similarity_judge(settings.similarity_model, settings.min_similarity, device))
    if settings.max_perplexity_ratio is not None:
        judges.append(fluency_judge(settings.fluency_model, settings.max_perplexity_ratio, device))
    return Runner(
        victim, classes, rules, judges, settings.attack, settings.max_queries, target, settings.seed
    )


def sampled_rows(reading: Reading, numbers: Mapping[str, int], settings: AuditSettings) -> list[LabelledText]:
    """`numbers` has each label's class."""
    texts, labels = reading.examples.texts, reading.examples.labels
    sample = np.sort(np.random.default_rng(settings.seed).permutation(len(texts))[: settings.limit])
    return [LabelledText(reading.rows[i], texts[i], labels[i], numbers[labels[i]]) for i in sample]
