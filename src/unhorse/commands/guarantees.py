"""`unhorse certify --edits` and `unhorse certify --threat padding`."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unhorse.audit.classes import label_mapping
from unhorse.audit.rows import LabelledText, groups_among, sampled
from unhorse.audit.searches.goals import Goal, harm
from unhorse.audit.threshold import check_enough, checked_threshold, sample_size
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reading
from unhorse.errors import UnhorseError
from unhorse.files import user_path
from unhorse.models.certificates.any_words import attack_with_any_words
from unhorse.models.certificates.edits import decided
from unhorse.models.certificates.padding import false_alarms_by_length, stays_caught
from unhorse.models.certificates.report import summarise_edits, summarise_padding
from unhorse.models.certificates.results import AfterEdits, EditCertification, Guarantee, PaddingCertification
from unhorse.models.neural import NeuralClassifier
from unhorse.models.training_rows import training_row_notes
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.results import Interval
from unhorse.runtime.folder import claiming, refuse_taken, stored_command, write_result
from unhorse.runtime.provenance import command_for, versions
from unhorse.settings.commands import CertifyOptions
from unhorse.settings.data import reading_options
from unhorse.stats.intervals import accuracy_interval
from unhorse.stats.trivial import is_constant, majority_score, triviality

_TEXTS_AT_ONCE = 2000
_USUAL_EDITS, _MOST_ATTACKED = 10, 30
_ASKED = {"edits", "threat", "target", "threshold", "false_alarms", "limit", "seed"}


def certify_edits(
    options: CertifyOptions, model: NeuralClassifier, reading: Reading, every: Sequence[LabelledText]
) -> EditCertification:
    assert options.edits is not None
    rows = sampled(every, options.limit, options.seed)
    labels, most = (
        np.array([row.label for row in rows]),
        min(max(options.edits, _USUAL_EDITS), _MOST_ATTACKED),
    )
    classes, radii, holds_to = (np.zeros(len(rows), np.int64) for _ in range(3))
    for part in _in_parts(len(rows), options.progress):
        texts = [row.text for row in rows[part]]
        found = decided(model, texts)
        classes[part], radii[part] = found.classes, np.where(found.classes == labels[part], found.radii, -1)
        if options.out is not None:
            holds_to[part] = _attacked(model, texts, labels[part], radii[part] >= 0, most)
    stopped = [f"The attack stopped at {most} edits."] if options.out and options.edits > most else []
    middle = int(np.sort(radii)[len(radii) // 2])
    result = EditCertification(
        **_figures(options, reading, rows, radii >= 0, radii >= options.edits),
        edits=options.edits,
        threshold=model.threshold,
        median_radius=middle if middle >= 0 else None,
        by_edits=[
            AfterEdits(
                edits=edits,
                certified_accuracy=(radii >= edits).mean(),
                attacked_accuracy=None if options.out is None else (holds_to >= min(edits, most)).mean(),
            )
            for edits in sorted({*range(most + 1), options.edits})
        ],
        majority_accuracy=majority_score(labels),
        trivial=triviality(labels, classes),
        notes=reading.notes
        + training_row_notes(model, reading.examples, (row.text for row in rows))
        + stopped,
    )
    return result.model_copy(update={"summary": summarise_edits(result)})


def _attacked(
    model: NeuralClassifier, texts: list[str], labels: NDArray[np.int64], right: NDArray[np.bool_], most: int
) -> NDArray[np.int64]:
    """Return through how many edits each text held, which is -1 if it was wrong from the start."""
    rows, holds_to = np.flatnonzero(right), np.full(len(texts), -1)
    examples = attack_with_any_words(model, [texts[row] for row in rows], labels[rows], most)
    holds_to[rows] = [example[0] - 1 if example else most for example in examples]
    return holds_to


def certify_padding(
    options: CertifyOptions,
    model: NeuralClassifier,
    reading: Reading,
    every: Sequence[LabelledText],
    target: int,
) -> PaddingCertification:
    name, rate = model.classes[target], options.false_alarms
    rows = sampled([row for row in every if row.label != target], options.limit, options.seed)
    harmless = sampled([row for row in every if row.label == target], sample_size(rate), options.seed)
    if not rows:
        raise UnhorseError(f"Every row is {name!r}, so there is nothing to catch. Add rows of another class.")
    if rate is not None:
        check_enough(len(harmless), rate, name)
    texts = [row.text for row in (*rows, *harmless)]
    scored = np.concatenate(
        [model.probabilities(texts[part]) for part in _in_parts(len(texts), options.progress)]
    )
    threshold = options.threshold or model.threshold
    if rate is not None:
        threshold = checked_threshold(harm(scored[len(rows) :], target), rate, name)
    goal = Goal(0, target, threshold)
    flagged = goal.decisions(scored) != target
    caught, alarms = np.split(flagged, [len(rows)])
    interval = _share(alarms, harmless) if harmless else None
    prices = false_alarms_by_length(model, texts[len(rows) :], alarms, goal, options.seed) if harmless else ()
    is_trivial = harmless and is_constant(
        (np.arange(len(texts)) < len(rows)).astype(int), flagged.astype(int)
    )
    result = PaddingCertification(
        **_figures(options, reading, rows, caught, stays_caught(scored[: len(rows)], goal)),
        target=name,
        threshold=threshold,
        false_alarms=interval.mean if interval else None,
        false_alarms_interval=interval,
        by_length=list(prices),
        trivial="constant" if is_trivial else None,
        notes=reading.notes + training_row_notes(model, reading.examples, texts),
    )
    return result.model_copy(update={"summary": summarise_padding(result)})


def _in_parts(count: int, visible: bool) -> Iterator[slice]:
    with Progress(visible=visible) as progress:
        progress.expect({"texts": 1.0}, count, count, unit="text")
        for first in range(0, count, _TEXTS_AT_ONCE):
            progress.advance("texts", first)
            yield slice(first, first + _TEXTS_AT_ONCE)


def _share(marks: ArrayLike, rows: Sequence[LabelledText]) -> Interval:
    return accuracy_interval(np.array([marks], float), groups_among(rows))


def _figures(
    options: CertifyOptions,
    reading: Reading,
    rows: Sequence[LabelledText],
    right: NDArray[np.bool_],
    proved: NDArray[np.bool_],
) -> dict[str, Any]:
    """Return the fields that both results have."""
    clean, certified = _share(right, rows), _share(proved, rows)
    return {
        "clean_accuracy": clean.mean,
        "certified_accuracy": certified.mean,
        "clean_interval": clean,
        "certified_interval": certified,
        "rows": len(rows),
        "certified_rows": [row.number for row, holds in zip(rows, proved, strict=True) if holds],
        "model": str(as_path(options.model) or "the model"),
        "data": reading.name,
        "command": _command(options),
        "versions": versions(transformers=False),
    }


def _command(options: CertifyOptions) -> str:
    paths = {name: as_path(getattr(options, name)) for name in ("model", "data")}
    arguments = {
        **{name: ... if path is None else str(path) for name, path in paths.items()},
        **reading_options(options),
        **options.model_dump(include=_ASKED, exclude_defaults=True),
        "label_map": [f"{label}={named}" for label, named in label_mapping(options.label_map).items()],
        "out": options.out and str(options.out),
    }
    return command_for("certify", arguments, positional=2)


def report_folder(options: CertifyOptions) -> Path | None:
    """Return the folder for the report, unless it holds something other than this command's earlier one."""
    if options.out is None:
        return None
    folder = user_path(options.out)
    refuse_taken(folder, lambda names: stored_command(folder) == _command(options))
    return folder


def kept(options: CertifyOptions, prove: Callable[[], Guarantee]) -> Guarantee:
    """Run the proof and, with `--out`, hold that folder meanwhile and write the report to it."""
    if (folder := report_folder(options)) is None:
        return prove()
    with claiming(folder, lambda names: stored_command(folder) == _command(options)):
        result = prove()
        write_result(folder, result)
        write_report(result, folder, replace=True)
    return result
