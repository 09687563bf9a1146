"""The ranges that a study searches."""

from pydantic import ConfigDict

from unhorse.results import Record

Value = int | float | str


def own_name(objective: str) -> str:
    """Return the name that an arm has in the search, before the best one is called `adversarial`."""
    return "vanilla" if objective == "none" else objective


class Range(Record):
    """A range to search. It holds only whole numbers if both its ends are whole."""

    model_config = ConfigDict(extra="forbid")

    low: int | float
    """The smallest value."""
    high: int | float
    """The largest value."""
    log: bool = False
    """Whether it is searched on a log scale."""

    @property
    def is_whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def __str__(self) -> str:
        return f"{self.low:g} to {self.high:g}{' (log)' if self.log else ''}"


Space = dict[str, Range | list[Value]]


def log_range(centre: float, below: float, above: float) -> Range:
    """Return the range from `centre / below` to `centre * above`, with readable ends."""
    return Range(low=float(f"{centre / below:.2g}"), high=float(f"{centre * above:.2g}"), log=True)
