"""Describes what the user docs offer: commands and flags, functions and methods, and the keys of results.

`surface.json` is this description of the last release. To write it, run this file with that release's source
first on PYTHONPATH.
"""

import inspect
import io
import json
import os
import re
from contextlib import redirect_stdout
from functools import reduce
from pathlib import Path
from unittest.mock import patch

import pytest

import unhorse
from unhorse.commands.cli.app import run
from unhorse.results import Record

SNAPSHOT = Path(__file__).with_suffix(".json")
TRAINERS = ["AdversarialTrainer", "AdversarialTrainerMixin", "make_adversarial"]
METHODS = [
    *("Adversary.backward", "Adversary.loss", "Adversary.remove", "Objective.direction", "Batch.noise"),
    *("Classifier.probabilities", "Classifier.save", "Audit.to_frame"),
    *("TextClassifier.fit", "TextClassifier.predict", "TextClassifier.predict_proba", "TextClassifier.save"),
]
RESULTS = [
    *("Audit", "Certification", "EditCertification", "PaddingCertification", "Comparison", "Explanation"),
    *("Export", "Hardening", "Inspection", "Judgement", "Searched", "Study", "Training"),
    *("Predictions", "MultiLabelPrediction", "NumberPrediction", "CertifiedPrediction"),
    *("LMComparison", "LMScore", "LMStudy", "LMTraining"),
]
# A row of a panel in --help starts with a flag or with an argument's name in capitals.
HELP_ROW = re.compile(r"^[│|] (?P<required>\*?) {0,3}(?P<name>--[a-z][\w-]*|[A-Z]{2,}) (?P<rest>.*)", re.M)


def resolve(name):
    return reduce(getattr, name.split("."), unhorse)


def result_types():
    """Return every kind of result by its name: those that unhorse exports, and their variants."""
    for name in unhorse.__all__:
        getattr(unhorse, name)
    found, waiting = {}, [Record]
    while waiting:
        kind = waiting.pop()
        found[kind.__name__] = kind
        waiting += kind.__subclasses__()
    return found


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


def surface():
    reference = Path(unhorse.__file__).parents[2] / "docs/reference"
    commands = re.findall(r"^## `?(?:unhorse )?([a-z -]+)", (reference / "commands.md").read_text(), re.M)
    functions = [*(name for name in unhorse.__all__ if name not in RESULTS), *TRAINERS, *METHODS]
    kinds = result_types()
    return {
        "names": sorted(unhorse.__all__),
        "functions": {name: parameters_of(resolve(name)) for name in functions if name != "UnhorseError"},
        "commands": {command: described(help_of(command)) for command in commands},
        "keys": {
            name: {path: " ".join(keys) for path, keys in keys_of(kinds[name]).items()} for name in RESULTS
        },
    }


def described(rows):
    choices = {name: re.search(r"\[choices: (.*?)\]", row["rest"]) for name, row in rows.items()}
    return {
        "arguments": " ".join(name for name in rows if name.isupper()),
        "flags": " ".join(name for name in rows if not name.isupper()),
        "required": " ".join(name for name, row in rows.items() if row["required"]),
        "choices": {name: found[1].replace(",", "") for name, found in choices.items() if found},
    }


if __name__ == "__main__":
    SNAPSHOT.write_text(json.dumps(surface(), indent=1) + "\n")
