"""The `unhorse` command and its exit status. Only the command that is run gets imported."""

import gc
import inspect
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from json import dumps, loads
from typing import Any

from cyclopts import App, CycloptsError, Parameter
from rich.console import Console

import unhorse
from unhorse.commands.cli.flags import own_flag, signature_of
from unhorse.commands.cli.streams import prepared
from unhorse.commands.command import COMMANDS, function_name, options_of
from unhorse.errors import GateError, UnhorseError
from unhorse.report.plain import plain
from unhorse.runtime.failures import device_failure, is_device_failure
from unhorse.runtime.memory import keep_freed_memory

_HELP = {
    "unhorse": "Adversarial training for text models, with an honest verdict on whether it helped.\n\n"
    "Example: unhorse compare reviews.csv --out run/",
    "lm": "Train, score and compare language models.\n\nExample: unhorse lm train corpus.txt --out lm/",
}
JSON = own_flag("json", bool, False, "Print the result as JSON, alone on standard output.")


def build_app(arguments: Sequence[str] = ()) -> App:
    """Build the parser of the command that the arguments begin with or, if they name none, of all."""
    named = [command for command in COMMANDS if command.split()[0] in arguments[:1]]
    app = App(
        name="unhorse",
        help=_HELP["unhorse"],
        help_format="plaintext",  # Markdown is slow to import.
        default_parameter=Parameter(negative=()),
    )
    for place, command in enumerate(named or COMMANDS):
        family, _, name = command.rpartition(" ")
        if family and family not in app:
            app.command(App(name=family, help=_HELP[family], sort_key=place))
        (app[family] if family else app).command(_function_for(command), name=name, sort_key=place)
    return app


def _function_for(command: str) -> Callable[..., None]:
    kind = options_of(command)

    def function(*positional: Any, json: bool = False, **given: Any) -> None:
        from unhorse.report.terminal import print_result

        given |= dict(zip(kind.public_fields(), positional, strict=False))
        with redirect_stdout(sys.stderr):  # The user's own model may print.
            result = getattr(unhorse, function_name(command))(**given)
        if json:
            print(dumps(loads(result.model_dump_json()), indent=2), flush=True)  # This escapes all but ASCII.
        else:
            print_result(result, given.get("out") or given.get("folder"))
        if failures := getattr(result, "failures", None):
            raise GateError(" ".join(failures))

    function.__doc__ = inspect.getdoc(kind)
    function.__signature__ = signature = signature_of(kind, [JSON])  # type: ignore[attr-defined]
    function.__annotations__ = {name: one.annotation for name, one in signature.parameters.items()}
    return function


def run(arguments: Sequence[str]) -> int:
    try:
        # Calling the app would leave exits and interrupts to cyclopts, whose releases differ in them.
        command, given, _ = build_app(arguments).parse_args(arguments, print_error=False, exit_on_error=False)
        command(*given.args, **given.kwargs)
    except CycloptsError as error:
        return _fail(f"{error} See --help.", 2)
    except UnhorseError as error:
        return _fail(error.with_flags(), 1 if isinstance(error, GateError) else 2)
    except RuntimeError as error:
        if not is_device_failure(error):
            raise
        return _fail(device_failure(error).with_flags(), 2)
    except OSError as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        has_out = any(word.partition("=")[0] == "--out" for word in arguments)
        resumes = has_out and arguments[0] not in ("predict", "export", "certify")
        return _fail(
            "Interrupted. The same command goes on where it stopped." if resumes else "Interrupted.", 130
        )
    return 0


def main() -> None:
    keep_freed_memory()
    sys.stdout, sys.stderr = prepared(sys.stdout), prepared(sys.stderr)
    try:
        status = run(sys.argv[1:])
    except (Exception, SystemExit):  # Python's own status for a crash is that of a failed gate.
        traceback.print_exc()
        status = 3
    gc.freeze()  # Python would otherwise spend a second on collecting garbage as it exits.
    sys.exit(status)


def _fail(message: str, status: int) -> int:
    line = plain("unhorse: ", "bold red").append(plain(message, "default not bold"))
    Console(stderr=True).print(line, soft_wrap=True)
    return status
