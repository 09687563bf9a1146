"""A kind of classifier: which settings it takes, what its fits start from, and how its folder is read."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import torch

from unhorse.audit.scorer import Classifier
from unhorse.errors import UnhorseError, option
from unhorse.models.linear.model import NGramLinear
from unhorse.models.networks import Encoder
from unhorse.models.starts import Start, TrainingTexts
from unhorse.models.storage import Stored
from unhorse.registry import CLASSIFICATION, MODELS, MULTI_LABEL, REGRESSION
from unhorse.settings.space import Range, Space, log_range
from unhorse.settings.training import Recipe, Settings

DROPOUTS: Space = {"dropout": Range(low=0.0, high=0.6), "embedding_dropout": Range(low=0.0, high=0.6)}
"""The usual ranges of a built-in network's dropouts."""


def _unsupported(*_: object) -> NoReturn:
    raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class ModelKind:
    """An entry of `MODELS`. A linear model has no `defaults` and no `start`: `fit_linear` fits it."""

    defaults: Callable[[Settings, Sequence[str], Sequence[str]], dict[str, object]] = _unsupported
    """Gives the default settings, from the user's settings, the training texts and the unlabelled texts."""
    start: Callable[[Recipe, TrainingTexts], Start] = _unsupported
    restore: Callable[[Stored, torch.device], Classifier] = _unsupported
    """Makes the model from its folder's contents."""
    tasks: Collection[str] = (CLASSIFICATION,)
    refused_settings: Collection[str] = ()
    """The settings that it would not read."""
    own_settings: Collection[str] = ()
    """The settings that it takes, and others do not or do only with a defence."""
    check: Callable[[Settings], None] | None = None
    """Refuses any further settings that do not suit it."""
    ranges: Space = field(default_factory=dict)
    """What a study searches by default, besides the learning rates and the perturbation."""
    sizes_from_init: Collection[str] = ()
    """The settings that are fixed by the model that it starts from."""
    pretrained: bool = False
    """Whether it is fine-tuned, and so is large, slow to query, and has nothing to pretrain."""
    encoder: type[Encoder] | None = None
    proves: bool = False
    """Whether its decisions come with proofs, which would not hold behind a shield."""
    pools_stretches: bool = False
    """Whether a defence against padding changes how it pools, and so needs no padded copies."""

    @property
    def reads_words(self) -> bool:
        """Whether its ids are whole words, as a language model's are and as the triplet defence needs."""
        return self.encoder is not None

    @property
    def has_bounds(self) -> bool:
        return self.encoder is not None and self.encoder.has_bounds()

    def search_space(self, recipe: Recipe) -> Space:
        space = dict(self.ranges)
        if not self.pretrained:
            space = {"embedding_learning_rate": log_range(recipe.embedding_learning_rate, 5, 5), **space}
        if recipe.optimizer == "adadelta":  # There the decay is a penalty in the loss, on another scale.
            space.pop("weight_decay", None)
        return space

    def inherited_sizes(self, settings: Settings) -> Collection[str]:
        """Name the settings that an earlier model or given vectors have fixed."""
        if settings.init or settings.pretraining == "lm":
            return self.sizes_from_init
        return ["embedding_size"] if settings.embeddings else []


NBSVM = ModelKind(restore=NGramLinear.restore, tasks=(CLASSIFICATION, MULTI_LABEL))
RIDGE = ModelKind(restore=NGramLinear.restore, tasks=(REGRESSION,))


def kind_of(model: str) -> ModelKind:
    """Return the kind that `--model` names. Any name that is not built in is a Hugging Face model's."""
    if model in MODELS:
        return MODELS[model]
    from unhorse.models.hugging_face.fine_tuning import FINE_TUNING  # It is built on this module.

    return FINE_TUNING


def word_models() -> list[str]:
    """Name the built-in models that are an encoder of words."""
    return [name for name, kind in MODELS.items() if kind.reads_words]


def check_model(settings: Settings) -> None:
    """Refuse settings that contradict each other, or that the model would not read."""
    kind = kind_of(settings.model)
    model = option("model", settings.model)
    if kind.check is not None:
        kind.check(settings)
    for name in kind.refused_settings:
        if (given := getattr(settings, name)) != Settings.model_fields[name].default:
            raise UnhorseError(f"{option(name, given)} is not for {model}. Leave it out.")
    if settings.edits is not None and "edits" not in kind.own_settings:
        raise UnhorseError("`--edits` is for `--model votes`. Give that too, or leave it out.")
    if settings.init and settings.embeddings:
        raise UnhorseError("`--init` brings its own word vectors. Leave out `--embeddings`.")


def sizes_of_init(settings: Settings, architecture: Mapping[str, Any]) -> dict[str, object]:
    """Return the sizes that `--init` fixes, given its architecture. Refuse settings that differ from them."""
    sizes = {name: architecture[name] for name in kind_of(settings.model).sizes_from_init}
    for name, size in sizes.items():
        if getattr(settings, name) not in (None, size):
            init = option("init", settings.init)
            raise UnhorseError(f"{init} has {option(name, size)}. Leave {option(name)} out.")
    return sizes
