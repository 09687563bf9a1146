"""Turns a model's parts into an ONNX graph."""

import copy
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import onnx
import torch
from torch import Tensor, nn

from unhorse.models.export.integers import compare_exactly
from unhorse.models.export.layout import ExportError
from unhorse.models.export.parts import Parts
from unhorse.models.export.session import feed
from unhorse.models.heads import HEADS
from unhorse.runtime.machine import keeping_random_state
from unhorse.stats.tasks.task import Task

_OPSET = 18
_REDUCTIONS = {"sum": "add", "prod": "mul", "amin": "min", "amax": "max"}
_LARGEST_FILE = 2**31  # This is the limit of protobuf.
# The texts differ in length, so that the trace takes the branches for padded batches.
_EXAMPLE = ["One short text.", "This text is longer than the others, so that they are padded.", "Another"]


class _Outputs(nn.Module):
    def __init__(self, module: nn.Module, task: Task) -> None:
        super().__init__()
        self.module = module
        self.task = task

    def forward(self, *inputs: Tensor) -> Tensor:
        logits: Tensor = self.module(*inputs)
        return HEADS[self.task.name].outputs(self.task, logits)


def convert(parts: Parts, classes: int, task: Task) -> bytes:
    """Return the content of model.onnx.

    This uses torch's tracing exporter. The one built on `torch.export` takes over twenty times as long,
    needs onnxscript, and fixes the length of every LSTM after the first in a process.
    """
    if (size := sum(weight.nbytes for weight in parts.module.parameters())) >= _LARGEST_FILE:
        raise ExportError(f"its weights take {size / 1e9:.1f} GB, and an ONNX file holds at most 2.1 GB")
    module = _Outputs(copy.deepcopy(parts.module), task).cpu().eval()
    example = feed(parts.tokenizer.encode_batch(_EXAMPLE), parts.inputs)
    axes = {name: {0: "texts", 1: "tokens"} for name in parts.inputs} | {task.output_name: {0: "texts"}}
    file = io.BytesIO()
    # Keeping the random state also makes threads take turns, which the exporter needs.
    with keeping_random_state(), _quietly(), _plain_scatters():
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example.values())),
            file,  # type: ignore[arg-type]
            input_names=list(parts.inputs),
            output_names=[task.output_name],
            dynamic_axes=axes,
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    compare_exactly(model)
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = classes
    content: bytes = model.SerializeToString()
    return content


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the exporter. It warns of what might go wrong, and the check finds what did."""
    # It turns its log on even when it is not verbose, and on failure prints the whole graph to stdout.
    no_log = patch.object(torch._C, "_jit_set_onnx_log_enabled", create=True)
    with no_log, warnings.catch_warnings(action="ignore"):
        yield


@contextmanager
def _plain_scatters() -> Iterator[None]:
    """Make `scatter_reduce` one operator. torch's own version has branches that onnxruntime warns about."""
    from torch.onnx.symbolic_helper import parse_args

    @parse_args("v", "i", "v", "v", "s", "b")
    def scatter(graph: Any, start: Any, dim: int, index: Any, values: Any, how: str, with_start: bool) -> Any:
        if how not in _REDUCTIONS or not with_start:
            raise ExportError("ONNX has no scatter_reduce with a mean or with include_self=False")
        return graph.op("ScatterElements", start, index, values, axis_i=dim, reduction_s=_REDUCTIONS[how])

    torch.onnx.register_custom_op_symbolic("aten::scatter_reduce", scatter, _OPSET)  # type: ignore[attr-defined]
    try:
        yield
    finally:
        torch.onnx.unregister_custom_op_symbolic("aten::scatter_reduce", _OPSET)  # type: ignore[attr-defined]
