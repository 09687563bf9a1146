"""Every setting of an attack, once: the flags and the keyword arguments."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from unhorse.errors import UnhorseError
from unhorse.settings import Count, Name, Seed, as_list, complaint, flag


class AuditSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    limit: Count | None = None
    """Attack a seeded random sample of this many rows. By default, all."""
    attack: Literal["auto", "hotflip", "guided", "greedy", "pwws", "beam", "genetic"] = "auto"
    """The search. auto runs cheap ones, then stronger ones on the survivors, then undoes needless edits."""
    preset: Literal["strict", "paper"] = "strict"
    """strict aims to keep meaning and grammar. paper takes the substitutes as given, as papers do."""
    substitutes: list[Name] = Field(default=["wordnet"], min_length=1)
    """wordnet, typos, mlm, a masked language model, or a JSON file of word: substitutes. May be repeated."""
    max_changed: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The largest share of a text's words that may change."""
    max_edits: Count | None = None
    """The most words of a text that may change. By default 10 under strict, and any number under paper."""
    max_queries: Count | None = None
    """The most texts that the model scores for one row. By default, the faster the model the more."""
    target: str | None = None
    """Count only texts that the model takes for this class."""
    protect: list[str] = []
    """A word that must stay, in any case. May be repeated."""
    min_similarity: Annotated[float, Field(ge=0, le=1)] | None = None
    """The least cosine between the two texts under a sentence encoder, such as 0.9."""
    max_perplexity_ratio: Annotated[float, Field(gt=0)] | None = None
    """The most that a language model's perplexity may grow by, as a factor such as 1.3."""
    similarity_model: Name = "sentence-transformers/all-MiniLM-L6-v2"
    """The sentence encoder."""
    fluency_model: Name = "distilbert/distilgpt2"
    """The language model."""
    seed: Seed = 0
    """Seeds the sample and the genetic search."""


def resolve_audit(given: Mapping[str, Any]) -> AuditSettings:
    values = {name: value for name, value in given.items() if value is not None}
    for name in values.keys() & {"substitutes", "protect"}:
        values[name] = as_list(values[name])
    for model, limit in (("similarity_model", "min_similarity"), ("fluency_model", "max_perplexity_ratio")):
        if (
            values.get(model, default := AuditSettings.model_fields[model].default) != default
            and limit not in values
        ):
            raise UnhorseError(f"{flag(model)} does nothing without {flag(limit)}. Give that too.")
    try:
        return AuditSettings.model_validate(values)
    except ValidationError as error:
        raise UnhorseError(complaint(error, AuditSettings)) from None
