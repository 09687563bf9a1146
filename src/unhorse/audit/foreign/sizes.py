"""Learns how large a batch a model takes, whether its limit is on the texts or on their length."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

_FIRST = 32  # Batches double from this size, so that the one that is refused is not much too large.
_DOUBT = 100  # A size that failed for no stated reason is tried again after this many calls.


@dataclass(frozen=True)
class _Failed:
    texts: int
    characters: int
    until: float
    """The call after which this failure is forgotten."""


@dataclass
class BatchSizes:
    """A batch may have half the texts, or half the characters, of each one that has failed."""

    failed: list[_Failed] = field(default_factory=list)
    _calls: int = 0
    _most_texts: int = 0
    _most_characters: int = 0

    def next_batch(self, texts: Sequence[str], first: int) -> Sequence[str]:
        batch = texts[first : first + max(_FIRST, 2 * self._most_texts)]
        characters = 0
        for count, text in enumerate(batch if self.failed else ()):
            characters += len(text) + 1
            if any(2 * (count + 1) > one.texts and 2 * characters > one.characters for one in self.failed):
                return batch[: max(1, count)]
        return batch

    def note_success(self, batch: Sequence[str]) -> None:
        self._calls += 1
        self._most_texts = max(self._most_texts, len(batch))
        self._most_characters = max(self._most_characters, _characters(batch))
        self.failed = [one for one in self.failed if one.until >= self._calls]

    def note_failure(self, batch: Sequence[str], *, is_too_large: bool) -> None:
        """Make the next batch smaller. Later ones stay so only if the size may have been the cause."""
        characters = _characters(batch)
        if is_too_large:
            until = math.inf
        elif len(batch) > self._most_texts or characters > self._most_characters:
            until = self._calls + _DOUBT
        else:
            until = self._calls + 1
        self.failed = [*self.failed, _Failed(len(batch), characters, until)]


def _characters(batch: Sequence[str]) -> int:
    return sum(map(len, batch)) + len(batch)
