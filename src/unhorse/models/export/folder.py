"""An export's folder: model.onnx, tokenizer.json and config.json. It appears only once it is checked."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unhorse.errors import UnhorseError, option
from unhorse.files import contents_of, staging_in, write_atomically
from unhorse.models.export.checking import Served, differences
from unhorse.models.export.conversion import convert
from unhorse.models.export.parts import ExportError
from unhorse.models.export.results import Export
from unhorse.models.storage import Classifier
from unhorse.runtime.failures import is_device_failure
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.task import task_of

FORMAT = 1
# The config goes last, so that a folder with one is whole.
_FILES = ("model.onnx", "tokenizer.json", "config.json")
_IN_CONFIG = {"classes", "threshold", "target", "inputs", "pairs", "task", "thresholds"}


def is_export(names: set[str]) -> bool:
    """Say whether a folder holds only an export, which may turn out to be the same as the new one."""
    return names.issubset(_FILES)


def write_export(model: Classifier, name: str, out: Path) -> Export:
    """Export the model to `out`. Errors call it by `name`."""
    if not hasattr(model, "export_parts"):
        raise UnhorseError(f"Cannot export {name}: only unhorse's and Hugging Face's classifiers can be.")
    with _refusing(name):
        parts = model.export_parts()
        graph = convert(parts, len(model.classes), task_of(model))
        tokenizer = parts.tokenizer.to_str().encode()
        result = _check_export(Served(graph, tokenizer), model, len(graph) + len(tokenizer))
    config = json.dumps({"format": FORMAT, **result.model_dump(include=_IN_CONFIG)}, indent=2).encode()
    try:
        _publish(dict(zip(_FILES, (graph, tokenizer, config), strict=True)), out)
    except OSError as error:
        raise UnhorseError(f"Cannot write {out}: {error.strerror}.") from error
    return result


def _check_export(served: Served, model: Classifier, size: int) -> Export:
    pairs = len(model.text_columns) == 2
    notes = []
    found = differences(served, model, pairs=pairs)
    if not model.text_columns:  # A model from elsewhere may be meant for either.
        try:
            found = found + differences(served, model, pairs=True)
            pairs = True
        except Exception:  # The libraries raise nothing narrower.
            notes.append(
                "Give this export single texts only. On sentence pairs it differs from the original."
            )
    task = task_of(model)
    thresholds = None
    if isinstance(task, MultiLabel):
        thresholds = task.thresholds_for(len(model.classes)).tolist()
    return Export(
        task=task.name,
        output=task.output_name,
        thresholds=thresholds,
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
        cause = str(error).strip().split("\n")[0][:300].rstrip(".")
        message = f"Cannot export {name}: it does not convert to ONNX ({cause}). Nothing was written."
        raise UnhorseError(message) from error


def _publish(files: dict[str, bytes], out: Path) -> None:
    """Write the files that `out` lacks. A new folder appears whole."""
    is_new = not out.exists()
    held = set() if is_new else contents_of(out)
    if any((out / name).read_bytes() != files.get(name) for name in held):
        raise _taken(out)
    with staging_in(out.parent if is_new else out) as staging:
        missing = [name for name in files if name not in held]
        for name in missing:
            write_atomically(staging / name, files[name])
        if is_new:
            staging.rename(out)
        else:  # It cannot be replaced whole, since it may be a mount or the working folder.
            for name in missing:
                (staging / name).rename(out / name)


def _taken(out: Path) -> UnhorseError:
    return UnhorseError(f"{option('out', out)} holds other files. Name a new or empty folder.")
