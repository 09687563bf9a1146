"""Every setting of a study's search, once: flags, keyword arguments and keys of a --config file."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from unhorse.errors import UnhorseError
from unhorse.settings import Count, Name

_USUAL_TRIALS = 30


class StudySettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    trials: Count | None = None
    """Settings tried in each arm, by default 30. A larger number extends a study."""
    minutes: Annotated[float, Field(gt=0)] | None = None
    """Each arm's budget in minutes of fitting, instead of in trials."""
    objectives: list[Name] = []
    """An adversarial arm for each, instead of the one --objective. Repeat the flag."""
    space: Name | None = None
    """A TOML file of the ranges to search, in place of the default ones."""
    search: Literal["random", "tpe"] = "random"
    """tpe learns from earlier trials and cuts poor ones short, but gives no curves of the expected best."""
    seeds: Annotated[int, Field(ge=2)] = 5
    """Fresh fits of each arm's winner. Only these see the test data."""

    def check(self) -> Self:
        if self.trials is not None and self.minutes is not None:
            raise UnhorseError("Give the budget as --trials or as --minutes, not both.")
        if {"none", "noise"} & set(self.objectives):
            raise UnhorseError("A study runs the vanilla and noise arms by itself. Give other --objectives.")
        return self

    @property
    def unit(self) -> Literal["trials", "minutes"]:
        return "trials" if self.minutes is None else "minutes"

    @property
    def budget(self) -> float:
        return self.minutes or self.trials or _USUAL_TRIALS
