"""The options of `unhorse shield`."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from unhorse.errors import UnhorseError
from unhorse.registry import THREATS
from unhorse.settings.audit import ALL, unknown_threat
from unhorse.settings.commands import AuditOptions, Data, OptionalOut
from unhorse.settings.data import Input
from unhorse.settings.training import TargetName
from unhorse.settings.types import Converts, Count, Flag, Names, Options, Seed, default


class ShieldSettings(Options):
    group: ClassVar = "Shield settings"

    target: TargetName = default(None)
    """The harmless class, which evaders aim for. Without one, the model only gets the repaired text."""
    false_alarms: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Set the threshold to flag this share of harmless texts. By default the model's own share is kept."""
    threshold: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Flag a text while the probability that it is not of the target class is at least this."""
    threat: Converts[str | Sequence[str], Names] = default([ALL])
    """Audit only this built-in threat, which saves time on a slow model. The shield itself is the same."""
    reader: Literal["person", "model"] = "person"
    """Who reads a text after the filter. With model, the audit also tries smuggling and encodings."""
    audit_rows: Annotated[int, Field(ge=2)] | None = None
    """The number of test rows that are attacked: 100, and fewer if they are long or the model is slow."""
    max_queries: Count | None = None
    """The most texts that are scored for one row and threat: 500, or 100 for a slow model."""
    seed: Seed = 0
    """The seed of the split, the fit and the search."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if unknown := [name for name in self.threat if name not in (*THREATS, ALL)]:
            raise unknown_threat(unknown[0])
        if self.threshold is not None and self.false_alarms is not None:
            raise UnhorseError("Give `--threshold` or `--false-alarms`, and not both.")
        return self


class ShieldOptions(ShieldSettings, AuditOptions):
    """Make the model that you have hard to evade, with no retraining.

    You get the shielded model, and its scorecard under attack beside the bare model's.

    Example: unhorse shield model/ messages.csv --out shielded/ --target ham
    """

    model: Annotated[Any, Flag()] = Field(kw_only=False)
    """A model's folder, a Hugging Face classifier, module:function, or an endpoint's URL."""
    data: Data = Field(kw_only=False)
    """Labelled texts that the model did not train on."""
    out: OptionalOut = Field(default=None, kw_only=False)
    test: Input = None
    """The rows of the audit. By default, a fifth of the data is held out."""
