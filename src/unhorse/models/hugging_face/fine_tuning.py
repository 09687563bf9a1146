"""Hugging Face models as a kind of model: their defaults, and where fine-tuning starts from."""

import math
import re
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from unhorse.data.class_names import class_number
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.heads import HEADS, mean_loss, targets_of
from unhorse.models.hugging_face import hub
from unhorse.models.hugging_face.network import CLASSIFIER, PretrainedNetwork, move_unit_into, open_classifier
from unhorse.models.kinds import ModelKind, word_models
from unhorse.models.networks import logits_of
from unhorse.models.neural import NeuralClassifier
from unhorse.models.starts import TrainingTexts
from unhorse.notes import Note
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, REGRESSION, TASKS, built_in_models
from unhorse.runtime.machine import CPU, keeping_random_state
from unhorse.settings.space import Range, log_range
from unhorse.settings.training import Recipe, Settings
from unhorse.settings.types import Mark, listed
from unhorse.stats.tasks.regression import Regression
from unhorse.text.batches import Sequences
from unhorse.text.subwords import Subwords

_FEWEST_TOKENS = 8  # Room for a pair's special tokens, and some text.
_FEWEST_STEPS = 150  # With fewer, a new classification head is still undertrained.
_DROPOUT = re.compile("dropout|pdrop")  # Each family has its own names for these.
_SAMPLE = 32
_FARTHEST = 10  # A regression that is off by more standard deviations of the labels is of another quantity.

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class PretrainedStart:
    name: str
    tokenizer: Subwords
    classes: list[str]
    words: int = 0
    dropout: float | None = None
    task: str = CLASSIFICATION
    files: Mapping[str, bytes] = field(default_factory=dict)
    """The contents of the model's folder, for a machine that cannot see it."""
    head: Weights | None = None
    """The model's own output layer, suited to these classes. Without it, that layer starts at random."""

    def build(self) -> PretrainedNetwork:
        if self.files:
            with tempfile.TemporaryDirectory(prefix="unhorse-", ignore_cleanup_errors=True) as folder:
                for name, content in self.files.items():
                    Path(folder, name).write_bytes(content)
                return replace(self, name=folder, files={}).build()
        config = hub.open_config(self.name)
        config.id2label = dict(enumerate(self.classes))
        config.label2id = {label: index for index, label in enumerate(self.classes)}
        config.problem_type = HEADS[self.task].problem_type
        config.pad_token_id = self.tokenizer.backend.pad_token_id
        for name, value in config.to_dict().items():
            if self.dropout is not None and _DROPOUT.search(name) and isinstance(value, float):
                setattr(config, name, self.dropout)
        model, _ = hub.open_model(self.name, CLASSIFIER, config=config, ignore_mismatched_sizes=True)
        network = PretrainedNetwork(model)
        head = network.output
        if self.head is not None:
            head.load_state_dict(self.head)
            network.has_trained_head = True
        else:
            # A head that was trained for other classes would start out confidently wrong.
            nn.init.normal_(head.weight, std=0.02)
            if head.bias is not None:
                nn.init.zeros_(head.bias)
        return network

    def for_recipe(self, recipe: Recipe, sequences: Sequences) -> Self:
        return replace(self, dropout=recipe.dropout)

    def portable(self) -> Self:
        paths = user_path(self.name).glob("*")
        return replace(self, files={path.name: path.read_bytes() for path in paths if path.is_file()})


def _check(settings: Settings) -> None:
    is_near = get_close_matches(settings.model.lower(), built_in_models(), cutoff=0.65)
    if is_near and not Path(settings.model).is_dir():
        choices = listed([*built_in_models(), "a Hugging Face model"])
        raise UnhorseError(f"`--model` cannot be {settings.model}. Give {choices}.")
    for name in Settings.marked(Mark.BUILT_IN_ONLY):
        if getattr(settings, name) != Settings.model_fields[name].default:
            raise UnhorseError(
                f"{option(name)} is for {listed(word_models())}, and not for {settings.model}. Leave it out."
            )


