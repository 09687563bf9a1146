"""Adversarial training in the user's own loop."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, distributed, nn

from unhorse.adversary.ascent import Losses, ascend
from unhorse.adversary.objectives import FGM, Objective, WeightObjective, embedding_part
from unhorse.adversary.passes.discovery import config_of, find_embedding
from unhorse.adversary.passes.hook import Hook
from unhorse.adversary.passes.masks import Mask, Masks
from unhorse.adversary.passes.outputs import Output, divergence
from unhorse.adversary.passes.passes import Driver, Passes
from unhorse.adversary.passes.replay import Replay
from unhorse.adversary.passes.weights import WeightStep
from unhorse.adversary.timing import Timing
from unhorse.errors import UnhorseError

_ABSURD_SIZE = 0.5
_LOSS_SCALE = 2.0**10  # A framework's scaler is out of reach, and a power of two rounds nothing.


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


@dataclass(frozen=True)
class _KeepingDriver:
    """Leaves the backward pass to the caller."""

    forward: Callable[[], Any]
    terms: list[Tensor]

    def train(self, criterion: Callable[[Any], Tensor]) -> None:
        self.terms.append(criterion(self.forward()))

    def scale(self, loss: Tensor) -> Tensor:
        return _LOSS_SCALE * loss


class Adversary:
    """Trains `model` against perturbations of its word embeddings.

    `objective` says how they are perturbed, and is `FGM()` by default; `Vanilla()` switches it off.
    `embedding` is the module whose output is perturbed, or its name. By default it is found, and it may be a
    hidden layer. With `batch_first=False` that module takes ids shaped (tokens, examples), and masks are
    shaped so too. `seed` drives random perturbations, which never draw on torch's own random state.

    The adversary acts from step `start` on, on one step in `every`, and its radius grows to full size over
    `warmup` steps; by default only `AWP` warms up. The other steps take one clean pass. Each call of `loss`
    or `backward` is a step, and `step` counts them from 0. Assign to it when you resume, or to count an
    optimizer's steps instead.

    After each batch, `clean_loss` holds its unperturbed loss and `adversarial_loss` the loss at its final
    perturbation, or None if it had none. FreeLB has no clean pass, so its `clean_loss` is the loss at its
    random start.
    """

    def __init__(
        self,
        model: nn.Module,
        objective: Objective | None = None,
        *,
        embedding: nn.Module | str | None = None,
        batch_first: bool = True,
        seed: int = 0,
        start: int = 0,
        every: int = 1,
        warmup: int | None = None,
    ) -> None:
        if any(isinstance(steps, float) and 0 < steps < 1 for steps in (start, warmup)):
            raise UnhorseError(
                "start and warmup count steps. Multiply a share by the length of your training."
            )
        self._timing = Timing(start, every, warmup)
        self.step = 0
        self._batches = 0
        self._warns = True
        self._losses: Losses | None = None
        self.objective = FGM() if objective is None else objective
        self.clean_loss: Tensor | None = None
        self.adversarial_loss: Tensor | None = None
        self.embedding = find_embedding(model, embedding)
        self._hook: Hook | None = Hook()
        self._model = model
        self._config = config_of(model)
        self._batch_first = batch_first
        self._reentrant = False
        self._reseed(seed)

    @property
    def objective(self) -> Objective:
        return self._objective

    @objective.setter
    def objective(self, objective: Objective) -> None:
        if not isinstance(objective, Objective):
            raise UnhorseError(f"The objective must be one such as unhorse.FGM(), not {objective!r}.")
        self._objective = objective

    @property
    def perturbation_size(self) -> Tensor | None:
        """The L2 norm of the last batch's perturbation as a share of its embeddings', or None without one."""
        return None if self._losses is None else self._losses.relative_size()

    def remove(self) -> None:
        """Detach from the model for good. Only a compiled model needs this, to be rid of an inert hook."""
        if self._hook is not None:
            self._hook.remove()
        self._hook = None

    def backward(
        self,
        closure: Callable[[], Any],
        *,
        mask: Mask,
        weight: float = 1.0,
        scaler: torch.amp.GradScaler | None = None,
        logits_mask: Tensor | None = None,
    ) -> Tensor:
        """Add the objective's gradient, times `weight`, to the parameters' `.grad`; return its plain value.

        `closure` runs the model on one batch, once for each pass. It returns a loss, a `(loss, logits)`
        pair or a Hugging Face output; for VAT and SMART, the logits alone will do.

        `mask` is shaped like the ids, true or 1 on real tokens. For a model that reads several texts, as a
        siamese one does, give a list of masks in the order of reading, or a function from ids to their mask.

        `logits_mask` picks the predictions that VAT and SMART compare: by default all, or those on real
        tokens where there is one for each input token. In half precision, `scaler` is the loop's
        `GradScaler`, which then scales each backward pass.
        """
        _check_closure("backward", closure)
        if not torch.is_grad_enabled():
            raise UnhorseError("backward needs gradients. Call it outside no_grad and inference_mode.")
        _refuse_lost_gradients()
        value = self._drive(_ClosureDriver(closure, weight, scaler), mask, logits_mask)
        self.step += 1
        return value

    def loss(self, closure: Callable[[], Any], *, mask: Mask, logits_mask: Tensor | None = None) -> Tensor:
        """Return the objective's value, as a scalar whose ordinary `backward()` gives its gradient.

        Use it wherever a framework runs the backward pass, and so keeps its own scaling, accumulation and
        synchronisation. It holds every pass's activations until then, which `backward` does not. Under
        `no_grad` it returns the clean loss. The arguments are as for `backward`.
        """
        _check_closure("loss", closure)
        if not torch.is_grad_enabled():
            clean = Output.of(closure()).loss
            return self._record(Losses(clean, clean, None))
        terms: list[Tensor] = []
        value = self._drive(_KeepingDriver(closure, terms), mask, logits_mask, terms=terms)
        self.step += 1
        total = torch.stack(terms).sum()
        return value + (total - total.detach()).nan_to_num()  # This adds only the terms' gradient.

    def _acting(self) -> Objective:
        return self._timing.at(self.step, self.objective)

    def _drive(
        self,
        driver: Driver,
        mask: Mask,
        logits_mask: Tensor | None,
        share: float = 1.0,
        terms: list[Tensor] | None = None,
    ) -> Tensor:
        """Run this step's passes. `share` scales a divergence, a mean, to a loss that is not one."""
        if self._hook is None:
            raise UnhorseError("This adversary was removed from its model. Make a new one.")
        transposed = getattr(self._config, "model_type", None) == "xlnet"
        masks = Masks(mask, batch_first=self._batch_first, transposed=transposed)
        if not (objective := self._acting()):
            return self._record(_clean_pass(driver, labelled=not self.objective.uses_logits))
        replay = Replay(self._model)
        if replay.static_graph and terms is not None:
            raise UnhorseError(
                "DDP with static_graph=True allows one pass for each backward. Use backward here."
            )
        passes = Passes(
            self.embedding,
            self._hook,
            driver,
            masks,
            replay,
            self._generator,
            keep_logits=objective.uses_logits,
            reentrant=self._reentrant,
            first_batch=self._batches == 0,
            terms=terms,
        )
        if isinstance(objective, WeightObjective):
            passes.weights = WeightStep(objective, self._model, self._generator)
        part = embedding_part(objective)
        if replay.static_graph and passes.first_batch:
            # A static graph is recorded in the first backward, which must therefore reach every parameter.
            passes.run((), lambda output: 0 * output.loss, trains=True, gradient=False)

        def mean_divergence(clean: Tensor, perturbed: Tensor, *, symmetric: bool) -> Tensor:
            counted = logits_mask
            if counted is None and isinstance(mask, Tensor):
                counted = self._default_logits_mask(clean, mask)
            counted = None if counted is None else counted.to(clean.device).bool()
            problem = getattr(self._config, "problem_type", None)
            default = "squared" if problem in ("regression", "multi_label_classification") else "kl"
            classes = (getattr(part, "divergence", None) or default) == "kl"
            return share * divergence(clean, perturbed, counted, symmetric=symmetric, classes=classes)

        total = self._record(ascend(objective, passes, mean_divergence))
        self._reentrant = passes.reentrant
        self._batches += 1
        is_power_of_two = self._batches.bit_count() == 1  # Reading the size makes a GPU wait, so it is rare.
        if self._warns and part is not None and part.follows_gradient and is_power_of_two:
            self._warn_of_size()
        return total

    def _warn_of_size(self) -> None:
        if (size := self.perturbation_size) is not None and (warning := size_warning(float(size))):
            self._warns = False
            warnings.warn(warning, stacklevel=4)

    def _record(self, losses: Losses) -> Tensor:
        self._losses = losses
        self.clean_loss, self.adversarial_loss = losses.clean, losses.adversarial
        return losses.total

    def _default_logits_mask(self, logits: Tensor, mask: Tensor) -> Tensor | None:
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


