"""What the commands return. Each result is also what `--json` prints. Accuracies are fractions."""

from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal

from pydantic import ConfigDict, Field, SerializeAsAny

from unhorse.registry import MULTI_LABEL
from unhorse.settings import Recipe, Settings
from unhorse.settings.audit import AuditSettings
from unhorse.settings.types import Growing

Verdict = Literal["better", "worse", "undecided"]
Triviality = Literal["constant", "no better", "one class"]
"""Why a model shows no skill on clean texts. It gives one answer to nearly all, its lead over the
majority class is within chance, or the data has one class and it was never seen to give another answer."""

_LONGEST_REPR = 400
_SHOWN_FIRST = ("verdict", "difference", "robust_accuracy", "test_score", "test_accuracy", "perplexity")


class Record(Growing):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def to_frame(self, field: str | None = None) -> Any:
        """Return the main table as a pandas data frame, or the list or dict that `field` names."""
        return resolve_name("unhorse.report.notebook:as_frame")(self, field)

    def _repr_html_(self) -> str | None:
        html: str | None = resolve_name("unhorse.report.notebook:as_html")(self)
        return html

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        """Give the fields that fit in a few lines. `model_dump` has them all."""
        fields, shown, room = list(super().__repr_args__()), list[tuple[str | None, Any]](), _LONGEST_REPR
        if sum(len(f"{name}={value!r}, ") for name, value in fields) <= room:
            return fields
        for name, value in sorted(fields, key=lambda field: field[0] not in _SHOWN_FIRST):
            is_figure = name != "format" and isinstance(value, int | float | Interval)
            if (is_figure or name in _SHOWN_FIRST) and (room := room - len(f"{name}={value!r}, ")) > 0:
                shown.append((name, value))
        sizes = [(name, _Elided(f"<{len(value):,}>")) for name, value in fields if isinstance(value, list)]
        return [*(shown or sizes), (None, _Elided("..."))]


class _Elided(str):
    def __repr__(self) -> str:
        return str(self)


class Interval(Record):
    """An estimate and its 95% interval."""

    mean: float
    low: float
    high: float


class Example(Record):
    text: str
    label: str


class Spread(Record):
    least: float
    median: float
    most: float
    mean: float
    deviation: float


class Inspection(Record):
    rows: int
    text_column: str
    second_text_column: str | None
    """The second column of sentence pairs."""
    label_column: str
    classes: dict[str, int]
    """The number of rows of each class."""
    skipped: int
    """Rows whose text or label is empty."""
    duplicates: int
    """Rows whose text repeats an earlier row's."""
    near_duplicates: int = 0
    """Further rows whose text is a lightly edited copy of another's."""
    groups: int | None = None
    """The number of groups that a group column makes, together with duplicates."""
    median_words: int
    most_words: int
    examples: list[Example]
    notes: list[str]
    task: str = "classification"
    labels_a_row: dict[int, int] | None = None
    """In multi-label data, how many rows have each number of labels."""
    values: Spread | None = None
    """The labels of a regression, which has no classes."""


class Prediction(Record):
    label: str
    probability: float | None
    """Only a single class has one."""

    def cells(self) -> dict[str, Any]:
        """Return the columns that a file of predictions gains."""
        return dict(self)


class MultiLabelPrediction(Prediction):
    """Its `label` is its `labels` as one string."""

    labels: list[str]
    probabilities: dict[str, float]

    def cells(self) -> dict[str, Any]:
        return {"predicted_labels": self.labels} | {f"p_{name}": p for name, p in self.probabilities.items()}


class NumberPrediction(Prediction):
    """Its `label` is its `value`, rounded."""

    value: float

    def cells(self) -> dict[str, Any]:
        return {"prediction": self.value}


class CertifiedPrediction(Prediction):
    radius: int
    """The label provably stays, whichever words are replaced, inserted or deleted, up to this many."""


class Predictions(Record):
    predictions: list[SerializeAsAny[Prediction]]
    notes: list[str]


class Edit(Record):
    """The characters from `start` to `end` of the original text become `word`. Either may be empty."""

    start: int
    end: int
    word: str


class NearestWords(Record):
    text: str
    edits: list[Edit]
    perplexity: float | None
    """The text's perplexity under the language model, if there is one. A lower one is more fluent."""


class FluentWords(NearestWords):
    prediction: Prediction
    fluency: float
    """The language model's weight against the perturbation's, from 0 to 1."""


