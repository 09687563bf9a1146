"""A text on its way from what was written to what was meant, with a record of each change."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

from unhorse.text.texts import Span, apply_edits

SUSPICIOUS = 1.0
"""A text whose changes add up to this much suspicion is worth a second query."""
SLIGHT = 0.2
"""The suspicion of a change that ordinary texts often need too."""


class Repair(NamedTuple):
    """A span of the draft as it stands, and what takes its place."""

    start: int
    end: int
    meant: str
    kind: str
    suspicion: float = SUSPICIOUS
    is_sure: bool = True
    """Whether it is made even in a text that does not seem disguised."""


@dataclass(frozen=True)
class Change:
    """One disguise. `start` and `end` count characters of the text as it was written."""

    start: int
    end: int
    kind: str
    """The name of the threat that writes such disguises."""
    written: str
    meant: str

    @property
    def span(self) -> Span:
        return self.start, self.end


@dataclass(slots=True)
class Draft:
    written: str
    text: str
    hidden: list[str] = field(default_factory=list)
    """Messages that no person sees, and that have been taken out of `text`."""
    decoded: list[str] = field(default_factory=list)
    """Messages that were in a code, and that now stand in `text` in the clear."""
    steps: list[list[Repair]] = field(default_factory=list)

    def apply(self, repairs: Iterable[Repair]) -> None:
        """Make the repairs, which are in order and do not overlap."""
        if step := list(repairs):
            self.text = repaired(self.text, step)
            self.steps.append(step)

    def changes(self) -> list[Change]:
        """Return every repair, with its span traced back to the text as it was written."""
        traced: list[Repair] = []
        for step in reversed(self.steps):
            traced = [*step, *_traced_back(traced, step)]
        traced.sort(key=lambda repair: repair.start)
        return [
            Change(start, end, kind, self.written[start:end], meant) for start, end, meant, kind, *_ in traced
        ]


def repaired(text: str, repairs: list[Repair]) -> str:
    return apply_edits(text, [repair[:3] for repair in repairs])


def _traced_back(later: list[Repair], step: list[Repair]) -> Iterable[Repair]:
    """Give the `later` repairs the spans that they had before `step`. Part of a repair means all of it."""
    growth = list(accumulate((len(one.meant) - (one.end - one.start) for one in step), initial=0))
    starts = [one.start + grown for one, grown in zip(step, growth, strict=False)]
    ends = [one.end + grown for one, grown in zip(step, growth[1:], strict=True)]
    for repair in later:
        first, last = bisect_right(ends, repair.start), bisect_left(starts, repair.end)
        start, end = repair.start - growth[first], repair.end - growth[last]
        if first < last and starts[first] <= repair.start:
            start = step[first].start
        if first < last and ends[last - 1] >= repair.end:
            end = step[last - 1].end
        yield repair._replace(start=start, end=max(start, end))
