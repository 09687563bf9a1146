"""The options of an experiment: where it runs, how many fits it makes, and what a study searches."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Union

from pydantic import AfterValidator, Field

from unhorse.errors import UnhorseError
from unhorse.settings.types import (
    Converts,
    Count,
    Flag,
    Name,
    OptionalPath,
    Options,
    PathName,
    Unchecked,
    default,
)

if TYPE_CHECKING:
    import unhorse

_USUAL_TRIALS = 30
USUAL_FALSE_ALARMS = 0.01


def _several(seeds: int) -> int:
    if seeds < 2:
        raise UnhorseError("`--seeds` must be 2 or more: one seed cannot tell a gain from luck in training.")
    return seeds


class DeviceOptions(Options):
    device: str = "auto"
    """cpu, cuda, cuda:N or mps. auto takes a GPU if there is one."""


class ProgressOptions(DeviceOptions):
    progress: Annotated[Unchecked[bool], Flag(None)] = True
    """Whether to show progress on standard error."""


class RunOptions(ProgressOptions):
    config: Annotated[Unchecked[PathName | None], Flag(Path)] = None
    """A TOML file of settings. Those that you give directly override it."""
    own_objectives: dict[str, Any] = Field(default={}, init=False)
    """The objectives that were given as objects, by the names that then stand for them in the settings."""


class PoolOptions(Options):
    workers: Count | None = None
    """How many fits run at once. The default is one a core, or one in all on a GPU or in fine-tuning."""
    ray: str | None = None
    """The address of a Ray cluster to run the fits on."""


class SeedSettings(Options):
    group: ClassVar = "The experiment"

    seeds: Annotated[int, AfterValidator(_several)] = 5
    """The number of fits of each arm that are scored on the test data. More give a narrower interval."""


class RobustnessSettings(Options):
    group: ClassVar = SeedSettings.group

    audit_rows: Annotated[int, Field(ge=0)] | None = None
    """The number of rows on which each fit is attacked: 200, or 50 in fine-tuning. 0 leaves the audit out."""


class FoldSettings(Options):
    group: ClassVar = SeedSettings.group

    folds: Annotated[int, Field(ge=2, le=100)] | None = None
    """Cross-validate with this many folds, so that small data is tested on all its rows, not on a fifth."""


class SelectionSettings(RobustnessSettings):
    group: ClassVar = SeedSettings.group

    select: Literal["accuracy", "robust"] = "accuracy"
    """What picks the winners and decides the verdict. robust is the accuracy under word swaps."""


class HardenSettings(Options):
    group: ClassVar = "Hardening"

    false_alarms: Annotated[float, Field(gt=0, lt=1)] | None = None
    """The share of harmless texts that the model may flag, by default 0.01. It sets the threshold."""
    audit_rows: Annotated[int, Field(ge=2)] | None = None
    """The number of test rows on which each model is attacked: 100, fewer if long, or 40 in fine-tuning."""
    max_queries: Count | None = None
    """The most texts that a model scores for one row and threat: 500, or 150 in fine-tuning."""
    reader: Literal["person", "model"] = "person"
    """Who reads a text after the filter. With model, the audit also tries smuggling and encodings."""

    @property
    def rate(self) -> float:
        return self.false_alarms or USUAL_FALSE_ALARMS


class StudySettings(SeedSettings):
    group: ClassVar = SeedSettings.group

    trials: Count | None = None
    """The number of settings that each arm tries, by default 30. A larger number extends a study."""
    minutes: Annotated[float, Field(gt=0)] | None = None
    """Each arm's budget in minutes of fitting, instead of in trials."""
    objectives: Converts[
        Sequence[Union[str, "unhorse.Objective"]], Annotated[list[Name], Flag(repeats=True)]
    ] = default([])
    """Several objectives in place of the one, each of which gets an arm."""
    space: OptionalPath = default(None)
    """A TOML file of the ranges to search, in place of the default ones."""
    search: Literal["random", "tpe"] = "random"
    """tpe learns from earlier trials and cuts poor ones short, but gives no curves of the expected best."""

    @property
    def unit(self) -> Literal["trials", "minutes"]:
        return "trials" if self.minutes is None else "minutes"

    @property
    def budget(self) -> float:
        return self.minutes or self.trials or _USUAL_TRIALS
