"""From the arguments of `verdict` to its evidence, and from its result to its folder."""

import os
from pathlib import Path

from unhorse.data.readers.tables import as_path, is_table
from unhorse.errors import UnhorseError, flag, option
from unhorse.files import claiming, contents_of, user_path, write_atomically
from unhorse.report.plain import shell_line
from unhorse.settings.types import as_list
from unhorse.settings.verdict import ScoringOptions, VerdictOptions
from unhorse.stats.predictions.evidence import from_arrays
from unhorse.stats.predictions.files import from_tables
from unhorse.stats.predictions.judging import judge
from unhorse.stats.predictions.results import Judgement
from unhorse.stats.predictions.stored import evidence_in, is_stored

_RESULT = "result.json"
_OF_FILES = ("text_column", "label_column", "prediction_column", "group_column")


def answer(options: VerdictOptions) -> Judgement:
    out = None if options.out is None else _checked(user_path(options.out))
    earlier = out and _result_in(out)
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
        from unhorse.report.page import write_report  # Matplotlib takes a second to import.

        with claiming(out):
            if _result_in(_checked(out)) != earlier:
                raise UnhorseError(f"Another run has just written to {out}. Name another `--out`.")
            write_atomically(out / _RESULT, result.model_dump_json(indent=2))
            write_report(result, out, replace=True)
    return result


def _checked(out: Path) -> Path:
    """Accept a new or empty folder, or one that holds only an earlier verdict, which is cheap to repeat."""
    ours = {_RESULT, "report.html"} if b'"covers_seeds"' in _result_in(out) else set()
    if out.exists() and not (out.is_dir() and contents_of(out) <= ours):
        raise UnhorseError(f"{option('out', out)} holds other files. Name a new or empty folder.")
    return out


def _result_in(out: Path) -> bytes:
    return (out / _RESULT).read_bytes() if (out / _RESULT).is_file() else b""


def _command(options: VerdictOptions, paths: list[Path]) -> str:
    """Write the shell command or, if something came from memory, the Python call."""
    given = {name: value for name, value in options.given(VerdictOptions).items() if value is not None}
    plain = {name: value for name, value in given.items() if isinstance(value, str | float | os.PathLike)}
    named = {
        name: given[name]
        for name in (*_OF_FILES, "classes", "sheet", "records")
        if isinstance(given.get(name), list)
    }
    if paths and given.keys() - {"labels"} <= plain.keys() | named.keys():
        flags = [
            word
            for name, values in (plain | named).items()
            for value in (as_list(values) if name != "labels" else [])
            for word in (flag(name), str(value))
        ]
        return shell_line(["unhorse", "verdict", *map(str, paths), *flags])
    return python_call("verdict", given)


def python_call(function: str, given: dict[str, object]) -> str:
    """Write a call in which whatever came from memory stands as its keyword."""

    def spelt(name: str, value: object) -> str:
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        return repr(value) if isinstance(value, str | int | float) else name

    keywords = (f"{name}={spelt(name, value)}" for name, value in given.items() if value is not None)
    return f"unhorse.{function}({', '.join(keywords)})"
