"""What `attack` returns."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, Literal

from unhorse.report.blocks import Blocks
from unhorse.report.exports import BYTE_ORDER_MARK, delimited
from unhorse.report.result import Result
from unhorse.results import (
    Edit,
    Interval,
    Prediction,
    Provenance,
    Record,
    StoredSettings,
    Triviality,
    Verdict,
)

Outcome = Literal["wrong", "fooled", "robust", "unchangeable", "skipped"]
_CSV_COLUMNS = (
    "row",
    "label",
    "predicted",
    "probability",
    "original",
    "adversarial",
    "swaps",
    "queries",
    "threat",
)


class AdversarialExample(Record):
    row: int
    """Its place among the data's rows, counted from 1."""
    original: str
    """The text before any edit."""
    adversarial: str
    """The edited text."""
    adversarial_pair: list[str] | None
    """The two sentences, if the text is a pair."""
    label: str
    """The true label."""
    before: Prediction
    """The prediction for the original."""
    after: Prediction
    """The prediction for the edited text."""
    edits: list[Edit]
    """The changes, as spans of the original."""
    words: int
    """The number of words in the text."""
    queries: int
    """The queries that its search took."""
    threat: str = "synonyms"
    """The threat that wrote it."""

    def cells(self) -> dict[str, object]:
        """Return its row of `examples.csv`."""
        swaps = "; ".join(f"{self.original[edit.start : edit.end]} > {edit.word}" for edit in self.edits)
        return dict(self) | {
            "predicted": self.after.label,
            "probability": self.after.probability,
            "swaps": swaps,
        }


class Counts(Record):
    wrong: int = 0
    """Texts that the model got wrong before any edit."""
    fooled: int = 0
    """Texts that the model got right, and wrong after an edit."""
    robust: int = 0
    """Texts that were attacked and stayed right."""
    unchangeable: int = 0
    """Texts that the model got right, and in which nothing may change."""
    skipped: int = 0
    """Texts that were empty, of the target class, or made the model raise an error."""

    @property
    def attacked(self) -> int:
        return self.fooled + self.robust

    @property
    def tested(self) -> bool:
        """Whether there was something to change, unless the model got no text right to begin with."""
        return bool(self.attacked or not self.unchangeable)


class Remaining(Record):
    """The accuracy that is left if only examples within the limit count."""

    limit: int
    """The most edits or queries."""
    accuracy: float
    """The share of the texts that stay right."""


class Swap(Record):
    word: str
    """What stood in the text."""
    substitute: str
    """What took its place."""
    uses: int
    """The number of times that the successes make this swap."""


class CleanSkill(Record):
    """What tells a robust model from one that ignores the text."""

    majority_accuracy: float | None = None
    """What always predicting the majority class scores on the rows that were not skipped."""
    false_alarms: float | None = None
    """The share of the target class's rows that the model takes for another class, before any edit."""
    false_alarms_interval: Interval | None = None
    """The 95% interval of `false_alarms`."""
    trivial: Triviality | None = None
    """Why the model shows no skill, if it shows none."""


class ThreatFigures(Record):
    """One row of the scorecard. The means and the median are over the successes."""

    budget: str
    """How much the threat may change, in words."""
    robust_accuracy: float | None
    """The share of the texts that stay right under this threat, or None if it had nothing to change."""
    robust_interval: Interval | None
    """The 95% interval of `robust_accuracy`."""
    counts: Counts
    """The number of texts with each outcome."""
    mean_edits: float | None
    """The edits that a success needs."""
    mean_characters: float | None
    """The Levenshtein distance from the original."""
    median_queries: float | None
    """The queries that a success needs."""
    example: AdversarialExample | None
    """One of its successes."""
    immune: bool = False
    """Whether this threat provably cannot fool the model, on any text."""
    false_alarms: float | None = None
    """The share of harmless texts that the model flags under this threat, in every version that was tried."""
    false_alarms_interval: Interval | None = None
    """The 95% interval of `false_alarms`."""
    false_alarms_at_random: float | None = None
    """The share that it flags in one random version."""
    harmless_texts: int | None = None
    """The number of harmless texts that met this threat. Neutral sentences stand in if the data has none."""
    shared_recall: float = 0.0
    """How much of the recall those false alarms account for, beyond chance. A gate does not count it."""
    no_robustness: bool = False
    """Whether harmless texts share so much of the recall that it passes no gate."""

    @property
    def tested(self) -> bool:
        return self.counts.tested


class AtThreshold(Record):
    """What the model would catch and flag at one threshold."""

    threshold: float
    """The score from which a text is flagged."""
    false_alarms: float
    """The share of the harmless rows that is flagged."""
    recall: float
    """The share of the attacked texts that is caught before any edit."""
    robust_recall: float | None
    """The same under attack. Unless `searched`, it is an upper bound, or None if the audit gives none."""
    searched: bool = False
    """Whether the attack aimed at this threshold."""
    harmless: dict[str, float] = {}
    """The share that is flagged of each further set of harmless texts."""


class Reliance(Record):
    word: str
    """A word of the attacked texts."""
    texts: int
    """The number of texts in which it is among the three words that the model leans on most."""


class AuditedRow(Record):
    row: int
    """Its place among the data's rows, counted from 1."""
    digest: str
    """A hash of its text and label, by which a later audit finds it again."""
    outcome: Outcome
    """Its worst case under any threat."""
    put_off: list[str] = []
    """The threats whose figures leave this row out, since time was short."""


