"""Metrics. Each knows its name, its direction, how it is written and how sure a difference in it is.

A fit's score is kept as one signed score for each test row or block of text. Their mean is the metric on a
scale where higher is better, so that one kind of interval serves all metrics.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from unhorse.results import Interval
from unhorse.stats import influences, intervals
from unhorse.stats.intervals import FEWEST_FLIPS, POWER, UPPER, Groups, Scores, unmeasured_margin

_IMBALANCED = 3
_BLOCK_TOKENS = 1000
_FEWEST_BLOCKS = 10
_MOST_BLOCKS = 200

Reads = Literal["classes", "scores", "numbers", "tags", "anything"]
"""What a metric takes as predictions. Classes go by number, or as a column of 0 and 1 each."""


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}%"


def points(fraction: float) -> str:
    """Write a difference with its sign. A small one gets a second decimal, to show its side of zero."""
    return f"{100 * fraction:+.{2 if 0 < abs(fraction) < 0.001 else 1}f}".replace("-", "−")


def _right(labels: Groups, predictions: ArrayLike) -> Scores:
    right: Scores = (labels == np.asarray(predictions)).astype(np.float64)
    return right if right.ndim == 1 else right.min(1)  # A row with several labels needs them all.


def _f1_influences(labels: Groups, predictions: ArrayLike) -> Scores:
    """Return macro-F1 plus each row's influence on it. Classes without a row are left out."""
    predicted, right = np.asarray(predictions), _right(labels, predictions)
    if labels.ndim == 2:
        true, given = (marks[:, labels.any(0)].astype(np.float64) for marks in (labels, predicted))
        return influences.f1(true * given, true + given)
    size = int(max(labels.max(), predicted.max())) + 1
    present = np.bincount(labels, minlength=size) > 0
    named = (np.bincount(labels, minlength=size) + np.bincount(predicted, minlength=size)).clip(min=1)
    f1 = 2 * np.bincount(labels, right, size) / named
    weights = present * len(labels) / named / present.sum()
    influence = (2 * right - f1[labels]) * weights[labels] - f1[predicted] * weights[predicted]
    scores: Scores = f1[present].mean() + influence
    return scores


@dataclass(frozen=True)
class Metric:
    """This is a metric of classifiers, which runs from 0 to 1. One on another scale overrides the methods."""

    name: str
    label: str
    """How sentences and charts name it."""
    field: str
    """How the fields of results name it."""
    row_scores: Callable[[Any, Any], Scores] = _right
    tracked: bool = True
    """Whether each epoch's dev score is in this metric."""
    leverage: float = 1.0
    """How many times as far as it moves accuracy one test row can move this metric."""
    reads: Reads = "classes"
    bounds: tuple[float, float] = (0, 1)
    lower_is_better: bool = False
    positive: int | None = None
    """The one class or label that it measures against the rest, if it was told one."""
    class_sizes: tuple[float, ...] = ()
    """The independent test rows that measure each class, if it is a mean over classes."""
    rare_groups: frozenset[int] = frozenset()
    """The groups of test rows that hold the rarest class, if it is the user's own function."""

    evidence = "test rows"  # A narrower interval needs more of this.
    is_share = True  # It is written as a percentage.
    points = 100  # A difference of 1 is this many points.

    def signed(self, score: float) -> float:
        return score

    def unsigned(self, signed: float) -> float:
        return signed

    def change(self, gain: float, base: Scores) -> float:
        """Turn a gain in signed score over `base` into a change in the metric."""
        return min(1.0, max(-1.0, gain))

    def margin(self, paired: Scores, groups: Groups, quantile: float) -> float:
        """Return the half width of the interval for the mean of paired differences in signed score."""
        return self._with_rare_classes(self._measured_margin(paired, groups, quantile), paired, quantile)

    def detectable(self, paired: Scores, groups: Groups) -> float:
        """Return the smallest true difference that an experiment this noisy would show four times in five."""
        needed = self._measured_margin(paired, groups, UPPER) + intervals.margin(paired, groups, POWER)
        needed = min(1.0, max(needed, self.least_gain(groups)))
        return self._with_rare_classes(needed, paired, UPPER, POWER)

    def _measured_margin(self, paired: Scores, groups: Groups, quantile: float) -> float:
        draws = int(groups.max()) + 1
        half = intervals.widening(self.class_sizes, quantile) * intervals.margin(paired, groups, quantile)
        # The continuity correction matters only when a handful of rows carry the whole difference.
        half += float(np.abs(paired.mean(0)).max()) / draws
        return max(half, 3 / draws)  # The rule of three: so few rows could have differed unseen.

    def _with_rare_classes(self, half: float, paired: Scores, *quantiles: float) -> float:
        """Widen a margin by what the rows cannot show of rare classes."""
        if not paired.any():
            half *= self.leverage
        return math.hypot(half, sum(map(self._unmeasured_gap, quantiles)))

    def _unmeasured_gap(self, quantile: float) -> float:
        return math.sqrt(2) * unmeasured_margin(self.class_sizes, quantile)

    def too_few_rows(self, difference: Interval) -> str | None:
        """Say why an interval shows no lead, if classes with too few rows make half of it or more."""
        half = (difference.high - difference.low) / 2
        if not difference.low <= 0 <= difference.high or 2 * self._unmeasured_gap(UPPER) <= half:
            return None
        rows = int(min(self.class_sizes))
        return (
            f"one class has only {rows} independent test {'row' if rows == 1 else 'rows'}, and {self.label} "
            f"needs at least {FEWEST_FLIPS} of each. Add rows of the rare classes"
        )

    def least_gain(self, groups: Groups) -> float:
        """Return the gain in signed score below which this much test data can show none."""
        return FEWEST_FLIPS / float(groups.max() + 1)

    def interval(self, scores: Scores, groups: Groups) -> Interval:
        """Return the interval for one arm's own score."""
        if self.row_scores is _right:
            return intervals.accuracy_interval(scores, groups)
        own = intervals.influence_interval(scores, groups, self.leverage)
        half = unmeasured_margin(self.class_sizes, UPPER)
        low, high = min(own.low, own.mean - half), max(own.high, own.mean + half)
        return Interval(mean=own.mean, low=max(0.0, low), high=min(1.0, high))

    def show(self, score: float) -> str:
        return percent(score)

    def show_size(self, change: float, *, signed: bool = False) -> str:
        return f"{points(change)} points" if signed else f"{100 * change:.1f} points"

    def show_change(self, change: Interval, name: str = "95% interval") -> str:
        return f"{points(change.mean)} points ({name} {points(change.low)} to {points(change.high)})"


