"""The `predictions.json` of a run's folder."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import ValidationError

from unhorse.errors import UnhorseError, unreadable
from unhorse.files import read_versioned, write_atomically
from unhorse.notes import Note
from unhorse.settings.verdict import ScoringOptions
from unhorse.stats.catalogue import NAMED, metric_named
from unhorse.stats.metrics import UNDER_ATTACK
from unhorse.stats.predictions.arrays import Column, column_of
from unhorse.stats.predictions.evidence import Evidence, Truth
from unhorse.stats.predictions.results import SavedPredictions, SavedRun

PREDICTIONS = "predictions.json"
_FORMAT = 1
_HARDENED = "model"
_OPENING = b'{"format":'


def save_predictions(saved: SavedPredictions, folder: Path) -> None:
    write_atomically(folder / PREDICTIONS, json.dumps(saved.model_dump(exclude_none=True)))


def is_stored(path: Path) -> bool:
    """Say whether this is a run's folder or its predictions, and not a table of the user's."""
    if path.is_dir():
        return any((path / name).exists() for name in (PREDICTIONS, "run.json", "result.json"))
    if path.suffix != ".json" or not path.is_file():
        return False
    with path.open("rb") as file:
        return b"".join(file.read(80).split()).startswith(_OPENING)


def load_predictions(path: Path) -> SavedPredictions:
    if not (file := path / PREDICTIONS if path.is_dir() else path).exists():
        raise UnhorseError(
            f"{path} has no {PREDICTIONS}. A comparison or study of classifiers writes it when it ends, but "
            "those of release 0.1 did not. Finish the run, or repeat it in a new folder."
        )
    try:
        return SavedPredictions.model_validate(read_versioned(file, _FORMAT))
    except ValidationError as error:
        raise unreadable(file) from error


def evidence_in(path: Path, options: ScoringOptions) -> tuple[Evidence, ScoringOptions]:
    """Return the evidence of a stored run, and the options with the run's own filled in."""
    saved = load_predictions(path)
    if options.metric is None and saved.metric not in (*NAMED, UNDER_ATTACK.name):
        raise UnhorseError(
            "This run was scored by a function of your own. Give it, or a name, as `--metric`."
        )
    metric = options.metric or (saved.metric if saved.metric in NAMED else "accuracy")
    named = metric_named(metric) if isinstance(metric, str) else None
    is_own_metric = named is not None and named.name == saved.metric
    # Only `compare_function` stores no texts, and its predictions may themselves be scores.
    unscored = [arm for arm, runs in saved.arms.items() if any(run.probabilities is None for run in runs)]
    if named and named.reads == "scores" and unscored and saved.texts is not None:
        raise UnhorseError(
            f"This run stored no scores for the arm {unscored[0]!r}, and so has no {named.label}. "
            "Give `--metric accuracy` or `--metric macro-f1`."
        )
    before = _before_hardening(path)
    is_hardening = before in saved.arms and _HARDENED in saved.arms
    notes: list[Note] = []
    if is_hardening or (options.metric is None and saved.metric == UNDER_ATTACK.name):
        sentence = "These predictions are of clean texts. This run's own verdict is on texts under attack."
        notes.append(Note("clean_texts_only", sentence))
    if saved.search and not is_own_metric:
        sentence = (
            "In another metric than the study's own, the interval does not cover the luck of its search."
        )
        notes.append(Note("search_not_covered", sentence))

    own = {
        "metric": metric,
        "classes": saved.classes,
        "positive": saved.positive if is_own_metric else None,
        "false_alarms": saved.false_alarms if named is NAMED["recall"] else None,
        "groups": saved.groups,
        "folds": saved.folds,
    }
    options = options.model_copy(update={key: own[key] for key in own if getattr(options, key) is None})
    labels = replace(column_of("the labels", saved.labels), header=saved.columns)
    truth = Truth.of(labels, options.groups, options.folds)
    arms = {arm: [_column(arm, run, truth) for run in runs] for arm, runs in saved.arms.items()}
    if is_hardening:
        return Evidence(truth, arms, notes, candidate=_HARDENED, baseline=before), options
    return Evidence(truth, arms, notes, saved.search if is_own_metric else {}), options


def _column(arm: str, run: SavedRun, truth: Truth) -> Column:
    name = f"seed {run.seed} of the arm {arm!r}"
    scores = truth.run(name, run.probabilities) if run.probabilities else None
    return replace(truth.run(name, run.predictions), header=run.columns, probabilities=scores)


def _before_hardening(path: Path) -> str | None:
    """Return the arm that `harden` measured its model against, if these predictions are from `harden`."""
    result = (path if path.is_dir() else path.parent) / "result.json"
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(result.read_bytes())["before"])
    return None
