from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

import unhorse
from unhorse.cli.shared import Device, Encoding, Input, Json, Model, TextColumn, emit
from unhorse.report.progress import announce
from unhorse.report.terminal import show_predictions


def predict(
    model: Model,
    data: Input | None = None,
    /,
    *,
    text: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True, json_list=False)] = None,
    out: Path | None = None,
    text_column: TextColumn = None,
    encoding: Encoding = "utf-8",
    device: Device = "auto",
    json: Json = False,
) -> None:
    """Label texts with a saved model.

    Example: `unhorse predict run/adversarial new.csv --out labelled.csv`

    Parameters
    ----------
    data
        A file of texts. It needs no labels.
    text
        A text to label, instead of a file. May be repeated; a model of sentence pairs takes two at a time.
    out
        A new .csv, .tsv or .jsonl file: the rows with all their columns, and the predictions.
    """
    result = unhorse.predict(
        model, data, text=text, out=out, text_column=text_column, encoding=encoding, device=device
    )
    emit(result, show_predictions(result, out), json=json)
    announce((f"Note: {note}" for note in result.notes), visible=not json)  # Apart from the labels.
