"""Builds the runner that carries out an audit's settings."""

from collections.abc import Mapping, Sequence
from itertools import repeat

import numpy as np
import torch

from unhorse.audit.searches.runner import LabelledText, Runner
from unhorse.audit.searches.victim import Victim
from unhorse.data.reading import Reading
from unhorse.errors import UnhorseError, option
from unhorse.models.language.substitutes import SentenceConstraint, fluency_constraint, similarity_constraint
from unhorse.registry import SEARCHES
from unhorse.settings.audit import AuditSettings
from unhorse.text.synonyms.assembly import max_edits, substitutes_of, synonym_constraints
from unhorse.text.threats.threat import Constraints


def with_defaults(settings: AuditSettings, victim: Victim) -> AuditSettings:
    """Return the settings with the defaults that depend on the preset and the model."""
    if hasattr(SEARCHES[settings.attack], "needs_gradient") and not victim.has_gradient:
        search = option("attack", settings.attack)
        raise UnhorseError(f"{search} needs a gradient, which this model lacks. Use `--attack auto`.")
    max_queries = settings.max_queries or victim.default_queries
    filled = {"max_edits": max_edits(settings), "substitutes": substitutes_of(settings)}
    return settings.model_copy(update=filled | {"max_queries": max_queries})


def runner_for(
    settings: AuditSettings,
    victim: Victim,
    classes: list[str],
    target: int | None,
    device: torch.device,
    constraints: Constraints | None = None,
) -> Runner:
    """Return a runner for the settings' synonyms, or for other `constraints`."""
    settings = with_defaults(settings, victim)
    constraints = constraints or synonym_constraints(settings, device)
    assert settings.max_queries is not None
    limits: list[SentenceConstraint] = []
    if settings.min_similarity is not None:
        limits.append(similarity_constraint(settings.similarity_model, settings.min_similarity, device))
    if settings.max_perplexity_ratio is not None:
        limits.append(fluency_constraint(settings.fluency_model, settings.max_perplexity_ratio, device))
    return Runner(
        victim, classes, constraints, limits, settings.attack, settings.max_queries, target, settings.seed
    )


def all_rows(reading: Reading, numbers: Mapping[str, int]) -> list[LabelledText]:
    """Return the data's rows. `numbers` has each label's class."""
    examples = reading.examples
    cells = zip(reading.rows, examples.texts, examples.labels, examples.groups or repeat(""), strict=False)
    return [LabelledText(row, text, label, numbers.get(label, 0), group) for row, text, label, group in cells]


def sampled(rows: Sequence[LabelledText], limit: int | None, seed: int) -> list[LabelledText]:
    return [rows[index] for index in np.sort(np.random.default_rng(seed).permutation(len(rows))[:limit])]
