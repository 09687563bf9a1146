"""A comparison under way: its fits on paired seeds, and what follows from them."""

from functools import partial
from typing import Any

import torch

from unhorse.adversary.objectives import Objective
from unhorse.files import RunFolder
from unhorse.jobs.corpus import Corpus
from unhorse.jobs.fits import PERTURBED_ROWS, Outcome, Slot
from unhorse.jobs.inputs import Inputs
from unhorse.jobs.scoring import Scorer
from unhorse.jobs.workers import Task, run_tasks
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.models.storage import Stored
from unhorse.report.progress import Progress
from unhorse.report.summary import summarise
from unhorse.results import Comparison
from unhorse.stats.intervals import detectable_difference, difference_interval
from unhorse.stats.verdict import verdict_of
from unhorse.training.loop import Problem

# An epoch's cost against a vanilla one.
COSTS = {"adversarial": 2.0, "noise": 2.0, "vanilla": 1.0}


class Experiment:
    """`names` has each arm's fits, in the order of their seeds."""

    def __init__(
        self, inputs: Inputs, folder: RunFolder, objective: Objective, names: dict[str, list[str]]
    ) -> None:
        self.inputs, self.folder, self.objective, self.names = inputs, folder, objective, names
        self.whole = Corpus.of(inputs.splits)
        self.corpus = self.whole.for_network(inputs.settings)
        self.problem: Problem = self.corpus.problem(inputs.settings, inputs.splits.classes)

    def slot(self, name: str) -> Slot:
        return Slot(self.folder.work / name)

    def fit_all(self, device: torch.device, workers: int, shown: Progress) -> None:
        objectives = {"adversarial": self.objective, "noise": self.objective.as_noise(), "vanilla": None}
        tasks: dict[str, Task] = {}
        by_seed = zip(*(self.names[arm] for arm in objectives), strict=True)
        for seed, names in enumerate(by_seed, self.inputs.settings.seed):
            for name, objective in zip(names, objectives.values(), strict=True):
                arguments = (self.problem, self.corpus.test, objective, self.objective, seed, device)
                tasks[name] = partial(self.slot(name).fit_network, *arguments)
        tasks["nbsvm"] = partial(self.slot("nbsvm").fit_linear, self.whole, self.inputs.splits.classes)

        def finish(name: str) -> None:
            outcome = self.slot(name).outcome()
            shown.finish(name, len(outcome.epochs), outcome.dev_accuracy)

        for name in [name for name in tasks if self.slot(name).done()]:
            del tasks[name]
            finish(name)
        run_tasks(tasks, workers, shown.advance, finish)

    def keep_best(self, arm: str, outcomes: list[Outcome]) -> tuple[NeuralClassifier, Outcome]:
        """Save the arm's best-on-dev model."""
        name, outcome = max(zip(self.names[arm], outcomes, strict=True), key=lambda fit: fit[1].dev_accuracy)
        model = self.corpus.classifier(self.slot(name).network(self.problem.architecture), self.inputs)
        model.stored().write(self.folder.path / arm, replace=True)
        return model, outcome

    def conclude(self) -> Comparison:
        inputs, order = self.inputs, ("vanilla", "adversarial", "noise", "nbsvm")
        outcomes = {arm: [self.slot(name).outcome() for name in self.names[arm]] for arm in order}
        kept = {arm: self.keep_best(arm, outcomes[arm]) for arm in COSTS}
        Stored.read(self.slot("nbsvm").folder).write(self.folder.path / "nbsvm", replace=True)

        groups = inputs.test_groups
        scorer = Scorer(inputs.splits.classes, self.corpus.test, groups, len(self.corpus.dev))
        right = {arm: scorer.correctness(outcomes[arm]) for arm in order}
        arms = {arm: scorer.arm(outcomes[arm], inputs.settings.seed, self.objective.radius) for arm in order}
        gain = right["adversarial"] - right["vanilla"]
        difference = difference_interval(gain, groups)
        figures: dict[str, Any] = {
            "difference": difference,
            "detectable_difference": detectable_difference(gain, groups),
            "noise_difference": difference_interval(right["noise"] - right["vanilla"], groups),
            "beyond_noise": difference_interval(right["adversarial"] - right["noise"], groups),
            "linear_difference": difference_interval(right["nbsvm"] - right["adversarial"], groups),
        }
        cautions = inputs.cautions({f"The {arm} arm": [o.epochs for o in outcomes[arm]] for arm in COSTS})
        truncated = self.whole.longer_than(inputs.settings.max_length)
        return Comparison(
            **inputs.record(self.folder.path, truncated, cautions, seeds=len(gain)),
            **figures,
            verdict=verdict_of(difference),
            summary=summarise(**figures, arms=arms),
            arms=arms,
            best_arm=max(arms, key=lambda arm: arms[arm].dev_accuracy),
            perturbation=describe(self.objective),
            perturbed_rows=min(PERTURBED_ROWS, len(groups)),
            examples=scorer.examples(*kept["adversarial"], inputs.splits.test.texts),
        )
