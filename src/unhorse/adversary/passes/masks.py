"""Which calls of the embedding module are perturbed, and under which mask."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from unhorse.adversary.batch import Batch, GeneratorOn
from unhorse.errors import UnhorseError

Mask = Tensor | Sequence[Tensor] | Callable[[Tensor], Tensor]
"""One mask, one for each call in their order, or a function from a call's ids to its mask."""


@dataclass(frozen=True)
class Shaper:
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

    def batch(self, ids: object, embeddings: Tensor, module: nn.Module, generator: GeneratorOn) -> Batch:
        def by_token(values: Tensor) -> Tensor:
            return self.from_model(values[..., None])[:, :, 0]

        clean = self.from_model(embeddings.detach()).clone()  # A model may go on to scale its own in place.
        mask = by_token(self.mask.to(embeddings.device).bool().float())
        ids = by_token(ids).long() if isinstance(ids, Tensor) and ids.shape == embeddings.shape[:-1] else None
        return Batch(clean, mask, ids, module, generator)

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


class Masks:
    def __init__(self, mask: Mask, *, batch_first: bool, transposed: bool = False) -> None:
        """`transposed` is for a model such as XLNet, which transposes its ids before it embeds them."""
        self._batch_first = batch_first and not transposed
        self._function = mask if callable(mask) else None
        given: Any = [] if callable(mask) else [mask]
        if isinstance(mask, list | tuple) and mask and all(isinstance(one, Tensor) for one in mask):
            given = mask
        self._shapers = [Shaper(one, batch_first) for one in given]
        if transposed and batch_first:
            self._shapers = [Shaper(one.mask.flatten(0, -2).T, batch_first=False) for one in self._shapers]

    @property
    def fewest(self) -> int:
        """The number of calls that a pass must perturb."""
        return max(1, len(self._shapers))

    def shaper_for(self, number: int, ids: object, embeddings: Tensor) -> Shaper | None:
        """Return the shaper of a call that follows `number` perturbed ones, if it is to be perturbed too."""
        if self._function is None:
            shaper = self._shapers[number] if number < len(self._shapers) else None
        elif not isinstance(ids, Tensor) or ids.is_floating_point():
            raise UnhorseError(
                "The module that embedding= names is not called with ids, so its masks cannot be found from "
                "them. Perturb the word embeddings, or give Adversary a list of masks."
            )
        else:  # A call without gradients is a teacher's or a reference model's.
            shaper = Shaper(self._function(ids), self._batch_first) if torch.is_grad_enabled() else None
        return shaper if shaper is not None and shaper.fits(embeddings) else None

    def mismatch_error(self, seen: list[tuple[int, ...]], perturbed: int) -> UnhorseError:
        """Explain a pass that perturbed too few calls. `seen` has the shapes of the others."""
        if perturbed:
            return UnhorseError(
                f"Only {perturbed} of the closure's calls of the embedding module fitted a mask. Give one "
                "mask for each text that the model reads, in the order in which it reads them."
            )
        if self._shapers:
            return self._shapers[0].mismatch_error(seen)
        return UnhorseError(
            "No call of the embedding module had gradients and fitted its mask, so nothing could be "
            "perturbed. A loss that embeds under no_grad and again in its backward pass, as the Cached "
            "losses of sentence-transformers do, cannot be trained this way."
        )
