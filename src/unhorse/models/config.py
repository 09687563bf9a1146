"""The values that a model's config.json may hold."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from unhorse.registry import CLASSIFICATION, DEFENCES, MULTI_LABEL, REGRESSION
from unhorse.settings.types import Share

SIZES = ConfigDict(extra="forbid", allow_inf_nan=False)
"""The configuration of the pydantic dataclass that holds a network's `architecture`."""
Size = Annotated[int, Field(ge=1, strict=True)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Perturbation(_Part):
    objective: Literal["fgm", "fgsm"]
    radius: NonNegativeFloat


class _Task(_Part):
    name: str = CLASSIFICATION
    thresholds: list[Share] | None = None
    mean: float = 0.0
    scale: PositiveFloat = 1.0
    tolerance: PositiveFloat | None = None


class _Config(_Part):
    """No kind of model has all of these. Its own reader notices one that is missing."""

    format: PositiveInt
    model: str = ""
    classes: list[str] | None = None
    text_columns: Annotated[list[str], Field(max_length=2)] = []
    max_length: PositiveInt = 1
    perturbation: _Perturbation | None = None
    defence: str | None = None
    defended_against: list[str] = []
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    false_alarms: Share | None = None
    task: _Task = Field(default_factory=_Task)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.defence is not None and not all(name in DEFENCES for name in self.defence.split("+")):
            raise ValueError(f"there is no defence {self.defence!r}")
        if self.classes is None:
            return self
        count = len(self.classes)
        task = self.task
        if len(set(self.classes)) < count:
            raise ValueError("two classes have one name")
        is_possible = {CLASSIFICATION: count > 1, MULTI_LABEL: count > 0, REGRESSION: count == 1}
        if not is_possible.get(task.name):
            raise ValueError(f"the task {task.name!r} is not possible with {count} classes")
        if task.thresholds is not None and len(task.thresholds) != count:
            raise ValueError(f"there are {len(task.thresholds)} thresholds for {count} labels")
        return self


def check_config(config: Mapping[str, Any]) -> None:
    """Raise pydantic's ValidationError if the config holds a value that no training could have written."""
    _Config.model_validate(config)
