"""A network with what it needs to read texts and name classes."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.adversary.objectives import FGM, OBJECTIVES, Objective
from unhorse.data.batches import Rows, Sequences, pad, scoring_batches
from unhorse.data.tokenizer import Tokenizer
from unhorse.files import user_path
from unhorse.models.networks import Architecture, Network
from unhorse.models.storage import Stored
from unhorse.results import Perturbation


@dataclass(frozen=True)
class NeuralClassifier:
    network: Network
    tokenizer: Tokenizer
    classes: list[str]
    max_length: int
    perturbation: Perturbation
    """The adversary that `explain` shows unless told otherwise."""

    def encode(self, texts: Sequence[str]) -> Sequences:
        return [ids[: self.max_length] for ids in self.tokenizer.encode(texts)]

    def probabilities(self, texts: Sequence[str]) -> NDArray[np.float64]:
        return logits_of(self.network, self.encode(texts)).double().softmax(1).numpy()

    def save(self, folder: str | os.PathLike[str]) -> None:
        self.stored().write(user_path(folder))

    def stored(self) -> Stored:
        config = {
            "model": self.network.architecture.kind,
            "classes": self.classes,
            "max_length": self.max_length,
            "architecture": asdict(self.network.architecture),
            "perturbation": self.perturbation.model_dump(),
        }
        weights = {name: tensor.cpu().numpy() for name, tensor in self.network.state_dict().items()}
        return Stored(config, weights, self.tokenizer)

    @classmethod
    def restore(cls, stored: Stored, device: torch.device) -> "NeuralClassifier":
        config = stored.config
        weights = {name: torch.tensor(array) for name, array in stored.weights.items()}
        network = network_with(Architecture(**config["architecture"]), weights).to(device)
        perturbation = Perturbation(**config["perturbation"])
        return cls(network, stored.tokenizer, config["classes"], config["max_length"], perturbation)


def network_with(architecture: Architecture, weights: dict[str, Tensor]) -> Network:
    """A network in evaluation mode, built without disturbing the caller's random state."""
    with torch.random.fork_rng([]):
        network = Network(architecture)
    network.load_state_dict(weights)
    return network.eval()


def padded_batches(sequences: Sequences, device: torch.device) -> Iterator[tuple[Rows, Tensor]]:
    for rows in scoring_batches(sequences):
        yield rows, torch.from_numpy(pad(sequences, rows)).to(device)


@torch.no_grad()
def logits_of(network: Network, sequences: Sequences) -> Tensor:
    """(texts, classes) on the CPU, in the order given."""
    logits = torch.empty(len(sequences), network.architecture.classes)
    for rows, ids in padded_batches(sequences, network.device):
        logits[rows] = network(ids).float().cpu()
    return logits


def describe(objective: Objective | None) -> Perturbation:
    """The gradient-following step as large as the objective's; for vanilla training, the default one."""
    objective = objective or FGM()
    name = "fgm" if objective.norm == "l2" else "fgsm"
    return Perturbation(objective=name, radius_name=objective.radius_name, radius=objective.radius)


def objective_of(perturbation: Perturbation) -> Objective:
    kind = OBJECTIVES[perturbation.objective]
    if perturbation.radius_name == "epsilon":
        return kind(epsilon=perturbation.radius)
    return kind(strength=perturbation.radius)
