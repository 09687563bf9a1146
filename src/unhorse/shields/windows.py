"""Chooses the parts of a text that are scored by themselves, so that harmless text cannot bury harm."""

import heapq
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from unhorse.shields.reader import Reading

_USUAL_WORD, _LONGEST_WORD = 8, 30


@dataclass(frozen=True)
class Windows:
    """A long text is covered with tiles, which overlap by half. Any text may also have peaks: the stretches
    whose words the model leans on most. All lengths are in characters.
    """

    width: int
    longest_whole: int
    """A longer text gets tiles."""
    drift: float = 0.0
    """Each word costs a peak this much weight, and a long one more. The more, the shorter the peaks."""
    fewest_words: int = 1
    least_peak: float | None = None
    """The least height that makes a peak worth a query. With None, none is."""
    peak_spacing: float = 1.0
    """How much harmless text there usually is for each such peak."""
    lengths: list[float] = field(default_factory=lambda: [1.0])
    discounts: list[float] = field(default_factory=lambda: [0.0])
    """How much is taken from the logit of a window, in a text of each of the `lengths`."""

    def __post_init__(self) -> None:
        if not (1 < self.width <= self.longest_whole and 0 < len(self.lengths) == len(self.discounts)):
            raise ValueError("These windows cannot cover a text.")

    def discount(self, length: float) -> float:
        if length <= self.lengths[0]:
            return self.discounts[0]
        return float(np.interp(math.log(length), np.log(self.lengths), self.discounts))

    def tiles(self, text: str) -> list[tuple[str, float]]:
        """Return each tile with its discount. A tile starts and ends at a space, where one is near."""
        if len(text) <= self.longest_whole:
            return []

        def at_space(place: int) -> int:
            space = text.rfind(" ", max(0, place - min(_LONGEST_WORD, self.width // 4)), place)
            return place if space < 0 or place >= len(text) else space + 1

        steps = math.ceil(2 * len(text) / self.width) - 2
        starts = ((len(text) - self.width) * step // steps for step in range(steps + 1))
        tiles = list(dict.fromkeys(text[at_space(start) : at_space(start + self.width)] for start in starts))
        discount = self.discount(len(text))
        return [(tile, discount) for tile in tiles]

    def peaks(self, reading: Reading) -> list[tuple[str, float]]:
        """Return the highest peaks, each with its discount."""
        text, weights, least = reading.visible, reading.sentence.weights, self.least_peak
        if least is None:
            return []
        lowest = least / 2 if len(text) > self.longest_whole else least  # Such a text costs queries anyway.
        if sum([one * (1 + one) for one in weights if one > self.drift / 2]) < lowest:
            return []
        bounds = reading.sentence.bounds()
        heights = {}
        for height, first, last in self._stretches(weights, bounds):
            if height >= lowest:
                start, end = self._widened(weights, first, last)
                heights[
                    text[bounds[2 * start] : bounds[2 * end + 1]] if end - start + 1 < len(weights) else text
                ] = height
        # Text that has no high peak gives little chance of a false alarm, so padding with it gains nothing.
        chances = sum(height >= least for height in heights.values())
        discount = self.discount(min(len(text), chances * self.peak_spacing))
        highest = heapq.nlargest(2 + len(text) // self.width, heights, key=heights.__getitem__)
        return [(peak, discount) for peak in highest if peak != text]

    def highest_peak(self, reading: Reading) -> tuple[float, int, int]:
        return max(self._stretches(reading.sentence.weights, reading.sentence.bounds()), default=(0.0, 0, 0))

    def _stretches(self, weights: Sequence[float], bounds: list[int]) -> Iterator[tuple[float, int, int]]:
        """Yield stretches that do not overlap, as their height and their first and last word.

        One weighty word counts for more than several light ones.
        """
        first = last = 0
        total = best = 0.0
        for place, weight in enumerate(weights):
            if total <= 0 or bounds[2 * place + 1] - bounds[2 * first] > 2 * self.width:
                if best > 0:
                    yield best, first, last
                first, total, best = place, 0.0, 0.0
            length = bounds[2 * place + 1] - bounds[max(0, 2 * place - 1) if total else 2 * place]
            total += weight * (1 + max(0, weight)) - self.drift * max(1, length / _USUAL_WORD)
            if total > best:
                best, last = total, place
        if best > 0:
            yield best, first, last

    def _widened(self, weights: Sequence[float], first: int, last: int) -> tuple[int, int]:
        """Add the weightier neighbour until the peak is a phrase, since a word alone says little."""
        while last - first + 1 < min(self.fewest_words, len(weights)):
            if last + 1 == len(weights) or (first > 0 and weights[first - 1] >= weights[last + 1]):
                first -= 1
            else:
                last += 1
        return first, last
