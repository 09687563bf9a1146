"""The settings of an attack, and those that a certificate shares with it."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from unhorse.errors import UnhorseError, option
from unhorse.registry import SEARCHES, THREATS, TRANSFORMATIONS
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
ALL = "all"
"""The threat that stands for every built-in one alone, and then for all of them together."""
SYNONYMS_ALONE = ["synonyms"]
THREAT_NAMES = f"{', '.join(THREATS)} or {ALL}"
_MODELS_OF_LIMITS = {"min_similarity": "similarity_model", "max_perplexity_ratio": "fluency_model"}


def unknown_threat(name: str, choices: str = THREAT_NAMES) -> UnhorseError:
    hint = ""
    if "," in name:
        hint = " Give each threat by itself, and repeat `--threat`."
    elif close := get_close_matches(name.lower(), [*THREATS, ALL], n=1):
        hint = f" Did you mean {close[0]}?"
    return UnhorseError(f"There is no threat {name!r}.{hint} `--threat` takes {choices}.")


@dataclass(frozen=True)
class Preset:
    """Where the synonyms come from, and the rules that they must keep."""

    substitutes: tuple[str, ...]
    max_edits: int | None
    strict: bool = True
    """Whether swaps must keep the grammar, and leave names, negations and set phrases alone."""
    judged: bool = False
    """Whether an inference model must find that each swap keeps the meaning."""


# Every swap risks the meaning, and the risks add up. A masked model's swap risks far more than a synonym.
PRESETS = {
    "strict": Preset(("wordnet",), 10),
    "contextual": Preset(("wordnet", "mlm"), 1, judged=True),
    "paper": Preset(("wordnet",), None, strict=False),
}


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

    preset: Literal["strict", "contextual", "paper"] = "strict"  # type: ignore[assignment]
    """strict aims to keep meaning. contextual finds more, with two downloads. paper takes any substitute."""
    threat: Names = SYNONYMS_ALONE
    reader: Literal["person", "model"] = "person"
    """Who reads a text after the filter. With model, all has the threats that only a model can read too."""
    attack: Annotated[str, one_of(SEARCHES), Flag(choices=SEARCHES)] = "auto"
    """The search. auto takes the one that suits each threat, and undoes needless edits."""
    max_changed: Annotated[float, Field(gt=0, le=1)] = 0.25
    """The largest share of a text's words that may change. Unless given, other threats have their own."""
    max_edits: Count | None = None
    """The most words of a text that may change. For synonyms: 10, 1 under contextual, and any under paper."""
    max_queries: Count | None = None
    """The most texts that the model scores for one row and threat. By default, the faster it is the more."""
    total_queries: Count | None = None
    """The most texts that your own function is sent in the whole audit."""
    target: Converts[str | int | None, str | None] = default(None)
    """Count a text as fooling the model only if the model takes it for this class, the harmless one."""
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    """A text is caught while the probability that it is not of the target class is at least this."""
    false_alarms: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Set the threshold so that on average at most this share of harmless texts is caught, such as 0.01."""
    tolerance: Annotated[float, Field(gt=0)] | None = None
    """How near to its label a regression must be. The default is half the labels' standard deviation."""
    fixed_half: Literal["first", "second"] | None = None
    """The half of each sentence pair that must stay as it is."""
    min_similarity: Share | None = None
    """The least cosine between the two texts under a sentence encoder, such as 0.9."""
    max_perplexity_ratio: Annotated[float, Field(gt=0)] | None = None
    """The largest factor by which a text's perplexity may grow, such as 1.3."""
    similarity_model: Converts[PathName, Name] = default("sentence-transformers/all-MiniLM-L6-v2")
    """The sentence encoder that measures similarity."""
    fluency_model: Converts[PathName, Name] = default("distilbert/distilgpt2")
    """The language model that measures perplexity."""
    entailment_model: Converts[PathName, Name] = default("cross-encoder/nli-deberta-v3-xsmall")
    """The model that judges, under the contextual preset, whether a swap keeps the meaning."""

    @property
    def rules(self) -> Preset:
        return PRESETS[self.preset]

    @property
    def changed_for_swaps(self) -> set[str]:
        """Those of the settings that choose synonyms which differ from their defaults."""
        return set(self.model_dump(include={"substitutes", "preset"}, exclude_defaults=True))

    def with_preset(self) -> Self:
        """Return the settings with the preset's substitutes and budget, where the user gave none."""
        substitutes = self.substitutes if "substitutes" in self.model_fields_set else self.rules.substitutes
        max_edits = self.max_edits or self.rules.max_edits
        return self.model_copy(update={"substitutes": list(substitutes), "max_edits": max_edits})

    @model_validator(mode="after")
    def _check_that_models_are_used(self) -> Self:
        changed = self.model_dump(
            include={*_MODELS_OF_LIMITS.values(), "entailment_model"}, exclude_defaults=True
        )
        for limit, model in _MODELS_OF_LIMITS.items():
            if model in changed and getattr(self, limit) is None:
                raise UnhorseError(f"{option(model)} does nothing without {option(limit)}. Give that too.")
        if "entailment_model" in changed and not self.rules.judged:
            raise UnhorseError(
                "`--entailment-model` does nothing without `--preset contextual`. Give that too."
            )
        return self
