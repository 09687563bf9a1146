"""An experiment's audit of its classifiers against word swaps."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.campaign import audit as run_audit
from unhorse.audit.figures import figures_of
from unhorse.audit.outcomes import Attempt
from unhorse.audit.rows import LabelledText, groups_among
from unhorse.audit.searches.runner import Attacker
from unhorse.audit.searches.victim import victim_for
from unhorse.data.examples import Examples
from unhorse.errors import UnhorseError
from unhorse.experiments.reports.summary import summarise_defence, summarise_robustness
from unhorse.experiments.results.classifiers import Fooling, Robustness, UnderDisguise
from unhorse.models.kinds import kind_of
from unhorse.models.storage import Classifier
from unhorse.results import Record, Triviality
from unhorse.settings.audit import AuditSettings
from unhorse.settings.resolving import resolve
from unhorse.settings.training import Settings
from unhorse.stats.intervals import Groups, Scores, accuracy_interval
from unhorse.stats.metrics import ACCURACY
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Problem
from unhorse.stats.verdict import contrast
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.assembly import constraints_for
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, threat_names
from unhorse.text.threats.threat import Threat

_ATTACKED_AGAIN, _SHOWN = 16, 5
_DISGUISED_ROWS, _DISGUISE_QUERIES = 100, 200


def swap_flags(substitutes: list[str] | None, preset: str | None) -> list[str]:
    """Return the flags that identify which swaps a defence was trained on, without the folders of files."""
    names = sorted(PurePath(name).name for name in substitutes or ())
    return [*(f"--substitutes {name}" for name in names), f"--preset {preset}"] if names else []


def constraints_of(substitutes: list[str] | None, preset: str | None) -> WordConstraints:
    """Return the constraints of an attack with these settings. None stands for the default."""
    settings = resolve(AuditSettings, {"substitutes": substitutes, "preset": preset})
    return constraints_for(settings)


def _unseen_by(settings: Settings) -> dict[str, WordConstraints]:
    """Return the built-in substitutes that the defence never met. WordNet has more of them under `paper`."""
    met, unseen = [*(settings.substitutes or ()), *(settings.defend_against or ())], {}
    if "typos" not in met:
        unseen["typos"] = constraints_of(["typos"], settings.attack_preset)
    if "wordnet" not in met or settings.attack_preset != "paper":
        unseen["wordnet"] = constraints_of(["wordnet"], "paper")
    return unseen


def audited_rows(held_out: Examples, seed: int, count: int) -> list[int]:
    sample: list[int] = np.random.default_rng(seed).permutation(len(held_out))[:count].tolist()
    return sample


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
    classes: list[str]
    problem: Problem = SINGLE_LABEL

    @cached_property
    def _threats(self) -> dict[str | None, Threat]:
        every = [(None, self.constraints), *self.unseen.items()]
        return {name: Threat(name or "synonyms", swaps, search="auto").cached() for name, swaps in every}

    @classmethod
    def of(
        cls,
        settings: Settings,
        classes: list[str],
        held_out: Examples,
        count: int,
        problem: Problem = SINGLE_LABEL,
    ) -> "ArmAudit":
        texts, labels, groups = held_out.texts, held_out.labels, held_out.groups or [""] * len(held_out)
        sample = audited_rows(held_out, settings.seed, count)
        rows = [
            LabelledText(
                row,
                texts[row],
                labels[row],
                classes.index(labels[row]) if problem.exclusive else 0,
                groups[row],
            )
            for row in sample
        ]
        # Sixteen models are audited, so each gets far fewer queries than `attack` would give it. A defence
        # must meet the black-box searches too, which come last.
        queries = (100 if kind_of(settings.model).pretrained else 500) * (5 if settings.defence else 1)
        unseen = _unseen_by(settings) if rows and settings.defence else {}
        return cls(
            rows,
            constraints_of(settings.substitutes, settings.attack_preset),
            unseen,
            queries,
            settings,
            classes,
            problem,
        )

    def attempts(self, model: Classifier, unseen: str | None = None) -> list[Attempt]:
        """Attack the model with the run's own substitutes, or with those that are `unseen`."""
        return self._attempts(model, self.rows, unseen)

    def fooling(self, vanilla: Classifier, audited: Audited, adversarial: Classifier) -> list[Fooling]:
        """Return the lightest successes against `vanilla` on short texts, whatever the other model says."""
        outcomes = zip(self.rows, audited.attacked, strict=False)  # With folds, the first fold's come first.
        fooled = [row for row, outcome in outcomes if outcome == "fooled"]
        if not (shortest := sorted(fooled, key=lambda row: len(row.text))[:_ATTACKED_AGAIN]):
            return []
        attempts = zip(shortest, self._attempts(vanilla, shortest), strict=True)
        lightest = sorted(
            ((row, one) for row, one in attempts if one.edits), key=lambda pair: _weight(pair[1])
        )
        examples, other = [], Attacker(victim_for(adversarial), adversarial.classes)
        for row, one in lightest[:_SHOWN]:
            text = apply_edits(row.text, [(edit.start, edit.end, edit.word) for edit in one.edits])
            goal, answer = other.goal(row), adversarial.probabilities([text])
            examples.append(
                Fooling(
                    **{
                        name: getattr(one, name) for name in ("original", "edits", "label", "before", "after")
                    },
                    edited=text,
                    adversarial_arm=goal.prediction(answer[0], adversarial.classes),
                    fools_both=goal.is_met(goal.decisions(answer).item()),
                )
            )
        return examples

    def _attempts(
        self, model: Classifier, rows: list[LabelledText], unseen: str | None = None
    ) -> list[Attempt]:
        if not rows:
            return []
        victim, threats, seed = victim_for(model), [self._threats[unseen]], self.settings.seed
        return run_audit(victim, model.classes, rows, threats, max_queries=self.max_queries, seed=seed).worst

    def accuracy(self, model: Classifier) -> float:
        """Return the model's accuracy under attack, on the rows that were not skipped."""
        attempts = self.attempts(model)
        if not (scored := [attempt.survived for attempt in attempts if attempt.outcome != "skipped"]):
            raise UnhorseError(
                f"No dev text could be attacked. The first was skipped for this: {attempts[0].reason}."
            )
        return float(np.mean(scored))

    def evaluate(self, model: Classifier) -> Audited:
        certified = None
        can_certify = getattr(model, "certified_against", None) == "synonyms"
        if self.rows and self.settings.defence is not None and can_certify:
            found = model.certify([row.text for row in self.rows], self.constraints)  # type: ignore[attr-defined]
            certified = ((found.decisions == [row.label for row in self.rows]) & (found.radii > 0)).tolist()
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

    def scores(self, audited: Mapping[str, list[Audited]]) -> tuple[dict[str, Scores], Groups]:
        """Return where each arm's fits stayed right under attack, on the rows that none of them skipped."""
        kept, groups = self._kept(audited)
        if len(set(groups)) < 2:
            raise UnhorseError("Fewer than two different test texts could be attacked. Raise `--audit-rows`.")
        return {arm: _held([fit.attacked for fit in fits], kept) for arm, fits in audited.items()}, groups

    @cached_property
    def _groups(self) -> Groups:
        return groups_among(self.rows)

    def _kept(self, audited: Mapping[str, list[Audited]]) -> tuple[NDArray[np.bool_], Groups]:
        """Mark the rows that no attack on any fit skipped, and number their groups from 0."""
        attacks = [
            one for fits in audited.values() for fit in fits for one in (fit.attacked, *fit.unseen.values())
        ]
        kept = np.array(["skipped" not in row for row in zip(*attacks, strict=True)], bool)
        return kept, np.unique(self._groups[kept], return_inverse=True)[1]

    def conclude(
        self, audited: Mapping[str, list[Audited]], trivial: dict[str, Triviality]
    ) -> Robustness | None:
        """Judge the arms by their fits' audits. Return None if too few rows had a word to change."""
        if not self.rows:
            return None
        kept, groups = self._kept(audited)
        outcomes = {arm: np.array([fit.attacked for fit in fits])[:, kept] for arm, fits in audited.items()}
        every = np.concatenate(list(outcomes.values()))
        if len(set(groups[np.isin(every, ("fooled", "robust")).any(0)])) < 2:
            return None
        held = self.scores(audited)[0]
        gain = contrast(held, ACCURACY, groups, base="vanilla", trivial=trivial.get)["adversarial"]
        robustness = Robustness(
            verdict=gain.verdict,
            summary="",
            difference=gain.difference,
            arms={arm: accuracy_interval(scores, groups) for arm, scores in held.items()},
            clean={arm: float(np.not_equal(fits, "wrong").mean()) for arm, fits in outcomes.items()},
            unseen={
                name: {
                    arm: accuracy_interval(_held([fit.unseen[name] for fit in fits], kept), groups)
                    for arm, fits in audited.items()
                }
                for name in self.unseen
            },
            certified={
                arm: accuracy_interval(np.array([fit.certified for fit in fits], float)[:, kept], groups)
                for arm, fits in audited.items()
                if fits[0].certified
            },
            rows=len(groups),
            unchangeable=int(np.equal(every, "unchangeable").any(0).sum()),
            max_queries=self.max_queries,
            majority_accuracy=self.problem.constant_accuracy(
                self.problem.encode([row.label_name for row in self.rows], self.classes)[kept]
            ),
            tolerance=getattr(self.problem, "tolerance", None),
            trivial=trivial,
            skipped=len(self.rows) - len(groups),
        )
        sentences = summarise_robustness(robustness, gain.withheld)
        if self.settings.defence is not None:
            spent = np.mean([fit.out_of_queries for fit in audited["adversarial"]]) / len(self.rows)
            sentences[1:1] = summarise_defence(robustness, float(spent))
        return robustness.model_copy(update={"summary": " ".join(sentences)})


def under_disguise(model: Classifier, audit: ArmAudit) -> UnderDisguise | None:
    """Attack a model briefly with each of two common disguises, on some of the audit's rows."""
    if not (rows := audit.rows[:_DISGUISED_ROWS]):
        return None
    vocabulary = Vocabulary([row.text for row in audit.rows])
    quick = [built_in(name, vocabulary) for name in threat_names(lambda threat: threat.quick)]
    figures = figures_of(
        run_audit(
            victim_for(model),
            model.classes,
            rows,
            quick,
            max_queries=_DISGUISE_QUERIES,
            seed=audit.settings.seed,
        )
    )
    threats = {
        name: one.robust_accuracy for name, one in figures.threats.items() if one.robust_accuracy is not None
    }
    return UnderDisguise(rows=len(rows), clean=figures.clean_accuracy, threats=threats)


def _held(outcomes: list[list[str]], kept: NDArray[np.bool_]) -> Scores:
    return np.isin(outcomes, Attempt.SURVIVED)[:, kept].astype(float)


def _weight(success: Attempt) -> tuple[int, float]:
    """Rank fewer edits first and then a surer model, since a near tie that tips over shows little."""
    return len(success.edits), -((success.before and success.before.probability) or 0)