class Push(Record):
    """What the perturbation does to the word that stands from `start` to `end`."""

    word: str
    start: int
    end: int
    nearest: str
    """The word nearest to the perturbed vector: often the word itself."""
    towards: str | None
    """The other word that the perturbation points at best, and that cosine."""
    cosine: float
    push: float
    """The perturbation's length, over the root mean square length of the text's vectors."""


class WordDifference(Record):
    """The perturbation of `word` is most nearly parallel to the step from `source` to `target`."""

    word: str
    source: str | None
    target: str | None
    cosine: float


class MinimalEdit(Record):
    """The fewest fluent changes found that change the prediction. Without `edits`, none were found."""

    text: str
    edits: list[Edit]
    prediction: Prediction


class Views(Record):
    nearest_words: NearestWords
    """The text with each token replaced by the word nearest to its perturbed vector."""
    word_table: list[Push]
    word_differences: list[WordDifference]
    fluent: FluentWords
    """A decoding that a language model also finds likely."""
    minimal: MinimalEdit | None = None
    """Only a result that release 0.1 stored lacks it."""


class Perturbation(Record):
    objective: str
    radius_name: Literal["strength", "epsilon"]
    radius: float


class Explanation(Record):
    text: str
    label: str
    """The class that the adversary pushes away from."""
    perturbation: Perturbation
    perplexity: float | None
    """The text's perplexity under the language model, if there is one."""
    original: Prediction
    """The prediction for the text."""
    perturbed: Prediction
    """The prediction for the perturbed embeddings."""
    decoded: Prediction
    """The prediction for the nearest words."""
    views: Views
    notes: list[str]


class Scored(Record):
    """What is recorded of an epoch."""

    train_loss: float
    perturbation_size: float | None = None
    """The L2 norm of the epoch's last perturbation, as a share of that of the embeddings."""

    @property
    def dev_score(self) -> float:
        raise NotImplementedError


class Epoch(Scored):
    dev_loss: float
    dev_accuracy: float | None = None
    dev_certified_accuracy: float | None = None
    """Measured only under the certified defence, where it picks the epoch."""
    dev_macro_f1: float | None = None
    """Measured only where macro-F1 is the metric."""
    dev_metric: float | None = None
    """The score in the run's metric, unless that is the accuracy or macro-F1 of single classes."""

    @property
    def dev_score(self) -> float:
        return next(one for one in (self.dev_metric, self.dev_macro_f1, self.dev_accuracy) if one is not None)


class DataSummary(Record):
    name: str
    text_column: str
    second_text_column: str | None
    label_column: str
    classes: list[str]
    imbalanced: bool
    """Whether a class has three times as many training rows as another."""
    train_rows: int
    dev_rows: int
    test_rows: int
    unlabelled_rows: int
    skipped: int
    """Rows whose text or label is empty."""
    truncated: int
    """Texts that are longer than the model reads."""
    test_overlap: int
    """Test rows whose text is also among the training or dev rows."""
    folds: int | None = None
    """With folds, `test_rows` counts those of all, and the other two counts are the first fold's."""


class Provenance(Record):
    """What every `result.json` holds."""

    format: Literal[1] = 1
    command: str
    """The command that repeats the run, or the Python call if something came from memory."""
    versions: dict[str, str]
    """The releases of the main packages, and the commit of each hub model."""
    notes: list[str]
    """Warnings about the data and the run, as sentences."""


class Conclusion(Record):
    """What every experiment finds. Differences are in its metric, so in perplexity a gain is negative."""

    verdict: Verdict
    """Whether the interval of `difference` is wholly a gain, wholly a loss, or holds zero."""
    summary: list[str]
    """The verdict in a sentence, then what qualifies it."""
    difference: Interval
    """Adversarial minus vanilla."""
    detectable_difference: float
    """The smallest true gain that the experiment would have shown four times in five."""
    best_arm: str
    """The arm with the best mean score on the dev data."""
    withheld: str | None = None
    """Why there is no verdict although one arm leads."""


class PairedConclusion(Conclusion):
    noise_difference: Interval
    """Noise minus vanilla."""
    beyond_noise: Interval
    """Adversarial minus noise."""


class RunResult(Provenance):
    data: DataSummary
    settings: Recipe
    """The values that were used, with every default filled in."""

    @property
    def shows_macro_f1(self) -> bool:
        return self.data.imbalanced or self.settings.metric == "macro-f1" or self.settings.task == MULTI_LABEL


