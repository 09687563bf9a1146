"""What a study's workers hold: the tokenised data, and how to fit any settings to it."""

import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch

from unhorse.adversary.objectives import FGM
from unhorse.data.batches import Encoded
from unhorse.jobs.fits import Slot
from unhorse.jobs.lm_fits import LMFit, for_the_loop
from unhorse.jobs.lm_inputs import LMInputs, lm_objective
from unhorse.jobs.recipes import objective_for
from unhorse.jobs.robustness import ArmAudit
from unhorse.lm_settings import LMRecipe
from unhorse.models.networks import FreshStart
from unhorse.models.neural import NeuralClassifier
from unhorse.models.word_vectors import starting_vectors
from unhorse.results import Attempt
from unhorse.runtime.machine import cpu_settings
from unhorse.settings import Recipe
from unhorse.training.classifying import ClassifierTraining
from unhorse.training.loop import fit

GiveUp = Callable[[list[float]], bool]
"""Asked after each epoch, with the dev scores so far."""


class Subject(Protocol):
    def trial(
        self, recipe: Any, seed: int, device: torch.device, give_up: GiveUp
    ) -> tuple[float, list[float]]:
        """The dev score, and each epoch's. It never reads the test data."""

    def final(self, recipe: Any, seed: int, device: torch.device, folder: Path) -> None:
        """Leave a fit in `folder`, with its outcome on the test data."""


@dataclass(frozen=True)
class Tokenised:
    problem: ClassifierTraining
    test: Encoded
    classifier: Callable[..., NeuralClassifier]


@dataclass(frozen=True)
class Classifiers:
    data: Mapping[str | None, Tokenised]
    """By defence, since one may widen the vocabulary."""
    dev_audit: ArmAudit | None
    """What trials are scored by, if not by accuracy."""
    test_audit: ArmAudit
    model_files: Mapping[str, bytes]
    """A local Hugging Face model, for workers that cannot see its folder."""

    def problem(self, recipe: Recipe) -> ClassifierTraining:
        base = self.data[recipe.defence].problem
        start = base.start
        if isinstance(start, FreshStart):
            sizes = recipe.model_dump(
                include={"hidden_size", "dropout", "embedding_dropout", "embedding_size"}, exclude_none=True
            )
            shape = replace(start.architecture, **sizes)
            vectors = start.vectors
            if shape.embedding_size != vectors.shape[1]:
                vectors = starting_vectors(
                    base.train.sequences + base.unlabelled, shape.words, shape.embedding_size
                )
            start = replace(start, architecture=shape, vectors=vectors)
        else:
            start = replace(
                start, dropout=recipe.dropout, name=self._unpacked.name if self.model_files else start.name
            )
        return replace(base, start=start, settings=recipe)

    def trial(
        self, recipe: Recipe, seed: int, device: torch.device, give_up: GiveUp
    ) -> tuple[float, list[float]]:
        with cpu_settings(device, threads=recipe.pretrained):
            problem = self.problem(recipe)
            network, epochs = fit(
                problem,
                objective_for(recipe),
                seed,
                device,
                give_up=lambda so_far: give_up([one.dev_score for one in so_far]),
            )
            curve, kept = [one.dev_score for one in epochs], epochs[problem.best(epochs) - 1]
            if self.dev_audit is None:
                return kept.dev_score, curve
            if kept.dev_accuracy <= problem.majority:
                return 0.0, curve  # Nothing fools a model that reads nothing.
            outcomes = self.dev_audit.outcomes(self.data[recipe.defence].classifier(network))
            return float(np.isin(outcomes, Attempt.SURVIVED).mean()), curve

    def final(self, recipe: Recipe, seed: int, device: torch.device, folder: Path) -> None:
        with cpu_settings(device, threads=recipe.pretrained):
            problem = self.problem(recipe)
        data, slot = self.data[recipe.defence], Slot(folder, self.test_audit)
        slot.fit_network(
            problem,
            data.test,
            objective_for(recipe),
            FGM(),
            seed,
            data.classifier,
            device,
            lambda epochs: None,
        )

    @cached_property
    def _unpacked(self) -> "tempfile.TemporaryDirectory[str]":
        folder = tempfile.TemporaryDirectory(prefix="unhorse-")
        for name, content in self.model_files.items():
            (Path(folder.name) / name).write_bytes(content)
        return folder


@dataclass(frozen=True)
class LanguageModels:
    base: LMInputs

    def inputs(self, recipe: LMRecipe) -> LMInputs:
        problem = self.base.problem
        shape = replace(
            problem.shape, **recipe.model_dump(include={"embedding_size", "hidden_size", "dropout"})
        )
        return replace(self.base, problem=replace(problem, shape=shape, settings=recipe))

    def trial(
        self, recipe: LMRecipe, seed: int, device: torch.device, give_up: GiveUp
    ) -> tuple[float, list[float]]:
        problem, objective = for_the_loop(self.inputs(recipe).problem, lm_objective(recipe))
        with cpu_settings(device):
            _, epochs = fit(
                problem,
                objective,
                seed,
                device,
                give_up=lambda so_far: give_up([one.dev_perplexity for one in so_far]),
            )
        curve = [one.dev_perplexity for one in epochs]
        return min(curve), curve

    def final(self, recipe: LMRecipe, seed: int, device: torch.device, folder: Path) -> None:
        LMFit(self.inputs(recipe), lm_objective(recipe), seed, folder).run(device, lambda epochs: None)
