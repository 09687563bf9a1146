"""Each threat applied to harmless texts, which tells a robust model from one that flags whatever is odd.

A harmful text counts as caught only if every version that the attacker tries is flagged. So a harmless text
counts as a false alarm on the same terms. Its versions spend the threat's whole budget, since a search for
the lightest edit that passes would leave a harmless text as it is.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from unhorse.audit.foreign.meter import OutOfBudget
from unhorse.audit.outcomes import Outcomes
from unhorse.audit.results import ThreatFigures
from unhorse.audit.rows import LabelledText, groups_among, sampled
from unhorse.audit.searches.runner import RECHECKS, clean_answers, located_by
from unhorse.files import read_versioned, write_atomically
from unhorse.results import Interval
from unhorse.settings.audit import ALL
from unhorse.stats.intervals import accuracy_interval
from unhorse.text.texts import Pair, apply_edits
from unhorse.text.threats.padding import NEUTRAL
from unhorse.text.threats.space import Candidate, Draft, EditSpace
from unhorse.text.threats.threat import Threat

VERSIONS = 16
USUAL_CEILING = 0.05
"""A model may flag this share of harmless texts, unless the user says otherwise."""
FEWEST_QUERIES = 16
"""Under a total of queries, each threat needs this many for harmless texts."""

_FORMAT = 1
_FEWEST_TEXTS, _MOST_TEXTS = 50, 500
_QUERIES_A_TEXT = 2  # Most harmless texts pass at the first try.
_TEXTS_AT_ONCE = 64
_MUCH_RECALL = 0.25

Flags = dict[LabelledText, list[bool]]
"""Whether the model flags each version of a text, up to the first that passes."""


@dataclass(frozen=True)
class Alarms:
    """What a model makes of harmless texts under one threat."""

    flags: Flags
    """A text that the threat cannot change is its own only version."""
    clean: float
    """The share that is flagged before any edit."""
    are_stand_ins: bool = False
    """Whether the texts are neutral sentences, since the data has no harmless rows."""

    @cached_property
    def share(self) -> Interval | None:
        """The share that is flagged in every version, or None if the model answered for none."""
        if not self.flags:
            return None
        flagged = np.array([list(map(all, self.flags.values()))], float)
        return accuracy_interval(flagged, groups_among(list(self.flags)))

    @cached_property
    def least(self) -> float:
        """The low end of that share. Each text from one template counts, as it does in a recall."""
        flagged = {row.text: all(own) for row, own in self.flags.items()}
        scores = np.array([list(flagged.values())], float)
        return accuracy_interval(scores, np.arange(len(flagged))).low if flagged else 0.0

    def shared(self, recall: float) -> float:
        """Return how much of a recall the threat's own false alarms account for."""
        return min(recall, max(0.0, self.least - max(self.clean, USUAL_CEILING)))

    def explain(self, recall: float) -> bool:
        """Say whether so many harmless texts are flagged that this recall shows no robustness."""
        return self.shared(recall) >= _MUCH_RECALL and 2 * self.least >= recall

    def added_to(self, figures: ThreatFigures) -> ThreatFigures:
        recall = figures.robust_accuracy or 0.0
        found: dict[str, object] = {
            "harmless_texts": len(self.flags),
            "shared_recall": self.shared(recall),
            "no_robustness": self.explain(recall),
        }
        if self.share and not self.are_stand_ins:
            found["false_alarms"] = self.share.mean
            found["false_alarms_interval"] = self.share
            found["false_alarms_at_random"] = np.mean([flags[0] for flags in self.flags.values()]).item()
        return figures.model_copy(update=found)


def alarms_under_threats(
    outcomes: Outcomes, *, seed: int = 0, queries: float = np.inf, work: Path | None = None
) -> dict[str, Alarms]:
    """Apply each threat, as it was fitted, to a sample of the harmless rows. Without a target there are none.

    The model is sent at most `queries` texts. `work` keeps its answers, for a later call to go on from.
    """
    if outcomes.goal.target is None:
        return {}
    trial = _Trial(outcomes, seed, queries)
    clean = trial.flagged_as_they_are()
    if not clean:
        return {}
    rows = sampled(list(clean), _sample_size(len(outcomes.rows)), seed)
    rows = [rows[at] for at in np.random.default_rng(seed).permutation(len(rows))]  # Any start is a sample.
    found: dict[str, Flags] = {}
    for number, threat in enumerate(outcomes.threats):
        path = work and work / f"alarms-{number}.json"
        share = trial.left / (len(outcomes.threats) - number)
        if threat.name == ALL:
            found[ALL] = trial.together(threat, list(found.values()), rows, share, path)
        else:
            found[threat.name] = trial.flags(threat, rows, share, path)
    overall = float(np.mean(list(clean.values())))
    return {
        name: Alarms(
            {row: own or [clean[row]] for row, own in flags.items()},
            max(overall, sum(map(clean.__getitem__, flags)) / max(1, len(flags))),
            are_stand_ins=not outcomes.harmless,
        )
        for name, flags in found.items()
    }


