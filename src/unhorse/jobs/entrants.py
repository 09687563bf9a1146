"""A study's arms: from the user's arguments to their spaces, and from a draw to a whole recipe."""

import os
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unhorse.adversary.objectives import OBJECTIVES
from unhorse.errors import UnhorseError
from unhorse.jobs.repeating import command_for
from unhorse.lm_settings import LMSettings
from unhorse.settings import (
    DEFENCES,
    OBJECTIVE_SETTINGS,
    Settings,
    flag,
    no_such_setting,
    overriding,
    read_toml,
    resolve,
    validated,
    with_preset,
)
from unhorse.study_results import Metric, Plan, Range, Space, own_name
from unhorse.study_settings import StudySettings
from unhorse.tuning.space import SEARCHABLE, default_space, spaces_for, takes


def read_arguments(
    config: str | os.PathLike[str] | None,
    given: Mapping[str, Any],
    kind: type[Settings | LMSettings],
    besides: Set[str] = frozenset(),
) -> tuple[StudySettings, dict[str, Any], Any]:
    """The study's own settings, the training settings that the user fixed, and those that all arms share.

    The file may also hold the job's arguments `besides`.
    """
    own = StudySettings.model_fields.keys()
    stored = read_toml(config) | {name: value for name, value in given.items() if value is not None}
    if unknown := [name for name in stored if name not in {*own, *kind.model_fields, *besides}]:
        raise UnhorseError(no_such_setting(unknown[0], [*own, *kind.model_fields, *besides]))
    asked = resolve(
        config,
        {n: v for n, v in given.items() if n in own},
        StudySettings,
        besides={*kind.model_fields, *besides},
    )
    if asked.objectives and "objective" in stored:
        raise UnhorseError("Give --objective or --objectives, not both.")
    apart = OBJECTIVE_SETTINGS.keys() if asked.objectives else set()
    shared = resolve(
        config, {n: v for n, v in given.items() if n not in own | apart}, kind, besides=own | apart | besides
    )
    objectives = list(dict.fromkeys(asked.objectives or [shared.objective]))
    some = {name: stored[name] for name in apart if name in stored}
    if unused := [name for name in some if not any(takes(objective, name) for objective in objectives)]:
        raise UnhorseError(
            f"{flag(unused[0])} is for {', '.join(OBJECTIVE_SETTINGS[unused[0]])}. Leave it out."
        )
    defence: Any = getattr(shared, "defence", None)
    if objectives[0] == "noise" or (objectives[0] == "none" and defence is None):
        raise UnhorseError(
            "A study runs the vanilla and noise arms by itself. Give another --objective, such as fgm."
        )
    for objective in objectives:
        validated({"objective": objective} | {n: v for n, v in some.items() if takes(objective, n)}, kind)
    fixed = shared.model_dump(include=stored.keys() - {"objective"}, exclude_none=True) | some
    objectives = [defence] if objectives == ["none"] else objectives
    return asked.model_copy(update={"objectives": objectives}), fixed, shared


@dataclass(frozen=True)
class Entrants:
    """`fixed` has the training settings that the user gave. `fill` adds the defaults for the data."""

    asked: StudySettings
    kind: type[Settings | LMSettings]
    fixed: Mapping[str, Any]
    fill: Callable[[Any], Any]

    def settings(self, objective: str, drawn: Mapping[str, Any]) -> Any:
        kept = {name: value for name, value in with_preset(self.fixed).items() if takes(objective, name)}
        if (
            objective == "noise"
            and (rival := OBJECTIVES.get(self.asked.objectives[0]))
            and rival.norm != "l2"
        ):
            kept.setdefault("norm", rival.norm)  # A radius means something else in each norm.
        return validated(overriding(kept, drawn) | {"objective": _objective_of(objective)}, self.kind)

    def recipe(self, objective: str, drawn: Mapping[str, Any]) -> Any:
        return self.fill(self.settings(objective, drawn))

    def plan(self, name: str, metric: Metric, guessing: float) -> Plan:
        asked = self.asked
        defaults = {
            objective: default_space(self.recipe(objective, {}), objective)
            for objective in ("none", *asked.objectives, "noise")
        }
        return Plan(
            name=name,
            metric=metric,
            guessing=guessing,
            search=asked.search,
            unit=asked.unit,
            budget=asked.budget,
            seed=self.settings("none", {}).seed,
            spaces=spaces_for(defaults, asked.space, self.fixed.keys(), self.settings),
        )

    def identity(self, plan: Plan) -> dict[str, object]:
        """What must stay the same for a study to go on, besides the data and the shared settings."""
        flags = self.asked.model_dump(include={"objectives", "search", "seeds"})
        # Their defaults differ from arm to arm, so only what the user gave counts.
        flags |= {name: self.fixed.get(name) for name in ("objective", *SEARCHABLE, *OBJECTIVE_SETTINGS)}
        return (
            {flag(name): value for name, value in flags.items()}
            | {"the budget's unit": plan.unit}
            | {
                f"the space of the {own_name(objective)} arm": _spelt(space)
                for objective, space in plan.spaces.items()
            }
        )

    def arguments(self) -> dict[str, object]:
        """For the command that repeats the study, over those of the shared settings."""
        own = self.asked.model_dump(exclude_defaults=True)
        if len(own["objectives"]) == 1:
            own["objective"] = _objective_of(own.pop("objectives")[0])
        return dict(self.fixed) | own

    def rebuild(
        self, command: str, sources: Mapping[str, object], objective: str, drawn: Mapping[str, Any], out: Path
    ) -> str:
        """`sources` has the arguments that name and read the data, of which the first is positional."""
        chosen = self.settings(objective, drawn)
        settings = chosen.model_dump(exclude_unset=True, exclude={"preset"})
        (first, data), *others = sources.items()
        if getattr(chosen, "pretrained", False) and objective not in ("vat", "smart"):
            others = [(name, source) for name, source in others if name != "unlabelled"]
        return command_for(command, {first: data}, dict(others) | settings | {"out": str(out)})


def _objective_of(arm: str) -> str:
    return "none" if arm in DEFENCES else arm


def _spelt(space: Space) -> str:
    return "; ".join(
        f"{name} {one.low} to {one.high}{' (log)' * one.log}" if isinstance(one, Range) else f"{name} {one}"
        for name, one in sorted(space.items())
    )
