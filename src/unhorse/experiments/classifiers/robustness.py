"""The audit against word swaps that every fit of a comparison or a study meets, and the verdict on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import mean
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from unhorse.audit.campaign import audit
from unhorse.audit.figures import figures_of
from unhorse.audit.outcomes import Attempt, Outcomes
from unhorse.audit.results import AdversarialExample
from unhorse.audit.rows import LabelledText, groups_among
from unhorse.audit.scorer import Classifier
from unhorse.audit.searches.runner import Attacker
from unhorse.audit.searches.victim import victim_for
from unhorse.data.examples import Examples
from unhorse.errors import UnhorseError
from unhorse.experiments.classifiers.scoring import numbered_rows
from unhorse.experiments.reports.comparison import summarise_robustness
from unhorse.experiments.results.classifiers import Fooling, Robustness, UnderDisguise
from unhorse.results import Interval, Record, Triviality
from unhorse.settings.training import Recipe
from unhorse.stats.intervals import Groups, Scores, accuracy_interval
from unhorse.stats.metrics import ACCURACY
from unhorse.stats.verdict import contrast
from unhorse.text.batches import Rows
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, threat_names
from unhorse.text.threats.threat import Threat
from unhorse.training.fit import TrainingRows, swap_constraints

NOTHING_TO_SWAP = "too few texts that a model got right have an English word to swap"
_SHORTEST = 16
_SHOWN = 5
_DISGUISED_ROWS = 100
_DISGUISE_QUERIES = 200


class SwapOutcomes(Record):
    """What became of each attacked row."""

    table: list[list[str]] = Field(default=[])
    """The outcomes under the run's own substitutes, and then under each set that its defence never met."""
    certified: list[bool] = Field(default=[])
    out_of_queries: int = 0
    """How many rows held until the queries ran out, and have no certificate."""
    examples: list[AdversarialExample] = Field(default=[])
    """The lightest successes on short texts."""

    @classmethod
    def joined(cls, folds: Sequence[Self]) -> Self:
        tables = [fold.table for fold in folds if fold.table]
        return cls(
            table=np.hstack(tables).tolist() if tables else [],
            certified=[holds for fold in folds for holds in fold.certified],
            out_of_queries=sum(fold.out_of_queries for fold in folds),
        )


def random_rows(rows: Examples, count: int, seed: int) -> Rows:
    return np.random.default_rng(seed).permutation(len(rows))[:count]


@dataclass(frozen=True)
class SwapAudit:
    rows: list[LabelledText]
    recipe: Recipe
    constraints: WordConstraints
    threats: list[Threat]
    """The run's own substitutes, and then the built-in ones that its defence never met."""
    max_queries: int

    def _audit(self, model: Classifier, threats: Sequence[Threat]) -> Outcomes:
        victim, seed = victim_for(model), self.recipe.seed
        return audit(victim, model.classes, self.rows, threats, max_queries=self.max_queries, seed=seed)

    def attack(self, model: Any) -> SwapOutcomes:
        if not self.rows:
            return SwapOutcomes()
        certified = []
        if self.recipe.defence is not None and getattr(model, "certified_against", None) == "synonyms":
            proofs = model.certify([row.text for row in self.rows], self.constraints)
            certified = ((proofs.decisions == [row.label for row in self.rows]) & (proofs.radii > 0)).tolist()
        outcomes = self._audit(model, self.threats)
        unproved = outcomes.out_of_queries[0]
        if certified:
            unproved = unproved & ~np.array(certified)
        successes = [one for one in outcomes.attempts[self.threats[0].name] if one.fooled]
        shortest = sorted(successes, key=lambda one: len(one.original))[:_SHORTEST]
        return SwapOutcomes(
            table=outcomes.table.tolist(),
            certified=certified,
            out_of_queries=int(unproved.sum()),
            examples=[one.example() for one in sorted(shortest, key=_weight)[:_SHOWN]],
        )

    def accuracy(self, model: Classifier) -> float:
        """Return the model's accuracy under the run's own substitutes, on the rows that were not skipped."""
        attempts = self._audit(model, self.threats[:1]).worst
        if not (scored := [attempt.survived for attempt in attempts if attempt.outcome != "skipped"]):
            raise UnhorseError(
                f"No dev text could be attacked. The first was skipped for this: {attempts[0].reason}."
            )
        return float(np.mean(scored))

    def fooling(self, vanilla: SwapOutcomes, adversarial: Classifier) -> list[Fooling]:
        """Return the successes against the vanilla model, with whatever the other model says of them."""
        rows = {row.number: row for row in self.rows}
        attacker, examples = Attacker(victim_for(adversarial), adversarial.classes), []
        for one in vanilla.examples:
            text = apply_edits(rows[one.row].text, [(edit.start, edit.end, edit.word) for edit in one.edits])
            goal, answer = attacker.goal(rows[one.row]), adversarial.probabilities([text])
            other = goal.prediction(answer[0], adversarial.classes)
            fools_both = goal.is_met(goal.decisions(answer).item())
            shared = {name: getattr(one, name) for name in ("original", "edits", "label", "before", "after")}
            examples.append(Fooling(**shared, edited=text, adversarial_arm=other, fools_both=fools_both))
        return examples

    def under_disguise(self, model: Classifier) -> UnderDisguise | None:
        """Attack a model briefly with a few common disguises, on some of the rows."""
        if not (rows := self.rows[:_DISGUISED_ROWS]):
            return None
        vocabulary = Vocabulary([row.text for row in self.rows])
        quick = [built_in(name, vocabulary) for name in threat_names(lambda threat: threat.quick)]
        victim, seed = victim_for(model), self.recipe.seed
        outcomes = audit(victim, model.classes, rows, quick, max_queries=_DISGUISE_QUERIES, seed=seed)
        figures = figures_of(outcomes)
        shares = {name: one.robust_accuracy for name, one in figures.threats.items()}
        tested = {name: share for name, share in shares.items() if share is not None}
        return UnderDisguise(rows=len(rows), clean=figures.clean_accuracy, threats=tested)


