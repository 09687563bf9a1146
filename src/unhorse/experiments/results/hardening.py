"""What `harden` and `shield` return. Models go by name: the one `after`, and those it is measured against."""

from pathlib import Path
from typing import ClassVar, Literal

from unhorse.audit.results import AdversarialExample
from unhorse.experiments.results.classifiers import RunResult
from unhorse.report.blocks import Blocks, Text
from unhorse.report.result import Result
from unhorse.results import Epoch, Interval, Record, Triviality, Verdict
from unhorse.runtime.provenance import shell_line
from unhorse.stats.metrics import percent
from unhorse.stats.trivial import TRIVIALITIES

HARDENED, SHIELDED, BARE = "hardened", "shielded", "bare"


class Detection(Record):
    """How a model tells the target class from the rest, at a threshold that the dev rows set for it."""

    threshold: float
    """The score from which it flags a text."""
    recall: Interval
    """The share of all harmful test rows that it catches, before any edit."""
    false_alarms: dict[str, Interval]
    """The share of harmless test rows that it catches when they are `clean`, `disguised` or `padded`."""


class ModelFigures(Record):
    score: Interval
    """The run's metric on all test rows, when each is given its likeliest class."""
    accuracy: float
    """The accuracy on the same terms."""
    dev_score: float
    """The dev score in the run's metric."""
    detection: Detection | None
    """It is given where there is a target."""


class ThreatChange(Record):
    """One row of the scorecard: the share of the attacked texts that each model still gets right."""

    budget: str
    """How much the threat may change, in words."""
    arms: dict[str, Interval]
    """Each model's share, by its name."""
    difference: Interval
    """Hardened minus before."""
    held_out: Interval | None
    """The same share for a fit that never trained on this threat, if there is one."""
    trained: bool
    """Whether the hardened model trained on it. If not, it is its own held-out fit."""
    tested: bool
    """Whether it found anything to change in a text that some model got right."""
    immune: bool = False
    """Whether it provably cannot fool the hardened model, on any text."""
    false_alarms: dict[str, Interval] = {}
    """The share of harmless texts that each model flags under it, where there is a target."""
    no_robustness: list[str] = []
    """The models whose recall harmless texts share."""


class Scorecard(Record):
    """Every model under every threat, on one sample of the test rows."""

    verdict: Verdict
    """Whether the whole interval of `difference` is a gain, a loss, or neither."""
    measure: Literal["accuracy", "recall"]
    """What the shares are. With a target only harmful rows are attacked, so they are recalls."""
    difference: Interval
    """Hardened minus before, on average over the threats. The verdict rests on it."""
    clean: dict[str, Interval]
    """Each model's share on these rows before any edit."""
    threats: dict[str, ThreatChange]
    """Each threat's row, by its name."""
    average: ThreatChange
    """The mean over the threats."""
    together: ThreatChange
    """Each text's worst case, when the attacker may also combine the threats."""
    held_out_groups: list[list[str]]
    """The threats that each further fit went without."""
    rows: int
    """The number of test rows that were attacked."""
    max_queries: int
    """The most queries for one text and threat."""


