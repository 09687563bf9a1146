"""Between the shape in which a model embeds a batch, and (examples, tokens, width)."""

from dataclasses import dataclass

from torch import Tensor

from unhorse.errors import UnhorseError


@dataclass(frozen=True)
class Layout:
    """`mask` is shaped like the ids. In (examples, choices, tokens), the choices share a radius."""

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

    def ours(self, theirs: Tensor) -> Tensor:
        """From anything with one vector for each token."""
        shaped = theirs.reshape(len(self.mask), -1, theirs.shape[-1])
        return shaped if self.batch_first else shaped.transpose(0, 1)

    def theirs(self, ours: Tensor, like: Tensor) -> Tensor:
        return (ours if self.batch_first else ours.transpose(0, 1)).reshape(like.shape).to(like.dtype)

    def misfit(self, seen: list[tuple[int, ...]]) -> UnhorseError:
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
