"""`unhorse export`."""

import os
from importlib.util import find_spec
from inspect import isroutine

from unhorse.commands.command import command
from unhorse.errors import UnhorseError, needs
from unhorse.files import user_path
from unhorse.models.export.results import Export
from unhorse.models.loading import opened_model
from unhorse.runtime.folder import refuse_taken
from unhorse.runtime.machine import usual_modes
from unhorse.settings.commands import ExportOptions


@command(ExportOptions)
def export(options: ExportOptions) -> Export:
    """Write `model` to `out` as ONNX, to be served with only onnxruntime and tokenizers.

    The folder appears only after its files have given the original's probabilities on a set of test texts.
    """
    if not all(map(find_spec, ("onnx", "onnxruntime"))):
        raise UnhorseError(f"To export a model, {needs('export')}")
    from unhorse.models.export.folder import is_export, write_export

    model, out = options.model, user_path(options.out)
    name = os.fspath(model) if isinstance(model, str | os.PathLike) else f"this {type(model).__name__}"
    if isroutine(model) or (":" in user_path(name).name and not os.path.exists(name)):  # noqa: PTH110
        raise UnhorseError(f"Cannot export {name}: it is a function. Name the folder of a saved model.")
    refuse_taken(out, is_export)
    with usual_modes():
        return write_export(opened_model(model, "cpu"), name, out)
