"""What the commands return. Each result is also what `--json` prints. Accuracies are fractions."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, WrapValidator, computed_field, model_validator

from unhorse.notes import Note, code_of

Verdict = Literal["better", "worse", "undecided"]
Triviality = Literal["constant", "no better", "one class"]
"""Why a model shows no skill on clean texts. It gives one answer to nearly all, its lead over the
majority class is within chance, or the data has one class and it was never seen to give another answer."""

_LONGEST_REPR = 400
_SHOWN_FIRST = ("verdict", "difference", "robust_accuracy", "test_score", "test_accuracy", "perplexity")


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    def __repr_args__(self) -> Iterable[tuple[str | None, Any]]:
        """Give the fields that fit in a few lines. `model_dump` has them all."""
        fields = list(super().__repr_args__())
        if sum(len(f"{name}={value!r}, ") for name, value in fields) <= _LONGEST_REPR:
            return fields
        shown: list[tuple[str | None, Any]] = []
        room = _LONGEST_REPR
        for name, value in sorted(fields, key=lambda field: field[0] not in _SHOWN_FIRST):
            if name in _SHOWN_FIRST or (name != "format" and isinstance(value, int | float | Interval)):
                room -= len(f"{name}={value!r}, ")
                if room > 0:
                    shown.append((name, value))
        sizes = [
            (name, _Elided(f"<{len(value):,}>"))
            for name, value in fields
            if isinstance(value, list) and value
        ]
        return [*(shown or sizes), (None, _Elided("..."))]


class _Elided(str):
    def __repr__(self) -> str:
        return str(self)


def _keeping_codes(notes: Any, check: Any) -> list[Note]:
    return list(map(Note, map(code_of, notes), check(notes)))


if TYPE_CHECKING:
    Notes = list[Note]
else:  # Pydantic validates and stores a note as its sentence.
    Notes = Annotated[list[str], WrapValidator(_keeping_codes)]


class Noted(Record):
    """A record with notes, whose codes are stored beside their sentences."""

    notes: Notes = []
    """Warnings about the data and the run, as sentences."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def note_codes(self) -> list[str]:
        """A short name for each of the notes, which stays when a sentence is reworded."""
        return [code_of(note) for note in self.notes]

    @model_validator(mode="before")
    @classmethod
    def _join_codes(cls, fields: Any) -> Any:
        if not isinstance(fields, dict) or "note_codes" not in fields:
            return fields
        return fields | {"notes": list(map(Note, fields["note_codes"], fields.get("notes", [])))}


class StoredSettings(Record):
    """A run's settings, as attributes. They are not checked, so a result outlives its options."""

    model_config = ConfigDict(extra="allow")

    @classmethod
    def of(cls, settings: BaseModel) -> Self:
        return cls(**settings.model_dump(mode="json"))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Interval(Record):
    """An estimate and its 95% interval."""

    mean: float
    """The estimate."""
    low: float
    """The interval's lower end."""
    high: float
    """The interval's upper end."""


class Prediction(Record):
    label: str
    """The predicted class."""
    probability: float | None
    """Only a single class has one."""

    @property
    def shown(self) -> str:
        """The prediction as a report words it."""
        return self.label if self.probability is None else f"{self.label} ({self.probability:.1%})"

    @property
    def line(self) -> str:
        """The line that `predict` prints."""
        return self.label if self.probability is None else f"{self.label}  {self.probability:.3f}"

    def cells(self) -> dict[str, Any]:
        """Return the columns that a file of predictions gains."""
        return dict(self)


class MultiLabelPrediction(Prediction):
    """Its `label` is its `labels` as one string."""

    labels: list[str]
    """The labels whose probability reaches their threshold."""
    probabilities: dict[str, float]
    """Each label's probability."""

    @property
    def line(self) -> str:
        return ", ".join(f"{name} {self.probabilities[name]:.3f}" for name in self.labels) or self.label

    def cells(self) -> dict[str, Any]:
        return {"predicted_labels": self.labels} | {f"p_{name}": p for name, p in self.probabilities.items()}


class NumberPrediction(Prediction):
    """Its `label` is its `value`, rounded."""

    value: float
    """The predicted number, in the labels' unit."""

    def cells(self) -> dict[str, Any]:
        return {"prediction": self.value}


class CertifiedPrediction(Prediction):
    radius: int
    """The label provably stays, whichever words are replaced, inserted or deleted, up to this many."""

    @property
    def line(self) -> str:
        return f"{super().line}  radius {self.radius}"


class Edit(Record):
    """The characters from `start` to `end` of the original text become `word`. Either may be empty."""

    start: int
    """The index of its first character."""
    end: int
    """The index after its last character."""
    word: str
    """What takes the span's place."""


class Perturbation(Record):
    objective: str
    """The objective's name."""
    radius_name: Literal["strength", "epsilon"]
    """Whether `radius` is a share of the embeddings' length (strength) or absolute (epsilon)."""
    radius: float
    """The perturbation's length."""


class Scored(Record):
    """What is recorded of an epoch."""

    train_loss: float
    """The mean loss of the epoch's training steps."""
    perturbation_size: float | None = None
    """The L2 norm of the epoch's last perturbation, as a share of that of the embeddings."""

    @property
    def dev_score(self) -> float:
        raise NotImplementedError


class Epoch(Scored):
    dev_loss: float
    """The mean loss on the dev rows."""
    dev_accuracy: float | None = None
    """The accuracy on the dev rows, or None for a regression."""
    dev_certified_accuracy: float | None = None
    """Measured only under the certified defence, where it picks the epoch."""
    dev_macro_f1: float | None = None
    """Measured only where macro-F1 is the metric."""
    dev_metric: float | None = None
    """The score in the run's metric, unless that is the accuracy or macro-F1 of single classes."""

    @property
    def dev_score(self) -> float:
        return next(one for one in (self.dev_metric, self.dev_macro_f1, self.dev_accuracy) if one is not None)


class LMEpoch(Scored):
    dev_perplexity: float
    """The perplexity on the dev text."""

    @property
    def dev_score(self) -> float:
        return self.dev_perplexity


class Provenance(Noted):
    """What every `result.json` holds."""

    format: Literal[2] = 2
    """The version of this layout."""
    command: str
    """The command that repeats the run, or the Python call if something came from memory."""
    versions: dict[str, str]
    """The releases of the main packages, and the commit of each hub model."""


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
