"""Keeps a pass's graph right until the caller runs its backward, long after the pass has ended."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor


def is_checkpointed() -> bool:
    """Say whether the running code may be repeated in the backward pass. Checkpoints hook saved tensors."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("checkpointed"):
            return False
    except RuntimeError:
        return True


def differentiated_within(context: Callable[[], AbstractContextManager[None]], value: Tensor) -> Tensor:
    """Return `value` with the same gradient, which is taken inside the context whenever it is asked for."""
    within: Tensor = _Within.apply(context, [value], *_leaves(value))  # type: ignore[no-untyped-call]
    return within


class _Within(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, context: Any, held: list[Tensor], *leaves: Tensor) -> Tensor:
        ctx.context, ctx.held, ctx.leaves = context, held, leaves
        return held[0].detach().clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        if not ctx.held:
            raise RuntimeError("This loss has run its backward pass, and cannot keep its graph for another.")
        # Other passes may share part of the graph, so it is freed by letting go of the value.
        with ctx.context():
            found = torch.autograd.grad(ctx.held.pop(), ctx.leaves, gradient, True, allow_unused=True)
        return None, None, *found


def _leaves(value: Tensor) -> list[Tensor]:
    nodes: list[Any] = [value.grad_fn]
    seen = set(nodes)
    for node in nodes:
        new = dict.fromkeys(one for one, _ in node.next_functions if one is not None and one not in seen)
        nodes += new
        seen.update(new)
    return [node.variable for node in nodes if hasattr(node, "variable")]
