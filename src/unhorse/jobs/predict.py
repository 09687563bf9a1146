"""`unhorse predict`."""

import csv
import io
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from unhorse.data.examples import bare
from unhorse.data.reading import Reader
from unhorse.data.tables import Source
from unhorse.errors import UnhorseError
from unhorse.files import user_path, write_atomically
from unhorse.models.loading import load
from unhorse.models.storage import Classifier
from unhorse.results import Prediction, Predictions

_DELIMITERS = {".csv": ",", ".tsv": "\t"}
_COLUMNS = ("text", "label", "probability")


def predict(
    model: str | os.PathLike[str] | Classifier,
    data: Source | None = None,
    *,
    text: str | Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
    device: str = "auto",
) -> Predictions:
    """Label each row of `data`, or `text`, in order. `out` names a new .csv, .tsv or .jsonl file."""
    if (data is None) == (text is None):
        raise UnhorseError("Give either a file of texts or --text, and not both.")
    target = None if out is None else _new_file(user_path(out))
    if text is not None:
        data, text_column = [text] if isinstance(text, str) else list(text), None
    texts, notes = Reader(text_column, encoding=encoding).texts(data)
    if not any(map(bare, texts)):
        raise UnhorseError("Every text is empty. Give some words, or check --text-column.")
    classifier = load(model, device=device) if isinstance(model, str | os.PathLike) else model
    predictions = [
        Prediction(label=classifier.classes[row.argmax()], probability=row.max())
        for row in classifier.probabilities(texts)
    ]
    if target is not None:
        write_atomically(target, _as_file(target.suffix.lower(), texts, predictions))
    return Predictions(predictions=predictions, notes=notes)


def _new_file(path: Path) -> Path:
    if path.exists():
        raise UnhorseError(f"--out {path} exists already. Name a new file.")
    if path.suffix.lower() not in (*_DELIMITERS, ".jsonl"):
        raise UnhorseError(f"--out {path} must end in .csv, .tsv or .jsonl.")
    return path


def _as_file(suffix: str, texts: list[str], predictions: list[Prediction]) -> str:
    rows = [(text, p.label, p.probability) for text, p in zip(texts, predictions, strict=True)]
    if suffix == ".jsonl":
        return "".join(json.dumps(dict(zip(_COLUMNS, row, strict=True))) + "\n" for row in rows)
    file = io.StringIO()
    writer = csv.writer(file, delimiter=_DELIMITERS[suffix])
    writer.writerows([_COLUMNS, *((_inert(text), _inert(label), p) for text, label, p in rows)])
    return file.getvalue()


def _inert(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula. Plain numbers need none."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(r"[+-]\d+(\.\d+)?", cell)
    return "'" + cell if formula else cell
