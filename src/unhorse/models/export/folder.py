"""An export's folder: model.onnx, tokenizer.json and config.json. It appears only once it is checked."""

import filecmp
import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unhorse.errors import UnhorseError, option
from unhorse.files import PARTIAL, write_atomically
from unhorse.models.export.checking import GRAPH, TOKENIZER, Served, differences
from unhorse.models.export.conversion import converted
from unhorse.models.export.parts import Exportable, ExportError
from unhorse.models.storage import Classifier
from unhorse.problems.multi_label import MultiLabel
from unhorse.problems.problem import problem_of
from unhorse.results import Export
from unhorse.runtime.failures import is_device_failure

FORMAT = 1
_CONFIG = "config.json"
_FILES = (GRAPH, TOKENIZER, _CONFIG)  # The config goes last, so that a folder with one is whole.
_IN_CONFIG = {"classes", "threshold", "target", "inputs", "pairs", "task", "thresholds"}


def refuse_taken(out: Path) -> None:
    """Refuse a folder with anything in it but an export, which may turn out to be the same as the new one."""
    if out.exists() and (not out.is_dir() or _names_in(out) not in (set(), set(_FILES))):
        raise _taken(out)


def write_export(model: Classifier, name: str, out: Path) -> Export:
    """Export the model to `out`. Errors call it by `name`."""
    if not isinstance(model, Exportable):
        raise UnhorseError(f"Cannot export {name}: only unhorse's and Hugging Face's classifiers can be.")
    with _staging(out) as folder:
        with _refusing(name):
            parts = model.export_parts()
            graph, tokenizer = (
                converted(parts, len(model.classes), problem_of(model)),
                parts.tokenizer.to_str(),
            )
        write_atomically(folder / GRAPH, graph)
        write_atomically(folder / TOKENIZER, tokenizer)
        with _refusing(name):
            result = _checked(Served(folder), model, len(graph) + len(tokenizer.encode()))
        config = {"format": FORMAT, **result.model_dump(include=_IN_CONFIG)}
        write_atomically(folder / _CONFIG, json.dumps(config, indent=2))
        _publish(folder, out)
    return result


def _checked(served: Served, model: Classifier, size: int) -> Export:
    pairs, notes = len(model.text_columns) == 2, []
    found = differences(served, model, pairs=pairs)
    if not model.text_columns:  # A model from elsewhere may be meant for either.
        try:
            found, pairs = found + differences(served, model, pairs=True), True
        except Exception:  # The libraries raise nothing narrower.
            notes.append(
                "Give this export single texts only. On sentence pairs it differs from the original."
            )
    problem = problem_of(model)
    return Export(
        task=problem.name,
        output=problem.output_name,
        thresholds=problem.thresholds_for(len(model.classes)).tolist()
        if isinstance(problem, MultiLabel)
        else None,
        classes=model.classes,
        threshold=getattr(model, "threshold", None),
        target=getattr(model, "target", None),
        inputs=served.inputs,
        pairs=pairs,
        size=size,
        checked_texts=len(found),
        largest_difference=max(found),
        notes=notes,
    )


@contextmanager
def _refusing(name: str) -> Iterator[None]:
    try:
        yield
    except ExportError as error:
        raise UnhorseError(f"Cannot export {name}: {error}. Nothing was written.") from error
    except Exception as error:  # torch, onnxruntime, tokenizers and the model each raise their own.
        if isinstance(error, MemoryError) or is_device_failure(error):
            raise
        said = str(error).strip().split("\n")[0].rpartition(f"{GRAPH} failed:")[2]  # That file is gone.
        cause = said[:300].rstrip(".")
        message = f"Cannot export {name}: it does not convert to ONNX ({cause}). Nothing was written."
        raise UnhorseError(message) from error


@contextmanager
def _staging(out: Path) -> Iterator[Path]:
    """Name a temporary folder on the file system of `out`, without making `out` or its parents."""
    try:
        nearest = next(folder for folder in (out.absolute(), *out.absolute().parents) if folder.exists())
        with tempfile.TemporaryDirectory(PARTIAL, ".", nearest) as private:
            yield Path(private, "export")  # Unlike its parent, this one gets the usual permissions.
    except OSError as error:
        raise UnhorseError(f"Cannot write {out}: {error.strerror}.") from error


def _publish(folder: Path, out: Path) -> None:
    if not out.exists():
        out.parent.mkdir(parents=True, exist_ok=True)
        folder.rename(out)
    elif not _names_in(out):  # It cannot be replaced whole, since it may be a mount or the working folder.
        for name in _FILES:
            (folder / name).rename(out / name)
    elif filecmp.cmpfiles(folder, out, _FILES, shallow=False)[0] != list(_FILES):
        raise _taken(out)


def _names_in(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir() if not path.name.endswith(PARTIAL)}


def _taken(out: Path) -> UnhorseError:
    return UnhorseError(f"{option('out', out)} holds something else already. Name a new or empty folder.")
