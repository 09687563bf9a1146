"""From the evaluations of a model before and after hardening to their figures and the verdict.

Each model is one fit, the one that is kept. So the intervals cover the choice of test rows, and not of seeds.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unhorse.audit.results import AdversarialExample
from unhorse.audit.rows import groups_among
from unhorse.audit.scorer import Scorer
from unhorse.data.duplicates import groups_of, numbered
from unhorse.experiments.hardening.evasions import Evaluation, EvasionAudit, Flags
from unhorse.experiments.results.hardening import HARDENED, Detection, ModelFigures, Scorecard, ThreatChange
from unhorse.results import Interval, Triviality
from unhorse.settings.audit import ALL
from unhorse.stats.intervals import Groups, Scores, accuracy_interval
from unhorse.stats.metrics import ACCURACY, percent
from unhorse.stats.tasks.task import task_of
from unhorse.stats.verdict import Contrast, contrast

_CHANCE = 0.05
_SHOWN_FIRST = ("leet", "typos", "spacing", "repeats")  # A reader sees these disguises at a glance.


def _share(scores: ArrayLike, groups: Groups) -> Interval:
    return accuracy_interval(np.array([scores], float), groups)


@dataclass(frozen=True)
class BeforeAndAfter:
    audit: EvasionAudit
    models: Mapping[str, Evaluation]
    """The models that met every threat. One goes by `after`, and one by `before`."""
    before: str
    trained: Collection[str] = ()
    """The threats that the hardened model was prepared for."""
    held_out: Sequence[Evaluation] = ()
    """Models that went without some of those, and met only them. There are none if any may be known."""
    after: str = HARDENED

    def findings(self, hardened: Scorer) -> dict[str, Any]:
        """Return the fields of a `Hardening` that the audit gives."""
        scorecard, withheld = self.scorecard()
        own = self.models[self.after]
        clean = self.audit.tests.contrasts({self.before: [self.models[self.before]], self.after: [own]})
        # The example comes from the single threat that the model is weakest against.
        examples = sorted(own.examples, key=lambda one: (one.threat == ALL, sum(own.held[one.threat])))
        return {
            "verdict": scorecard.verdict,
            "withheld": withheld,
            "trivial": self._triviality(self.after),
            "before": self.before,
            "after": self.after,
            "models": {name: self._figures(name) for name in self.models},
            "clean_difference": clean()[self.after].difference,
            "recall_difference": self._flagged_difference(self._harmful),
            "false_alarms_difference": self._flagged_difference(~self._harmful),
            "robustness": scorecard,
            "target": self.audit.target,
            "threshold": getattr(hardened, "threshold", None),
            "false_alarms": self.audit.false_alarms,
            "stopped": self._stopped(hardened),
            "still_fooling": examples[0] if examples else None,
        }

    @cached_property
    def _harmful(self) -> NDArray[np.bool_]:
        return np.array([label != self.audit.target for label in self.audit.splits.test.labels])

    @cached_property
    def _attacked_groups(self) -> Groups:
        return groups_among(self.audit.rows)

    def _groups(self, rows: ArrayLike) -> Groups:
        return numbered(self.audit.tests.groups[np.asarray(rows)].tolist())

    def _figures(self, name: str) -> ModelFigures:
        outcome = self.models[name]
        return ModelFigures(
            score=self.audit.tests.interval([outcome], self.audit.tests.metric),
            accuracy=float(self.audit.tests.scores([outcome], ACCURACY).mean()),
            dev_score=outcome.dev_score,
            detection=self._detection(outcome.flags) if outcome.flags else None,
        )

    def _detection(self, flags: Flags) -> Detection:
        test, harmful = np.array(flags.test), self._harmful
        sample = self._groups([row.number for row in self.audit.harmless])
        false_alarms = {"clean": _share(test[~harmful], self._groups(~harmful))}
        for kind, alarms in flags.changed.items():
            own = self.audit.own_harmless.get(kind)
            false_alarms[kind] = _share(alarms, groups_of(own) if own else sample)
        recall = _share(test[harmful], self._groups(harmful))
        return Detection(threshold=flags.threshold, recall=recall, false_alarms=false_alarms)

    def _flagged_difference(self, rows: NDArray[np.bool_]) -> Interval | None:
        """Return the change in the share of these clean test rows that is flagged."""
        before, after = self.models[self.before].flags, self.models[self.after].flags
        if before is None or after is None:
            return None
        pair = {self.before: np.array(before.test)[rows], self.after: np.array(after.test)[rows]}
        return contrast(pair, ACCURACY, self._groups(rows))[self.after].difference

    def _triviality(self, name: str) -> Triviality | None:
        """Say why a model learnt nothing. A threshold may tell classes apart where the likeliest does not."""
        from scipy.stats import fisher_exact  # Workers are spared the import.

        outcome = self.models[name]
        if outcome.flags:
            flagged, harmful = np.array(outcome.flags.test), self._harmful
            table = [[(flagged & rows).sum(), (~flagged & rows).sum()] for rows in (harmful, ~harmful)]
            if fisher_exact(np.array(table), alternative="greater").pvalue < _CHANCE:
                return None
        return self.audit.tests.triviality([outcome])

    def scorecard(self) -> tuple[Scorecard, str | None]:
        """Return the scorecard, and why it has no verdict if one model leads and has not earned it."""
        own = self.models[self.after]
        threats = [name for name in own.held if name != ALL]
        averaged = [name for name in threats if self._is_tested(name)] or threats
        gain = self._contrast(averaged)
        withheld = gain.withheld or self._bought_with_false_alarms(gain, averaged)
        scorecard = Scorecard(
            verdict="undecided" if withheld else gain.verdict,
            measure="accuracy" if self.audit.target is None else "recall",
            difference=gain.difference,
            clean={name: _share(fit.clean, self._attacked_groups) for name, fit in self.models.items()},
            threats={name: self._change([name], own.budgets[name]) for name in threats},
            average=self._change(averaged, "each threat by itself"),
            together=self._change([ALL], own.budgets[ALL]),
            held_out_groups=[list(fit.held) for fit in self.held_out],
            rows=len(self.audit.rows),
            max_queries=self.audit.max_queries,
        )
        return scorecard, withheld

    def _is_tested(self, threat: str) -> bool:
        return any(threat in fit.tested for fit in self.models.values())

    def _held(self, name: str, threats: Sequence[str]) -> Scores:
        held: Scores = np.mean([self.models[name].held[threat] for threat in threats], axis=0)
        return held

    def _contrast(self, threats: Sequence[str]) -> Contrast:
        """Contrast the hardened model with the one before, in the mean over these threats."""

        def trivial(name: str) -> Triviality | None:
            outcome = self.models[name]
            return (outcome.trivial_when_attacked if outcome.flags else None) or self._triviality(name)

        pair = {name: self._held(name, threats) for name in (self.before, self.after)}
        return contrast(pair, ACCURACY, self._attacked_groups, trivial=trivial)[self.after]

    def _change(self, threats: Sequence[str], budget: str) -> ThreatChange:
        """Return a row of the scorecard, for the mean over these threats."""
        groups, own = self._attacked_groups, self.models[self.after]
        trained = {*self.trained, ALL}
        unmet = {name: rows for name, rows in own.held.items() if name not in trained}
        unmet |= {name: rows for fit in self.held_out for name, rows in fit.held.items()}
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
            false_alarms={name: share for name in self.models if (share := self._alarms(name, threats))},
            no_robustness=[name for name, fit in self.models.items() if set(threats) <= {*fit.no_robustness}],
        )

    def _alarms(self, name: str, threats: Sequence[str]) -> Interval | None:
        """Return a model's false alarms under these threats. Their intervals are averaged too."""
        found = self.models[name].false_alarms
        if not found.keys() >= set(threats):
            return None
        mean, low, high = np.mean(
            [(found[one].mean, found[one].low, found[one].high) for one in threats], axis=0
        )
        return Interval(mean=mean, low=low, high=high)

    def _bought_with_false_alarms(self, gain: Contrast, threats: Sequence[str]) -> str | None:
        """Say so if the leading model flags whatever is odd: its false alarms rise by as much as its lead."""
        before, after = (self._figures(name).detection for name in (self.before, self.after))
        if gain.verdict == "undecided" or before is None or after is None:
            return None
        rates = {}
        for name, detection in ((self.before, before), (self.after, after)):
            rates[name] = dict(detection.false_alarms)
            if attacked := self._alarms(name, threats):
                rates[name]["attacked"] = attacked
        when, winner, loser = "after", rates[self.after], rates[self.before]
        if gain.verdict == "worse":
            when, winner, loser = "before", loser, winner
        least = min(abs(gain.difference.low), abs(gain.difference.high))
        for kind, alarms in winner.items():
            if kind in loser and alarms.mean - (rival := loser[kind].mean) >= least:
                return (
                    f"the model {when} buys its lead with false alarms: it flags {percent(alarms.mean)} "
                    f"of {kind} harmless texts, against {percent(rival)}"
                )
        return None

    def _stopped(self, model: Scorer) -> AdversarialExample | None:
        """Return a text that fools the model before, and not the hardened `model`."""

        def rank(example: AdversarialExample) -> tuple[bool, bool, int]:
            return example.threat not in _SHOWN_FIRST, len(example.edits) < 2, abs(len(example.edits) - 3)

        if not (found := sorted(self.models[self.before].examples, key=rank)):
            return None
        texts: list[Any] = [
            tuple(one.adversarial_pair) if one.adversarial_pair else one.adversarial for one in found
        ]
        outputs = self.audit.as_filter(model).probabilities(texts)
        if flags := self.models[self.after].flags:
            goal = self.audit.goal(flags.threshold)
            stops = list(goal.decisions(outputs) != goal.target)
        else:
            answers = (task_of(model).prediction(row, model.classes).label for row in outputs)
            stops = [answer == one.label for answer, one in zip(answers, found, strict=True)]
        return next((one for one, is_stopped in zip(found, stops, strict=True) if is_stopped), None)
