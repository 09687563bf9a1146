"""A comparison's audit of its arms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from unhorse.attacks.built_in import victim_for
from unhorse.attacks.runner import Row
from unhorse.audit_settings import AuditSettings
from unhorse.data.examples import Examples
from unhorse.errors import UnhorseError
from unhorse.jobs.auditing import in_parts, runner_for
from unhorse.jobs.inputs import Inputs
from unhorse.jobs.tally import groups_of
from unhorse.models.storage import Classifier
from unhorse.report.summary import summarise_robustness
from unhorse.results import Attempt, Robustness
from unhorse.settings import Settings
from unhorse.stats.intervals import accuracy_interval, difference_interval
from unhorse.stats.verdict import verdict_of


def audit_size(asked: int | None, settings: Settings) -> int:
    if asked is not None and asked < 0:
        raise UnhorseError("--audit-rows must be 0 or more.")
    return (50 if settings.pretrained else 200) if asked is None else asked


@dataclass(frozen=True)
class ArmAudit:
    """The one attack that every fit meets, on the same held-out rows."""

    rows: list[Row]
    max_queries: int
    seed: int

    @classmethod
    def of(cls, inputs: Inputs, test: Examples, count: int) -> "ArmAudit":
        classes, seed = inputs.splits.classes, inputs.settings.seed
        sample = np.random.default_rng(seed).permutation(len(test))[:count].tolist()
        rows = [
            Row(row, test.texts[row], test.labels[row], classes.index(test.labels[row])) for row in sample
        ]
        # Sixteen models are audited, so each gets far fewer queries than `attack` would give it.
        return cls(rows, 100 if inputs.settings.pretrained else 500, seed)

    def outcomes(self, model: Classifier) -> list[str]:
        if not self.rows:
            return []
        settings = AuditSettings(max_queries=self.max_queries, seed=self.seed)
        runner = runner_for(settings, victim_for(model), model.classes, None, torch.device("cpu"))
        return [one.outcome for part in in_parts(self.rows, runner.victim) for one in runner.attempts(part)]

    def conclude(self, outcomes: Mapping[str, list[list[str]]]) -> Robustness | None:
        """`outcomes` has each arm's fits. None if too few rows had a word to change."""
        tried = np.any([np.isin(fits, ("fooled", "robust")).any(0) for fits in outcomes.values()], axis=0)
        groups = groups_of([row.text for row in self.rows])
        if len(set(groups[tried] if self.rows else [])) < 2:
            return None
        held = {arm: np.isin(fits, Attempt.SURVIVED).astype(float) for arm, fits in outcomes.items()}
        right = {arm: ~np.isin(fits, ("wrong", "skipped")) for arm, fits in outcomes.items()}
        difference = difference_interval(held["adversarial"] - held["vanilla"], groups)
        arms = {arm: accuracy_interval(scores, groups) for arm, scores in held.items()}
        return Robustness(
            verdict=verdict_of(difference),
            summary=summarise_robustness(difference),
            difference=difference,
            arms=arms,
            clean={arm: float(scores.mean()) for arm, scores in right.items()},
            rows=len(self.rows),
            unchangeable=int(
                np.any([np.equal(fits, "unchangeable").any(0) for fits in outcomes.values()], axis=0).sum()
            ),
            max_queries=self.max_queries,
        )
