"""What the guarantee against padding costs: false alarms that rise with the length of a text."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.scorer import Classifier
from unhorse.audit.searches.goals import Goal
from unhorse.models.certificates.results import FalseAlarms
from unhorse.text.texts import Pair

_LENGTHS = 3
_JOINED = (2, 4, 8, 16, 32)
_JOINED_TEXTS, _JOINED_CHARACTERS = 300, 500_000


def false_alarms_by_length(
    model: Classifier, harmless: Sequence[str], alarms: NDArray[np.bool_], goal: Goal, seed: int
) -> Iterator[FalseAlarms]:
    """Yield the rates on the short, middling and long harmless rows, and then on several of them joined."""
    lengths = np.array([len(text) for text in harmless])
    random = np.random.default_rng(seed)
    for rows in np.array_split(np.argsort(lengths, kind="stable"), min(_LENGTHS, len(harmless))):
        yield FalseAlarms(
            joined=1, characters=int(np.median(lengths[rows])), texts=len(rows), rate=alarms[rows].mean()
        )
    for count in (count for count in _JOINED if count <= len(harmless)):
        affordable = int(np.clip(_JOINED_CHARACTERS / (count * lengths.mean()), 20, _JOINED_TEXTS))
        drawn = [random.choice(len(harmless), count, replace=False) for _ in range(affordable)]
        texts = [_joined([harmless[row] for row in rows]) for rows in drawn]
        rate = np.mean(goal.decisions(model.probabilities(texts)) != goal.target)
        yield FalseAlarms(joined=count, characters=int(median(map(len, texts))), texts=len(texts), rate=rate)


def _joined(texts: Sequence[Any]) -> str:
    if isinstance(texts[0], Pair):
        return Pair(" ".join(one.first for one in texts), " ".join(one.second for one in texts))
    return " ".join(texts)
