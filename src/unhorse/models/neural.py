"""A network with what it needs to read texts and name classes."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from unhorse.adversary.objectives import FGM, OBJECTIVES, Objective, embedding_part
from unhorse.audit.searches.victim import Victim
from unhorse.models.export.parts import Parts
from unhorse.models.language.ngrams import NGrams
from unhorse.models.networks import ClassifierNetwork, logits_of, restore_network
from unhorse.models.storage import Stored, classes_in, save_model
from unhorse.models.victim import neural_victim
from unhorse.notes import Note
from unhorse.results import Perturbation
from unhorse.runtime.machine import usual_modes
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Floats, Task, task_in
from unhorse.text.batches import Sequences
from unhorse.text.subwords import Subwords
from unhorse.text.texts import Columns, Text, as_texts
from unhorse.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from unhorse.models.certificates.proofs import Certificates
    from unhorse.text.synonyms.constraints import WordConstraints


_OPTIONAL_KEYS = ("defence", "defended_against", "threshold", "target", "false_alarms")


@dataclass(frozen=True)
class NeuralClassifier:
    network: ClassifierNetwork
    tokenizer: Tokenizer | Subwords
    classes: list[str]
    max_length: int
    perturbation: Perturbation
    """The adversary that `explain` shows unless told otherwise."""
    text_columns: Columns
    ngrams: NGrams | None = None
    """A language model of the training texts. A classifier from elsewhere has none."""
    defence: str | None = None
    defended_against: Sequence[str] = ()
    """The flags that name the defence's swaps."""
    threshold: float | None = None
    target: str | None = None
    """With a `threshold`, a text is not of this class while the other classes' probabilities reach that."""
    task: Task = SINGLE_LABEL
    false_alarms: float | None = None
    """The rate that its threshold, or its labels' thresholds, were set for."""
    folder: Path | None = None
    """Where it was loaded from, which may hold a record of its training rows."""

    def __post_init__(self) -> None:
        if self.threshold is not None and (self.target not in self.classes or not 0 < self.threshold <= 1):
            raise ValueError(f"the threshold {self.threshold} for the class {self.target!r} is not possible")

    @classmethod
    def from_config(
        cls,
        network: ClassifierNetwork,
        tokenizer: Tokenizer | Subwords,
        config: Mapping[str, Any],
        folder: Path | None,
    ) -> Self:
        """Undo `write`, given the network and the tokenizer that were read from the folder."""
        return cls(
            network,
            tokenizer,
            classes_in(config, network.classes),
            int(config["max_length"]),
            Perturbation(**config["perturbation"]),
            config["text_columns"],
            ngrams=NGrams.read(folder) if folder else None,
            task=task_in(config),
            folder=folder.absolute() if folder else None,
            **{key: config[key] for key in _OPTIONAL_KEYS if key in config},
        )

    def encode(self, texts: Sequence[Text]) -> Sequences:
        return self.tokenizer.encode(as_texts(texts, self.text_columns), self.max_length)

    @usual_modes()
    def probabilities(self, texts: Sequence[Text]) -> Floats:
        return self.task.outputs(logits_of(self.network, self.encode(texts)).double().numpy())

    def victim(self) -> Victim:
        return neural_victim(self)

    @property
    def certified_against(self) -> str | None:
        """What `certify` proves its decisions against, if anything: edits, padding or synonyms."""
        return self.network.certified_against

    def certify(
        self,
        texts: Sequence[str],
        constraints: "WordConstraints | None" = None,
        advance: Callable[[int], None] | None = None,
    ) -> "Certificates":
        """Predict and prove. Synonyms need their `constraints`. `advance` is told how many texts are done."""
        from unhorse.models.certificates.proofs import certify  # It is built on this module.

        return certify(self, texts, constraints, advance)

    def truncated(self, texts: Sequence[str]) -> int:
        """Count the texts that are longer than it reads."""
        # A text has few more tokens than bytes, so short ones need no second tokenising.
        long = [text for text in texts if len(text.encode()) + 8 > self.max_length]
        return self.tokenizer.longer_than(long, self.max_length) if long else 0

    def truncation_notes(self, count: int) -> list[Note]:
        limit = f"{self.max_length:,} tokens"
        note = Note("truncated", f"Texts of which the model read only the first {limit}: {count:,}.")
        return [note] if count else []

    def retraining(self, name: str) -> dict[str, str]:
        """Return the arguments with which `harden` trains this model anew. It was loaded by `name`."""
        return self.network.retraining(name)

    def export_parts(self) -> Parts:
        pairs = len(self.text_columns) == 2
        return self.network.export_parts(self.tokenizer, self.max_length, pairs=pairs)

    @usual_modes()
    def save(self, folder: str | os.PathLike[str]) -> None:
        save_model(self, folder)

    def write(self, folder: Path) -> None:
        config = {
            "classes": self.classes,
            "max_length": self.max_length,
            "perturbation": self.perturbation.model_dump(),
            "text_columns": self.text_columns,
            "defence": self.defence,
            "defended_against": self.defended_against,
            **self.task.stored(),
        }
        if self.threshold is not None:
            config |= {"threshold": self.threshold, "target": self.target}
        if self.false_alarms is not None:
            config["false_alarms"] = self.false_alarms
        if self.ngrams is not None:
            self.ngrams.write(folder)
        self.network.write(folder, self.tokenizer, config)


def restore_classifier(
    network: Callable[[Any], ClassifierNetwork],
    architecture: type,
    tokenizer: type[Tokenizer],
    stored: Stored,
    device: torch.device,
) -> NeuralClassifier:
    """Restore a built-in model, given the classes of its network, its architecture and its tokenizer."""
    built = restore_network(stored, network, architecture, device)
    own_tokenizer = tokenizer(stored.tokenizer.backend)
    return NeuralClassifier.from_config(built, own_tokenizer, stored.config, stored.folder)


def weights_of(network: torch.nn.Module) -> dict[str, Tensor]:
    """Return copies of the weights on the CPU, since safetensors refuses tied weights."""
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}


def describe(objective: Objective | None) -> Perturbation:
    """Describe the step along the gradient that is as large as the objective's, or the default step."""
    objective = (objective and embedding_part(objective)) or FGM()
    name = "fgm" if objective.norm == "l2" else "fgsm"
    return Perturbation(objective=name, radius_name=objective.radius_name, radius=objective.radius)


def objective_of(perturbation: Perturbation) -> Objective:
    radius: dict[str, Any] = {perturbation.radius_name: perturbation.radius}
    return OBJECTIVES[perturbation.objective](**radius)
