"""A quick and rough copy of a transformer, which screens a search's candidates on a CPU.

ONNX Runtime multiplies its large matrices in 8 bits, and torch does the rest. So nothing is traced, and it
suits any architecture. Each token is rounded on its own scale, so a text's batch does not change its logits.
"""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from unhorse.models.networks import ClassifierNetwork, embedding_gradient, logits_of
from unhorse.text.batches import Sequences, pad, scoring_batches

Screen = Callable[[Sequences], Tensor]
"""Returns the rough logits of texts."""

_SMALLEST_MATRIX = 2**17  # Rounding the input of a smaller one takes most of the time that it would save.
_LARGEST_WEIGHT = 63  # With all 8 bits, a processor without VNNI overflows when it adds two products.
_LARGEST_ERROR = 0.25  # A copy whose logits stray further than this, on average, is not used.
_TOKENS_AT_ONCE = 1024
_PADDED_TO = 4


def screen_for(network: ClassifierNetwork, trials: Sequences, max_length: int) -> Screen | None:
    """Return a screen that is close to the network on the `trials`, if there can be one that saves time."""
    layers = [one for one in network.modules() if _is_large(one)]
    if not layers or network.device.type != "cpu":
        return None
    try:
        screen = _screen(network, layers, max(trials, key=len), max_length)
        error = (screen(trials) - logits_of(network, trials)).abs().mean()
    except Exception:  # The export extra may be missing, or a model may use its layers in a way of its own.
        return None
    return screen if error < _LARGEST_ERROR else None


def _screen(network: ClassifierNetwork, layers: list[Any], trial: Any, max_length: int) -> Screen:
    pooled = _read_at_first_token(network, layers, trial)
    kept: dict[int, Any] = {id(tensor): tensor for tensor in (*network.parameters(), *network.buffers())}
    rough = copy.deepcopy(network, kept | {id(one): _Rounded(one, one in pooled) for one in layers})

    @torch.inference_mode()
    def screen(sequences: Sequences) -> Tensor:
        logits = torch.empty(len(sequences), network.classes)
        # Padding changes the last digits of sums, which rounding magnifies. So it follows a text's length.
        sizes = np.minimum([len(ids) + -len(ids) % _PADDED_TO for ids in sequences], max_length)
        padded = [np.pad(ids, (0, size - len(ids))) for ids, size in zip(sequences, sizes, strict=True)]
        for rows in scoring_batches(padded, _TOKENS_AT_ONCE, padding=0):
            logits[rows] = rough(torch.from_numpy(pad(padded, rows)))
        return logits

    return screen


def _is_large(module: nn.Module) -> bool:
    if type(module) is not nn.Linear:
        return False
    return module.weight.numel() >= _SMALLEST_MATRIX and module.weight.dtype == torch.float32


def _read_at_first_token(network: ClassifierNetwork, layers: list[Any], ids: Any) -> set[nn.Module]:
    """Find the layers whose output matters only at a text's first token, as most in BERT's last block do."""
    elsewhere: dict[nn.Module, bool] = {}

    def watch(layer: nn.Module, inputs: Any, output: Any) -> None:
        def note(gradient: Tensor) -> None:
            by_token = gradient.shape[:-1] == (1, len(ids))
            elsewhere[layer] = elsewhere.get(layer, False) or not by_token or bool(gradient[:, 1:].any())

        if output.requires_grad:
            output.register_hook(note)

    hooks = [layer.register_forward_hook(watch) for layer in layers]
    try:
        embedding_gradient(network, torch.from_numpy(ids).long()[None], torch.exp)
    finally:
        for hook in hooks:
            hook.remove()
    return {layer for layer, matters in elsewhere.items() if not matters}


class _Rounded(nn.Module):
    """Stands in for a linear layer. With `first_only`, every token gets the output of its text's first."""

    def __init__(self, layer: Any, first_only: bool) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias  # Some models look at their type or shape.
        self._first_only = first_only
        self._session = _session(layer)

    def forward(self, inputs: Tensor) -> Tensor:
        needed = inputs[:, :1] if self._first_only else inputs
        (outputs,) = self._session.run(None, {"x": needed.reshape(-1, inputs.shape[-1]).numpy()})
        shaped = torch.from_numpy(outputs).view(*needed.shape[:-1], -1)
        return shaped.repeat(1, inputs.shape[1], 1) if self._first_only else shaped


_GRAPH = """
<ir_version: 9, opset_import: ["": 18, "com.microsoft": 1]>
linear (float[tokens, inputs] x) => (float[tokens, outputs] y)
<int64[1] across = {1}, float tiny = {1e-20}, float step = {0.007874016}, uint8 zero = {128}>
{
    sizes = Abs(x)
    largest = ReduceMax(sizes, across)
    scale = Max(largest, tiny)
    scaled = Div(x, scale)
    rounded = QuantizeLinear(scaled, step, zero)
    product = com.microsoft.MatMulIntegerToFloat(rounded, weights, step, steps, zero)
    unscaled = Mul(product, scale)
    y = Add(unscaled, bias)
}
"""


def _session(layer: Any) -> Any:
    import onnx
    import onnxruntime

    weight = layer.weight.detach()
    steps = weight.abs().amax(1).clamp(min=1e-20) / _LARGEST_WEIGHT
    constants = {
        "weights": (weight / steps[:, None]).round().to(torch.int8).T,
        "steps": steps,
        "bias": torch.zeros_like(steps) if layer.bias is None else layer.bias.detach(),
    }
    model = onnx.parser.parse_model(_GRAPH)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v.numpy(), k) for k, v in constants.items())
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.enable_cpu_mem_arena = False  # Each layer would keep its own largest buffers.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # The layers take turns.
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
