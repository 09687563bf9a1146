"""A network with what it needs to read texts and name classes."""

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from unhorse.adversary.objectives import FGM, OBJECTIVES, Objective, embedding_part
from unhorse.audit.searches.victim import Victim
from unhorse.errors import too_new
from unhorse.files import user_path
from unhorse.models.export.parts import Parts, parts_from_ids
from unhorse.models.heads import output_layer
from unhorse.models.hugging_face import hub
from unhorse.models.hugging_face.network import (
    FORMAT,
    PretrainedNetwork,
    move_bias_out_of,
    move_unit_into,
    open_classifier,
    task_of,
)
from unhorse.models.hybrid.network import HybridNetwork
from unhorse.models.language.ngrams import NGrams
from unhorse.models.networks import Architecture, Network
from unhorse.models.provable.exact import ExactNetwork
from unhorse.models.storage import Stored, refuse_to_overwrite
from unhorse.models.training_rows import copy_splits
from unhorse.results import Perturbation
from unhorse.runtime.machine import usual_modes, without_cudnn
from unhorse.stats.tasks.regression import Regression
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Problem, problem_in
from unhorse.text.batches import Rows, Sequences, pad, scoring_batches
from unhorse.text.subwords import Subwords
from unhorse.text.texts import Columns, Text, as_texts
from unhorse.text.tokenizer import Tokenizer

AnyNetwork = Network | HybridNetwork | ExactNetwork[Any] | PretrainedNetwork

_LONGEST_UNASKED = 4096  # For a model from elsewhere whose own limit would not fit in memory.


@dataclass(frozen=True)
class NeuralClassifier:
    network: AnyNetwork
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
    problem: Problem = SINGLE_LABEL
    false_alarms: float | None = None
    """The rate that its threshold, or its labels' thresholds, were set for."""
    folder: Path | None = None
    """Where it was loaded from, which may hold a record of its training rows."""

    def __post_init__(self) -> None:
        if self.threshold is not None and (self.target not in self.classes or not 0 < self.threshold <= 1):
            raise ValueError(f"the threshold {self.threshold} for the class {self.target!r} is not possible")

    def encode(self, texts: Sequence[Text]) -> Sequences:
        return self.tokenizer.encode(as_texts(texts, self.text_columns), self.max_length)

    @usual_modes()
    def probabilities(self, texts: Sequence[Text]) -> NDArray[np.float64]:
        return self.problem.outputs(logits_of(self.network, self.encode(texts)).double().numpy())

    def victim(self) -> Victim:
        from unhorse.models.victims.neural import neural_victim  # It is built on this module.

        return neural_victim(self)

    @usual_modes()
    def save(self, folder: str | os.PathLike[str]) -> None:
        self.write(user_path(folder), replace=False)
        copy_splits(self.folder, user_path(folder))

    def write(self, folder: Path, *, replace: bool) -> None:
        network, problem = self.network, self.problem
        if isinstance(network, PretrainedNetwork) and isinstance(problem, Regression):
            network = copy.deepcopy(network)
            problem = move_unit_into(output_layer(network), problem)
        config = {
            "max_length": self.max_length,
            "perturbation": self.perturbation.model_dump(),
            "text_columns": self.text_columns,
            "defence": self.defence,
            "defended_against": self.defended_against,
            **problem.stored(),
        }
        if self.threshold is not None:
            config |= {"threshold": self.threshold, "target": self.target}
        if self.false_alarms is not None:
            config["false_alarms"] = self.false_alarms
        if not replace:
            refuse_to_overwrite(folder)
        if self.ngrams is not None:
            self.ngrams.write(folder)
        network.write(folder, self.tokenizer, self.classes, config, replace=replace)

    def export_parts(self) -> Parts:
        """Export the network as a module from ids to logits, unless it has its own `export_parts`."""
        parts_of = getattr(self.network, "export_parts", partial(parts_from_ids, self.network))
        return parts_of(self.tokenizer.backend, self.max_length, pairs=len(self.text_columns) == 2)

    @classmethod
    def restore(
        cls, stored: Stored, device: torch.device, parts: tuple[AnyNetwork, Tokenizer] | None = None
    ) -> "NeuralClassifier":
        """Restore an encoder of words, unless another kind of model has restored its own `parts`."""
        network, tokenizer = parts or (
            stored.network(lambda sizes: Network(Architecture(**sizes)), device),
            stored.tokenizer,
        )
        return cls._described(network, tokenizer, stored.classes(network.classes), stored.config)

    @classmethod
    def open(cls, name: str, device: torch.device, *, any_head: bool = False) -> "NeuralClassifier":
        """Open any Hugging Face classifier, whether or not unhorse trained it.

        With `any_head` it may also have one logit of no stated kind, and the caller must see to that.
        """
        config = hub.open_config(name)
        ours = getattr(config, "unhorse", {"format": FORMAT})
        if ours["format"] > FORMAT:
            raise too_new(name, ours["format"])
        tokenizer = hub.open_tokenizer(name)
        network = open_classifier(name, tokenizer.backend.pad_token_id, any_head=any_head).to(device)
        classes = [str(config.id2label[index]) for index in range(config.num_labels)]
        longest = min(_LONGEST_UNASKED, hub.length_limit(config, tokenizer))
        usual: dict[str, Any] = {
            "max_length": longest,
            "perturbation": dict(describe(None)),
            "text_columns": [],
        }
        usual |= {"task": {"name": task_of(config)}}
        model = cls._described(network, tokenizer, classes, usual | ours)
        if isinstance(model.problem, Regression):
            return replace(model, problem=move_bias_out_of(output_layer(network), model.problem))
        return model

    @classmethod
    def _described(
        cls, network: AnyNetwork, tokenizer: Tokenizer | Subwords, classes: list[str], ours: Mapping[str, Any]
    ) -> "NeuralClassifier":
        reading = int(ours["max_length"]), Perturbation(**ours["perturbation"]), ours["text_columns"]
        defence = {
            name: ours[name]
            for name in ("defence", "defended_against", "threshold", "target", "false_alarms")
            if name in ours
        }
        return cls(network, tokenizer, classes, *reading, **defence, problem=problem_in(ours))


