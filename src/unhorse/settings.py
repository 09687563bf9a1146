"""Every training setting, once: the flags, the keyword arguments and the keys of a --config file."""

import math
import os
import tomllib
from collections.abc import Collection, Iterable, Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from unhorse.errors import UnhorseError
from unhorse.files import user_path

Kind = TypeVar("Kind", bound=BaseModel)
Name = Annotated[str, Field(min_length=1)]
Count = Annotated[int, Field(ge=1)]
Width = Annotated[int, Field(ge=1, le=4096)]
Radius = Annotated[float, Field(ge=0, le=1e6)]
Rate = Annotated[float, Field(gt=0, le=1e6)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(ge=0, le=1)]
NoiseNorm = Literal["l2", "sign", "max"]
Seed = Annotated[int, Field(ge=0, lt=2**31)]

_BYTES_A_TOKEN = 5
_TOKEN_BUDGET = 48e6  # About ten minutes of adversarial training for the LSTM, on one core.
_WORTH_A_LANGUAGE_MODEL = 1e6  # Unlabelled tokens.
_BUILT_IN = {
    "lstm": {"embedding_size": 128, "hidden_size": 32},
    "cnn": {"embedding_size": 64, "hidden_size": 100},
}
_FROM_SCRATCH = (
    "embeddings",
    "init",
    "pretraining",
    "embedding_size",
    "hidden_size",
    "embedding_dropout",
    "vocabulary_size",
)
DEFENCE_SETTINGS = ("defence", "substitutes", "attack_preset", "defence_weight")
PULLING_RATE = 0.003  # The table's, where a defence has to bring words together.
DEFENCES: dict[str, dict[str, object]] = {
    "augment": {},
    "triplet": {"defence_weight": 100.0, "embedding_learning_rate": PULLING_RATE},
    "certified": {"defence_weight": 10.0, "embedding_learning_rate": PULLING_RATE},
}
_EITHER_OR = ({"strength", "epsilon"}, {"trials", "minutes"})
_POSTER = {
    "objective": "fgsm",
    "epsilon": 0.5,
    "alpha": 0.25,
    "shorter_than": 100,
    "vocabulary_size": 10_000,
    "embedding_size": 300,
    "hidden_size": 125,
    "dropout": 0.5,
    "embedding_dropout": 0.0,
    "optimizer": "adadelta",
    "batch_size": 16,
}
_FEWEST_TOKENS = 8  # Room for a pair's special tokens, and some text.
_FINE_TUNING_STEPS = 150  # With fewer, a new classification head is still undertrained.
OBJECTIVE_SETTINGS = {
    "alpha": ("fgm", "fgsm", "pgd", "iadvt", "noise"),
    "steps": ("pgd", "freelb"),
    "consistency": ("vat", "smart"),
    "norm": ("noise",),
}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    model: Name = "lstm"
    """lstm, cnn, or a Hugging Face model to fine-tune: its hub name or its folder."""
    preset: Literal["poster"] | None = None
    """poster is the set-up of Sen, Caswell and Nie (2015). Other settings override it."""
    objective: Literal["fgm", "fgsm", "pgd", "freelb", "vat", "smart", "iadvt", "noise", "none"] = "fgm"
    """How embeddings are perturbed in training. none is vanilla."""
    strength: Radius | None = None
    """The perturbation's size as a share of each text's own embeddings. By default, the objective's own."""
    epsilon: Radius | None = None
    """The perturbation's absolute size, as in the papers, instead of a strength."""
    alpha: Share | None = None
    """The weight of the clean loss, by default 0.5; the perturbed loss gets the rest."""
    steps: Count | None = None
    """Steps of pgd, or passes of freelb; by default 3."""
    consistency: Radius | None = None
    """The weight of the divergence in vat and smart; by default 1."""
    norm: NoiseNorm | None = None
    """Whose step noise is as large as: l2 for fgm's, the default; sign for fgsm's; max for smart's."""
    defence: Literal["augment", "triplet", "certified"] | None = None
    """Also train against real word swaps. triplet is for lstm and cnn, and certified for cnn."""
    substitutes: Annotated[list[Name], Field(min_length=1)] | None = None
    """The swaps that a defence trains against, as for attack; by default wordnet. May be repeated."""
    attack_preset: Literal["strict", "paper"] | None = None
    """And attack's --preset for them; by default strict."""
    defence_weight: Radius | None = None
    """For triplet and certified, how hard substitutes are pulled together."""
    epochs: Count | None = None
    """The most passes over the training rows. By default, the more text the fewer."""
    metric: Literal["accuracy", "macro-f1"] = "accuracy"
    """What picks epochs and models, and decides a verdict. macro-f1 weighs rare classes as much as common."""
    patience: Count = 3
    """Stop after this many epochs without progress on the dev rows."""
    max_length: Count | None = None
    """Tokens read of each text; the rest is cut. By default 1000, or up to 512 in fine-tuning."""
    shorter_than: Count | None = None
    """Train only on texts with fewer tokens than this. The test rows keep every length."""
    seed: Seed = 0
    """Seeds the split and the training."""
    batch_size: Count | None = None
    """Texts in each step. By default 32, or 16 in fine-tuning."""
    optimizer: Literal["adam", "adadelta"] = "adam"
    """With adadelta, both rates are 1 by default."""
    weight_decay: Share = 0.0
    """The optimiser's weight decay. Adam's is that of AdamW."""
    learning_rate: Rate | None = None
    """The rate above the embeddings. By default 0.003; in fine-tuning, the wider the model the lower."""
    embedding_learning_rate: Rate | None = None
    """The rate for the embedding table. By default, the more text the lower; in fine-tuning, as above."""
    embeddings: Name | None = None
    """Starting word vectors for lstm or cnn: a GloVe or word2vec text file, or a Hugging Face model."""
    init: Name | None = None
    """What lm train wrote: lstm starts from its word vectors and LSTM, and cnn from its word vectors."""
    pretraining: Literal["vectors", "lm"] | None = None
    """What lstm or cnn first learns without labels. By default vectors, but lm for lstm on much text."""
    embedding_size: Width | None = None
    """The width of a word's vector. By default 128 for the LSTM, 64 for the CNN, or that of --embeddings."""
    hidden_size: Width | None = None
    """LSTM units, by default 32 or a language model's 256; or CNN filters of each width, by default 100."""
    dropout: Dropout | None = None
    """Before the output layer of lstm or cnn, by default 0.2. In fine-tuning, in all the model's dropout."""
    embedding_dropout: Dropout | None = None
    """The share of embedding coordinates that lstm or cnn drops from a whole text; by default 0.25."""
    vocabulary_size: Count | None = None
    """The most words that lstm or cnn knows; by default 20000."""

    @property
    def pretrained(self) -> bool:
        return self.model not in _BUILT_IN

    def check(self) -> Self:
        """Refuse settings that contradict each other, or that nothing would read."""
        check_objective(self)
        self._check_defence()
        if self.init is not None and self.embeddings is not None:
            raise UnhorseError("--init brings its own word vectors. Leave out --embeddings.")
        if self.pretraining is not None and (self.init or self.embeddings):
            raise UnhorseError(
                f"{'--init' if self.init else '--embeddings'} is pretrained already. Leave out --pretraining."
            )
        if not self.pretrained:
            return self
        if get_close_matches(self.model.lower(), _BUILT_IN, cutoff=0.65) and not os.path.isdir(self.model):  # noqa: PTH112
            raise UnhorseError(f"--model cannot be {self.model}. Give lstm, cnn or a Hugging Face model.")
        if self.preset is not None or self.optimizer != "adam":
            raise UnhorseError(
                f"{'--preset' if self.preset else '--optimizer'} is for --model lstm or cnn. Leave it out."
            )
        if given := [flag(name) for name in _FROM_SCRATCH if getattr(self, name) is not None]:
            raise UnhorseError(
                f"{given[0]} is for --model lstm or cnn; {self.model} has its own. Leave it out."
            )
        return self

    @field_validator("substitutes", mode="before")
    @classmethod
    def _listed(cls, given: object) -> object:
        return None if given is None else as_list(given)

    def _check_defence(self) -> None:
        if self.defence is None:
            if given := [name for name in DEFENCE_SETTINGS if getattr(self, name) is not None]:
                raise UnhorseError(f"{flag(given[0])} does nothing without --defence. Give that too.")
        elif self.defence == "augment":
            if self.defence_weight is not None:
                raise UnhorseError("--defence-weight is for triplet and certified. Leave it out.")
            if self.epochs == 1:
                raise UnhorseError("--defence augment starts in the second epoch. Give --epochs 2 or more.")
        elif self.defence == "certified" and self.model != "cnn":
            raise UnhorseError(
                "--defence certified needs --model cnn. For lstm try triplet, and for any model augment."
            )
        elif self.pretrained:
            raise UnhorseError(
                "--defence triplet needs whole words, so --model lstm or cnn. For this model use augment."
            )

    def _defence_defaults(self) -> dict[str, object]:
        if self.defence is None:
            return {}
        return {"substitutes": ["wordnet"], "attack_preset": "strict"} | DEFENCES[self.defence]

    def recipe(self, texts: Iterable[str], unlabelled: Iterable[str] = ()) -> "Recipe":
        """For a built-in model: these settings, with the defaults for the training `texts` filled in."""
        max_length = self.max_length or 1000
        tokens = sum(min(len(text.encode()) / _BYTES_A_TOKEN, max_length) for text in texts)
        defaults: dict[str, object] = _BUILT_IN[self.model] | {
            "epochs": min(30, max(5, round(_TOKEN_BUDGET / tokens))),
            "max_length": max_length,
            "batch_size": 32,
            "learning_rate": 0.003,
            "embedding_learning_rate": table_rate(tokens),
            "dropout": 0.2,
            "embedding_dropout": 0.25,
            "vocabulary_size": 20_000,
        }
        defaults |= self._defence_defaults()
        if self.optimizer == "adadelta":
            defaults |= {"learning_rate": 1.0, "embedding_learning_rate": 1.0}
        if self.embeddings is not None:
            del defaults["embedding_size"]
        elif self.init is None:
            much = sum(len(text.encode()) for text in unlabelled) / _BYTES_A_TOKEN >= _WORTH_A_LANGUAGE_MODEL
            defaults["pretraining"] = self.pretraining or (
                "lm" if much and self.model == "lstm" else "vectors"
            )
            if defaults["pretraining"] == "lm" and self.model == "lstm":
                defaults["hidden_size"] = 256
        return Recipe.model_validate(defaults | self.model_dump(exclude_none=True))

    def fine_tuning_recipe(self, rows: int, width: int, longest: int) -> "Recipe":
        """For a pretrained model of that `width`, which can read `longest` tokens."""
        if not _FEWEST_TOKENS <= (self.max_length or longest) <= longest:
            raise UnhorseError(f"--max-length must be from {_FEWEST_TOKENS} to {longest} for {self.model}.")
        batch_size = self.batch_size or 16
        rate = self.learning_rate or float(f"{min(5e-4, max(1e-5, 3e-5 * (768 / width) ** 2)):.1g}")
        defaults = {
            "epochs": min(10, max(3, math.ceil(_FINE_TUNING_STEPS * batch_size / rows))),
            "max_length": min(512, longest),
            "batch_size": batch_size,
            "learning_rate": rate,
            "embedding_learning_rate": rate,
        }
        return Recipe.model_validate(defaults | self._defence_defaults() | self.model_dump(exclude_none=True))


