"""Makes a function of a command's options into one that takes each option as an argument."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from textwrap import indent
from typing import Any, ParamSpec, TypeVar, cast

import unhorse  # noqa: F401 (Annotations name its types.)
from unhorse.runtime.provenance import recording_revisions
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
            if trains := "own_objectives" in options.model_fields:
                from unhorse.experiments.objectives import by_name  # `inspect` does without torch.

                given = by_name(given)
            resolved = resolve(options, given)
            if "device" not in fields:
                return run(resolved)
            with _computing(getattr(resolved, "model", None), trains=trains):
                return run(resolved)

        function.__name__ = function.__qualname__ = run.__name__
        function.__module__, function.__signature__ = run.__module__, signature  # type: ignore[attr-defined]
        function.__annotations__ = {
            **{p.name: p.annotation for p in parameters},
            "return": signature.return_annotation,
        }
        function.__doc__ = f"{inspect.getdoc(run)}\n\nParameters\n----------{documented}"
        return function

    return decorate


@contextmanager
def _computing(model: object, *, trains: bool) -> Iterator[None]:
    """Set torch up for a command. A caller's own `model` stays in the modes that the caller chose for it."""
    from unhorse.models.neural import NeuralClassifier
    from unhorse.runtime.machine import keeping_random_state, usual_modes

    with ExitStack() as stack:
        stack.enter_context(recording_revisions())
        if trains:
            stack.enter_context(keeping_random_state())
        if isinstance(model, str | os.PathLike | NeuralClassifier | None):
            stack.enter_context(usual_modes())
        yield
