"""From the user's settings to the recipe and the objective of each arm."""

import hashlib
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

from unhorse.adversary.objectives import NAMED_OBJECTIVES, Objective, embedding_part
from unhorse.errors import UnhorseError, flag, option
from unhorse.experiments.fits import ArmSpec
from unhorse.notes import Note
from unhorse.settings.resolving import overriding, validated
from unhorse.settings.space import Space
from unhorse.settings.training import RADII, SCHEDULE, TrainingSettings
from unhorse.settings.types import Mark, Options, listed

ARGUMENTS = TrainingSettings.marked(Mark.OF_OBJECTIVE)


def _takes(objective: Objective, setting: str) -> bool:
    if setting == "norm" and objective.follows_gradient:  # The setting is only for noise.
        return False
    if setting == "alpha" and embedding_part(objective) not in (None, objective):  # That part has its own.
        return False
    return any(field.init and field.name == setting for field in fields(objective))


@dataclass(frozen=True)
class Objectives:
    """The objectives that a run can name. Each has its defaults, which the settings then override."""

    known: Mapping[str, Objective]
    own: Mapping[str, Objective]
    """Those that the user gave as objects, and that no flags describe."""

    @classmethod
    def of(cls, own: Mapping[str, Objective], **others: Objective) -> "Objectives":
        return cls(NAMED_OBJECTIVES | others | dict(own), own)

    def takes(self, name: str, setting: str) -> bool:
        return name in self.known and _takes(self.known[name], setting)

    def uses_logits(self, name: str) -> bool:
        return name in self.known and self.known[name].uses_logits

    def takers(self, setting: str) -> str:
        return ", ".join(name for name in self.known if self.takes(name, setting))

    def check(self, settings: TrainingSettings) -> None:
        name = settings.objective
        if name == "none":
            return
        if name not in self.known:
            raise UnhorseError(f"`--objective` cannot be {name}. It must be {listed([*self.known, 'none'])}.")
        for setting in ARGUMENTS:
            if getattr(settings, setting) is not None and not self.takes(name, setting):
                raise UnhorseError(
                    f"{option(setting)} is for {self.takers(setting)}, not {name}. Leave it out."
                )

    def build(self, settings: TrainingSettings) -> Objective | None:
        if settings.objective == "none":
            return None
        given = settings.model_dump(include={*RADII, *ARGUMENTS}, exclude_none=True)
        radii: dict[str, Any] = dict.fromkeys(RADII) if given.keys() & RADII else {}  # One replaces both.
        return replace(self.known[settings.objective], **radii | given)

    def defaults(self, settings: TrainingSettings) -> dict[str, object]:
        """Return the settings that the objective takes, with its defaults filled in."""
        if (objective := self.build(settings)) is None:
            return {}
        taken = {setting: getattr(objective, setting) for setting in ARGUMENTS if _takes(objective, setting)}
        return taken | {objective.radius_name: objective.radius}

    def digest(self) -> str | None:
        """Hash the user's own objectives, with their code where it can be found."""
        described = [
            _described(part)
            for objective in self.own.values()
            for part in (type(objective), *(getattr(objective, field.name) for field in fields(objective)))
        ]
        return hashlib.sha256(repr(described).encode()).hexdigest()[:16] if described else None

    def as_arguments(self, arguments: Mapping[str, Any]) -> dict[str, object]:
        """Mark the arguments that name one of the user's own objectives as coming from memory."""
        named = {"objective": [arguments.get("objective")], "objectives": arguments.get("objectives", [])}
        return dict(arguments) | {key: ... for key, names in named.items() if self.own.keys() & names}


def source_of(code: Any) -> str:
    """Return the source of a class or a function or, if that cannot be found, its name."""
    try:
        return inspect.getsource(code)
    except (OSError, TypeError):
        return str(code.__qualname__)


def _described(value: Any) -> object:
    """Describe a value in full, and alike in every process."""
    if inspect.isclass(value) or inspect.isroutine(value):
        return source_of(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    return sorted(map(repr, value)) if isinstance(value, set | frozenset) else value


def shared_settings(options: Options, kind: type[TrainingSettings]) -> dict[str, Any]:
    """Return the given settings that hold for every arm. Several objectives differ in what they take."""
    apart = ARGUMENTS if getattr(options, "objectives", None) else []
    return {name: value for name, value in options.given(kind).items() if name not in apart}


def by_name(given: Mapping[str, Any]) -> dict[str, Any]:
    """Replace the objectives among a call's keywords by names, and by settings where those describe them."""
    keywords = dict(given)
    own: dict[str, Objective] = {}

    def name_of(objective: object, settings: Mapping[str, Any]) -> object:
        if isinstance(objective, type) and issubclass(objective, Objective):
            raise UnhorseError(f"Give an objective and not its class, as in {objective.__name__}().")
        if isinstance(objective, str):
            return objective
        if not isinstance(objective, Objective):
            raise UnhorseError(f"`--objective` must be a name or an Objective, and not {objective!r}.")
        name, kind = type(objective).__name__.lower(), type(objective)
        try:
            replace(objective)
        except TypeError as error:
            raise UnhorseError(f"Make {kind.__name__} a frozen dataclass, without an __init__.") from error
        if type(NAMED_OBJECTIVES.get(name)) is not kind or kind(**settings) != objective:
            own[name] = objective
        return name

    if isinstance(objective := keywords.get("objective"), Objective):
        taken = [setting for setting in (*RADII, *ARGUMENTS) if _takes(objective, setting)]
        settings = {name: value for name in taken if (value := getattr(objective, name)) is not None}
        beside = {name: keywords[name] for name in (*RADII, *ARGUMENTS) if keywords.get(name) is not None}
        keywords |= overriding(settings, beside) | {"objective": name_of(objective, settings)}
    elif objective is not None:
        name_of(objective, {})
    if isinstance(several := keywords.get("objectives"), list | tuple):
        keywords["objectives"] = names = [name_of(objective, {}) for objective in several]
        if repeated := [name for name in own if names.count(name) > 1]:
            raise UnhorseError(
                f"`--objectives` has {repeated[0]} twice. Arms go by the names of their classes."
            )
    return keywords | {"own_objectives": own}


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


def idle_notes(settings: TrainingSettings) -> list[Note]:
    """Note the settings that no objective reads. They are no error, so that `none` can override a file."""
    if settings.objective != "none":
        return []
    idle = settings.model_dump(include={*RADII, *ARGUMENTS, *SCHEDULE}, exclude_none=True)
    return [Note("idle_setting", f"{flag(name)} does nothing with --objective none.") for name in idle]


def late_start_notes(recipe: Any, steps_an_epoch: int) -> list[Note]:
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
