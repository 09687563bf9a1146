"""A scorer behind a shield."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unhorse.audit.scorer import Floats, Scorer
from unhorse.audit.searches.goals import harm
from unhorse.shields.draft import SUSPICIOUS
from unhorse.shields.reader import Reader, Reading
from unhorse.shields.windows import Windows
from unhorse.stats.tasks.task import Task
from unhorse.text.texts import Pair, Text, as_texts

_LEAST = 1e-12
_GAIN = 0.7


class View(NamedTuple):
    """A text that the model is asked about, on behalf of the one that was written."""

    text: str
    discount: float | None = None
    """How much is taken from its logit if it is a window, and None if it is a whole reading."""


@dataclass(frozen=True)
class Shielded:
    """Scores what was written, what was meant and windows of that, and takes the worst.

    With no `target` there is no worst among classes, so it takes what was meant. Each of several labels keeps
    its own worst.
    """

    model: Scorer
    task: Task
    reader: Reader
    target: str | None = None
    windows: Windows | None = None
    threshold: float | None = None
    false_alarms: float | None = None
    bare_threshold: float | None = None
    """The threshold at which the model alone has those false alarms."""
    near_miss: float = 0.0
    """A text of this `nearness` is asked about again with even its slightest repairs."""
    surely_caught: float = 1.0
    """A text with this score needs neither that nor its peaks."""

    @property
    def classes(self) -> list[str]:
        return self.model.classes

    @property
    def takes_worst(self) -> bool:
        return self.target is not None or self.task.name == "multi-label"

    def read(self, text: str) -> Reading:
        """Return the text as it was understood, and each disguise with its span and kind."""
        return self.reader.read(text)

    def probabilities(self, texts: Sequence[Text]) -> Floats:
        written = as_texts(texts, [])
        return self.deciding(written)[0] if written else np.zeros((0, len(self.classes)))

    def deciding(self, texts: list[str]) -> tuple[Floats, list[View]]:
        """Return each text's probabilities, and the view that gave them."""
        if not self.takes_worst:
            meant = [View(self.meant(text)) for text in texts]
            return self.scores(meant), meant
        deciding = [View(text) for text in texts]
        worst = np.array(self.model.probabilities(texts), dtype=float)
        harms = self.harms(worst).tolist()
        views = [(row, view) for row, text in enumerate(texts) for view in self.views(text, harms[row])]
        if not views:
            return worst, deciding
        outputs = self.scores([view for _, view in views])
        for (row, view), output, harm_of_view in zip(
            views, outputs, self.harms(outputs).tolist(), strict=True
        ):
            if self.target is None:
                worst[row] = np.maximum(worst[row], output)
            elif harm_of_view > harms[row]:
                worst[row] = output
            if harm_of_view > harms[row]:
                harms[row], deciding[row] = harm_of_view, view
        return worst, deciding

    def harms(self, outputs: Floats) -> Floats:
        """Return each row's probability of not being the target or, with none, its highest."""
        return outputs.max(1) if self.target is None else harm(outputs, self.classes.index(self.target))

    def meant(self, text: str) -> str:
        if isinstance(text, Pair):
            return Pair(self.meant(text.first), self.meant(text.second))
        reading = self.read(text)
        return reading.text if reading.is_suspicious and reading.text.strip() else text

    def views(self, text: str, score: float) -> list[View]:
        """Return what else the model is asked about, once it has given the text as written this score."""
        if isinstance(text, Pair):
            return list(self._views_of_pair(text, score))
        views = []
        reading = self.reader.read(text)
        is_passing = score < self.surely_caught
        for passage in reading.passages() if reading.hidden else (reading,):
            if passage.is_suspicious or (
                is_passing and passage.is_changed and nearness(score, passage) >= self.near_miss
            ):
                views.append(View(passage.boldest))
            if passage.is_suspicious and is_passing:
                views.append(View(passage.most_careful))
            if self.windows:
                views += map(View._make, self.windows.tiles(passage.visible))
            if self.windows and is_passing:
                views += map(View._make, self.windows.peaks(passage))
        return views and [view for view in dict.fromkeys(views) if view.text != text and view.text.strip()]

    def _views_of_pair(self, pair: Pair, score: float) -> Iterator[View]:
        """Pair each view of one half with the start of the other."""
        first, second = self.meant(pair.first), self.meant(pair.second)
        if first != pair.first and second != pair.second:
            yield View(Pair(first, second))
        width = self.windows.longest_whole if self.windows else None
        yield from (View(Pair(text, second[:width]), less) for text, less in self.views(pair.first, score))
        yield from (View(Pair(first[:width], text), less) for text, less in self.views(pair.second, score))

    def scores(self, views: Sequence[View]) -> Floats:
        """Return the model's probabilities for the views, after their discounts."""
        outputs = np.array(self.model.probabilities([view.text for view in views]), dtype=float)
        if rows := [row for row, view in enumerate(views) if view.discount]:
            factors = np.exp([[-(views[row].discount or 0)] for row in rows])
            outputs[rows] = self._discounted(outputs[rows].clip(_LEAST, 1 - _LEAST), factors)
        return outputs

    def _discounted(self, outputs: Floats, factors: Floats) -> Floats:
        """Multiply the odds of harm by the factors."""
        if self.target is None:
            return outputs * factors / (outputs * factors + 1 - outputs)
        odds = outputs * np.where(np.equal(self.classes, self.target), 1, factors)
        shares: Floats = odds / odds.sum(1, keepdims=True)
        return shares


def nearness(score: float, reading: Reading) -> float:
    """Rank the texts that seem slightly disguised. The more one does, the more its repairs may add."""
    return score / (1 - _GAIN * min(reading.suspicion, SUSPICIOUS))
