"""The provable models as kinds of model: their defaults, and what they refuse."""

import math
from collections.abc import Sequence
from functools import partial
from statistics import median

from unhorse.errors import UnhorseError, option
from unhorse.models.kinds import ModelKind
from unhorse.models.neural import restore_classifier
from unhorse.models.provable import monotone, votes
from unhorse.models.provable.starts import monotone_start, votes_start
from unhorse.models.provable.tokenizers import UNLIMITED, SingleCharacters, SpacedWords
from unhorse.settings.training import Settings

_PRETRAINING = ("embeddings", "init", "preset", "pretraining")
_LAYERS = ("embedding_size", "hidden_size", "dropout", "embedding_dropout")
_MOST_EDITS = 14


def _check(settings: Settings) -> None:
    if settings.max_length not in (None, UNLIMITED):
        raise UnhorseError(
            f"{option('model', settings.model)} reads all of a text, or an attacker could push words past "
            "the limit. Leave out `--max-length`."
        )


def _schedule(settings: Settings, rows: int, *, steps: int, rate: float) -> dict[str, object]:
    """Return the learning rates, and a batch size and a number of epochs that come to about so many steps."""
    batch_size = settings.batch_size or min(128, max(16, rows // 100))
    return {
        "batch_size": batch_size,
        "epochs": min(30, max(2, round(steps * batch_size / rows))),
        "max_length": UNLIMITED,
        "learning_rate": rate,
        "embedding_learning_rate": rate,
    }


def _votes_defaults(settings: Settings, texts: Sequence[str], _: Sequence[str]) -> dict[str, object]:
    words = median(len(text.split()) for text in texts)
    edits = min(_MOST_EDITS, max(1, round(math.sqrt(words))))
    return _schedule(settings, len(texts), steps=400, rate=0.03) | {"edits": edits, "vocabulary_size": 50_000}


def _monotone_defaults(settings: Settings, texts: Sequence[str], _: Sequence[str]) -> dict[str, object]:
    return _schedule(settings, len(texts), steps=500, rate=0.05)


VOTES = ModelKind(
    defaults=_votes_defaults,
    start=votes_start,
    restore=partial(restore_classifier, votes.VotesNetwork, votes.Sizes, SpacedWords),
    refused_settings=[*_PRETRAINING, *_LAYERS],
    own_settings=["edits"],
    check=_check,
)
MONOTONE = ModelKind(
    defaults=_monotone_defaults,
    start=monotone_start,
    restore=partial(restore_classifier, monotone.MonotoneNetwork, monotone.Sizes, SingleCharacters),
    refused_settings=[*_PRETRAINING, *_LAYERS, "vocabulary_size"],
    own_settings=["target"],
    check=_check,
)
