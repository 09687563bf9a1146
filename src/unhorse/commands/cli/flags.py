"""Makes a command's flags and --help from its options."""

import inspect
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from pydantic.fields import FieldInfo

from unhorse.errors import UnhorseError
from unhorse.settings.resolving import headings_of
from unhorse.settings.types import Flag, Options, as_list, plain_type


def signature_of(kind: type[Options], extra: list[inspect.Parameter]) -> inspect.Signature:
    """Return the signature that cyclopts parses. `extra` has the flags that only the command line takes."""
    parameters, headings = [], headings_of(kind)
    for name, field in kind.public_fields().items():
        flag = next((mark for mark in reversed(field.metadata) if isinstance(mark, Flag)), None)
        if flag is None or flag.type is not None:
            parameters.append(_parameter(name, field, flag or Flag(plain_type(field)), headings.get(name)))
    # Positional arguments come first, and then the flags that must be given.
    return inspect.Signature(sorted([*parameters, *extra], key=lambda p: (p.kind, p.default is not p.empty)))


def own_flag(name: str, kind: Any, default: object, description: str) -> inspect.Parameter:
    annotation = Annotated[kind, Parameter(help=description, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parameter(name: str, field: FieldInfo, flag: Flag, heading: str | None) -> inspect.Parameter:
    kind: Any = Literal[tuple(flag.choices)] if flag.choices else flag.type
    kind = list[kind] if flag.repeats else kind
    positional = field.kw_only is False and not flag.required
    description = field.description
    if flag.repeats and not positional:
        description = f"{description} The flag may be repeated."
    parsing = Parameter(
        name=flag.name,
        help=description,
        group=heading or ("Arguments" if positional else "Parameters"),
        allow_leading_hyphen=flag.hyphen,
        validator=_refuse_options if flag.hyphen and flag.type is Path else None,
        show_default=field.default not in (None, []) and not field.is_required(),
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.POSITIONAL_ONLY if positional else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if field.is_required() or flag.required else field.default,
        annotation=Annotated[kind | None if field.default is None else kind, parsing],
    )


def _refuse_options(kind: object, given: Path | list[Path] | None) -> None:
    """Let a lone hyphen stand for standard input, but take no mistyped flag for a file."""
    for path in as_list(given):
        if str(path).startswith("-") and str(path) != "-":
            raise UnhorseError(f"Unknown option: {path}. See --help.")