def _defaults(settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]) -> dict[str, object]:
    name = settings.model
    try:
        config = hub.open_config(name)
    except UnhorseError as error:
        built_in = listed(built_in_models(), "and")
        raise UnhorseError(f"{error.template} The built-in models are {built_in}.") from error
    longest = hub.length_limit(config, hub.open_tokenizer(name))
    if not _FEWEST_TOKENS <= (settings.max_length or longest) <= longest:
        raise UnhorseError(f"`--max-length` must be from {_FEWEST_TOKENS} to {longest} for {name}.")
    batch_size = settings.batch_size or 16
    usual_rate = 3e-5 * (768 / config.get_text_config().hidden_size) ** 2
    usual_rate = min(5e-4, max(1e-5, usual_rate))
    rate = settings.learning_rate or float(f"{usual_rate:.1g}")
    return {
        "epochs": min(10, max(3, math.ceil(_FEWEST_STEPS * batch_size / len(texts)))),
        "max_length": min(512, longest),
        "batch_size": batch_size,
        "learning_rate": rate,
        "embedding_learning_rate": rate,
    }


def _start(recipe: Recipe, data: TrainingTexts) -> PretrainedStart:
    name = recipe.model
    tokenizer = hub.open_tokenizer(recipe.model)
    start = PretrainedStart(name, tokenizer, data.classes, dropout=recipe.dropout, task=recipe.task)
    with keeping_random_state():
        network = start.build().eval()  # This downloads once, and fails before the run's folder is made.
    (sample,) = tokenizer.encode(["a few words"], recipe.max_length)
    network.check(name, torch.from_numpy(sample).long()[None])
    return replace(start, words=len(network.embedding.weight), head=_kept_head(recipe, data))


def _kept_head(recipe: Recipe, data: TrainingTexts) -> Weights | None:
    """Return the model's own output layer if it suits the data. Add a note if a trained one does not."""
    head = None
    config = hub.open_config(recipe.model)
    was_trained = any(name.endswith("ForSequenceClassification") for name in config.architectures or ())
    with suppress(UnhorseError):  # It may have no head, or one of a kind that the commands do not take.
        trained = open_classifier(recipe.model, CPU, any_head=True)
        was_trained = True
        if recipe.task == REGRESSION:
            head = _head_for_numbers(trained, data.texts, data.labels)
        else:
            head = _head_for_classes(trained, data.classes, recipe.task)
    if was_trained and head is None:
        wanted = "numbers like these labels" if recipe.task == REGRESSION else data.classes[:20]
        sentence = (
            f"The trained head of {recipe.model} is not kept, since it predicts "
            f"{list(config.id2label.values())[:20]} and not {wanted}. A new one starts at random."
        )
        data.notes.append(Note("head_not_kept", sentence))
    return head


def _head_for_classes(trained: NeuralClassifier, classes: list[str], task: str) -> Weights | None:
    """Return the output layer's rows in the order of `classes`, or None if it lacks one of them."""
    head = trained.network.output.state_dict()
    names = trained.classes
    is_unnamed = names[0] == "LABEL_0"
    if trained.task.name == REGRESSION:
        return None
    if len(names) == 1 and len(classes) == 2 and task == CLASSIFICATION:
        # One logit is its class's lead over the other class, whose logit is then zero.
        head = {name: torch.cat([torch.zeros_like(part), part]) for name, part in head.items()}
        other = classes[0] if class_number(classes[0], names) is None else classes[1]
        names = ["LABEL_0", "LABEL_1"] if is_unnamed else [other, *names]
    rows = [row for label in classes if (row := class_number(label, names)) is not None]
    if len(set(rows)) < len(classes) or (is_unnamed and len(classes) < len(names)):
        return None
    return {name: part[rows] for name, part in head.items()}


def _head_for_numbers(trained: NeuralClassifier, texts: list[str], labels: list[str]) -> Weights | None:
    """Return the output layer for standardised labels, or None if it does not predict such numbers."""
    if len(trained.classes) > 1 or trained.task.name == MULTI_LABEL:
        return None
    # To transformers, one logit of no stated kind is a regression.
    before = trained.task if isinstance(trained.task, Regression) else Regression()
    numbers = before.encode(labels, trained.classes)
    after = Regression().fitted(numbers)
    head = trained.network.output
    rescaling = Regression((before.mean - after.mean) / after.scale, before.scale / after.scale)
    move_unit_into(head, rescaling)
    count = min(_SAMPLE, len(labels))
    logits = logits_of(trained.network, trained.tokenizer.encode(texts[:count], trained.max_length))
    squared_error = mean_loss(after, logits, targets_of(after, numbers[:count]))
    weights: Weights = head.state_dict()
    return weights if squared_error <= _FARTHEST**2 else None


FINE_TUNING = ModelKind(
    defaults=_defaults,
    start=_start,
    tasks=TASKS,
    check=_check,
    ranges={"dropout": Range(low=0.0, high=0.3), "weight_decay": log_range(0.1, 100, 10)},
    pretrained=True,
)
