"""A study's arms: which settings each may have, and from a draw of them to a whole recipe.

During the search an arm goes by its objective's name, or by its defence's if it has no objective.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from unhorse.errors import UnhorseError, option
from unhorse.experiments.objectives import ARGUMENTS
from unhorse.experiments.results.study import StudyPlan
from unhorse.experiments.task import AnyTask
from unhorse.experiments.tuning.space import spaces_for
from unhorse.runtime.provenance import command_for
from unhorse.settings.experiment import StudySettings
from unhorse.settings.resolving import overriding, with_preset
from unhorse.settings.space import Space, log_range
from unhorse.settings.training import RADII
from unhorse.settings.types import Mark, Options

_CONTROLS = ("none", "noise")


class Arms:
    def __init__(self, task: AnyTask, options: StudySettings) -> None:
        kind: type[Options] = type(task.asked)
        self._task, self._options, self._of_defence = task, options, kind.marked(Mark.OF_DEFENCE)
        self.searchable = kind.marked(Mark.SEARCHABLE)
        self.fixed = options.given(kind)
        """The training settings that the user gave, and that are therefore not searched."""
        if self.fixed.pop("objective", None) and options.objectives:
            raise UnhorseError("Give `--objective` or `--objectives`, not both.")
        self.names: list[str] = list(dict.fromkeys(options.objectives or [task.asked.objective]))
        """The arms besides vanilla and noise."""
        for name in self.names:
            task.settings_from({"objective": name})
        if self.names == ["none"] and not options.objectives and "defence" in self.fixed:
            self.names = [self.fixed["defence"]]
        if set(self.names) & set(_CONTROLS):
            given = option("objectives" if options.objectives else "objective")
            raise UnhorseError(
                f"A study runs the vanilla and noise arms by itself. Give another {given}, such as fgm."
            )
        for setting in self.fixed.keys() & ARGUMENTS if options.objectives else ():
            if not any(self.takes(name, setting) for name in self.names):
                raise UnhorseError(
                    f"{option(setting)} is for {task.objectives.takers(setting)}. Leave it out."
                )

    def takes(self, arm: str, setting: str) -> bool:
        if setting in self._of_defence:
            return arm not in _CONTROLS
        return setting not in (*RADII, *ARGUMENTS) or self._task.objectives.takes(arm, setting)

    def settings(self, arm: str, drawn: Mapping[str, Any]) -> Any:
        known = self._task.objectives.known
        kept = {name: value for name, value in with_preset(self.fixed).items() if self.takes(arm, name)}
        if arm == "noise" and (rival := known.get(self.names[0])) and rival.norm != "l2":
            kept.setdefault("norm", rival.norm)  # A radius means something else in each norm.
        return self._task.settings_from(overriding(kept, drawn) | {"objective": self._objective_of(arm)})

    def recipe(self, arm: str, drawn: Mapping[str, Any]) -> Any:
        return self._task.recipe_for(self.settings(arm, drawn))

    def plan(self) -> StudyPlan:
        task, options = self._task, self._options
        defaults = {arm: self._default_space(arm) for arm in ("none", *self.names, "noise")}
        spaces = spaces_for(defaults, options.space, self)
        if fixed := [name for space in spaces.values() for name in space if name in task.fixed_settings()]:
            raise UnhorseError(
                f"All trials start from the same weights, so `--space` cannot search {fixed[0]}."
            )
        return StudyPlan(
            name=task.origin.name,
            metric=task.metric.name,
            guessing=task.chance,
            search=options.search,
            unit=options.unit,
            budget=options.budget,
            seed=task.recipe.seed,
            spaces=spaces,
            majority_accuracy=task.majority_accuracy,
            false_alarms=getattr(task.recipe, "false_alarms", None),
        )

    def arguments(self) -> dict[str, object]:
        """Return the settings of the command that repeats the study."""
        own = StudySettings.model_validate(self._options.given(StudySettings) | {"objectives": self.names})
        arguments = self.fixed | own.model_dump(exclude_defaults=True)
        if len(self.names) == 1:
            arguments["objective"] = self._objective_of(arguments.pop("objectives")[0])
        return arguments

    def rebuild(self, command: str, arm: str, drawn: Mapping[str, Any], out: Path) -> str:
        """Return the command that trains one model with these settings."""
        task, settings = self._task, self.settings(arm, drawn)
        arguments = {
            **task.sources_for(task.recipe_for(settings)),
            **settings.model_dump(exclude_unset=True, exclude={"preset"}),
        }
        return command_for(command, task.objectives.as_arguments(arguments) | {"out": str(out)})

    def _objective_of(self, arm: str) -> str:
        return arm if arm in self._task.objectives.known else "none"

    def _default_space(self, arm: str) -> Space:
        recipe = self.recipe(arm, {})
        space = {"learning_rate": log_range(recipe.learning_rate, 3, 3), **self._task.search_space(recipe)}
        if recipe.strength is not None:
            # A random step must be far longer than an aimed one to matter at all.
            space["strength"] = log_range(recipe.strength, *((1, 100) if arm == "noise" else (4, 8)))
        elif recipe.epsilon is not None:  # This is the poster's, which is far too long a step.
            space["epsilon"] = log_range(recipe.epsilon, 100, 2)
        return space
