"""One batch as the adversary sees it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unhorse.errors import UnhorseError

GeneratorOn = Callable[[torch.device], torch.Generator]
"""Gives the adversary's own random generator on a device."""


@dataclass(frozen=True)
class Batch:
    """The batch that `Objective.direction` receives. unhorse builds it for you.

    `embeddings` are the clean ones, detached and shaped (examples, tokens, width), and `module` made them.
    `mask` is shaped (examples, tokens), with 1.0 on real tokens and 0.0 on padding. `ids` have that shape
    too, or are None if the module was not called with ids.
    """

    embeddings: Tensor
    mask: Tensor
    ids: Tensor | None
    module: nn.Module
    _generator: GeneratorOn

    def check_mask(self) -> None:
        real = self.mask.bool()
        padding = getattr(self.module, "padding_idx", None)
        is_all_padding = self.ids is not None and padding is not None and (self.ids[real] == padding).all()
        if not real.any() or is_all_padding:
            raise UnhorseError("The mask marks no real token. It must be true on words and false on padding.")

    def noise(self) -> Tensor:
        """Return Gaussian noise shaped like the embeddings, leaving torch's own random state alone."""
        device = self.embeddings.device
        return torch.randn(self.embeddings.shape, generator=self._generator(device), device=device)
