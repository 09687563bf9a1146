"""Serves an export with only onnxruntime and tokenizers. As a script, it reads and writes JSON."""

import json
import sys

import numpy as np
import onnxruntime
import tokenizers

TEXTS = [
    "A superb, witty film.",
    "",
    "dull and lazy, with a boring plot and </s> <pad> <s> a clumsy ending",
    " \u200b\n",
    "<i>Gr3at</i> &amp; l\u043evely 🙂 映画",
    "the story of a plot " * 3000 + "awful " * 3000,
    "fine",
    "x" * 20_000,
]
BATCHES = [TEXTS, [""], ["", ""], TEXTS[:1], TEXTS[6:7], TEXTS[:5]]
PAIRS = [
    [(first, second) for first in TEXTS[:3] for second in TEXTS[:3]],
    [("", "")],
    [(TEXTS[5], "superb"), ("superb", TEXTS[5]), ("dull " * 30, "witty " * 70), ("fine " * 70, "poor " * 60)],
]
NO_TORCH = """
import sys

class NoTorch:
    def find_spec(self, name, *others):
        if name.partition(".")[0] in ("torch", "transformers"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, NoTorch())
"""


def serve(folder, texts):
    tokenizer = tokenizers.Tokenizer.from_file(f"{folder}/tokenizer.json")
    session = onnxruntime.InferenceSession(f"{folder}/model.onnx")
    batch = tokenizer.encode_batch(texts)
    given = {"input_ids": [one.ids for one in batch], "attention_mask": [one.attention_mask for one in batch]}
    inputs = {one.name: np.array(given[one.name], np.int64) for one in session.get_inputs()}
    return session.run(["probabilities"], inputs)[0]


def unsafe_operators(folder):
    """Name the graph's operators that a supported release of onnxruntime gets wrong on large int64 values."""
    import onnx

    def found_in(graph):
        types = {value.name: value.type.tensor_type.elem_type for value in (*graph.value_info, *graph.output)}
        for node in graph.node:
            is_fmod = node.op_type == "Mod" and any(one.name == "fmod" and one.i for one in node.attribute)
            is_suspect = is_fmod or node.op_type in ("Min", "Max", "Clip", "Sign")
            if is_suspect and types.get(node.output[0], onnx.TensorProto.INT64) == onnx.TensorProto.INT64:
                yield node.op_type
            for attribute in node.attribute:
                yield from found_in(attribute.g)

    return set(found_in(onnx.shape_inference.infer_shapes(onnx.load(f"{folder}/model.onnx")).graph))


def assert_serves(folder, model, batches=BATCHES):
    assert unsafe_operators(folder) == set()
    for batch in batches:
        np.testing.assert_allclose(serve(folder, batch), model.probabilities(batch), atol=1e-5)


if __name__ == "__main__":
    json.dump([serve(sys.argv[1], batch).tolist() for batch in json.load(sys.stdin)], sys.stdout)
