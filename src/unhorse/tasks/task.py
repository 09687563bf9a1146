"""The interface between experiments and what they train."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Protocol, TypeVar

import torch

from unhorse.adversary.objectives import Objective
from unhorse.files import read_versioned, write_atomically
from unhorse.report.progress import Progress
from unhorse.results import PairedConclusion, Provenance, Record
from unhorse.runtime.pools import Report
from unhorse.settings.training import TrainingSettings
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import Metric
from unhorse.study_results import Findings, Space
from unhorse.tasks.objectives import Objectives

Stored = TypeVar("Stored", bound=Record)
Recipe = TypeVar("Recipe", bound=TrainingSettings)
Outcome = TypeVar("Outcome", bound="FitOutcome")
GiveUp = Callable[[list[float]], bool]
"""Asked after each epoch, with the dev scores so far."""


class FitOutcome(Protocol):
    """What a fit found. It is a `Record`, which the task stores in the fit's folder."""

    @property
    def dev_score(self) -> float: ...

    @property
    def epochs(self) -> Sequence[object]: ...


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

    def read(self, kind: type[Stored]) -> Stored:
        return kind.model_validate(read_versioned(self.outcome, 1))

    def finish(self, outcome: Record) -> None:
        write_atomically(self.outcome, outcome.model_dump_json())
        self.checkpoint.unlink(missing_ok=True)


@dataclass(frozen=True)
class ArmSpec(Generic[Recipe]):
    """How one arm is trained."""

    recipe: Recipe
    objective: Objective | None
    probe: Objective | None = None
    """The perturbation under which its test accuracy is measured as well."""
    baseline: bool = False
    """Whether it is the task's baseline, which has one fit and ignores the recipe."""


@dataclass(frozen=True)
class FittedArm(Generic[Recipe, Outcome]):
    spec: ArmSpec[Recipe]
    outcomes: list[Outcome]
    """One for each seed, in their order."""
    best: FitFolder
    """The fit with the best dev score."""


@dataclass(frozen=True)
class Origin:
    """Where a task's data came from."""

    name: str
    sources: dict[str, object]
    """The arguments that name and read the data, the positional one first. Data in memory stands as `...`."""
    hashes: dict[str, str | None]
    description: str
    notes: list[str]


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


class Task(Protocol[Recipe, Outcome]):
    """A task reads its data when it is made. Once it is prepared, each worker gets a copy."""

    origin: Origin
    objectives: Objectives
    asked: Any
    """The user's settings, with any preset filled in."""
    recipe: Recipe
    protocol: dict[str, object]
    """Settings of the evaluation that a resumed run must share."""
    metric: Metric
    """The metric of the verdict."""
    chance: float
    """The dev score of a model that has learnt nothing."""
    large: bool
    """Whether one fit takes the whole machine."""
    baselines: Sequence[str]

    def settings_from(self, values: Mapping[str, object]) -> Any:
        """Validate settings, and refuse those that contradict each other."""

    def recipe_for(self, settings: Any) -> Recipe:
        """Fill in the defaults for this data."""

    def sources_for(self, recipe: Recipe) -> Mapping[str, object]:
        """Return those of `origin.sources` that training with this recipe takes."""

    def search_space(self, recipe: Recipe) -> Space:
        """Return what a study searches by default, besides the perturbation."""

    def fixed_settings(self) -> Collection[str]:
        """Name the settings that no study can search, since all fits start from the same weights."""

    def expected_epochs(self, recipe: Recipe) -> tuple[int, int]:
        """Return the usual and the largest number of epochs, for estimating the time left."""

    def prepare(self, workplace: Workplace) -> None:
        """Do the slow work that all fits share."""

    def trial(
        self, recipe: Recipe, seed: int, device: torch.device, report: Report, give_up: GiveUp
    ) -> tuple[float, list[float]]:
        """Train, and return the dev score and that of each epoch. This never reads the test data."""

    def fit(
        self, arm: ArmSpec[Recipe], seed: int, folder: FitFolder, device: torch.device, report: Report
    ) -> None:
        """Train, only then score the test data, and leave the model and the outcome in `folder`."""

    def outcome(self, folder: FitFolder) -> Outcome: ...

    def keep(self, arm: FittedArm[Recipe, Outcome], destination: Path) -> None:
        """Save the arm's best model."""

    def scores(self, outcomes: list[Outcome]) -> tuple[Scores, Groups]:
        """Return the signed test scores, (seeds, rows), and a number that dependent rows share."""

    def trained(self, run: Provenance, arm: FittedArm[Recipe, Outcome]) -> Record:
        """Make the result of a single fit."""

    def compared(
        self, run: Provenance, arms: Mapping[str, FittedArm[Recipe, Outcome]], conclusion: PairedConclusion
    ) -> Record: ...

    def studied(
        self, run: Provenance, arms: Mapping[str, FittedArm[Recipe, Outcome]], findings: Findings
    ) -> Record: ...


AnyTask = Task[Any, Any]


def composed(kind: type[Stored], *parts: Record, **others: object) -> Stored:
    """Make a result from the records that it inherits from, and its `others` fields."""
    return kind.model_validate({name: value for part in parts for name, value in part} | others)
