"""The `unhorse` command, and its exit status."""

import io
import os
import sys
from collections.abc import Sequence

import pydantic
from cyclopts import App, CycloptsError, Parameter
from rich.console import Console

from unhorse.cli.attack import attack
from unhorse.cli.certify import certify
from unhorse.cli.compare import compare
from unhorse.cli.explain import explain
from unhorse.cli.inspect import inspect
from unhorse.cli.lm import lm
from unhorse.cli.predict import predict
from unhorse.cli.shared import GateError
from unhorse.cli.study import study, study_report
from unhorse.cli.train import train
from unhorse.errors import UnhorseError
from unhorse.memory import keep_freed_memory
from unhorse.report.terminal import plain
from unhorse.settings import complaint

app = App(
    name="unhorse",
    help="Adversarial training for text models, with an honest verdict on whether it helped.\n\n"
    "Example: `unhorse compare reviews.csv --out run/`",
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
app.command(compare, sort_key=0)
app.command(inspect, sort_key=1)
app.command(train, sort_key=2)
app.command(predict, sort_key=3)
app.command(explain, sort_key=4)
app.command(attack, sort_key=5)
app.command(certify, sort_key=6)
app.command(study, sort_key=7)
app.command(study_report, sort_key=8)
app.command(lm)


def run(arguments: Sequence[str]) -> int:
    try:
        app(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        cause = error.__cause__
        message = complaint(cause) if isinstance(cause, pydantic.ValidationError) else str(error)
        return _fail(f"{message} See --help.", 2)
    except GateError as error:
        return _fail(str(error), 1)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (UnhorseError, OSError) as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return _fail("Interrupted. The same command goes on where it stopped.", 130)
    return 0


def main() -> None:
    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A pipe on Windows may not take every character.
    sys.exit(run(sys.argv[1:]))


def _fail(message: str, status: int) -> int:
    Console(stderr=True).print(
        plain("unhorse: ", "bold red").append(plain(message, "default not bold")), soft_wrap=True
    )
    return status
