"""The settings of an attack, and those that a certificate shares with it."""

from collections.abc import Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from unhorse.errors import UnhorseError, option
from unhorse.registry import SEARCHES, TRANSFORMATIONS
from unhorse.settings.types import (
    Converts,
    Count,
    Flag,
    Name,
    Names,
    Options,
    PathName,
    PathNames,
    Seed,
    Share,
    as_list,
    default,
    one_of,
)

_SUBSTITUTES = f"{', '.join(TRANSFORMATIONS)}, a masked language model, or a JSON file of word: substitutes."
_MODELS_OF_LIMITS = {"min_similarity": "similarity_model", "max_perplexity_ratio": "fluency_model"}


class SwapSettings(Options):
    """The settings that say which rows are audited, and what their words may become."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    group: ClassVar = "Attack settings"

    limit: Count | None = None
    """Use a seeded random sample of this many rows. By default all are used."""
    preset: Literal["strict", "paper"] = "strict"
    """strict aims to keep meaning and grammar. paper takes the substitutes as given, as papers do."""
    substitutes: Converts[PathNames, Annotated[Names, Flag(repeats=True)]] = default(
        Field(["wordnet"], description=_SUBSTITUTES)
    )
    protect: Converts[
        str | Sequence[str], Annotated[list[str], BeforeValidator(as_list), Flag(repeats=True)]
    ] = default([])
    """A word that must stay, whatever its case."""
    seed: Seed = 0
    """The seed of the sample, and of any random search."""


class AuditSettings(SwapSettings):
    """The settings of an attack."""

    group: ClassVar = SwapSettings.group

    attack: Annotated[str, one_of(SEARCHES), Flag(choices=SEARCHES)] = "auto"
    """The search. auto runs cheap ones, then stronger ones on the survivors, then undoes needless edits."""
    max_changed: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The largest share of a text's words that may change."""
    max_edits: Count | None = None
    """The most words of a text that may change. By default 10 under strict, and any number under paper."""
    max_queries: Count | None = None
    """The most texts that the model scores for one row. By default, the faster the model the more."""
    target: Converts[str | int | None, str | None] = default(None)
    """Count a text as fooling the model only if the model takes it for this class."""
    min_similarity: Share | None = None
    """The least cosine between the two texts under a sentence encoder, such as 0.9."""
    max_perplexity_ratio: Annotated[float, Field(gt=0)] | None = None
    """The largest factor by which a text's perplexity may grow, such as 1.3."""
    similarity_model: Converts[PathName, Name] = default("sentence-transformers/all-MiniLM-L6-v2")
    """The sentence encoder that measures similarity."""
    fluency_model: Converts[PathName, Name] = default("distilbert/distilgpt2")
    """The language model that measures perplexity."""

    @model_validator(mode="after")
    def _check_that_models_are_used(self) -> Self:
        for limit, model in _MODELS_OF_LIMITS.items():
            if (
                getattr(self, limit) is None
                and getattr(self, model) != AuditSettings.model_fields[model].default
            ):
                raise UnhorseError(f"{option(model)} does nothing without {option(limit)}. Give that too.")
        return self
