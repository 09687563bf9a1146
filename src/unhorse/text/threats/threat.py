"""A threat: the edits that an attacker may make, their budget, and the traits by which threats are chosen."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from unhorse.notes import Note
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.texts import MARKUP, Pair, Proposals, Span
from unhorse.text.threats.space import EditSpace
from unhorse.text.tokenizer import Word, blank_tokenizer

if TYPE_CHECKING:
    from unhorse.audit.searches.queries import SearchMethod

Limit = Callable[[str, Sequence[str]], list[float]]
"""A limit on the whole text. It says how far within it each version of an original is, or below zero."""


class Constraints(Protocol):
    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        """Return the edits allowed in the first `read` characters. `located` has all words and marks."""


@dataclass(frozen=True)
class Fitting:
    """What a threat may learn from: the model under attack, and texts that the audit does not attack."""

    margins: Callable[[Sequence[str]], NDArray[np.float64]]
    """How far each text is from passing as harmless. Below zero it passes. `harmless` ones cost no query.

    Where the model fails, as it may on a very long text, the margin is infinite.
    """
    harmless: Sequence[str]
    harmful: Sequence[str]


@dataclass(frozen=True)
class Threat:
    name: str
    constraints: Constraints
    budget: str = ""
    """How much may change, in words for a report."""
    search: "str | SearchMethod" = "disguise"
    """The search that suits it, which `--attack auto` stands for."""
    reader: Literal["person", "model"] = "person"
    """Who can still read the edited text. A language model also reads all that a person can."""
    trained: bool = False
    """Whether `harden` trains on it by default."""
    learnable: bool = True
    """Whether training on it can cure it. Otherwise the text must be decoded, or read whole, first."""
    family: str = "other"
    """`harden` holds the threats of one family out together, so that none stands in for another."""
    needs_harmless: bool = False
    """Whether it adds harmless texts, so that training on it needs a target."""
    swaps_words: bool = False
    """Whether `--substitutes` and `--preset` choose its edits."""
    quick: bool = False
    """Whether `compare` tries it in the brief check of its linear model."""
    fit: "Callable[[Threat, Fitting], Threat] | None" = None
    """Returns the threat as it is after learning from the model. An audit with a target calls it first."""
    combined: Constraints | None = None
    """The edits that it brings to a text that also takes other threats' edits. By default, all of them."""
    typical: Constraints | None = None
    """The edits that `at_random` draws from. By default, all of them."""
    fixed_half: Literal["first", "second"] | None = None
    """The half of each sentence pair that must stay."""
    limits: Sequence[Limit] = ()
    notes: Sequence[Note] = ()
    """What a reader of its figures should know."""

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        if self.fixed_half is None:
            return self.constraints.space(text, located, read)
        assert isinstance(text, Pair)
        first, second = half_spans(text)
        return space_within(
            self.constraints, second if self.fixed_half == "first" else first, text, located, read
        )

    def at_random(self, text: str, random: np.random.Generator) -> str:
        """Return the text with the whole budget spent on random edits, as if the model could not be asked."""
        space = self.limited_to(self.typical).space(text, blank_tokenizer().locate(text), len(text))
        sites = random.permutation(len(space.spans))[: space.budget]
        return space.render(space.combined(random.choice(space.swaps_at(site)) for site in sites))

    def limited_to(self, constraints: Constraints | None) -> "Threat":
        return self if constraints is None else replace(self, constraints=constraints)

    def cached(self) -> "Threat":
        """Return the same threat with a memory of each text's edits, for attacking several models."""
        return replace(self, constraints=_Cached(self.constraints))


@dataclass(frozen=True)
class Budget:
    share: float | None
    """The largest share of a text's words that may change, or None if only the number is limited."""
    most: int | None = None
    rounds_up: bool = True
    """Rounding up lets the shortest text take one edit."""

    def edits(self, words: int) -> float:
        if self.share is None:
            return self.most or math.inf
        exact = round(self.share * words, 9)
        return min(math.ceil(exact) if self.rounds_up else math.floor(exact), self.most or math.inf)

    def __str__(self) -> str:
        count = f"{self.most} edit" if self.most == 1 else f"{self.most} edits"
        if self.share is None:
            return "any number of edits" if self.most is None else f"up to {count}"
        words = "every word" if self.share == 1 else f"up to {self.share * 100:g}% of the words"
        return words if self.most is None else f"{words}, and at most {count}"


