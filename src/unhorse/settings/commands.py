"""Each command's options. They make its function's signature, and its flags and --help."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Union

from pydantic import BeforeValidator, Field

from unhorse.registry import built_in_models
from unhorse.settings.audit import ALL, THREAT_NAMES, AuditSettings, SwapSettings
from unhorse.settings.data import ClassifierData, CorpusData, CorpusOptions, Input, LabelOptions, TextOptions
from unhorse.settings.experiment import (
    DeviceOptions,
    FoldSettings,
    HardenSettings,
    PoolOptions,
    ProgressOptions,
    RobustnessSettings,
    RunOptions,
    SeedSettings,
    SelectionSettings,
    StudySettings,
)
from unhorse.settings.gate import GateSettings
from unhorse.settings.language import LMSettings
from unhorse.settings.training import Settings, TargetName
from unhorse.settings.types import (
    CheckedPath,
    Converts,
    Count,
    Flag,
    Name,
    OptionalPath,
    Options,
    PathName,
    PathNames,
    Rate,
    Share,
    Unchecked,
    as_list,
    default,
    listed,
)

if TYPE_CHECKING:
    import unhorse

Data = Annotated[
    Input, Field(description="A CSV, TSV, Excel, JSON, Parquet or fastText file, or a folder for each class.")
]
Corpus = Annotated[
    Input,
    Field(description="A text file with a sentence or text on each line, a folder of them, or a table."),
]
_OUT = Field(description="A new folder for the results. A run that was stopped goes on there.")
Out = Annotated[CheckedPath, _OUT, Flag(Path, required=True)]
OptionalOut = Annotated[CheckedPath | None, _OUT, Flag(Path, required=True)]
Model = Annotated[
    Converts[Union[PathName, "unhorse.Classifier"], Any],
    Field(description="A folder that train wrote, an arm of compare, or a Hugging Face classifier."),
    Flag(),
]
Behind = Annotated[
    Any, Field(description="For a shield around your own model: that module:function or URL again."), Flag()
]
Text = str | tuple[str, str]
OwnOrNamed = str | Callable[[str], str | Iterable[str]]
_Threats = Annotated[list[Any], Field(min_length=1), BeforeValidator(as_list), Flag(repeats=True)]


class ClassifierOptions(Settings, RunOptions, ClassifierData):
    data: Data = Field(kw_only=False)
    out: OptionalOut = Field(default=None, kw_only=False)


class LMOptions(LMSettings, RunOptions, CorpusData):
    corpus: Corpus = Field(kw_only=False)
    out: OptionalOut = Field(default=None, kw_only=False)


class CompareOptions(FoldSettings, RobustnessSettings, SeedSettings, PoolOptions, ClassifierOptions):
    """Find out whether adversarial training helps on your data.

    You get a verdict, a report and every arm's model.

    Example: unhorse compare reviews.csv --out run/
    """


class HardenOptions(HardenSettings, PoolOptions, ClassifierOptions):
    """Train a model that is hard to evade, and find out how much harder.

    You get the model, and its scorecard under attack beside that of an ordinary one.

    Example: unhorse harden messages.csv --out hardened/ --target ham
    """

    data: Annotated[Input, Flag(Path, hyphen=True, repeats=True)] = Field(kw_only=False)
    """One or more files of labelled texts. An audit's folder among them adds its examples to train on."""
    model: Converts[PathName | None, Name | None] = default(  # type: ignore[assignment]
        Field(
            None,
            description=f"{listed(built_in_models())}, or a Hugging Face model to fine-tune. By default, the "
            "best on the dev rows of a linear model, the hybrid and their blend.",
        )
    )
    target: TargetName = default(None)
    """The harmless class, which evaders aim for. The model then gets a threshold and resists padding."""
    threat: Converts[OwnOrNamed | Sequence[OwnOrNamed] | None, _Threats | None] = default(None)
    """Your own file.py:function, which returns versions of a text. They are trained on and audited."""
    harmless: Annotated[Unchecked[PathNames | Mapping[str, Any] | None], Flag(Path, repeats=True)] = None
    """A file of hard harmless texts. Half are trained on, and false alarms on the rest get a row."""


class StudyOptions(FoldSettings, SelectionSettings, StudySettings, PoolOptions, ClassifierOptions):
    """Tune every arm with one budget, and then compare the winners.

    A training setting that you give stays fixed, and is not searched.

    Example: unhorse study reviews.csv --out study/ --trials 30
    """


class StudyReportOptions(Options):
    """Draw the report of a study, even of one that is still running.

    Example: unhorse study-report study/
    """

    folder: Annotated[Unchecked[PathName], Flag(Path)] = Field(kw_only=False)
    """The folder that study or lm study writes to."""


class InspectOptions(LabelOptions):
    """Show what is read from a file: its columns, classes and skipped rows.

    Example: unhorse inspect reviews.csv
    """

    data: Data = Field(kw_only=False)


class TrainOptions(ClassifierOptions):
    """Train one classifier, by default adversarially.

    Example: unhorse train reviews.csv --out model/ --model cnn
    """

    out: Out = Field(kw_only=False)


class PredictOptions(DeviceOptions, TextOptions):
    """Label texts with a saved model.

    Example: unhorse predict run/adversarial new.csv --out labelled.csv
    """

    model: Model = Field(kw_only=False)
    data: Input = Field(default=None, kw_only=False)
    """A file of texts. It needs no labels."""
    text: Annotated[Unchecked[str | Sequence[Text] | None], Flag(hyphen=True, repeats=True)] = None
    """A text to label, instead of a file. A model of sentence pairs takes them two at a time."""
    out: Annotated[Unchecked[PathName | None], Flag(Path)] = None
    """A new .csv, .tsv or .jsonl file for the rows, with all their columns and the predictions."""
    explain: bool = False
    """For a shield: add each text's disguises, the window and words that decided, and a score to sort by."""
    behind: Behind = None


