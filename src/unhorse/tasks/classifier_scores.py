"""From the outcomes of a classifier's fits to its arm's figures and examples."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from scipy.special import softmax

from unhorse.data.batches import Encoded
from unhorse.explanations.explanation import Explainer
from unhorse.models.neural import NeuralClassifier
from unhorse.results import Arm, ClassScore, Epoch, Explanation, Interval, PerturbedAccuracy, Record, SeedRun
from unhorse.stats.intervals import Groups, Scores, accuracy_interval, influence_interval
from unhorse.stats.metrics import ACCURACY, MACRO_F1, Metric, macro_f1_on
from unhorse.tasks.robustness import Audited
from unhorse.verdict_results import SavedRun

FACTORS = (0, 0.5, 1, 2, 3, 5)  # Accuracy is measured at these multiples of a perturbation's radius.
_EXAMPLES = 4
_MOST_PROBABILITIES = 100_000
_READABLE_TOKENS = (8, 80)


class ClassifierOutcome(Record):
    format: Literal[1] = 1
    dev_accuracy: float
    dev_score: float
    predicted: list[int]
    """The predicted class of each test row."""
    probabilities: list[list[float]] | None = None
    """Each test row's probability of each class, unless that is too many numbers to store."""
    epochs: list[Epoch] = Field(default=[])
    perturbed: list[float] = Field(default=[])
    """The accuracy at each of `FACTORS`."""
    best_epoch: int = 0
    audited: Audited


def answers(logits: NDArray[Any]) -> dict[str, Any]:
    """Return the fields of an outcome that hold a fit's predictions."""
    is_kept = logits.size <= max(_MOST_PROBABILITIES, 2 * len(logits)) and np.isfinite(logits).all()
    probabilities = softmax(logits.astype(np.float64), axis=1).tolist() if is_kept else None
    return {"predicted": logits.argmax(1).tolist(), "probabilities": probabilities}


@dataclass(frozen=True)
class Scorer:
    classes: list[str]
    test: Encoded
    groups: Groups

    def scores(self, outcomes: list[ClassifierOutcome], metric: Metric) -> Scores:
        return np.array([metric.row_scores(self.test.labels, outcome.predicted) for outcome in outcomes])

    def saved(self, outcomes: list[ClassifierOutcome], first_seed: int) -> list[SavedRun]:
        return [
            SavedRun(
                seed=seed,
                predictions=[self.classes[number] for number in outcome.predicted],
                probabilities=outcome.probabilities,
            )
            for seed, outcome in enumerate(outcomes, first_seed)
        ]

    def macro_f1_interval(self, outcomes: list[ClassifierOutcome]) -> Interval:
        metric = macro_f1_on(self.test.labels)
        return influence_interval(self.scores(outcomes, metric), self.groups, metric.leverage)

    def arm(self, outcomes: list[ClassifierOutcome], first_seed: int, radius: float, metric: str) -> Arm:
        from sklearn.metrics import precision_recall_fscore_support  # Workers are spared the import.

        right, f1s = self.scores(outcomes, ACCURACY), self.scores(outcomes, MACRO_F1).mean(1)
        interval = accuracy_interval(right, self.groups)
        measure = partial(precision_recall_fscore_support, labels=range(len(self.classes)), zero_division=0)
        by_class = np.mean([measure(self.test.labels, outcome.predicted) for outcome in outcomes], axis=0)
        perturbed = np.mean([outcome.perturbed for outcome in outcomes], axis=0)
        return Arm(
            accuracy=interval.mean,
            low=interval.low,
            high=interval.high,
            dev_accuracy=float(np.mean([outcome.dev_accuracy for outcome in outcomes])),
            dev_score=float(np.mean([outcome.dev_score for outcome in outcomes])),
            macro_f1=f1s.mean(),
            macro_f1_interval=self.macro_f1_interval(outcomes) if metric == MACRO_F1.name else None,
            classes={
                name: ClassScore(rows=round(rows), precision=precision, recall=recall, f1=f1)
                for name, (precision, recall, f1, rows) in zip(self.classes, by_class.T, strict=True)
            },
            runs=[
                SeedRun(
                    seed=first_seed + index,
                    dev_accuracy=outcome.dev_accuracy,
                    test_accuracy=right[index].mean(),
                    test_macro_f1=f1s[index],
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

    def examples(
        self, model: NeuralClassifier, outcome: ClassifierOutcome, texts: list[str]
    ) -> list[Explanation]:
        """Explain a few test texts of a readable length that the model gets right, class by class."""
        if not model.tokenizer.whole_words():  # Its embeddings are not those of words.
            return []
        shortest, longest = _READABLE_TOKENS
        labels, lengths = self.test.labels, np.array([len(ids) for ids in self.test.sequences])
        rows = np.random.default_rng(0).permutation(np.flatnonzero(labels == outcome.predicted))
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
