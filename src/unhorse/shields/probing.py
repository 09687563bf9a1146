"""Asks a model which words it leans on, whether it reads case, and how much of a text it reads."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import logit

from unhorse.audit.scorer import Floats
from unhorse.shields.lexicon import Lexicon, key, shape

Logits = Callable[[Sequence[str]], Floats]
"""Gives the logit of harm for each text."""

_SUREST = 1e-12
LOWEST = -30.0
"""This lies below every logit."""
_ASKED_ALONE = 3500
_ASKED_IN_GROUPS = 30_000
_GROUP = 10
_GROUPS_OPENED = 350
_STRONGEST = 10  # The word of this rank gets a weight of 1.
_LEAST_WEIGHT = 0.02
_LARGEST_WEIGHT = 1.5
_SAME = 1e-3  # Logits vary by less than this with their batch.
_SHORTEST_REACH, _LONGEST_REACH = 64, 2**15


def logits_of(harms: Floats | float) -> Floats:
    return np.asarray(logit(np.clip(harms, _SUREST, 1 - _SUREST)))


def word_weights(logits: Logits, lexicon: Lexicon, used: Counter[str], carrier: str) -> dict[str, float]:
    """Weigh each word by how far it moves the logit of a short `carrier` text.

    The words that the user's texts use most are asked about one by one. The others, and the commonest of the
    language, are asked about in groups, and one by one only if their group stands out.
    """
    own = [word for word, _ in used.most_common()]
    frequencies = lexicon.frequencies
    commonest = heapq.nlargest(_ASKED_IN_GROUPS, frequencies, key=frequencies.__getitem__)
    alone = own[:_ASKED_ALONE]
    asked = set(alone)
    rest = [word for word in dict.fromkeys([*own[: _ASKED_IN_GROUPS // 2], *commonest]) if word not in asked][
        :_ASKED_IN_GROUPS
    ]
    count = -(-len(rest) // _GROUP)
    groups = [rest[first::count] for first in range(count)]
    if groups:
        by_group = logits([f"{carrier} {' '.join(group)}" for group in groups])
        opened = np.argsort(-by_group, kind="stable")[:_GROUPS_OPENED]
        alone += [word for at in opened if by_group[at] > np.median(by_group) + _SAME for word in groups[at]]
    if not alone:
        return {}
    moves = logits([f"{carrier} {word}" for word in alone])
    moves -= np.median(moves) if len(alone) > 10 * _STRONGEST else logits([carrier])[0]
    strongest = np.sort(moves[moves > _SAME])[-_STRONGEST:]
    if not len(strongest):
        return {}
    weights = (moves / max(strongest[0], strongest[-1] / 2)).clip(-_LARGEST_WEIGHT, _LARGEST_WEIGHT).round(3)
    found = zip(alone, weights.tolist(), strict=True)
    return {shape(key(word)): weight for word, weight in found if abs(weight) >= _LEAST_WEIGHT}


def reads_case(logits: Logits, texts: Sequence[str]) -> bool:
    plain = [text.encode("ascii", "ignore").decode() or text for text in texts]
    small, capitals = np.split(logits([*map(str.lower, plain), *map(str.upper, plain)]), 2)
    return bool((abs(small - capitals) > 10 * _SAME).any())


def reach_of(logits: Logits, filler: str, ending: str) -> int | None:
    """Return about how many characters the model reads, or None if it seems to read all.

    It has stopped reading where the `ending` no longer moves its answer.
    """
    filler = f"{filler} " * (1 + _LONGEST_REACH // len(filler))

    def is_read(length: int) -> bool:
        start = filler[:length]
        without, with_ending = logits([start, f"{start} {ending}"])
        return bool(abs(with_ending - without) > _SAME / 100)

    read, unread = 0, _SHORTEST_REACH
    while is_read(unread):
        if unread >= _LONGEST_REACH:
            return None
        read, unread = unread, 2 * unread
    for _ in range(3):
        middle = (read + unread) // 2
        read, unread = (middle, unread) if is_read(middle) else (read, middle)
    return read if read >= _SHORTEST_REACH else None
