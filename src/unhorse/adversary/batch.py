"""One batch as the adversary sees it, and the layout in which the model holds it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from unhorse.errors import UnhorseError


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
    _generator: Callable[[torch.device], torch.Generator]

    def check_mask(self) -> None:
        real, padding = self.mask.bool(), getattr(self.module, "padding_idx", None)
        if not real.any() or (
            self.ids is not None and padding is not None and (self.ids[real] == padding).all()
        ):
            raise UnhorseError("The mask marks no real token. It must be true on words and false on padding.")

    def noise(self) -> Tensor:
        """Return Gaussian noise shaped like the embeddings, leaving torch's own random state alone."""
        device = self.embeddings.device
        return torch.randn(self.embeddings.shape, generator=self._generator(device), device=device)


@dataclass(frozen=True)
class Layout:
    """Converts between the shape in which a model embeds a batch and (examples, tokens, width).

    `mask` is shaped like the ids. If that is (examples, choices, tokens), the choices share a radius.
    """

    mask: Tensor
    batch_first: bool

    def __post_init__(self) -> None:
        if not isinstance(self.mask, Tensor) or self.mask.ndim not in (2, 3) or not self.mask.numel():
            raise UnhorseError(
                "mask must be a tensor of shape (examples, tokens), true or 1 on real tokens: the attention "
                "mask, or ids != padding."
            )

    def fits(self, embeddings: Tensor) -> bool:
        # A multiple-choice model folds the choices into the batch.
        return embeddings.shape[:-1] in (self.mask.shape, self.mask.flatten(0, -2).shape)

    def from_model(self, vectors: Tensor) -> Tensor:
        shaped = vectors.reshape(len(self.mask), -1, vectors.shape[-1])
        return shaped if self.batch_first else shaped.transpose(0, 1)

    def to_model(self, vectors: Tensor, like: Tensor) -> Tensor:
        return (vectors if self.batch_first else vectors.transpose(0, 1)).reshape(like.shape).to(like.dtype)

    def batch(
        self,
        ids: object,
        embeddings: Tensor,
        module: nn.Module,
        generator: Callable[[torch.device], torch.Generator],
    ) -> Batch:
        def by_token(values: Tensor) -> Tensor:
            return self.from_model(values[..., None])[:, :, 0]

        are_ids = isinstance(ids, Tensor) and ids.shape == embeddings.shape[:-1]
        return Batch(
            # This is a copy, since a model may go on to scale its embeddings in place.
            self.from_model(embeddings.detach()).clone(),
            by_token(self.mask.to(embeddings.device).bool().float()),
            by_token(ids).long() if are_ids and isinstance(ids, Tensor) else None,
            module,
            generator,
        )

    def mismatch_error(self, seen: list[tuple[int, ...]]) -> UnhorseError:
        shape = tuple(self.mask.shape)
        if not seen:
            return UnhorseError(
                "The closure never called the embedding module, so nothing could be perturbed. Run the model "
                "inside the closure, on ids rather than inputs_embeds, or name another module as embedding=."
            )
        fix = "Pass a mask shaped like the ids that the module receives."
        if seen[0][:-1] == shape[::-1]:
            fix += " If those are (tokens, examples), also give Adversary batch_first=False."
        elif len(seen[0]) == 3 and seen[0][0] == shape[0] and seen[0][1] > shape[1]:
            fix += " If the model pads its input, as Longformer does, pad each batch that far yourself."
        return UnhorseError(
            f"The embeddings have shape {seen[0]} and the mask {shape}, so nothing could be perturbed. {fix}"
        )
