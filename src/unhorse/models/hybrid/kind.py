"""The hybrid model as a kind of model: its defaults, and what it refuses."""

from collections.abc import Collection, Sequence

import torch

from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.hybrid.network import NAME, HybridNetwork
from unhorse.models.hybrid.start import HybridStart, start_from
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.storage import Stored, reading_model
from unhorse.registry import CLASSIFICATION, MULTI_LABEL, TASKS
from unhorse.settings.space import Range, Space, log_range
from unhorse.settings.training import Recipe, Settings
from unhorse.stats.tasks.task import problem_in
from unhorse.text.characters import Characters

_INHERITED = ("embedding_size", "hidden_size")
_FEWEST_STEPS, _FEWEST_EPOCHS = 150, 6


class Hybrid:
    pretrained = has_bounds = reads_words = False
    tasks = (CLASSIFICATION, MULTI_LABEL)

    def check(self, settings: Settings) -> None:
        for name in ("preset", *(["pretraining"] if settings.pretraining == "lm" else [])):
            if (given := getattr(settings, name)) is not None:
                raise UnhorseError(f"{option(name, given)} is not for `--model {NAME}`. Leave it out.")
        if settings.init and settings.embeddings:
            raise UnhorseError("`--init` brings its own word vectors. Leave out `--embeddings`.")

    def defaults(
        self, settings: Settings, texts: Sequence[str], unlabelled: Sequence[str]
    ) -> dict[str, object]:
        batch_size = settings.batch_size or min(64, max(8, len(texts) // 24))
        defaults: dict[str, object] = {
            "epochs": min(30, max(_FEWEST_EPOCHS, round(_FEWEST_STEPS * batch_size / len(texts)))),
            "patience": 2,
            "max_length": 20_000,
            "batch_size": batch_size,
            "learning_rate": 0.004,
            "embedding_learning_rate": 0.008,
            "embedding_size": 48,
            "hidden_size": 64,
            "dropout": 0.2,
            "embedding_dropout": 0.25,
            "vocabulary_size": 20_000,
        }
        if settings.init is None:
            return defaults
        sizes = {name: _stored(settings.init).config["architecture"][name] for name in _INHERITED}
        for name, size in sizes.items():
            if getattr(settings, name) not in (None, size):
                raise UnhorseError(
                    f"{option('init', settings.init)} has {option(name, size)}. Leave {option(name)} out."
                )
        return defaults | sizes

    def search_space(self, recipe: Recipe) -> Space:
        return {
            "embedding_learning_rate": log_range(recipe.embedding_learning_rate, 5, 5),
            "dropout": Range(low=0.0, high=0.6),
            "embedding_dropout": Range(low=0.0, high=0.6),
        }

    def inherited_sizes(self, recipe: Settings) -> Collection[str]:
        return _INHERITED if recipe.init else ["embedding_size"] if recipe.embeddings else []

    def start(
        self,
        recipe: Recipe,
        texts: list[str],
        labels: list[str],
        classes: list[str],
        lm: LanguageModel | None,
        notes: list[str],
    ) -> HybridStart:
        earlier = None
        if recipe.init is not None:
            stored = _stored(recipe.init)
            if (known := stored.config["classes"]) != classes:
                raise UnhorseError(
                    f"{option('init', recipe.init)} has the classes {known[:20]}, and the data has "
                    f"{classes[:20]}. Use the same labels, or leave `--init` out."
                )
            if (task := problem_in(stored.config).name) != recipe.task:
                raise UnhorseError(
                    f"{option('init', recipe.init)} is a {task} model, and the data was read as "
                    f"{recipe.task}. Give {option('task', task)}, or leave `--init` out."
                )
            with reading_model(user_path(recipe.init)):
                earlier = self.restore(stored, torch.device("cpu"))
        encoded = TASKS[recipe.task]().encode(labels, classes)
        return start_from(recipe, texts, encoded, classes, earlier, notes)

    def restore(self, stored: Stored, device: torch.device) -> tuple[HybridNetwork, Characters]:
        return HybridNetwork.restore(stored, device)


def _stored(init: str) -> Stored:
    stored = Stored.read(user_path(init))
    if stored.config.get("model") != NAME:
        raise UnhorseError(
            f"{option('init', init)} holds no {NAME} model, and `--model {NAME}` can start only from one."
        )
    return stored
