"""Attack many texts side by side. No search is trusted: each success is checked again from its final text."""

import re
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np
from rapidfuzz.distance import Levenshtein

from unhorse.audit.foreign.meter import OutOfBudget
from unhorse.audit.outcomes import Attempt
from unhorse.audit.results import Outcome
from unhorse.audit.rows import LabelledText
from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import Bounded, Goal
from unhorse.audit.searches.queries import Oracle, OutOfQueriesError, Query, Querying, SearchMethod
from unhorse.audit.searches.victim import Victim, VictimError
from unhorse.registry import SEARCHES
from unhorse.results import Edit
from unhorse.text.synonyms.constraints import LOOKAHEAD
from unhorse.text.texts import Pair, Span, apply_edits, is_empty
from unhorse.text.threats.space import Candidate, EditSpace
from unhorse.text.threats.threat import Threat
from unhorse.text.tokenizer import Word

Report = Callable[[float], None]
"""Takes the number of texts that are done."""

_RETRIES = 8  # A search runs again at most this often after a limit on the whole text rejects its success.
_LONGEST = 20_000  # Only this many tokens may change. With more, one pass over the swaps would take hours.
_LOGITS_AT_ONCE = 2**25
_LEANED_ON = 3
_SURE_SUCCESS = -0.5  # A screen's margin below this nearly always fools the real model too.
_WORD_OR_SPACE = re.compile(r"\s+|\S+")
_CONFIRMATIONS = 9  # A search must be surer of a noisy model than the recheck is, or it would stop too soon.
RECHECKS, MUST_HOLD = 20, 16
"""A noisy model is asked this often about a success, and must be fooled this often."""


@dataclass(frozen=True)
class _Claim:
    """What an attack on one text came to, before the recheck."""

    outcome: Outcome
    words: int = 0
    truncated: bool = False
    queries: int = 1
    edits: Sequence[tuple[int, int, str]] = ()


