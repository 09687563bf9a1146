"""A threat is a named source of edits, with its budget. Here are the interface and ways to combine them."""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.transformations import Proposals, Span
from unhorse.text.texts import MARKUP, Pair
from unhorse.text.threats.space import EditSpace
from unhorse.text.tokenizer import Word

Half = Literal["first", "second"]


class Constraints(Protocol):
    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        """Return the edits allowed in the first `read` characters. `located` has all words and marks."""


@dataclass(frozen=True)
class Threat:
    name: str
    constraints: Constraints
    budget: str
    """How much may change, in words for a report."""
    search: str = "disguise"
    """The search that suits it, which `--attack auto` stands for."""
    pads: bool = False
    """Whether it adds the data's harmless rows, and so gains from knowing which worked on earlier texts."""
    last_resort: bool = False
    """Whether it holds all the threats before it, and so need only meet the texts that survived those."""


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
        words = (word for word in outside_markup(text, located) if word.end <= read and is_word(text, word))
        tokens = {(word.start, word.end): word.tokens.start for word in words}
        kept = [span for span in tokens if text[slice(*span)].lower().replace("’", "'") in self.protected]
        if isinstance(text, Pair):
            kept = sorted([*kept, (len(text.first), len(text) - len(text.second))])
        allowed: dict[Span, list[str]] = {}
        for (start, end), replacements in self.propose(text):
            earlier = bisect_left(kept, (end, end))  # So many of the kept spans start before this one ends.
            is_free = end <= read and not (earlier and start < kept[earlier - 1][1])
            if is_free and (forms := self.vocabulary.disguises_among(text[start:end], replacements)):
                allowed.setdefault((start, end), []).extend(forms)
        spans = sorted(allowed)
        budget = int(min(self.budget.edits(len(tokens)), len(spans)))
        places = [tokens.get(span, -1) for span in spans]
        return EditSpace(text, spans, places, [allowed[span] for span in spans], len(tokens), budget)


@dataclass(frozen=True)
class Together:
    """Allows the edits of several threats in one text, each within its own budget."""

    parts: Sequence[Constraints]

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        return EditSpace.union([part.space(text, located, read) for part in self.parts])


@dataclass(frozen=True)
class OneHalf:
    """Lets only one half of a pair change, as if that half were the whole text."""

    constraints: Constraints
    half: Half

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        assert isinstance(text, Pair)
        own, start = (text.first, 0) if self.half == "first" else (text.second, len(text) - len(text.second))
        words = [
            Word(word.start - start, word.end - start, word.tokens)
            for word in located
            if start <= word.start < start + len(own)
        ]
        space = self.constraints.space(own, words, min(read - start, len(own)))
        return replace(space, text=text, spans=[(first + start, last + start) for first, last in space.spans])


@dataclass(frozen=True)
class Recorded:
    """Allows exactly the edits that an earlier audit made to each text."""

    edits: Mapping[str, Sequence[tuple[int, int, str]]]

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        edits = self.edits.get(text, ())
        spans, replacements = [(start, end) for start, end, _ in edits], [[new] for _, _, new in edits]
        return EditSpace(text, spans, [-1] * len(edits), replacements, words_in(text, located), len(edits))


def outside_markup(text: str, located: list[Word]) -> list[Word]:
    """Leave out the tokens of tags and comments. A message needs those intact, so no attack edits them."""
    bounds = [place for tag in re.finditer(MARKUP, text) for place in tag.span()]
    return [word for word in located if bisect_right(bounds, word.start) % 2 == 0]


def is_word(text: str, token: Word) -> bool:
    return text[token.start].isalnum()


def words_in(text: str, located: list[Word]) -> int:
    return sum(is_word(text, token) for token in outside_markup(text, located))
