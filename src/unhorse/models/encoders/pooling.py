"""Each filter's strongest response to a text.

Only the winning window has a gradient, so on a CPU the backward pass visits that one alone. `embeddings` is
(texts, tokens, width) and zero on padding, and `weight` is (filters, width, the window's tokens).
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import conv2d, embedding_bag, max_pool2d, pad


def responses_to(embeddings: Tensor, weight: Tensor) -> Tensor:
    """Convolve, giving (texts, filters, 1, windows). A 2-D convolution has the faster memory layout."""
    if _by_hand(embeddings):
        embeddings, weight = embeddings.detach(), weight.detach()
    channels = embeddings[:, None].permute(0, 3, 1, 2)
    return conv2d(channels, weight[:, :, None], padding=(0, int(weight.shape[2]) - 1))


def strongest(responses: Tensor, embeddings: Tensor, weight: Tensor, mask: Tensor) -> Tensor:
    """Return the maxima, (texts, filters), over windows with a real token. This overwrites `responses`."""
    windows = responses.shape[3]
    only_padding = torch.arange(windows, device=mask.device) >= windows - (~mask).sum(1, keepdim=True)
    responses += torch.where(only_padding, -torch.inf, 0)[:, None, None]
    if torch.jit.is_tracing():  # type: ignore[attr-defined, no-untyped-call]
        # The model is being exported, and ONNX cannot pool over a window whose size varies.
        return responses.amax((2, 3))
    peaks, winners = max_pool2d(responses, (1, windows), return_indices=True)
    if not _by_hand(embeddings):
        return peaks.flatten(1)
    found: Tensor = _Winning.apply(embeddings, weight, winners.flatten(1), peaks.flatten(1))  # type: ignore[no-untyped-call]
    return found


def _by_hand(embeddings: Tensor) -> bool:
    return embeddings.device.type == "cpu"


class _Winning(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, embeddings: Tensor, weight: Tensor, winners: Tensor, peaks: Tensor) -> Tensor:
        ctx.save_for_backward(embeddings, weight, winners)
        return peaks.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        embeddings, weight, winners = ctx.saved_tensors
        (texts, tokens, width), (filters, _, span) = embeddings.shape, weight.shape
        # (texts, filters * span): the token under each of the winning windows' taps, and the tap's gradient.
        places = (winners[:, :, None] + torch.arange(1 - span, 1)).flatten(1)
        inside = (places >= 0) & (places < tokens)
        shares = gradient.to(weight.dtype).repeat_interleave(span, 1) * inside
        places = places.clamp(0, tokens - 1) + tokens * torch.arange(texts)[:, None]
        to_embeddings = to_weight = None
        if ctx.needs_input_grad[0]:
            order = places.flatten().argsort(stable=True)
            starts = pad(places.flatten().bincount(minlength=texts * tokens).cumsum(0), (1, -1))
            taps = weight.transpose(1, 2).flatten(0, 1)
            own = shares.flatten()[order]
            summed = embedding_bag(order % len(taps), taps, starts, mode="sum", per_sample_weights=own)
            to_embeddings = summed.view_as(embeddings)
        if ctx.needs_input_grad[1]:
            read = embeddings.flatten(0, 1).to(weight.dtype)
            summed = embedding_bag(places.T, read, mode="sum", per_sample_weights=shares.T)
            to_weight = summed.view(filters, span, width).transpose(1, 2)
        return to_embeddings, to_weight, None, None