def size_warning(size: float) -> str | None:
    """Return a warning if a perturbation of this size, relative to the embeddings, is absurd."""
    if not size > _ABSURD_SIZE:
        return None
    return (
        f"The perturbation is {size:.0%} as large as the embeddings, so it drowns the text. An absolute "
        "epsilon means little apart from their scale, and a strength of 0.01 to 0.05 is usual."
    )


def _clean_pass(driver: Driver, *, labelled: bool) -> Losses:
    losses: list[Losses] = []

    def criterion(returned: Any) -> Tensor:
        output = Output.of(returned)
        # A batch without labels teaches only through the adversary.
        value = output.loss if labelled or output.given_loss is not None else 0 * output.logits.tanh().sum()
        losses.append(Losses(value.detach(), output.detached(keep_logits=False).given_loss, None))
        return value

    driver.train(criterion)
    return losses[0]


def _check_closure(method: str, closure: object) -> None:
    if not callable(closure):
        raise UnhorseError(f"{method} runs the model itself. Pass it a function: lambda: model(**batch).")


def _refuse_lost_gradients() -> None:
    """Refuse to run in a step of Lightning's, if that would clear the gradients or not average them."""
    frame = inspect.currentframe()
    while frame is not None and frame.f_code.co_name != "training_step":
        frame = frame.f_back
    module: Any = frame and frame.f_locals.get("self")
    if not hasattr(module, "automatic_optimization") or getattr(module, "_trainer", None) is None:
        return
    if module.automatic_optimization:
        raise UnhorseError(
            "Lightning clears the gradients after training_step, so backward would train nothing here. "
            "Return adversary.loss(closure, mask=...) instead."
        )
    if module.trainer.world_size > 1:
        raise UnhorseError(
            "Lightning averages the processes' gradients only in its own backward pass. Call "
            "self.manual_backward(adversary.loss(closure, mask=...)) instead."
        )