@dataclass(frozen=True)
class Attacker:
    """Attacks one model. It remembers what it learns of a batch, so that the next threat need not ask."""

    victim: Victim
    classes: list[str]
    target: int | None = None
    threshold: float | None = None
    seed: int = 0
    thorough: bool = False
    wins: Counter[str] = field(default_factory=Counter)
    """How many texts each inserted string has helped to get past the model."""
    leads: dict[int, set[Span]] = field(default_factory=dict)
    """By the row's number, the spans that the first threat changed to get it through."""
    _clean: dict[LabelledText, Floats] = field(default_factory=dict)
    _located: dict[str, tuple[str, list[Word], int]] = field(default_factory=dict)
    _saliency: dict[LabelledText, dict[Span, float]] = field(default_factory=lambda: defaultdict(dict))

    def batches(self, rows: Sequence[LabelledText]) -> Iterator[tuple[int, Sequence[LabelledText]]]:
        """Yield the place of each batch's first row, and its rows. The batch before is then forgotten."""
        for first in range(0, len(rows), self.victim.texts_at_once):
            for memo in (self._clean, self._located, self._saliency):
                memo.clear()
            yield first, rows[first : first + self.victim.texts_at_once]

    def afresh(self, wins: Counter[str]) -> "Attacker":
        """Return an attacker for another batch, which knows of these `wins` and nothing else."""
        return Attacker(
            self.victim, self.classes, self.target, self.threshold, self.seed, self.thorough, wins
        )

    def goal(self, row: LabelledText) -> Goal:
        if self.victim.task.exclusive:
            return Goal(row.label, self.target, self.threshold)
        return Bounded.of(self.victim.task, row.label_name, self.classes)

    def attempts(
        self,
        threat: Threat,
        rows: Sequence[LabelledText],
        max_queries: int,
        report: Report = lambda done: None,
    ) -> list[Attempt]:
        """Return an attempt for each row. A text that the user's own model fails on is skipped."""
        reasons = {row: "empty text" for row in rows if is_empty(row.text)}
        reasons |= {row: Attempt.HARMLESS for row in rows if row.label == self.target}
        left = [row for row in rows if row not in reasons]
        done: dict[LabelledText, Attempt] = {}
        try:
            with suppress(OutOfBudget):
                done = self._attempts(threat, left, max_queries, report) if max_queries else {}
        except VictimError as error:
            if middle := len(rows) // 2:
                halves = rows[:middle], rows[middle:]
                return [one for half in halves for one in self.attempts(threat, half, max_queries)]
            reasons[rows[0]] = f"{Attempt.FAILED}{error}"[:200]
        return [
            done.get(row) or Attempt.skipping(row, threat.name, reasons.get(row, Attempt.UNAFFORDABLE))
            for row in rows
        ]

    def _attempts(
        self,
        threat: Threat,
        rows: Sequence[LabelledText],
        max_queries: int,
        report: Report,
        *,
        sure_below: float = _SURE_SUCCESS,
    ) -> dict[LabelledText, Attempt]:
        answers = _answers(self.victim, {row: row.text for row in rows if row not in self._clean})
        self._clean.update((row, probabilities.mean(0)) for row, probabilities in answers.items())
        search = SEARCHES[threat.search] if isinstance(threat.search, str) else threat.search
        screens = hasattr(search, "screened") and self.victim.can_screen()
        attacks = {
            row: self._attack(threat, search, row, max_queries, sure_below if screens else None)
            for row in rows
        }
        claims = self._run(attacks, report)
        texts = {row: apply_edits(row.text, claim.edits) for row, claim in claims.items() if claim.edits}
        final = _answers(self.victim, texts)
        confirmed = {row for row, probabilities in final.items() if self._is_fooled(row, probabilities)}
        if len(confirmed) < len(final) and self.victim.is_foreign and not self.victim.is_noisy:
            self.victim.is_noisy = True  # It has just given a search and the recheck different answers.
            self._clean.clear()
            return self._attempts(threat, rows, max_queries, report)
        attempts = {}
        for row, claim in claims.items():
            goal = self.goal(row)
            text = texts[row] if row in confirmed else None
            outcome = "robust" if claim.edits and text is None else claim.outcome
            attempts[row] = Attempt(
                row=row.number,
                original=row.text,
                label=row.label_name,
                threat=threat.name,
                outcome=outcome,
                before=goal.prediction(self._clean[row], self.classes),
                after=None if text is None else goal.prediction(final[row].mean(0), self.classes),
                adversarial=text,
                adversarial_pair=[text.first, text.second] if isinstance(text, Pair) else None,
                edits=[] if text is None else list(_by_words(row.text, claim.edits)),
                words=claim.words,
                queries=claim.queries,
                truncated=claim.truncated,
                out_of_queries=outcome == "robust" and claim.queries >= max_queries,
                leans_on=self._leaned_on(row),
            )
        misled = [row for row in final if row not in confirmed]
        if misled and screens and sure_below > -np.inf:  # This time, the real model judges every success.
            attempts |= self._attempts(threat, misled, max_queries, lambda done: None, sure_below=-np.inf)
        return attempts

    def _attack(
        self,
        threat: Threat,
        search: SearchMethod,
        row: LabelledText,
        max_queries: int,
        sure_below: float | None,
    ) -> Querying[_Claim]:
        victim = self.victim
        goal = self.goal(row)
        probabilities = self._clean[row][None]
        if not goal.is_right(goal.decisions(probabilities).item()):
            return _Claim("wrong")
        if row.text not in self._located:
            self._located[row.text] = located_by(victim, row.text)
        head, located, read = self._located[row.text]
        space = threat.space(head, located, read)
        truncated = read < len(row.text)
        if not space.budget:
            return _Claim("unchangeable", space.words, truncated)
        margin = float(goal.margins(goal.logits(probabilities))[0])
        random = np.random.default_rng([self.seed, row.number])
        spent = 1
        for _ in range(1 + _RETRIES):
            oracle = Oracle(
                space,
                goal,
                margin,
                max_queries,
                random,
                victim.has_gradient,
                spent,
                smooth=victim.smooth,
                confirmations=_CONFIRMATIONS if victim.is_noisy else 0,
                is_quick=victim.is_quick,
                thorough=self.thorough,
                sure_below=sure_below,
                saliency=self._saliency[row],
                wins=self.wins,
                leads=self.leads.get(row.number, ()),
            )
            try:
                candidate = yield from search(oracle)
            except OutOfQueriesError:
                candidate = None
            spent = oracle.spent
            if not candidate or not space.allows(candidate):
                break
            if (culprit := _culprit(threat, space, candidate)) is None:
                return _Claim("fooled", space.words, truncated, spent, space.edits(candidate))
            space = space.without(culprit)
            if not space.budget:
                break
        return _Claim("robust", space.words, truncated, spent)

    def _run(
        self, running: Mapping[LabelledText, Querying[_Claim]], report: Report
    ) -> dict[LabelledText, _Claim]:
        """Advance all the attacks in step, and answer each round's queries in one batch, if it fits."""
        claims: dict[LabelledText, _Claim] = {}
        answers: dict[LabelledText, Any] = dict.fromkeys(running)
        pending: dict[LabelledText, list[Query]] = {}
        while answers:
            report(len(claims))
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

    def _is_fooled(self, row: LabelledText, answers: Floats) -> bool:
        """Return whether nearly all of the answers about an edited text meet the goal, as their mean must."""
        goal = self.goal(row)
        often = sum(map(goal.is_met, goal.decisions(answers).tolist())) >= len(answers) * MUST_HOLD / RECHECKS
        return often and goal.is_met(goal.decisions(answers.mean(0, keepdims=True)).item())

    def _leaned_on(self, row: LabelledText) -> list[str]:
        saliency = self._saliency[row]
        weightiest = sorted((span for span in saliency if saliency[span] < 0), key=saliency.__getitem__)
        words = (row.text[start:end].lower() for start, end in weightiest)
        return list(dict.fromkeys(filter(str.isalpha, words)))[:_LEANED_ON]


