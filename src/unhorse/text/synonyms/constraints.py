"""Which of the proposed substitutes a text may take, and how many."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from unhorse.text.synonyms.english import NEGATIONS, NUMBERS, STOP_WORDS, english, in_contraction, takes_an
from unhorse.text.synonyms.transformations import Transformation
from unhorse.text.texts import Span, cased_like
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import Budget, outside_markup
from unhorse.text.tokenizer import Word

LOOKAHEAD = 8
"""The constraints need to see no more than this many tokens past the last one that may change."""

_KEPT = STOP_WORDS | NEGATIONS | NUMBERS
_ENDS_SENTENCE = re.compile(r"(^|[.!?>‖\n])\W*$")
_TITLES = frozenset({"mr", "mrs", "ms", "dr", "st"})
# These mark a word as part of an address, a handle or a path.
_JOINED_BEFORE = re.compile(r"([/@#&\\]|\w\.)$")
_JOINED_AFTER = re.compile(r"[/@\\]|\.[a-z]{2,3}\b|://")
_IN_ADDRESS_BEFORE = re.compile(r"([/@#]|www\.)[\w-]*-$")
_IN_ADDRESS_AFTER = re.compile(r"-[\w-]*([/@]|\.[a-z]{2,3}\b)")
_LONGEST_ADDRESS = 100


@dataclass(frozen=True)
class WordConstraints:
    transformations: Sequence[Transformation]
    strict: bool
    max_changed: float
    max_edits: int | None
    protected: frozenset[str]
    """The words that no edit may change, in lower case."""

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        """Return the edits allowed in the first `read` characters. `located` has all words and marks."""
        located = outside_markup(text, located)
        spans, lower = _spans_and_words(text, located)
        words = sum(word[:1].isalnum() for word in lower)
        if not (budget := Budget(self.max_changed, self.max_edits, rounds_up=False).edits(words)):
            return EditSpace(text, [], [], [], words, 0)
        whole = _whole_words(spans, lower)
        fixed = STOP_WORDS | self.protected
        respellable = replaceable = [
            span for span, i in whole.items() if span[1] <= read and lower[i] not in fixed
        ]
        if self.strict:
            respellable = [span for span in respellable if _may_respell(text, span, lower[whole[span]])]
            replaceable = [span for span in respellable if _may_replace(text, spans, lower, whole[span])]
        allowed: dict[Span, list[str]] = defaultdict(list)
        for source in self.transformations:
            for span, proposed in source.propose(text, respellable if source.respells else replaceable):
                if proposed:
                    swaps = self.substitutes(lower, whole[span], proposed, source)
                    allowed[span] += [cased_like(text[slice(*span)], word) for word in swaps]
        sites = sorted(span for span, kept in allowed.items() if kept)
        tokens = [located[whole[span]].tokens.start for span in sites]
        replacements = [list(dict.fromkeys(allowed[span])) for span in sites]
        return EditSpace(
            text, sites, tokens, replacements, words, int(min(budget, len(sites))), from_table=True
        )

    def substitutes(
        self, lower: list[str], index: int, proposed: Iterable[str], transformation: Transformation
    ) -> list[str]:
        """Return those of `proposed` that may replace the word at `index` of the lower-cased words."""
        others = [word for word in proposed if word.strip() and word.lower() != lower[index]]
        if not self.strict:
            return others
        return [word for word in others if _fits(lower, index, word.lower(), transformation.checks_grammar)]


def replaceable_places(text: str, located: list[Word], read: int) -> list[int]:
    """Return the places among `located` of the words that `strict` would let another word replace."""
    spans, lower = _spans_and_words(text, located)
    return [
        place
        for span, place in _whole_words(spans, lower).items()
        if span[1] <= read
        and _may_respell(text, span, lower[place])
        and _may_replace(text, spans, lower, place)
    ]


def is_kept_word(word: str) -> bool:
    """Say whether it is a stop word, a negation or a number, which no strict swap takes or gives."""
    return word in _KEPT


def _spans_and_words(text: str, located: list[Word]) -> tuple[list[Span], list[str]]:
    spans = [(word.start, word.end) for word in located]
    return spans, [text[start:end].lower().replace("’", "'") for start, end in spans]


def _whole_words(spans: list[Span], lower: list[str]) -> dict[Span, int]:
    # One character, such as ½, can be several tokens, and none of them a word.
    shared = {i + side for i, (a, b) in enumerate(pairwise(spans)) if b[0] < a[1] for side in (0, 1)}
    return {span: i for i, span in enumerate(spans) if lower[i][:1].isalnum() and i not in shared}


def _may_respell(text: str, span: Span, word: str) -> bool:
    """Return False for a negation, number or contraction, or part of an address or a handle."""
    start, end = span
    return not (
        word in _KEPT
        or not word.isalpha()
        or in_contraction(text, start, end)
        or _JOINED_BEFORE.search(text, max(0, start - 2), start)
        or _JOINED_AFTER.match(text, end)
        or _IN_ADDRESS_AFTER.match(text, end, end + _LONGEST_ADDRESS)
        or (
            text[start - 1] == "-"
            and _IN_ADDRESS_BEFORE.search(text, max(0, start - _LONGEST_ADDRESS), start)
        )
    )


def _may_replace(text: str, spans: list[Span], lower: list[str], index: int) -> bool:
    """Return False for a name, or part of a compound or set phrase, which another word would spoil."""
    (start, end) = spans[index]
    word = lower[index]
    following = lower[index + 1 : index + 2]
    if following == ["n't"] or "-" in (text[start - 1 : start], text[end : end + 1]):
        return False
    if text[start].isupper() and not text.isupper():
        after_title = _TITLES.intersection(lower[max(0, index - 2) : index])
        opens = _ENDS_SENTENCE.search(text, max(0, start - 12), start) and not after_title
        next_is_capital = bool(following) and following != ["i"] and text[spans[index + 1][0]].isupper()
        # A short noun in capitals is likely an acronym, unlike FREE or BAD.
        longest_acronym = 4 if english().tags.get(word, "NN").startswith("NN") else 2
        shouted = text[start:end].isupper() and end - start > longest_acronym
        if not (shouted or (opens and not next_is_capital and text[start + 1 : end].islower())):
            return False
        if word not in english().tags:
            return False
    around = (lower[i : i + size] for size in (2, 3) for i in range(max(0, index - size + 1), index + 1))
    return not any(" ".join(words) in english().phrases for words in around)


def _fits(lower: list[str], index: int, other: str, checks_grammar: bool) -> bool:
    """Return whether `other` is likely to keep the meaning and the grammar of the word at `index`."""
    if not may_stand_at(lower, index, other) or english().are_opposites(lower[index], other):
        return False
    return not checks_grammar or english().are_alike(lower[index], other)


def may_stand_at(lower: list[str], index: int, other: str) -> bool:
    """Return whether `other` may take the place at `index` of the lower-cased words, whatever it means."""
    before = lower[index - 1] if index else ""
    return not (
        _KEPT.intersection(other.split())
        or other.endswith("n't")
        or any(map(str.isdigit, other))
        or (before in ("a", "an") and takes_an(other) != takes_an(lower[index]))
        or other in lower[max(0, index - 2) : index + 3]  # This avoids "large and large".
    )
