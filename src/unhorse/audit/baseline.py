"""An audit against an earlier one: the same texts and settings, its examples again, and what has changed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.campaign import Attempts
from unhorse.audit.results import Attempt, Audit, AuditFigures, Change, Outcome
from unhorse.audit.scorecard import digest_of_row
from unhorse.audit.searches.runner import LabelledText, groups_among
from unhorse.errors import UnhorseError, option
from unhorse.migrations import contextual_budget
from unhorse.registry import THREATS
from unhorse.settings.audit import ALL
from unhorse.settings.resolving import overriding
from unhorse.stats.intervals import difference_interval
from unhorse.stats.verdict import verdict_of

Marks = NDArray[np.bool_]


@dataclass(frozen=True)
class Baseline:
    name: str
    audit: Audit
    limit: int | None = None
    """The size of a smaller sample of its texts, if the user asks for one."""

    @property
    def texts(self) -> int:
        """The number of texts that should be compared."""
        counts = self.audit.counts
        scored = counts.wrong + counts.fooled + counts.robust + counts.unchangeable
        if self.limit is None or self.limit >= scored + counts.skipped:
            return scored
        # The sample may also draw rows that were skipped then.
        drawn_from = len(self.audit.rows) or scored + counts.skipped
        return min(scored, self.limit * scored // drawn_from)

    @property
    def notes(self) -> list[str]:
        if self.audit.rows or not self.audit.counts.wrong:
            return []
        return [
            "The baseline does not record which texts its model got wrong, so they were taken to be those "
            "that do worst now. The difference is exact, but more texts may have changed than are listed."
        ]

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the settings that the user gave then, under those that are `given` now."""
        then = self.audit.settings
        names = self.audit.given or []
        own = [name for name in then.threat if name not in (*THREATS, ALL)]
        if own and "threat" not in given:  # A stored file must never choose code to run.
            raise UnhorseError(
                f"{option('baseline', self.name)} had a threat of your own, {own[0]!r}. To run that code "
                f"again, give each of its threats as `--threat`: {', '.join(then.threat)}."
            )
        stored = then.model_dump(include={*names, "threat"}) | contextual_budget(dict(then))
        settings = overriding(stored, given)
        if str(settings.get("target", then.target)) != str(then.target):
            raise UnhorseError(
                f"{option('baseline', self.name)} had another `--target`: {then.target}. The two cannot be "
                "compared."
            )
        return settings

    def among(self, rows: Sequence[LabelledText]) -> list[LabelledText]:
        """Return the rows that were audited then, wherever they stand in the data now."""
        if not self.audit.rows:
            return list(rows)
        wanted, kept = Counter(one.digest for one in self.audit.rows), []
        numbers = {one.row for one in self.audit.rows}
        for row in sorted(rows, key=lambda row: row.number not in numbers):
            if wanted[digest := digest_of_row(row)] > 0:
                wanted[digest] -= 1
                kept.append(row)
        return sorted(kept, key=lambda row: row.number)

    def check(
        self, rows: Sequence[LabelledText], harmless: Sequence[LabelledText], threats: Collection[str]
    ) -> None:
        given, cure = option("baseline", self.name), f"Give the file that it audited: {self.audit.data}."
        if not self._shared(threats):
            raise UnhorseError(
                f"{given} shares no threat with this audit. Leave `--threat` out, to use its own."
            )
        texts = {row.text for row in rows}
        missing = self.texts - len(rows)
        if self.audit.rows:
            is_lacking = missing > Change.MOST_MISSING * self.texts
        else:  # Only the very same sample can be paired with an audit that does not list its rows.
            missing = max(missing, sum(example.original not in texts for example in self.audit.examples))
            is_lacking = missing > 0
        if is_lacking:
            raise UnhorseError(
                f"The data lacks {missing:,} of the {self.texts:,} texts of {given}, or gives them other "
                f"labels. {cure}"
            )
        if self.audit.false_alarms is not None and not harmless:
            raise UnhorseError(
                f"The data has no rows of {self.audit.settings.target!r}, so its false alarms cannot be "
                f"compared with those of {given}. {cure}"
            )

    def change(
        self, rows: Sequence[LabelledText], attempts: Attempts, replayed: Sequence[Attempt], now: AuditFigures
    ) -> Change:
        shared = self._shared(attempts)
        holds = {name: np.array([one.survived for one in attempts[name]]) for name in shared}
        outcomes = self._outcomes(rows, attempts[shared[0]])
        tested = np.all([[one.outcome != "skipped" for one in attempts[name]] for name in shared], axis=0)
        tested &= np.not_equal(outcomes, "skipped")
        fooled = defaultdict(set)
        for example in self.audit.examples:
            fooled[example.threat].add(example.original)
            fooled[ALL].add(example.original)  # All threats together include each one alone.
        right_then = np.not_equal(outcomes, "wrong")
        held = {name: right_then & [row.text not in fooled[name] for row in rows] for name in shared}
        before, after = (np.all(list(side.values()), axis=0)[tested] for side in (held, holds))
        paired = [row for row, kept in zip(rows, tested, strict=True) if kept]
        groups = groups_among(paired)
        if len(set(groups.tolist())) < 2:
            raise UnhorseError(
                f"Fewer than two texts were attacked both now and in {option('baseline', self.name)}."
            )
        right_now = np.array([one.outcome != "wrong" for one in attempts[shared[0]]])
        gains = np.mean([right_now, *holds.values()], 0) - np.mean([right_then, *held.values()], 0)
        # Two equal seeds leave only the rows' part of the interval.
        difference, average = (
            difference_interval(np.tile(rows, (2, 1)), groups)
            for rows in (after.astype(float) - before, gains[tested])
        )
        verdicts = [verdict_of(difference), verdict_of(average)]
        alarms, earlier = now.false_alarms_interval, self.audit.false_alarms_interval
        return Change(
            audit=self.name,
            verdict="worse" if "worse" in verdicts else "better" if "better" in verdicts else "undecided",
            difference=difference,
            average=average,
            clean_then=float(right_then[tested].mean()),
            clean_now=float(right_now[tested].mean()),
            texts=len(paired),
            missing=max(0, self.texts - len(paired)),
            fixed=[paired[index].number for index in np.flatnonzero(after & ~before)],
            worse=[paired[index].number for index in np.flatnonzero(before & ~after)],
            then=_shares(held, before, tested),
            now=_shares(holds, after, tested),
            replayed=sum(one.outcome != "skipped" for one in replayed),
            still_fooling=sum(one.outcome in ("fooled", "wrong") for one in replayed),
            false_alarms_then=self.audit.false_alarms,
            more_false_alarms=bool(alarms and earlier and alarms.mean > earlier.high),
        )

    def _shared(self, threats: Collection[str]) -> list[str]:
        return [name for name in threats if name in self.audit.threats]

    def _outcomes(self, rows: Sequence[LabelledText], attempts: Sequence[Attempt]) -> list[Outcome]:
        """Return what became of each row then. Only being wrong or skipped matters here."""
        if self.audit.rows:
            known = {one.digest: one.outcome for one in self.audit.rows}
            return [known[digest_of_row(row)] for row in rows]
        fooled = {example.original for example in self.audit.examples}
        others = [one for one in attempts if one.original not in fooled and one.outcome != "skipped"]
        others.sort(key=lambda one: (one.outcome != "wrong", one.survived))
        wrong = {one.row for one in others[: self.audit.counts.wrong]}
        return ["wrong" if row.number in wrong else "robust" for row in rows]


def with_replayed(attempts: Attempts, replayed: Sequence[Attempt]) -> Attempts:
    """Count an old example that still fools the model as a success of its threat, if the search missed it."""
    hits = {(one.threat, one.row): one for one in replayed if one.outcome == "fooled"}
    hits = {(ALL, row): one for (name, row), one in hits.items() if name in attempts} | hits
    return {
        name: [one if one.outcome == "fooled" else hits.get((name, one.row), one) for one in own]
        for name, own in attempts.items()
    }


def _shares(held: Mapping[str, Marks], worst: Marks, tested: Marks) -> dict[str, float]:
    """Return the share of the tested texts that held under each threat. All together are the worst case."""
    return {name: float((worst if name == ALL else own[tested]).mean()) for name, own in held.items()}
