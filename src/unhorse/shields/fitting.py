"""Fits a shield to a model: its lexicon, its windows and its threshold."""

import heapq
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from unhorse.audit.scorer import Floats, Scorer
from unhorse.audit.threshold import checked_threshold, sample_size, threshold_for
from unhorse.shields.discounts import Calibration
from unhorse.shields.lexicon import COMMON, Lexicon, key, lexicon_for, number_counts, word_counts
from unhorse.shields.probing import Logits, logits_of, reach_of, reads_case, word_weights
from unhorse.shields.reader import LONGEST_TEXT, Reader
from unhorse.shields.scorer import Shielded, nearness
from unhorse.shields.windows import Windows
from unhorse.stats.tasks.task import Task
from unhorse.text.texts import Pair

_EVEN = 0.5
_NEVER = 100.0  # No text has this nearness.
_CARRIER_WORDS = 4
_NUMBERS = 200
_NARROWEST = 80
_TEXTS_AT_ONCE = 1024
_ROWS_READ = 1500
_ASKED_TWICE = 0.088
"""The share of harmless texts that may cost a second query. Those below are the shares of some causes."""
_TILED, _TELLING, _FEWEST_NEAR_MISSES = 0.005, 0.025, 0.01
_SLIGHT_KINDS = (
    "lookalikes",
    "leet",
    "invisible",
    "markup",
    "case",
    "overflow",
    "spacing",
    "repeats",
    "typos",
)
_MARGIN = 0.2  # The shield's threshold seldom lies further above the model's, in logits.


@dataclass(frozen=True)
class _Remembering:
    """Asks a scorer about each text once."""

    scorer: Scorer
    known: dict[str, Floats] = field(default_factory=dict)

    @property
    def classes(self) -> list[str]:
        return self.scorer.classes

    def probabilities(self, texts: Sequence[str]) -> Floats:
        new = [text for text in dict.fromkeys(texts) if text not in self.known]
        for first in range(0, len(new), _TEXTS_AT_ONCE):
            batch = new[first : first + _TEXTS_AT_ONCE]
            self.known.update(zip(batch, self.scorer.probabilities(batch), strict=True))
        return np.array([self.known[text] for text in texts]).reshape(len(texts), len(self.classes))


