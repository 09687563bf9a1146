"""onnxruntime 1.21 to 1.31 gets Min, Max and Clip of int64 wrong above 2**31, so graphs use Where instead."""

from collections.abc import Iterator
from importlib.util import find_spec
from itertools import cycle
from pathlib import Path
from typing import Any

import onnxruntime

from unhorse.errors import UnhorseError

# An operator keeps its first input where that compares so with each further one.
_KEPT_IF = {"Min": ["Less"], "Max": ["Greater"], "Clip": ["Greater", "Less"]}
_MARK = "unhorse has written Min, Max and Clip of int64 with Where."
_FAULTY_RUNTIMES = tuple(f"1.{minor}." for minor in range(21, 32))


def compare_exactly(model: Any) -> None:
    """Rewrite those operators in an ONNX model, and say so in its description."""
    import onnx

    typed = onnx.shape_inference.infer_shapes(model).graph.value_info
    integers = {value.name for value in typed if value.type.tensor_type.elem_type == onnx.TensorProto.INT64}
    nodes: list[Any] = []
    for node in model.graph.node:
        if node.op_type in _KEPT_IF and node.output[0] in integers:
            nodes += _with_where(node)
        else:
            nodes.append(node)
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    model.doc_string = _MARK


def _with_where(node: Any) -> Iterator[Any]:
    from onnx.helper import make_node

    value, *bounds = node.input
    for step, (comparison, bound) in enumerate(zip(cycle(_KEPT_IF[node.op_type]), bounds)):
        if bound:  # A bound that is left out has no name.
            is_kept, bounded = f"{node.output[0]}/is_kept_{step}", f"{node.output[0]}/bounded_{step}"
            yield make_node(comparison, [value, bound], [is_kept])
            yield make_node("Where", [is_kept, value, bound], [bounded])
            value = bounded
    yield make_node("Identity", [value], node.output)


def needs_rewriting(graph: bytes, folder: Path) -> bool:
    """Say whether this onnxruntime could misread a graph of release 0.2. Refuse it if onnx is missing too."""
    version = onnxruntime.__version__
    if not version.startswith(_FAULTY_RUNTIMES) or _MARK.encode() in graph:
        return False
    if not find_spec("onnx"):
        raise UnhorseError(
            f"{folder} was exported by unhorse 0.2, and onnxruntime {version} can give it wrong scores. "
            "To have it mended as it opens: pip install onnx"
        )
    return True


def rewritten(graph: bytes) -> bytes:
    import onnx

    compare_exactly(model := onnx.load_from_string(graph))
    content: bytes = model.SerializeToString()
    return content
