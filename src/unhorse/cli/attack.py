import sys
from contextlib import redirect_stdout
from typing import Annotated

from cyclopts import Parameter

import unhorse
from unhorse.audit_settings import AuditSettings
from unhorse.cli.shared import (
    Data,
    Device,
    Encoding,
    Json,
    LabelColumn,
    LabelMap,
    Out,
    TextColumn,
    emit,
    typed,
)
from unhorse.errors import GateError, UnhorseError
from unhorse.report.summary import gate_failure
from unhorse.report.terminal import show_audit


def attack(
    model: str,
    data: Data,
    /,
    *,
    out: Out,
    fail_under: float | None = None,
    label_map: LabelMap = None,
    text_column: TextColumn = None,
    label_column: LabelColumn = None,
    encoding: Encoding = "utf-8",
    device: Device = "auto",
    json: Json = False,
    settings: Annotated[AuditSettings | None, Parameter(name="*", group="Attack settings")] = None,
) -> None:
    """Find small edits that fool a model: accuracy under attack, the examples and a report.

    Example: `unhorse attack run/vanilla test.csv --out audit/ --limit 200`

    Parameters
    ----------
    model
        What train wrote, an arm of compare, a Hugging Face classifier, or module:function.
    fail_under
        Exit with status 1 if accuracy under attack is below this fraction.
    """
    if fail_under is not None and not 0 <= fail_under <= 1:
        raise UnhorseError(f"--fail-under is a fraction, such as 0.6, and cannot be {fail_under:g}.")
    with redirect_stdout(sys.stderr):  # The user's function may print.
        result = unhorse.attack(
            model,
            data,
            out,
            label_map=label_map,
            text_column=text_column,
            label_column=label_column,
            encoding=encoding,
            device=device,
            **typed(settings),
        )
    emit(result, show_audit(result, out), json=json)
    if fail_under is not None and (failure := gate_failure(result, fail_under)):
        raise GateError(failure)