class Recipe(Settings):
    """The settings that a run really used. Those that its model or objective does not take are None."""

    epochs: Count
    max_length: Count
    batch_size: Count
    learning_rate: Rate
    embedding_learning_rate: Rate


def table_rate(tokens: float) -> float:
    """With more text the starting vectors are better, and an epoch has more steps to overfit them in."""
    return float(f"{min(0.005, 0.7 / math.sqrt(tokens)):.1g}")


def check_objective(settings: Any) -> None:
    if settings.strength is not None and settings.epsilon is not None:
        raise UnhorseError("Give --strength (a relative size) or --epsilon (an absolute one), not both.")
    for name, users in OBJECTIVE_SETTINGS.items():
        if getattr(settings, name) is not None and settings.objective not in (*users, "none"):
            raise UnhorseError(
                f"{flag(name)} is for {', '.join(users)}, not {settings.objective}. Leave it out."
            )


def as_list(given: object) -> list[object]:
    """A flag that may be repeated is also taken singly, and with paths for its strings."""
    listed = given if isinstance(given, list | tuple | set) else [given]
    return [os.fspath(one) if isinstance(one, os.PathLike) else one for one in listed]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def resolve(
    config: str | os.PathLike[str] | None,
    given: Mapping[str, object],
    kind: type[Kind],
    besides: Collection[str] = ("seeds", "audit_rows"),
) -> Kind:
    """Defaults, then a preset, the TOML file `config` and `given`. The file may hold `besides` as well."""
    given = {n: os.fspath(v) if isinstance(v, os.PathLike) else v for n, v in given.items() if v is not None}
    asked = overriding(
        {name: value for name, value in read_toml(config).items() if name not in besides}, given
    )
    return validated(with_preset(asked) if kind is Settings else asked, kind)


