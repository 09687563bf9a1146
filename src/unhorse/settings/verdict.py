"""The options of a verdict on the user's own predictions, and on their own training function."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Union

from pydantic import BeforeValidator, Field

from unhorse.settings.data import PartNames, RelabellingOptions, TextOptions
from unhorse.settings.experiment import SeedSettings
from unhorse.settings.types import CheckedPath, Converts, Flag, Options, Radius, Seed, Unchecked, default

if TYPE_CHECKING:
    import unhorse

METRIC_NAMES = "accuracy, macro-f1, auc, average-precision, recall, rmse, spearman or entity-f1"
_InPython = Annotated[Any, Flag(None)]


class ScoringOptions(Options):
    metric: Annotated[Unchecked[str | Callable[[Any, Any], float] | None], Flag()] = Field(
        default=None,
        description=f"{METRIC_NAMES}. In Python also a function of labels and predictions. The default is "
        "accuracy, macro-f1 for several labels a row, or a stored run's own.",
    )
    false_alarms: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of negative rows that the metric recall may flag. The default is 0.01."""
    positive: Annotated[Any, Flag(hyphen=True)] = None
    """The class that scores are for. Of two classes, the default is the last in sorted order."""
    classes: Annotated[Unchecked[Sequence[Any] | None], Flag(hyphen=True, repeats=True)] = None
    """The classes in the order of the columns of scores. The default is sorted order."""
    lower_is_better: Annotated[bool | None, Flag(None)] = None
    """Whether your own metric is a loss. By default, the score of perfect predictions decides."""
    groups: _InPython = None
    """Each row's author, thread or the like. Rows that share one count as one draw."""
    folds: _InPython = None
    """Each row's fold in a cross-validation, or True if the labels and every arm have one array a fold."""


class VerdictOptions(ScoringOptions, RelabellingOptions, TextOptions):
    """Find out from saved predictions whether one model is better than another.

    Each run is a column or a file, named as in old-1, old-2, new-1 and new-2, or given as ARM=FILE.

    Example: unhorse verdict old.csv new.csv --metric macro-f1
    """

    labels: Annotated[Any, Flag(Path, hyphen=True, repeats=True, name="FILE")] = Field(kw_only=False)
    """Files of predictions, or the folder of a comparison or study. In Python with arms, the true labels."""
    arms: Annotated[Unchecked[Mapping[str, Any] | None], Flag(None)] = Field(default=None, kw_only=False)
    """Each arm's runs, by its name. A run has a prediction for each row, and runs are paired in order."""
    baseline: Annotated[str | None, Flag(hyphen=True)] = None
    """The arm that the others are measured against. By default vanilla, baseline, old, or else the first."""
    text_column: PartNames = None
    """The column of texts, if any. It is only used to check that the files' rows agree."""
    label_column: PartNames = None
    """The column of true labels, where that is not obvious, or a column of 0 and 1 for each label."""
    prediction_column: PartNames = None
    """A column of predictions, where that is not obvious."""
    group_column: str | None = None
    """A column such as an author or a thread. Rows that share it count as one draw."""
    out: Annotated[CheckedPath | None, Flag(Path)] = None
    """A folder for the report and the result."""


class FunctionOptions(ScoringOptions, SeedSettings):
    fit: Converts[Callable[["unhorse.Objective", int], Any], Any] = Field(kw_only=False)
    """Your function. It trains a model with an objective and a seed, and returns its test predictions."""
    labels: Any = Field(kw_only=False)
    """The true labels of the test rows."""
    out: CheckedPath | None = Field(default=None, kw_only=False)
    """A new folder for the predictions and the report. A run that was stopped goes on there."""
    objective: Converts[Union[str, "unhorse.Objective"], Any] = default("fgm")
    """The adversarial arm's objective, or its name."""
    seed: Seed = 0
    """The first of the seeds."""
    dev_labels: Any = None
    """The dev rows' labels, to pick the strength. Your function then returns a dict with dev and test."""
    strengths: Converts[
        Sequence[float] | None, Annotated[list[Radius], Field(min_length=1), BeforeValidator(list)] | None
    ] = default(None)
    """The strengths to try on dev. The default is a half, one, two and four times the objective's own."""
    progress: Unchecked[bool] = True
    """Whether to show progress on standard error."""
