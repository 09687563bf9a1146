"""On which steps the adversary acts, and how hard."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self

from unhorse.adversary.objectives import Objective, Vanilla
from unhorse.errors import UnhorseError, option


@dataclass(frozen=True)
class Timing:
    """Its fields are numbers of steps. Until `within` is called, `start` and `warmup` may be shares."""

    start: float = 0
    every: int = 1
    warmup: float | None = None

    def __post_init__(self) -> None:
        for name, value in (("start", self.start), ("warmup", 0 if self.warmup is None else self.warmup)):
            if not isinstance(value, Real) or value < 0 or not (value < 1 or value % 1 == 0):
                raise UnhorseError(
                    f"{option(name)} must be a whole number of steps from 0 up, not {value!r}."
                )
        if not isinstance(self.every, Integral) or self.every < 1:
            raise UnhorseError(f"`--every` must be a whole number from 1 up, not {self.every!r}.")

    def within(self, steps: int) -> Self:
        """Turn any share of a training of this many steps into a number of steps."""

        def in_steps(given: float) -> int:
            return round(given * steps if given < 1 else given)

        return type(self)(in_steps(self.start), self.every, self.warmup and in_steps(self.warmup))

    def at(self, step: int, objective: Objective) -> Objective:
        """Return the objective for this step, counted from 0."""
        since = step - self.start
        if since < 0 or since % (self.every * objective.plan.every):
            return Vanilla()
        warmup = self.warmup
        if warmup is None:
            warmup = 0 if self.start else objective.default_warmup
        return objective.scaled((since + 1) / warmup) if since + 1 < warmup else objective
