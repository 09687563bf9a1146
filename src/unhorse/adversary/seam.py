"""Adversarial training in the user's own loop."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from unhorse.adversary.ascent import ascend
from unhorse.adversary.batch import Layout
from unhorse.adversary.discovery import config_of, find_embedding
from unhorse.adversary.hook import Hook
from unhorse.adversary.objectives import FGM, Objective
from unhorse.adversary.outputs import divergence
from unhorse.adversary.passes import Driver, Passes
from unhorse.adversary.replay import Replay
from unhorse.errors import UnhorseError


@dataclass(frozen=True)
class _ClosureDriver:
    forward: Callable[[], Any]
    weight: float
    scaler: torch.amp.GradScaler | None

    def train(self, criterion: Callable[[Any], Tensor]) -> None:
        value = criterion(self.forward())
        if value.requires_grad:
            torch.autograd.backward(self.scale(value if self.weight == 1 else self.weight * value))

    def scale(self, loss: Tensor) -> Tensor:
        return loss if self.scaler is None else self.scaler.scale(loss)


class Adversary:
    """Trains `model` against perturbations of its word embeddings.

    `objective` says how they are perturbed, and is `FGM()` by default. `embedding` is the module whose
    output is perturbed, or its name; by default it is found. With `batch_first=False` that module takes ids
    shaped (tokens, examples), and masks are shaped so too. `seed` drives random perturbations, which never
    draw on torch's own random state.

    After each batch, `clean_loss` holds its unperturbed loss and `adversarial_loss` the loss at its final
    perturbation. FreeLB has no clean pass, so its `clean_loss` is the loss at its random start.
    """

    def __init__(
        self,
        model: nn.Module,
        objective: Objective | None = None,
        *,
        embedding: nn.Module | str | None = None,
        batch_first: bool = True,
        seed: int = 0,
    ) -> None:
        self.objective = FGM() if objective is None else objective
        self.clean_loss: Tensor | None = None
        self.adversarial_loss: Tensor | None = None
        self.embedding = find_embedding(model, embedding)
        self._hook: Hook | None = Hook(self.embedding)
        self._model, self._config, self._batch_first = model, config_of(model), batch_first
        self._reentrant = self._started = False
        self._reseed(seed)

    @property
    def objective(self) -> Objective:
        return self._objective

    @objective.setter
    def objective(self, objective: Objective) -> None:
        if not isinstance(objective, Objective):
            raise UnhorseError(f"The objective must be one such as unhorse.FGM(), not {objective!r}.")
        self._objective = objective

    def remove(self) -> None:
        """Detach from the model for good. Only a compiled model needs this, to be rid of an inert hook."""
        if self._hook is not None:
            self._hook.remove()
        self._hook = None

    def backward(
        self,
        closure: Callable[[], Any],
        *,
        mask: Tensor,
        weight: float = 1.0,
        scaler: torch.amp.GradScaler | None = None,
        logits_mask: Tensor | None = None,
    ) -> Tensor:
        """Add the objective's gradient, times `weight`, to the parameters' `.grad`; return its plain value.

        `closure` runs the model on one batch, once for each pass. It returns a loss, a `(loss, logits)`
        pair or a Hugging Face output; for VAT and SMART, the logits alone will do. `mask` is shaped like the
        ids, true or 1 on real tokens. `logits_mask` picks the predictions that VAT and SMART compare: by
        default all, or those on real tokens where there is one for each input token. In half precision,
        `scaler` is the loop's `GradScaler`, which then scales each backward pass.
        """
        if not callable(closure):
            raise UnhorseError("backward runs the model itself. Pass it a function: lambda: model(**batch).")
        if not torch.is_grad_enabled():
            raise UnhorseError("backward needs gradients. Call it outside no_grad and inference_mode.")
        return self._drive(_ClosureDriver(closure, weight, scaler), mask, logits_mask)

    def _drive(self, driver: Driver, mask: Tensor, logits_mask: Tensor | None, share: float = 1.0) -> Tensor:
        """Run the objective's passes. `share` scales a divergence, a mean, to a loss that is not one."""
        if self._hook is None:
            raise UnhorseError("This adversary was removed from its model. Make a new one.")
        layout, replay = Layout(mask, self._batch_first), Replay(self._model)
        if getattr(self._config, "model_type", None) == "xlnet" and self._batch_first:
            layout = Layout(mask.flatten(0, -2).T, batch_first=False)  # XLNet transposes its input itself.
        keep_logits, first = self.objective.uses_logits, not self._started
        passes = Passes(
            self._hook, driver, layout, replay, self._generator, keep_logits, self._reentrant, first
        )
        if replay.static_graph and first:
            # A static graph is recorded in the first backward, which must therefore reach every parameter.
            passes.run(None, lambda output: 0 * output.loss, trains=True, gradient=False)

        def mean_divergence(clean: Tensor, perturbed: Tensor, *, symmetric: bool) -> Tensor:
            counted = self._counted(clean, mask) if logits_mask is None else logits_mask
            counted = None if counted is None else counted.to(clean.device).bool()
            problem = getattr(self._config, "problem_type", None)
            default = "squared" if problem in ("regression", "multi_label_classification") else "kl"
            classes = (getattr(self.objective, "divergence", None) or default) == "kl"
            return share * divergence(clean, perturbed, counted, symmetric=symmetric, classes=classes)

        losses = ascend(self.objective, passes, mean_divergence)
        self.clean_loss, self.adversarial_loss = losses.clean, losses.adversarial
        self._reentrant, self._started = passes.reentrant, True
        return losses.total

    def _counted(self, logits: Tensor, mask: Tensor) -> Tensor | None:
        if getattr(self._config, "is_encoder_decoder", False):
            return None
        if logits.shape[:-1] == mask.shape:
            return mask
        if logits.ndim == 3 and logits.shape[::2] == mask.shape and self._config is None:
            raise UnhorseError("The logits must have their classes last: (examples, tokens, classes).")
        return None

    def _reseed(self, seed: int) -> None:
        rank = distributed.get_rank() if distributed.is_available() and distributed.is_initialized() else 0
        self._seed = (seed + 1_000_003 * rank) % 2**63
        self._generators: dict[torch.device, torch.Generator] = {}

    def _generator(self, device: torch.device) -> torch.Generator:
        if device not in self._generators:
            self._generators[device] = torch.Generator(device).manual_seed(self._seed)
        return self._generators[device]
