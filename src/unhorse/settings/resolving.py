"""The one way from keywords, flags and a config file to validated options."""

import tomllib
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from os import PathLike
from typing import Any, TypeVar

from pydantic import ValidationError

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.settings.types import Options, PathName

Kind = TypeVar("Kind", bound=Options)

PRESETS = {
    "poster": {
        "objective": "fgsm",
        "epsilon": 0.5,
        "alpha": 0.25,
        "shorter_than": 100,
        "vocabulary_size": 10_000,
        "embedding_size": 300,
        "hidden_size": 125,
        "dropout": 0.5,
        "embedding_dropout": 0.0,
        "optimizer": "adadelta",
        "batch_size": 16,
    }
}
_ALTERNATIVES = (("strength", "epsilon"), ("trials", "minutes"), ("threshold", "false_alarms"))
_TOLERATED = ("seeds", "audit_rows", "folds")  # One file can then serve both train and compare.


def headings_of(kind: type[Options]) -> dict[str, str]:
    """Return the heading of each option that is a setting, which is to say that a config file may hold it."""
    parts = [part for part in kind.__mro__ if issubclass(part, Options) and "group" in vars(part)]
    groups: dict[str, str] = {}
    for part in parts:
        groups |= {name: part.group for name in part.model_fields if name not in groups}
    return groups


def resolve(kind: type[Kind], given: Mapping[str, Any]) -> Kind:
    """Validate the `given` options over those of their config file. A setting that is None is not given."""
    settings = headings_of(kind)
    given = {name: value for name, value in given.items() if value is not None or name not in settings}
    stored = read_toml(given.get("config"), "config") if "config" in kind.model_fields else {}
    if unknown := [name for name in stored if name not in (*settings, *_TOLERATED)]:
        raise _no_such_setting(unknown[0], settings)
    return validated(kind, overriding({name: stored[name] for name in stored.keys() & settings}, given))


def validated(kind: type[Kind], values: Mapping[str, Any]) -> Kind:
    try:
        options = kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            raise _no_such_setting(name, kind.model_fields) from None
        reason = fault["msg"].removeprefix("Value error, ")
        raise UnhorseError(f"{option(name)} cannot be {fault['input']}. {reason}.") from None
    for first, second in _ALTERNATIVES:
        if values.get(first) is not None and values.get(second) is not None:
            raise UnhorseError(f"Give {option(first)} or {option(second)}, not both.")
    return options


def with_preset(given: Mapping[str, Any]) -> dict[str, Any]:
    return overriding(PRESETS.get(given.get("preset", ""), {}), given)


def overriding(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two layers of settings. One that has an alternative, as strength has epsilon, replaces both."""
    replaced = {name for pair in _ALTERNATIVES if over.keys() & pair for name in pair}
    return {name: value for name, value in under.items() if name not in replaced} | dict(over)


def read_toml(file: PathName | None, name: str) -> dict[str, Any]:
    """Read the file that the option `name` gives, if any. Its keys may be spelt like flags or keywords."""
    if file is None:
        return {}
    if not isinstance(file, str | PathLike):
        raise UnhorseError(f"{option(name)} cannot be {file}. It must be a path.")
    path = user_path(file)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UnhorseError(f"Cannot read {option(name, path)}: {error.strerror}.") from error
    except ValueError as error:
        raise UnhorseError(
            f"{option(name, path)} is not UTF-8 TOML ({error}). Write lines like: epochs = 5"
        ) from error
    return {key.replace("-", "_"): value for key, value in table.items()}


def _no_such_setting(name: str, known: Collection[str]) -> UnhorseError:
    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The settings are {', '.join(known)}."
    return UnhorseError(f"There is no setting {name!r}. {hint}")
