"""A Hugging Face classifier behind the built-in networks' interface, and its folder."""

import copy
import dataclasses
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from unhorse.adversary.passes.discovery import find_embedding
from unhorse.errors import UnhorseError, option, too_new
from unhorse.files import user_path
from unhorse.models.export.parts import Parts
from unhorse.models.export.transformer import transformer_parts
from unhorse.models.heads import HEADS
from unhorse.models.hugging_face import hub
from unhorse.models.hugging_face.screen import Screen, screen_for
from unhorse.models.networks import AttackTraits, ClassifierNetwork
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.models.storage import Config, staged
from unhorse.registry import CLASSIFICATION
from unhorse.stats.tasks.regression import Regression
from unhorse.stats.tasks.task import task_in
from unhorse.text.batches import PAD, Sequences
from unhorse.text.subwords import SEGMENT

CLASSIFIER = "AutoModelForSequenceClassification"
_FORMAT = 1
_LONGEST_UNASKED = 4096  # For a model from elsewhere whose own limit would not fit in memory.


class PretrainedNetwork(ClassifierNetwork):
    """Its `ids` are the codes that `Subwords` makes."""

    traits = AttackTraits(2000, is_quick=False, gradient="whole")
    tokens_at_once = 2048
    cost_of_a_call = 32

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.classes = model.config.num_labels

    @property
    def embedding(self) -> Any:
        return find_embedding(self.model, None)

    @property
    def output(self) -> nn.Linear:
        """Its last linear layer. Each family of models has its own name for that."""
        return [module for module in self.model.modules() if isinstance(module, nn.Linear)][-1]

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, ids: Tensor) -> Tensor:
        inputs = {"input_ids": self._unpacked(ids), "attention_mask": (ids != PAD).long()}
        if (segments := ids // SEGMENT).any():
            inputs["token_type_ids"] = segments
        logits: Tensor = self.model(**inputs).logits
        return logits

    def embed(self, ids: Tensor) -> Tensor:
        embeddings: Tensor = self.embedding(self._unpacked(ids))
        return embeddings

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        """Put the embeddings in by a hook, since with `inputs_embeds` a decoder pools the wrong position."""
        waiting = [embeddings.clone()]  # A model may change them in place.
        with self.embedding.register_forward_hook(lambda *_: waiting.pop() if waiting else None):
            return self.forward(ids)

    @torch.no_grad()
    def check(self, name: str, ids: Tensor) -> None:
        """Refuse a model that turns or pads its input, as XLNet and Longformer do."""
        shapes = []
        with self.embedding.register_forward_hook(lambda _, __, output: shapes.append(output.shape[:-1])):
            self.forward(ids)
        if shapes[:1] != [ids.shape]:
            raise UnhorseError(
                f"{name} is a {self.model.config.model_type} model, which reshapes its input before it "
                "embeds it. Choose another model, or use AdversarialTrainer."
            )

    def screen(self, trials: Sequences, max_length: int) -> Screen | None:
        """Return a quicker and rougher way to score texts, if there is one that is close on these."""
        return screen_for(self, trials, max_length)

    def export_parts(self, tokenizer: Any, max_length: int, *, pairs: bool) -> Parts:
        return transformer_parts(self.model, tokenizer.backend, max_length)

    def retraining(self, folder: str) -> dict[str, str]:
        return {"model": folder}

    def write(self, folder: Path, tokenizer: Any, config: Mapping[str, Any]) -> None:
        """Save the model as transformers does, with `config` under the key "unhorse" of config.json."""
        model = self.model
        task = task_in(config)
        if isinstance(task, Regression):
            model = copy.deepcopy(model)
            task = move_unit_into(PretrainedNetwork(model).output, task)
        model.config.unhorse = {"format": _FORMAT, **config, **task.stored()}
        del model.config.unhorse["classes"]  # They are its id2label.
        backend = copy.deepcopy(tokenizer.backend)
        backend.model_max_length = config["max_length"]
        backend.backend_tokenizer.no_truncation()
        with staged(folder, overwrite=True) as staging, hub.library(str(folder)):
            try:
                model.save_pretrained(staging)
                backend.save_pretrained(staging)
                _name_for_all_versions(staging / "tokenizer_config.json")
            except (OSError, SafetensorError) as error:
                raise UnhorseError(f"Cannot write {folder}: {error}.") from error
            for file in staging.iterdir():  # safetensors lets only the owner read its files.
                shutil.copymode(staging / "config.json", file)

    def _unpacked(self, ids: Tensor) -> Tensor:
        return torch.where(ids == PAD, self.model.config.pad_token_id, ids % SEGMENT - 1)


def _name_for_all_versions(file: Path) -> None:
    """Give the general class of tokenizer its old name, which both transformers 4 and 5 know."""
    config = json.loads(file.read_bytes())
    if config.get("tokenizer_class") == "TokenizersBackend":
        file.write_text(json.dumps(config | {"tokenizer_class": "PreTrainedTokenizerFast"}, indent=2))


def _task_of(config: Any) -> str:
    tasks = {head.problem_type: task for task, head in HEADS.items()}
    return tasks.get(config.problem_type, CLASSIFICATION)


def move_unit_into(layer: nn.Linear, task: Regression) -> Regression:
    """Make the logit the number itself, as transformers expects. Return what a bias cannot hold."""
    layer.weight.detach().mul_(task.scale)
    if layer.bias is None:
        return dataclasses.replace(task, scale=1.0)
    offset = layer.bias.item() * task.scale + task.mean
    layer.bias.detach().fill_(offset)
    return dataclasses.replace(task, mean=offset - layer.bias.item(), scale=1.0)


def _move_bias_out_of(layer: nn.Linear, task: Regression) -> Regression:
    """Take the bias into the mean. In float32, adding a large one would round the text's part away."""
    if layer.bias is None:
        return task
    mean = task.mean + layer.bias.item() * task.scale
    layer.bias.detach().zero_()
    return dataclasses.replace(task, mean=mean)


def open_classifier(name: str, device: torch.device, *, any_head: bool = False) -> NeuralClassifier:
    """Open any Hugging Face classifier, whether or not unhorse trained it.

    With `any_head` it may also have one logit of no stated kind, and the caller must see to that.
    """
    config = hub.open_config(name)
    ours = _own_config(name, config)
    tokenizer = hub.open_tokenizer(name)
    if config.problem_type == "regression" and config.num_labels > 1:
        raise UnhorseError(f"{name} is a regression model of several numbers, and the commands take one.")
    if config.num_labels == 1 and _task_of(config) == CLASSIFICATION and not any_head:
        raise UnhorseError(
            f"{name} has one output, and its config.json does not say what that is. Set its problem_type to "
            "regression, or for a sigmoid to multi_label_classification."
        )
    if config.pad_token_id is None:
        config.pad_token_id = tokenizer.backend.pad_token_id
    model, missing = hub.open_trained(name, CLASSIFIER, config=config)
    if missing:
        raise UnhorseError(
            f"{name} is not a trained text classifier: it lacks {min(missing)}. "
            f"Fine-tune it first, with `train` and {option('model', name)}."
        )
    usual = {
        "max_length": min(_LONGEST_UNASKED, hub.length_limit(config, tokenizer)),
        "perturbation": dict(describe(None)),
        "text_columns": [],
    }
    network = PretrainedNetwork(model).eval().to(device)
    if isinstance(task := task_in(ours), Regression):
        ours |= _move_bias_out_of(network.output, task).stored()
    folder = user_path(name) if (user_path(name) / "config.json").is_file() else None
    return NeuralClassifier.from_config(network, tokenizer, usual | ours, folder)


def _own_config(name: str, config: Any) -> dict[str, Any]:
    """Return the classes and the task that a config implies, with any keys that unhorse stored in it."""
    classes = [str(config.id2label[index]) for index in range(config.num_labels)]
    ours: dict[str, Any] = {"classes": classes, "task": {"name": _task_of(config)}}
    if not hasattr(config, "unhorse"):
        return ours
    ours |= config.unhorse
    if ours["format"] > _FORMAT:
        raise too_new(name, ours["format"])
    Config.model_validate(ours)
    positions = getattr(config, "max_position_embeddings", None) or 0
    if 0 < positions < ours.get("max_length", 0):
        raise ValueError(f"max_length is more than its {positions} positions")
    return ours
