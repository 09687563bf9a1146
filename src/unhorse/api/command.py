"""Makes a function of a command's options into one that takes each option as an argument."""

import inspect
from collections.abc import Callable
from textwrap import indent
from typing import Any, ParamSpec, TypeVar, cast

import unhorse  # noqa: F401 (Annotations name its types.)
from unhorse.settings.resolving import resolve
from unhorse.settings.types import Accepts, Options, plain_type

Arguments = ParamSpec("Arguments")
Kind = TypeVar("Kind", bound=Options)
Result = TypeVar("Result")


def command(
    kind: Callable[Arguments, Kind],
) -> Callable[[Callable[[Kind], Result]], Callable[Arguments, Result]]:
    """Give a function the signature of the constructor of `kind`, for type checkers, editors and `help`."""
    options = cast(type[Kind], kind)
    fields = options.public_fields()
    parameters = [
        inspect.Parameter(
            name,
            inspect.Parameter.POSITIONAL_OR_KEYWORD
            if field.kw_only is False
            else inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if field.is_required() else field.default,
            annotation=next(
                (mark.type for mark in field.metadata if isinstance(mark, Accepts)), plain_type(field)
            ),
        )
        for name, field in fields.items()
    ]
    documented = "".join(
        f"\n{name}\n{indent(field.description or '', '    ')}" for name, field in fields.items()
    )

    def decorate(run: Callable[[Kind], Result]) -> Callable[Arguments, Result]:
        signature = inspect.signature(run).replace(parameters=parameters)

        def function(*positional: Any, **keywords: Any) -> Result:
            # An unknown keyword is left to the resolver, which suggests the right one.
            unknown = {name: keywords.pop(name) for name in keywords.keys() - fields.keys()}
            given = signature.bind(*positional, **keywords).arguments | unknown
            if "own_objectives" in options.model_fields:
                from unhorse.tasks.objectives import by_name  # It needs torch, which `inspect` does without.

                given = by_name(given)
            return run(resolve(options, given))

        function.__name__ = function.__qualname__ = run.__name__
        function.__module__, function.__signature__ = run.__module__, signature  # type: ignore[attr-defined]
        function.__annotations__ = {
            **{p.name: p.annotation for p in parameters},
            "return": signature.return_annotation,
        }
        function.__doc__ = f"{inspect.getdoc(run)}\n\nParameters\n----------{documented}"
        return function

    return decorate
