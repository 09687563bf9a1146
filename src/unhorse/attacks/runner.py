"""Attack many texts side by side. No search is trusted: each success is checked again from its final text."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from unhorse.attacks.queries import Floats, Goal, Oracle, OutOfQueriesError, Query, Querying
from unhorse.attacks.victims import Victim, VictimError, log_of
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Pair, apply_edits, is_empty
from unhorse.data.tokenizer import blank_tokenizer
from unhorse.registry import SEARCHES
from unhorse.results import Attempt, Edit, Prediction
from unhorse.stats.intervals import Groups
from unhorse.threats.constraints import LOOKAHEAD, WordConstraints
from unhorse.threats.pretrained import SentenceConstraint
from unhorse.threats.space import Candidate, EditSpace

_RETRIES = 8  # A search runs again at most this often after a sentence constraint rejects its success.
_LONGEST = 20_000  # Only this many tokens may change. With more, one pass over the swaps would take hours.
_LOGITS_AT_ONCE = 2**25
_CONFIRMATIONS = 9  # A search must be surer of a noisy model than the recheck is, or it would stop too soon.
RECHECKS, MUST_HOLD = 20, 16
"""A noisy model is asked this often about a success, and must be fooled this often."""


@dataclass(frozen=True)
class LabelledText:
    number: int
    text: str
    label_name: str
    """The label as the data spells it."""
    label: int
    group: str = ""
    """Its cell in the group column."""


def groups_among(rows: Sequence[LabelledText]) -> Groups:
    return groups_of(
        [row.text for row in rows], [row.label_name for row in rows], [row.group for row in rows]
    )


@dataclass(frozen=True)
class _Claim:
    """What an attack on one text came to, before the recheck. Any `edits` are claimed to fool the model."""

    outcome: Literal["wrong", "unchangeable", "robust"]
    words: int = 0
    truncated: bool = False
    queries: int = 1
    edits: Sequence[tuple[int, int, str]] = ()


@dataclass(frozen=True)
class Runner:
    victim: Victim
    classes: list[str]
    constraints: WordConstraints
    sentence_constraints: Sequence[SentenceConstraint]
    search: str
    max_queries: int
    target: int | None
    seed: int
    spaces: dict[LabelledText, tuple[EditSpace, bool]] | None = None
    """A memo of each text's space, which runners may share if they differ only in their victims' weights."""

    def attempts(
        self, rows: Sequence[LabelledText], report: Callable[[float], None] = lambda done: None
    ) -> list[Attempt]:
        """Return an attempt for each row. A text that the user's own model fails on is skipped."""
        try:
            return self._attempts(rows, report)
        except VictimError as error:
            if len(rows) > 1:
                return self.attempts(rows[: len(rows) // 2]) + self.attempts(rows[len(rows) // 2 :])
            return [_skipped(rows[0], f"{Attempt.FAILED}{error}"[:200])]

    def _attempts(self, rows: Sequence[LabelledText], report: Callable[[float], None]) -> list[Attempt]:
        done = {row: _skipped(row, "already of the target class") for row in rows if row.label == self.target}
        done |= {row: _skipped(row, "empty text") for row in rows if is_empty(row.text)}
        answers = self._probabilities({row: row.text for row in rows if row not in done})
        clean = {row: probabilities.mean(0) for row, probabilities in answers.items()}
        running = {row: self._attack(row, probabilities) for row, probabilities in clean.items()}
        claims = self._run(running, lambda left: report(len(rows) - left))
        texts = {row: apply_edits(row.text, claim.edits) for row, claim in claims.items() if claim.edits}
        final = self._probabilities(texts)
        held = {row for row, probabilities in final.items() if self._holds(row, probabilities)}
        if len(held) < len(final) and self.victim.is_foreign and not self.victim.is_noisy:
            self.victim.is_noisy = True  # It has just given a search and the recheck different answers.
            return self._attempts(rows, report)
        for row, claim in claims.items():
            fooled = row in held
            text = texts[row] if fooled else None
            done[row] = Attempt(
                row=row.number,
                original=row.text,
                label=row.label_name,
                outcome="fooled" if fooled else claim.outcome,
                before=self._prediction(clean[row]),
                after=self._prediction(final[row].mean(0)) if fooled else None,
                adversarial=text,
                adversarial_pair=[text.first, text.second] if isinstance(text, Pair) else None,
                edits=[Edit(start=start, end=end, word=new) for start, end, new in claim.edits if fooled],
                words=claim.words,
                queries=claim.queries,
                truncated=claim.truncated,
            )
        return [done[row] for row in rows]

    def _attack(self, row: LabelledText, probabilities: Floats) -> Querying[_Claim]:
        if probabilities.argmax() != row.label:
            return _Claim("wrong")
        victim, spaces = self.victim, {} if self.spaces is None else self.spaces
        if row not in spaces:
            spaces[row] = self._space_of(row.text)
        space, truncated = spaces[row]
        if not space.budget:
            return _Claim("unchangeable", space.words, truncated)
        goal, limit = Goal(row.label, self.target), self.max_queries
        margin = float(goal.margins(log_of(probabilities[None]))[0])
        random, spent = np.random.default_rng([self.seed, row.number]), 1
        for _ in range(1 + _RETRIES):
            oracle = Oracle(space, goal, margin, limit, random, victim.has_gradient, spent, victim.smooth)
            oracle.confirmations = _CONFIRMATIONS if victim.is_noisy else 0
            try:
                candidate = yield from SEARCHES[self.search](oracle)
            except OutOfQueriesError:
                candidate = None
            spent = oracle.spent
            if not candidate or not _is_allowed(space, candidate):
                break
            if (culprit := self._culprit(space, candidate)) is None:
                return _Claim("robust", space.words, truncated, spent, space.edits(candidate))
            space = space.without(culprit)
            if not space.budget:
                break
        return _Claim("robust", space.words, truncated, spent)

    def _space_of(self, text: str) -> tuple[EditSpace, bool]:
        """Return the edits that the text may take, and whether part of it is out of their reach."""
        head = self.victim.head(text, _LONGEST + LOOKAHEAD)
        located = blank_tokenizer().locate(head, _LONGEST + LOOKAHEAD)
        read = self.victim.reads(head, located)
        read = min(read, located[_LONGEST].start) if len(located) > _LONGEST else read
        return self.constraints.space(head, located, read), read < len(text)

    def _culprit(self, space: EditSpace, candidate: Candidate) -> int | None:
        """Return the swap that does the most harm on its own, if a sentence constraint rejects the text."""
        for constraint in self.sentence_constraints:
            if constraint.slacks(space.text, [space.render(candidate)])[0] < 0:
                slacks = constraint.slacks(space.text, [space.render([move]) for move in candidate])
                return candidate[int(np.argmin(slacks))]
        return None

    def _run(
        self, running: Mapping[LabelledText, Querying[_Claim]], report: Callable[[int], None]
    ) -> dict[LabelledText, _Claim]:
        """Advance all the attacks in step, and answer each round's queries in one batch, if it fits."""
        claims: dict[LabelledText, _Claim] = {}
        answers: dict[LabelledText, Any] = dict.fromkeys(running)
        pending: dict[LabelledText, list[Query]] = {}
        while answers:
            report(len(running) - len(claims))
            for row, answer in answers.items():
                try:
                    pending[row] = running[row].send(answer)
                except StopIteration as stop:
                    claims[row] = stop.value
            sizes = accumulate(sum(len(query.moves) for query in queries) for queries in pending.values())
            fitting = max(1, bisect_right(list(sizes), _LOGITS_AT_ONCE // len(self.classes)))
            asked = {row: pending.pop(row) for row in list(pending)[:fitting]}
            replies = iter(self.victim.answer([query for queries in asked.values() for query in queries]))
            answers = {row: [next(replies) for _ in queries] for row, queries in asked.items()}
        return claims

    def _probabilities(self, texts: Mapping[LabelledText, str]) -> dict[LabelledText, Floats]:
        """Return each text's probabilities, with a row for each time that the model was asked."""
        if not texts:
            return {}
        times = RECHECKS if self.victim.is_noisy else 1
        answers = [self.victim.probabilities(list(texts.values())) for _ in range(times)]
        return dict(zip(texts, np.stack(answers, axis=1), strict=True))

    def _holds(self, row: LabelledText, answers: Floats) -> bool:
        """Return whether nearly all of the answers about an edited text meet the goal, as their mean must."""
        is_met = Goal(row.label, self.target).is_met
        often = sum(map(is_met, answers.argmax(1).tolist())) >= len(answers) * MUST_HOLD / RECHECKS
        return often and is_met(int(answers.mean(0).argmax()))

    def _prediction(self, probabilities: Floats) -> Prediction:
        return Prediction(label=self.classes[probabilities.argmax()], probability=probabilities.max())


def in_batches(rows: Sequence[LabelledText], victim: Victim) -> Iterator[Sequence[LabelledText]]:
    return (rows[first : first + victim.texts_at_once] for first in range(0, len(rows), victim.texts_at_once))


def _skipped(row: LabelledText, reason: str) -> Attempt:
    return Attempt(row=row.number, original=row.text, label=row.label_name, outcome="skipped", reason=reason)


def _is_allowed(space: EditSpace, candidate: Candidate) -> bool:
    """Return whether the moves are all swaps, are within the budget, and do not overlap."""
    if len(candidate) > space.budget or not all(0 <= move < len(space.swaps) for move in candidate):
        return False
    spans = sorted(space.spans[space.sites[move]] for move in candidate)
    return all(left != right and left[1] <= right[0] for left, right in pairwise(spans))