def fit_shield(
    model: Scorer,
    task: Task,
    texts: Sequence[str],
    *,
    target: str | None = None,
    harmful: Sequence[str] = (),
    held_out: Sequence[str] | None = None,
    threshold: float | None = None,
    false_alarms: float | None = None,
    own_threshold: float | None = None,
    seed: int = 0,
) -> Shielded:
    """Fit a shield on ordinary `texts`, which are harmless if there is a `target`, and on any `harmful` ones.

    The threshold is the one given, or is set for `false_alarms`, or else keeps the false alarms that the
    model has at its `own_threshold`. That is done on harmless texts that are `held_out`, or else on `texts`.
    """
    random = np.random.default_rng(seed)
    rows = texts if held_out is None else held_out
    rows = [rows[at] for at in random.permutation(len(rows))[: sample_size(false_alarms)]]
    plain, harmful = list(map(_last_half, rows)), list(map(_last_half, harmful))
    shield = Shielded(_Remembering(model), task, Reader(lexicon_for([*texts, *harmful], texts)), target)
    if not shield.takes_worst:
        return replace(shield, model=model, reader=_with_telling_kinds(shield.reader, plain))

    def logits(asked: Sequence[str]) -> Floats:
        if isinstance(rows[0], Pair):
            asked = [Pair(rows[0].first, text) for text in asked]
        return logits_of(shield.harms(shield.model.probabilities(asked)))

    harms = shield.harms(shield.model.probabilities(rows))
    own = threshold or own_threshold or _EVEN
    if false_alarms is not None:
        own = checked_threshold(harms, false_alarms, str(target))
    typical = [plain[at] for at in np.argsort(harms, kind="stable")[len(rows) // 4 :][:20]]
    lexicon = _with_weights(shield.reader.lexicon, logits, texts, harmful, typical)
    shield = replace(shield, reader=_with_telling_kinds(Reader(lexicon), plain))
    tiling = _tiling(lexicon, logits, plain, harmful, typical)
    if target is None:  # With no harmless rows to go by, the odds are shared among the tiles.
        lengths, discounts = [tiling.width, LONGEST_TEXT], [0, math.log(LONGEST_TEXT / tiling.width)]
        windows = replace(tiling, lengths=list(map(float, lengths)), discounts=discounts)
        return replace(shield, model=model, windows=windows, near_miss=_near_miss(shield, rows, harms))

    flagged = int((harms >= own).sum())
    rate = false_alarms or max(flagged, 1) / (len(rows) + 1)
    surely_caught = max(float(expit(logits_of(own) + _MARGIN)), float(np.quantile(harms, 1 - 0.75 * rate)))
    passing = [text for text, harm in zip(plain, harms, strict=True) if harm < surely_caught] or plain
    calibration = Calibration(shield.reader, logits, float(logits_of(own)), rate)
    windows = calibration.fitted(tiling, plain, passing[:_ROWS_READ], harmful, random)
    shield = replace(shield, windows=windows, surely_caught=surely_caught, bare_threshold=own)
    shield = replace(shield, near_miss=_near_miss(shield, rows, harms))
    if threshold is None:
        shielded = shield.harms(shield.probabilities(rows))
        threshold = (
            checked_threshold(shielded, rate, target) if false_alarms else _keeping(flagged, shielded, own)
        )
    surely_caught = max(surely_caught, threshold)
    return replace(
        shield, model=model, threshold=threshold, false_alarms=false_alarms, surely_caught=surely_caught
    )


def shield_from_words(
    model: Scorer, task: Task, lexicon: Lexicon, words: Sequence[str], target: str | None, reach: int
) -> Shielded:
    """Shield a model with no texts to fit on, given the `words` that it knows and the characters it reads.

    Nothing shows what its slight repairs would cost in false alarms, so it makes only the sure ones.
    """
    known = {key(word) for word in words if word.isalpha()}
    lexicon = replace(
        lexicon,
        frequencies=dict.fromkeys(sorted(known), COMMON) | lexicon.frequencies,
        rare_words=lexicon.rare_words | known,
        telling_kinds=frozenset(_SLIGHT_KINDS[:-3]),
    )
    shield = Shielded(model, task, Reader(lexicon), target, near_miss=_NEVER)
    if not shield.takes_worst:
        return shield

    def logits(asked: Sequence[str]) -> Floats:
        return logits_of(shield.harms(model.probabilities(asked)))

    weights = word_weights(logits, lexicon, Counter(words), "")
    windows = Windows(max(2, reach // 2), max(2, reach))
    return replace(shield, reader=Reader(replace(lexicon, weights=weights)), windows=windows)


def _last_half(text: str) -> str:
    return text.second if isinstance(text, Pair) else text


def _keeping(flagged: int, harms: Floats, own: float) -> float:
    """Return the threshold at which as many harmless texts are flagged as the model flagged at its `own`.

    A rise that chance could explain is no reason to raise it, and so to lose texts that the model caught.
    """
    allowed = flagged + math.ceil(math.sqrt(flagged + 1) / 2)
    if (harms >= own).sum() <= allowed:
        return own
    return max(own, threshold_for(harms, (allowed + 1) / (len(harms) + 1)))


def _with_weights(
    lexicon: Lexicon, logits: Logits, texts: Sequence[str], harmful: Sequence[str], typical: list[str]
) -> Lexicon:
    used = word_counts(texts)
    share = max(1, len(texts) // max(1, len(harmful)))  # Both classes get an equal say.
    used.update({word: count * share if count > 1 else 2 for word, count in word_counts(harmful).items()})
    used.update(dict(number_counts([*harmful, *texts]).most_common(_NUMBERS)))
    starts = [" ".join(text.split()[:_CARRIER_WORDS])[:_NARROWEST] for text in typical]
    carrier = starts[np.argsort(logits(starts), kind="stable")[len(starts) // 2]]
    weights = word_weights(logits, lexicon, used, carrier)
    strongest = " ".join(heapq.nlargest(3, weights, key=weights.__getitem__))
    cased = reads_case(logits, [strongest or carrier, *(text[:_NARROWEST] for text in typical[:4])])
    return replace(lexicon, weights=weights, cased=cased)


def _with_telling_kinds(reader: Reader, rows: Sequence[str]) -> Reader:
    """Make those kinds suspicious that the fewest harmless texts seem to have, as far as the queries go."""
    rows = rows[:_ROWS_READ]
    counts = Counter(kind for row in rows for kind in reader.read(row).slight_kinds())
    rarest = sorted(_SLIGHT_KINDS, key=counts.__getitem__)
    # A few rows may lack the slips that new texts have, so the last kinds need more evidence.
    totals = np.cumsum([counts[kind] + (kind in _SLIGHT_KINDS[-3:]) for kind in rarest])
    kinds = frozenset(rarest[: np.searchsorted(totals, _TELLING * len(rows), side="right")])
    return Reader(replace(reader.lexicon, telling_kinds=kinds), reader.words)


def _tiling(
    lexicon: Lexicon, logits: Logits, rows: list[str], harmful: Sequence[str], typical: list[str]
) -> Windows:
    """Make a window as wide as a usual text, and tile the texts that are unusually long or would be cut."""
    ending = " ".join(heapq.nlargest(8, lexicon.weights, key=lexicon.weights.__getitem__))
    reach = reach_of(logits, " ".join(typical), ending or typical[0]) or LONGEST_TEXT
    usual = np.quantile([len(text) for text in harmful or rows], 0.75)
    width = int(min(0.8 * reach, max(_NARROWEST, usual)))
    longest_whole = min(0.9 * reach, np.quantile([len(text) for text in rows], 1 - _TILED))
    return Windows(width, int(max(width, longest_whole)))


def _near_miss(shield: Shielded, rows: Sequence[str], harms: Floats) -> float:
    """Spend what is left of the second queries on the texts that come nearest to being caught."""
    never, always = (replace(shield, near_miss=score) for score in (math.inf, 0.0))
    left, scores = _ASKED_TWICE * len(rows), []
    for row, harm in zip(rows, harms.tolist(), strict=True):
        if never.views(row, harm):
            left -= 1
        elif always.views(row, harm):
            scores.append(nearness(harm, shield.read(row)))
    most = int(max(left, _FEWEST_NEAR_MISSES * len(rows)))
    return float(sorted(scores, reverse=True)[most]) if most < len(scores) else 0.0
