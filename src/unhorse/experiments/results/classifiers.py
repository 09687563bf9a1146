"""What `train` and `compare` return."""

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from pydantic import Field

from unhorse.explanations.results import Explanation
from unhorse.registry import MULTI_LABEL
from unhorse.report.blocks import Blocks
from unhorse.report.result import Result
from unhorse.results import (
    Edit,
    Epoch,
    Interval,
    PairedConclusion,
    Perturbation,
    Prediction,
    Provenance,
    Record,
    StoredSettings,
    Triviality,
    Verdict,
)
from unhorse.stats.catalogue import NAMED
from unhorse.stats.metrics import MACRO_F1, Metric


class DataSummary(Record):
    name: str
    """The data's name."""
    text_column: str
    """The column that the texts came from."""
    second_text_column: str | None
    """The second column of sentence pairs."""
    label_column: str
    """The column that the labels came from."""
    classes: list[str]
    """The classes, in the order of the model's outputs."""
    imbalanced: bool
    """Whether a class has three times as many training rows as another."""
    train_rows: int
    """The number of rows that were trained on."""
    dev_rows: int
    """The number of rows that chose the epochs and the models."""
    test_rows: int
    """The number of rows that gave the final scores."""
    unlabelled_rows: int
    """The number of unlabelled texts that were used."""
    skipped: int
    """Rows whose text or label is empty."""
    truncated: int
    """Texts that are longer than the model reads."""
    test_overlap: int
    """Test rows whose text is also among the training or dev rows."""
    folds: int | None = None
    """With folds, `test_rows` counts those of all, and the other two counts are the first fold's."""

    @property
    def split_sizes(self) -> str:
        if self.folds:
            return f"{self.test_rows:,} rows, tested in {self.folds} folds"
        if not self.dev_rows:
            return f"{self.train_rows:,} rows to fit on, and {self.test_rows:,} test rows"
        return f"{self.train_rows:,} training, {self.dev_rows:,} dev and {self.test_rows:,} test rows"


class RunResult(Provenance):
    data: DataSummary
    """What was read, and how it was split."""
    settings: StoredSettings
    """The values that were used, with every default filled in."""

    def other_metrics(self, names: Iterable[str]) -> list[Metric]:
        """Return those of the named metrics that are worth showing beside the run's own."""
        hidden = {self.settings.metric}
        if not self.data.imbalanced and self.settings.task != MULTI_LABEL:
            hidden.add(MACRO_F1.name)
        return [NAMED[name] for name in names if name not in hidden]


class Training(RunResult, Result):
    dev_accuracy: float | None
    """The accuracy on the dev rows, or None for a regression."""
    test_accuracy: float | None
    """The accuracy on the test rows, or None for a regression. With several labels, all must be right."""
    test_interval: Interval | None
    """The 95% interval of `test_accuracy`."""
    test_macro_f1: float | None
    """The macro-F1 on the test rows, or None for a regression."""
    best_epoch: int
    """The epoch whose weights were kept."""
    epochs: list[Epoch]
    """What was recorded of each epoch."""
    test_macro_f1_interval: Interval | None = None
    """The interval of `test_macro_f1`, where macro-F1 is the metric."""
    dev_macro_f1: float | None = None
    """The macro-F1 on the dev rows, where that is the metric."""
    dev_score: float
    """The dev score in the run's metric."""
    test_score: Interval
    """The test score in the run's metric."""
    test_scores: dict[str, float] = Field(default={})
    """The test score in that and in the task's usual metrics, by their names."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.comparison import training_blocks

        return training_blocks(self, out)


class SeedRun(Record):
    seed: int
    """The seed of its random choices."""
    dev_accuracy: float | None
    """The accuracy on the dev rows, or None for a regression."""
    test_accuracy: float | None
    """The accuracy on the test rows, or None for a regression."""
    test_macro_f1: float | None
    """The macro-F1 on the test rows, or None for a regression."""
    best_epoch: int
    """The epoch whose weights were kept."""
    epochs: list[Epoch]
    """What was recorded of each epoch."""
    test_score: float
    """The test score in the run's metric."""


class ClassScore(Record):
    rows: int
    """The number of test rows of this class."""
    precision: float
    """The share of its predictions that are right."""
    recall: float
    """The share of its rows that are found."""
    f1: float
    """The harmonic mean of precision and recall."""


class PerturbedAccuracy(Record):
    radius: float
    """The perturbation's strength or epsilon."""
    accuracy: float
    """The accuracy when the test rows' embeddings are perturbed that far."""