class Training(RunResult):
    settings: Recipe | Settings = Field(union_mode="left_to_right")  # type: ignore[assignment]
    """NB-SVM has no recipe, and no epochs."""
    dev_accuracy: float | None
    test_accuracy: float | None
    test_interval: Interval | None
    test_macro_f1: float | None
    """A regression has none of these four. With several labels, a row is accurate if all are right."""
    best_epoch: int
    epochs: list[Epoch]
    test_macro_f1_interval: Interval | None = None
    dev_macro_f1: float | None = None
    """This and the interval are given where macro-F1 is the metric."""
    dev_score: float | None = None
    test_score: Interval | None = None
    """These two are in the run's metric."""
    test_scores: dict[str, float] = Field(default={})
    """The test score in that and in the task's usual metrics, by their names."""


class SeedRun(Record):
    seed: int
    dev_accuracy: float | None
    test_accuracy: float | None
    test_macro_f1: float | None
    best_epoch: int
    epochs: list[Epoch]
    test_score: float | None = None
    """The test score in the run's metric."""


class ClassScore(Record):
    rows: int
    precision: float
    recall: float
    f1: float


class PerturbedAccuracy(Record):
    radius: float
    accuracy: float


class Arm(Record):
    """Figures are means over the seeds. NB-SVM has one fit and no embeddings, so its lists are empty."""

    accuracy: float | None
    low: float | None
    high: float | None
    macro_f1: float | None
    dev_accuracy: float | None
    """A regression has none of these five."""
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
    test_score: Interval | None = None
    """The test score in the run's metric."""
    test_scores: dict[str, float] = Field(default={})
    """The test score in that and in the task's usual metrics, by their names."""


class Robustness(Record):
    """Accuracy under word swaps, on a sample of the test rows: a defence's own, or `attack`'s default."""

    verdict: Verdict
    summary: str
    difference: Interval
    """Adversarial minus vanilla."""
    arms: dict[str, Interval]
    clean: dict[str, float]
    """Each arm's accuracy on those rows before the attack."""
    unseen: dict[str, dict[str, Interval]] = Field(default={})
    """Each arm's accuracy under attack with substitutes that the defence never met, by their name."""
    certified: dict[str, Interval] = Field(default={})
    """The certified accuracy of each arm that has bounds. It is measured only with a defence."""
    rows: int
    unchangeable: int
    max_queries: int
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
    clean: float
    threats: dict[str, float]


class Fooling(Record):
    """A test text whose synonyms fool the vanilla model, and what the adversarial model makes of them."""

    original: str
    edited: str
    edits: list[Edit]
    label: str
    before: Prediction
    after: Prediction
    """These are the vanilla model's predictions for the original and for the edited text."""
    adversarial_arm: Prediction
    """The adversarial model's prediction for the edited text."""
    fools_both: bool


class Comparison(PairedConclusion, RunResult):
    linear_difference: Interval
    """NB-SVM minus adversarial."""
    arms: dict[str, Arm]
    """Each arm's figures, by its name."""
    perturbation: Perturbation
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


class Certification(Record):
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


class Export(Record):
    classes: list[str]
    """The names of the columns of `probabilities`."""
    threshold: float | None
    """A text is flagged when the probability that it is not `target` reaches this. A model may have none."""
    target: str | None
    inputs: list[str]
    """The names of the graph's inputs."""
    pairs: bool
    """Whether it reads sentence pairs."""
    size: int
    """The bytes of the graph and the tokenizer together."""
    checked_texts: int
    largest_difference: float
    """The most by which a probability differed from the original's on those texts."""
    notes: list[str]
    task: str = "classification"
    output: str = "probabilities"
    """The name of the graph's output."""
    thresholds: list[float] | None = None
    """A multi-label model gives a text each label whose probability reaches its threshold."""


Outcome = Literal["wrong", "fooled", "robust", "unchangeable", "skipped"]


class Attempt(Record):
    """What became of one text in an audit."""

    SURVIVED: ClassVar = ("robust", "unchangeable")
    FAILED: ClassVar = "the model failed with "
    HARMLESS: ClassVar = "already of the target class"
    UNAFFORDABLE: ClassVar = "the total of queries was spent"

    row: int
    original: str
    label: str
    outcome: Outcome
    reason: str | None = None
    before: Prediction | None = None
    after: Prediction | None = None
    adversarial: str | None = None
    adversarial_pair: list[str] | None = None
    edits: list[Edit] = []
    words: int = 0
    queries: int = 0
    truncated: bool = False
    out_of_queries: bool = False
    threat: str = "synonyms"
    leans_on: list[str] = []
    """The words whose loss brings the model nearest to being fooled."""

    @property
    def survived(self) -> bool:
        return self.outcome in self.SURVIVED

    @property
    def failed(self) -> bool:
        return (self.reason or "").startswith(self.FAILED)


