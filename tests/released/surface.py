"""Describes what unhorse offers: names, signatures, flags and the keys of its results.

`surface.json` is this description of the released source, and is never rewritten from a later one:

    git archive 021e8f9 src | tar -x -C FOLDER
    PYTHONPATH=FOLDER/src python tests/released/surface.py
"""

import inspect
import io
import json
import os
import re
from contextlib import redirect_stdout
from importlib import import_module
from pathlib import Path
from unittest.mock import patch

import pytest

import unhorse
from unhorse.cli.app import run

SNAPSHOT = Path(__file__).with_suffix(".json")
# A row of a panel in --help starts with a flag or with an argument's name in capitals.
HELP_ROW = re.compile(r"^[│|] (?P<required>\*?) {0,3}(?P<name>--[a-z][\w-]*|[A-Z]{2,}) (?P<rest>.*)", re.M)


def resolve(name):
    module, _, attribute = name.rpartition(".")
    return getattr(import_module(module), attribute)


def spelt(default):
    """Return a default as text, in which a list and a tuple of the same entries look the same."""
    return repr(list(default) if isinstance(default, tuple) else default)


def parameters_of(function):
    """Map each parameter, in order, to its kind and, after an equals sign, its default."""
    described = {}
    for name, parameter in inspect.signature(function).parameters.items():
        default = "" if parameter.default is parameter.empty else f" = {spelt(parameter.default)}"
        described[name] = parameter.kind.name.lower() + default
    return described


def help_of(command):
    """Map each argument and flag in a command's --help to its row."""
    with patch.dict(os.environ, COLUMNS="1000"), redirect_stdout(io.StringIO()) as printed:
        assert run([*command.split(), "--help"]) == 0
    return {row["name"]: row for row in HELP_ROW.finditer(re.sub(r"\x1b\[[\d;]*m", "", printed.getvalue()))}


def keys_of(kind):
    """Map the path of each object in a result's JSON to its keys. A `*` stands for any index or name."""
    schema, found = kind.model_json_schema(mode="serialization"), {}

    def walk(node, path):
        if "$ref" in node:
            name = node["$ref"].rpartition("/")[2]
            if name not in schema["$defs"]:
                pytest.skip("this release of pydantic leaves a definition out of the schema")
            node = schema["$defs"][name]
        for name, child in node.get("properties", {}).items():
            found.setdefault(path, []).append(name)
            walk(child, f"{path}.{name}")
        for child in (node.get("items"), node.get("additionalProperties")):
            if isinstance(child, dict):
                walk(child, f"{path}.*")
        for child in (*node.get("anyOf", ()), *node.get("oneOf", ())):
            walk(child, path)

    walk(schema, "result")
    return found


def members_of(kind):
    """Map each public member that unhorse gives a class to its parameters, or to None if it is no method."""
    owners = [owner for owner in kind.__mro__ if owner.__module__.startswith("unhorse")]
    names = {name for owner in owners for name in vars(owner) if not name.startswith(("_", "model_"))}
    members = {name: getattr(kind, name) for name in sorted(names)}
    return {name: parameters_of(one) if inspect.isfunction(one) else None for name, one in members.items()}


def released_surface():
    """Describe the released source. Only this function may look inside it."""
    from unhorse.study_settings import StudySettings

    from unhorse.audit_settings import AuditSettings
    from unhorse.cli.app import COMMANDS
    from unhorse.lm_settings import LMSettings
    from unhorse.results import Record
    from unhorse.settings import Settings

    taken = {
        "train": [Settings],
        "compare": [Settings],
        "study": [StudySettings, Settings],
        "lm_train": [LMSettings],
        "lm_compare": [LMSettings],
        "lm_study": [StudySettings, LMSettings],
        "attack": [AuditSettings],
    }
    surface = {"all": unhorse.__all__, "signatures": {}, "members": {}, "keys": {}, "commands": {}}
    for name in [*unhorse.__all__, "AdversarialTrainer", "AdversarialTrainerMixin"]:
        value = getattr(unhorse, name)
        if value is unhorse.UnhorseError:
            continue
        parameters = parameters_of(value)
        if parameters.pop("settings", None):
            for kind in taken[name]:
                parameters |= {
                    setting: f"setting = {spelt(one.default)}" for setting, one in kind.model_fields.items()
                }
        surface["signatures"][f"unhorse.{name}"] = parameters
        if inspect.isclass(value):
            surface["members"][f"unhorse.{name}"] = members_of(value)

    surface["aliases"] = ["unhorse.results.Verdict"]
    surface["aliases"] += [f"unhorse.study_results.{name}" for name in ("Metric", "Space", "Value")]
    for module in ("unhorse.results", "unhorse.lm_results", "unhorse.study_results"):
        for name, value in vars(import_module(module)).items():
            if inspect.isclass(value) and issubclass(value, Record) and value.__module__ == module:
                surface["keys"][f"{module}.{name}"] = {
                    path: " ".join(keys) for path, keys in keys_of(value).items()
                }
                if members := members_of(value):
                    surface["members"][f"{module}.{name}"] = members

    commands = [name for name in COMMANDS if name != "lm"]
    for command in [*commands, "lm train", "lm score", "lm compare", "lm study"]:
        rows = help_of(command)
        choices = {name: re.search(r"\[choices: (.*?)\]", row["rest"]) for name, row in rows.items()}
        surface["commands"][command] = {
            "arguments": " ".join(name for name in rows if name.isupper()),
            "flags": " ".join(name for name in rows if not name.isupper()),
            "required": " ".join(name for name, row in rows.items() if row["required"]),
            "choices": {name: found[1].replace(",", "") for name, found in choices.items() if found},
        }
    return surface


if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps(released_surface(), indent=1) + "\n")