@dataclass(frozen=True)
class Proposed:
    """Allows whatever a function proposes, within a budget."""

    propose: Callable[[str], Proposals]
    budget: Budget
    protected: frozenset[str] = frozenset()
    """The words that no edit may change, in lower case."""
    vocabulary: Vocabulary = field(default_factory=Vocabulary)
    """The words that no edit may spell in another's place."""

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        words = (word for word in words_in(text, located) if word.end <= read)
        tokens = {(word.start, word.end): word.tokens.start for word in words}
        kept = [span for span in tokens if text[slice(*span)].lower().replace("’", "'") in self.protected]
        if isinstance(text, Pair):
            kept = sorted([*kept, (len(text.first), len(text) - len(text.second))])
        spans, replacements = [], []
        for (start, end), proposed in sorted(self.propose(text), key=lambda proposal: proposal[0]):
            earlier = bisect_left(kept, (end, end))  # So many of the kept spans start before this one ends.
            is_free = end <= read and not (earlier and start < kept[earlier - 1][1])
            if is_free and (forms := self.vocabulary.disguises_among(text[start:end], proposed)):
                spans.append((start, end))
                replacements.append(list(forms))
        budget = int(min(self.budget.edits(len(tokens)), len(spans)))
        return EditSpace(
            text, spans, [tokens.get(span, -1) for span in spans], replacements, len(tokens), budget
        )


NO_EDITS = Proposed(lambda text: (), Budget(None))


@dataclass(frozen=True)
class Versions:
    """Allows any one of a function's versions of a text, or of each half of a pair."""

    versions: Callable[[str], list[str]]
    protected: frozenset[str] = frozenset()
    """The words that a version must keep, in lower case."""

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        if isinstance(text, Pair):
            halves = [space_within(self, half, text, located, read) for half in half_spans(text)]
            return EditSpace.union(halves)
        words = words_in(text, located)
        spelt = (text[word.start : word.end] for word in words)
        kept = {word for word in spelt if word.lower().replace("’", "'") in self.protected}
        versions = [one for one in self.versions(text) if all(word in one for word in kept)]
        if not versions:
            return EditSpace(text, [], [], [], len(words), 0)
        return EditSpace(text, [(0, len(text))], [-1], [versions], len(words), 1)


@dataclass(frozen=True)
class Together:
    """Allows the edits of several threats in one text, each within its own budget."""

    parts: Sequence[Constraints]

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        parts = (part.limited_to(part.combined) if isinstance(part, Threat) else part for part in self.parts)
        return EditSpace.union([part.space(text, located, read) for part in parts])


@dataclass(frozen=True)
class _Cached:
    constraints: Constraints
    spaces: dict[object, EditSpace] = field(default_factory=dict)

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        key = (text, read, *(word.start for word in located))  # Models may differ in how they split a text.
        if key not in self.spaces:
            self.spaces[key] = self.constraints.space(text, located, read)
        return self.spaces[key]


def half_spans(pair: Pair) -> tuple[Span, Span]:
    return (0, len(pair.first)), (len(pair) - len(pair.second), len(pair))


def space_within(
    constraints: Constraints, span: Span, text: str, located: list[Word], read: int
) -> EditSpace:
    """Return the edits of one part of a text, as if that part were the whole."""
    start, end = span
    words = [
        Word(one.start - start, one.end - start, one.tokens) for one in located if start <= one.start < end
    ]
    space = constraints.space(text[start:end], words, min(read, end) - start)
    return replace(space, text=text, spans=[(first + start, last + start) for first, last in space.spans])


def outside_markup(text: str, located: list[Word]) -> list[Word]:
    """Leave out the tokens of tags and comments. A message needs those intact, so no attack edits them."""
    bounds = [place for tag in re.finditer(MARKUP, text) for place in tag.span()]
    return [word for word in located if bisect_right(bounds, word.start) % 2 == 0]


def words_in(text: str, located: list[Word]) -> list[Word]:
    """Return the tokens that are words, and not punctuation or markup."""
    return [word for word in outside_markup(text, located) if text[word.start].isalnum()]