class Arm(Record):
    """Figures are means over the seeds. NB-SVM has one fit and no embeddings, so its lists are empty."""

    accuracy: float | None
    """The accuracy on the test rows. A regression has no accuracy and no macro-F1."""
    low: float | None
    """The lower end of the accuracy's 95% interval."""
    high: float | None
    """Its upper end."""
    macro_f1: float | None
    """The macro-F1 on the test rows."""
    dev_accuracy: float | None
    """The accuracy on the dev rows."""
    dev_score: float
    """The dev score in the run's metric."""
    classes: dict[str, ClassScore]
    """Each class's precision, recall and F1."""
    runs: list[SeedRun]
    """One entry for each seed."""
    perturbed: list[PerturbedAccuracy]
    """The accuracy as the perturbation grows."""
    macro_f1_interval: Interval | None = None
    """It is given where macro-F1 is the metric. `low` and `high` always belong to `accuracy`."""
    test_score: Interval
    """The test score in the run's metric."""
    test_scores: dict[str, float] = Field(default={})
    """The test score in that and in the task's usual metrics, by their names."""


class Robustness(Record):
    """Accuracy under word swaps, on a sample of the test rows: a defence's own, or `attack`'s default."""

    verdict: Verdict
    """Whether the whole interval of `difference` is a gain, a loss, or neither."""
    summary: str
    """The verdict in a sentence."""
    difference: Interval
    """Adversarial minus vanilla."""
    arms: dict[str, Interval]
    """Each arm's accuracy under attack."""
    clean: dict[str, float]
    """Each arm's accuracy on those rows before the attack."""
    unseen: dict[str, dict[str, Interval]] = Field(default={})
    """Each arm's accuracy under attack with substitutes that the defence never met, by their name."""
    certified: dict[str, Interval] = Field(default={})
    """The certified accuracy of each arm that has bounds. It is measured only with a defence."""
    rows: int
    """The number of test rows that were attacked."""
    unchangeable: int
    """The number of those in which no word could be swapped."""
    max_queries: int
    """The most queries for one text."""
    majority_accuracy: float | None = None
    """What always predicting the majority class scores on those rows."""
    trivial: dict[str, Triviality] = Field(default={})
    """The arms with a fit that shows no skill on the clean test rows. They cannot win the verdict."""
    skipped: int = 0
    """Further rows on which some fit could not be attacked. They are left out for every arm."""
    tolerance: float | None = None
    """In a regression, a prediction is right while it is this near to the label."""


class UnderDisguise(Record):
    """NB-SVM's accuracy on a sample of the test rows, before and after a short attack with each disguise."""

    rows: int
    """The number of test rows that were attacked."""
    clean: float
    """The accuracy on them before any edit."""
    threats: dict[str, float]
    """The accuracy under each threat."""


class Fooling(Record):
    """A test text whose synonyms fool the vanilla model, and what the adversarial model makes of them."""

    original: str
    """The text before any edit."""
    edited: str
    """The text with its synonyms."""
    edits: list[Edit]
    """The changes, as spans of the original."""
    label: str
    """The true label."""
    before: Prediction
    """The vanilla model's prediction for the original."""
    after: Prediction
    """The vanilla model's prediction for the edited text."""
    adversarial_arm: Prediction
    """The adversarial model's prediction for the edited text."""
    fools_both: bool
    """Whether it fools the adversarial model too."""


class Comparison(PairedConclusion, RunResult, Result):
    main_table: ClassVar = "arms"
    index_name: ClassVar = "arm"

    linear_difference: Interval
    """NB-SVM minus adversarial."""
    arms: dict[str, Arm]
    """Each arm's figures, by its name."""
    perturbation: Perturbation
    """The objective that perturbed the embeddings, and how far."""
    perturbed_rows: int
    """The number of test rows behind each arm's `perturbed`."""
    perturbed_majority_accuracy: float | None = None
    """What always predicting the majority class scores on those rows."""
    examples: list[Explanation]
    """A few test texts, explained for the adversarial model."""
    robustness: Robustness | None
    """None without an audit, or where the texts have no English word to swap."""
    linear_under_disguise: UnderDisguise | None = None
    """It is measured where NB-SVM is the best arm, unless there is no audit."""
    fooling: list[Fooling] = []
    """A few of the audit's successes against the vanilla model that is kept, with the fewest changes."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.comparison import comparison_blocks

        return comparison_blocks(self, out)
