"""From the outcomes of a classifier's fits to its arm's figures and examples."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import Field

from unhorse.experiments.classifiers.robustness import Audited
from unhorse.experiments.results.classifiers import Arm, ClassScore, PerturbedAccuracy, SeedRun
from unhorse.explanations.explanation import Explainer
from unhorse.explanations.results import Explanation
from unhorse.models.neural import NeuralClassifier
from unhorse.results import Epoch, Interval, Record
from unhorse.stats.catalogue import interval_of, on_rows, scores_by_fold
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import ACCURACY, MACRO_F1, Metric
from unhorse.stats.predictions.results import SavedRun
from unhorse.stats.tasks.task import Array, Floats, Problem
from unhorse.text.batches import Sequences

FACTORS = (0, 0.5, 1, 2, 3, 5)  # Accuracy is measured at these multiples of a perturbation's radius.
_EXAMPLES = 4
_MOST_PROBABILITIES = 100_000
_READABLE_TOKENS = (8, 80)


class ClassifierOutcome(Record):
    format: Literal[1] = 1
    dev_accuracy: float | None
    dev_score: float
    predicted: list[Any]
    """The decision for each test row: the number of a class, a 0 or 1 for each label, or a number."""
    probabilities: list[list[float]] | None = None
    """Each test row's probability of each class, unless that is too many numbers to store."""
    problem: dict[str, Any] = Field(default={})
    """What the model's config is to hold of its problem, such as thresholds that the dev rows chose."""
    epochs: list[Epoch] = Field(default=[])
    perturbed: list[float] = Field(default=[])
    """The accuracy at each of `FACTORS`."""
    best_epoch: int = 0
    audited: Audited


def answers(problem: Problem, metric: Metric, outputs: Floats) -> dict[str, Any]:
    """Return the fields of an outcome that hold a fit's predictions."""
    is_small = outputs.size <= max(_MOST_PROBABILITIES, 2 * len(outputs)) and np.isfinite(outputs).all()
    is_kept = metric.reads == "scores" or (is_small and metric.reads != "numbers")
    return {
        "predicted": problem.decisions(outputs).tolist(),
        "probabilities": outputs.tolist() if is_kept else None,
        "problem": problem.stored(),
    }


@dataclass(frozen=True)
class Scorer:
    problem: Problem
    classes: list[str]
    labels: Array
    groups: Groups
    metric: Metric
    """The run's own, on clean texts."""
    folds: Groups | None = None

    def scores(self, outcomes: list[ClassifierOutcome], metric: Metric) -> Scores:
        runs = (one.probabilities if metric.reads == "scores" else one.predicted for one in outcomes)
        return np.array([scores_by_fold(metric, self.labels, np.array(run), self.folds) for run in runs])

    def interval(self, outcomes: list[ClassifierOutcome], metric: Metric) -> Interval:
        metric = on_rows(metric, self.labels, self.groups)
        return interval_of(metric, self.scores(outcomes, metric), self.groups, self.folds)

    def by_seed(self, outcomes: list[ClassifierOutcome]) -> dict[str, list[float]]:
        """Return each fit's score in the run's metric and in the task's usual ones, by their names."""
        return {
            metric.name: list(map(metric.unsigned, self.scores(outcomes, metric).mean(1).tolist()))
            for metric in (self.metric, *self.problem.reported)
        }

    def accuracy(self, outcomes: list[ClassifierOutcome]) -> Interval | None:
        return self.interval(outcomes, ACCURACY) if ACCURACY in self.problem.reported else None

    def saved(self, outcomes: list[ClassifierOutcome], first_seed: int) -> list[SavedRun]:
        return [
            SavedRun(
                seed=seed,
                predictions=self.problem.decode(np.array(outcome.predicted), self.classes),
                probabilities=outcome.probabilities,
            )
            for seed, outcome in enumerate(outcomes, first_seed)
        ]

    def arm(self, outcomes: list[ClassifierOutcome], first_seed: int, radius: float) -> Arm:
        scores, own = self.by_seed(outcomes), self.interval(outcomes, self.metric)
        means = {name: float(np.mean(seeds)) for name, seeds in scores.items()}
        accuracy, absent = self.accuracy(outcomes), [None] * len(outcomes)
        perturbed = np.mean([outcome.perturbed for outcome in outcomes], axis=0)
        return Arm(
            accuracy=accuracy.mean if accuracy else None,
            low=accuracy.low if accuracy else None,
            high=accuracy.high if accuracy else None,
            dev_accuracy=float(np.mean([one.dev_accuracy or 0 for one in outcomes])) if accuracy else None,
            dev_score=float(np.mean([outcome.dev_score for outcome in outcomes])),
            macro_f1=means.get(MACRO_F1.name),
            macro_f1_interval=own if self.metric == MACRO_F1 else None,
            test_score=own,
            test_scores=means,
            classes=self._by_class(outcomes) if accuracy else {},
            runs=[
                SeedRun(
                    seed=first_seed + index,
                    dev_accuracy=outcome.dev_accuracy,
                    test_accuracy=scores.get(ACCURACY.name, absent)[index],
                    test_macro_f1=scores.get(MACRO_F1.name, absent)[index],
                    test_score=scores[self.metric.name][index],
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

    def _by_class(self, outcomes: list[ClassifierOutcome]) -> dict[str, ClassScore]:
        from sklearn.metrics import precision_recall_fscore_support  # Workers are spared the import.

        # scikit-learn would take the column of a lone label for two classes, whose second is that label.
        numbers = range(len(self.classes)) if len(self.classes) > 1 else [1]
        measure = partial(precision_recall_fscore_support, labels=numbers, zero_division=0)
        by_class = np.mean([measure(self.labels, np.array(one.predicted)) for one in outcomes], axis=0)
        return {
            name: ClassScore(rows=round(rows), precision=precision, recall=recall, f1=f1)
            for name, (precision, recall, f1, rows) in zip(self.classes, by_class.T, strict=True)
        }

    def examples(
        self, model: NeuralClassifier, outcome: ClassifierOutcome, texts: list[str], sequences: Sequences
    ) -> list[Explanation]:
        """Explain a few test texts of a readable length that the model gets right, class by class."""
        if not self.problem.exclusive or not model.tokenizer.whole_words():
            return []
        shortest, longest = _READABLE_TOKENS
        labels, lengths = self.labels, np.array([len(ids) for ids in sequences])
        rows = np.random.default_rng(0).permutation(
            np.flatnonzero(labels == outcome.predicted[: len(labels)])
        )
        awkward = np.maximum(shortest - lengths, lengths - longest).clip(min=0)
        rows = rows[np.argsort(awkward[rows], kind="stable")]
        queues = [rows[labels[rows] == label] for label in range(len(self.classes))]
        chosen = [queue[turn] for turn in range(_EXAMPLES) for queue in queues if turn < len(queue)]
        explainer, explanations = Explainer(model), []
        for row in chosen[:_EXAMPLES]:
            text, label = texts[row], self.classes[labels[row]]
            if model.tokenizer.locate(text, model.max_length):
                explanations.append(
                    explainer.explain(text, label, explainer.grow(text, label, model.perturbation))
                )
        return explanations
