"""The interface between experiments and what they train."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import torch

from unhorse.adversary.objectives import Objective
from unhorse.experiments.objectives import Objectives
from unhorse.experiments.results.study import Findings
from unhorse.files import read_versioned, write_atomically
from unhorse.models.storage import Stored
from unhorse.report.progress import Progress
from unhorse.results import PairedConclusion, Provenance, Record, Triviality
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.resolving import validated
from unhorse.settings.space import Space
from unhorse.settings.training import TrainingSettings
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import Metric
from unhorse.stats.predictions.results import SavedPredictions
from unhorse.training.loop import GiveUp, train
from unhorse.training.trainable import Trainable

Result = TypeVar("Result", bound=Record)
Recipe = TypeVar("Recipe", bound=TrainingSettings)
Outcome = TypeVar("Outcome", bound=Record)
"""What a fit found. It has a `dev_score` and a list of `epochs`."""


@dataclass(frozen=True)
class FitFolder:
    path: Path

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.safetensors"

    @property
    def weights(self) -> Path:
        """The file of the best epoch's weights. It is deleted once another seed has done better."""
        return self.path / "best.safetensors"

    @property
    def outcome(self) -> Path:
        """The file that is written last, and so marks a finished fit."""
        return self.path / "outcome.json"

    def finish(self, outcome: Record) -> None:
        write_atomically(self.outcome, outcome.model_dump_json())
        self.checkpoint.unlink(missing_ok=True)


@dataclass(frozen=True)
class ArmSpec:
    """How one arm is trained."""

    recipe: Any
    objective: Objective | None
    probe: Objective | None = None
    """The perturbation under which its test accuracy is measured as well."""
    baseline: bool = False
    """Whether it is the task's baseline, which has one fit and ignores the recipe."""


@dataclass(frozen=True)
class Fit:
    name: str
    arm: ArmSpec
    seed: int
    folder: FitFolder


@dataclass(frozen=True)
class FittedArm:
    spec: ArmSpec
    outcomes: list[Any]
    """One for each seed, in their order."""
    best: FitFolder
    """The fit with the best dev score."""


FittedArms = Mapping[str, FittedArm]


@dataclass(frozen=True)
class Origin:
    """Where a task's data came from."""

    name: str
    sources: dict[str, object]
    """The arguments that name and read the data, the positional one first. Data in memory stands as `...`."""
    hashes: dict[str, str | None]
    description: str
    notes: list[str]
    leaks: Sequence[str] = ()
    """The notes on test rows that resemble training rows. A stored result that lacks them is given them."""


@dataclass(frozen=True)
class Workplace:
    """What a task may use while it prepares."""

    work: Path
    claimed: Callable[[], AbstractContextManager[None]]
    """Holds the run's folder, which a task must do while it writes to `work`."""
    device: torch.device
    progress: Progress
    shares_disk: bool
    """Whether the workers can read this machine's files."""