def weights_of(network: torch.nn.Module) -> dict[str, Tensor]:
    """Return copies of the weights on the CPU, since safetensors refuses tied weights."""
    return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in network.state_dict().items()}


def padded_batches(sequences: Sequences, network: AnyNetwork) -> Iterator[tuple[Rows, Tensor]]:
    padding = network.cost_of_a_call if network.device.type == "cpu" else np.inf
    for rows in scoring_batches(sequences, network.tokens_at_once, padding):
        yield rows, torch.from_numpy(pad(sequences, rows)).to(network.device)


@torch.no_grad()
def logits_of(
    network: AnyNetwork, sequences: Sequences, forward: Callable[[Tensor], Tensor] | None = None
) -> Tensor:
    """Return the texts' logits on the CPU, in order. `forward` may be a faster equal of the network's."""
    logits, forward = torch.empty(len(sequences), network.classes), forward or network
    for rows, ids in padded_batches(sequences, network):
        logits[rows] = forward(ids).float().cpu()
    return logits


def embedding_gradient(
    network: AnyNetwork, ids: Tensor, score: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """Return the embeddings of `ids`, and the gradient there of the summed `score` of the logits."""
    embeddings = network.embed(ids).detach().requires_grad_()
    # cuDNN refuses to differentiate an LSTM in evaluation mode.
    with torch.enable_grad(), without_cudnn():
        (gradient,) = torch.autograd.grad(score(network.classify(embeddings, ids)).sum(), embeddings)
    return embeddings.detach(), gradient


def describe(objective: Objective | None) -> Perturbation:
    """Describe the step along the gradient that is as large as the objective's, or the default step."""
    objective = (objective and embedding_part(objective)) or FGM()
    name = "fgm" if objective.norm == "l2" else "fgsm"
    return Perturbation(objective=name, radius_name=objective.radius_name, radius=objective.radius)


def objective_of(perturbation: Perturbation) -> Objective:
    radius: dict[str, Any] = {perturbation.radius_name: perturbation.radius}
    return OBJECTIVES[perturbation.objective](**radius)
