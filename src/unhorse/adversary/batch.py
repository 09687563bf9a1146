"""One batch as the adversary sees it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unhorse.errors import UnhorseError


@dataclass(frozen=True)
class Batch:
    embeddings: Tensor
    """(examples, tokens, width): the clean embeddings, detached."""
    mask: Tensor
    """(examples, tokens): 1.0 on real tokens and 0.0 on padding."""
    ids: Tensor | None
    """(examples, tokens), if the embedding module was called with ids."""
    module: nn.Module
    """The module that made the embeddings."""
    _generator: Callable[[torch.device], torch.Generator]

    def check_mask(self) -> None:
        real, padding = self.mask.bool(), getattr(self.module, "padding_idx", None)
        if not real.any() or (
            self.ids is not None and padding is not None and (self.ids[real] == padding).all()
        ):
            raise UnhorseError("The mask marks no real token. It must be true on words and false on padding.")

    def noise(self) -> Tensor:
        """Gaussian noise shaped like the embeddings. It leaves torch's own random state alone."""
        device = self.embeddings.device
        return torch.randn(self.embeddings.shape, generator=self._generator(device), device=device)