def clean_answers(victim: Victim, rows: Sequence[LabelledText]) -> dict[LabelledText, Floats]:
    """Return the probabilities of the unedited texts, without those that the user's own model fails on."""
    try:
        answers = _answers(victim, {row: row.text for row in rows if not is_empty(row.text)})
    except VictimError:
        middle = len(rows) // 2
        return clean_answers(victim, rows[:middle]) | clean_answers(victim, rows[middle:]) if middle else {}
    return {row: probabilities.mean(0) for row, probabilities in answers.items()}


def located_by(victim: Victim, text: str) -> tuple[str, list[Word], int]:
    """Return the start of the text that matters, its words and marks, and how many characters may change."""
    head = victim.head(text, _LONGEST + LOOKAHEAD)
    located = victim.locate(head, _LONGEST + LOOKAHEAD)
    read = victim.reads(head)
    return head, located, min(read, located[_LONGEST].start) if len(located) > _LONGEST else read


def _answers(victim: Victim, texts: Mapping[LabelledText, str]) -> dict[LabelledText, Floats]:
    """Return each text's probabilities, with a row for each time that the model was asked."""
    if not texts:
        return {}
    answers = [victim.probabilities(list(texts.values())) for _ in range(RECHECKS if victim.is_noisy else 1)]
    return dict(zip(texts, np.stack(answers, axis=1), strict=True))


def _culprit(threat: Threat, space: EditSpace, candidate: Candidate) -> int | None:
    """Return the swap that does the most harm on its own, if a limit on the whole text rejects it."""
    for slacks in threat.limits:
        if slacks(space.text, [space.render(candidate)])[0] < 0:
            return candidate[int(np.argmin(slacks(space.text, [space.render([move]) for move in candidate])))]
    return None


def _by_words(text: str, edits: Sequence[tuple[int, int, str]]) -> Iterator[Edit]:
    """Split the replacement of a long span, such as the user's own threat makes, into what really differs."""
    for start, end, replacement in edits:
        old, new = _WORD_OR_SPACE.findall(text[start:end]), _WORD_OR_SPACE.findall(replacement)
        if len(old) <= 3:
            yield Edit(start=start, end=end, word=replacement)
            continue
        starts = list(accumulate(map(len, old), initial=start))
        for one in Levenshtein.opcodes(old, new):
            if one.tag != "equal":
                word = "".join(new[one.dest_start : one.dest_end])
                yield Edit(start=starts[one.src_start], end=starts[one.src_end], word=word)
