"""Write the pages of docs/reference from the source. With --check, fail if one of them is out of date."""

import ast
import inspect
import re
import sys
from itertools import pairwise
from pathlib import Path
from textwrap import dedent
from typing import get_args

import unhorse
from unhorse.commands.cli.app import JSON
from unhorse.commands.cli.flags import signature_of
from unhorse.commands.command import COMMANDS, function_name, options_of
from unhorse.results import Record
from unhorse.settings.resolving import headings_of

FOLDER = Path(__file__).resolve().parents[1] / "docs/reference"
NOTICE = "<!-- scripts/write_reference.py writes this page from the source. Edit the docstrings instead. -->"
PYTHON = {
    "Your own training": "Adversary AdversarialTrainer AdversarialTrainerMixin make_adversarial",
    "Objectives": "Objective FGM LazyFGM FGSM PGD FreeLB VAT SMART IAdvT AWP SAM Noise Vanilla Batch Plan",
    "Verdicts": "verdict compare_function",
    "Models": "load Classifier TextClassifier",
    "Errors": "UnhorseError",
}
METHODS = "backward loss remove direction noise probabilities fit predict predict_proba save"
QUOTE = "'"


def table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def option_row(parameter):
    kind, parsing = parameter.annotation.__origin__, parameter.annotation.__metadata__[0]
    name = parameter.name
    written = name.upper() if parameter.kind is parameter.POSITIONAL_ONLY else f"--{name.replace('_', '-')}"
    default = "" if parameter.default is None or parameter.default == [] else f"`{parameter.default}`"
    choices = re.findall(r"Literal\[(.*?)\]", str(kind))
    listed = f" It is one of {choices[0].replace(QUOTE, '`')}." if choices else ""
    return (
        f"`{written}`",
        "Required" if parameter.default is parameter.empty else default,
        parsing.help + listed,
    )


def commands():
    """Options that several commands share in one form are listed once, under their heading in --help."""
    rows, users = {}, {}
    for command in COMMANDS:
        kind = options_of(command)
        groups = headings_of(kind)
        for name, parameter in signature_of(kind, [JSON]).parameters.items():
            row = option_row(parameter)
            rows.setdefault(command, []).append(row)
            users.setdefault(row, (groups.get(name, "Common options"), []))[1].append(command)
    shared = {row: found for row, found in users.items() if len(found[1]) > 1 and row[0].startswith("`--")}
    yield "# Commands"
    yield (
        "Each command is also a Python function with the same options as keywords, so `--max-length` is "
        "`max_length`. [Using the commands](../commands.md) has the conventions that they share."
    )
    for command in COMMANDS:
        kind = options_of(command)
        function = function_name(command)
        described, _, example = inspect.getdoc(kind).partition("Example: ")
        returned = dict.fromkeys(
            re.findall(r"\b[A-Z]\w+", str(inspect.signature(getattr(unhorse, function)).return_annotation))
        )
        links = " or ".join(f"[`{name}`](results.md#{name.lower()})" for name in returned if name != "Union")
        yield from (f"## {command}", described.strip(), f"```text\n{example}\n```")
        yield f"In Python it is `unhorse.{function}`, which returns {links}."
        yield table(["Option", "Default", "Meaning"], [row for row in rows[command] if row not in shared])
        groups = dict.fromkeys(shared[row][0] for row in rows[command] if row in shared)
        named = ", ".join(f"[{group.lower()}](#{group.lower().replace(' ', '-')})" for group in groups)
        yield f"Its other options are under {named}."
    for group in dict.fromkeys(group for group, _ in shared.values()):
        own = [(*row, ", ".join(names)) for row, (its, names) in shared.items() if its == group]
        yield from (f"## {group}", table(["Option", "Default", "Meaning", "Commands"], own))