class Task(ABC, Generic[Recipe, Outcome]):
    """A task reads its data when it is made. Once it is prepared, each worker gets a copy of it."""

    settings_type: ClassVar[type[TrainingSettings]]
    outcome_type: type[Outcome]
    origin: Origin
    objectives: Objectives
    asked: Any
    """The user's settings, with any preset filled in."""
    recipe: Recipe
    metric: Metric
    chance: float
    """The dev score of a model that has learnt nothing."""
    majority_accuracy: float | None = None
    """Where trials are scored under attack, what predicting the majority class scores on their rows."""
    folds: Groups | None = None
    """Each test row's fold, in a cross-validation."""
    protocol: Mapping[str, object] = {}
    """Settings of the evaluation that a resumed run must share."""
    baselines: Sequence[str] = ()
    large = False
    """Whether one fit takes the whole machine."""
    threads = False
    """Whether a fit may use several threads. Its last digits then depend on how many there are."""

    @abstractmethod
    def recipe_for(self, settings: Any) -> Recipe:
        """Fill in the defaults for this data."""

    @abstractmethod
    def search_space(self, recipe: Recipe) -> Space:
        """Return what a study searches by default, besides the learning rate and the perturbation."""

    @abstractmethod
    def training(self, recipe: Recipe, objective: Objective | None) -> Trainable[Any, Any]: ...

    @abstractmethod
    def test(self, fit: Fit, network: Any, epochs: list[Any], best: int) -> Outcome:
        """Score a trained network on the test data, and leave it in the fit's folder."""

    @abstractmethod
    def scores(self, arms: FittedArms) -> tuple[dict[str, Scores], Groups]:
        """Return each arm's signed test scores, (seeds, rows), and a number that dependent rows share."""

    @abstractmethod
    def trained(self, run: Provenance, arm: FittedArm) -> Record:
        """Make the result of a single fit. The next two make those of a comparison and of a study."""

    @abstractmethod
    def compared(self, run: Provenance, arms: FittedArms, conclusion: PairedConclusion) -> Record: ...

    @abstractmethod
    def studied(self, run: Provenance, arms: FittedArms, findings: Findings) -> Record: ...

    def triviality(self, arm: FittedArm) -> Triviality | None:
        """Say why one of the arm's fits shows no skill."""
        return None

    def blind_score(self) -> float | None:
        """Return the signed test score of ignoring the text, unless the metric is one under attack."""
        return None

    def untested(self, arms: FittedArms) -> str | None:
        """Say why the scores show nothing, if so."""
        return None

    def predictions(self, arms: FittedArms) -> SavedPredictions | None:
        """Return every fit's prediction for every test row, if `verdict` can score this task's."""
        return None

    def settings_from(self, values: Mapping[str, object]) -> Any:
        """Validate settings, and refuse those that contradict each other."""
        self.objectives.check(settings := validated(self.settings_type, values))
        return settings

    def sources_for(self, recipe: Recipe) -> Mapping[str, object]:
        """Return those of `origin.sources` that training with this recipe takes."""
        return self.origin.sources

    def fixed_settings(self) -> Collection[str]:
        """Name the settings that no study can search, since all fits start from the same weights."""
        return ()

    def usual_epochs(self, recipe: Any) -> int:
        """Guess how many epochs a fit takes, for the estimate of the time left."""
        return int(recipe.epochs)

    def schedule_notes(self) -> list[str]:
        """Note a start that training never reaches."""
        recipe: Any = self.recipe
        if not recipe.start or recipe.objective == "none":
            return []
        if recipe.start < (steps := recipe.epochs * self.training(recipe, None).steps_an_epoch):
            return []
        return [f"The adversary never acted: --start is {recipe.start:g}, and training has {steps:,} steps."]

    def prepare(self, workplace: Workplace) -> None:
        """Do any slow work that all fits share."""

    def trial(
        self, arm: ArmSpec, seed: int, device: torch.device, report: Report, give_up: GiveUp
    ) -> tuple[Any, Any, list[float]]:
        """Train, and return the network, its epoch and each epoch's dev score. This reads no test data."""
        with cpu_settings(threads=self.threads):
            training = self.training(arm.recipe, arm.objective)
            network, epochs = train(training, seed, device, None, report, give_up)
        return network, epochs[training.best(epochs) - 1], [epoch.dev_score for epoch in epochs]

    def trial_score(self, arm: ArmSpec, network: Any, kept: Any) -> float:
        """Return the dev score by which a trial's network competes."""
        return float(kept.dev_score)

    def fit(self, fit: Fit, device: torch.device, report: Report) -> None:
        """Train, and only then read the test data."""
        with cpu_settings(threads=self.threads):
            training = self.training(fit.arm.recipe, fit.arm.objective)
            network, epochs = train(training, fit.seed, device, fit.folder.checkpoint, report)
            fit.folder.finish(self.test(fit, network, epochs, training.best(epochs)))

    def outcome(self, folder: FitFolder) -> Outcome:
        return self.outcome_type.model_validate(read_versioned(folder.outcome, 1))

    def keep(self, arm: FittedArm, destination: Path) -> None:
        """Save the arm's best model."""
        Stored.read(arm.best.path).write(destination, replace=True)


AnyTask = Task[Any, Any]


def composed(kind: type[Result], *parts: Record, **others: object) -> Result:
    """Make a result from the records that it inherits from, and its `others` fields."""
    return kind.model_validate({name: value for part in parts for name, value in part} | others)
