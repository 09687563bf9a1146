"""Counts the texts that are sent to the user's own function, within a budget and a rate limit."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TypeVar

T = TypeVar("T")


class OutOfBudget(BaseException):
    """Ends an audit that has spent its queries. Like an interrupt, it passes through `except Exception`."""


@dataclass
class Meter:
    total: int | None = None
    per_second: float | None = None
    _: KW_ONLY
    spent: int = 0
    on_spend: Callable[[int], None] | None = None
    """Gets the new `spent` before each call of the user's function, so that a killed audit keeps count."""
    clock: Callable[[], float] = time.monotonic
    sleep: Callable[[float], None] = time.sleep
    _ready: float = field(default=-math.inf, init=False)
    """The earliest time of the next call."""

    @property
    def left(self) -> float:
        return math.inf if self.total is None else max(0, self.total - self.spent)

    def batches(self, texts: Sequence[T]) -> Iterator[Sequence[T]]:
        """Cut the texts into about a second's worth each. If not all of them fit the budget, none is sent."""
        if len(texts) > self.left:
            raise OutOfBudget
        size = max(1, int(min(len(texts), self.per_second or math.inf)))
        return (texts[first : first + size] for first in range(0, len(texts), size))

    def spend(self, count: int) -> None:
        """Wait until `count` texts may be sent, and count them."""
        if count > self.left:
            raise OutOfBudget
        if self.per_second is not None:
            if (wait := self._ready - self.clock()) > 0:
                self.sleep(wait)
            self._ready = self.clock() + count / self.per_second
        self._count(count)

    def refund(self, count: int) -> None:
        """Take back texts that the model refused unread."""
        self._count(-count)

    def _count(self, count: int) -> None:
        self.spent += count
        if self.on_spend is not None:
            self.on_spend(self.spent)
