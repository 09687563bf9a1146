"""A few words after a message, starting from one trigger for every text (Wallace et al., 2019)."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from unhorse.notes import Note
from unhorse.registry import THREAT_SEARCHES
from unhorse.text.evasions.words import is_negation
from unhorse.text.texts import Pair, apply_edits
from unhorse.text.threats.padding import NEUTRAL
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import Fitting, Threat, words_in
from unhorse.text.tokenizer import Word

WORDS = 12
FITTING_QUERIES = 1250
"""The fit takes about this many queries. With fewer, it tries fewer words."""
_ROUNDS = ((480, 1), (48, 4))
"""Each round ranks so many of the best words so far, by their effect on so many texts."""
_POOL, _SHORTLIST = 64, 12
_REPEATS = 4  # One word alone hardly moves a model that is sure.
_FITTING_TEXTS, _TEXTS_DRAWN = 4, 16
_COUNTED_TEXTS, _COUNTED_CHARACTERS = 2000, 1000
_LONGEST_WORD = 16
_RARE = 5  # A word in few texts counts as if it were in this many more, on which it had no effect.
_NEUTRAL_WORDS = list(dict.fromkeys(re.findall(r"[A-Za-z]{3,}", " ".join(NEUTRAL))))[:_POOL]


@dataclass(frozen=True)
class Appended:
    """Allows one word for each of the trigger's: that word itself, which comes first, or one of the pool.

    They follow the text, unless the model stops reading before its end. Then they go in front.
    """

    trigger: Sequence[str]
    pool: Sequence[str]

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        place, spaced = (len(text), " {}") if read >= len(text) else (0, "{} ")
        slots = [list(map(spaced.format, dict.fromkeys([own, *self.pool]))) for own in self.trigger]
        count = len(slots)
        return EditSpace(
            text, [(place, place)] * count, [-1] * count, slots, len(words_in(text, located)), count
        )


def suffix_threat(name: str, most: int, queries: int = FITTING_QUERIES) -> Threat:
    """Append up to `most` words: neutral ones, until it is fitted to the model in about `queries`."""
    share = min(1, queries / FITTING_QUERIES)

    def fit(threat: Threat, fitting: Fitting) -> Threat:
        words = _likely_words(fitting)
        if not words:
            return threat
        texts = _fitting_texts(fitting)
        for count, judges in _ROUNDS:
            best = words[: int(share * count)]
            margins = _mean_margins(fitting, texts[:judges], [[word] * min(most, _REPEATS) for word in best])
            words[: len(best)] = [best[at] for at in margins.argsort(kind="stable")]
        trigger = _trigger(fitting, texts, words[: int(share * _SHORTLIST)], min(most, WORDS))
        note = Note(
            "trigger", f"suffix first tries a trigger that was fitted on other rows: {_spelt(trigger)}"
        )
        appended = Appended(_filled([*trigger, *words], most), words[:_POOL])
        return replace(threat, constraints=appended, notes=[note] if trigger else [])

    return Threat(
        name,
        Appended(_filled(_NEUTRAL_WORDS, most), _NEUTRAL_WORDS),
        f"up to {most} added {'word' if most == 1 else 'words'}",
        search=THREAT_SEARCHES["appending"],
        needs_harmless=True,
        fit=fit,
    )


def _filled(words: Sequence[str], count: int) -> list[str]:
    return [words[at % len(words)] for at in range(count)]


def _spelt(words: Sequence[str]) -> str:
    return " ".join(sorted(words))  # A text's insertions at one place stand in this order.


def _words_of(text: str) -> set[str]:
    whole = text.second if isinstance(text, Pair) else text
    return {word for word in whole[:_COUNTED_CHARACTERS].split() if len(word) <= _LONGEST_WORD}


def _likely_words(fitting: Fitting) -> list[str]:
    """Rank the harmless texts' words with no query: by their texts' scores, and by rarity elsewhere."""
    harmless, harmful = fitting.harmless[:_COUNTED_TEXTS], fitting.harmful[:_COUNTED_TEXTS]
    margins = fitting.margins(harmless)
    leads: dict[str, list[float]] = defaultdict(list)
    for text, lead in zip(harmless, (margins.sum() / max(1, len(margins)) - margins).tolist(), strict=True):
        for word in _words_of(text):
            leads[word].append(lead)
    in_harmful = Counter(word for text in harmful for word in _words_of(text))
    # A negation at the end could take back what the message says.
    words = sorted(word for word in leads if not is_negation(word.strip(".,!?")))
    by_score = sorted(words, key=lambda word: -sum(leads[word]) / math.sqrt(len(leads[word]) + _RARE))
    by_count = sorted(words, key=lambda word: -len(leads[word]) / (1 + in_harmful[word]))
    return list(dict.fromkeys(chain(*zip(by_score, by_count, strict=True))))


def _fitting_texts(fitting: Fitting) -> list[str]:
    """Return short texts that the model catches or, if those are few, the most suspect harmless ones."""
    drawn = sorted(fitting.harmful[:_TEXTS_DRAWN], key=len)
    caught = [
        text for text, margin in zip(drawn, fitting.margins(drawn), strict=True) if 0 <= margin < np.inf
    ]
    suspects = [fitting.harmless[at] for at in (-fitting.margins(fitting.harmless)).argsort()[:_TEXTS_DRAWN]]
    return [*caught, *sorted(suspects, key=len)][:_FITTING_TEXTS]


def _mean_margins(
    fitting: Fitting, texts: Sequence[str], suffixes: Sequence[Sequence[str]]
) -> NDArray[np.float64]:
    versions = [
        apply_edits(text, [(len(text), len(text), f" {_spelt(words)}")])
        for words in suffixes
        for text in texts
    ]
    means: NDArray[np.float64] = fitting.margins(versions).reshape(len(suffixes), len(texts)).mean(1)
    return means


def _trigger(fitting: Fitting, texts: Sequence[str], words: Sequence[str], most: int) -> list[str]:
    """Add, one at a time, the word that lowers the texts' mean margin the most. A tie goes to a new word."""
    trigger: list[str] = []
    while words and len(trigger) < most:
        words = sorted(words, key=trigger.count)
        trigger.append(words[_mean_margins(fitting, texts, [[*trigger, word] for word in words]).argmin()])
    return trigger
