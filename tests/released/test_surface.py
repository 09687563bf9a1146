"""Every released name, parameter, flag and JSON key is still offered. More may be added."""

import json
import re

import pytest
from released.surface import SNAPSHOT, help_of, keys_of, parameters_of, resolve

import unhorse

RELEASED = json.loads(SNAPSHOT.read_text())
POSITIONAL = ("positional_only", "positional_or_keyword")
BY_KEYWORD = ("keyword_only", "positional_or_keyword")


def names(part):
    return [
        pytest.param(name, marks=[pytest.mark.hf] if "Trainer" in name else []) for name in RELEASED[part]
    ]


def broken_calls(released, function):
    """Yield a line for each way in which a call that the released parameters took would now go wrong."""
    old = {name: text.partition(" = ")[::2] for name, text in released.items()}
    new = {name: text.partition(" = ")[::2] for name, text in parameters_of(function).items()}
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
        elif not same_default(kind, default, new[name][1]):
            yield f"the default of {name} was {default} and is now {new[name][1] or 'gone'}"
    for name, (kind, default) in new.items():
        if name not in old and not default and not kind.startswith("var_"):
            yield f"the new parameter {name} has no default"


def same_default(kind, old, new):
    """None means "not given", so it may stand for the effective default or give way to it.

    A released setting had no default in the signature, and the snapshot holds its effective one.
    """
    if not old or not new:
        return not old
    return old in (new, "None") or (kind == "setting" and new == "None")


def test_every_name_is_exported():
    assert set(RELEASED["all"]) - set(unhorse.__all__) == set()
    assert set(RELEASED["all"]) - set(dir(unhorse)) == set()
    assert issubclass(unhorse.UnhorseError, Exception)
    for name in RELEASED["aliases"]:
        resolve(name)


@pytest.mark.parametrize("name", names("signatures"))
def test_a_function_or_constructor_takes_the_released_calls(name):
    assert list(broken_calls(RELEASED["signatures"][name], resolve(name))) == []


@pytest.mark.parametrize("name", names("members"))
def test_a_class_keeps_its_public_members(name):
    kind, members = resolve(name), RELEASED["members"][name]
    assert [member for member in members if not hasattr(kind, member)] == []
    methods = {member: parameters for member, parameters in members.items() if parameters}
    assert [
        f"{member}: {line}"
        for member, parameters in methods.items()
        for line in broken_calls(parameters, getattr(kind, member))
    ] == []


@pytest.mark.parametrize("name", names("keys"))
def test_a_result_type_keeps_its_keys_at_every_depth(name):
    today = keys_of(resolve(name))
    assert [
        f"{path}.{key}"
        for path, keys in RELEASED["keys"][name].items()
        for key in keys.split()
        if key not in today.get(path, ())
    ] == []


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
    return re.findall(r"[\w-]+", choices[1] if choices else row)
