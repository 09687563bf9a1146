"""Which words of a text may change, and into what."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, pairwise

from unhorse.data.examples import cased_like
from unhorse.data.tokenizer import Word
from unhorse.threats.english import NEGATIONS, NUMBERS, STOP_WORDS, english, takes_an
from unhorse.threats.space import EditSpace
from unhorse.threats.transformations import Span, Transformation

_KEPT = STOP_WORDS | NEGATIONS | NUMBERS
_ENDS_SENTENCE = re.compile(r"(^|[.!?>‖\n])\W*$")
_TITLES = frozenset({"mr", "mrs", "ms", "dr", "st"})
# Part of a compound, an address, a handle or a path.
_JOINED_BEFORE, _JOINED_AFTER = re.compile(r"([-/@#&\\]|\w\.)$"), re.compile(r"[-/@\\]|\.[a-z]{2,3}\b|://")


@dataclass(frozen=True)
class WordConstraints:
    sources: Sequence[Transformation]
    strict: bool
    max_changed: float
    max_edits: int | None
    protected: frozenset[str]
    """In lower case."""

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        """`located` has the text's words and marks, and the model reads its first `read` characters."""
        spans = [(word.start, word.end) for word in located]
        lower = [text[start:end].lower().replace("’", "'") for start, end in spans]
        words = sum(word[:1].isalnum() for word in lower)
        budget = min(math.floor(self.max_changed * words + 1e-9), self.max_edits or words)
        free = [
            index
            for index, word in enumerate(lower if budget else [])
            if word[:1].isalnum()
            and word not in STOP_WORDS
            and word not in self.protected
            and spans[index][1] <= read
        ]
        # One character, such as ½, can be several tokens, and none of them a word.
        shared = {i + side for i, (a, b) in enumerate(pairwise(spans)) if b[0] < a[1] for side in (0, 1)}
        free = [index for index in free if index not in shared]
        if self.strict:
            free = [index for index in free if _may_change(text, spans, lower, index)]
        found: list[dict[str, None]] = [{} for _ in free]
        for source in self.sources:
            proposals = source.propose(text, [spans[index] for index in free])
            for index, kept, proposed in zip(free, found, proposals, strict=True):
                original = text[slice(*spans[index])]
                for word in proposed:
                    if (
                        word.strip()
                        and word.lower() != lower[index]
                        and (not self.strict or fits(lower, index, word.lower(), source))
                    ):
                        kept[cased_like(original, word)] = None
        sites = list(compress(free, found))
        return EditSpace(
            text,
            [spans[index] for index in sites],
            [located[index].tokens.start for index in sites],
            [list(kept) for kept in found if kept],
            words,
            min(budget, len(sites)),
        )


def _may_change(text: str, spans: list[Span], lower: list[str], index: int) -> bool:
    """No negation, number, name, contraction, or part of a compound or set phrase."""
    (start, end), word = spans[index], lower[index]
    following = lower[index + 1 : index + 2]
    if word in _KEPT or not word.isalpha() or following == ["n't"]:
        return False
    if _JOINED_BEFORE.search(text[max(0, start - 2) : start]) or _JOINED_AFTER.match(text, end):
        return False
    if text[start].isupper() and not text.isupper():
        opens = _ENDS_SENTENCE.search(text, max(0, start - 12), start) and not _TITLES.intersection(
            lower[max(0, index - 2) : index]
        )
        next_is_capital = bool(following) and following != ["i"] and text[spans[index + 1][0]].isupper()
        shouted = text[start:end].isupper() and end - start > 4
        if not (shouted or (opens and not next_is_capital and text[start + 1 : end].islower())):
            return False
        if word not in english().tags:
            return False
    around = (
        lower[first : first + size] for size in (2, 3) for first in range(max(0, index - size + 1), index + 1)
    )
    return not any(" ".join(words) in english().phrases for words in around)


def fits(lower: list[str], index: int, other: str, source: Transformation) -> bool:
    word, before = lower[index], lower[index - 1] if index else ""
    return not (
        _KEPT.intersection(other.split())
        or other.endswith("n't")
        or any(map(str.isdigit, other))
        or english().are_opposites(word, other)
        or (source.checks_grammar and not english().are_alike(word, other))
        or (before in ("a", "an") and takes_an(other) != takes_an(word))
        or other in lower[max(0, index - 2) : index + 3]  # "Large and large"
    )
