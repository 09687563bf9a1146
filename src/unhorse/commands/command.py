"""The table of commands, and the decorator that gives a command's function each option as an argument."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from inspect import Parameter
from pkgutil import resolve_name
from textwrap import indent
from typing import Any, ParamSpec, TypeVar, cast

from pydantic.fields import FieldInfo

import unhorse  # noqa: F401 (Annotations name its types.)
from unhorse.runtime.provenance import recording_revisions
from unhorse.settings.resolving import resolve
from unhorse.settings.types import Accepts, Options, plain_type

Arguments = ParamSpec("Arguments")
Kind = TypeVar("Kind", bound=Options)
Result = TypeVar("Result")

COMMANDS = {
    "compare": ("commands:CompareOptions", "experiments"),
    "harden": ("commands:HardenOptions", "experiments"),
    "study": ("commands:StudyOptions", "experiments"),
    "study-report": ("commands:StudyReportOptions", "experiments"),
    "verdict": ("verdict:VerdictOptions", "verdict"),
    "inspect": ("commands:InspectOptions", "inspect"),
    "train": ("commands:TrainOptions", "experiments"),
    "predict": ("commands:PredictOptions", "inference"),
    "explain": ("commands:ExplainOptions", "explain"),
    "attack": ("commands:AttackOptions", "attack"),
    "shield": ("shield:ShieldOptions", "shield"),
    "certify": ("commands:CertifyOptions", "certify"),
    "export": ("serving:ExportOptions", "inference"),
    "serve": ("serving:ServeOptions", "serve"),
    "lm train": ("commands:LMTrainOptions", "experiments"),
    "lm score": ("commands:LMScoreOptions", "inference"),
    "lm compare": ("commands:LMCompareOptions", "experiments"),
    "lm study": ("commands:LMStudyOptions", "experiments"),
}
"""Where each command has its options in `unhorse.settings`, and its function in `unhorse.commands`."""


def options_of(command: str) -> type[Options]:
    """Import a command's options. Building those of all commands would slow the start of each."""
    return cast(type[Options], resolve_name(f"unhorse.settings.{COMMANDS[command][0]}"))


def function_name(command: str) -> str:
    return command.replace(" ", "_").replace("-", "_")


def command(
    kind: Callable[Arguments, Kind],
) -> Callable[[Callable[[Kind], Result]], Callable[Arguments, Result]]:
    """Give a function the signature of the constructor of `kind`, for type checkers, editors and `help`."""
    options = cast(type[Kind], kind)
    fields = options.public_fields()
    parameters = [_parameter(name, field) for name, field in fields.items()]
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
                from unhorse.experiments.recipes import by_name  # `inspect` does without torch.

                given = by_name(given)
            resolved = resolve(options, given)
            if "device" not in fields:
                return run(resolved)
            with _computing(getattr(resolved, "model", None), trains=trains):
                return run(resolved)

        function.__name__ = function.__qualname__ = run.__name__
        function.__module__ = run.__module__
        function.__signature__ = signature  # type: ignore[attr-defined]
        function.__annotations__ = {
            **{p.name: p.annotation for p in parameters},
            "return": signature.return_annotation,
        }
        function.__doc__ = f"{inspect.getdoc(run)}\n\nParameters\n----------{documented}"
        return function

    return decorate


def _parameter(name: str, field: FieldInfo) -> Parameter:
    kind = Parameter.POSITIONAL_OR_KEYWORD if field.kw_only is False else Parameter.KEYWORD_ONLY
    default = Parameter.empty if field.is_required() else field.default
    accepted = (mark.type for mark in field.metadata if isinstance(mark, Accepts))
    return Parameter(name, kind, default=default, annotation=next(accepted, plain_type(field)))


@contextmanager
def _computing(model: object, *, trains: bool) -> Iterator[None]:
    """Set torch up for a command. A caller's own `model` stays in the modes that the caller chose for it."""
    import numpy as np  # `--help` does without it.

    is_ours = isinstance(model, str | os.PathLike | None) or hasattr(model, "victim")
    with recording_revisions(), ExitStack() as stack:
        if is_ours:
            stack.enter_context(np.errstate(all="warn", under="ignore"))
        if trains or _has_torch():  # Until torch is imported, nobody can have changed its modes.
            from unhorse.runtime.machine import keeping_random_state, usual_modes

            if trains:
                stack.enter_context(keeping_random_state())
            if is_ours:
                stack.enter_context(usual_modes())
        yield


def torch_threads(*, one: bool) -> AbstractContextManager[None]:
    """Compute without denormals, and perhaps on `one` thread, if any model has brought torch in."""
    if not _has_torch():
        return nullcontext()
    from unhorse.runtime.machine import cpu_settings

    return cpu_settings(threads=not one)


def _has_torch() -> bool:
    return sys.modules.get("torch") is not None
