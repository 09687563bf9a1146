"""The interface of a defence, and how a run's defences are looked up and checked."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from unhorse.errors import UnhorseError, option
from unhorse.models.kinds import kind_of
from unhorse.models.networks import ClassifierNetwork
from unhorse.models.neural import NeuralClassifier
from unhorse.registry import CLASSIFICATION, DEFENCES
from unhorse.settings.training import Settings
from unhorse.settings.types import Mark, listed
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Task
from unhorse.text.batches import Encoded
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.tokenizer import blank_tokenizer


@dataclass(frozen=True)
class DefenceSetup:
    """What a defence is built from. It holds only training data."""

    texts: list[str]
    train: Encoded
    constraints: WordConstraints
    substitutes: csr_array | None
    """Each word's row marks itself and its substitutes. A model that reads pieces of words has none."""
    classifier: Callable[[ClassifierNetwork], NeuralClassifier]
    settings: Settings
    classes: list[str]
    task: Task = SINGLE_LABEL

    def check_has_swaps(self, *, within_budget: bool) -> None:
        constraints = self.constraints if within_budget else replace(self.constraints, max_changed=1)
        spaces = (constraints.space(text, blank_tokenizer().locate(text), len(text)) for text in self.texts)
        if not any(space.budget for space in spaces):
            raise UnhorseError(
                "No training text has a word that may be swapped, so `--defence` has nothing to do. "
                "Give a file of synonyms as `--substitutes`, or try `--attack-preset paper`."
            )


@dataclass(frozen=True)
class TrainingBatch:
    network: ClassifierNetwork
    ids: Tensor
    labels: Tensor
    share_done: float
    """How far training has come, from 0 to 1."""
    weight: float
    """The setting `defence_weight`."""
    random: np.random.Generator


class Defence:
    """A defence overrides those of these hooks that it needs. A run may combine several."""

    defaults: ClassVar[Mapping[str, object]] = {}
    """Its defaults for any settings but the objective's. It takes `defence_weight` only if that has one."""
    tasks: ClassVar[Collection[str]] = (CLASSIFICATION,)
    """The tasks that it can defend."""
    anneals: ClassVar[bool] = False
    """Whether the learning rates must fall to zero by the end."""
    swaps: ClassVar[Literal["none", "tokens", "any"]] = "none"
    """Which substitutes it trains on. With `tokens`, only those that put one token for one."""

    def __init__(self, setup: DefenceSetup) -> None:
        self.setup = setup

    @classmethod
    def defaults_for(cls, settings: Settings) -> Mapping[str, object]:
        """Return its defaults, where they depend on the other settings."""
        return cls.defaults

    @classmethod
    def check(cls, settings: Settings) -> None:
        """Refuse settings that the defence cannot work with."""

    def extra_rows(self, model: NeuralClassifier, epoch: int, random: np.random.Generator) -> Encoded | None:
        """Return further rows to train on in this epoch, counted from 0, given the model as it is now."""
        return None

    def penalty(self, batch: TrainingBatch) -> Tensor | None:
        """Return a further loss for this step. The adversary has no part in it."""
        return None

    def clean_weight(self, share_done: float) -> float:
        """Return the factor on the ordinary loss."""
        return 1.0

    def slow_words(self) -> tuple[Tensor, float] | None:
        """Return the ids of words whose vectors take only a share of each update, and that share."""
        return None

    def unsettled_epochs(self, epochs: int) -> int:
        """Count the first epochs, which may not be kept since the defence has not yet taken hold."""
        return 0

    def calibrate(self, network: ClassifierNetwork, dev: Encoded) -> None:
        """Set what training rows cannot show, before an epoch is scored. It is kept with the weights."""

    def certified_accuracy(self, network: ClassifierNetwork, rows: Encoded) -> float | None:
        """Return the share of rows with a proof, if the defence gives proofs. It then picks the epoch."""
        return None

    @classmethod
    def certifies(cls) -> bool:
        return cls.certified_accuracy is not Defence.certified_accuracy


def with_extra_rows(
    train: Encoded,
    defence: Defence,
    network: ClassifierNetwork,
    epoch: int,
    random: np.random.Generator,
    carried: dict[str, Tensor],
) -> Encoded:
    """Add a defence's rows for the epoch.

    A resumed epoch has later weights, so `carried` keeps the rows, and also that there were none.
    """
    names = [f"{type(defence).__name__.lower()}/{name}" for name in ("ids", "ends", "labels")]
    if names[0] not in carried:
        rows = defence.extra_rows(defence.setup.classifier(network.eval()), epoch, random)
        network.train()
        arrays = [np.zeros(0, np.int64) for _ in names]
        if rows is not None:
            arrays = [np.concatenate(rows.sequences), np.cumsum(list(map(len, rows.sequences))), rows.labels]
        carried.update(zip(names, map(torch.from_numpy, arrays), strict=True))
    ids, ends, labels = (carried[name].cpu().numpy() for name in names)
    if not len(ends):
        return train
    return Encoded(train.sequences + np.split(ids, ends[:-1]), np.concatenate([train.labels, labels]))


def defences_of(names: str | None) -> list[type[Defence]]:
    return [DEFENCES[name] for name in names.split("+")] if names else []


def defence_defaults(settings: Settings) -> dict[str, object]:
    """Merge the defaults of the run's defences. Where two differ, the later one in `DEFENCES` wins."""
    if not settings.defence:
        return {}
    defaults: dict[str, object] = {"substitutes": ["wordnet"], "attack_preset": "strict"}
    for defence in defences_of(settings.defence):
        defaults |= defence.defaults_for(settings)
    return defaults


def check_target_is_used(settings: Settings) -> None:
    is_used = "target" in kind_of(settings.model).own_settings or "defend_against" in defence_defaults(
        settings
    )
    if settings.target is not None and not is_used:
        raise UnhorseError("`--target` does nothing without `--defence evasions` or `--model monotone`.")


def check_defences(settings: Settings) -> None:
    """Refuse a setting that none of the run's defences takes, and then let each check the others."""
    given = [name for name in settings.marked(Mark.OF_DEFENCE) if getattr(settings, name) is not None]
    given = [name for name in given if name not in kind_of(settings.model).own_settings]
    given = [name for name in given if name != "target"]  # Hardening needs it, with or without a defence.
    if given and settings.defence is None:
        raise UnhorseError(f"{option(given[0])} does nothing without `--defence`. Give that too.")
    if "defence_weight" in given and "defence_weight" not in defence_defaults(settings):
        weighted = [name for name, defence in DEFENCES.items() if "defence_weight" in defence.defaults]
        raise UnhorseError(f"`--defence-weight` is for {listed(weighted, 'and')}. Leave it out.")
    if "defend_against" in given and "defend_against" not in defence_defaults(settings):
        raise UnhorseError("`--defend-against` is for `--defence evasions`. Give that too, or leave it out.")
    for defence in defences_of(settings.defence):
        defence.check(settings)
