"""What each arm of a study searches: its defaults, overridden by the user's file."""

from collections.abc import Collection, Mapping
from typing import Any, Protocol

from pydantic import ValidationError

from unhorse.errors import UnhorseError, option
from unhorse.settings.resolving import read_toml
from unhorse.settings.space import Range, Space, own_name
from unhorse.settings.training import RADII

_FORM = "a number, a list such as [16, 32], or a range such as { low = 0.001, high = 0.1, log = true }"


class Tunable(Protocol):
    searchable: list[str]
    fixed: dict[str, Any]

    def takes(self, arm: str, setting: str) -> bool: ...

    def settings(self, arm: str, drawn: Mapping[str, Any]) -> Any:
        """Return the arm's settings with these values, validated, or refuse them."""


def spaces_for(defaults: Mapping[str, Space], path: str | None, arms: Tunable) -> dict[str, Space]:
    """Return each arm's `defaults`, less the settings that are fixed, and with those of the file."""
    tables, spaces = _tables(path, defaults, arms.searchable), {}
    for arm, default in defaults.items():
        shared = tables["all"] | ({} if arm in ("none", "noise") else tables.get("adversarial", {}))
        given = {name: dimension for name, dimension in shared.items() if arms.takes(arm, name)}
        given |= tables.get(own_name(arm), {})
        settled = {*arms.fixed, *given}
        if settled & set(RADII):
            settled.update(RADII)
        try:
            own = {name: _dimension(arms, arm, name, dimension) for name, dimension in given.items()}
            arms.settings(
                arm, {name: span.low if isinstance(span, Range) else span[0] for name, span in own.items()}
            )
        except UnhorseError as error:
            raise UnhorseError(f"In {option('space', path)}: {error.template}") from None
        spaces[arm] = {name: dimension for name, dimension in default.items() if name not in settled} | own
    if idle := set().union(*tables.values()) - set().union(*spaces.values()):
        raise UnhorseError(f"In {option('space', path)}: no arm of this study has {min(idle)}.")
    return spaces


def _tables(
    path: str | None, arms: Collection[str], searchable: Collection[str]
) -> dict[str, dict[str, Any]]:
    """Read the file's tables. Keys outside any table count for all arms."""
    known = ["all", "vanilla", "adversarial", *(name for name in arms if name != "none")]
    tables: dict[str, dict[str, Any]] = {"all": {}}
    for key, value in read_toml(path, "space").items():
        if key in known and isinstance(value, dict):
            tables.setdefault(key, {}).update({name.replace("-", "_"): span for name, span in value.items()})
        elif isinstance(value, dict) and key not in searchable and "low" not in value:
            raise UnhorseError(
                f"{option('space', path)} has a table [{key}]. This study's are {', '.join(known)}."
            )
        else:
            tables["all"][key] = value
    return tables


def _dimension(arms: Tunable, arm: str, name: str, given: Any) -> Range | list[Any]:
    if name not in arms.searchable:
        raise UnhorseError(f"{name!r} cannot be searched. These can: {', '.join(arms.searchable)}.")
    if name in arms.fixed:
        raise UnhorseError(f"{name} is searched, but {option(name)} fixes it. Leave one out.")
    if not arms.takes(arm, name):
        raise UnhorseError(f"the {own_name(arm)} arm has no {name}.")

    def typed(value: object) -> Any:
        return getattr(arms.settings(arm, {name: value}), name)

    if not isinstance(given, dict):
        values = given if isinstance(given, list) else [given]
        if not values:
            raise UnhorseError(f"{name} must be {_FORM}.")
        return list(dict.fromkeys(map(typed, values)))
    if given.keys() - Range.model_fields.keys():
        raise UnhorseError(f"{name} must be {_FORM}.")
    try:
        span = Range.model_validate(given)
    except ValidationError:
        raise UnhorseError(f"{name} must be {_FORM}.") from None
    if span.low >= span.high or (span.log and span.low <= 0):
        raise UnhorseError(f"{name} needs its low below its high, and above 0 on a log scale.")
    return Range(low=typed(span.low), high=typed(span.high), log=span.log)