def described(name, thing):
    """Yield a function's or a class's signature and its docstring."""
    if not (inspect.isclass(thing) and (issubclass(thing, Exception) or getattr(thing, "_is_protocol", 0))):
        signature = inspect.signature(thing)
        public = [one for one in signature.parameters.values() if one.name[0] != "_" and one.name != "self"]
        bare = [one.replace(annotation=one.empty) for one in public]
        yield f"```text\n{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}\n```"
    prose, _, parameters = (inspect.getdoc(thing) or "").partition("Parameters\n----------\n")
    yield prose.strip()
    if rows := re.findall(r"^(\S+)\n((?: +.*\n?)+)", re.split(r"\n\w+\n-{3,}", parameters)[0], re.MULTILINE):
        yield table(["Parameter", "Meaning"], [(f"`{key}`", meaning) for key, meaning in rows])


def python():
    yield "# Python API"
    yield "Every name here is in `unhorse`. The commands' functions are under [Commands](commands.md)."
    for heading, names in PYTHON.items():
        yield f"## {heading}"
        for name in names.split():
            thing = getattr(unhorse, name)
            yield from (f"### {name}", *described(name, thing))
            is_base = name == "Objective" or not (
                inspect.isclass(thing) and issubclass(thing, unhorse.Objective)
            )
            for method in filter(vars(thing).__contains__, METHODS.split() if is_base else ()):
                yield from described(f"{name}.{method}", getattr(thing, method))


def field_notes(kind):
    """Map the fields of a class and of its bases to the docstrings below them."""
    notes = {}
    for base in reversed([base for base in kind.__mro__ if base.__module__.startswith("unhorse")]):
        for field, after in pairwise(ast.parse(dedent(inspect.getsource(base))).body[0].body):
            if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr):
                notes[field.target.id] = after.value.value
    return notes


def type_of(field):
    written = field.annotation.__name__ if inspect.isclass(field.annotation) else str(field.annotation)
    return re.sub(r", SerializeAsAny\(\)|(\w+\.)+(?=[A-Za-z])", "", written)


def result_types():
    """Return the results that unhorse exports, their variants, and the types that they hold or extend."""
    exported = [getattr(unhorse, name) for name in sorted(unhorse.__all__)]
    found, waiting = {}, [(kind, True) for kind in reversed(exported)]
    while waiting:
        kind, has_variants = waiting.pop()
        if not (inspect.isclass(kind) and issubclass(kind, Record)):
            waiting += [(part, True) for part in get_args(kind)]
        elif kind not in found:
            found[kind] = None
            waiting += [(variant, True) for variant in kind.__subclasses__() if has_variants]
            waiting += [(field.annotation, True) for field in reversed(kind.model_fields.values())]
            waiting += [(base, False) for base in kind.__bases__]
    return list(found)


def results():
    yield "# Results"
    yield (
        "These are the objects that the functions return, and their fields are the keys of `--json`. "
        "Accuracies are fractions. A result's `to_frame()` gives its main table as a pandas data frame."
    )
    for kind in result_types():
        if kind.model_fields:
            bases = [base for base in kind.__bases__ if base.model_fields]
            own, notes = vars(kind).get("__annotations__", {}), field_notes(kind)
            fields = {name: one for name, one in kind.model_fields.items() if name in own and not one.exclude}
            if undescribed := [name for name in fields if not notes.get(name)]:
                sys.exit(f"Give {kind.__name__}.{undescribed[0]} a docstring.")
            rows = [(f"`{name}`", f"`{type_of(field)}`", notes[name]) for name, field in fields.items()]
            links = " and ".join(f"[`{base.__name__}`](#{base.__name__.lower()})" for base in bases)
            yield from (f"## {kind.__name__}", inspect.cleandoc(kind.__doc__ or ""))
            yield f"It has all the fields of {links}." if bases else ""
            yield table(["Field", "Type", "Meaning"], rows) if rows else ""


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for page in (commands, python, results):
        file, text = FOLDER / f"{page.__name__}.md", "\n\n".join(filter(None, [NOTICE, *page()])) + "\n"
        if "--check" not in sys.argv:
            file.write_text(text, encoding="utf-8")
        elif file.read_text(encoding="utf-8") != text:
            sys.exit(f"{file} is out of date. Run python scripts/write_reference.py.")
