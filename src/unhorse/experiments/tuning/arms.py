"""A study's arms: which settings each may have, and from a draw of them to a whole recipe.

During the search an arm goes by its objective's name, or by its defence's if it has no objective.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from unhorse.errors import UnhorseError, option
from unhorse.experiments.recipes import ARGUMENTS, Recipes
from unhorse.experiments.results.study import StudyPlan
from unhorse.settings.experiment import StudySettings
from unhorse.settings.resolving import overriding, read_toml, with_preset
from unhorse.settings.space import Range, Space, log_range, own_name
from unhorse.settings.training import RADII
from unhorse.settings.types import Mark
from unhorse.stats.metrics import Metric

CONTROLS = ("none", "noise")
_FORM = "a number, a list such as [16, 32], or a range such as { low = 0.001, high = 0.1, log = true }"


class Tuning:
    def __init__(self, recipes: Recipes, options: StudySettings) -> None:
        self.recipes = recipes
        self.options = options
        self.fixed = options.given(type(recipes.asked))
        """The training settings that the user gave, and that are therefore not searched."""
        if self.fixed.pop("objective", None) and options.objectives:
            raise UnhorseError("Give `--objective` or `--objectives`, not both.")
        self.names: list[str] = list(dict.fromkeys(options.objectives or [recipes.asked.objective]))
        """The arms besides vanilla and noise."""
        for name in self.names:
            recipes.settings({"objective": name})
        if self.names == ["none"] and not options.objectives and "defence" in self.fixed:
            self.names = [self.fixed["defence"]]
        if set(self.names) & set(CONTROLS):
            given = option("objectives" if options.objectives else "objective")
            raise UnhorseError(
                f"A study runs the vanilla and noise arms by itself. Give another {given}, such as fgm."
            )
        for setting in self.fixed.keys() & ARGUMENTS:
            if options.objectives and not any(self._takes(name, setting) for name in self.names):
                takers = recipes.objectives.takers(setting)
                raise UnhorseError(f"{option(setting)} is for {takers}. Leave it out.")

    def settings(self, arm: str, drawn: Mapping[str, Any]) -> Any:
        """Return the arm's settings with these values, validated, or refuse them."""
        kept = {name: value for name, value in with_preset(self.fixed).items() if self._takes(arm, name)}
        rival = self.recipes.objectives.known.get(self.names[0])
        if arm == "noise" and rival and rival.norm != "l2":
            kept.setdefault("norm", rival.norm)  # A radius means something else in each norm.
        return self.recipes.settings(overriding(kept, drawn) | {"objective": self._objective_of(arm)})

    def recipe(self, arm: str, drawn: Mapping[str, Any]) -> Any:
        return self.recipes.fill(self.settings(arm, drawn))

    def plan(
        self, name: str, metric: Metric, guessing: float, majority_accuracy: float | None = None
    ) -> StudyPlan:
        recipe, options = self.recipes.main, self.options
        return StudyPlan(
            name=name,
            metric=metric.name,
            guessing=guessing,
            search=options.search,
            unit=options.unit,
            budget=options.budget,
            seed=recipe.seed,
            spaces=self._spaces(),
            majority_accuracy=majority_accuracy,
            false_alarms=getattr(recipe, "false_alarms", None),
        )

    def identity(self, plan: StudyPlan) -> tuple[dict[str, object], dict[str, object]]:
        """Return the settings that a resumed study must share, and what it must share of the plan."""
        # The defaults differ from arm to arm, so only what the user gave counts.
        given = {name: self.fixed.get(name) for name in ("objective", *self._searchable, *ARGUMENTS)}
        settings = given | {"objectives": self.names, "search": plan.search, "seeds": self.options.seeds}
        spaces = {f"space.{arm}": space for arm, space in plan.model_dump()["spaces"].items()}
        return settings, {"unit": plan.unit, **spaces}

    @property
    def arguments(self) -> dict[str, object]:
        """The settings of the command that repeats the study."""
        own = StudySettings.model_validate(self.options.given(StudySettings) | {"objectives": self.names})
        arguments = self.fixed | own.model_dump(exclude_defaults=True)
        if len(self.names) == 1:
            arguments["objective"] = self._objective_of(arguments.pop("objectives")[0])
        return arguments

    @property
    def _searchable(self) -> list[str]:
        return list(self.recipes.asked.marked(Mark.SEARCHABLE))

    def _objective_of(self, arm: str) -> str:
        return arm if arm in self.recipes.objectives.known else "none"

    def _takes(self, arm: str, setting: str) -> bool:
        if setting in self.recipes.asked.marked(Mark.OF_DEFENCE):
            return arm not in CONTROLS
        return setting not in (*RADII, *ARGUMENTS) or self.recipes.objectives.takes(arm, setting)

    def _spaces(self) -> dict[str, Space]:
        """Return each arm's default ranges, less the settings that are fixed, and with those of the file."""
        path, spaces = self.options.space, {}
        tables = self._tables()
        for arm in ("none", *self.names, "noise"):
            defaults = self._default_space(arm)
            shared = tables["all"] | ({} if arm in CONTROLS else tables.get("adversarial", {}))
            given = {name: dimension for name, dimension in shared.items() if self._takes(arm, name)}
            given |= tables.get(own_name(arm), {})
            settled = {*self.fixed, *given}
            if settled & set(RADII):
                settled.update(RADII)
            try:
                own = {name: self._dimension(arm, name, dimension) for name, dimension in given.items()}
                self.settings(arm, {name: _lowest(span) for name, span in own.items()})
            except UnhorseError as error:
                raise UnhorseError(f"In {option('space', path)}: {error.template}") from None
            spaces[arm] = {name: span for name, span in defaults.items() if name not in settled} | own
        searched = set().union(*spaces.values())
        if idle := set().union(*tables.values()) - searched:
            raise UnhorseError(f"In {option('space', path)}: no arm of this study has {min(idle)}.")
        if inherited := searched & set(self.recipes.inherited):
            raise UnhorseError(
                f"All trials start from the same weights, so `--space` cannot search {min(inherited)}."
            )
        return spaces

    def _default_space(self, arm: str) -> Space:
        recipe = self.recipe(arm, {})
        space = {"learning_rate": log_range(recipe.learning_rate, 3, 3), **self.recipes.ranges(recipe)}
        if recipe.strength is not None and arm == "noise":
            space["strength"] = log_range(recipe.strength, 1, 100)  # A random step must be far longer.
        elif recipe.strength is not None:
            space["strength"] = log_range(recipe.strength, 4, 8)
        elif recipe.epsilon is not None:  # This is the poster's, which is far too long a step.
            space["epsilon"] = log_range(recipe.epsilon, 100, 2)
        return space

    def _tables(self) -> dict[str, dict[str, Any]]:
        """Read the tables of the user's file. Keys outside any table count for all arms."""
        path, known = self.options.space, ["all", "vanilla", "adversarial", *self.names, "noise"]
        tables: dict[str, dict[str, Any]] = {"all": {}}
        for key, value in read_toml(path, "space").items():
            if key in known and isinstance(value, dict):
                spans = {name.replace("-", "_"): span for name, span in value.items()}
                tables[key] = tables.get(key, {}) | spans
            elif isinstance(value, dict) and key not in self._searchable and "low" not in value:
                raise UnhorseError(
                    f"{option('space', path)} has a table [{key}]. This study's are {', '.join(known)}."
                )
            else:
                tables["all"][key] = value
        return tables

    def _dimension(self, arm: str, name: str, given: Any) -> Range | list[Any]:
        """Check one entry of the user's file, and give its values the setting's type."""
        if name not in self._searchable:
            raise UnhorseError(f"{name!r} cannot be searched. These can: {', '.join(self._searchable)}.")
        if name in self.fixed:
            raise UnhorseError(f"{name} is searched, but {option(name)} fixes it. Leave one out.")
        if not self._takes(arm, name):
            raise UnhorseError(f"the {own_name(arm)} arm has no {name}.")

        def typed(value: object) -> Any:
            return getattr(self.settings(arm, {name: value}), name)

        if not isinstance(given, list | dict):
            return [typed(given)]
        if isinstance(given, list) and given:
            return list(dict.fromkeys(map(typed, given)))
        try:
            span = Range.model_validate(given)
        except ValidationError:
            raise UnhorseError(f"{name} must be {_FORM}.") from None
        if span.low >= span.high or (span.log and span.low <= 0):
            raise UnhorseError(f"{name} needs its low below its high, and above 0 on a log scale.")
        return Range(low=typed(span.low), high=typed(span.high), log=span.log)


def _lowest(span: Range | list[Any]) -> Any:
    return span.low if isinstance(span, Range) else span[0]
