"""The one training loop, vanilla and adversarial.

Everything random in a fit follows from its seed, whatever the objective. Fits with one seed therefore share
their starting weights, batches and dropout masks.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from unhorse.adversary.objectives import IAdvT, Objective
from unhorse.adversary.seam import Adversary
from unhorse.data.batches import PAD, Encoded, Rows, Sequences, pad, training_batches
from unhorse.errors import DivergedError
from unhorse.models.networks import FreshStart
from unhorse.models.neural import AnyNetwork, logits_of
from unhorse.models.pretrained import PretrainedStart
from unhorse.results import Epoch
from unhorse.settings import Recipe
from unhorse.training.checkpoints import State
from unhorse.training.machine import keeping_random_state
from unhorse.training.stopping import best_epoch, should_stop

_MAX_GRADIENT_NORM = 1.0
_AVERAGED_SHARE = 0.2  # The average looks back over about this share of the steps so far.
_AVERAGE_EVERY = 4
_WARM_UP = 0.1  # The share of fine-tuning over which the rate rises. It then falls to zero.
_DIVERGED_LOSS = 1e3  # Guessing among a million classes costs 14.


@dataclass(frozen=True)
class Problem:
    """What the fits of one comparison share. It holds no test row."""

    train: Encoded
    dev: Encoded
    unlabelled: Sequences
    start: FreshStart | PretrainedStart
    not_words: tuple[int, ...]
    """The table's rows that IAdvT may not point at."""
    settings: Recipe


def fit(
    problem: Problem,
    objective: Objective | None,
    seed: int,
    device: torch.device,
    checkpoint: Path | None = None,
    on_progress: Callable[[float], None] = lambda epochs: None,
) -> tuple[AnyNetwork, list[Epoch]]:
    """The network of the best epoch, and every epoch's figures. Goes on from `checkpoint` if it exists."""
    settings, dev = problem.settings, problem.dev
    state = start(problem, seed, device)
    if checkpoint is not None and checkpoint.exists():
        state.restore(checkpoint)
    majority = np.bincount(dev.labels).max() / len(dev)
    while len(state.epochs) < settings.epochs and not should_stop(state.epochs, settings.patience, majority):
        train_loss = run_epoch(state, problem, objective, seed, on_progress)
        logits, labels = logits_of(state.average, dev.sequences), torch.from_numpy(dev.labels)
        dev_loss = _checked(cross_entropy(logits, labels), state)
        accuracy = int((logits.argmax(1) == labels).sum()) / len(dev)
        state.epochs.append(Epoch(train_loss=train_loss, dev_loss=dev_loss, dev_accuracy=accuracy))
        if best_epoch(state.epochs, len(dev)) == len(state.epochs):
            state.best.load_state_dict(state.average.state_dict())
        if checkpoint is not None:
            state.save(checkpoint)
    return state.best, state.epochs


def start(problem: Problem, seed: int, device: torch.device) -> State:
    torch.manual_seed(seed)
    network = problem.start.build().train()
    average, best = (copy.deepcopy(network).to(device).eval() for _ in range(2))
    table = network.to(device).embedding.weight
    layers = [parameter for parameter in network.parameters() if parameter is not table]
    groups: list[dict[str, Any]] = [
        {"params": [table], "lr": problem.settings.embedding_learning_rate},
        {"params": layers},
    ]
    return State(network, average, best, torch.optim.Adam(groups, problem.settings.learning_rate, fused=True))


def run_epoch(
    state: State,
    problem: Problem,
    objective: Objective | None,
    seed: int,
    on_progress: Callable[[float], None],
) -> float:
    """One pass over the training rows. Returns the mean training loss."""
    train, network, epoch = problem.train, state.network, len(state.epochs)
    random = np.random.default_rng([seed, epoch])
    dropout_seed, noise_seed = random.integers(2**62, size=2).tolist()
    torch.manual_seed(dropout_seed)
    batches = training_batches(train.sequences, problem.settings.batch_size, random)
    spare = []
    if isinstance(objective, IAdvT):
        objective = replace(objective, exclude=problem.not_words)
    if objective is not None and objective.plan.raises != "loss" and problem.unlabelled:
        spare = training_batches(problem.unlabelled, problem.settings.batch_size, random)
    adversary = None if objective is None else Adversary(network, objective, seed=noise_seed)
    total = 0.0
    for done, rows in enumerate(batches, 1):
        progress = epoch + done / len(batches)
        if adversary is not None and objective is not None:
            # At full size from the first step, the adversary can keep the model from ever starting to learn.
            adversary.objective = objective.scaled(min(1.0, progress))
        if adversary is not None and spare:
            _learn_unlabelled(network, adversary, pad(problem.unlabelled, spare[done % len(spare)]))
        if problem.settings.pretrained:
            _set_rates(state, problem.settings, (progress - 0.5 / len(batches)) / problem.settings.epochs)
        ids = torch.from_numpy(pad(train.sequences, rows)).to(network.device)
        labels = torch.from_numpy(train.labels[rows]).to(network.device)
        total += _checked(step(state, adversary, ids, labels), state) * len(rows)
        if done % _AVERAGE_EVERY == 0 or done == len(batches):
            _update_average(state, steps=epoch * len(batches) + done)
        on_progress(progress)
    return total / len(train)


def step(state: State, adversary: Adversary | None, ids: Tensor, labels: Tensor) -> Tensor:
    def forward() -> tuple[Tensor, Tensor]:
        logits = state.network(ids)
        return cross_entropy(logits, labels), logits

    if adversary is None:
        loss = forward()[0]
        torch.autograd.backward(loss)
    else:
        loss = adversary.backward(forward, mask=ids != PAD)
    # The table's gradient cannot explode on its own, and its norm would cost more than all the others.
    torch.nn.utils.clip_grad_norm_(state.optimizer.param_groups[1]["params"], _MAX_GRADIENT_NORM)
    state.optimizer.step()
    state.optimizer.zero_grad()
    return loss.detach()


def _learn_unlabelled(network: AnyNetwork, adversary: Adversary, padded: Rows) -> None:
    ids = torch.from_numpy(padded).to(network.device)
    # The labelled batches keep the dropout masks that they have in the other arms.
    with keeping_random_state(network.device):
        adversary.backward(lambda: network(ids), mask=ids != PAD)


def _set_rates(state: State, settings: Recipe, share_done: float) -> None:
    factor = min(share_done / _WARM_UP, (1 - share_done) / (1 - _WARM_UP))
    table, layers = state.optimizer.param_groups
    table["lr"], layers["lr"] = factor * settings.embedding_learning_rate, factor * settings.learning_rate


@torch.no_grad()
def _update_average(state: State, steps: int) -> None:
    weight = min(1.0, _AVERAGE_EVERY / (_AVERAGED_SHARE * steps))
    for average, current in zip(state.average.parameters(), state.network.parameters(), strict=True):
        average.lerp_(current, weight)


def _checked(loss: Tensor, state: State) -> float:
    value = float(loss)
    if not math.isfinite(value) or value > _DIVERGED_LOSS:
        raise DivergedError(
            f"Training diverged in epoch {len(state.epochs) + 1}: the loss reached {value:.3g}. Lower "
            "--learning-rate and --embedding-learning-rate, or the perturbation's --strength or --epsilon."
        )
    return value
