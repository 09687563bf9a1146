"""The interface of a kind of classifier: how it is checked, tuned, started and built."""

from collections.abc import Collection, Sequence
from typing import Protocol, Self, runtime_checkable

import torch

from unhorse.errors import UnhorseError
from unhorse.models.encoders.kind import BuiltIn
from unhorse.models.hugging_face.fine_tuning import FineTuning
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.neural import AnyNetwork
from unhorse.models.storage import Stored
from unhorse.registry import KINDS, MODELS
from unhorse.settings.space import Space
from unhorse.settings.training import Recipe, Settings
from unhorse.text.batches import Sequences
from unhorse.text.subwords import Subwords
from unhorse.text.tokenizer import Tokenizer


class Start(Protocol):
    """The tokenizer and the weights that a run's fits start from."""

    @property
    def tokenizer(self) -> Tokenizer | Subwords: ...

    @property
    def words(self) -> int:
        """The number of rows in the embedding matrix."""

    def build(self) -> AnyNetwork: ...

    def for_recipe(self, recipe: Recipe, sequences: Sequences) -> Self:
        """Return the start of a fit with other sizes or dropout. `sequences` has the texts to learn from."""

    def portable(self) -> Self:
        """Return a start that a machine without this one's files can build."""


@runtime_checkable
class Foldable(Protocol):
    def folded(self, texts: Sequence[str]) -> Start:
        """Return a start whose tokenizer undoes disguises, and suits the language of these texts."""


class ModelKind(Protocol):
    """A kind that can do more than classification lists the names in its `tasks`."""

    @property
    def pretrained(self) -> bool:
        """Whether it is fine-tuned, and so is large, slow to query, and has nothing to pretrain."""

    @property
    def has_bounds(self) -> bool: ...

    @property
    def reads_words(self) -> bool:
        """Whether its ids are whole words, as a language model's are and as the triplet defence needs."""

    def check(self, settings: Settings) -> None:
        """Refuse settings that contradict each other, or that this kind would not read."""

    def defaults(
        self, settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]
    ) -> dict[str, object]:
        """Return the default settings for these training texts."""

    def search_space(self, recipe: Recipe) -> Space:
        """Return what a study searches by default, besides the learning rate and the perturbation."""

    def inherited_sizes(self, recipe: Recipe) -> Collection[str]:
        """Name the settings that a language model or given vectors have fixed."""

    def start(
        self,
        recipe: Recipe,
        texts: list[str],
        labels: list[str],
        classes: list[str],
        lm: LanguageModel | None,
        notes: list[str],
    ) -> Start:
        """Make the start from `texts`, of which the first have `labels`. `notes` is added to."""


class OwnKind(ModelKind, Protocol):
    """An entry of `KINDS`. It has its own network, which writes its name into the folder's config."""

    def restore(self, stored: Stored, device: torch.device) -> tuple[AnyNetwork, Tokenizer]: ...


def own_settings(model: str) -> Collection[str]:
    """Name the settings that this model takes, and others do not or do only with a defence."""
    return getattr(KINDS[model], "own_settings", ()) if model in KINDS else ()


def check_model(settings: Settings) -> None:
    if settings.edits is not None and "edits" not in own_settings(settings.model):
        raise UnhorseError("`--edits` is for `--model votes`. Give that too, or leave it out.")
    kind_of(settings.model).check(settings)


def kind_of(model: str) -> ModelKind:
    if model in KINDS:
        return KINDS[model]()
    return BuiltIn(MODELS[model]) if model in MODELS else FineTuning(model)
