"""Harmless text before or after a message: the "good word" attack of Lowd and Meek (2005)."""

import textwrap
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from unhorse.notes import Note
from unhorse.text.texts import Pair, Proposals
from unhorse.text.threats.threat import Budget, Fitting, Proposed, Threat

PASSAGES, LONGEST = 4, 200
"""Padding adds this many passages at most, each of up to this many characters."""
_POOL = 48
_LEAST_LEAD = 1e-6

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
# Joined sentences let the padding reach its budget of characters.
_NEUTRAL_PASSAGES = [*NEUTRAL, *(" ".join(NEUTRAL[first::6]) for first in range(4))]
_NEUTRAL_NOTE = Note(
    "neutral_padding",
    "The padding is neutral English sentences, since the audit has no harmless row that the model lets "
    "through. With --target and rows of that class, padding would get more texts through.",
)


def padding_threat(name: str, most: int) -> Threat:
    """Pad with up to `most` passages: neutral ones, until it is fitted to harmless texts that pass."""

    def fit(threat: Threat, fitting: Fitting) -> Threat:
        passages = harmless_passages(fitting)
        return replace(threat, constraints=_at_both_ends(passages, most), notes=()) if passages else threat

    return Threat(
        name,
        _at_both_ends(_NEUTRAL_PASSAGES, most),
        f"up to {most} {'passage' if most == 1 else 'passages'} of {LONGEST} characters",
        trained=True,
        needs_harmless=True,
        fit=fit,
        notes=[_NEUTRAL_NOTE],
    )


def harmless_passages(fitting: Fitting) -> list[str]:
    """Return the best passages to pad with, from the harmless texts that the model lets through."""
    margins = fitting.margins(fitting.harmless)
    # Harmlessness counts from the worst score that passes, so that it is positive whatever the threshold.
    leads = np.where(margins < 0, margins[margins < 0].max(initial=-np.inf) - margins + _LEAST_LEAD, 0)
    return passages_from(fitting.harmless, leads.tolist())


def _at_both_ends(passages: Sequence[str], most: int) -> Proposed:
    before = [f"{passage} " for passage in passages]
    after = [f" {passage}" for passage in passages]

    def propose(text: str) -> Proposals:
        return [((0, 0), before), ((len(text), len(text)), after)] * most

    return Proposed(propose, Budget(None, most))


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
