"""Which calls of the embedding module are perturbed, and under which mask."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from unhorse.adversary.batch import Layout
from unhorse.errors import UnhorseError

Mask = Tensor | Sequence[Tensor] | Callable[[Tensor], Tensor]
"""One mask, one for each call in their order, or a function from a call's ids to its mask."""


class Masks:
    def __init__(self, mask: Mask, *, batch_first: bool, transposed: bool = False) -> None:
        """`transposed` is for a model such as XLNet, which transposes its ids before it embeds them."""
        self._batch_first, self._function = batch_first and not transposed, mask if callable(mask) else None
        is_list = isinstance(mask, list | tuple) and mask and all(isinstance(one, Tensor) for one in mask)
        given = [] if callable(mask) else mask if is_list else [mask]
        self._layouts = [Layout(one, batch_first) for one in given]  # type: ignore[arg-type]
        if transposed and batch_first:
            self._layouts = [Layout(one.mask.flatten(0, -2).T, batch_first=False) for one in self._layouts]

    @property
    def fewest(self) -> int:
        """The number of calls that a pass must perturb."""
        return max(1, len(self._layouts))

    def layout_for(self, number: int, ids: object, embeddings: Tensor) -> Layout | None:
        """Return the layout of a call that follows `number` perturbed ones, if it is to be perturbed too."""
        if self._function is None:
            layout = self._layouts[number] if number < len(self._layouts) else None
        elif not isinstance(ids, Tensor) or ids.is_floating_point():
            raise UnhorseError(
                "The module that embedding= names is not called with ids, so its masks cannot be found from "
                "them. Perturb the word embeddings, or give Adversary a list of masks."
            )
        else:  # A call without gradients is a teacher's or a reference model's.
            layout = Layout(self._function(ids), self._batch_first) if torch.is_grad_enabled() else None
        return layout if layout is not None and layout.fits(embeddings) else None

    def mismatch_error(self, seen: list[tuple[int, ...]], perturbed: int) -> UnhorseError:
        """Explain a pass that perturbed too few calls. `seen` has the shapes of the others."""
        if perturbed:
            return UnhorseError(
                f"Only {perturbed} of the closure's calls of the embedding module fitted a mask. Give one "
                "mask for each text that the model reads, in the order in which it reads them."
            )
        if self._layouts:
            return self._layouts[0].mismatch_error(seen)
        return UnhorseError(
            "No call of the embedding module had gradients and fitted its mask, so nothing could be "
            "perturbed. A loss that embeds under no_grad and again in its backward pass, as the Cached "
            "losses of sentence-transformers do, cannot be trained this way."
        )
