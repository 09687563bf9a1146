"""Harmless text before or after a message: the "good word" attack of Lowd and Meek (2005)."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from unhorse.text.texts import Pair
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import words_in
from unhorse.text.tokenizer import Word

PASSAGES, LONGEST = 4, 200
"""Padding adds this many passages at most, each of up to this many characters."""
_POOL = 48

NEUTRAL = (
    "Sent from my phone.",
    "I am on the train now and will be home at about six.",
    "The meeting has moved to Thursday, in the same room.",
    "Did you get the note that I left on the kitchen table?",
    "My sister is coming over later, so I will write to you tomorrow.",
    "We went to the market in the morning and then had lunch.",
    "Let me know when you are back from work.",
    "The bus stops at the corner, across from the library.",
    "I was going to ask you about that yesterday.",
    "Ok, see you there.",
    "The document has twelve pages, and the table is on the last one.",
    "It rained in the afternoon, and the wind came from the west.",
    "He said that he would bring the keys when he comes.",
    "What time does the class start on Monday?",
    "Anyway, I have to go and pick up the kids.",
    "This message was written on a laptop, at a desk by the window.",
)
"""Sentences that say nothing about any label, for an audit that has no harmless rows to pad with."""


@dataclass(frozen=True)
class Padding:
    passages: Sequence[str]
    most: int = PASSAGES

    @cached_property
    def _sides(self) -> tuple[list[str], list[str]]:
        return [f"{passage} " for passage in self.passages], [f" {passage}" for passage in self.passages]

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        """Offer `most` sites at each end, or only at the start if the model does not read to the end."""
        ends = [(0, self._sides[0]), (len(text), self._sides[1])]
        sites = [((at, at), passages) for at, passages in ends if at <= read for _ in range(self.most)]
        spans, replacements = [span for span, _ in sites], [passages for _, passages in sites]
        words, budget = words_in(text, located), min(self.most, len(sites))
        return EditSpace(text, spans, [-1] * len(sites), replacements, words, budget)


def passage_of(text: str) -> str:
    """Return as much of the text's start as may be padded with."""
    whole = text.second if isinstance(text, Pair) else text
    if len(whole) <= LONGEST:
        return " ".join(whole.split())
    return textwrap.shorten(whole[: 2 * LONGEST], LONGEST, placeholder="")


def passages_from(texts: Sequence[str], harmlessness: Sequence[float]) -> list[str]:
    """Choose what to pad with from harmless texts, given how far below its threshold the model scores each.

    The most harmless take turns with those that are harmless and long, which dilute a mean the most.
    """
    cut = [passage_of(text) for text in texts]
    leads = np.array(harmlessness)
    weighty = leads * np.sqrt([len(passage) for passage in cut])
    order = chain.from_iterable(
        zip(*(np.argsort(-key, kind="stable") for key in (weighty, leads)), strict=True)
    )
    return list(dict.fromkeys(cut[index] for index in order if leads[index] > 0 and cut[index]))[:_POOL]
