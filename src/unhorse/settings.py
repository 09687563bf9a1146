"""Every training setting, once: the flags, the keyword arguments and the keys of a --config file."""

import math
import os
import tomllib
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from unhorse.errors import UnhorseError
from unhorse.files import user_path

Count = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=1, le=4096)]
Radius = Annotated[float, Field(ge=0, le=1e6)]
Rate = Annotated[float, Field(gt=0, le=1e6)]
Dropout = Annotated[float, Field(ge=0, lt=1)]

_BYTES_A_TOKEN = 5
_TOKEN_BUDGET = 48e6  # About ten minutes of adversarial training for the LSTM, on one core.


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Literal["lstm", "cnn"] = "lstm"
    """The network: a mean-pooling LSTM, or Kim's CNN."""
    objective: Literal["fgm", "fgsm", "noise", "none"] = "fgm"
    """How embeddings are perturbed: along the gradient, along its sign, at random, or not at all."""
    strength: Radius | None = None
    """The perturbation's size as a share of each text's own embeddings. By default, the objective's own."""
    epsilon: Radius | None = None
    """The perturbation's absolute size, as in the papers, instead of a strength."""
    alpha: Annotated[float, Field(ge=0, le=1)] = 0.5
    """The weight of the clean loss; the perturbed loss gets the rest."""
    epochs: Count | None = None
    """The most passes over the training rows. By default 30, and down to 5 on large data."""
    patience: Count = 3
    """Stop after this many epochs without progress on the dev rows."""
    max_length: Count = 1000
    """Tokens read of each text; the rest is cut."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    """Seeds the split and the training."""
    batch_size: Count = 32
    """Texts in each step."""
    learning_rate: Rate = 0.003
    """Adam's rate for the layers above the embeddings."""
    embedding_learning_rate: Rate | None = None
    """Adam's rate for the embedding table. By default, the more text the lower."""
    embedding_size: Width | None = None
    """The width of a word's vector. By default 128 for the LSTM and 64 for the CNN."""
    hidden_size: Width | None = None
    """LSTM units, by default 32, or CNN filters of each width, by default 100."""
    dropout: Dropout = 0.2
    """Dropout before the output layer."""
    embedding_dropout: Dropout = 0.25
    """The share of embedding coordinates dropped from a whole text."""
    vocabulary_size: Count = 20_000
    """The most words that the network knows."""

    @model_validator(mode="after")
    def _one_radius(self) -> Self:
        if self.strength is not None and self.epsilon is not None:
            raise UnhorseError("Give --strength (a relative size) or --epsilon (an absolute one), not both.")
        return self

    def recipe(self, texts: Iterable[str]) -> "Recipe":
        """These settings, with the defaults that depend on the model and the training `texts` filled in."""
        tokens = sum(min(len(text.encode()) / _BYTES_A_TOKEN, self.max_length) for text in texts)
        defaults = {
            "epochs": min(30, max(5, round(_TOKEN_BUDGET / tokens))),
            # With more text the starting vectors are better, and an epoch has more steps to overfit them in.
            "embedding_learning_rate": float(f"{min(0.005, 0.7 / math.sqrt(tokens)):.1g}"),
            "embedding_size": 128 if self.model == "lstm" else 64,
            "hidden_size": 32 if self.model == "lstm" else 100,
        }
        return Recipe.model_validate(defaults | self.model_dump(exclude_none=True))


class Recipe(Settings):
    """The settings that a run really used."""

    epochs: Count
    embedding_learning_rate: Rate
    embedding_size: Count
    hidden_size: Count


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def resolve(config: str | os.PathLike[str] | None, given: Mapping[str, object]) -> Settings:
    """Defaults, overridden by the TOML file `config`, overridden by `given`."""
    given = {name: value for name, value in given.items() if value is not None}
    stored = _read(config)
    stored.pop("seeds", None)
    if given.keys() & {"strength", "epsilon"}:
        stored = {name: value for name, value in stored.items() if name not in ("strength", "epsilon")}
    try:
        return Settings.model_validate(stored | given)
    except ValidationError as error:
        raise UnhorseError(complaint(error)) from None


def resolve_seeds(config: str | os.PathLike[str] | None, given: int | None) -> int:
    """How many fits each arm of a comparison gets."""
    seeds = _read(config).get("seeds", 5) if given is None else given
    if not isinstance(seeds, int) or seeds < 2:
        raise UnhorseError("--seeds must be 2 or more: one seed cannot tell a gain from luck in training.")
    return seeds


def complaint(error: ValidationError) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] != "extra_forbidden":
        return f"{flag(name)} cannot be {problem['input']}. {problem['msg']}."
    close = get_close_matches(name, Settings.model_fields, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The settings are {', '.join(Settings.model_fields)}."
    return f"There is no setting {name!r}. {hint}"


def _read(config: str | os.PathLike[str] | None) -> dict[str, object]:
    if config is None:
        return {}
    path = user_path(config)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UnhorseError(f"Cannot read --config {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UnhorseError(
            f"--config {path} is not UTF-8 TOML ({error}). Write lines like: epochs = 5"
        ) from error
    return {name.replace("-", "_"): value for name, value in table.items()}
