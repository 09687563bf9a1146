"""Run every threat on every text, batch by batch, within the queries that may be spent."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from rapidfuzz.distance import Levenshtein

from unhorse.audit.foreign.meter import OutOfBudget
from unhorse.audit.pacing import Pacing
from unhorse.audit.results import AdversarialExample, Attempt
from unhorse.audit.searches.queries import Oracle, Querying
from unhorse.audit.searches.runner import LabelledText, Memory, Runner, in_batches, skipped
from unhorse.errors import UnhorseError
from unhorse.files import read_versioned, write_atomically
from unhorse.results import Edit
from unhorse.text.threats.space import Candidate
from unhorse.text.threats.threat import Recorded, Threat

Attempts = dict[str, list[Attempt]]
"""Each threat's attempt on each row."""
Report = Callable[[float], None]
"""Takes the number of texts that are done."""

_FORMAT = 1
_FEW_FAILURES = 8  # Fewer may be bad texts. More, and most of a batch, mean that the model is down.
_PIONEERS = 8  # These first texts are attacked by themselves, so that the others gain from what they show.
_LEANED_ON = 3
_TOKEN = re.compile(r"\s+|\S+")


@dataclass(frozen=True)
class Campaign:
    runner: Runner
    """Its constraints and search give way to each threat's."""
    threats: Sequence[Threat]
    pacing: Pacing = field(default_factory=Pacing)
    work: Path | None = None
    """The folder that keeps each batch as soon as it is done."""
    _memory: Memory = field(default_factory=Memory, init=False)

    def attempts(self, rows: Sequence[LabelledText], report: Report = lambda done: None) -> Attempts:
        found: Attempts = {threat.name: [] for threat in self.threats}
        self.pacing.expect(sum(row.label != self.runner.target for row in rows) * len(self.threats))
        first, share = 0, 1 / len(self.threats)
        for batch in in_batches(rows, self.runner.victim):
            self._memory.forget_texts()
            for number, threat in enumerate(self.threats):
                name = f"{first}-{len(batch)}-{number}.json" if number else f"{first}-{len(batch)}.json"
                if (new := self._stored(name)) is not None:
                    self._learn(threat, new)
                else:
                    earlier = [own[first:] for own in found.values() if own[first:]]
                    progress = _within(report, first + len(batch) * number * share, share)
                    new = self._batch(threat, batch, earlier, progress, pioneers=not first)
                    self._store(name, new)
                found[threat.name] += new
            first += len(batch)
        return found

    def replayed(self, rows: Sequence[LabelledText], examples: Sequence[AdversarialExample]) -> list[Attempt]:
        """Put an earlier audit's examples to the model. Return an attempt for each of those in `rows`."""
        attempts = []
        for name in dict.fromkeys(example.threat for example in examples):
            edits = {
                example.original: [(edit.start, edit.end, edit.word) for edit in example.edits]
                for example in examples
                if example.threat == name
            }
            runner = replace(
                self.runner,
                constraints=Recorded(edits),
                search=_every_edit,
                sentence_constraints=(),
                memory=self._memory,
            )
            for batch in in_batches([row for row in rows if row.text in edits], runner.victim):
                attempts += [one.model_copy(update={"threat": name}) for one in _affordably(runner, batch)]
        return attempts

    def _stored(self, name: str) -> list[Attempt] | None:
        if self.work is None or not (self.work / name).exists():
            return None
        return [Attempt.model_validate(one) for one in read_versioned(self.work / name, _FORMAT)["attempts"]]

    def _store(self, name: str, attempts: Sequence[Attempt]) -> None:
        if self.work is not None:
            stored = {"format": _FORMAT, "attempts": [one.model_dump() for one in attempts]}
            write_atomically(self.work / name, json.dumps(stored))

    def _batch(
        self,
        threat: Threat,
        batch: Sequence[LabelledText],
        earlier: Sequence[Sequence[Attempt]],
        report: Report,
        *,
        pioneers: bool,
    ) -> list[Attempt]:
        """Attack a batch with one threat. `earlier` has the attempts of each threat before it."""
        done: dict[LabelledText, Attempt] = {}
        if threat.last_resort:
            fooled = ([one for one in own if one.outcome == "fooled"] for own in zip(*earlier, strict=True))
            done = {row: min(own, key=weight) for row, own in zip(batch, fooled, strict=True) if own}
            self._learn(threat, list(done.values()))
        left = [row for row in batch if row not in done]
        cut = _PIONEERS if pioneers and (threat.pads or self.pacing.dries_up) else 0
        runner = replace(
            self.runner, constraints=threat.constraints, search=threat.search, memory=self._memory
        )
        for group in filter(None, (left[:cut], left[cut:])):
            for limit, rows in self.pacing.limits(threat.name, group, runner).items():
                attempts = _affordably(replace(runner, max_queries=limit), rows, _within(report, len(done)))
                done |= {
                    row: self._described(row, one, threat) for row, one in zip(rows, attempts, strict=True)
                }
            self._learn(threat, [done[row] for row in group])
        failed = [one for one in done.values() if one.failed]
        if len(failed) >= _FEW_FAILURES and 2 * len(failed) > sum(
            one.outcome != "wrong" for one in done.values()
        ):
            under = f", under the threat {threat.name}," if len(self.threats) > 1 else ""
            raise UnhorseError(
                f"On {len(failed)} of {len(batch)} texts{under} {failed[0].reason}. Mend it, and run again "
                "to go on."
            )
        return [done[row] for row in batch]

    def _learn(self, threat: Threat, attempts: Sequence[Attempt]) -> None:
        own = [one for one in attempts if one.threat == threat.name]
        self.pacing.record(threat.name, own, sum(one.reason != Attempt.HARMLESS for one in attempts))
        self._memory.wins.update(
            edit.word.strip() for one in own for edit in one.edits if edit.start == edit.end
        )

    def _described(self, row: LabelledText, attempt: Attempt, threat: Threat) -> Attempt:
        saliency = self._memory.saliency.get(row, {})
        weightiest = sorted((span for span in saliency if saliency[span] < 0), key=saliency.__getitem__)
        words = (row.text[start:end].lower() for start, end in weightiest)
        leans_on = list(dict.fromkeys(filter(str.isalpha, words)))[:_LEANED_ON]
        edits = [small for edit in attempt.edits for small in _by_words(row.text, edit)]
        return attempt.model_copy(update={"threat": threat.name, "leans_on": leans_on, "edits": edits})


