"""Attack many texts side by side. No search is trusted: each success is checked again from its final text."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, Literal

import numpy as np

from unhorse.audit.results import Attempt
from unhorse.audit.searches.bounded import Bounded
from unhorse.audit.searches.queries import (
    Floats,
    Goal,
    Oracle,
    OutOfQueriesError,
    Query,
    Querying,
    SearchMethod,
)
from unhorse.audit.searches.victim import Victim, VictimError
from unhorse.data.duplicates import groups_of
from unhorse.models.language.substitutes import SentenceConstraint
from unhorse.registry import SEARCHES
from unhorse.results import Edit, Prediction
from unhorse.stats.intervals import Groups
from unhorse.text.synonyms.constraints import LOOKAHEAD
from unhorse.text.synonyms.transformations import Span
from unhorse.text.texts import Pair, apply_edits, is_empty
from unhorse.text.threats.space import Candidate, EditSpace
from unhorse.text.threats.threat import Constraints
from unhorse.text.tokenizer import Word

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
    """The number of its class. Several labels or a number have none, and `label_name` says all."""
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
class Memory:
    """What the runners of one audit share, so that several threats do not ask the model the same again."""

    clean: dict[LabelledText, Floats] = field(default_factory=dict)
    located: dict[str, tuple[str, list[Word], int]] = field(default_factory=dict)
    saliency: dict[LabelledText, dict[Span, float]] = field(default_factory=dict)
    wins: Counter[str] = field(default_factory=Counter)

    def forget_texts(self) -> None:
        for memo in (self.clean, self.located, self.saliency):
            memo.clear()


@dataclass(frozen=True)
class Runner:
    victim: Victim
    classes: list[str]
    constraints: Constraints
    sentence_constraints: Sequence[SentenceConstraint]
    search: str | SearchMethod
    max_queries: int
    target: int | None
    seed: int
    spaces: dict[LabelledText, tuple[EditSpace, bool]] | None = None
    """A memo of each text's space, which runners may share if they differ only in their victims' weights."""
    threshold: float | None = None
    thorough: bool = False
    memory: Memory | None = None

    def attempts(
        self, rows: Sequence[LabelledText], report: Callable[[float], None] = lambda done: None
    ) -> list[Attempt]:
        """Return an attempt for each row. A text that the user's own model fails on is skipped."""
        try:
            return self._attempts(rows, report)
        except VictimError as error:
            if len(rows) > 1:
                return self.attempts(rows[: len(rows) // 2]) + self.attempts(rows[len(rows) // 2 :])
            return [skipped(rows[0], f"{Attempt.FAILED}{error}"[:200])]

    def _attempts(self, rows: Sequence[LabelledText], report: Callable[[float], None]) -> list[Attempt]:
        done = {row: skipped(row, Attempt.HARMLESS) for row in rows if row.label == self.target}
        done |= {row: skipped(row, "empty text") for row in rows if is_empty(row.text)}
        memory = self.memory or Memory()
        clean, left = memory.clean, [row for row in rows if row not in done]
        answers = _answers(self.victim, {row: row.text for row in left if row not in clean})
        clean |= {row: probabilities.mean(0) for row, probabilities in answers.items()}
        running = {row: self._attack(row, memory) for row in left}
        claims = self._run(running, lambda left: report(len(rows) - left))
        texts = {row: apply_edits(row.text, claim.edits) for row, claim in claims.items() if claim.edits}
        final = _answers(self.victim, texts)
        held = {row for row, probabilities in final.items() if self._holds(row, probabilities)}
        if len(held) < len(final) and self.victim.is_foreign and not self.victim.is_noisy:
            self.victim.is_noisy = True  # It has just given a search and the recheck different answers.
            clean.clear()
            return self._attempts(rows, report)
        for row, claim in claims.items():
            fooled = row in held
            text = texts[row] if fooled else None
            done[row] = Attempt(
                row=row.number,
                original=row.text,
                label=row.label_name,
                outcome="fooled" if fooled else claim.outcome,
                before=self._prediction(row, clean[row]),
                after=self._prediction(row, final[row].mean(0)) if fooled else None,
                adversarial=text,
                adversarial_pair=[text.first, text.second] if isinstance(text, Pair) else None,
                edits=[Edit(start=start, end=end, word=new) for start, end, new in claim.edits if fooled],
                words=claim.words,
                queries=claim.queries,
                truncated=claim.truncated,
                out_of_queries=not fooled and claim.outcome == "robust" and claim.queries >= self.max_queries,
            )
        return [done[row] for row in rows]

    def _attack(self, row: LabelledText, memory: Memory) -> Querying[_Claim]:
        goal, probabilities = self.goal(row), memory.clean[row][None]
        if not goal.is_right(goal.decisions(probabilities).item()):
            return _Claim("wrong")
        victim, spaces = self.victim, {} if self.spaces is None else self.spaces
        if row not in spaces:
            if row.text not in memory.located:
                memory.located[row.text] = located_by(victim, row.text)
            head, located, read = memory.located[row.text]
            spaces[row] = self.constraints.space(head, located, read), read < len(row.text)
        space, truncated = spaces[row]
        if not space.budget:
            return _Claim("unchangeable", space.words, truncated)
        search = SEARCHES[self.search] if isinstance(self.search, str) else self.search
        margin, limit = float(goal.margins(goal.logits(probabilities))[0]), self.max_queries
        random, spent = np.random.default_rng([self.seed, row.number]), 1
        for _ in range(1 + _RETRIES):
            oracle = Oracle(space, goal, margin, limit, random, victim.has_gradient, spent, victim.smooth)
            oracle.confirmations = _CONFIRMATIONS if victim.is_noisy else 0
            oracle.is_quick, oracle.thorough = victim.is_quick, self.thorough
            oracle.saliency, oracle.wins = memory.saliency.setdefault(row, {}), memory.wins
            try:
                candidate = yield from search(oracle)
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

    def _holds(self, row: LabelledText, answers: Floats) -> bool:
        """Return whether nearly all of the answers about an edited text meet the goal, as their mean must."""
        goal = self.goal(row)
        often = sum(map(goal.is_met, goal.decisions(answers).tolist())) >= len(answers) * MUST_HOLD / RECHECKS
        return often and goal.is_met(goal.decisions(answers.mean(0, keepdims=True)).item())

    def _prediction(self, row: LabelledText, probabilities: Floats) -> Prediction:
        return self.goal(row).prediction(probabilities, self.classes)

    def goal(self, row: LabelledText) -> Goal:
        if self.victim.problem.exclusive:
            return Goal(row.label, self.target, self.threshold)
        return Bounded.of(self.victim.problem, row.label_name, self.classes)


def clean_answers(victim: Victim, rows: Sequence[LabelledText]) -> dict[LabelledText, Floats]:
    """Return the probabilities of the unedited texts, without those that the user's own model fails on."""
    try:
        answers = _answers(victim, {row: row.text for row in rows if not is_empty(row.text)})
    except VictimError:
        middle = len(rows) // 2
        return clean_answers(victim, rows[:middle]) | clean_answers(victim, rows[middle:]) if middle else {}
    return {row: probabilities.mean(0) for row, probabilities in answers.items()}


def _answers(victim: Victim, texts: Mapping[LabelledText, str]) -> dict[LabelledText, Floats]:
    """Return each text's probabilities, with a row for each time that the model was asked."""
    if not texts:
        return {}
    answers = [victim.probabilities(list(texts.values())) for _ in range(RECHECKS if victim.is_noisy else 1)]
    return dict(zip(texts, np.stack(answers, axis=1), strict=True))


def located_by(victim: Victim, text: str) -> tuple[str, list[Word], int]:
    """Return the start of the text that matters, its words and marks, and how many characters may change."""
    head = victim.head(text, _LONGEST + LOOKAHEAD)
    located = victim.locate(head, _LONGEST + LOOKAHEAD)
    read = victim.reads(head)
    return head, located, min(read, located[_LONGEST].start) if len(located) > _LONGEST else read


def in_batches(rows: Sequence[LabelledText], victim: Victim) -> Iterator[Sequence[LabelledText]]:
    return (rows[first : first + victim.texts_at_once] for first in range(0, len(rows), victim.texts_at_once))


def skipped(row: LabelledText, reason: str) -> Attempt:
    return Attempt(row=row.number, original=row.text, label=row.label_name, outcome="skipped", reason=reason)


def _is_allowed(space: EditSpace, candidate: Candidate) -> bool:
    """Return whether the moves are all swaps, are within the budget, and do not overlap."""
    if not all(0 <= move < len(space.swaps) for move in candidate) or not space.within_budget(candidate):
        return False
    sites = sorted(space.sites[move] for move in candidate)
    return all(a != b and space.spans[a][1] <= space.spans[b][0] for a, b in pairwise(sites))