def with_preset(given: Mapping[str, object]) -> dict[str, object]:
    return overriding(_POSTER if given.get("preset") == "poster" else {}, given)


def overriding(under: Mapping[str, object], over: Mapping[str, object]) -> dict[str, object]:
    ousted = {name for pair in _EITHER_OR if over.keys() & pair for name in pair}
    return {name: value for name, value in under.items() if name not in ousted} | dict(over)


def validated(given: Mapping[str, object], kind: type[Kind]) -> Kind:
    try:
        settings: Kind = kind.model_validate(given).check()  # type: ignore[attr-defined]
    except ValidationError as error:
        raise UnhorseError(complaint(error, kind)) from None
    return settings


def configured(config: str | os.PathLike[str] | None, name: str, given: Any, default: Any = None) -> Any:
    """An argument of a job that is no training setting, and that the file may hold too. It is unchecked."""
    return read_toml(config).get(name, default) if given is None else given


def resolve_seeds(config: str | os.PathLike[str] | None, given: int | None) -> int:
    """How many fits each arm of a comparison gets."""
    seeds = configured(config, "seeds", given, 5)
    if not isinstance(seeds, int) or seeds < 2:
        raise UnhorseError("--seeds must be 2 or more: one seed cannot tell a gain from luck in training.")
    return seeds


def complaint(error: ValidationError, known: type[BaseModel] = Settings) -> str:
    problem = error.errors()[0]
    name = str(problem["loc"][0])
    if problem["type"] != "extra_forbidden":
        return f"{flag(name)} cannot be {problem['input']}. {problem['msg']}."
    return no_such_setting(name, known.model_fields)


def no_such_setting(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1)
    hint = f"Did you mean {close[0]!r}?" if close else f"The settings are {', '.join(known)}."
    return f"There is no setting {name!r}. {hint}"


def read_toml(config: str | os.PathLike[str] | None, role: str = "--config") -> dict[str, Any]:
    if config is None:
        return {}
    path = user_path(config)
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UnhorseError(f"Cannot read {role} {path}: {error.strerror}.") from error
    except ValueError as error:
        raise UnhorseError(
            f"{role} {path} is not UTF-8 TOML ({error}). Write lines like: epochs = 5"
        ) from error
    return {name.replace("-", "_"): value for name, value in table.items()}
