"""From the outcomes of a classifier's fits to its arms' figures, notes and examples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from unhorse.adversary.seam import size_warning
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples
from unhorse.errors import UnhorseError
from unhorse.experiments.classifiers.data import Dataset
from unhorse.experiments.classifiers.folds import FACTORS, ClassifierOutcome, Fold
from unhorse.experiments.fits import FittedArm
from unhorse.experiments.paired import Contrasts
from unhorse.experiments.results.classifiers import Arm, ClassScore, PerturbedAccuracy, SeedRun
from unhorse.explanations.explanation import Explainer
from unhorse.explanations.results import Explanation
from unhorse.models.neural import NeuralClassifier
from unhorse.results import Interval, Triviality
from unhorse.settings.training import Recipe
from unhorse.stats.catalogue import interval_of, metric_in, on_rows, scores_by_fold
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import ACCURACY, MACRO_F1, Metric
from unhorse.stats.predictions.results import SavedPredictions, SavedRun
from unhorse.stats.tasks.task import Array
from unhorse.stats.trivial import TRIVIALITIES
from unhorse.stats.verdict import contrast
from unhorse.training.fit import TrainingRows
from unhorse.training.stopping import cut_short

_EXAMPLES = 4
_READABLE_TOKENS = (8, 80)

Outcomes = Sequence[ClassifierOutcome]


@dataclass(frozen=True)
class TestSet:
    """Scores fits on a run's test rows, which are those of all folds in order."""

    data: Dataset
    recipe: Recipe

    @property
    def rows(self) -> TrainingRows:
        return self.data.rows[0]

    @cached_property
    def test(self) -> Examples:
        return Examples.joined([fold.test for fold in self.data.splits])

    @cached_property
    def labels(self) -> Array:
        return self.rows.labels_of(self.test)

    @cached_property
    def groups(self) -> Groups:
        return groups_of(self.test.texts, self.test.labels, self.test.groups)

    @cached_property
    def folds(self) -> Groups | None:
        sizes = [len(fold.test) for fold in self.data.splits]
        return np.repeat(np.arange(len(sizes)), sizes) if len(sizes) > 1 else None

    @cached_property
    def metric(self) -> Metric:
        """The run's own metric, on clean texts."""
        return on_rows(metric_in(self.recipe, self.rows.classes), self.labels, self.groups)

    @cached_property
    def blind_dev_score(self) -> float:
        """The dev score of the best model that ignores the text."""
        return self.metric.unsigned(self._blind(self.rows.labels_of(self.rows.dev)))

    def _blind(self, labels: Array) -> float:
        return float(self.rows.task.blind_scores(self.metric, labels, len(self.rows.classes)).mean())

    def check_has_draws(self) -> None:
        if self.groups.max() < 1:
            raise UnhorseError(
                "The test rows hold only one text or group, and an interval needs more. Add some."
            )

    def scores(self, outcomes: Outcomes, metric: Metric) -> Scores:
        runs = (one.probabilities if metric.reads == "scores" else one.predicted for one in outcomes)
        return np.array([scores_by_fold(metric, self.labels, np.array(run), self.folds) for run in runs])

    def interval(self, outcomes: Outcomes, metric: Metric) -> Interval:
        return interval_of(metric, self.scores(outcomes, metric), self.groups, self.folds)

    def accuracy(self, outcomes: Outcomes) -> Interval | None:
        return self.interval(outcomes, ACCURACY) if ACCURACY in self.rows.task.reported else None

    def triviality(self, outcomes: Outcomes) -> Triviality | None:
        """Say why one of the fits shows no skill. Test rows of one class leave that to the dev rows."""
        task = self.rows.task
        if task.exclusive and len(set(self.test.labels)) == 1:
            found = (one.trivial_on_dev for one in outcomes)
        else:
            found = (task.triviality(self.labels, np.array(one.predicted), self.metric) for one in outcomes)
        return next(filter(None, found), None)

    def contrasts(self, arms: Mapping[str, Outcomes]) -> Contrasts:
        return partial(
            contrast,
            {name: self.scores(outcomes, self.metric) for name, outcomes in arms.items()},
            self.metric,
            self.groups,
            folds=self.folds,
            trivial=lambda name: self.triviality(arms[name]),
            blind=self._blind(self.labels),
        )

    def arm(self, outcomes: Outcomes, radius: float = 0) -> Arm:
        """Return an arm's figures. `radius` is that of the perturbation which its fits were tested under."""
        by_seed = {
            metric.name: list(map(metric.unsigned, self.scores(outcomes, metric).mean(1).tolist()))
            for metric in (self.metric, *self.rows.task.reported)
        }
        means = {name: float(np.mean(seeds)) for name, seeds in by_seed.items()}
        own = self.interval(outcomes, self.metric)
        accuracy = self.accuracy(outcomes)
        absent = [None] * len(outcomes)
        perturbed = np.mean([outcome.perturbed for outcome in outcomes], axis=0)
        return Arm(
            accuracy=accuracy.mean if accuracy else None,
            low=accuracy.low if accuracy else None,
            high=accuracy.high if accuracy else None,
            dev_accuracy=float(np.mean([one.dev_accuracy or 0 for one in outcomes])) if accuracy else None,
            dev_score=float(np.mean([outcome.dev_score for outcome in outcomes])),
            macro_f1=means.get(MACRO_F1.name),
            macro_f1_interval=own if self.metric.name == MACRO_F1.name else None,
            test_score=own,
            test_scores=means,
            classes=self._by_class(outcomes) if accuracy else {},
            runs=[
                SeedRun(
                    seed=self.recipe.seed + index,
                    dev_accuracy=outcome.dev_accuracy,
                    test_accuracy=by_seed.get(ACCURACY.name, absent)[index],
                    test_macro_f1=by_seed.get(MACRO_F1.name, absent)[index],
                    test_score=by_seed[self.metric.name][index],
                    best_epoch=outcome.best_epoch,
                    epochs=outcome.epochs,
                )
                for index, outcome in enumerate(outcomes)
                if outcome.epochs
            ],
            perturbed=[
                PerturbedAccuracy(radius=radius * factor, accuracy=accuracy)
                for factor, accuracy in zip(FACTORS, perturbed, strict=False)
            ],
        )

    def _by_class(self, outcomes: Outcomes) -> dict[str, ClassScore]:
        """Return each class's figures, as means over the fits. One that is undefined counts as 0."""
        count = len(self.rows.classes)

        def totals(labels: Array) -> Array:
            return np.bincount(labels, minlength=count) if labels.ndim == 1 else labels.sum(0)

        rows, figures = totals(self.labels), []
        for predicted in (np.array(one.predicted) for one in outcomes):
            right = totals(
                predicted[predicted == self.labels] if predicted.ndim == 1 else predicted * self.labels
            )
            given = totals(predicted)
            figures.append([right / given.clip(1), right / rows.clip(1), 2 * right / (given + rows).clip(1)])
        return {
            name: ClassScore(rows=int(size), precision=precision, recall=recall, f1=f1)
            for name, size, (precision, recall, f1) in zip(
                self.rows.classes, rows, np.mean(figures, 0).T, strict=True
            )
        }

    def predictions(self, arms: Mapping[str, FittedArm[Any]]) -> SavedPredictions:
        task, classes = self.rows.task, self.rows.classes

        def saved(seed: int, outcome: ClassifierOutcome) -> SavedRun:
            predictions = task.decode(np.array(outcome.predicted), classes)
            return SavedRun(seed=seed, predictions=predictions, probabilities=outcome.probabilities)

        return SavedPredictions(
            metric=self.metric.name,
            false_alarms=self.recipe.false_alarms,
            positive=self.recipe.positive,
            classes=self.data.origin.summary.classes or None,
            folds=None if self.folds is None else self.folds.tolist(),
            texts=list(map(str, self.test.texts)),
            labels=task.decode(self.labels, classes),
            groups=self.groups.tolist(),
            arms={
                name: [saved(*one) for one in enumerate(arm.outcomes, self.recipe.seed)]
                for name, arm in arms.items()
            },
        )

    def cautions(self, subject: str, arm: FittedArm[Any]) -> list[str]:
        """Note an arm that learnt next to nothing or was cut short, and a perturbation that is too large."""
        fits, metric, notes = arm.outcomes, self.metric, []
        cure = "More rows, more --epochs or a smaller perturbation" if arm.spec.has_epochs else "More rows"
        culprit = subject if len(fits) == 1 else f"{subject} had a fit that"
        if any(metric.signed(fit.dev_score) < metric.signed(self.blind_dev_score) + 1e-12 for fit in fits):
            answer = "the majority class" if self.rows.task.exclusive else "the same for every text"
            notes.append(f"{culprit} did no better on dev than predicting {answer}. {cure} may help.")
        elif self.triviality(fits) == "constant":
            notes.append(f"{culprit} {TRIVIALITIES['constant']}. {cure} may help.")
        elif (
            arm.spec.has_epochs
            and np.mean([cut_short(fit.epochs, self.recipe.epochs, metric) for fit in fits]) > 0.5
        ):
            notes.append(f"{subject} was still improving in the last epoch. More --epochs may help it.")
        if arm.spec.objective is not None and arm.spec.objective.follows_gradient:
            largest = max(epoch.perturbation_size or 0 for fit in fits for epoch in fit.epochs)
            notes += filter(None, [size_warning(largest)])
        return notes


def explained_examples(model: NeuralClassifier, outcome: ClassifierOutcome, fold: Fold) -> list[Explanation]:
    """Explain a few test texts of a readable length that the model gets right, class by class."""
    if not model.task.exclusive or not model.tokenizer.whole_words():
        return []
    shortest, longest = _READABLE_TOKENS
    encoded = fold.encoded_test[model.defence]
    labels, lengths = encoded.labels, np.array([len(ids) for ids in encoded.sequences])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels == outcome.predicted))
    awkward = np.maximum(shortest - lengths, lengths - longest).clip(min=0)
    rows = rows[np.argsort(awkward[rows], kind="stable")]
    queues = [rows[labels[rows] == label] for label in range(len(model.classes))]
    chosen = [queue[turn] for turn in range(_EXAMPLES) for queue in queues if turn < len(queue)]
    explainer, explanations = Explainer(model), []
    for row in chosen[:_EXAMPLES]:
        text, label = fold.test.texts[row], fold.test.labels[row]
        if model.tokenizer.locate(text, model.max_length):
            explanations.append(
                explainer.explain(text, label, explainer.grow(text, label, model.perturbation))
            )
    return explanations
