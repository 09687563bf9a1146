"""Every command, flag, function and JSON key of the user docs is offered, today's and the last release's."""

import json
import re
from pathlib import Path

import pytest
from released.surface import SNAPSHOT, TRAINERS, help_of, keys_of, parameters_of, resolve, result_types

import unhorse
from unhorse.settings.audit import AuditSettings
from unhorse.settings.language import LMRecipe
from unhorse.settings.training import Recipe

ROOT = Path(__file__).parents[2]
RELEASED = json.loads(SNAPSHOT.read_text())
POSITIONAL = ("positional_only", "positional_or_keyword")
BY_KEYWORD = ("keyword_only", "positional_or_keyword")
NEW_DEFAULTS = {("attack", "threat"), *((name, "warmup") for name in ("Adversary", *TRAINERS))}
NEW_DEFAULTS |= {("harden", "model"), ("TextClassifier", "model")}
"""CHANGELOG.md has an upgrade step for each."""


def broken_calls(function):
    """Yield a line for each way in which a call that the released parameters took would now go wrong."""
    old = {name: text.partition(" = ")[::2] for name, text in RELEASED["functions"][function].items()}
    new = {name: text.partition(" = ")[::2] for name, text in parameters_of(resolve(function)).items()}
    kinds = {kind for kind, _ in new.values()}

    before, now = ([name for name, (kind, _) in one.items() if kind in POSITIONAL] for one in (old, new))
    if now[: len(before)] != before:
        yield f"the positional parameters were {before} and are now {now}"
    for name, (kind, default) in old.items():
        if kind.startswith("var_"):
            if kind not in kinds:
                yield f"the {kind} parameter {name} is gone"
        elif name not in new:
            yield f"{name} is gone"
        elif kind != "positional_only" and new[name][0] not in BY_KEYWORD:
            yield f"{name} can no longer be given as a keyword"
        elif default and default != new[name][1] and (function, name) not in NEW_DEFAULTS:
            yield f"the default of {name} was {default} and is now {new[name][1] or 'gone'}"
    for name, (kind, default) in new.items():
        if name not in old and not default and not kind.startswith("var_"):
            yield f"the new parameter {name} has no default"


def test_every_name_is_exported():
    assert set(RELEASED["names"]) - set(unhorse.__all__) == set()
    assert set(RELEASED["names"]) - set(dir(unhorse)) == set()


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.hf] * (name in TRAINERS)) for name in RELEASED["functions"]],
)
def test_a_function_or_method_takes_the_released_calls(name):
    assert list(broken_calls(name)) == []


@pytest.mark.parametrize("name", RELEASED["keys"])
def test_a_result_keeps_its_keys_at_every_depth(name):
    today = keys_of(result_types()[name])
    # A result stores its settings unchecked, so their keys are those of the class that it dumps.
    dumped = AuditSettings if name == "Audit" else LMRecipe if name.startswith("LM") else Recipe
    today["result.settings"] = list(dumped.model_fields)
    assert [
        f"{path}.{key}"
        for path, keys in RELEASED["keys"][name].items()
        for key in keys.split()
        if key not in today.get(path, ())
    ] == []


def test_the_docs_name_only_flags_and_functions_that_exist():
    pages = [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "docs").glob("*.md")]
    text = "\n".join(
        page.read_text() for page in pages if page.name not in ("development.md", "benchmarks.md")
    )
    flags = {flag for command in [*RELEASED["commands"], "shield", "serve"] for flag in help_of(command)} | {
        "--help"
    }
    assert set(re.findall(r"`(--[a-z][a-z\d-]*)", text)) - flags == set()
    assert (
        set(re.findall(r"(?<![\w.])unhorse\.(\w+)[(`](?<!task`)", text)) - {*unhorse.__all__, *TRAINERS}
        == set()
    )


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_command_keeps_its_arguments_flags_and_choices(command):
    released, rows = RELEASED["commands"][command], help_of(command)
    arguments = released["arguments"].split()
    assert [name for name in rows if name.isupper()][: len(arguments)] == arguments
    assert [flag for flag in released["flags"].split() if flag not in rows] == []
    assert {name for name, row in rows.items() if row["required"]} <= set(released["required"].split())
    assert [
        f"{flag} {choice}"
        for flag, choices in released["choices"].items()
        for choice in choices.split()
        if choice not in offered(rows[flag]["rest"])
    ] == []


def offered(row):
    """Return a flag's choices or, where the parser leaves those to the command, the words of its help."""
    choices = re.search(r"\[choices: (.*?)\]", row)
    return re.findall(r"[\w+-]+", choices[1] if choices else row)
