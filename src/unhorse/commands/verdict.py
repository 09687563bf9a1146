"""`unhorse verdict`."""

from functools import partial
from pathlib import Path

from unhorse.commands.command import command
from unhorse.data.readers.tables import as_path, is_table
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.report.page import write_report
from unhorse.runtime.folder import RESULT, claiming, refuse_taken, stored_command, write_result
from unhorse.runtime.provenance import as_argument, command_for
from unhorse.settings.types import as_list
from unhorse.settings.verdict import ScoringOptions, VerdictOptions
from unhorse.stats.predictions.evidence import Evidence, from_arrays
from unhorse.stats.predictions.files import from_tables
from unhorse.stats.predictions.judging import judge
from unhorse.stats.predictions.results import Judgement
from unhorse.stats.predictions.stored import evidence_in, is_stored

_OF_FILES = (
    "text_column",
    "label_column",
    "prediction_column",
    "group_column",
    "skip_label",
    "label_threshold",
)


@command(VerdictOptions)
def verdict(options: VerdictOptions) -> Judgement:
    """Find out from predictions whether one arm is better than another, over seeds and test rows.

    Call it as `verdict(labels, {"old": runs, "new": runs})`, where `runs` has one array a seed: of classes,
    scores, numbers or tags, in a list, NumPy, pandas or torch. Without `arms`, the first argument names files
    of predictions or a run's folder, or is a data frame.
    """
    if options.out is None:
        return judge(*_evidence(options), _command(options), options.baseline)
    out = user_path(options.out)
    is_ours = partial(_holds_earlier_verdict, out, stored_command(out))
    refuse_taken(out, is_ours)
    result = judge(*_evidence(options), _command(options), options.baseline)
    with claiming(out, is_ours):
        write_result(out, result)
        write_report(result, out, replace=True)
    return result


def _holds_earlier_verdict(out: Path, earlier: str, names: set[str]) -> bool:
    """An earlier verdict is cheap to repeat, and may be replaced. One that has just ended may not."""
    is_verdict = earlier.startswith(("unhorse verdict", "unhorse.verdict"))
    return is_verdict and stored_command(out) == earlier and names <= {RESULT, "report.html"}


def _evidence(options: VerdictOptions) -> tuple[Evidence, ScoringOptions]:
    """Return the labels and the runs, and the options with a stored run's own filled in."""
    sources = as_list(options.labels) if options.arms is None else []
    stored = next((path for path in map(as_path, sources) if path and is_stored(path)), None)
    idle = [name for name in _OF_FILES if getattr(options, name) is not None]
    if idle and (stored or options.arms is not None):
        raise UnhorseError(f"{option(idle[0])} is for tables of predictions. Leave it out.")
    if options.arms is not None:
        return from_arrays(options.labels, options.arms, options.groups, options.folds), options
    if not sources or not all(as_path(source) or is_table(source) for source in sources):
        raise UnhorseError("Give files of predictions, or labels and `--arms`: {'old': runs, 'new': runs}.")
    if stored and len(sources) > 1:
        raise UnhorseError(f"{stored} holds all arms of a run. Give it alone.")
    return evidence_in(stored, options) if stored else (from_tables(sources, options), options)


def _command(options: VerdictOptions) -> str:
    paths = list(map(as_path, as_list(options.labels))) if options.arms is None else [None]
    arguments: dict[str, object] = {"labels": list(map(str, paths)) if all(paths) else ...}
    for name, value in options.given(VerdictOptions).items():
        is_names = name in (*_OF_FILES, "classes", "sheet", "records") and isinstance(value, list)
        if value is not None and name != "labels":
            arguments[name] = value if is_names else as_argument(value)
    return command_for("verdict", arguments)
