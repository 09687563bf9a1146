"""The cost of a training step on IMDB with the default LSTM, on one thread. Run it on an idle machine.

All contenders take turns in one process, batch by batch, so that drift in the machine's speed cancels.
"""

import time
from collections import Counter
from statistics import median

import numpy as np
import torch
from torch.nn.functional import cross_entropy

import unhorse
from benchmarks.fits import CPU, PreparedData
from benchmarks.harness import parser, show
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.memory import keep_freed_memory
from unhorse.text.batches import PAD, pad, training_batches
from unhorse.training import loop
from unhorse.training.trainable import Step

WARM_UP = 10


def ours(training, objective):
    state = loop.start(training, 0, CPU)
    adversary = objective and unhorse.Adversary(state.network, objective)

    def step(ids, labels):
        batch = state.network.micro_batch(ids, labels, cross_entropy)
        loop.take_step(state.optimizer, adversary, Step([batch], 1))
        if adversary:
            adversary.step += 1  # As the training loop does. Lazy FGM acts on every fifth step.

    return step


def plain(training, edit_the_matrix):
    """The same network with default Adam, and optionally FGM as it is usually pasted from a blog."""
    network = loop.start(training, 0, CPU).network
    matrix, optimizer = network.embedding.weight, torch.optim.Adam(network.parameters())

    def step(ids, labels):
        cross_entropy(network(ids), labels).backward()
        if edit_the_matrix:
            backup = matrix.data.clone()
            matrix.data.add_(matrix.grad / matrix.grad.norm())
            cross_entropy(network(ids), labels).backward()
            matrix.data = backup
        optimizer.step()
        optimizer.zero_grad()

    return step


def measure(training, steps):
    """Seconds and real tokens of each contender over that many of an epoch's batches."""
    train, random = training.train, np.random.default_rng(0)
    bucketed = training_batches(train.sequences, training.settings.batch_size, random)
    shuffled = np.array_split(random.permutation(len(train)), len(bucketed))
    contenders = [
        ("vanilla", ours(training, None), bucketed),
        ("adversarial", ours(training, unhorse.FGM()), bucketed),
        ("lazy", ours(training, unhorse.LazyFGM()), bucketed),
        ("plain", plain(training, edit_the_matrix=False), bucketed),
        ("recipe", plain(training, edit_the_matrix=True), shuffled),
    ]
    seconds, tokens = Counter(), Counter()
    for index in range(-WARM_UP, min(steps, len(bucketed))):
        for turn in random.permutation(len(contenders)):
            name, step, batches = contenders[turn]
            ids = torch.from_numpy(pad(train.sequences, batches[index]))
            labels = torch.from_numpy(train.labels[batches[index]])
            began = time.perf_counter()
            step(ids, labels)
            if index >= 0:
                seconds[name] += time.perf_counter() - began
                tokens[name] += int((ids != PAD).sum())
    return {name: tokens[name] / seconds[name] for name in seconds}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--max-length", type=int)
    arguments.add_argument("--steps", type=int, default=100)
    arguments.add_argument("--rounds", type=int, default=3, help="each ratio is the median of so many")
    given = arguments.parse_args()
    task = PreparedData(given.data / "imdb/train.parquet", max_length=given.max_length)
    keep_freed_memory()
    with cpu_settings():
        rounds = [measure(task.training(task.recipe, None), given.steps) for _ in range(given.rounds)]
    pairs = {
        "FGM ÷ vanilla": ("vanilla", "adversarial"),
        "Lazy FGM ÷ vanilla": ("vanilla", "lazy"),
        "Vanilla ÷ a plain PyTorch loop on the same batches": ("plain", "vanilla"),
        "The usual recipe ÷ FGM": ("adversarial", "recipe"),
    }
    rows = [
        {
            "times compared": name,
            "ratio": median(speed[a] / speed[b] for speed in rounds),
            "tokens a second of the first": median(speed[b] for speed in rounds),
        }
        for name, (a, b) in pairs.items()
    ]
    show(rows, given)
