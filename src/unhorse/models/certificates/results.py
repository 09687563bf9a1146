"""What `certify` returns for the guarantees that need no table of synonyms."""

from pathlib import Path

from pydantic import Field

from unhorse.report.blocks import Blocks
from unhorse.report.result import Result
from unhorse.results import Interval, Provenance, Record, Triviality


class Certification(Result):
    clean_accuracy: float
    certified_accuracy: float
    """The share of the rows that provably stay right."""
    clean_interval: Interval
    certified_interval: Interval
    rows: int
    certified_rows: list[int]
    """Their places among the data's rows, counted from 1."""
    substitutes: list[str]
    preset: str
    notes: list[str]
    majority_accuracy: float | None = None
    """What always predicting the majority class scores on those rows, and could be certified for."""
    trivial: Triviality | None = None
    unchangeable: int = 0
    """Certified texts in which no word has a substitute, so that there was nothing to prove."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.models.certificates.report import swaps_blocks

        return swaps_blocks(self)


class Guarantee(Certification, Provenance):
    """A certificate that holds whatever words the attacker knows, so it has no substitutes and no preset."""

    substitutes: list[str] = Field(default=[], exclude=True)
    preset: str = Field(default="", exclude=True)
    unchangeable: int = Field(default=0, exclude=True)
    summary: list[str] = Field(default=[])
    model: str
    data: str


class AfterEdits(Record):
    edits: int
    certified_accuracy: float
    attacked_accuracy: float | None
    """What an attack with any words leaves. It is measured only for a report."""


class EditCertification(Guarantee):
    edits: int
    median_radius: int | None
    """The most edits to which at least half of all the texts are certified, if half are right at all."""
    by_edits: list[AfterEdits]
    threshold: float | None = None
    """The model's own threshold, if it has one. The proof is about the decisions that it makes."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.models.certificates.report import edits_blocks

        return edits_blocks(self)


class FalseAlarms(Record):
    joined: int
    """The number of harmless rows that each text is made of."""
    characters: int
    """The texts' median length."""
    texts: int
    rate: float


class PaddingCertification(Guarantee):
    """Its rows are the harmful ones, and its accuracies are recalls."""

    target: str
    threshold: float | None
    false_alarms: float | None
    false_alarms_interval: Interval | None
    by_length: list[FalseAlarms]

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.models.certificates.report import padding_blocks

        return padding_blocks(self)
