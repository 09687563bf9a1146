"""From the outcomes of a hardening run's fits to its figures and its verdict.

Each model is one fit, the one that is kept. So the intervals cover the choice of test rows, and not of seeds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import fisher_exact

from unhorse.audit.results import AdversarialExample
from unhorse.audit.rows import groups_among
from unhorse.data.duplicates import numbered
from unhorse.experiments.hardening.task import HardenedOutcome, Hardener
from unhorse.experiments.results.hardening import HARDENED, Detection, ModelFigures, Scorecard, ThreatChange
from unhorse.models.neural import NeuralClassifier
from unhorse.results import Interval, Triviality
from unhorse.settings.audit import ALL
from unhorse.stats.intervals import Groups, Scores, accuracy_interval, influence_interval
from unhorse.stats.metrics import ACCURACY, Metric, percent
from unhorse.stats.tasks.task import Floats
from unhorse.stats.trivial import TRIVIALITIES
from unhorse.stats.verdict import contrast, verdict_of

_CHANCE = 0.05
_SHOWN_FIRST = ("leet", "typos", "spacing", "repeats")  # A reader sees these disguises at a glance.


def share(scores: ArrayLike, groups: Groups) -> Interval:
    return accuracy_interval(np.array([scores], float), groups)


def paired(scores: ArrayLike, base: ArrayLike, groups: Groups, metric: Metric = ACCURACY) -> Interval:
    """Return the interval for two fits' difference."""
    return contrast({"before": base, "after": scores}, metric, groups)["after"].difference


