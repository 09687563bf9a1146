"""The names that users give to tasks, models, defences, searches, threats and substitutes, and where each is.

A new one is a file of its own and a line here. Entries are imported on first use, so that `--help` can list
the names without loading torch.
"""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from unhorse.attacks.queries import SearchMethod
    from unhorse.defences.defence import Defence
    from unhorse.models.kinds import OwnKind
    from unhorse.models.networks import Encoder
    from unhorse.problems.problem import Problem
    from unhorse.threats.catalogue import ThreatBuilder
    from unhorse.threats.transformations import Transformation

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
TASKS: "Registry[type[Problem]]" = Registry(
    **{
        CLASSIFICATION: "unhorse.problems.single_label:SingleLabel",
        MULTI_LABEL: "unhorse.problems.multi_label:MultiLabel",
        REGRESSION: "unhorse.problems.regression:Regression",
    }
)
LINEAR_MODELS = ("nbsvm", "ridge")
DEFENCES: "Registry[type[Defence]]" = Registry(
    augment="unhorse.defences.augment:Augment",
    triplet="unhorse.defences.clustering:Triplet",
    certified="unhorse.defences.clustering:Certified",
    evasions="unhorse.defences.evasions:Evasions",
)
KINDS: "Registry[type[OwnKind]]" = Registry(
    hybrid="unhorse.models.hybrid.kind:Hybrid",
    votes="unhorse.models.provable.kinds:Votes",
    monotone="unhorse.models.provable.kinds:Monotone",
)
"""The built-in models that are not just an encoder of words."""
MODELS: "Registry[type[Encoder]]" = Registry(
    lstm="unhorse.models.encoders.lstm:MeanLSTM",
    cnn="unhorse.models.encoders.cnn:MaxCNN",
)
SEARCHES: "Registry[SearchMethod]" = Registry(
    auto="unhorse.attacks.searches:auto",
    hotflip="unhorse.attacks.searches:hotflip",
    guided="unhorse.attacks.searches:guided",
    leap="unhorse.attacks.leap:leap",
    greedy="unhorse.attacks.searches:greedy",
    pwws="unhorse.attacks.searches:pwws",
    beam="unhorse.attacks.searches:beam",
    genetic="unhorse.attacks.searches:genetic",
    disguise="unhorse.attacks.disguise:disguise",
)
PADDING = "padding"
THREATS: "Registry[ThreatBuilder]" = Registry(
    typos="unhorse.threats.catalogue:typos",
    repeats="unhorse.threats.catalogue:repeats",
    case="unhorse.threats.catalogue:case",
    leet="unhorse.threats.catalogue:leet",
    lookalikes="unhorse.threats.catalogue:lookalikes",
    invisible="unhorse.threats.catalogue:invisible",
    spacing="unhorse.threats.catalogue:spacing",
    padding="unhorse.threats.catalogue:padding",
    rewrites="unhorse.threats.catalogue:rewrites",
    synonyms="unhorse.threats.catalogue:synonyms",
)
TRANSFORMATIONS: "Registry[type[Transformation]]" = Registry(
    wordnet="unhorse.threats.transformations:CloseSynonyms",
    typos="unhorse.threats.transformations:Typos",
    mlm="unhorse.threats.pretrained:MaskedModel",
)


def built_in_models() -> list[str]:
    return [*MODELS, *KINDS]
