"""Attack many texts side by side. No search is trusted: each success is checked again from its final text."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from unhorse.attacks.queries import Asking, Floats, Goal, Oracle, OutOfQueriesError, Query
from unhorse.attacks.searches import SEARCHES, shrink
from unhorse.attacks.victims import Victim, log_of
from unhorse.data.examples import Pair, is_empty
from unhorse.data.tokenizer import Tokenizer
from unhorse.results import Attempt, Prediction
from unhorse.threats.constraints import WordConstraints
from unhorse.threats.sentences import SentenceConstraint
from unhorse.threats.space import EditSpace, State

_RETRIES = 8  # Searches after a judge has turned a success down.
_LONGEST = 20_000  # Tokens that may change. Beyond them one pass over the candidates would take hours.


@dataclass(frozen=True)
class LabelledText:
    number: int
    text: str
    name: str
    """Its label as the data has it."""
    label: int


@dataclass(frozen=True)
class _Found:
    space: EditSpace
    state: State | None
    queries: int


@dataclass(frozen=True)
class Runner:
    victim: Victim
    classes: list[str]
    rules: WordConstraints
    judges: Sequence[SentenceConstraint]
    search: str
    max_queries: int
    target: int | None
    seed: int

    def attempts(
        self, rows: Sequence[LabelledText], report: Callable[[float], None] = lambda done: None
    ) -> list[Attempt]:
        """One for each row. A text that makes the model fail is found by halving, and skipped."""
        try:
            return self._attempts(rows, report)
        except Exception as error:
            if len(rows) > 1:
                return self.attempts(rows[: len(rows) // 2]) + self.attempts(rows[len(rows) // 2 :])
            reason = f"{Attempt.FAILED}{type(error).__name__}: {error}"[:200]
            return [self._attempt(rows[0], outcome="skipped", reason=reason)]

    def _attempts(self, rows: Sequence[LabelledText], report: Callable[[float], None]) -> list[Attempt]:
        done = {
            row: self._attempt(row, outcome="skipped", reason="empty text")
            for row in rows
            if is_empty(row.text)
        }
        aimless = [row for row in rows if row.label == self.target and row not in done]
        done |= {
            row: self._attempt(row, outcome="skipped", reason="already of the target class")
            for row in aimless
        }
        scored = [row for row in rows if row not in done]
        clean = dict(
            zip(
                scored, self.victim.probabilities([row.text for row in scored]) if scored else [], strict=True
            )
        )
        fields: dict[LabelledText, dict[str, Any]] = {}
        running: dict[LabelledText, Asking[_Found]] = {}
        words = Tokenizer.of([])
        for row, probabilities in clean.items():
            fields[row] = {"before": self._prediction(probabilities), "queries": 1}
            if probabilities.argmax() != row.label:
                done[row] = self._attempt(row, outcome="wrong", **fields[row])
                continue
            located = words.locate(row.text, 2**62)
            read = self.victim.reads(row.text, located)
            read = min(read, located[_LONGEST].start) if len(located) > _LONGEST else read
            space = self.rules.space(row.text, located, read)
            fields[row] |= {"words": space.words, "truncated": read < len(row.text)}
            if not space.budget:
                done[row] = self._attempt(row, outcome="unchangeable", **fields[row])
                continue
            goal = Goal(row.label, self.target)
            running[row] = self._hunt(space, goal, float(goal.margins(log_of(probabilities[None]))[0]), row)

        found = self._run(running, lambda left: report(len(rows) - left))
        texts = {row: one.space.render(one.state) for row, one in found.items() if one.state}
        final = dict(
            zip(texts, self.victim.probabilities(list(texts.values())) if texts else [], strict=True)
        )
        for row, one in found.items():
            fields[row] |= {"outcome": "robust", "queries": one.queries}
            if (
                one.state
                and _is_allowed(one.space, one.state)
                and Goal(row.label, self.target).is_met(int(final[row].argmax()))
            ):
                text = texts[row]
                fields[row] |= {
                    "outcome": "fooled",
                    "edits": one.space.edits(one.state),
                    "adversarial": text,
                    "adversarial_pair": [text.first, text.second] if isinstance(text, Pair) else None,
                    "after": self._prediction(final[row]),
                }
            done[row] = self._attempt(row, **fields[row])
        return [done[row] for row in rows]

    def _hunt(self, space: EditSpace, goal: Goal, margin: float, row: LabelledText) -> Asking[_Found]:
        random, spent = np.random.default_rng([self.seed, row.number]), 1
        for _ in range(1 + _RETRIES):
            ask = Oracle(
                space,
                goal,
                margin,
                self.max_queries,
                random,
                self.victim.has_gradient,
                spent,
                self.victim.smooth,
            )
            try:
                state = yield from SEARCHES[self.search](ask)
            except OutOfQueriesError:
                state = None
            if state and self.search == "auto":
                state = yield from shrink(ask, state)
            spent = ask.spent
            if not state or (culprit := self._culprit(space, state)) is None:
                return _Found(space, state, spent)
            space = space.without(culprit)
            if not space.budget:
                break
        return _Found(space, None, spent)

    def _culprit(self, space: EditSpace, state: State) -> int | None:
        """If a judge turns the text down, the edit that on its own does the most harm."""
        for judge in self.judges:
            if judge.slacks(space.text, [space.render(state)])[0] < 0:
                return state[
                    int(np.argmin(judge.slacks(space.text, [space.render([move]) for move in state])))
                ]
        return None

    def _run(
        self, running: dict[LabelledText, Asking[_Found]], report: Callable[[int], None]
    ) -> dict[LabelledText, _Found]:
        found: dict[LabelledText, _Found] = {}
        answers: dict[LabelledText, Any] = dict.fromkeys(running)
        while answers:
            report(len(answers))
            asked: dict[LabelledText, list[Query]] = {}
            for row, answer in answers.items():
                try:
                    asked[row] = running[row].send(answer)
                except StopIteration as stop:
                    found[row] = stop.value
            replies = iter(
                self.victim.answer([question for questions in asked.values() for question in questions])
            )
            answers = {row: [next(replies) for _ in questions] for row, questions in asked.items()}
        return found

    def _prediction(self, probabilities: Floats) -> Prediction:
        return Prediction(label=self.classes[probabilities.argmax()], probability=probabilities.max())

    def _attempt(self, row: LabelledText, **fields: Any) -> Attempt:
        return Attempt(row=row.number, original=row.text, label=row.name, **fields)


def in_batches(rows: Sequence[LabelledText], victim: Victim) -> Iterator[Sequence[LabelledText]]:
    return (rows[first : first + victim.texts_at_once] for first in range(0, len(rows), victim.texts_at_once))


def _is_allowed(space: EditSpace, state: State) -> bool:
    sites = {space.sites[move] for move in state}
    return len(sites) == len(state) <= space.budget and max(state) < len(space.swaps)
