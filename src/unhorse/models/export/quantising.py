"""Rewrites a graph's large matrices in 8 bits.

onnxruntime's own quantiser scales a whole batch by its largest activation, so a text's score would depend on
the texts beside it. Here each token has its own scale, as has each row of a table and column of a matrix.
"""

from collections.abc import Iterator

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, numpy_helper
from onnx.helper import make_node

_NARROWEST, _FEWEST_WEIGHTS = 16, 4096
_LARGEST = 127
_LARGEST_FACTOR = 63  # On processors without VNNI, a sum of two products of 8 bits would overflow.
_CONSTANTS = {
    "int8/least": np.array(1e-12, np.float32),
    "int8/step": np.array(1 / _LARGEST, np.float32),
    "int8/one": np.array(1, np.float32),
    "int8/zero_point": np.array(128, np.uint8),
    "int8/last_axis": np.array([-1], np.int64),
}


def quantised(content: bytes) -> bytes | None:
    """Return the graph with its embeddings and linear layers in 8 bits, or None if it has no large ones."""
    model = onnx.load_from_string(content)
    graph = model.graph
    matrices = {one.name: one for one in graph.initializer if _is_large_matrix(one)}
    added: dict[str, NDArray[np.generic]] = {}
    nodes: list[onnx.NodeProto] = []
    scaled: set[str] = set()
    for node in graph.node:
        if node.op_type == "MatMul" and (name := node.input[1]) in matrices:
            added |= _in_8_bits(matrices[name], f"{name}/columns", 0, _LARGEST_FACTOR)
            if node.input[0] not in scaled:
                scaled.add(node.input[0])
                nodes += _scaling(node.input[0])
            nodes += _product(node, f"{name}/columns")
        elif _takes_rows(node) and (name := node.input[0]) in matrices:
            added |= _in_8_bits(matrices[name], f"{name}/rows", 1, _LARGEST)
            nodes += _rows(node, f"{name}/rows")
        else:
            nodes.append(node)
    if not added:
        return None
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.initializer.extend(numpy_helper.from_array(one, name) for name, one in (added | _CONSTANTS).items())
    used = set(_inputs_in(graph))
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in used:
            del graph.initializer[place]
    smaller: bytes = model.SerializeToString()
    return smaller


def _is_large_matrix(weights: TensorProto) -> bool:
    if weights.data_type != TensorProto.FLOAT or len(weights.dims) != 2:
        return False
    return bool(min(weights.dims) >= _NARROWEST and np.prod(weights.dims) >= _FEWEST_WEIGHTS)


def _takes_rows(node: onnx.NodeProto) -> bool:
    return node.op_type == "Gather" and not any(attribute.i for attribute in node.attribute)


def _inputs_in(graph: onnx.GraphProto) -> Iterator[str]:
    for node in graph.node:
        yield from node.input
        for attribute in node.attribute:
            yield from _inputs_in(attribute.g)


def _in_8_bits(weights: TensorProto, name: str, axis: int, largest: int) -> dict[str, NDArray[np.generic]]:
    matrix = numpy_helper.to_array(weights)
    scales = (np.abs(matrix).max(axis, keepdims=True) / largest).clip(1e-30).astype(np.float32)
    return {name: np.round(matrix / scales).astype(np.int8), f"{name}/scales": scales if axis else scales[0]}


def _scaling(name: str) -> Iterator[onnx.NodeProto]:
    """Round each token's activations to 8 bits."""
    yield make_node("Abs", [name], [f"{name}/sizes"])
    yield make_node("ReduceMax", [f"{name}/sizes", "int8/last_axis"], [f"{name}/largest"])
    yield make_node("Max", [f"{name}/largest", "int8/least"], [f"{name}/range"])
    yield make_node("Mul", [f"{name}/range", "int8/step"], [f"{name}/scales"])
    yield make_node("Div", [name, f"{name}/scales"], [f"{name}/steps"])
    yield make_node("QuantizeLinear", [f"{name}/steps", "int8/one", "int8/zero_point"], [f"{name}/int8"])


def _product(node: onnx.NodeProto, matrix: str) -> Iterator[onnx.NodeProto]:
    given, (out,) = node.input[0], node.output
    yield make_node("MatMulInteger", [f"{given}/int8", matrix, "int8/zero_point"], [f"{out}/sums"])
    yield make_node("Cast", [f"{out}/sums"], [f"{out}/floats"], to=TensorProto.FLOAT)
    yield make_node("Mul", [f"{out}/floats", f"{matrix}/scales"], [f"{out}/by_column"])
    yield make_node("Mul", [f"{out}/by_column", f"{given}/scales"], [out])


def _rows(node: onnx.NodeProto, table: str) -> Iterator[onnx.NodeProto]:
    ids, (out,) = node.input[1], node.output
    yield make_node("Gather", [table, ids], [f"{out}/rows"])
    yield make_node("Gather", [f"{table}/scales", ids], [f"{out}/row_scales"])
    yield make_node("Cast", [f"{out}/rows"], [f"{out}/floats"], to=TensorProto.FLOAT)
    yield make_node("Mul", [f"{out}/floats", f"{out}/row_scales"], [out])
