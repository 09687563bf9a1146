"""A comparison's audit of its arms."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from unhorse.attacks.built_in import victim_for
from unhorse.attacks.runner import LabelledText, Runner, in_batches
from unhorse.data.examples import Examples
from unhorse.defences.certificates import Certifier, can_certify
from unhorse.errors import UnhorseError
from unhorse.jobs.defending import trained_against, unseen_by
from unhorse.jobs.inputs import Inputs
from unhorse.jobs.tally import groups_of
from unhorse.models.storage import Classifier
from unhorse.report.summary import summarise_defence, summarise_robustness
from unhorse.results import Attempt, Interval, Record, Robustness
from unhorse.settings import Settings
from unhorse.stats.intervals import accuracy_interval, difference_interval
from unhorse.stats.verdict import verdict_of
from unhorse.threats.constraints import WordConstraints


def audit_size(asked: int | None, settings: Settings) -> int:
    if asked is not None and (not isinstance(asked, int) or asked < 0):
        raise UnhorseError("--audit-rows must be a whole number, 0 or more.")
    return (50 if settings.pretrained else 200) if asked is None else asked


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
    rules: WordConstraints
    unseen: Mapping[str, WordConstraints]
    max_queries: int
    settings: Settings

    @classmethod
    def of(cls, inputs: Inputs, held_out: Examples, count: int) -> "ArmAudit":
        classes, settings = inputs.splits.classes, inputs.settings
        sample = np.random.default_rng(settings.seed).permutation(len(held_out))[:count].tolist()
        rows = [
            LabelledText(row, held_out.texts[row], held_out.labels[row], classes.index(held_out.labels[row]))
            for row in sample
        ]
        # Sixteen models are audited, so each gets far fewer queries than `attack` would give it. A defence
        # must meet the black-box searches too, which come last.
        queries = (100 if settings.pretrained else 500) * (1 if settings.defence is None else 5)
        return cls(rows, trained_against(settings), unseen_by(settings), queries, settings)

    def outcomes(self, model: Classifier, rules: WordConstraints | None = None) -> list[str]:
        return [one.outcome for one in self._attempts(model, rules)]

    def _attempts(self, model: Classifier, rules: WordConstraints | None = None) -> list[Attempt]:
        if not self.rows:
            return []
        victim = victim_for(model)
        runner = Runner(
            victim, model.classes, rules or self.rules, [], "auto", self.max_queries, None, self.settings.seed
        )
        return [one for part in in_batches(self.rows, victim) for one in runner.attempts(part)]

    def meet(self, model: Classifier) -> Audited:
        certified = None
        if self.rows and self.settings.defence is not None and can_certify(model):
            found = Certifier(model, self.rules).findings(self.rows)
            certified = [one == "certified" for one in found]
        unseen = {name: self.outcomes(model, rules) for name, rules in self.unseen.items()}
        attempts = self._attempts(model)
        spent = sum(
            one.outcome == "robust" and one.queries == self.max_queries and not (certified and certified[row])
            for row, one in enumerate(attempts)
        )
        attacked: list[str] = [one.outcome for one in attempts]
        return Audited(attacked=attacked, unseen=unseen, certified=certified, out_of_queries=spent)

    def conclude(self, audited: Mapping[str, list[Audited]]) -> Robustness | None:
        """`audited` has each arm's fits. None if too few rows had a word to change."""
        outcomes = {arm: np.array([one.attacked for one in fits]) for arm, fits in audited.items()}
        every, groups = np.concatenate(list(outcomes.values())), groups_of([row.text for row in self.rows])
        if not self.rows or len(set(groups[np.isin(every, ("fooled", "robust")).any(0)])) < 2:
            return None

        def share(scores: object) -> Interval:
            return accuracy_interval(np.array(scores, float), groups)

        held = {arm: np.isin(fits, Attempt.SURVIVED).astype(float) for arm, fits in outcomes.items()}
        difference = difference_interval(held["adversarial"] - held["vanilla"], groups)
        found = Robustness(
            verdict=verdict_of(difference),
            summary=summarise_robustness(difference),
            difference=difference,
            arms={arm: share(scores) for arm, scores in held.items()},
            clean={
                arm: float(1 - np.isin(fits, ("wrong", "skipped")).mean()) for arm, fits in outcomes.items()
            },
            unseen={
                name: {
                    arm: share(np.isin([one.unseen[name] for one in fits], Attempt.SURVIVED))
                    for arm, fits in audited.items()
                }
                for name in self.unseen
            },
            certified={
                arm: share([one.certified for one in fits])
                for arm, fits in audited.items()
                if fits[0].certified
            },
            rows=len(self.rows),
            unchangeable=int(np.equal(every, "unchangeable").any(0).sum()),
            max_queries=self.max_queries,
        )
        if self.settings.defence is None:
            return found
        spent = np.mean([one.out_of_queries for one in audited["adversarial"]]) / len(self.rows)
        sentences = [found.summary, *summarise_defence(found, float(spent))]
        return found.model_copy(update={"summary": " ".join(sentences)})
