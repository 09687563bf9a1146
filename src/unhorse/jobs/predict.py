"""`unhorse predict`."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from unhorse.data.examples import Pair, Text, is_empty
from unhorse.data.reading import Names, Reader, typed
from unhorse.data.tables import Source
from unhorse.errors import UnhorseError
from unhorse.files import user_path, write_atomically
from unhorse.models.loading import load
from unhorse.models.storage import Classifier
from unhorse.report.exports import delimited
from unhorse.results import Prediction, Predictions

_DELIMITERS = {".csv": ",", ".tsv": "\t"}


def predict(
    model: str | os.PathLike[str] | Classifier,
    data: Source | None = None,
    *,
    text: str | Sequence[Text] | None = None,
    out: str | os.PathLike[str] | None = None,
    text_column: Names = None,
    encoding: str = "utf-8",
    device: str = "auto",
) -> Predictions:
    """Label each row of `data`, or `text`, in order. `out` names a new .csv, .tsv or .jsonl file.

    For a model of sentence pairs, `text` is a list of tuples, or of texts that are then taken two by two.
    """
    if (data is None) == (text is None):
        raise UnhorseError("Give either a file of texts or --text, and not both.")
    target = None if out is None else _new_file(user_path(out))
    classifier = load(model, device=device) if isinstance(model, str | os.PathLike) else model
    if text is None:
        texts, notes = Reader(text_column, encoding=encoding).texts(data, classifier.text_columns)
    else:
        given: list[Any] = [text] if isinstance(text, str) else list(text)
        if len(classifier.text_columns) == 2 and all(isinstance(one, str) for one in given):
            given = [given[first : first + 2] for first in range(0, len(given), 2)]
        texts, notes = typed(given)
    if all(map(is_empty, texts)):
        raise UnhorseError("Every text is empty. Give some words, or check --text-column.")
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
    rows: list[dict[str, Any]] = [
        ({"text": text.first, "second_text": text.second} if isinstance(text, Pair) else {"text": text})
        | prediction.model_dump()
        for text, prediction in zip(texts, predictions, strict=True)
    ]
    if suffix == ".jsonl":
        return "".join(json.dumps(row) + "\n" for row in rows)
    return delimited(list(rows[0]), (row.values() for row in rows), _DELIMITERS[suffix])
