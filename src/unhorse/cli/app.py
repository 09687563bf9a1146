"""The `unhorse` command, and its exit status. Only the command that is named gets imported."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

from unhorse.errors import GateError, UnhorseError

COMMANDS = {
    "compare": "Find out whether adversarial training helps on your data.",
    "study": "The same, after tuning every arm with one budget.",
    "study-report": "Draw the report of a study, even a running one.",
    "inspect": "Show what is read from a file.",
    "train": "Train one classifier.",
    "predict": "Label texts with a saved model.",
    "explain": "Show a perturbation as words.",
    "attack": "Find small edits that fool a model.",
    "certify": "Prove that word swaps cannot fool a CNN.",
    "lm": "Train, score and compare language models.",
}


def app_for(arguments: Sequence[str]) -> App:
    named = next((word for word in arguments if word in COMMANDS), None)
    app = App(
        name="unhorse",
        help="Adversarial training for text models, with an honest verdict on whether it helped.\n\n"
        "Example: unhorse compare reviews.csv --out run/",
        help_format="markdown" if named else "plaintext",  # Markdown is slow to import.
        default_parameter=Parameter(negative=()),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, (name, summary) in enumerate(COMMANDS.items()):
        if name == named:
            app.command(
                getattr(import_module(f"unhorse.cli.{name.partition('-')[0]}"), name.replace("-", "_"))
            )
        else:
            app.command(App(name=name, help=summary, sort_key=place))
    return app


def run(arguments: Sequence[str]) -> int:
    try:
        app_for(arguments)(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        return _fail(f"{_complaint(error)} See --help.", 2)
    except GateError as error:
        return _fail(error.with_flags(), 1)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UnhorseError as error:
        return _fail(error.with_flags(), 2)
    except OSError as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        resumes = arguments[0] != "predict" and any(word.partition("=")[0] == "--out" for word in arguments)
        return _fail("Interrupted." + " The same command goes on where it stopped." * resumes, 130)
    return 0


def main() -> None:
    from unhorse.runtime.memory import keep_freed_memory

    keep_freed_memory()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # A pipe on Windows may not take every character.
    sys.exit(run(sys.argv[1:]))


def _complaint(error: CycloptsError) -> str:
    from pydantic import ValidationError

    from unhorse.settings import complaint

    return complaint(error.__cause__) if isinstance(error.__cause__, ValidationError) else str(error)


def _fail(message: str, status: int) -> int:
    from rich.console import Console

    from unhorse.report.terminal import plain

    Console(stderr=True).print(
        plain("unhorse: ", "bold red").append(plain(message, "default not bold")), soft_wrap=True
    )
    return status
