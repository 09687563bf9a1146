"""The settings of training: those that every model has, and those of classifiers."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self, Union, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from unhorse.registry import CLASSIFICATION, DEFENCES, LINEAR_MODELS, THREATS, built_in_models
from unhorse.settings.data import TaskName
from unhorse.settings.types import (
    BuiltInOnly,
    Converts,
    Count,
    Dropout,
    Flag,
    Mark,
    Name,
    Names,
    OfDefence,
    OfObjective,
    OptionalPath,
    Options,
    PathName,
    PathNames,
    Radius,
    Rate,
    Searchable,
    Seed,
    Share,
    Width,
    as_list,
    default,
    listed,
)

if TYPE_CHECKING:
    import unhorse

ObjectiveName = Literal[
    "fgm",
    "lazyfgm",
    "fgsm",
    "pgd",
    "freelb",
    "vat",
    "smart",
    "iadvt",
    "awp",
    "sam",
    "fgm+awp",
    "fgm+sam",
    "noise",
    "none",
]
MetricName = Literal["accuracy", "macro-f1", "auc", "average-precision", "recall", "rmse", "spearman"]
RADII = ("strength", "epsilon")
SCHEDULE = ("start", "every", "warmup")


def _combined(given: object) -> str | None:
    """Join the names of defences with plus signs, in one order however they were given."""
    names = {name for joined in as_list(given) for name in str(joined).split("+")} if given else set()
    if not names <= set(DEFENCES):
        raise ValueError(f"A defence is {listed(DEFENCES)}")
    return "+".join(name for name in DEFENCES if name in names) or None


def _threats(given: object) -> list[str] | None:
    """List the names of threats in one order, however they were given."""
    names = set(map(str, as_list(given))) if given else set()
    if not names <= set(THREATS):
        raise ValueError(f"A threat is {listed(THREATS)}")
    return [name for name in THREATS if name in names] or None


def _as_label(given: object) -> object:
    return str(given) if isinstance(given, int) else given


def _whole_or_share(steps: float) -> float:
    if steps > 1 and steps % 1:
        raise ValueError("It is a whole number of steps, or a share below 1")
    return steps


Steps = Annotated[float, Field(ge=0, allow_inf_nan=False), AfterValidator(_whole_or_share)]
ThreatNames = Annotated[list[str] | None, BeforeValidator(_threats), Flag(choices=THREATS, repeats=True)]
TargetName = OfDefence[Converts[str | int | None, Annotated[str | None, BeforeValidator(_as_label)]]]
DefenceNames = Annotated[str | None, BeforeValidator(_combined), Flag(choices=DEFENCES, repeats=True)]


class TrainingSettings(Options):
    """The settings that classifiers and language models share."""

    objective: Converts[
        Union[ObjectiveName, "unhorse.Objective"], Annotated[Name, Flag(choices=get_args(ObjectiveName))]
    ] = default("fgm")
    """How embeddings are perturbed in training, or with awp and sam the weights. none perturbs nothing."""
    strength: Searchable[Radius | None] = None
    """The perturbation's size as a share of each text's embeddings. Each objective has its own default."""
    epsilon: Searchable[Radius | None] = None
    """The perturbation's absolute size, as in the papers. It takes the place of a strength."""
    alpha: OfObjective[Searchable[Share | None]] = None
    """The weight of the clean loss, by default 0.5. The perturbed loss gets the rest."""
    steps: OfObjective[Searchable[Count | None]] = None
    """The number of steps of pgd, or of passes of freelb. The default is 3."""
    consistency: OfObjective[Searchable[Radius | None]] = None
    """The weight of the divergence in vat and smart. The default is 1."""
    norm: OfObjective[Literal["l2", "sign", "max"] | None] = None
    """The norm in which noise is measured: l2 as in fgm (the default), sign as in fgsm, max as in smart."""
    start: Steps | None = None
    """The step from which the adversary acts. Below 1 it is a share of all the epochs' steps."""
    every: Count | None = None
    """The adversary acts on one step in this many. The others take one clean pass."""
    warmup: Steps | None = None
    """The steps over which the perturbation grows to its size, or their share. The default is one epoch."""
    epochs: Searchable[Count | None] = None
    """The most passes over the training data. By default, the more text there is the fewer."""
    patience: Searchable[Count] = 3
    """Training stops after this many epochs without progress on the dev data."""
    seed: Seed = 0
    """The seed of the split and of training."""

    def undefended(self) -> Self:
        return self.model_copy(update=dict.fromkeys(self.marked(Mark.OF_DEFENCE)))


