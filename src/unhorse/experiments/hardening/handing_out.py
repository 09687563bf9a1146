"""From a trained network to what `harden` hands out: its best candidate, shielded, with a threshold."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from unhorse.adversary.objectives import Objective
from unhorse.data.examples import is_harmless
from unhorse.experiments.hardening.thresholds import HeldOut, Refit, held_out
from unhorse.models.kinds import kind_of
from unhorse.models.neural import NeuralClassifier
from unhorse.models.shielding import Shield
from unhorse.settings.training import Recipe
from unhorse.shields.fitting import fit_shield
from unhorse.shields.scorer import Shielded
from unhorse.stats.catalogue import metric_in
from unhorse.training.fit import TrainingRows, fit

_NEAR_RATES = (0.5, 2, 4)  # Recall at these multiples of the rate settles a tie.


@dataclass(frozen=True)
class HandedOut:
    model: Any
    threshold: float | None
    """The threshold at which it is audited."""
    bare_threshold: float | None
    candidates: dict[str, float]
    """Each candidate's score on the held-out rows, the best first."""
    harmless_rows: int
    """The number of rows that set the threshold."""
    cross_validated: bool


@dataclass(frozen=True)
class Handing:
    recipe: Recipe
    rows: TrainingRows
    rate: float
    chooses: bool
    """Whether the user left the choice of a model open."""
    plain: int | None = None
    """The number of training rows that come before the user's hard cases."""

    def hand_out(self, trained: NeuralClassifier, objective: Objective | None, device: Any) -> HandedOut:
        target = self.recipe.target
        held = held_out(trained, self.rows, target, self.rate, self._refit(objective, device), self.plain)
        held, scores, shield = self._chosen(held) if self.chooses else (held, {}, None)
        bare, bare_threshold = model, threshold = self._with_threshold(held)
        if not kind_of(self.recipe.model).proves:
            shielded, threshold = self._with_threshold(_behind(shield or self._shield(held), held))
            if not bare.task.exclusive:  # The labels' thresholds are stored with the model.
                bare = replace(bare, task=shielded.task)
            surely_caught = max(shielded.surely_caught, shielded.threshold or 0)
            model = Shield.of(replace(shielded, model=bare, surely_caught=surely_caught))
        harmless = 0 if target is None else int(held.harmless(target).sum())
        return HandedOut(model, threshold, bare_threshold, scores, harmless, len(held.fits) > 1)

    def _chosen(self, held: HeldOut) -> tuple[HeldOut, dict[str, float], Shielded | None]:
        """Rank the candidates behind the first one's shield.

        Return the best, each one's score, and that shield if it was fitted to the best.
        """
        names = held.model.network.candidates
        candidates = {name: held.changed(partial(self._candidate, name)) for name in names}
        shield = self._shield(candidates[names[0]])
        ranks = {name: self._rank(_behind(shield, one)) for name, one in candidates.items()}
        ranked = sorted(names, key=ranks.__getitem__, reverse=True)
        scores = {name: ranks[name][0] for name in ranked}
        return candidates[ranked[0]], scores, shield if ranked[0] == names[0] else None

    def _refit(self, objective: Objective | None, device: Any) -> Refit | None:
        recipe = self.recipe
        if recipe.pretrained or recipe.init is not None or recipe.pretraining == "lm":
            return None
        return lambda rows: fit(recipe, rows, objective=objective, device=device).model

    def _candidate(self, name: str, trained: NeuralClassifier) -> NeuralClassifier:
        model, rows = replace(trained, network=trained.network.candidate(name)), self.rows
        if rows.task.exclusive:
            return model
        outputs, metric = model.probabilities(rows.dev.texts), metric_in(self.recipe, rows.classes)
        return replace(model, task=rows.task.tuned(outputs, rows.labels_of(rows.dev), metric))

    def _rank(self, held: HeldOut) -> tuple[float, float]:
        """Score by recall at the user's rate of false alarms or, with no target, by the run's metric."""
        if (target := self.recipe.target) is None:
            metric = metric_in(self.recipe, self.rows.classes)
            return held.model.task.score(metric, self.rows.labels_of(held.rows), held.outputs), 0
        near = sum(held.recall(target, min(0.5, factor * self.rate)) for factor in _NEAR_RATES)
        return held.recall(target, self.rate), near

    def _with_threshold(self, held: HeldOut) -> tuple[Any, float | None]:
        if (target := self.recipe.target) is None:
            return held.model, None
        model, threshold = held.with_threshold(target, self.rate)
        own = {"threshold": threshold, "target": target} if model.task.exclusive else {}
        return replace(model, false_alarms=self.rate, **own), threshold

    def _shield(self, held: HeldOut) -> Shielded:
        target, model = self.recipe.target, held.model

        def texts(rows: Any, *, harmful: bool) -> list[str]:
            marks = (target is not None and not is_harmless(label, target) for label in rows.labels)
            return [text for text, mark in zip(rows.texts, marks, strict=True) if mark == harmful]

        has_class = target is not None and model.task.exclusive
        return fit_shield(
            model,
            model.task,
            texts(self.rows.train, harmful=False) or self.rows.train.texts,
            target=target if has_class else None,
            harmful=texts(self.rows.train, harmful=True),
            held_out=texts(self.rows.dev, harmful=False) or None,
            threshold=self._with_threshold(held)[1] if has_class else None,
            seed=self.recipe.seed,
        )


def _behind(shield: Shielded, held: HeldOut) -> HeldOut:
    return held.changed(lambda model: replace(shield, model=model, task=model.task))
