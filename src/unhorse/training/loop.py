"""The one training loop: for classifiers and language models, vanilla and adversarial.

Everything random in a fit follows from its seed, whatever the objective. Fits with one seed therefore share
their starting weights, batches and dropout masks.
"""

import copy
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import clip_grads_with_norm_, get_total_norm

from unhorse.adversary.objectives import excluding_ids
from unhorse.adversary.seam import Adversary
from unhorse.adversary.timing import Timing
from unhorse.models.networks import MicroBatch
from unhorse.runtime.machine import keeping_random_state, seed_generators
from unhorse.training.checkpoints import TrainingState, Underway
from unhorse.training.deferred import DeferredRows
from unhorse.training.trainable import EpochMetrics, Net, Step, Trainable, checked

GiveUp = Callable[[list[float]], bool]
"""Asked after each epoch, with the dev scores so far."""

_MAX_GRADIENT_NORM = 1.0
_AVERAGED_SHARE = 0.2  # The average looks back over about this share of the steps so far.
_AVERAGE_EVERY = 4
_LARGE_MATRIX = 100_000  # With fewer entries, work on the whole embedding matrix costs next to nothing.
_WORDS_A_TOKEN = 4  # Deferring pays once the vocabulary is this many times as large as a batch.
_CHECKPOINT_STEPS = 1000  # A longer epoch is also saved after this many steps.


def train(
    trainable: Trainable[Net, EpochMetrics],
    seed: int,
    device: torch.device,
    checkpoint: Path | None = None,
    on_progress: Callable[[float], None] = lambda epochs: None,
    give_up: GiveUp = lambda curve: False,
) -> tuple[Net, list[EpochMetrics]]:
    """Train, going on from `checkpoint` if it exists. Return the best epoch's network and all epochs."""

    def save() -> None:
        if checkpoint is not None:
            state.save(checkpoint)

    with keeping_random_state(device):
        state = start(trainable, seed, device)
        if checkpoint is not None and checkpoint.exists():
            state.restore(checkpoint, trainable.epoch_metrics)
        while len(state.epochs) < trainable.settings.epochs and not trainable.should_stop(state.epochs):
            if state.epochs and give_up([epoch.dev_score for epoch in state.epochs]):
                break
            run_epoch(state, trainable, seed, on_progress, save)
            ended = state.underway
            scores = trainable.evaluate(state.average, ended.loss / ended.size, len(state.epochs) + 1)
            state.epochs.append(scores.model_copy(update={"perturbation_size": ended.perturbation_size}))
            state.underway, state.carried = Underway(), {}
            if trainable.best(state.epochs) == len(state.epochs):
                state.best.load_state_dict(state.average.state_dict())
            save()
    return state.best, state.epochs


def start(
    trainable: Trainable[Net, EpochMetrics], seed: int, device: torch.device
) -> TrainingState[Net, EpochMetrics]:
    seed_generators(seed, device)
    network = trainable.build()
    network.train().to(device)
    average, best = copy.deepcopy(network), copy.deepcopy(network)
    for kept in (average, best):
        kept.eval().to(device)  # This also makes a copied LSTM's weights one block again, for cuDNN.
    settings = trainable.settings
    matrix = network.embedding.weight
    groups: list[dict[str, Any]] = [
        {"params": [matrix], "lr": settings.embedding_learning_rate},
        {"params": [one for one in network.parameters() if one is not matrix], "lr": settings.learning_rate},
    ]
    optimizer: torch.optim.Optimizer
    if settings.optimizer == "adadelta":
        optimizer = torch.optim.Adadelta(groups, rho=0.95, weight_decay=settings.weight_decay)
    else:
        optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    return TrainingState(network, average, best, optimizer)


def run_epoch(
    state: TrainingState[Net, EpochMetrics],
    trainable: Trainable[Net, EpochMetrics],
    seed: int,
    on_progress: Callable[[float], None],
    save: Callable[[], None],
) -> None:
    """Take the steps that are left of an epoch, and count them in `state.underway`."""
    settings = trainable.settings
    epoch = len(state.epochs)
    so_far = state.underway
    random = np.random.default_rng([seed, epoch])
    dropout_seed, noise_seed = random.integers(2**62, size=2).tolist()
    count, steps = trainable.steps(state.network, epoch, random, state.carried)
    for _ in islice(steps, so_far.steps):  # A resumed epoch passes over the steps that it has taken.
        pass
    matrix, layers = state.optimizer.param_groups
    deferred = defer_rows(state, trainable)
    adversary = None
    while so_far.steps < count:
        if so_far.steps % _CHECKPOINT_STEPS == 0:
            seed_generators(dropout_seed + so_far.steps, state.network.device)
            adversary = _adversary_for(state.network, trainable, count, noise_seed + so_far.steps)
        step = next(steps)  # Making a step may draw random numbers, so it comes after the seeding.
        if adversary is not None:
            adversary.step = epoch * count + so_far.steps
        so_far.steps += 1
        steps_left = count - so_far.steps
        progress = epoch + so_far.steps / count
        rate = trainable.rate((progress - 0.5 / count) / settings.epochs)
        matrix["lr"], layers["lr"] = rate * settings.embedding_learning_rate, rate * settings.learning_rate

        loss = take_step(state.optimizer, adversary, step, deferred)
        so_far.loss += checked(loss, epoch + 1) * step.size
        so_far.size += step.size
        if so_far.steps % _AVERAGE_EVERY == 0 or not steps_left:
            _update_average(state.average, state.network, epoch * count + so_far.steps, deferred)

        # Reading the size makes a GPU wait, so it is read only where the adversary may act for the last time.
        if adversary is not None and steps_left < (settings.every or 1) * adversary.objective.plan.every:
            size = adversary.perturbation_size
            if size is not None:
                so_far.perturbation_size = float(size)
        is_checkpoint = so_far.steps % _CHECKPOINT_STEPS == 0
        if deferred is not None and (is_checkpoint or not steps_left):
            deferred.settle()
        if is_checkpoint:
            save()
        on_progress(progress)