class PlainMetric(Metric):
    """This is a metric on a scale of its own, and so is written as a plain number."""

    is_share = False
    points = 1

    def signed(self, score: float) -> float:
        return 0.0 - score if self.lower_is_better else score

    def unsigned(self, signed: float) -> float:
        return self.signed(signed)

    def change(self, gain: float, base: Scores) -> float:
        return self.unsigned(gain)

    def margin(self, paired: Scores, groups: Groups, quantile: float) -> float:
        widening = intervals.widening_for(self.rare_groups, paired, groups, quantile)
        # The continuity correction is the least by which a draw moves the mean, if it does at all.
        moves = np.abs(np.bincount(groups, paired.mean(0))) / len(groups)
        continuity = float(moves[moves >= 1e-6 * moves.max()].min())
        return widening * intervals.margin(paired, groups, quantile) + continuity

    def detectable(self, paired: Scores, groups: Groups) -> float:
        return self.margin(paired, groups, UPPER) + intervals.margin(paired, groups, POWER)

    def least_gain(self, groups: Groups) -> float:
        return 0.0

    def interval(self, scores: Scores, groups: Groups) -> Interval:
        mean, half = float(scores.mean()), intervals.margin(scores, groups, UPPER)
        low, high = sorted([self.unsigned(mean - half), self.unsigned(mean + half)])
        least, most = self.bounds
        return Interval(mean=self.unsigned(mean), low=max(least, low), high=min(most, high))

    def show(self, score: float) -> str:
        return (f"{score:,.0f}" if abs(score) >= 1000 else f"{score:#.4g}").replace("-", "−")

    def show_size(self, change: float, *, signed: bool = False) -> str:
        text = f"{change:+,.0f}" if abs(change) >= 100 else f"{change:+.3g}"
        return (text if signed else text.removeprefix("+")).replace("-", "−")

    def show_change(self, change: Interval, name: str = "95% interval") -> str:
        mean, low, high = (self.show_size(value, signed=True) for _, value in change)
        return f"{mean} ({name} {low} to {high})"


class Perplexity(PlainMetric):
    """Its signed score is the mean log-probability of a token."""

    evidence = "test text"

    def signed(self, score: float) -> float:
        return -math.log(score)

    def unsigned(self, signed: float) -> float:
        return math.exp(-signed)

    def change(self, gain: float, base: Scores) -> float:
        return float(np.exp(-base.mean()) * np.expm1(-gain))

    def margin(self, paired: Scores, groups: Groups, quantile: float) -> float:
        return intervals.margin(paired, groups, quantile)

    def show(self, score: float) -> str:
        return f"{score:,.1f}"

    def show_change(self, change: Interval, name: str = "95% interval") -> str:
        digits = 1 if all(abs(value) >= 0.5 for _, value in change) else 2
        mean, low, high = (f"{value:+.{digits}f}".replace("-", "−") for _, value in change)
        return f"{mean} ({name} {low} to {high})"


def in_blocks(losses: NDArray[np.float32]) -> list[float]:
    """Sum the tokens' losses into blocks, scaled so that the blocks' mean is exactly the tokens' mean.

    Neighbouring tokens share a topic, so a perplexity's unit of evidence is a block of text.
    """
    count = min(len(losses), int(np.clip(len(losses) // _BLOCK_TOKENS, _FEWEST_BLOCKS, _MOST_BLOCKS)))
    return [
        float(block.sum(dtype=np.float64)) * count / len(losses) for block in np.array_split(losses, count)
    ]


ACCURACY = Metric("accuracy", "accuracy", "accuracy")
MACRO_F1 = Metric("macro-f1", "macro-F1", "macro_f1", _f1_influences)
UNDER_ATTACK = Metric("robust_accuracy", "accuracy under attack", "", tracked=False)
PERPLEXITY = Perplexity("perplexity", "perplexity", "perplexity", bounds=(0, np.inf), lower_is_better=True)
METRICS = {metric.name: metric for metric in (ACCURACY, MACRO_F1, UNDER_ATTACK, PERPLEXITY)}


def is_imbalanced(counts: list[int]) -> bool:
    return max(counts) >= _IMBALANCED * min(counts)
