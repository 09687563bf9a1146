"""The names that users give to tasks, models, defences, searches, threats and substitutes, and where each is.

A new one is a file of its own and a line here. Entries are imported on first use, so that `--help` can list
the names without loading torch.
"""

from collections.abc import Callable, Iterator, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from unhorse.audit.searches.queries import SearchMethod
    from unhorse.models.kinds import ModelKind
    from unhorse.stats.tasks.task import Task
    from unhorse.text.synonyms.transformations import Transformation
    from unhorse.text.threats.catalogue import ThreatBuilder
    from unhorse.training.defences.defence import Defence

Entry = TypeVar("Entry")


class Registry(Mapping[str, Entry]):
    """Maps each name to the object at its `module:attribute` path."""

    def __init__(self, **paths: str) -> None:
        self.paths = paths

    def __getitem__(self, name: str) -> Entry:
        entry: Entry = resolve_name(self.paths[name])
        return entry

    def __contains__(self, name: object) -> bool:
        return name in self.paths

    def __iter__(self) -> Iterator[str]:
        return iter(self.paths)

    def __len__(self) -> int:
        return len(self.paths)


CLASSIFICATION, MULTI_LABEL, REGRESSION = "classification", "multi-label", "regression"
TASKS: "Registry[type[Task]]" = Registry(
    **{
        CLASSIFICATION: "unhorse.stats.tasks.single_label:SingleLabel",
        MULTI_LABEL: "unhorse.stats.tasks.multi_label:MultiLabel",
        REGRESSION: "unhorse.stats.tasks.regression:Regression",
    }
)
LINEAR_MODELS = ("nbsvm", "ridge")
DEFENCES: "Registry[type[Defence]]" = Registry(
    augment="unhorse.training.defences.augment:Augment",
    triplet="unhorse.training.defences.clustering:Triplet",
    certified="unhorse.training.defences.clustering:Certified",
    evasions="unhorse.training.defences.evasions:Evasions",
)
MODELS: "Registry[ModelKind]" = Registry(
    lstm="unhorse.models.encoders.lstm:LSTM",
    cnn="unhorse.models.encoders.cnn:CNN",
    hybrid="unhorse.models.hybrid.kind:HYBRID",
    votes="unhorse.models.provable.kinds:VOTES",
    monotone="unhorse.models.provable.kinds:MONOTONE",
    nbsvm="unhorse.models.kinds:NBSVM",
    ridge="unhorse.models.kinds:RIDGE",
)
SEARCHES: "Registry[SearchMethod]" = Registry(
    auto="unhorse.audit.searches.named:auto",
    hotflip="unhorse.audit.searches.named:hotflip",
    guided="unhorse.audit.searches.named:guided",
    leap="unhorse.audit.searches.leap:leap",
    greedy="unhorse.audit.searches.named:greedy",
    pwws="unhorse.audit.searches.named:pwws",
    beam="unhorse.audit.searches.named:beam",
    genetic="unhorse.audit.searches.named:genetic",
    disguise="unhorse.audit.searches.disguise:disguise",
)
THREAT_SEARCHES: "Registry[SearchMethod]" = Registry(
    doubling="unhorse.audit.searches.additions:doubling",
    appending="unhorse.audit.searches.additions:appending",
    whole_first="unhorse.audit.searches.additions:whole_first",
)
"""The searches that each suit only one threat's edits, so that `--attack` does not offer them."""
THREATS: "Registry[ThreatBuilder]" = Registry(
    typos="unhorse.text.threats.catalogue:typos",
    repeats="unhorse.text.threats.catalogue:repeats",
    case="unhorse.text.threats.catalogue:case",
    leet="unhorse.text.threats.catalogue:leet",
    lookalikes="unhorse.text.threats.catalogue:lookalikes",
    invisible="unhorse.text.threats.catalogue:invisible",
    spacing="unhorse.text.threats.catalogue:spacing",
    padding="unhorse.text.threats.catalogue:padding",
    rewrites="unhorse.text.threats.catalogue:rewrites",
    synonyms="unhorse.text.threats.catalogue:synonyms",
    markup="unhorse.text.threats.catalogue:markup",
    reordering="unhorse.text.threats.catalogue:reordering",
    overflow="unhorse.text.threats.catalogue:overflow",
    suffix="unhorse.text.threats.catalogue:suffix",
    smuggling="unhorse.text.threats.catalogue:smuggling",
    encodings="unhorse.text.threats.catalogue:encodings",
)
TRANSFORMATIONS: "Registry[type[Transformation]]" = Registry(
    wordnet="unhorse.text.synonyms.transformations:CloseSynonyms",
    typos="unhorse.text.synonyms.transformations:Typos",
    mlm="unhorse.models.language.masked:MaskedModel",
)
JUDGES: "Registry[Callable[..., Any]]" = Registry(
    entailment="unhorse.models.language.judges:Entailed",
    similarity="unhorse.models.language.judges:similarity_limit",
    fluency="unhorse.models.language.judges:fluency_limit",
)
"""The pretrained models that judge whether an edit keeps a text's meaning."""


def built_in_models() -> list[str]:
    """Name the built-in networks."""
    return [name for name in MODELS if name not in LINEAR_MODELS]