def swap_audits(recipe: Recipe, classes: list[str], parts: Sequence[Examples], count: int) -> list[SwapAudit]:
    """Return an audit for each fold's held-out rows. Together they attack `count` rows."""
    constraints = swap_constraints(recipe.substitutes, recipe.attack_preset)
    sets = {"synonyms": constraints}
    if recipe.defence and count:
        met = [*(recipe.substitutes or ()), *(recipe.defend_against or ())]
        if "typos" not in met:
            sets["typos"] = swap_constraints(["typos"], recipe.attack_preset)
        if "wordnet" not in met or recipe.attack_preset != "paper":  # WordNet has more of them under paper.
            sets["wordnet"] = swap_constraints(["wordnet"], "paper")
    threats = [Threat(name, swaps, search="auto").cached() for name, swaps in sets.items()]
    # Sixteen models are audited, so each gets far fewer queries than `attack` would give it.
    max_queries = 100 if recipe.pretrained else 500
    if recipe.defence:  # It must meet the black-box searches too, which come last.
        max_queries *= 5
    ends = np.cumsum([0, *map(len, parts)])
    bounds = np.round(ends * min(1, count / ends[-1])).astype(int)
    audits = []
    for part, (start, end) in zip(parts, pairwise(bounds), strict=True):
        every = numbered_rows(part, classes)
        rows = [every[at] for at in random_rows(part, end - start, recipe.seed)]
        audits.append(SwapAudit(rows, recipe, constraints, threats, max_queries))
    return audits


def _weight(success: Attempt) -> tuple[int, float]:
    """Rank fewer edits first and then a surer model, since a near tie that tips over shows little."""
    return len(success.edits), -((success.before and success.before.probability) or 0)


def _without_skipped(
    rows: Sequence[LabelledText], arms: Mapping[str, list[SwapOutcomes]]
) -> tuple[dict[str, NDArray[np.str_]], NDArray[np.bool_], Groups]:
    """Return each arm's outcomes, (seeds, threats, rows), on the rows that no fit skipped.

    Also mark those rows, and number their groups from 0.
    """
    tables = {arm: np.array([fit.table for fit in fits]) for arm, fits in arms.items()}
    kept = (np.concatenate(list(tables.values())) != "skipped").all((0, 1))
    groups = np.unique(groups_among(rows)[kept], return_inverse=True)[1]
    return {arm: table[:, :, kept] for arm, table in tables.items()}, kept, groups


def scores_under_attack(
    audits: Sequence[SwapAudit], arms: Mapping[str, list[SwapOutcomes]]
) -> tuple[dict[str, Scores], Groups]:
    """Return where each arm's fits stayed right under the run's own substitutes, and the rows' groups."""
    tables, _, groups = _without_skipped([row for one in audits for row in one.rows], arms)
    if len(set(groups)) < 2:
        raise UnhorseError("Fewer than two different test texts could be attacked. Raise `--audit-rows`.")
    return {arm: _held(table[:, 0]) for arm, table in tables.items()}, groups


def robustness_of(
    audits: Sequence[SwapAudit],
    arms: Mapping[str, list[SwapOutcomes]],
    trivial: dict[str, Triviality],
    data: TrainingRows,
) -> Robustness | None:
    """Judge the arms by their fits' audits. Return None if too few rows had a word to change."""
    if not (rows := [row for one in audits for row in one.rows]):
        return None
    tables, kept, groups = _without_skipped(rows, arms)
    every = np.concatenate(list(tables.values()))[:, 0]
    if len(set(groups[np.isin(every, ("fooled", "robust")).any(0)])) < 2:
        return None

    def by_arm(threat: int) -> dict[str, Interval]:
        return {arm: accuracy_interval(_held(table[:, threat]), groups) for arm, table in tables.items()}

    held = {arm: _held(tables[arm][:, 0]) for arm in ("vanilla", "adversarial")}
    gain = contrast(held, ACCURACY, groups, trivial=trivial.get)["adversarial"]
    labels = data.task.encode([row.label_name for row in rows], data.classes)
    robustness = Robustness(
        verdict=gain.verdict,
        summary="",
        difference=gain.difference,
        arms=by_arm(0),
        clean={arm: float((table[:, 0] != "wrong").mean()) for arm, table in tables.items()},
        unseen={threat.name: by_arm(at) for at, threat in enumerate(audits[0].threats) if at},
        certified={
            arm: accuracy_interval(np.array([fit.certified for fit in fits], float)[:, kept], groups)
            for arm, fits in arms.items()
            if fits[0].certified
        },
        rows=len(groups),
        unchangeable=int((every == "unchangeable").any(0).sum()),
        max_queries=audits[0].max_queries,
        majority_accuracy=data.task.constant_accuracy(labels[kept]),
        tolerance=getattr(data.task, "tolerance", None),
        trivial=trivial,
        skipped=len(rows) - len(groups),
    )
    spent = 0.0
    if audits[0].recipe.defence is not None:
        spent = mean(fit.out_of_queries for fit in arms["adversarial"]) / len(rows)
    return robustness.model_copy(update={"summary": summarise_robustness(robustness, gain.withheld, spent)})


def _held(outcomes: NDArray[np.str_]) -> Scores:
    return np.isin(outcomes, Attempt.SURVIVED).astype(float)
