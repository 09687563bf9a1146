"""A fit's whole state at a checkpoint, in one safetensors file.

The random generators are seeded anew after each checkpoint, so the seed and the step are the random state.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Generic

import safetensors.torch
import torch
from torch import Tensor

from unhorse.errors import UnhorseError, too_new
from unhorse.files import write_atomically
from unhorse.models.neural import weights_of
from unhorse.training.trainable import EpochMetrics, Net

_FORMAT = "1"


@dataclass
class Underway:
    """How far the current epoch has come."""

    steps: int = 0
    loss: float = 0.0
    """The sum of each step's loss times its size."""
    size: int = 0
    perturbation_size: float | None = None


@dataclass
class TrainingState(Generic[Net, EpochMetrics]):
    network: Net
    average: Net
    """A running average of the network's weights. It is what is scored and kept."""
    best: Net
    optimizer: torch.optim.Optimizer
    epochs: list[EpochMetrics] = field(default_factory=list)
    underway: Underway = field(default_factory=Underway)
    carried: dict[str, Tensor] = field(default_factory=dict)
    """What a step leaves for the next one, besides weights."""

    def save(self, path: Path) -> None:
        tensors = {
            f"{part}/{name}": tensor
            for part, network in self._networks().items()
            for name, tensor in weights_of(network).items()
        }
        for index, moments in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": tensor for name, tensor in moments.items()}
        tensors |= {f"carried/{name}": tensor for name, tensor in self.carried.items()}
        metadata = {
            "format": _FORMAT,
            "epochs": json.dumps([epoch.model_dump() for epoch in self.epochs]),
            "underway": json.dumps(asdict(self.underway)),
        }
        on_cpu = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
        write_atomically(path, safetensors.torch.save(on_cpu, metadata))

    def restore(self, path: Path, metrics: type[EpochMetrics]) -> None:
        try:
            with safetensors.safe_open(path, "pt") as file:
                metadata = file.metadata()
            tensors = {name: tensor.clone() for name, tensor in safetensors.torch.load_file(path).items()}
        except safetensors.SafetensorError as error:
            raise UnhorseError(f"{path} is damaged. Delete it, and that fit starts again.") from error
        if metadata["format"] != _FORMAT:
            raise too_new(path, metadata["format"])

        def under(prefix: str) -> dict[str, Tensor]:
            return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}

        for part, network in self._networks().items():
            network.load_state_dict(under(f"{part}/"))
        # A weight that the loss never reaches has no moments.
        indices = {name.split("/")[0] for name in under("optimizer/")}
        moments = {int(index): under(f"optimizer/{index}/") for index in indices}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        self.epochs = [metrics(**epoch) for epoch in json.loads(metadata["epochs"])]
        self.underway = Underway(**json.loads(metadata.get("underway", "{}")))
        self.carried = {name: tensor.to(self.network.device) for name, tensor in under("carried/").items()}

    def _networks(self) -> dict[str, Net]:
        return {"network": self.network, "average": self.average, "best": self.best}
