"""Adversarial training in the Hugging Face `Trainer`, and in the trainers that are built on it."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import torch
from torch import Tensor, nn

from unhorse.adversary.integrations.driver import TrainerDriver, mask_of, plain_mask
from unhorse.adversary.objectives import FGM, IAdvT, Objective, embedding_part, excluding_ids
from unhorse.adversary.passes.discovery import config_of, find_embedding
from unhorse.adversary.passes.replay import Replay
from unhorse.adversary.seam import Adversary
from unhorse.adversary.timing import Timing
from unhorse.errors import UnhorseError, needs
from unhorse.runtime.host import is_at_least

try:
    import accelerate  # noqa: F401
    from transformers import Trainer, TrainingArguments, __version__
except ModuleNotFoundError as error:
    raise UnhorseError(f"AdversarialTrainer needs transformers and accelerate: {needs('hf')}") from error

if TYPE_CHECKING:
    from transformers import Trainer as _Host
else:
    _Host = object

AnyTrainer = TypeVar("AnyTrainer")

_IGNORED = -100
# These trainers of TRL's make their batches as they go, so a step cannot be repeated on the same batch.
_GENERATING = (
    "AsyncDistillationTrainer",
    "AsyncGRPOTrainer",
    "DistillationTrainer",
    "GOLDTrainer",
    "GRPOTrainer",
    "IWOPDTrainer",
    "OnlineDPOTrainer",
    "PPOTrainer",
    "RLOOTrainer",
    "SDFTTrainer",
    "SDPOTrainer",
)


class AdversarialTrainerMixin(_Host):  # type: ignore[misc]
    """Makes a subclass of Trainer adversarial: `class Mine(AdversarialTrainerMixin, Seq2SeqTrainer): ...`

    It adds the keyword arguments and the logs that `AdversarialTrainer` describes.
    """

    _seeded_at: int | None
    _logged: dict[str, tuple[Tensor, set[int]]]
    """Each figure's sum since the last log, and the steps or batches that it is to be averaged over."""
    _divides_by_items: bool | None
    _predictions_in_step = 0

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if Trainer in cls.__mro__[: cls.__mro__.index(AdversarialTrainerMixin)]:
            raise UnhorseError(f"List AdversarialTrainerMixin first among the bases of {cls.__name__}.")
        for base in cls.__mro__:
            if base.__module__.startswith("trl.") and base.__name__ in _GENERATING:
                raise UnhorseError(
                    f"TRL's {base.__name__} generates its own training texts, and cannot be made "
                    "adversarial. Its trainers on fixed texts can, such as SFTTrainer and DPOTrainer."
                )

    def __init__(
        self,
        *args: Any,
        objective: Objective | None = None,
        embedding: nn.Module | str | None = None,
        start: float = 0,
        every: int = 1,
        warmup: float | None = None,
        **kwargs: Any,
    ) -> None:
        for given in (*args, *kwargs.values()):
            _refuse_unsupported(given)
        timing = Timing(start, every, warmup)
        super().__init__(*args, **kwargs)
        self._become_adversarial(objective, embedding, timing)

    def _become_adversarial(
        self, objective: Objective | None, embedding: nn.Module | str | None, timing: Timing
    ) -> None:
        # Only now is n_gpu final: Trainer sets it to 1 for a model that a device_map spreads over GPUs.
        _refuse_unsupported(self.args, str(self.accelerator.distributed_type), self.args.n_gpu)
        self.objective = FGM() if objective is None else objective
        self._embedding = embedding
        self._adversary_timing = timing
        self._attach(self.model)
        if isinstance(part := embedding_part(self.objective), IAdvT) and not part.exclude:
            self.objective = excluding_ids(self.objective, self._non_word_ids())

    @property
    def objective(self) -> Any:
        """The objective. During `hyperparameter_search`, Trainer keeps a trial's score under this name."""
        return self._assigned

    @objective.setter
    def objective(self, value: Any) -> None:
        self._assigned = value
        if isinstance(value, Objective) or getattr(self, "hp_search_backend", None) is None:
            self._trained_on: Objective = value

    def training_step(
        self, model: nn.Module, inputs: Any, num_items_in_batch: Tensor | None = None
    ) -> Tensor:
        # The model may be wrapped for DDP, compiled or made anew by model_init, and each run has a new state.
        if model is not self._attacked or self.state is not self._run:
            self._adversary.remove()
            self._attach(model)
            if self._adversary_timing.start >= self.state.max_steps > 0:
                warnings.warn(
                    f"Training has {self.state.max_steps} steps, and so ends before the adversary's start.",
                    stacklevel=2,
                )
        adversary, step = self._adversary, self.state.global_step
        if self._seeded_at != step:  # A resumed run must draw the same noise.
            self._seeded_at = step
            adversary._reseed(self.args.seed * 2**32 + step)
        adversary.objective = self._trained_on
        adversary.step = step
        adversary._timing = self._adversary_timing.within(self.state.max_steps)
        inputs = self._prepare_inputs(inputs)
        compares = adversary._acting().uses_logits
        driver = TrainerDriver(
            self, super().training_step, model, inputs, num_items_in_batch, needs_logits=compares
        )
        if self._divides_by_items is None and driver.items is not None:
            self._find_scaling(driver, driver.items)
        share = self._share(driver) if compares else 1.0
        mask = mask_of(inputs, self._padding_id())
        value = adversary._drive(driver, mask, self._logits_mask(inputs), share)

        scale = (driver.total / value).nan_to_num(1.0)
        for name in ("clean_loss", "adversarial_loss"):
            if (loss := getattr(adversary, name)) is not None:
                # With no labelled row a loss is 0 / 0, though the objective is finite.
                loss = torch.where(value.isfinite(), loss.nan_to_num(), loss)
                self._add_to_log(name, scale * loss, step)
        if (size := adversary.perturbation_size) is not None:
            self._add_to_log("perturbation_size", size, adversary._batches)
        total: Tensor = driver.total
        return total

    def _add_to_log(self, name: str, value: Tensor, step_or_batch: int) -> None:
        total, counted = self._logged.get(name, (0, set()))
        counted.add(step_or_batch)
        self._logged[name] = total + value, counted

    def _padding_id(self) -> int | None:
        holders = (getattr(self.model, "tokenizer", None), self.processing_class, self._adversary._config)
        ids = (getattr(holder, "pad_token_id", None) for holder in holders)
        return next((one for one in ids if isinstance(one, int)), None)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        batches, items = super().get_batch_samples(*args, **kwargs)
        if items is not None and self._trained_on.uses_logits:
            self._predictions_in_step = sum(map(self._predictions, batches))
        return batches, items

    def log(self, logs: dict[str, float], *args: Any, **kwargs: Any) -> None:
        if "loss" in logs:
            for name, (total, counted) in self._logged.items():
                logs[name] = self.accelerator.reduce(total, "mean").item() / len(counted)
            self._logged = {}
        super().log(logs, *args, **kwargs)

    def _attach(self, model: nn.Module) -> None:
        embedding = self._embedding
        if isinstance(embedding, str):  # A name is within the user's model, and not within its wrappers.
            embedding = find_embedding(self.model, embedding)
        self._attacked = model
        self._adversary = Adversary(model, self._trained_on, embedding=embedding)
        self._run = self.state
        self._seeded_at = self._divides_by_items = None
        self._logged = {}

    def _logits_mask(self, inputs: Mapping[str, Any]) -> Tensor | None:
        """Return the mask of a decoder's real positions, or None where the attention mask serves."""
        labels = inputs.get("labels")
        if not getattr(config_of(self.model), "is_encoder_decoder", False) or not isinstance(labels, Tensor):
            return None
        by_token = labels.ndim == 2 and labels.shape[1] > 1 and not labels.is_floating_point()
        return labels != _IGNORED if by_token else None

    def _non_word_ids(self) -> tuple[int, ...]:
        tokenizer = self.processing_class or getattr(self.data_collator, "tokenizer", None)
        if not hasattr(tokenizer, "get_vocab"):
            warnings.warn(
                "Without processing_class=tokenizer, IAdvT may point at tokens that are no words.",
                stacklevel=3,
            )
            return ()
        from unhorse.text.subwords import Subwords  # The other objectives need nothing beyond transformers.

        return Subwords(tokenizer).non_word_ids(len(getattr(self._adversary.embedding, "weight", ())))

    def _find_scaling(self, driver: TrainerDriver, items: Tensor) -> None:
        """Find out whether the loss divides by all accumulated batches' labels, and warn if nothing does.

        Models that take `num_items_in_batch` often ignore it, so the only way to know is to try.
        """
        accumulated = self.args.gradient_accumulation_steps
        if accumulated == 1 and not self._trained_on.uses_logits:
            return
        replay = Replay(self.model)
        losses = []
        for factor in (1, 2):
            trial = replace(driver, model=self.model, items=factor * items, needs_logits=False, counted=True)
            with torch.no_grad(), replay.one_pass(trains=False, last=False):
                losses.append(trial.forward().abs())
        replay.rewind()
        if not losses[0] > 0:
            return
        self._divides_by_items = bool(losses[1] < 0.75 * losses[0])
        trainer_divides = getattr(self, "loss_is_scaled_for_ga", None) is False
        if accumulated > 1 and not self._divides_by_items and not trainer_divides:
            cure = "set trainer.model_accepts_loss_kwargs = False before train()"
            if self.compute_loss_func is not None:
                cure = "have compute_loss_func divide its summed loss by num_items_in_batch"
            elif not is_at_least(__version__, 4, 48):
                cure = "upgrade transformers to 4.48 or later"
            warnings.warn(
                f"Trainer expects this loss to be divided by num_items_in_batch, and it is not. With "
                f"gradient_accumulation_steps={accumulated}, the loss and its gradients are {accumulated} "
                f"times too large, here as in a plain Trainer. To mend that, {cure}.",
                stacklevel=2,
            )

    def _share(self, driver: TrainerDriver) -> float:
        """Return this batch's share of the step, if the loss divides by all accumulated batches' labels."""
        if driver.items is None or not self._divides_by_items:
            return 1.0
        count = self._predictions(driver.inputs)
        return count / max(count, self._predictions_in_step)

    def _predictions(self, inputs: Mapping[str, Any]) -> int:
        """Count the predictions that a divergence is averaged over."""
        labels = inputs["labels"]
        counted = self._logits_mask(inputs)
        if counted is None and (mask := plain_mask(inputs)) is not None and labels.shape == mask.shape:
            counted = mask
        return len(labels) if counted is None else max(1, int(counted.sum()))