def queries_to_keep(total: int, rows: int, threats: int) -> int:
    """Return how many of a `total` of queries an audit of so many `rows` should leave for harmless texts."""
    wanted = _QUERIES_A_TEXT * _sample_size(rows) * threats
    return max(FEWEST_QUERIES * threats, min(wanted, total // 10))


def _sample_size(attacked: int) -> int:
    return min(_MOST_TEXTS, max(_FEWEST_TEXTS, 2 * attacked))


@dataclass
class _Trial:
    outcomes: Outcomes
    seed: int
    left: float
    """The queries that may still be sent."""

    @property
    def _cost(self) -> int:
        return RECHECKS if self.outcomes.victim.is_noisy else 1

    def flagged_as_they_are(self) -> dict[LabelledText, bool]:
        """Return the decision on each harmless row or, if there are none, on some neutral sentences."""
        harmless, goal = self.outcomes.harmless, self.outcomes.goal
        if harmless:
            flagged = goal.decisions(np.stack(list(harmless.values()))) != goal.target
            return dict(zip(harmless, flagged.tolist(), strict=True))
        if goal.target is None or isinstance(self.outcomes.rows[0].text, Pair):
            return {}
        neutral = [LabelledText(number, text, "", goal.target) for number, text in enumerate(NEUTRAL)]
        return self._ask({row: row.text for row in neutral[: int(min(len(neutral), self._affordable / 2))]})

    def flags(self, threat: Threat, rows: Sequence[LabelledText], queries: float, path: Path | None) -> Flags:
        """Try the rows in order while the `queries` last. Those that the model fails on are left out."""
        stored = read_versioned(path, _FORMAT)["flags"] if path and path.exists() else {}
        found: Flags = {row: stored[str(row.number)] for row in rows if str(row.number) in stored}
        waiting = [row for row in rows if row not in found]
        floor = self.left - queries if np.isfinite(queries) else -np.inf
        while waiting:
            size = int(min(_TEXTS_AT_ONCE, (self.left - floor) / self._cost / _QUERIES_A_TEXT))
            # A few texts with few versions each would overstate the false alarms.
            if size < (VERSIONS // _QUERIES_A_TEXT if found else 1):
                break
            found |= self._batch(threat, waiting[:size], floor)
            waiting = waiting[size:]
            if path:
                stored |= {str(row.number): own for row, own in found.items()}
                write_atomically(path, json.dumps({"format": _FORMAT, "flags": stored}))
        return found

    def together(
        self,
        threat: Threat,
        alone: Sequence[Flags],
        rows: Sequence[LabelledText],
        queries: float,
        path: Path | None,
    ) -> Flags:
        """As in the attack, a text that one threat lets pass is done. The rest meet all threats at once."""
        tried = [row for row in rows if all(row in flags for flags in alone)]
        found = {row: [flag for flags in alone for flag in flags[row]] for row in tried}
        flagged = [row for row in tried if all(found[row])]
        return found | {
            row: found[row] + own for row, own in self.flags(threat, flagged, queries, path).items()
        }

    @property
    def _affordable(self) -> float:
        return self.left / self._cost

    def _batch(self, threat: Threat, rows: Sequence[LabelledText], floor: float) -> Flags:
        """Ask about more versions of the texts that are still flagged, until the queries fall to `floor`."""
        found: Flags = {row: [] for row in rows}
        most = min(VERSIONS, self.outcomes.max_queries)
        versions = {row: islice(self._versions(threat, row), most) for row in rows}
        while texts := {row: text for row, own in versions.items() if (text := next(own, None))}:
            if len(texts) * self._cost > self.left - floor:
                break
            answers = self._ask(texts)
            for row in texts:
                if row in answers:
                    found[row].append(answers[row])
                elif not found[row]:
                    del found[row]
            versions = {row: versions[row] for row, is_flagged in answers.items() if is_flagged}
        return found

    def _ask(self, texts: Mapping[LabelledText, str]) -> dict[LabelledText, bool]:
        """Say whether the model flags the text that stands for each row, unless it fails on it."""
        goal = self.outcomes.goal
        rows = {replace(row, text=text): row for row, text in texts.items()}
        self.left -= len(rows) * self._cost
        with suppress(OutOfBudget):
            answers = clean_answers(self.outcomes.victim, list(rows))
            return {
                rows[one]: goal.decisions(own[None]).item() != goal.target for one, own in answers.items()
            }
        return {}

    def _versions(self, threat: Threat, row: LabelledText) -> Iterator[str]:
        """Yield different texts that the threat may make of the row, each with as many edits as it allows."""
        space = threat.limited_to(threat.typical).space(*located_by(self.outcomes.victim, row.text))
        seen = {row.text}
        for candidate in _at_random(space, np.random.default_rng([self.seed, row.number])):
            text = apply_edits(row.text, space.edits(_within_limits(threat, space, candidate)))
            if text not in seen:
                seen.add(text)
                yield text


def _at_random(space: EditSpace, random: np.random.Generator) -> Iterator[Candidate]:
    """Yield candidates that spend the whole budget, with their moves in a random order."""
    if space.budget == 1:  # Few versions can all be tried, as the search does.
        yield from ((move,) for move in random.permutation(space.swaps)[:VERSIONS].tolist())
        return
    for _ in range(VERSIONS if space.budget else 0):
        draft = Draft(space)
        sites = random.permutation(len(space.spans))
        for move in random.integers(space.starts[sites], space.starts[sites + 1]).tolist():
            if len(draft) == space.budget:
                break
            if not draft.displaced_by(move) and draft.affordable([move]):
                draft.add(move)
        yield tuple(random.permutation(draft.candidate).tolist())


def _within_limits(threat: Threat, space: EditSpace, candidate: Candidate) -> Candidate:
    """Drop half of the edits until the threat's limits on the whole text allow the rest."""
    while candidate and any(slacks(space.text, [space.render(candidate)])[0] < 0 for slacks in threat.limits):
        candidate = candidate[: len(candidate) // 2]
    return candidate
