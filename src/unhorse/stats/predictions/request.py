"""From the arguments of `verdict` to its evidence, and from its result to its folder."""

from pathlib import Path

from unhorse.data.readers.tables import as_path, is_table
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.report.page import write_report
from unhorse.runtime.folder import RESULT, claiming, refuse_taken, stored_command, write_result
from unhorse.runtime.provenance import as_argument, command_for
from unhorse.settings.types import as_list
from unhorse.settings.verdict import ScoringOptions, VerdictOptions
from unhorse.stats.predictions.evidence import from_arrays
from unhorse.stats.predictions.files import from_tables
from unhorse.stats.predictions.judging import judge
from unhorse.stats.predictions.results import Judgement
from unhorse.stats.predictions.stored import evidence_in, is_stored

_OF_FILES = ("text_column", "label_column", "prediction_column", "group_column")


def answer(options: VerdictOptions) -> Judgement:
    out = None if options.out is None else user_path(options.out)
    earlier = out and stored_command(out)

    def is_ours(names: set[str]) -> bool:
        """An earlier verdict is cheap to repeat, and may be replaced. One that has just ended may not."""
        command = stored_command(out) if out else ""
        is_verdict = command.startswith(("unhorse verdict", "unhorse.verdict"))
        return is_verdict and command == earlier and names <= {RESULT, "report.html"}

    if out is not None:
        refuse_taken(out, is_ours)
    scoring: ScoringOptions = options
    sources = [options.labels] if options.arms is not None else as_list(options.labels)
    paths = [path for path in map(as_path, sources) if path is not None]
    stored = next(filter(is_stored, paths), None)
    idle = [name for name in _OF_FILES if getattr(options, name) is not None]
    if idle and (stored or options.arms is not None):
        raise UnhorseError(f"{option(idle[0])} is for tables of predictions. Leave it out.")
    if options.arms is not None:
        evidence = from_arrays(options.labels, options.arms, options.groups, options.folds)
    elif not sources or not all(as_path(source) or is_table(source) for source in sources):
        raise UnhorseError("Give files of predictions, or labels and `--arms`: {'old': runs, 'new': runs}.")
    elif stored and len(sources) > 1:
        raise UnhorseError(f"{stored} holds all arms of a run. Give it alone.")
    elif stored:
        evidence, scoring = evidence_in(stored, options)
    else:
        evidence = from_tables(sources, options)
    result = judge(evidence, scoring, _command(options, paths), options.baseline)
    if out is not None:
        with claiming(out, is_ours):
            write_result(out, result)
            write_report(result, out, replace=True)
    return result


def _command(options: VerdictOptions, paths: list[Path]) -> str:
    arguments = {}
    for name, value in options.given(VerdictOptions).items():
        is_names = name in (*_OF_FILES, "classes", "sheet", "records") and isinstance(value, list)
        if value is not None:
            arguments[name] = value if is_names else as_argument(value)
    arguments.pop("labels")
    is_of_files = paths and len(paths) == len(as_list(options.labels))
    return command_for("verdict", {"labels": list(map(str, paths)) if is_of_files else ...} | arguments)