class Hardening(RunResult, Result):
    cure: ClassVar = "Hardening"
    baselines: ClassVar = (
        "NB-SVM is a linear model of words and word pairs, and TF-IDF a linear SVM that reads characters "
        "too. Both are tuned on the dev rows."
    )

    verdict: Verdict
    """Whether the hardened model holds better under attack than the one `before`."""
    withheld: str | None
    """Why there is no verdict although one of the two leads."""
    trivial: Triviality | None = None
    """Why the hardened model learnt nothing, if so."""
    summary: list[str]
    """The findings in sentences, the main one first."""
    before: str
    """The name of the model that stands for no hardening."""
    after: str = HARDENED
    """The name of the model that is handed out."""
    models: dict[str, ModelFigures]
    """Each model's figures on the clean test rows, by its name."""
    clean_difference: Interval
    """Hardened minus before, in the run's metric on all clean test rows."""
    recall_difference: Interval | None
    """The same in recall, where there is a target."""
    false_alarms_difference: Interval | None = None
    """The same in false alarms."""
    robustness: Scorecard
    """Each model's figures under attack."""
    target: str | None
    """The harmless class."""
    threshold: float | None
    """The saved model catches a text when the probability that it is not of the target class reaches this."""
    false_alarms: float | None
    """The rate that the thresholds were set for."""
    stopped: AdversarialExample | None
    """A text that fools the model before, and not the hardened one."""
    still_fooling: AdversarialExample | None
    """A text that fools the hardened model."""
    epochs: list[Epoch] = []
    """What was recorded of each epoch."""
    best_epoch: int = 0
    """The epoch whose weights were kept."""
    shielded: bool = False
    """Whether the model that is handed out stands behind a shield."""
    candidates: dict[str, float] = {}
    """Each candidate's recall on held-out rows or, with no target, its metric there. The first was kept."""
    cross_validated: bool = False
    """Whether the training rows helped to set the thresholds, each scored by a fit that went without it."""

    @property
    def threshold_rows(self) -> str:
        return "the dev rows and by cross-validation" if self.cross_validated else "the dev rows"

    @property
    def is_worth_serving(self) -> bool:
        return self.trivial is None and self.verdict != "worse"

    def unfit(self, trivial: Triviality) -> str:
        return (
            f"The hardened model learnt nothing: it {TRIVIALITIES[trivial]}. Do not use it. "
            "Check the labels, or add rows."
        )

    def costs(self) -> list[str]:
        """Return sentences on any cost besides that on clean texts."""
        return []

    def next_steps(self, out: Path) -> Blocks:
        if not self.is_worth_serving:
            yield Text(f"The model is in {out / 'model'}, but is not worth serving.")
            return
        folder, served = str(out / "model"), str(out / "served")
        yield Text(f"The model is in {folder}{', behind a shield' if self.shielded else ''}. To serve it:")
        yield Text(shell_line(["unhorse", "export", folder, "--out", served]), "code")
        yield Text(shell_line(["unhorse", "serve", served]), "code")
        yield Text(f"In Python, unhorse.load({served!r}) opens that export with no torch.")

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.hardening import hardening_blocks

        return hardening_blocks(self, out)


class ShieldCost(Record):
    """What the shield adds to the work on the harmless test rows or, with no target, on all."""

    second_queries: float
    """The share of texts about which the model is asked more than once."""
    queries: float
    """The mean number of texts that the model scores for one."""
    milliseconds: float
    """The shield's own time for a text."""


class Shielding(Hardening):
    """The same model, `bare` and `shielded`."""

    cure: ClassVar = "The shield"
    baselines: ClassVar = ""

    cost: ShieldCost
    """The queries and the time that the shield adds."""
    languages: list[str]
    """The languages whose words the shield repairs."""
    holds_model: bool
    """Whether the model is stored with the shield. Your own function or endpoint is not."""

    shielded: bool = True

    @property
    def threshold_rows(self) -> str:
        return "the harmless rows outside the test"

    def unfit(self, trivial: Triviality) -> str:
        return (
            f"The model shows no skill on these rows: it {TRIVIALITIES[trivial]}. A shield cannot mend that. "
            "Check the labels and the target."
        )

    def costs(self) -> list[str]:
        cost = self.cost
        return [
            f"It takes {cost.milliseconds:.2g} ms a text, and {percent(cost.second_queries)} of "
            "ordinary texts cost the model further queries."
        ]

    def next_steps(self, out: Path) -> Blocks:
        folder = out / "model"
        if not self.is_worth_serving:
            yield Text(f"The shield is in {folder}, but is not worth using.")
            return
        behind = [] if self.holds_model else ["--behind", self.settings.model]
        again = "" if self.holds_model else ", model=..."
        yield Text(
            f"The shield is in {folder}. Open it with unhorse.load({str(folder)!r}{again}), or try it:"
        )
        yield Text(
            shell_line(["unhorse", "predict", str(folder), *behind, "--explain", "--text", "TEXT"]), "code"
        )