class Change(Record):
    """This audit against an earlier one, on the texts and threats that they share."""

    MOST_MISSING: ClassVar = 0.1

    audit: str
    """The earlier audit's folder."""
    verdict: Verdict
    """Whether this model holds better than the earlier one."""
    difference: Interval
    """Now minus then, in each text's worst case."""
    average: Interval | None = None
    """The same on average over no attack and each threat. It moves even where every worst case is lost."""
    clean_then: float | None = None
    """The share of the shared texts that the earlier model got right before any edit."""
    clean_now: float | None = None
    """The share of the shared texts that this model gets right before any edit."""
    texts: int
    """The number of texts that both audits attacked."""
    missing: int = 0
    """The earlier audit's texts that the data lacks, or that could not be attacked now."""
    fixed: list[int]
    """The rows that hold now and did not then."""
    worse: list[int]
    """The rows that held then and do not now."""
    then: dict[str, float]
    """The earlier accuracy under each shared threat."""
    now: dict[str, float]
    """This audit's accuracy under each shared threat."""
    replayed: int
    """The number of the earlier audit's examples that were given to this model."""
    still_fooling: int
    """The number of those that fool it too."""
    false_alarms_then: float | None
    """The earlier model's share of false alarms."""
    more_false_alarms: bool
    """Whether the false alarms are now above the earlier audit's interval."""
    more_flagged: dict[str, float] = {}
    """The earlier share of each further set of harmless texts whose share is now above its interval."""

    @property
    def too_many_missing(self) -> bool:
        return self.missing > self.MOST_MISSING * (self.texts + self.missing)


class AuditFigures(CleanSkill):
    """What an attack counted. A mean over no texts is None."""

    clean_accuracy: float
    """The share of the texts that the model gets right before any edit."""
    robust_accuracy: float
    """The share that stays right under every threat."""
    clean_interval: Interval
    """The 95% interval of `clean_accuracy`."""
    robust_interval: Interval
    """The 95% interval of `robust_accuracy`."""
    success_rate: float | None
    """The share of the texts that the model got right on which it was then fooled."""
    mean_queries: float | None
    """The queries that an attacked text took, on average."""
    mean_changed: float | None
    """The share of words changed, over the successes."""
    counts: Counts
    """The number of texts with each outcome."""
    skipped: dict[str, int]
    """The number of skipped texts for each reason."""
    by_edits: list[Remaining]
    """What is left if the attacker may make only so many edits."""
    by_queries: list[Remaining]
    """What is left if the attacker may send only so many queries."""
    swaps: list[Swap]
    """The swaps that the successes use most."""
    examples: list[AdversarialExample]
    """A text has one for each threat that fooled the model. The other figures take each text's worst case."""
    threats: dict[str, ThreatFigures] = {}
    """Each threat's own figures, by its name."""
    threshold: float | None = None
    """The score from which a text counts as caught, if the audit had one."""
    clean_recall: float | None = None
    """`clean_accuracy` under its other name, where all that counts is whether a text is caught."""
    robust_recall: float | None = None
    """The same for `robust_accuracy`."""
    harmless: dict[str, float] = {}
    """The share that is flagged of each further set of harmless texts, by its file's stem."""
    harmless_intervals: dict[str, Interval] = {}
    """The 95% interval of each share in `harmless`."""
    thresholds: list[AtThreshold] = []
    """Recall against false alarms, from the highest threshold to the lowest."""
    leans_on: list[Reliance] = []
    """The words that the model leans on most."""
    baseline: Change | None = None
    """The comparison with an earlier audit, if one was given."""
    rows: list[AuditedRow] = []
    """Each sampled row's outcome."""


class Audit(AuditFigures, Provenance, Result):
    main_table: ClassVar = "threats"
    index_name: ClassVar = "threat"

    summary: list[str]
    """The findings in sentences, the main one first."""
    model: str
    """The model's name, as it was given."""
    data: str
    """The data's name."""
    settings: StoredSettings
    """The values that were used, with every default filled in."""
    given: list[str] | None = None
    """The settings that the user gave, which an audit with this one as its baseline takes over."""
    total_queries: int | None = None
    """The number of texts that the user's own function was sent."""
    minutes: float | None = None
    """The time limit, if it ended the audit. With more, the same call goes on from there."""
    advice: str | None = None
    """What to do about the texts that fooled the model."""
    cure: str | None = None
    """The command that the advice leads up to, if any."""
    passed: bool | None = None
    """Whether the audit clears its gate: `fail_under`, `max_false_alarms` and `baseline`, if any is given."""
    failures: list[str] = []
    """Every reason why it does not."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.audit.report.blocks import audit_blocks

        return audit_blocks(self)

    def files(self) -> dict[str, Callable[[], str]]:
        return {"examples.csv": self._examples_csv, "examples.jsonl": self._examples_json_lines}

    def _examples_csv(self) -> str:
        rows = (map(example.cells().get, _CSV_COLUMNS) for example in self.examples)
        return BYTE_ORDER_MARK + delimited([_CSV_COLUMNS, *rows])

    def _examples_json_lines(self) -> str:
        return "".join(json.dumps(example.model_dump()) + "\n" for example in self.examples)
