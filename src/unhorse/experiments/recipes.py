"""From the user's settings to the recipe of each arm."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from unhorse.errors import flag
from unhorse.experiments.fits import ArmSpec
from unhorse.experiments.objectives import ARGUMENTS, Objectives
from unhorse.notes import Note
from unhorse.settings.resolving import validated
from unhorse.settings.space import Space
from unhorse.settings.training import RADII, SCHEDULE, TrainingSettings


@dataclass(frozen=True)
class Recipes:
    """What a run may train. A recipe is a set of settings with every default filled in for the data."""

    objectives: Objectives
    asked: Any
    """The user's settings, with any preset filled in."""
    fill: Callable[[Any], Any]
    """Makes a recipe of valid settings."""
    ranges: Callable[[Any], Space]
    """Gives what a study searches around a recipe, besides the learning rate and the perturbation."""
    check: Callable[[Any], None] = lambda settings: None
    """Refuses settings that contradict each other."""
    implied: Mapping[str, object] = field(default_factory=dict)
    """The settings that follow from the data. A command that repeats the run names them."""
    inherited: Collection[str] = ()
    """The settings that no study can search, since all fits start from the same weights."""
    large: bool = False
    """Whether one fit takes the whole machine."""
    usual_best_epoch: float = math.inf
    """A guess at the epoch that is kept, for the estimate of the time left."""

    @cached_property
    def main(self) -> Any:
        """The recipe that the user asked for."""
        return self.fill(self.asked)

    def settings(self, values: Mapping[str, object]) -> Any:
        """Validate other settings of the same kind."""
        settings = validated(type(self.asked), {**self.implied, **values})
        self.objectives.check(settings)
        self.check(settings)
        return settings

    def arm(self, recipe: Any, seeds: int = 1) -> ArmSpec:
        return ArmSpec(recipe, self.objectives.build(recipe), range(recipe.seed, recipe.seed + seeds))


def idle_notes(settings: TrainingSettings) -> list[str]:
    """Note the settings that no objective reads. They are no error, so that `none` can override a file."""
    if settings.objective != "none":
        return []
    idle = settings.model_dump(include={*RADII, *ARGUMENTS, *SCHEDULE}, exclude_none=True)
    return [Note("idle_setting", f"{flag(name)} does nothing with --objective none.") for name in idle]


def late_start_notes(recipe: Any, steps_an_epoch: int) -> list[str]:
    """Note a start that training never reaches."""
    steps = recipe.epochs * steps_an_epoch
    if not recipe.start or recipe.objective == "none" or recipe.start < steps:
        return []
    return [
        Note(
            "late_start",
            f"The adversary never acted: --start is {recipe.start:g}, and training has {steps:,} steps.",
        )
    ]
