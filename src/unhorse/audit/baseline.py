"""An audit against an earlier one: the same texts and settings, its examples again, and what has changed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unhorse.audit.outcomes import Attempt, Marks, Outcomes
from unhorse.audit.results import Audit, AuditFigures, Change
from unhorse.audit.rows import LabelledText, groups_among
from unhorse.audit.searches.queries import Oracle, Querying
from unhorse.audit.searches.runner import Attacker
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.migrations import contextual_budget
from unhorse.registry import THREATS
from unhorse.results import Edit
from unhorse.runtime.folder import stored_result
from unhorse.settings.audit import ALL
from unhorse.settings.resolving import overriding
from unhorse.settings.types import PathName
from unhorse.stats.metrics import ACCURACY
from unhorse.stats.verdict import contrast
from unhorse.text.threats.space import Candidate, EditSpace
from unhorse.text.threats.threat import Threat, words_in
from unhorse.text.tokenizer import Word

_PRECEDENCE = ("worse", "better", "undecided")  # Of two verdicts, the earlier here is given.


@dataclass(frozen=True)
class Baseline:
    name: str
    audit: Audit
    limit: int | None = None
    """The size of a smaller sample of its texts, if the user asks for one."""

    @property
    def _flag(self) -> str:
        return option("baseline", self.name)

    @property
    def _texts(self) -> int:
        """The number of texts that should be compared. A sample may also draw rows that were skipped then."""
        rows = self.audit.rows
        scored = sum(one.outcome != "skipped" for one in rows)
        return min(scored, (self.limit or len(rows)) * scored // len(rows))

    def settings(self, given: dict[str, Any]) -> dict[str, Any]:
        """Return the settings that the user gave then, under those that are `given` now."""
        then = self.audit.settings
        own = [name for name in then.threat if name not in (*THREATS, ALL)]
        if own and "threat" not in given:  # A stored file must never choose code to run.
            raise UnhorseError(
                f"{self._flag} had a threat of your own, {own[0]!r}. To run that code again, give each of "
                f"its threats as `--threat`: {', '.join(then.threat)}."
            )
        stored = then.model_dump(include={*(self.audit.given or ()), "threat"})
        settings = overriding(stored | contextual_budget(dict(then)), given)
        if str(settings.get("target", then.target)) != str(then.target):
            raise UnhorseError(
                f"{self._flag} had another `--target`: {then.target}. The two cannot be compared."
            )
        return settings

    def among(self, rows: Sequence[LabelledText]) -> list[LabelledText]:
        """Return the rows that were audited then, wherever they stand in the data now."""
        wanted = Counter(one.digest for one in self.audit.rows)
        numbers = {one.row for one in self.audit.rows}
        kept = []
        for row in sorted(rows, key=lambda row: row.number not in numbers):
            if wanted[digest := row.digest] > 0:
                wanted[digest] -= 1
                kept.append(row)
        return sorted(kept, key=lambda row: row.number)

    def check(
        self, rows: Sequence[LabelledText], harmless: Sequence[LabelledText], threats: Collection[str]
    ) -> None:
        """Refuse an audit that could not be compared with this one."""
        cure = f"Give the file that it audited: {self.audit.data}."
        if not self.audit.threats.keys() & threats:
            raise UnhorseError(
                f"{self._flag} shares no threat with this audit. Leave `--threat` out, to use its own."
            )
        if (missing := self._texts - len(rows)) > Change.MOST_MISSING * self._texts:
            raise UnhorseError(
                f"The data lacks {missing:,} of the {self._texts:,} texts of {self._flag}, or gives them "
                f"other labels. {cure}"
            )
        if self.audit.false_alarms is not None and not harmless:
            raise UnhorseError(
                f"The data has no rows of {self.audit.settings.target!r}, so its false alarms cannot be "
                f"compared with those of {self._flag}. {cure}"
            )

    def replay(self, attacker: Attacker, rows: Sequence[LabelledText]) -> list[Attempt]:
        """Put the earlier examples to the model. Return an attempt for each of those in `rows`."""
        by_threat: dict[str, dict[str, list[Edit]]] = defaultdict(dict)
        for example in self.audit.examples:
            by_threat[example.threat][example.original] = example.edits
        attempts = []
        for _, batch in attacker.batches(rows):
            for name, edits in by_threat.items():
                threat = Threat(name, _Recorded(edits), search=_every_edit)
                attempts += attacker.attempts(
                    threat, [row for row in batch if row.text in edits], max_queries=1
                )
        return attempts

    def change(self, outcomes: Outcomes, replayed: Sequence[Attempt], figures: AuditFigures) -> Change:
        """Compare the two audits on the threats that they share, and the texts that neither skipped."""
        names = list(outcomes.attempts)
        shared = [name for name in names if name in self.audit.threats]
        if ALL in shared and len(shared) < len(names):  # All together now holds threats that it did not then.
            shared.remove(ALL)
        places = [names.index(name) for name in shared]
        earlier = {one.digest: one.outcome for one in self.audit.rows}
        worst_then = np.array([earlier[row.digest] for row in outcomes.rows])
        paired = (outcomes.table[places] != "skipped").all(0) & (worst_then != "skipped")
        rows = [row for row, is_paired in zip(outcomes.rows, paired, strict=True) if is_paired]
        groups = groups_among(rows)
        if len(set(groups.tolist())) < 2:
            raise UnhorseError(f"Fewer than two texts were attacked both now and in {self._flag}.")
        # All threats together include each one alone.
        fooled = {(name, one.original) for one in self.audit.examples for name in (one.threat, ALL)}
        right_then = worst_then[paired] != "wrong"
        right_now = outcomes.right[places[0], paired]
        then = right_then & np.array([[(name, row.text) not in fooled for row in rows] for name in shared])
        now = outcomes.held[places][:, paired]
        before, after = then.all(0), now.all(0)
        worst = contrast({"then": before, "now": after}, ACCURACY, groups)["now"]
        # An audit that ran out of time did not try each threat on each text.
        put_off = {one.digest: one.put_off for one in self.audit.rows}
        tried = np.array([[name not in put_off[row.digest] for row in rows] for name in shared])
        counted = np.array([np.ones(len(rows), bool), *tried])
        means = {
            "then": np.mean([right_then, *then], 0, where=counted),
            "now": np.mean([right_now, *now], 0, where=counted),
        }
        average = contrast(means, ACCURACY, groups)["now"]
        alarms, alarms_then = figures.false_alarms_interval, self.audit.false_alarms_interval
        return Change(
            audit=self.name,
            verdict=min(worst.verdict, average.verdict, key=_PRECEDENCE.index),
            difference=worst.difference,
            average=average.difference,
            texts=len(rows),
            missing=max(0, self._texts - len(rows)),
            fixed=[rows[index].number for index in np.flatnonzero(after & ~before)],
            worse=[rows[index].number for index in np.flatnonzero(before & ~after)],
            then=_shares(shared, then, tried),
            now=_shares(shared, now, tried),
            clean_then=right_then.mean(),
            clean_now=right_now.mean(),
            replayed=sum(one.outcome != "skipped" for one in replayed),
            still_fooling=sum(one.outcome in ("fooled", "wrong") for one in replayed),
            false_alarms_then=self.audit.false_alarms,
            more_false_alarms=bool(alarms and alarms_then and alarms.mean > alarms_then.high),
            more_flagged={
                name: then.mean
                for name, then in self.audit.harmless_intervals.items()
                if figures.harmless.get(name, 0) > then.high
            },
        )


def open_baseline(name: str, out: PathName | None, limit: int | None) -> Baseline:
    path = user_path(name)
    flag = option("baseline", name)
    if out is not None and path.resolve() == user_path(out).resolve():
        raise UnhorseError(f"{flag} is also `--out`. Name a new folder for this audit.")
    if not (path / "examples.jsonl").exists() or (audit := stored_result(path, Audit)) is None:
        raise UnhorseError(f"{flag} holds no finished audit. Name the `--out` folder of an earlier attack.")
    if not audit.rows:
        raise UnhorseError(
            f"{flag} does not record its rows. Audit the earlier model again, with a new `--out`, and name "
            "that folder."
        )
    return Baseline(name, audit, limit)


def with_replayed(outcomes: Outcomes, replayed: Sequence[Attempt]) -> Outcomes:
    """Count an old example that still fools the model as a success of its threat, if the search missed it."""
    hits = {(one.threat, one.row): one for one in replayed if one.fooled}
    hits = {(ALL, row): one for (name, row), one in hits.items() if name in outcomes.attempts} | hits
    attempts = {
        name: [one if one.fooled else hits.get((name, one.row), one) for one in own]
        for name, own in outcomes.attempts.items()
    }
    return replace(outcomes, attempts=attempts)


@dataclass(frozen=True)
class _Recorded:
    """Allows exactly the edits that an earlier audit made to each text."""

    edits: Mapping[str, Sequence[Edit]]

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        edits = self.edits.get(text, ())
        spans, replacements = [(edit.start, edit.end) for edit in edits], [[edit.word] for edit in edits]
        return EditSpace(
            text, spans, [-1] * len(edits), replacements, len(words_in(text, located)), len(edits)
        )


def _every_edit(oracle: Oracle) -> Querying[Candidate | None]:
    """Claim that all the edits fool the model, and leave it to the recheck."""
    yield from ()
    return tuple(oracle.space.swaps.tolist())


def _shares(threats: Sequence[str], held: Marks, tried: Marks) -> dict[str, float]:
    """Return the share of the texts that held under each threat. All together are the worst case."""
    return {
        name: float((held.all(0) if name == ALL else own[its]).mean())
        for name, own, its in zip(threats, held, tried, strict=True)
        if its.any()
    }