class AdversarialTrainer(AdversarialTrainerMixin, Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` that trains against perturbations of the model's word embeddings.

    `objective` says how they are perturbed, and is `FGM()` by default; `Vanilla()` switches it off.
    `embedding` is the module whose output is perturbed, or its name; by default it is found. The adversary
    acts from the optimizer's step `start` on, on one step in `every`, and grows to full size over `warmup`
    steps. Below 1, `start` and `warmup` are shares of the whole training. Every other argument is Trainer's.

    The logs gain `clean_loss`, `adversarial_loss` and `perturbation_size`, which is relative to the
    embeddings. Each is a mean since the last log, and the last two are there only if the adversary has acted.
    Evaluation is untouched.
    """


def make_adversarial(
    trainer: AnyTrainer,
    objective: Objective | None = None,
    *,
    embedding: nn.Module | str | None = None,
    start: float = 0,
    every: int = 1,
    warmup: float | None = None,
) -> AnyTrainer:
    """Make a trainer that is already built adversarial, in place, and return it.

    It may be of any subclass of `transformers.Trainer` that trains on given texts through `compute_loss`.
    The other arguments are `AdversarialTrainer`'s.
    """
    given: Any = trainer
    if not isinstance(given, Trainer):
        raise UnhorseError(
            f"A {type(given).__name__} of {type(given).__module__} is no transformers.Trainer. For SetFit, "
            "pass trainer.st_trainer. In any other loop, use Adversary.loss."
        )
    own = type(given)
    timing = Timing(start, every, warmup)
    if not isinstance(given, AdversarialTrainerMixin):
        given.__class__ = type(own.__name__, (AdversarialTrainerMixin, own), {})
    try:
        given._become_adversarial(objective, embedding, timing)
    except UnhorseError:
        given.__class__ = own
        raise
    return trainer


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
