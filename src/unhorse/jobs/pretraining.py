"""The language model that a classifier starts from: the user's, or one trained on the run's own texts."""

from functools import partial

import torch

from unhorse.data.reading import Reader
from unhorse.files import RunFolder, user_path
from unhorse.jobs.inputs import Inputs
from unhorse.jobs.lm_fits import LMFit
from unhorse.jobs.lm_inputs import read_corpus
from unhorse.lm_settings import LMSettings
from unhorse.models.language.recurrent import LanguageModel
from unhorse.report.progress import Progress

_DEV_TEXTS = 200  # They only pick the epoch, and an exact softmax is slow.
_CPU = torch.device("cpu")


def parent_of(
    inputs: Inputs, folder: RunFolder, device: torch.device, *, visible: bool
) -> LanguageModel | None:
    settings = inputs.settings
    if settings.init is not None:
        return LanguageModel.read(user_path(settings.init), _CPU)
    if settings.pretraining != "lm":
        return None
    home = folder.work / "pretraining"
    if not (home / "outcome.json").exists():
        one = LMFit(
            read_corpus("lm train", _texts(inputs), Reader(), _settings(inputs)), None, settings.seed, home
        )
        epochs = one.inputs.settings.epochs
        with Progress({"language model": 1.0}, epochs, epochs, visible=visible) as shown, folder.claimed():
            shown.say(
                f"Pretraining a language model on {one.inputs.data.train_tokens:,} tokens. "
                "--pretraining vectors is much quicker, and gains less."
            )
            one.run(device, partial(shown.advance, "language model"), alone=True)
    return LanguageModel.read(home, _CPU)


def _texts(inputs: Inputs) -> dict[str, list[str]]:
    dev = inputs.splits.dev.texts[:_DEV_TEXTS]
    return {"corpus": inputs.splits.train.texts + inputs.unlabelled, "dev": dev, "test": dev[:1]}


def _settings(inputs: Inputs) -> LMSettings:
    own = inputs.settings
    shared = {"seed", "vocabulary_size", "embedding_size", *["hidden_size"] * (own.model == "lstm")}
    return LMSettings(objective="none", tokens="words", **own.model_dump(include=shared))
