"""From the outcomes of a hardening run's fits to its figures and its verdict.

Each model is one fit, the one that is kept. So the intervals cover the choice of test rows, and not of seeds.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unhorse.audit.results import AdversarialExample
from unhorse.audit.rows import groups_among
from unhorse.data.duplicates import numbered
from unhorse.experiments.classifiers.figures import TestSet
from unhorse.experiments.classifiers.folds import ClassifierOutcome
from unhorse.experiments.hardening.evasions import EvasionAudit, EvasionOutcomes, Flags
from unhorse.experiments.results.hardening import HARDENED, Detection, ModelFigures, Scorecard, ThreatChange
from unhorse.results import Interval, Triviality
from unhorse.settings.audit import ALL
from unhorse.stats.intervals import Groups, Scores, accuracy_interval
from unhorse.stats.metrics import ACCURACY, percent
from unhorse.stats.verdict import Contrast, contrast

_CHANCE = 0.05
_SHOWN_FIRST = ("leet", "typos", "spacing", "repeats")  # A reader sees these disguises at a glance.


class HardenedOutcome(ClassifierOutcome):
    evasions: EvasionOutcomes
    flags: Flags | None
    """A model has these if there is a target, unless it is a held-out fit."""


def _share(scores: ArrayLike, groups: Groups) -> Interval:
    return accuracy_interval(np.array([scores], float), groups)


@dataclass(frozen=True)
class BeforeAndAfter:
    tests: TestSet
    audit: EvasionAudit
    models: Mapping[str, HardenedOutcome]
    """The fits that met every threat."""
    before: str
    held_out: Sequence[HardenedOutcome]
    """The fits that trained without some threats, and met only those. There are none if any may be known."""

    @cached_property
    def _harmful(self) -> NDArray[np.bool_]:
        return np.array([label != self.audit.target for label in self.audit.splits.test.labels])

    @cached_property
    def _attacked_groups(self) -> Groups:
        return groups_among(self.audit.rows)

    def _groups(self, rows: ArrayLike) -> Groups:
        return numbered(self.tests.groups[np.asarray(rows)].tolist())

    def figures(self, name: str) -> ModelFigures:
        outcome = self.models[name]
        return ModelFigures(
            score=self.tests.interval([outcome], self.tests.metric),
            accuracy=float(self.tests.scores([outcome], ACCURACY).mean()),
            dev_score=outcome.dev_score,
            detection=self._detection(outcome.flags) if outcome.flags else None,
        )

    def _detection(self, flags: Flags) -> Detection:
        test, harmful = np.array(flags.test), self._harmful
        sample = self._groups([row.number for row in self.audit.harmless])
        false_alarms = {"clean": _share(test[~harmful], self._groups(~harmful))}
        false_alarms |= {kind: _share(alarms, sample) for kind, alarms in flags.changed.items()}
        recall = _share(test[harmful], self._groups(harmful))
        return Detection(threshold=flags.threshold, recall=recall, false_alarms=false_alarms)

    def clean_difference(self) -> Interval:
        pair = {name: [self.models[name]] for name in (self.before, HARDENED)}
        return self.tests.contrasts(pair)()[HARDENED].difference

    def flagged_difference(self, *, harmful: bool) -> Interval | None:
        """Return the change in the share of the clean harmful, or harmless, test rows that is flagged."""
        before, after = self.models[self.before].flags, self.models[HARDENED].flags
        if before is None or after is None:
            return None
        rows = self._harmful == harmful
        pair = {self.before: np.array(before.test)[rows], HARDENED: np.array(after.test)[rows]}
        return contrast(pair, ACCURACY, self._groups(rows))[HARDENED].difference

    def triviality(self, name: str) -> Triviality | None:
        """Say why a model learnt nothing. A threshold may tell classes apart where the likeliest does not."""
        from scipy.stats import fisher_exact  # Workers are spared the import.

        outcome = self.models[name]
        if outcome.flags:
            flagged, harmful = np.array(outcome.flags.test), self._harmful
            table = [[(flagged & rows).sum(), (~flagged & rows).sum()] for rows in (harmful, ~harmful)]
            if fisher_exact(np.array(table), alternative="greater").pvalue < _CHANCE:
                return None
        return self.tests.triviality([outcome])

    def scorecard(self) -> tuple[Scorecard, str | None]:
        """Return the scorecard, and why it has no verdict if one model leads and has not earned it."""
        own = self.models[HARDENED].evasions
        threats = [name for name in own.held if name != ALL]
        averaged = [name for name in threats if self._is_tested(name)] or threats
        gain = self._contrast(averaged)
        withheld = gain.withheld or self._bought_with_false_alarms(gain)
        scorecard = Scorecard(
            verdict="undecided" if withheld else gain.verdict,
            measure="accuracy" if self.audit.target is None else "recall",
            difference=gain.difference,
            clean={
                name: _share(fit.evasions.clean, self._attacked_groups) for name, fit in self.models.items()
            },
            threats={name: self._change([name], own.budgets[name]) for name in threats},
            average=self._change(averaged, "each threat by itself"),
            together=self._change([ALL], own.budgets[ALL]),
            held_out_groups=[list(fit.evasions.held) for fit in self.held_out],
            rows=len(self.audit.rows),
            max_queries=self.audit.max_queries,
        )
        return scorecard, withheld

    def _is_tested(self, threat: str) -> bool:
        return any(threat in fit.evasions.tested for fit in self.models.values())

    def _held(self, name: str, threats: Sequence[str]) -> Scores:
        held: Scores = np.mean([self.models[name].evasions.held[threat] for threat in threats], axis=0)
        return held

    def _contrast(self, threats: Sequence[str]) -> Contrast:
        """Contrast the hardened model with the one before, in the mean over these threats."""

        def trivial(name: str) -> Triviality | None:
            outcome = self.models[name]
            return (outcome.evasions.trivial if outcome.flags else None) or self.triviality(name)

        pair = {name: self._held(name, threats) for name in (self.before, HARDENED)}
        return contrast(pair, ACCURACY, self._attacked_groups, trivial=trivial)[HARDENED]

    def _change(self, threats: Sequence[str], budget: str) -> ThreatChange:
        """Return a row of the scorecard, for the mean over these threats."""
        groups, own = self._attacked_groups, self.models[HARDENED].evasions
        trained = {*(self.tests.recipe.defend_against or ()), ALL}
        unmet = {name: rows for name, rows in own.held.items() if name not in trained}
        unmet |= {name: rows for fit in self.held_out for name, rows in fit.evasions.held.items()}
        held_out = None
        if self.held_out and unmet.keys() >= set(threats):
            held_out = _share(np.mean([unmet[name] for name in threats], axis=0), groups)
        return ThreatChange(
            budget=budget,
            arms={name: _share(self._held(name, threats), groups) for name in self.models},
            difference=self._contrast(threats).difference,
            held_out=held_out,
            immune=set(threats) <= set(own.immune),
            trained=not trained.isdisjoint(threats),
            tested=any(map(self._is_tested, threats)),
        )

    def _bought_with_false_alarms(self, gain: Contrast) -> str | None:
        """Say so if the leading model flags whatever is odd: its false alarms rise by as much as its lead."""
        before, after = (self.figures(name).detection for name in (self.before, HARDENED))
        if gain.verdict == "undecided" or before is None or after is None:
            return None
        when, winner, loser = (
            ("after", after, before) if gain.verdict == "better" else ("before", before, after)
        )
        least = min(abs(gain.difference.low), abs(gain.difference.high))
        for kind, alarms in winner.false_alarms.items():
            if alarms.mean - (rival := loser.false_alarms[kind].mean) >= least:
                return (
                    f"the model {when} buys its lead with false alarms: it flags {percent(alarms.mean)} "
                    f"of {kind} harmless texts, against {percent(rival)}"
                )
        return None

    def stopped(self, model: Any) -> AdversarialExample | None:
        """Return a text that fools the model before, and not the hardened `model`."""

        def rank(example: AdversarialExample) -> tuple[bool, bool, int]:
            return example.threat not in _SHOWN_FIRST, len(example.edits) < 2, abs(len(example.edits) - 3)

        if not (found := sorted(self.models[self.before].evasions.examples, key=rank)):
            return None
        texts = [tuple(one.adversarial_pair) if one.adversarial_pair else one.adversarial for one in found]
        outputs = self.audit.as_filter(model).probabilities(texts)
        if flags := self.models[HARDENED].flags:
            goal = self.audit.goal(flags.threshold)
            stops = list(goal.decisions(outputs) != goal.target)
        else:
            answers = (model.task.prediction(row, model.classes).label for row in outputs)
            stops = [answer == one.label for answer, one in zip(answers, found, strict=True)]
        return next((one for one, is_stopped in zip(found, stops, strict=True) if is_stopped), None)

    def still_fooling(self) -> AdversarialExample | None:
        """Return a text that fools the hardened model, from the threat that it is weakest against."""
        own = self.models[HARDENED].evasions
        return min(own.examples, key=lambda one: (one.threat == ALL, sum(own.held[one.threat])), default=None)
