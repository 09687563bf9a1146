"""The seam: one forward hook on the embedding module's output. Weights are never edited."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from unhorse.adversary.objectives import FGM, Objective
from unhorse.errors import UnhorseError

Edit = Callable[[Tensor], Tensor]


class _Hook:
    """Applies `edit` to the module's output while one is set, and is inert otherwise."""

    edit: Edit | None = None

    def __call__(self, module: nn.Module, inputs: object, output: Tensor) -> Tensor | None:
        return None if self.edit is None else self.edit(output)


class Adversary:
    """Trains `model` against perturbations of its word embeddings.

    `embedding` is the module whose output is perturbed; by default, the model's only `nn.Embedding`.
    `seed` drives random perturbations, which never draw on torch's own random state.
    """

    def __init__(
        self,
        model: nn.Module,
        objective: Objective | None = None,
        *,
        embedding: nn.Module | None = None,
        seed: int = 0,
    ) -> None:
        self.objective = objective or FGM()
        self._seed = seed
        self._generator: torch.Generator | None = None
        self._hook = _Hook()
        module = _only_embedding(model) if embedding is None else embedding
        self._handle = module.register_forward_hook(self._hook)

    def remove(self) -> None:
        """Detach from the model."""
        self._handle.remove()

    def backward(self, closure: Callable[[], Any], *, mask: Tensor) -> Tensor:
        """Add the objective's gradient to the parameters' `.grad`, and return its detached value.

        `closure` runs the model on one batch, and returns a loss, a `(loss, logits)` pair or an object
        with a `.loss`. It is called twice. `mask` is (examples, tokens), true or 1 on real tokens.
        """
        objective, alpha = self.objective, self.objective.alpha
        real = mask.bool().float()
        sizes: list[Tensor] = []
        directions: list[Tensor] = []
        leaves: list[Tensor] = []

        def watch(embeddings: Tensor) -> Tensor:
            sizes.append(objective.size(embeddings, real))
            if not objective.follows_gradient:
                directions.append(self._noise_like(embeddings))
                return embeddings
            if alpha == 0 or not embeddings.requires_grad:
                # The table takes no gradient from this pass, so a leaf stands in for it.
                leaves.append(embeddings.detach().requires_grad_())
                embeddings = leaves[0].clone()
            embeddings.register_hook(directions.append)  # type: ignore[no-untyped-call]
            return embeddings

        # Rewinding the random state gives both passes the same dropout masks.
        accelerators = [] if mask.device.type == "cpu" else [mask.device]
        kind = mask.device.type if accelerators else "cuda"
        with torch.random.fork_rng(accelerators, device_type=kind), self._editing(watch, mask):
            clean = _loss_of(closure())
        if alpha > 0:
            torch.autograd.backward(alpha * clean)
        elif leaves:
            torch.autograd.backward(clean, inputs=leaves)
        clean = clean.detach()

        if not directions:
            raise UnhorseError(
                "The loss does not depend on the embeddings. Check embedding= and the closure."
            )
        step = objective.step(directions.pop(), sizes[0], real)
        with self._editing(lambda embeddings: embeddings + step.to(embeddings.dtype), mask):
            perturbed = _loss_of(closure())
        torch.autograd.backward((1 - alpha) * perturbed)
        return alpha * clean + (1 - alpha) * perturbed.detach()

    def _noise_like(self, embeddings: Tensor) -> Tensor:
        if self._generator is None:
            self._generator = torch.Generator(embeddings.device).manual_seed(self._seed)
        return torch.randn(embeddings.shape, generator=self._generator, device=embeddings.device)

    @contextmanager
    def _editing(self, edit: Edit, mask: Tensor) -> Iterator[None]:
        """Apply `edit` to the first embedding output that the mask describes."""
        done = False

        def once(embeddings: Tensor) -> Tensor:
            nonlocal done
            if done or embeddings.ndim != 3 or embeddings.shape[:2] != mask.shape:
                return embeddings
            done = True
            return edit(embeddings)

        self._hook.edit = once
        try:
            yield
        finally:
            self._hook.edit = None
        if not done:
            raise UnhorseError(
                f"The embedding module gave no output that fits a mask of shape {tuple(mask.shape)}, so "
                "nothing could be perturbed. Pass a mask of shape (examples, tokens), and as embedding= "
                "a module that the closure calls."
            )


def _only_embedding(model: nn.Module) -> nn.Module:
    tables = {name: module for name, module in model.named_modules() if isinstance(module, nn.Embedding)}
    if len(tables) != 1:
        found = f"several embedding tables ({', '.join(tables)})" if tables else "no nn.Embedding"
        raise UnhorseError(f"The model has {found}. Pass the module that embeds words as embedding=.")
    return next(iter(tables.values()))


def _loss_of(output: Any) -> Tensor:
    loss = output[0] if isinstance(output, tuple) else getattr(output, "loss", output)
    if not isinstance(loss, Tensor) or loss.ndim != 0:
        raise UnhorseError("The closure must return one loss, a (loss, logits) pair or an object with .loss.")
    return loss
