"""`unhorse predict`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from unhorse.audit.searches.goals import decisions_of
from unhorse.commands.command import command
from unhorse.commands.results import Predictions
from unhorse.data.reading import Reader, given_texts
from unhorse.errors import UnhorseError, option
from unhorse.files import clear_partials, user_path, writing_atomically
from unhorse.models.certificates.edits import decided, has_radii
from unhorse.models.loading import opened_model
from unhorse.models.neural import NeuralClassifier
from unhorse.models.storage import Classifier
from unhorse.report.exports import PREDICTION_SUFFIXES, predicted_rows
from unhorse.results import CertifiedPrediction, Prediction
from unhorse.settings.commands import PredictOptions
from unhorse.settings.data import reading_options
from unhorse.stats.tasks.task import problem_of
from unhorse.text.texts import is_empty


@command(PredictOptions)
def predict(options: PredictOptions) -> Predictions:
    """Label each row of `data`, or each of `text`, in order. A sentence pair may be given as a tuple.

    A votes model also gives each text's `radius`: the number of word edits that its label provably survives.
    A multi-label model gives `labels` and `probabilities`, and a regression a `value`.
    """
    text = options.text
    if (options.data is None) == (text is None):
        raise UnhorseError("Give either a file of texts or `--text`, and not both.")
    target = None if options.out is None else _new_file(user_path(options.out))
    classifier = opened_model(options.model, options.device)
    notes: list[str] = []
    if text is None:
        parts = Reader(**reading_options(options)).parts(options.data, notes, classifier.text_columns)
    else:
        given: list[Any] = [text] if isinstance(text, str) else list(text)
        if len(classifier.text_columns) == 2 and all(isinstance(part, str) for part in given):
            given = [given[first : first + 2] for first in range(0, len(given), 2)]
        parts = given_texts(given, notes)
    predictions: list[Prediction] = []
    blank, cut = True, 0
    with ExitStack() as stack:
        file = None if target is None else stack.enter_context(writing_atomically(target))
        for table, texts in parts:
            found = _predictions(classifier, texts)
            if file is not None and target is not None:
                file.write(
                    predicted_rows(target.suffix.lower(), table, found, header=not predictions).encode()
                )
            predictions += found
            blank, cut = blank and all(map(is_empty, texts)), cut + _cut(classifier, texts)
        if blank:
            raise UnhorseError("Every text is empty. Give some words, or check `--text-column`.")
        if target is not None:
            _new_file(target)  # Another run may have written it meanwhile.
    return Predictions(predictions=predictions, notes=notes + cut_notes(classifier, cut))


def _predictions(model: Classifier, texts: list[str]) -> list[Prediction]:
    if has_radii(model):
        found = decided(model, texts)
        return [
            CertifiedPrediction(label=model.classes[number], probability=row[number], radius=radius)
            for row, number, radius in zip(
                found.probabilities, found.classes, found.radii.tolist(), strict=True
            )
        ]
    probabilities, problem = model.probabilities(texts), problem_of(model)
    if not problem.exclusive:
        return [problem.prediction(row, model.classes) for row in probabilities]
    return [
        Prediction(label=model.classes[number], probability=row[number])
        for row, number in zip(probabilities, decisions_of(model, probabilities), strict=True)
    ]


def cut_notes(model: Classifier, cut: int) -> list[str]:
    if not cut or not isinstance(model, NeuralClassifier):
        return []
    return [
        f"Texts of which the model read only the first {model.max_length:,} {model.tokenizer.unit}: {cut:,}."
    ]


def _cut(model: Classifier, texts: list[str]) -> int:
    if not isinstance(model, NeuralClassifier):
        return 0
    # A text has few more tokens than bytes, so short ones need no second tokenising.
    long = [text for text in texts if len(text.encode()) + 8 > model.max_length]
    return model.tokenizer.longer_than(long, model.max_length) if long else 0


def _new_file(path: Path) -> Path:
    clear_partials(path.parent, PREDICTION_SUFFIXES)
    if path.exists():
        raise UnhorseError(f"{option('out', path)} exists already. Name a new file.")
    if path.suffix.lower() not in PREDICTION_SUFFIXES:
        raise UnhorseError(f"{option('out', path)} must end in .csv, .tsv or .jsonl.")
    return path
