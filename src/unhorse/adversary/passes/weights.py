"""The step of the weights within one batch, for the objectives that perturb them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
from torch import Tensor, nn

from unhorse.adversary.batch import GeneratorOn
from unhorse.adversary.objectives import WeightObjective
from unhorse.errors import UnhorseError


class WeightStep:
    def __init__(self, objective: WeightObjective, model: nn.Module, generator: GeneratorOn) -> None:
        self._objective = objective
        self._generator = generator
        self.follows_gradient = not objective.random
        self.parameters = [one for one in model.parameters() if one.requires_grad and objective.moves(one)]
        if any(hasattr(one, "placements") for one in self.parameters):
            raise UnhorseError(
                f"{type(objective).__name__} needs whole weights and their gradients, and these are sharded. "
                "Use DDP, or an objective that perturbs only the embeddings."
            )
        self._gradients: dict[int, Tensor] = {}
        self._steps: tuple[list[Tensor], list[Tensor]] | None = None

    def aim(self, gradients: Sequence[Tensor | None]) -> None:
        """Take the gradient of each of `parameters`."""
        self._gradients = {at: one.to_dense() for at, one in enumerate(gradients) if one is not None}

    def reverse(self) -> None:
        self._gradients = {number: -gradient for number, gradient in self._gradients.items()}

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Take the gradients from the backward pass within, apart from any that have been accumulated."""
        with ExitStack() as stack:
            for number, parameter in enumerate(self.parameters):
                stack.enter_context(parameter.register_hook(partial(self._add, number)))  # type: ignore[no-untyped-call]
            yield

    @contextmanager
    def taken(self) -> Iterator[None]:
        """Perturb the weights, and then put back a copy of them, since subtracting the step would round."""
        weights, steps = self._steps = self._steps or self._weights_and_steps()
        if not weights:
            yield
            return
        originals = [weight.clone() for weight in weights]
        try:
            torch._foreach_add_(weights, steps)
            torch.clear_autocast_cache()
            yield
        finally:
            torch._foreach_copy_(weights, originals)  # One call cannot be interrupted halfway.
            torch.clear_autocast_cache()

    def _add(self, number: int, gradient: Tensor | None) -> None:
        if gradient is not None:
            earlier = self._gradients.get(number)
            dense = gradient.detach().to_dense()
            # It is copied, since autograd may make it the parameter's own gradient and add to that.
            self._gradients[number] = dense.clone() if earlier is None else earlier + dense

    def _weights_and_steps(self) -> tuple[list[Tensor], list[Tensor]]:
        # Through `data`, autograd does not see the edit, which is undone before any other graph is used.
        weights = [one.data for one in self.parameters]
        directions, self._gradients = self._gradients, {}
        if not self.follows_gradient:
            directions = {
                number: torch.randn(one.shape, generator=self._generator(one.device), device=one.device)
                for number, one in enumerate(weights)
            }
        weights = [weights[number] for number in directions]
        steps = self._objective.steps(weights, list(directions.values())) if weights else []
        return weights, [step.to(weight.dtype) for weight, step in zip(weights, steps, strict=True)]
