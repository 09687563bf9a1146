"""Fits the windows' shape and discounts, so that false alarms do not grow with a text's length."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.shields.probing import LOWEST, Logits
from unhorse.shields.reader import LONGEST_TEXT, Reader, Reading
from unhorse.shields.windows import Windows

# Harm may lie in a whole message, as in spam, or in a word or two, as in abuse. The first is the default.
_SHAPES = ((0.06, 8), (0.02, 12), (0.15, 4), (0.3, 1))
"""Each is a `drift` and the `fewest_words`."""
_SLACK = 0.12  # An evader can slip words of about this weight in all into a peak.
_PEAKED = 0.02  # The share of harmless texts that have a peak.
_LEAST_PEAK = 0.2
_JOINED = 5
_FEWEST_JOINED, _MOST_JOINED, _MOST_CHARACTERS = 50, 1500, 500_000
_HARMFUL_TEXTS = 300
_ALLOWED_RISE = 1.4
"""Joined harmless texts may raise this many times the false alarms of single ones, or of the bare model."""
_OWN_SHARE = 1.25  # The windows by themselves may raise this many times those of single texts.
_TAIL = 10
_ABOVE = 1e-3


@dataclass(frozen=True)
class Calibration:
    reader: Reader
    logits: Logits
    cut: float
    """The logit of the model's threshold."""
    rate: float

    def fitted(
        self,
        tiling: Windows,
        rows: list[str],
        passing: list[str],
        harmful: Sequence[str],
        random: np.random.Generator,
    ) -> Windows:
        """Set the discounts on harmless `rows`, five in a row. The model lets the `passing` ones through.

        Of the shapes of peaks, this takes the one that then catches the most `harmful` texts among others.
        """
        rows = [row[: 4 * tiling.longest_whole] for row in rows]
        length = _JOINED * float(np.mean([len(row) + 1 for row in rows]))
        count = int(max(_FEWEST_JOINED, min(_MOST_JOINED, _MOST_CHARACTERS / length, len(rows) // 2)))
        order = np.concatenate(
            [random.permutation(len(rows)) for _ in range(1 + count * _JOINED // len(rows))]
        )
        groups = order[: count * _JOINED].reshape(count, _JOINED)
        joined = [self.reader.read(" ".join(rows[at] for at in group)) for group in groups]
        is_flagged = self._highest({one.draft.written, one.visible} for one in joined) >= self.cut
        by_tiles = self._highest((tile for tile, _ in tiling.tiles(one.visible)) for one in joined)
        single = list(map(self.reader.read, passing))
        drawn = (
            harmful[at][: 4 * tiling.longest_whole]
            for at in random.permutation(len(harmful))[:_HARMFUL_TEXTS]
        )
        caught_alone = list(map(self.reader.read, drawn))
        mildest = " ".join(passing[at] for at in np.argsort(self.logits(passing))[:_JOINED]).split()
        candidates = []
        for drift, fewest_words in _SHAPES if caught_alone else _SHAPES[:1]:
            windows = _with_least_peak(replace(tiling, drift=drift, fewest_words=fewest_words), single)
            by_peaks = self._highest((peak for peak, _ in windows.peaks(one)) for one in joined)
            levels = self._levels(np.maximum(by_tiles, by_peaks), is_flagged, length)
            lengths = [float(round(length * 2**doublings)) for doublings in range(len(levels))]
            windows = replace(
                windows, lengths=lengths, discounts=(levels - self.cut).clip(0).round(4).tolist()
            )
            diluted = self._highest(_diluted_peaks(windows, one, mildest) for one in caught_alone)
            candidates.append((int((diluted > max(levels[0], self.cut)).sum()), windows))
        return max(candidates, key=lambda candidate: candidate[0])[1]

    def _highest(self, groups: Iterable[Iterable[str]]) -> Floats:
        """Return the highest logit in each group of texts."""
        listed = [sorted(group) for group in groups]
        highest = np.full(len(listed), LOWEST)
        if texts := [text for group in listed for text in group]:
            owners = np.repeat(np.arange(len(listed)), list(map(len, listed)))
            np.maximum.at(highest, owners, self.logits(texts))
        return highest

    def _levels(self, highest: Floats, is_flagged: np.typing.NDArray[np.bool_], length: float) -> Floats:
        """Return the logit that a window must pass in a text of this length, of twice that, and so on.

        A text that is n times as long has n times the chances of a false alarm. So its windows must pass a
        level that n times fewer of the joined texts pass.
        """
        usual = self.rate * len(highest)
        spare = _ALLOWED_RISE * max(usual, is_flagged.sum()) - is_flagged.sum()
        first = max(_level(highest[~is_flagged], spare), _level(highest, _OWN_SHARE * usual))
        passing = max(min(spare, _OWN_SHARE * usual), (highest > first).sum())
        doublings = range(1, max(2, math.ceil(math.log2(LONGEST_TEXT / length)) + 1))
        return np.maximum.accumulate([first, *(_level(highest, passing / 2**times) for times in doublings)])


def _diluted_peaks(windows: Windows, reading: Reading, padding: list[str]) -> Iterator[str]:
    """Yield the text's highest peak as padding could leave it, with as many harmless words as fit in."""
    height, first, last = windows.highest_peak(reading)
    if height >= (windows.least_peak or math.inf):
        bounds = reading.sentence.bounds()
        count = max(0, windows.fewest_words - (last + 1 - first)) + int(_SLACK / windows.drift)
        yield " ".join([reading.visible[bounds[2 * first] : bounds[2 * last + 1]], *padding[:count]])


def _with_least_peak(windows: Windows, harmless: list[Reading]) -> Windows:
    heights = np.array([windows.highest_peak(reading)[0] for reading in harmless])
    least = max(_LEAST_PEAK, float(np.quantile(heights, 1 - _PEAKED)) + _ABOVE)
    spacing = sum(len(reading.visible) for reading in harmless) / (1 + (heights >= least).sum())
    return replace(windows, least_peak=round(least, 4), peak_spacing=float(round(spacing)))


def _level(scores: Floats, passing: float) -> float:
    """Return the level that this many of the scores pass. Beyond the highest, their tail is exponential."""
    ranked = np.sort(scores[scores > LOWEST])[::-1]
    if passing > len(ranked) or len(ranked) < 2:
        return float(ranked[0]) + _ABOVE if len(ranked) > passing else LOWEST
    if passing >= 1:
        return float(np.interp(passing - 1, np.arange(len(ranked)), ranked)) + _ABOVE
    tail = ranked[: _TAIL + 1]
    return float(ranked[0] + np.mean(tail[:-1] - tail[-1]) * math.log(1 / passing)) + _ABOVE
