"""The commands that put a trained model to use: `predict`, `export` and `lm score`."""

import math
import os
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from importlib.util import find_spec
from inspect import isroutine
from pathlib import Path
from typing import Any

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import decisions_of
from unhorse.audit.searches.victim import VictimError
from unhorse.commands.command import command
from unhorse.commands.results import ExplainedPrediction, Predictions, traffic_in
from unhorse.data.corpora import lines_of, name_of
from unhorse.data.reading import Reader, given_texts
from unhorse.errors import UnhorseError, needs, option
from unhorse.experiments.results.language import LMScore
from unhorse.files import clear_partials, user_path, writing_atomically
from unhorse.models.export.results import Export
from unhorse.models.opening import load, open_model
from unhorse.notes import Note
from unhorse.report.exports import PREDICTION_SUFFIXES, predicted_rows
from unhorse.results import CertifiedPrediction, Prediction
from unhorse.runtime.folder import refuse_taken
from unhorse.settings.commands import LMScoreOptions, PredictOptions
from unhorse.settings.data import reading_options
from unhorse.settings.serving import ExportOptions
from unhorse.stats.tasks.task import task_of
from unhorse.text.texts import Columns, is_empty

_LARGEST_LOSS = 700  # Its exponential is about the largest float.


@command(PredictOptions)
def predict(options: PredictOptions) -> Predictions:
    """Label each row of `data`, or each of `text`, in order. A sentence pair may be given as a tuple.

    A votes model also gives each text's `radius`: the number of word edits that its label provably survives.
    A multi-label model gives `labels` and `probabilities`, and a regression a `value`. With `explain`, a
    shield gives its reasons for each text, and `traffic` counts the disguises.
    """
    if (options.data is None) == (options.text is None):
        raise UnhorseError("Give either a file of texts or `--text`, and not both.")
    out = None if options.out is None else _new_file(user_path(options.out))
    model: Any = options.model
    if isinstance(model, str | os.PathLike):
        model = load(model, device=options.device, model=options.behind)
    if options.explain and not hasattr(model, "explain"):
        raise UnhorseError(
            "`--explain` is for a shield. Make one with unhorse shield, or try unhorse explain."
        )
    notes: list[Note] = []
    predictions: list[Prediction] = []
    are_all_empty = True
    truncated = 0
    with nullcontext() if out is None else writing_atomically(out) as file:
        for table, texts in _batches(options, model.text_columns, notes):
            found = _predictions(model, texts, explained=options.explain)
            if file is not None and out is not None:
                file.write(predicted_rows(out.suffix.lower(), table, found, header=not predictions).encode())
            predictions += found
            are_all_empty = are_all_empty and all(map(is_empty, texts))
            if hasattr(model, "truncated"):
                truncated += model.truncated(texts)
        if are_all_empty:
            raise UnhorseError("Every text is empty. Give some words, or check `--text-column`.")
        if out is not None:
            _new_file(out)  # Another run may have written it meanwhile.
    if truncated:
        notes += model.truncation_notes(truncated)
    return Predictions(
        predictions=predictions, notes=notes, traffic=traffic_in(predictions) if options.explain else None
    )


def _batches(options: PredictOptions, columns: Columns, notes: list[Note]) -> Iterator[tuple[Any, list[str]]]:
    """Yield some rows at a time, with their texts. For a model of pairs, each two strings are one."""
    if options.text is None:
        return Reader(**reading_options(options)).parts(options.data, notes, columns)
    given: list[Any] = [options.text] if isinstance(options.text, str) else list(options.text)
    if len(columns) == 2 and all(isinstance(part, str) for part in given):
        given = [given[first : first + 2] for first in range(0, len(given), 2)]
    return given_texts(given, notes)


def _predictions(model: Any, texts: list[str], *, explained: bool) -> list[Prediction]:
    if getattr(model, "certified_against", None) == "edits":
        return [
            CertifiedPrediction(label=model.classes[decision], probability=row[decision], radius=radius)
            for row, decision, radius in zip(*model.certify(texts), strict=True)
        ]
    try:
        if not explained:
            return _decided(model, model.probabilities(texts))
        reasons = model.explain(texts)
    except VictimError as error:
        raise UnhorseError(f"The model behind the shield failed ({error}).") from error
    shielded = _decided(model, np.array([one.probabilities for one in reasons]))
    bare = _decided(model, np.array([one.bare_probabilities for one in reasons]))
    return [
        ExplainedPrediction.of(
            own, why, only_shield=own.label != alone.label and alone.label == (model.target or alone.label)
        )
        for own, alone, why in zip(shielded, bare, reasons, strict=True)
    ]


def _decided(model: Any, outputs: Floats) -> list[Prediction]:
    task = task_of(model)
    if not task.exclusive:
        return [task.prediction(row, model.classes) for row in outputs]
    return [
        Prediction(label=model.classes[decision], probability=row[decision])
        for row, decision in zip(outputs, decisions_of(model, outputs), strict=True)
    ]


def _new_file(path: Path) -> Path:
    clear_partials(path.parent, PREDICTION_SUFFIXES)
    if path.exists():
        raise UnhorseError(f"{option('out', path)} exists already. Name a new file.")
    if path.suffix.lower() not in PREDICTION_SUFFIXES:
        raise UnhorseError(f"{option('out', path)} must end in .csv, .tsv or .jsonl.")
    return path


@command(ExportOptions)
def export(options: ExportOptions) -> Export:
    """Write `model` to `out` as ONNX, to be served with only onnxruntime and tokenizers.

    A shield stays in front of its model, and `load` or `serve` then opens the export, without torch.
    The folder appears only after its files have given the original's probabilities on a set of test texts.
    """
    if not all(map(find_spec, ("onnx", "onnxruntime"))):
        raise UnhorseError(f"To export a model, {needs('export')}")
    from unhorse.models.export.folder import may_be_the_same
    from unhorse.models.export.writing import write_export

    model = options.model
    out = user_path(options.out)
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else f"this {type(model).__name__}"
    if isroutine(model) or (":" in user_path(name).name and not os.path.exists(name)):  # noqa: PTH110
        raise UnhorseError(f"Cannot export {name}: it is a function. Name the folder of a saved model.")
    refuse_taken(out, partial(may_be_the_same, out))
    opened = open_model(model, "cpu")
    notes: list[Note] = []
    texts: list[str] = []
    if options.data is not None:
        columns = getattr(opened, "text_columns", [])
        texts, notes = Reader(**reading_options(options)).unlabelled(options.data, columns)
        if not texts:
            raise UnhorseError("Every text of `--data` is empty. Check `--text-column`.")
    result = write_export(opened, name, out, options, texts)
    return result.model_copy(update={"notes": [*notes, *result.notes]})


@command(LMScoreOptions)
def lm_score(options: LMScoreOptions) -> LMScore:
    """Measure the perplexity on `corpus` of what `lm_train` wrote, or of a Hugging Face causal model."""
    from unhorse.models.loading import load_language_model  # A shield's predictions need no torch.

    notes: list[Note] = []
    lines = lines_of(options.corpus, Reader(**reading_options(options)), notes)
    model = load_language_model(options.model, device=options.device)
    found = model.measure(name_of(options.corpus), lines, notes)
    return LMScore(
        perplexity=math.exp(found.loss / found.tokens),
        word_perplexity=math.exp(min(_LARGEST_LOSS, found.loss / found.words)),
        tokens=found.tokens,
        lines=found.lines,
        unknown=found.unknown,
        notes=notes,
    )
