"""The one training loop: for classifiers and language models, vanilla and adversarial.

Everything random in a fit follows from its seed, whatever the objective. Fits with one seed therefore share
their starting weights, batches and dropout masks.
"""

import copy
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from unhorse.adversary.objectives import IAdvT, Objective
from unhorse.adversary.seam import Adversary
from unhorse.lm_settings import LMRecipe
from unhorse.runtime.machine import keeping_random_state
from unhorse.settings import Recipe
from unhorse.training.checkpoints import TrainingState, Underway
from unhorse.training.problem import EpochMetrics, MicroBatch, Net, Step, Trainable, checked

_MAX_GRADIENT_NORM = 1.0
_AVERAGED_SHARE = 0.2  # The average looks back over about this share of the steps so far.
_AVERAGE_EVERY = 4
_CHECKPOINT_STEPS = 1000  # A longer epoch is saved after each leg of this many steps.


def fit(
    problem: Trainable[Net, EpochMetrics],
    objective: Objective | None,
    seed: int,
    device: torch.device,
    checkpoint: Path | None = None,
    on_progress: Callable[[float], None] = lambda epochs: None,
    give_up: Callable[[list[EpochMetrics]], bool] = lambda epochs: False,
) -> tuple[Net, list[EpochMetrics]]:
    """The network of the best epoch, and every epoch's figures. Goes on from `checkpoint` if it exists."""
    state = start(problem, seed, device)
    if checkpoint is not None and checkpoint.exists():
        state.restore(checkpoint, problem.figures)

    def save() -> None:
        if checkpoint is not None:
            state.save(checkpoint)

    while len(state.epochs) < problem.settings.epochs and not problem.enough(state.epochs):
        if state.epochs and give_up(state.epochs):
            break
        train_loss = run_epoch(state, problem, objective, seed, on_progress, save)
        state.epochs.append(problem.measure(state.average, train_loss, len(state.epochs) + 1))
        if problem.best(state.epochs) == len(state.epochs):
            state.best.load_state_dict(state.average.state_dict())
        save()
    return state.best, state.epochs


def start(
    problem: Trainable[Net, EpochMetrics], seed: int, device: torch.device
) -> TrainingState[Net, EpochMetrics]:
    torch.manual_seed(seed)
    network = problem.build()
    network.train().to(device)
    average, best = copy.deepcopy(network), copy.deepcopy(network)
    for kept in (average, best):
        kept.eval().to(device)  # Which also makes a copied LSTM's weights one block again, for cuDNN.
    table = network.embedding.weight
    layers = [parameter for parameter in network.parameters() if parameter is not table]
    groups: list[dict[str, Any]] = [
        {"params": [table], "lr": problem.settings.embedding_learning_rate},
        {"params": layers, "lr": problem.settings.learning_rate},
    ]
    return TrainingState(network, average, best, _optimizer(groups, problem.settings))


def _optimizer(groups: list[dict[str, Any]], settings: Recipe | LMRecipe) -> torch.optim.Optimizer:
    if isinstance(settings, Recipe) and settings.optimizer == "adadelta":
        return torch.optim.Adadelta(groups, rho=0.95, weight_decay=settings.weight_decay)
    return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)


def run_epoch(
    state: TrainingState[Net, EpochMetrics],
    problem: Trainable[Net, EpochMetrics],
    objective: Objective | None,
    seed: int,
    on_progress: Callable[[float], None],
    on_leg: Callable[[], None],
) -> float:
    """One pass over the training data, or what is left of it. Returns the mean training loss."""
    settings, epoch, so_far = problem.settings, len(state.epochs), state.underway
    random = np.random.default_rng([seed, epoch])
    dropout_seed, noise_seed = random.integers(2**62, size=2).tolist()
    if isinstance(objective, IAdvT):
        objective = replace(objective, exclude=problem.not_words)
    compares = objective is not None and objective.uses_logits
    count, lessons = problem.lessons(state.network, random, state.carried, compares=compares, epoch=epoch)
    table, layers = state.optimizer.param_groups
    adversary = None
    for lesson in islice(lessons, so_far.steps, None):
        if so_far.steps % _CHECKPOINT_STEPS == 0:
            torch.manual_seed(dropout_seed + so_far.steps)
            if objective is not None:
                adversary = Adversary(state.network, objective, seed=noise_seed + so_far.steps)
        so_far.steps += 1
        progress = epoch + so_far.steps / count
        if adversary is not None and objective is not None:
            # At full size from the first step, the adversary can keep the model from ever starting to learn.
            adversary.objective = objective.scaled(min(1.0, progress))
        rate = problem.rate((progress - 0.5 / count) / settings.epochs)
        table["lr"], layers["lr"] = rate * settings.embedding_learning_rate, rate * settings.learning_rate
        so_far.loss += checked(step(state.optimizer, adversary, lesson), epoch + 1) * lesson.size
        so_far.size += lesson.size
        if so_far.steps % _AVERAGE_EVERY == 0 or so_far.steps == count:
            _update_average(state.average, state.network, steps=epoch * count + so_far.steps)
        if so_far.steps % _CHECKPOINT_STEPS == 0:
            on_leg()
        on_progress(progress)
    state.underway, state.carried = Underway(), {}
    return so_far.loss / so_far.size


def step(optimizer: torch.optim.Optimizer, adversary: Adversary | None, lesson: Step) -> Tensor:
    if lesson.unlabelled is not None:
        # The labelled batches keep the dropout masks that they have in the other arms.
        with keeping_random_state(lesson.unlabelled.mask.device):
            _backward(adversary, lesson.unlabelled)
    loss = torch.stack([part.weight * _backward(adversary, part) for part in lesson.parts]).sum()
    if lesson.penalty is not None:
        torch.autograd.backward(penalty := lesson.penalty())
        loss += penalty.detach()
    # The table's gradient cannot explode on its own, and its norm would cost more than all the others.
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[1]["params"], _MAX_GRADIENT_NORM)
    with lesson.around_update():
        optimizer.step()
    optimizer.zero_grad()
    return loss


def _backward(adversary: Adversary | None, part: MicroBatch) -> Tensor:
    if adversary is not None:
        return adversary.backward(part.forward, mask=part.mask, weight=part.weight).detach()
    loss, _ = part.forward()
    assert loss is not None
    torch.autograd.backward(part.weight * loss)
    return loss.detach()


@torch.no_grad()
def _update_average(average: torch.nn.Module, network: torch.nn.Module, steps: int) -> None:
    weight = min(1.0, _AVERAGE_EVERY / (_AVERAGED_SHARE * steps))
    for kept, current in zip(average.parameters(), network.parameters(), strict=True):
        kept.lerp_(current, weight)