class Settings(TrainingSettings):
    """The settings of a classifier, as the user gave them."""

    group: ClassVar = "Training settings"

    model: Converts[PathName, Name] = default(
        Field(
            "lstm",
            description=f"{listed(built_in_models())}, or the hub name or folder of a model to fine-tune. "
            "train also takes nbsvm and ridge. For multi-label data the default is hybrid.",
        )
    )
    preset: BuiltInOnly[Literal["poster"] | None] = None
    """poster is the set-up of Sen, Caswell and Nie (2015). Other settings override it."""
    defence: OfDefence[Converts[str | Sequence[str] | None, DefenceNames]] = default(None)
    """Also train against real word swaps, or with evasions against disguises. Several can be combined."""
    defend_against: OfDefence[Converts[str | Sequence[str] | None, ThreatNames]] = default(None)
    """A threat that evasions trains on. By default those on characters, and with a target padding too."""
    target: TargetName = default(None)
    """The harmless class, whose texts evasions pads with, and which padding cannot take monotone into."""
    substitutes: OfDefence[Converts[PathNames | None, Annotated[Names | None, Flag(repeats=True)]]] = default(
        None
    )
    """The substitutes that a defence trains against, named as for attack. The default is wordnet."""
    attack_preset: OfDefence[Literal["strict", "paper"] | None] = None
    """The constraints on those substitutes, as in attack's preset. The default is strict."""
    defence_weight: OfDefence[Searchable[Radius | None]] = None
    """How hard triplet and certified pull a word and its substitutes together."""
    edits: Searchable[Count | None] = None
    """The most word edits that votes is trained to withstand. The default is 1 to 14, by length."""
    task: TaskName = None
    """What a label is. By default a class, unless some row has a list of several."""
    metric: MetricName | None = None
    """What picks models and decides a verdict. The default is the task's: accuracy, macro-f1 or rmse."""
    positive: Converts[str | int | None, Annotated[str | None, BeforeValidator(_as_label)]] = default(None)
    """The class that auc, average-precision or recall measures. By default the last of two, or all."""
    false_alarms: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of negative rows that the metric recall may flag. The default is 0.01."""
    max_length: Count | None = None
    """The tokens read of each text: 1000, up to 512 in fine-tuning, or for hybrid 20000 characters."""
    shorter_than: Count | None = None
    """Train only on texts with fewer tokens than this. The test rows keep every length."""
    batch_size: Searchable[Count | None] = None
    """The number of texts in each step. The default is 32, or 16 in fine-tuning."""
    optimizer: BuiltInOnly[Literal["adam", "adadelta"]] = "adam"
    """The optimiser. With adadelta, both learning rates are 1 by default."""
    weight_decay: Searchable[Share] = 0.0
    """The optimiser's weight decay. With adam it is decoupled, as in AdamW."""
    learning_rate: Searchable[Rate | None] = None
    """The learning rate above the embeddings. The default is 0.003; in fine-tuning it falls with width."""
    embedding_learning_rate: Searchable[Rate | None] = None
    """The embedding matrix's learning rate. By default it is lower on more text, unless in fine-tuning."""
    embeddings: BuiltInOnly[OptionalPath] = default(None)
    """A built-in model's starting word vectors: a GloVe or word2vec text file, or a Hugging Face model."""
    init: BuiltInOnly[OptionalPath] = default(None)
    """Where to start: for lstm and cnn a folder that lm train wrote, for hybrid an earlier hybrid model."""
    pretraining: BuiltInOnly[Literal["vectors", "lm"] | None] = None
    """What a built-in model first learns without labels. The default is lm for lstm on much text."""
    embedding_size: BuiltInOnly[Searchable[Width | None]] = None
    """The width of a word's vector. The default is 128 for lstm, 64 for cnn, or that of given vectors."""
    hidden_size: BuiltInOnly[Searchable[Width | None]] = None
    """The number of LSTM units (32, or a language model's 256), or of CNN filters of each width (100)."""
    dropout: Searchable[Dropout | None] = None
    """The dropout before a built-in model's output, by default 0.2. In fine-tuning it sets all dropout."""
    embedding_dropout: BuiltInOnly[Searchable[Dropout | None]] = None
    """The share of embedding coordinates that a built-in model drops from a whole text; by default 0.25."""
    vocabulary_size: BuiltInOnly[Count | None] = None
    """The most words that a built-in model knows. The default is 20000."""

    @property
    def pretrained(self) -> bool:
        return self.model not in (*built_in_models(), *LINEAR_MODELS)


class Recipe(Settings):
    """The settings that a run really used. Those that its model or objective does not take are None."""

    task: str = CLASSIFICATION
    metric: MetricName = "accuracy"
    epochs: Count
    max_length: Count
    batch_size: Count
    learning_rate: Rate
    embedding_learning_rate: Rate
