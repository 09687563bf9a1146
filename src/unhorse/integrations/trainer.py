"""Adversarial training in the Hugging Face `Trainer`.

How Trainer scales a loss for accumulation differs by version and by model. Every pass that trains therefore
goes through its own `training_step`, with `compute_loss` wrapped to see and to weigh the output.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from unhorse.adversary.discovery import config_of, find_embedding
from unhorse.adversary.objectives import FGM, IAdvT, Objective
from unhorse.adversary.outputs import Output
from unhorse.adversary.replay import Replay
from unhorse.adversary.seam import Adversary
from unhorse.data.subwords import Subwords
from unhorse.errors import UnhorseError, needs

try:
    import accelerate  # noqa: F401
    from transformers import Trainer, TrainingArguments
except ModuleNotFoundError as error:
    raise UnhorseError(f"AdversarialTrainer needs transformers and accelerate: {needs('hf')}") from error

if TYPE_CHECKING:
    from transformers import Trainer as _Host
else:
    _Host = object

_IGNORED = -100
_LOGGED = ("clean_loss", "adversarial_loss")


@dataclass
class _TrainerDriver:
    """Drives the passes over one batch through Trainer."""

    trainer: Any
    training_step: Callable[..., Tensor]
    model: nn.Module
    inputs: Mapping[str, Any]
    items: Tensor | None
    total: Any = 0.0
    """This is the objective's value, scaled as Trainer scales a loss."""

    def forward(self) -> Any:
        self.model.train()
        with self.trainer.compute_loss_context_manager():
            return self._output(
                self.trainer.compute_loss, self.model, dict(self.inputs), num_items_in_batch=self.items
            )

    def train(self, criterion: Callable[[Any], Tensor]) -> None:
        # Patching the instance also wraps the compute_loss of a subclass that never calls super().
        original, patched = self.trainer.compute_loss, "compute_loss" in vars(self.trainer)
        self.trainer.compute_loss = lambda *args, **kwargs: criterion(self._output(original, *args, **kwargs))
        try:
            # The inputs are copied, since compute_loss may take the labels out.
            self.total = self.total + self.training_step(self.model, dict(self.inputs), self.items)
        finally:
            del self.trainer.compute_loss
            if patched:
                self.trainer.compute_loss = original

    def scale(self, loss: Tensor) -> Tensor:
        scaler = self.trainer.accelerator.scaler
        return loss if scaler is None else scaler.scale(loss)

    def _output(self, compute_loss: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self.trainer.objective.uses_logits:
            return compute_loss(*args, **kwargs)
        returned = compute_loss(*args, **kwargs | {"return_outputs": True})
        if isinstance(returned, Tensor):
            raise UnhorseError("For VAT and SMART, compute_loss must give (loss, outputs) if return_outputs.")
        return returned[0], Output.of(returned[1]).given_logits


class AdversarialTrainerMixin(_Host):  # type: ignore[misc]
    """Makes a subclass of Trainer adversarial: `class Mine(AdversarialTrainerMixin, Seq2SeqTrainer): ...`

    It adds the two keyword arguments and the two logged losses that `AdversarialTrainer` describes.
    """

    _seeded_at: int | None
    _logged: Any
    _logged_since: int | None
    _divides_by_items: bool | None
    _predictions_in_step = 0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if Trainer in cls.__mro__[: cls.__mro__.index(AdversarialTrainerMixin)]:
            raise UnhorseError(f"List AdversarialTrainerMixin first among the bases of {cls.__name__}.")

    def __init__(
        self,
        *args: Any,
        objective: Objective | None = None,
        embedding: nn.Module | str | None = None,
        **kwargs: Any,
    ) -> None:
        for given in (*args, *kwargs.values()):
            _refuse_unsupported(given)
        super().__init__(*args, **kwargs)
        # Only now is n_gpu final: Trainer sets it to 1 for a model that a device_map spreads over GPUs.
        _refuse_unsupported(self.args, str(self.accelerator.distributed_type), self.args.n_gpu)
        self.objective = FGM() if objective is None else objective
        self._embedding = embedding
        self._attach(self.model)
        if isinstance(self.objective, IAdvT) and not self.objective.exclude:
            self.objective = replace(self.objective, exclude=self._not_words())

    def training_step(
        self, model: nn.Module, inputs: Any, num_items_in_batch: Tensor | None = None
    ) -> Tensor:
        # The model may be wrapped for DDP, compiled or made anew by model_init, and each run has a new state.
        if model is not self._attacked or self.state is not self._run:
            self._adversary.remove()
            self._attach(model)
        if self._seeded_at != self.state.global_step:  # A resumed run must draw the same noise.
            self._seeded_at = self.state.global_step
            self._adversary._reseed(self.args.seed * 2**32 + self.state.global_step)
        self._adversary.objective = self.objective
        inputs = self._prepare_inputs(inputs)
        driver = _TrainerDriver(self, super().training_step, model, inputs, num_items_in_batch)
        if self._divides_by_items is None and driver.items is not None:
            self._find_scaling(driver, driver.items)
        share = self._share(driver) if self.objective.uses_logits else 1.0
        value = self._adversary._drive(driver, _mask(inputs), self._logits_mask(inputs), share)

        scale = (driver.total / value).nan_to_num(1.0)
        losses = (self._adversary.clean_loss, self._adversary.adversarial_loss)
        both = torch.stack([loss for loss in losses if loss is not None])
        # With no labelled row a loss is 0 / 0, though the objective is finite.
        self._logged = self._logged + scale * torch.where(value.isfinite(), both.nan_to_num(), both)
        if self._logged_since is None:
            self._logged_since = self.state.global_step
        total: Tensor = driver.total
        return total

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        batches, items = super().get_batch_samples(*args, **kwargs)
        if items is not None and self.objective.uses_logits:
            self._predictions_in_step = sum(map(self._predictions, batches))
        return batches, items

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs and self._logged_since is not None:
            steps = max(1, self.state.global_step - self._logged_since)
            means = self.accelerator.reduce(self._logged, "mean") / steps
            logs.update(zip(_LOGGED, means.tolist(), strict=True))
            self._logged, self._logged_since = 0.0, None
        super().log(logs, *args, **kwargs)

    def _attach(self, model: nn.Module) -> None:
        embedding = self._embedding
        if isinstance(embedding, str):  # A name is within the user's model, and not within its wrappers.
            embedding = find_embedding(self.model, embedding)
        self._attacked, self._adversary = model, Adversary(model, self.objective, embedding=embedding)
        self._run = self.state
        self._seeded_at = self._logged_since = self._divides_by_items = None
        self._logged = 0.0

    def _logits_mask(self, inputs: Mapping[str, Any]) -> Tensor | None:
        """Return the mask of a decoder's real positions, or None where the attention mask serves."""
        labels = inputs.get("labels")
        if not getattr(config_of(self.model), "is_encoder_decoder", False) or not isinstance(labels, Tensor):
            return None
        by_token = labels.ndim == 2 and labels.shape[1] > 1 and not labels.is_floating_point()
        return labels != _IGNORED if by_token else None

    def _not_words(self) -> tuple[int, ...]:
        tokenizer = self.processing_class or getattr(self.data_collator, "tokenizer", None)
        if not hasattr(tokenizer, "get_vocab"):
            warnings.warn(
                "Without processing_class=tokenizer, IAdvT may point at tokens that are no words.",
                stacklevel=3,
            )
            return ()
        return Subwords(tokenizer).non_word_ids(len(getattr(self._adversary.embedding, "weight", ())))

    def _find_scaling(self, driver: _TrainerDriver, items: Tensor) -> None:
        """Find out whether the loss divides by all accumulated batches' labels, and warn if nothing does.

        Models that take `num_items_in_batch` often ignore it, so the only way to know is to try.
        """
        accumulated = self.args.gradient_accumulation_steps
        if accumulated == 1 and not self.objective.uses_logits:
            return
        replay, losses = Replay(self.model), []
        for factor in (1, 2):
            with torch.no_grad(), replay.one_pass(trains=False, last=False):
                output = replace(driver, model=self.model, items=factor * items).forward()
            losses.append((output[0] if self.objective.uses_logits else output).abs())
        replay.rewind()
        if not losses[0] > 0:
            return
        self._divides_by_items = bool(losses[1] < 0.75 * losses[0])
        trainer_divides = getattr(self, "loss_is_scaled_for_ga", None) is False
        if accumulated > 1 and not self._divides_by_items and not trainer_divides:
            cure = (
                "set trainer.model_accepts_loss_kwargs = False before train()"
                if self.compute_loss_func is None
                else "have compute_loss_func divide its summed loss by num_items_in_batch"
            )
            warnings.warn(
                f"Trainer expects this loss to be divided by num_items_in_batch, and it is not. With "
                f"gradient_accumulation_steps={accumulated}, the loss and its gradients are {accumulated} "
                f"times too large, here as in a plain Trainer. To mend that, {cure}.",
                stacklevel=2,
            )

    def _share(self, driver: _TrainerDriver) -> float:
        """Return this batch's share of the step, if the loss divides by all accumulated batches' labels."""
        if driver.items is None or not self._divides_by_items:
            return 1.0
        count = self._predictions(driver.inputs)
        return count / max(count, self._predictions_in_step)

    def _predictions(self, inputs: Mapping[str, Any]) -> int:
        """Count the predictions that a divergence is averaged over."""
        counted, labels = self._logits_mask(inputs), inputs["labels"]
        if counted is None and labels.shape == _mask(inputs).shape:
            counted = _mask(inputs)
        return len(labels) if counted is None else max(1, int(counted.sum()))


class AdversarialTrainer(AdversarialTrainerMixin, Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` that trains against perturbations of the model's word embeddings.

    `objective` says how they are perturbed, and is `FGM()` by default. `embedding` is the module whose output
    is perturbed, or its name; by default it is found. Every other argument is Trainer's. The logs gain
    `clean_loss` and `adversarial_loss`. Evaluation is untouched.
    """


def _mask(inputs: Mapping[str, Any]) -> Tensor:
    ids, mask = inputs.get("input_ids"), inputs.get("attention_mask")
    if isinstance(mask, Tensor) and (ids is None or mask.shape == ids.shape):
        return mask
    if not isinstance(ids, Tensor):
        raise UnhorseError("A batch must hold input_ids or an attention_mask, to tell words from padding.")
    return torch.ones_like(ids)


def _refuse_unsupported(arguments: Any, launched: str = "", gpus: int = 1) -> None:
    if not isinstance(arguments, TrainingArguments):
        return
    causes = {
        "DeepSpeed": arguments.deepspeed or "DEEPSPEED" in launched,
        "FSDP": arguments.fsdp or "FSDP" in launched,
        "DataParallel, which Trainer uses when one process sees several GPUs": gpus > 1,
    }
    for name, used in causes.items():
        if used:
            raise UnhorseError(
                f"AdversarialTrainer runs several backward passes a step, which does not work with {name}. "
                "Use one GPU, or DDP by launching with torchrun."
            )
    if "lomo" in str(arguments.optim).lower() or "layerwise" in str(arguments.optim).lower():
        raise UnhorseError(
            f"optim={arguments.optim} steps within each backward pass. Choose another optimizer."
        )