class AdversarialExample(Record):
    row: int
    """Its place among the data's rows, counted from 1."""
    original: str
    adversarial: str
    """The edited text."""
    adversarial_pair: list[str] | None
    """The two sentences, if the text is a pair."""
    label: str
    before: Prediction
    """The prediction for the original."""
    after: Prediction
    """The prediction for the edited text."""
    edits: list[Edit]
    words: int
    """The number of words in the text."""
    queries: int
    threat: str = "synonyms"


class Counts(Record):
    wrong: int = 0
    """Texts that the model got wrong before any edit."""
    fooled: int = 0
    robust: int = 0
    """Texts that were attacked and stayed right."""
    unchangeable: int = 0
    """Texts that the model got right, and in which nothing may change."""
    skipped: int = 0

    @property
    def tested(self) -> bool:
        """Whether there was something to change, unless the model got no text right to begin with."""
        return bool(self.fooled or self.robust or not self.unchangeable)


class Remaining(Record):
    """The accuracy that is left if only examples within the limit count."""

    limit: int
    accuracy: float


class Swap(Record):
    word: str
    substitute: str
    uses: int


class CleanSkill(Record):
    """What tells a robust model from one that ignores the text."""

    majority_accuracy: float | None = None
    """What always predicting the majority class scores on the rows that were not skipped."""
    false_alarms: float | None = None
    """The share of the target class's rows that the model takes for another class, before any edit."""
    false_alarms_interval: Interval | None = None
    trivial: Triviality | None = None


class ThreatFigures(Record):
    """One row of the scorecard. The means and the median are over the successes."""

    budget: str
    """How much the threat may change, in words."""
    robust_accuracy: float | None
    """The share of the texts that stay right under this threat, or None if it had nothing to change."""
    robust_interval: Interval | None
    counts: Counts
    mean_edits: float | None
    mean_characters: float | None
    """The Levenshtein distance from the original."""
    median_queries: float | None
    example: AdversarialExample | None
    immune: bool = False
    """Whether this threat provably cannot fool the model, on any text."""

    @property
    def tested(self) -> bool:
        return self.counts.tested


class Reliance(Record):
    word: str
    texts: int
    """The number of texts in which it is among the three words that the model leans on most."""


class AuditedRow(Record):
    row: int
    digest: str
    """A hash of its text and label, by which a later audit finds it again."""
    outcome: Outcome


class Change(Record):
    """This audit against an earlier one, on the texts and threats that they share."""

    MOST_MISSING: ClassVar = 0.1

    audit: str
    verdict: Verdict
    difference: Interval
    """Now minus then, in each text's worst case."""
    average: Interval | None = None
    """The same on average over no attack and each threat. It moves even where every worst case is lost."""
    texts: int
    missing: int = 0
    """The earlier audit's texts that the data lacks, or that could not be attacked now."""
    fixed: list[int]
    worse: list[int]
    """These are the rows that hold now and did not then, and the reverse."""
    then: dict[str, float]
    now: dict[str, float]
    """These are the accuracies under each shared threat."""
    replayed: int
    still_fooling: int
    """These count the earlier audit's examples."""
    false_alarms_then: float | None
    more_false_alarms: bool
    """Whether the false alarms are now above the earlier audit's interval."""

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
    robust_interval: Interval
    success_rate: float | None
    """The share of the texts that the model got right on which it was then fooled."""
    mean_queries: float | None
    mean_changed: float | None
    """The share of words changed, over the successes."""
    counts: Counts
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
    clean_recall: float | None = None
    robust_recall: float | None = None
    """The accuracies under their other name, where all that counts is whether a text is caught."""
    leans_on: list[Reliance] = []
    """The words that the model leans on most."""
    baseline: Change | None = None
    """The comparison with an earlier audit, if one was given."""
    rows: list[AuditedRow] = []


class Audit(AuditFigures, Provenance):
    summary: list[str]
    model: str
    data: str
    settings: AuditSettings
    given: list[str] | None = None
    """The settings that the user gave, which an audit with this one as its baseline takes over."""
    total_queries: int | None = None
    """The number of texts that the user's own function was sent."""
    advice: str | None = None
    """What to do about the texts that fooled the model."""
    cure: str | None = None
    """The command that the advice leads up to, if any."""
    passed: bool | None = None
    """Whether the audit clears its gate: `fail_under`, `max_false_alarms` and `baseline`, if any is given."""
    failures: list[str] = []
    """Every reason why it does not."""