class ExplainOptions(DeviceOptions):
    """Show the fewest changes that flip one text's prediction, and what the adversary does to it.

    Example: unhorse explain run/vanilla --text "A fine film."
    """

    model: Model = Field(kw_only=False)
    text: Annotated[Unchecked[Text | Sequence[str]], Flag(hyphen=True, repeats=True, required=True)] = Field(
        kw_only=False
    )
    """The text to perturb, or the two sentences of a pair."""
    label: Unchecked[str | None] = None
    """The class to push away from. The default is the model's prediction."""
    objective: Literal["fgm", "fgsm"] | None = None
    """The adversary. The default is the one that the model was trained or compared with."""
    strength: float | None = None
    """The perturbation's size as a share of the text's embeddings. The default is that of training."""
    epsilon: float | None = None
    """The perturbation's absolute size. It takes the place of a strength."""
    language_model: Annotated[Unchecked[PathName | None], Flag()] = None
    """A folder that lm train wrote, or a Hugging Face causal model. A trained model brings a small one."""
    fluency: Share | None = None
    """The language model's weight, from 0 (true to the perturbation) to 1 (fluent). The default is 0.5."""
    masked_model: Annotated[Unchecked[PathName | None], Flag()] = None
    """A Hugging Face masked language model that makes the minimal edit read better."""


class AuditOptions(ProgressOptions, LabelOptions):
    label_map: Annotated[
        Unchecked[Mapping[Any, Any] | Sequence[str] | None], Flag(hyphen=True, repeats=True)
    ] = None
    """LABEL=CLASS for each class that the data and the model name differently."""


class AttackOptions(GateSettings, AuditSettings, AuditOptions):
    """Find small edits that fool a model.

    You get the accuracy or recall under each threat, the examples and a report.

    Example: unhorse attack model/ test.csv --out audit/ --target ham --false-alarms 0.01
    """

    model: Annotated[Any, Flag()] = Field(kw_only=False)
    """A model's folder, an export, a Hugging Face classifier, module:function, or a URL."""
    data: Data = Field(kw_only=False)
    out: OptionalOut = Field(default=None, kw_only=False)
    behind: Behind = None
    threat: Converts[OwnOrNamed | Sequence[OwnOrNamed], _Threats] = default(
        Field(
            [ALL],
            description=f"How texts may change: {THREAT_NAMES}, or your own file.py:function. With a setting "
            "that is for synonyms, the default is synonyms.",
        )
    )
    baseline: OptionalPath = default(None)
    """An earlier audit's folder. Its texts, settings and examples are used again, to see what has changed."""
    harmless: Annotated[Unchecked[PathNames | Mapping[str, Any] | None], Flag(Path, repeats=True)] = None
    """A file of harmless texts of a kind that matters, such as code, whose false alarms get a row."""
    queries_per_second: Rate | None = None
    """The most texts that your own function is sent in a second."""
    minutes: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    """Give the best scorecard that fits in about this time. Without this or a limit, a slow model gets 10."""
    workers: Count | None = None
    """How many batches of texts are attacked at once, each in a process with its own copy of the model."""
    ray: str | None = None
    """The address of a Ray cluster to attack the texts on."""


class CertifyOptions(SwapSettings, AuditOptions):
    """Prove on which texts a model stays right: under any word edits, any padding, or any synonyms.

    Example: unhorse certify model/ test.csv --edits 3
    """

    model: Model = Field(kw_only=False)
    """A votes model for edits, a monotone one for padding, or a built-in CNN for synonyms."""
    data: Data = Field(kw_only=False)
    edits: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """Prove that this many words may be replaced, inserted or deleted, by any strings without whitespace."""
    threat: Literal["synonyms", "padding"] = "synonyms"
    """With padding, prove that no text added before or after a caught one gets it through."""
    target: TargetName = default(None)
    """The harmless class, for padding. The default is the one that the model was trained with."""
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    """A text is caught while the probability that it is not of the target class is at least this."""
    false_alarms: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Set the threshold so that on average at most this share of harmless texts is caught, such as 0.01."""
    out: Annotated[CheckedPath | None, Flag(Path)] = None
    """A new folder for a report. With edits, an attack then shows how tight the proof is."""


class LMTrainOptions(LMOptions):
    """Train one LSTM language model, by default adversarially.

    Example: unhorse lm train train.txt --dev valid.txt --test test.txt --out lm/
    """

    out: Out = Field(kw_only=False)


class LMScoreOptions(DeviceOptions, CorpusOptions):
    """Give a language model's perplexity on a text.

    Example: unhorse lm score lm/ test.txt
    """

    model: Annotated[Unchecked[PathName], Flag()] = Field(kw_only=False)
    """A folder that lm train wrote, or a Hugging Face causal model."""
    corpus: Corpus = Field(kw_only=False)


class LMCompareOptions(SeedSettings, PoolOptions, LMOptions):
    """Find out whether adversarial training lowers perplexity.

    Example: unhorse lm compare corpus.txt --out run/ --seeds 3
    """


class LMStudyOptions(StudySettings, PoolOptions, LMOptions):
    """Tune every arm with one budget, and then compare the winning language models.

    Example: unhorse lm study corpus.txt --out study/ --trials 20
    """