def characters_changed(example: Attempt | AdversarialExample) -> int:
    return sum(
        Levenshtein.distance(example.original[edit.start : edit.end], edit.word) for edit in example.edits
    )


def weight(attempt: Attempt) -> tuple[int, int, int]:
    """Order successes so that the one with the fewest edits comes first."""
    return len(attempt.edits), characters_changed(attempt), attempt.queries


def _within(report: Report, start: float, scale: float = 1) -> Report:
    return lambda done: report(start + scale * done)


def _affordably(
    runner: Runner, rows: Sequence[LabelledText], report: Report = lambda done: None
) -> list[Attempt]:
    try:
        if runner.max_queries > 0:
            return runner.attempts(rows, report)
    except OutOfBudget:
        pass
    return [
        skipped(row, Attempt.HARMLESS if row.label == runner.target else Attempt.UNAFFORDABLE) for row in rows
    ]


def _every_edit(oracle: Oracle) -> Querying[Candidate | None]:
    """Claim that all the edits fool the model, and leave it to the runner's recheck."""
    yield from ()
    return tuple(oracle.space.swaps.tolist())


def _by_words(text: str, edit: Edit) -> list[Edit]:
    """Split the replacement of a long span, such as the user's own threat makes, into what really differs."""
    old, new = _TOKEN.findall(text[edit.start : edit.end]), _TOKEN.findall(edit.word)
    if len(old) <= 3:
        return [edit]
    starts = [edit.start]
    for token in old:
        starts.append(starts[-1] + len(token))
    return [
        Edit(
            start=starts[one.src_start],
            end=starts[one.src_end],
            word="".join(new[one.dest_start : one.dest_end]),
        )
        for one in Levenshtein.opcodes(old, new)
        if one.tag != "equal"
    ]
