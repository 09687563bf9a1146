"""Which settings each arm may tune, and over what."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from unhorse.errors import UnhorseError
from unhorse.lm_settings import LMRecipe
from unhorse.settings import DEFENCE_SETTINGS, DEFENCES, OBJECTIVE_SETTINGS, Recipe, flag, read_toml
from unhorse.study_results import Range, Space, own_name

RADII = ("strength", "epsilon")
SEARCHABLE = (
    *RADII,
    *("alpha", "steps", "consistency"),
    *("learning_rate", "embedding_learning_rate", "weight_decay", "dropout", "embedding_dropout"),
    *("epochs", "patience", "batch_size", "window", "defence_weight", "embedding_size", "hidden_size"),
)
_FORM = "a number, a list such as [16, 32], or a range such as { low = 0.001, high = 0.1, log = true }"


def default_space(recipe: Recipe | LMRecipe, objective: str) -> Space:
    """Around an arm's default `recipe`."""
    space: Space = {"learning_rate": _around(recipe.learning_rate, 3, 3)}
    if isinstance(recipe, LMRecipe):
        space |= {"dropout": Range(low=0.0, high=0.5), "weight_decay": _around(0.1, 10, 5)}
    elif recipe.pretrained:
        space |= {"dropout": Range(low=0.0, high=0.3), "weight_decay": _around(0.1, 100, 10)}
    else:
        space |= {
            "embedding_learning_rate": _around(recipe.embedding_learning_rate, 5, 5),
            "dropout": Range(low=0.0, high=0.6),
            "embedding_dropout": Range(low=0.0, high=0.6),
            "weight_decay": _around(0.1, 100, 3),
        }
    if isinstance(recipe, Recipe) and recipe.optimizer == "adadelta":
        del space["weight_decay"]  # There it is a penalty in the loss, on another scale.
    if isinstance(recipe, Recipe) and recipe.defence_weight is not None:
        space["defence_weight"] = _around(recipe.defence_weight, 10, 10)
    if recipe.strength is not None:
        # A random step must be far longer than an aimed one to matter at all.
        space["strength"] = _around(recipe.strength, *((1, 100) if objective == "noise" else (4, 8)))
    elif recipe.epsilon is not None:  # The poster's, which is far too long a step.
        space["epsilon"] = _around(recipe.epsilon, 100, 2)
    return space


def _around(centre: float, below: float, above: float) -> Range:
    return Range(low=float(f"{centre / below:.2g}"), high=float(f"{centre * above:.2g}"), log=True)


def spaces_for(
    defaults: Mapping[str, Space],
    path: str | None,
    fixed: Collection[str],
    check: Callable[[str, dict[str, Any]], BaseModel],
) -> dict[str, Space]:
    """By objective: its `defaults`, less the settings that flags have `fixed`, under those of the file.

    `check` takes an objective and some settings, and refuses them or returns them typed.
    """
    tables = _tables(path, defaults)
    spaces = {}
    for objective, default in defaults.items():
        names = {"none": ["vanilla"], "noise": ["noise"]}.get(objective, ["adversarial", objective])
        given = {name: one for name, one in tables["all"].items() if takes(objective, name)}
        for table in names:
            own = tables.get(table, {})
            given |= {
                name: one for name, one in own.items() if table != "adversarial" or takes(objective, name)
            }
        settled = {*fixed, *given}
        settled |= set(RADII) if settled & set(RADII) else set()
        try:
            own = {name: _dimension(objective, name, one, fixed, check) for name, one in given.items()}
            check(
                objective, {name: one.low if isinstance(one, Range) else one[0] for name, one in own.items()}
            )
        except UnhorseError as error:
            raise UnhorseError(f"In --space {path}: {error}") from None
        spaces[objective] = {name: one for name, one in default.items() if name not in settled} | own
    if idle := {name for table in tables.values() for name in table} - {
        n for one in spaces.values() for n in one
    }:
        raise UnhorseError(f"In --space {path}: no arm of this study has {min(idle)}.")
    return spaces


def takes(objective: str, setting: str) -> bool:
    """An arm with a defence and no objective goes by the defence's name."""
    if setting in DEFENCE_SETTINGS:
        return objective not in ("none", "noise")
    if setting in RADII:
        return objective not in ("none", *DEFENCES)
    return objective in OBJECTIVE_SETTINGS.get(setting, [objective])


def _tables(path: str | None, objectives: Collection[str]) -> dict[str, dict[str, Any]]:
    """Keys outside any table count for all arms."""
    known = ["all", "vanilla", "adversarial", *(name for name in objectives if name != "none")]
    tables: dict[str, dict[str, Any]] = {"all": {}}
    for key, value in read_toml(path, "--space").items():
        if key in known and isinstance(value, dict):
            tables.setdefault(key, {}).update({name.replace("-", "_"): one for name, one in value.items()})
        elif isinstance(value, dict) and key not in SEARCHABLE and "low" not in value:
            raise UnhorseError(f"--space {path} has a table [{key}]. This study's are {', '.join(known)}.")
        else:
            tables["all"][key] = value
    return tables


def _dimension(
    objective: str,
    name: str,
    given: Any,
    fixed: Collection[str],
    check: Callable[[str, dict[str, Any]], BaseModel],
) -> Range | list[Any]:
    if name not in SEARCHABLE:
        raise UnhorseError(f"{name!r} cannot be searched. These can: {', '.join(SEARCHABLE)}.")
    if name in fixed:
        raise UnhorseError(f"{name} is searched, but {flag(name)} fixes it. Leave one out.")
    if not takes(objective, name):
        raise UnhorseError(f"the {own_name(objective)} arm has no {name}.")

    def typed(value: object) -> Any:
        return getattr(check(objective, {name: value}), name)

    if not isinstance(given, dict):
        values = given if isinstance(given, list) else [given]
        if not values:
            raise UnhorseError(f"{name} must be {_FORM}.")
        return list(dict.fromkeys(map(typed, values)))
    try:
        span = Range.model_validate(given, extra="forbid")
    except ValidationError:
        raise UnhorseError(f"{name} must be {_FORM}.") from None
    if span.low >= span.high or (span.log and span.low <= 0):
        raise UnhorseError(f"{name} needs its low below its high, and above 0 on a log scale.")
    return Range(low=typed(span.low), high=typed(span.high), log=span.log)
