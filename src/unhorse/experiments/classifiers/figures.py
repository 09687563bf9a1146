"""From the outcomes of a classifier's fits to its arms' figures, notes and examples."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from unhorse.adversary.seam import size_warning
from unhorse.experiments.classifiers.folds import FACTORS, ClassifierOutcome, Fold
from unhorse.experiments.classifiers.scoring import Tested, TestSet
from unhorse.experiments.fits import FittedArm
from unhorse.experiments.results.classifiers import Arm, ClassScore, PerturbedAccuracy, SeedRun
from unhorse.experiments.run import Run
from unhorse.explanations.explanation import Explainer
from unhorse.explanations.results import Explanation
from unhorse.models.neural import NeuralClassifier
from unhorse.notes import Note
from unhorse.stats.metrics import ACCURACY, MACRO_F1
from unhorse.stats.predictions.results import SavedPredictions, SavedRun
from unhorse.stats.tasks.task import Array
from unhorse.stats.trivial import TRIVIALITIES
from unhorse.training.stopping import cut_short

_EXAMPLES = 4
_READABLE_TOKENS = (8, 80)


def arm_figures(tests: TestSet, arm: FittedArm[ClassifierOutcome], radius: float = 0) -> Arm:
    """Return an arm's figures. `radius` is that of the perturbation which its fits were tested under."""
    fits = arm.outcomes
    by_seed = [_test_scores(tests, fit) for fit in fits]
    means = {name: float(np.mean([scores[name] for scores in by_seed])) for name in by_seed[0]}
    own, accuracy = tests.interval(fits, tests.metric), tests.accuracy(fits)
    runs = [
        SeedRun(
            seed=seed,
            dev_accuracy=fit.dev_accuracy,
            test_accuracy=scores.get(ACCURACY.name),
            test_macro_f1=scores.get(MACRO_F1.name),
            test_score=scores[tests.metric.name],
            best_epoch=fit.best_epoch,
            epochs=fit.epochs,
        )
        for seed, fit, scores in zip(arm.spec.seeds, fits, by_seed, strict=True)
        if fit.epochs
    ]
    perturbed = zip(FACTORS, np.mean([fit.perturbed for fit in fits], axis=0), strict=False)
    return Arm(
        accuracy=accuracy.mean if accuracy else None,
        low=accuracy.low if accuracy else None,
        high=accuracy.high if accuracy else None,
        dev_accuracy=float(np.mean([fit.dev_accuracy or 0 for fit in fits])) if accuracy else None,
        dev_score=float(np.mean([fit.dev_score for fit in fits])),
        macro_f1=means.get(MACRO_F1.name),
        macro_f1_interval=own if tests.metric.name == MACRO_F1.name else None,
        test_score=own,
        test_scores=means,
        classes=_by_class(tests, fits) if accuracy else {},
        runs=runs,
        perturbed=[PerturbedAccuracy(radius=radius * factor, accuracy=share) for factor, share in perturbed],
    )


def _test_scores(tests: TestSet, fit: Tested) -> dict[str, float]:
    metrics = (tests.metric, *tests.task.reported)
    return {metric.name: metric.unsigned(float(tests.scores([fit], metric).mean())) for metric in metrics}


def _by_class(tests: TestSet, fits: Sequence[Tested]) -> dict[str, ClassScore]:
    """Return each class's figures, as means over the fits. One that is undefined counts as 0."""

    def totals(labels: Array) -> Array:
        return np.bincount(labels, minlength=len(tests.classes)) if labels.ndim == 1 else labels.sum(0)

    labels, rows, figures = tests.labels, totals(tests.labels), []
    for fit in fits:
        predicted = np.array(fit.predicted)
        right = totals(predicted[predicted == labels] if labels.ndim == 1 else predicted * labels)
        given = totals(predicted)
        figures.append([right / given.clip(1), right / rows.clip(1), 2 * right / (given + rows).clip(1)])
    precision, recall, f1 = np.mean(figures, 0)
    return {
        name: ClassScore(rows=int(rows[at]), precision=precision[at], recall=recall[at], f1=f1[at])
        for at, name in enumerate(tests.classes)
    }


def saved_predictions(run: Run, tests: TestSet, arms: Mapping[str, FittedArm[Any]]) -> SavedPredictions:
    def saved(seed: int, fit: Tested) -> SavedRun:
        predictions = tests.task.decode(np.array(fit.predicted), tests.classes)
        return SavedRun(seed=seed, predictions=predictions, probabilities=fit.probabilities)

    return SavedPredictions(
        metric=tests.metric.name,
        false_alarms=run.recipes.main.false_alarms,
        positive=run.recipes.main.positive,
        classes=run.origin.summary.classes or None,
        folds=None if tests.folds is None else tests.folds.tolist(),
        texts=list(map(str, tests.rows.texts)),
        labels=tests.task.decode(tests.labels, tests.classes),
        groups=tests.groups.tolist(),
        arms={name: list(map(saved, arm.spec.seeds, arm.outcomes)) for name, arm in arms.items()},
    )


def cautions(tests: TestSet, subject: str, arm: FittedArm[Any]) -> Iterator[Note]:
    """Note an arm that learnt next to nothing or was cut short, and a perturbation that is too large."""
    fits, spec, metric = arm.outcomes, arm.spec, tests.metric
    cure = "More rows, more --epochs or a smaller perturbation" if spec.has_epochs else "More rows"
    culprit = subject if len(fits) == 1 else f"{subject} had a fit that"
    if min(metric.signed(fit.dev_score) for fit in fits) < tests.blind_score(tests.splits[0].dev) + 1e-12:
        answer = "the majority class" if tests.task.exclusive else "the same for every text"
        yield Note("no_skill", f"{culprit} did no better on dev than predicting {answer}. {cure} may help.")
    elif tests.triviality(fits) == "constant":
        yield Note("constant_model", f"{culprit} {TRIVIALITIES['constant']}. {cure} may help.")
    elif (
        spec.has_epochs and np.mean([cut_short(fit.epochs, spec.recipe.epochs, metric) for fit in fits]) > 0.5
    ):
        yield Note(
            "cut_short", f"{subject} was still improving in the last epoch. More --epochs may help it."
        )
    if spec.objective is not None and spec.objective.follows_gradient:
        largest = max(epoch.perturbation_size or 0 for fit in fits for epoch in fit.epochs)
        if warning := size_warning(largest):
            yield Note("large_perturbation", warning)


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
            grown = explainer.grow(text, label, model.perturbation)
            explanations.append(explainer.explain(text, label, grown))
    return explanations