@dataclass(frozen=True)
class Judge:
    task: Hardener
    models: Mapping[str, HardenedOutcome]
    """The fits that met every threat."""
    held_out: Sequence[HardenedOutcome]
    before: str

    @cached_property
    def _labels(self) -> Groups:
        return self.task.rows.encoded(self.task.rows.splits.test)

    @cached_property
    def _harmful(self) -> np.ndarray:
        evaluation = self.task.evaluation
        return np.array([label != evaluation.target for label in evaluation.splits.test.labels])

    @cached_property
    def _attacked_groups(self) -> Groups:
        return groups_among(self.task.evaluation.rows)

    def _groups(self, rows: ArrayLike) -> Groups:
        return numbered(self.task.rows.test_groups[np.asarray(rows)].tolist())

    def _scores(self, name: str) -> Scores:
        return self.task.metric.row_scores(self._labels, np.array(self.models[name].predicted))

    def figures(self, name: str) -> ModelFigures:
        outcome, metric, groups = self.models[name], self.task.metric, self.task.rows.test_groups
        scores, detection = self._scores(name)[None], None
        if caught := outcome.caught:
            rows, harmful = np.array(caught.rows), self._harmful
            sample = self._groups([row.number for row in self.task.evaluation.harmless])
            detection = Detection(
                threshold=caught.threshold,
                recall=share(rows[harmful], self._groups(harmful)),
                false_alarms={"clean": share(rows[~harmful], self._groups(~harmful))}
                | {kind: share(alarms, sample) for kind, alarms in caught.changed.items()},
            )
        return ModelFigures(
            score=accuracy_interval(scores, groups)
            if metric == ACCURACY
            else influence_interval(scores, groups, metric.leverage),
            accuracy=float(ACCURACY.row_scores(self._labels, np.array(outcome.predicted)).mean()),
            dev_score=outcome.dev_score,
            detection=detection,
        )

    def clean_difference(self) -> Interval:
        return paired(
            self._scores(HARDENED), self._scores(self.before), self.task.rows.test_groups, self.task.metric
        )

    def caught_difference(self, *, harmful: bool) -> Interval | None:
        """Return the change in the share of the clean harmful, or harmless, test rows that is caught."""
        after, before = self.models[HARDENED].caught, self.models[self.before].caught
        if after is None or before is None:
            return None
        rows = self._harmful == harmful
        return paired(np.array(after.rows)[rows], np.array(before.rows)[rows], self._groups(rows))

    def triviality(self, name: str) -> Triviality | None:
        """Say why a model learnt nothing. A threshold may tell classes apart where the likeliest does not."""
        outcome = self.models[name]
        if outcome.caught:
            caught, harmful = np.array(outcome.caught.rows), self._harmful
            table = [[(caught & rows).sum(), (~caught & rows).sum()] for rows in (harmful, ~harmful)]
            if fisher_exact(np.array(table), alternative="greater").pvalue < _CHANCE:
                return None
        return self.task.rows.problem.triviality(self._labels, np.array(outcome.predicted), self.task.metric)

    def scorecard(self) -> tuple[Scorecard, str | None]:
        """Return the scorecard, and why it has no verdict if one model leads and has not earned it."""
        own, evaluation = self.models[HARDENED].attacked, self.task.evaluation
        threats = [name for name in own.held if name != ALL]
        tested = [
            name for name in threats if any(name in fit.attacked.tested for fit in self.models.values())
        ]
        average = self._change(tested or threats, "each threat by itself")
        withheld = self._objection(average.difference)
        return Scorecard(
            verdict="undecided" if withheld else verdict_of(average.difference),
            measure="accuracy" if evaluation.target is None else "recall",
            difference=average.difference,
            clean={
                name: share(fit.attacked.clean, self._attacked_groups) for name, fit in self.models.items()
            },
            threats={name: self._change([name], own.budgets[name]) for name in threats},
            average=average,
            together=self._change([ALL], own.budgets[ALL]),
            held_out_groups=[list(fit.attacked.held) for fit in self.held_out],
            rows=len(evaluation.rows),
            max_queries=evaluation.max_queries,
        ), withheld

    def _change(self, threats: Sequence[str], budget: str) -> ThreatChange:
        """Return a row of the scorecard, for the mean over these threats."""
        groups, trained = self._attacked_groups, {*(self.task.recipe.defend_against or ()), ALL}
        held = {
            name: np.mean([fit.attacked.held[threat] for threat in threats], axis=0)
            for name, fit in self.models.items()
        }
        unmet = {
            name: rows for name, rows in self.models[HARDENED].attacked.held.items() if name not in trained
        }
        unmet |= {name: rows for fit in self.held_out for name, rows in fit.attacked.held.items()}
        is_known = not self.task.has_met_threats and unmet.keys() >= set(threats)
        return ThreatChange(
            budget=budget,
            arms={name: share(scores, groups) for name, scores in held.items()},
            difference=paired(held[HARDENED], held[self.before], groups),
            held_out=share(np.mean([unmet[name] for name in threats], axis=0), groups) if is_known else None,
            immune=set(threats) <= set(self.models[HARDENED].attacked.immune),
            trained=not trained.isdisjoint(threats),
            tested=any(name in fit.attacked.tested for fit in self.models.values() for name in threats),
        )

    def _objection(self, lead: Interval) -> str | None:
        """Say why a lead shows no robustness: its model ignores the text, or flags whatever is odd."""
        if verdict_of(lead) == "undecided":
            return None
        pair = (HARDENED, self.before) if lead.mean > 0 else (self.before, HARDENED)
        winner, loser = (self.figures(name).detection for name in pair)
        outcome, subject = self.models[pair[0]], f"the model {'after' if pair[0] == HARDENED else 'before'}"
        if trivial := (outcome.attacked.trivial if winner else None) or self.triviality(pair[0]):
            return f"{subject} {TRIVIALITIES[trivial]}"
        for kind, alarms in winner.false_alarms.items() if winner and loser else ():
            assert loser is not None
            least = min(abs(lead.low), abs(lead.high))
            if alarms.mean - (rival := loser.false_alarms[kind].mean) >= least:
                return (
                    f"{subject} buys its lead with false alarms: it flags {percent(alarms.mean)} of {kind} "
                    f"harmless texts, against {percent(rival)}"
                )
        return None

    def examples(
        self, model: NeuralClassifier
    ) -> tuple[AdversarialExample | None, AdversarialExample | None]:
        """Return a text that fools only the model before, and one that fools the hardened `model`."""

        def rank(example: AdversarialExample) -> tuple[bool, bool, int]:
            return example.threat not in _SHOWN_FIRST, len(example.edits) < 2, abs(len(example.edits) - 3)

        found = sorted(self.models[self.before].attacked.examples, key=rank)
        texts = [
            (one.adversarial_pair[0], one.adversarial_pair[1]) if one.adversarial_pair else one.adversarial
            for one in found
        ]
        caught, judged = self.models[HARDENED].caught, self.task.evaluation.judged(model)
        goal = self.task.evaluation.goal(caught.threshold if caught else None)

        def stops(example: AdversarialExample, outputs: Floats) -> bool:
            if caught:
                return bool(goal.decisions(outputs[None]).item() != goal.target)
            return bool(judged.problem.prediction(outputs, judged.classes).label == example.label)

        answers = judged.probabilities(texts) if found else []
        stopped = (one for one, outputs in zip(found, answers, strict=True) if stops(one, outputs))
        fooling = self.models[HARDENED].attacked
        weakest = sorted(fooling.examples, key=lambda one: (one.threat == ALL, sum(fooling.held[one.threat])))
        return next(stopped, None), next(iter(weakest), None)