def _adversary_for(
    network: Net, trainable: Trainable[Net, EpochMetrics], steps_an_epoch: int, seed: int
) -> Adversary | None:
    if trainable.objective is None:
        return None
    settings = trainable.settings
    # At full size from the first step, the adversary can keep the model from ever starting to learn.
    warmup = steps_an_epoch if settings.warmup is None else settings.warmup
    adversary = Adversary(network, excluding_ids(trainable.objective, trainable.non_word_ids), seed=seed)
    timing = Timing(settings.start or 0, settings.every or 1, warmup)
    adversary._timing = timing.within(steps_an_epoch * settings.epochs)
    adversary._warns = False  # The result gets a note instead.
    return adversary


def defer_rows(
    state: TrainingState[Net, EpochMetrics], trainable: Trainable[Net, EpochMetrics]
) -> DeferredRows | None:
    """On a CPU, spare a step the work on the rows of the embedding matrix that it does not read."""
    module = state.network.embedding
    tokens = trainable.tokens_a_step
    if tokens is None or state.network.device.type != "cpu" or trainable.settings.optimizer != "adam":
        return None
    if module.weight.numel() < _LARGE_MATRIX or len(module.weight) <= _WORDS_A_TOKEN * tokens:
        return None
    deferred = DeferredRows(module.weight, state.average.embedding.weight, state.optimizer)
    module.forward = deferred.look_up  # type: ignore[method-assign]
    return deferred


def take_step(
    optimizer: torch.optim.Optimizer,
    adversary: Adversary | None,
    step: Step,
    deferred: DeferredRows | None = None,
) -> Tensor:
    """Add up the gradients of all the step's losses, and move the weights. Return the loss."""
    if step.unlabelled is not None:
        # The labelled batches keep the dropout masks that they have in the other arms.
        with keeping_random_state(step.unlabelled.mask.device):
            _backward(adversary, step.unlabelled)
    loss = torch.stack([batch.weight * _backward(adversary, batch) for batch in step.micro_batches]).sum()
    for penalise in step.penalties:
        if (penalty := penalise()) is not None:
            torch.autograd.backward(penalty)
            loss += penalty.detach()
    # The embedding matrix's gradient cannot explode alone, and its norm would cost more than all the others.
    (matrix,), layers = (group["params"] for group in optimizer.param_groups)
    norm = get_total_norm([layer.grad for layer in layers if layer.grad is not None])
    if not norm < _MAX_GRADIENT_NORM:
        clip_grads_with_norm_(layers, _MAX_GRADIENT_NORM, norm)
    if step.slow_words is None:
        optimizer.step()
    else:
        words, share = step.slow_words
        words = words.to(matrix.device)
        before = matrix.data.index_select(0, words)
        optimizer.step()
        matrix.data.index_copy_(0, words, before.lerp_(matrix.data.index_select(0, words), share))
    if deferred is not None:
        deferred.step()
    optimizer.zero_grad()
    return loss


def _backward(adversary: Adversary | None, batch: MicroBatch) -> Tensor:
    if adversary is None:
        loss, _ = batch.forward()
        assert loss is not None
        torch.autograd.backward(batch.weight * loss)
        return loss.detach()
    loss = adversary.backward(batch.forward, mask=batch.mask, weight=batch.weight)
    adversary.step -= 1  # All of a step's micro-batches count as that step.
    return loss.detach()


@torch.no_grad()
def _update_average(average: Net, network: Net, steps: int, deferred: DeferredRows | None) -> None:
    weight = min(1.0, _AVERAGE_EVERY / (_AVERAGED_SHARE * steps))
    for kept, current in zip(average.parameters(), network.parameters(), strict=True):
        if deferred is not None and current is network.embedding.weight:
            deferred.update_average(weight)
        else:
            kept.lerp_(current, weight)
    for kept_buffer, buffer in zip(average.buffers(), network.buffers(), strict=True):
        kept_buffer.copy_(buffer)  # Statistics such as BatchNorm's are running averages already.
