"""An experiment's audit of its classifiers against word swaps."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

from unhorse.attacks.built_in import victim_for
from unhorse.attacks.runner import LabelledText, Runner, in_batches
from unhorse.data.examples import Examples
from unhorse.data.splits import groups_of
from unhorse.defences.certificates import Certifier, can_certify
from unhorse.models.kinds import kind_of
from unhorse.models.storage import Classifier
from unhorse.report.summary import summarise_defence, summarise_robustness
from unhorse.results import Attempt, Interval, Record, Robustness
from unhorse.settings.audit import AuditSettings
from unhorse.settings.resolving import resolve
from unhorse.settings.training import Settings
from unhorse.stats.intervals import Groups, accuracy_interval, difference_interval
from unhorse.stats.verdict import verdict_of
from unhorse.threats.assembly import constraints_for
from unhorse.threats.constraints import WordConstraints


def swap_flags(substitutes: list[str] | None, preset: str | None) -> list[str]:
    """Return the flags that identify which swaps a defence was trained on, without the folders of files."""
    names = sorted(PurePath(name).name for name in substitutes or ())
    return [*(f"--substitutes {name}" for name in names), f"--preset {preset}"] if names else []


def constraints_of(substitutes: list[str] | None, preset: str | None) -> WordConstraints:
    """Return the constraints of an attack with these settings. None stands for the default."""
    settings = resolve(AuditSettings, {"substitutes": substitutes, "preset": preset})
    return constraints_for(settings, torch.device("cpu"))


def _unseen_by(settings: Settings) -> dict[str, WordConstraints]:
    """Return the built-in substitutes that the defence never met. WordNet has more of them under `paper`."""
    met, unseen = settings.substitutes or [], {}
    if "typos" not in met:
        unseen["typos"] = constraints_of(["typos"], settings.attack_preset)
    if "wordnet" not in met or settings.attack_preset != "paper":
        unseen["wordnet"] = constraints_of(["wordnet"], "paper")
    return unseen


class Audited(Record):
    """What became of each row."""

    attacked: list[str]
    unseen: dict[str, list[str]]
    certified: list[bool] | None
    out_of_queries: int = 0
    """How many rows held until the queries ran out, and have no certificate."""


@dataclass(frozen=True)
class ArmAudit:
    """The attacks that every fit meets, on the same held-out rows."""

    rows: list[LabelledText]
    constraints: WordConstraints
    unseen: Mapping[str, WordConstraints]
    max_queries: int
    settings: Settings
    _spaces: dict[object, dict[Any, Any]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, settings: Settings, classes: list[str], held_out: Examples, count: int) -> "ArmAudit":
        texts, labels = held_out.texts, held_out.labels
        sample = np.random.default_rng(settings.seed).permutation(len(held_out))[:count].tolist()
        rows = [LabelledText(row, texts[row], labels[row], classes.index(labels[row])) for row in sample]
        # Sixteen models are audited, so each gets far fewer queries than `attack` would give it. A defence
        # must meet the black-box searches too, which come last.
        queries = (100 if kind_of(settings.model).pretrained else 500) * (5 if settings.defence else 1)
        unseen = _unseen_by(settings) if rows and settings.defence else {}
        return cls(
            rows, constraints_of(settings.substitutes, settings.attack_preset), unseen, queries, settings
        )

    @property
    def groups(self) -> Groups:
        return groups_of([row.text for row in self.rows])

    def attempts(self, model: Classifier, unseen: str | None = None) -> list[Attempt]:
        """Attack the model with the run's own substitutes, or with those that are `unseen`."""
        if not self.rows:
            return []
        victim, constraints = victim_for(model), self.unseen[unseen] if unseen else self.constraints
        spaces = self._spaces.setdefault((type(victim), unseen), {})
        runner = Runner(
            victim, model.classes, constraints, [], "auto", self.max_queries, None, self.settings.seed, spaces
        )
        return [attempt for batch in in_batches(self.rows, victim) for attempt in runner.attempts(batch)]

    def evaluate(self, model: Classifier) -> Audited:
        certified = None
        if self.rows and self.settings.defence is not None and can_certify(model):
            certified = [
                finding == "certified" for finding in Certifier(model, self.constraints).findings(self.rows)
            ]
        unseen: dict[str, list[str]] = {
            name: [attempt.outcome for attempt in self.attempts(model, name)] for name in self.unseen
        }
        attempts = self.attempts(model)
        spent = sum(
            attempt.outcome == "robust"
            and attempt.queries == self.max_queries
            and not (certified and certified[row])
            for row, attempt in enumerate(attempts)
        )
        attacked: list[str] = [attempt.outcome for attempt in attempts]
        return Audited(attacked=attacked, unseen=unseen, certified=certified, out_of_queries=spent)

    def conclude(self, audited: Mapping[str, list[Audited]]) -> Robustness | None:
        """Judge the arms by their fits' audits. Return None if too few rows had a word to change."""
        outcomes = {arm: np.array([fit.attacked for fit in fits]) for arm, fits in audited.items()}
        every, groups = np.concatenate(list(outcomes.values())), self.groups
        if not self.rows or len(set(groups[np.isin(every, ("fooled", "robust")).any(0)])) < 2:
            return None

        def share(scores: object) -> Interval:
            return accuracy_interval(np.array(scores, float), groups)

        held = {arm: np.isin(fits, Attempt.SURVIVED).astype(float) for arm, fits in outcomes.items()}
        difference = difference_interval(held["adversarial"] - held["vanilla"], groups)
        robustness = Robustness(
            verdict=verdict_of(difference),
            summary=summarise_robustness(difference),
            difference=difference,
            arms={arm: share(scores) for arm, scores in held.items()},
            clean={
                arm: float(1 - np.isin(fits, ("wrong", "skipped")).mean()) for arm, fits in outcomes.items()
            },
            unseen={
                name: {
                    arm: share(np.isin([fit.unseen[name] for fit in fits], Attempt.SURVIVED))
                    for arm, fits in audited.items()
                }
                for name in self.unseen
            },
            certified={
                arm: share([fit.certified for fit in fits])
                for arm, fits in audited.items()
                if fits[0].certified
            },
            rows=len(self.rows),
            unchangeable=int(np.equal(every, "unchangeable").any(0).sum()),
            max_queries=self.max_queries,
        )
        if self.settings.defence is None:
            return robustness
        spent = np.mean([fit.out_of_queries for fit in audited["adversarial"]]) / len(self.rows)
        sentences = [robustness.summary, *summarise_defence(robustness, float(spent))]
        return robustness.model_copy(update={"summary": " ".join(sentences)})
