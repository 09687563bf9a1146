"""A left-to-right beam search for the best text with a given number of words changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unhorse.explanations.predictors import NOTHING, Context, Predictor

KEEP = -1


@dataclass(frozen=True)
class Slot:
    """One word of the text, as the language model's tokens, and the tokens that may take its place."""

    own: list[int]
    others: Tensor
    gains: Tensor
    """What each of `others` adds to the score. Keeping the word adds nothing."""
    due: bool
    """As many words are changed as are due, though not only those."""


@dataclass(frozen=True)
class _Text:
    choices: tuple[int, ...]
    changed: int


@torch.no_grad()
def search(
    predictor: Predictor, slots: Sequence[Slot], weight: float, width: int = 4, slack: int = 2
) -> list[int]:
    """For each slot, `KEEP` or a place in its `others`: the best gains plus `weight` times log-probability.

    A text competes only with those that have changed as many words, of which `width` go on. Its count stays
    within `slack` of the number due so far, or else the first words would use up the changes.
    """
    context, texts, totals = predictor.start(), [_Text((), 0)], torch.zeros(1)
    goal, due, open_slots = sum(slot.due for slot in slots), 0, sum(len(slot.others) > 0 for slot in slots)
    for slot in slots:
        due, open_slots = due + slot.due, open_slots - (len(slot.others) > 0)
        ids = torch.cat([torch.tensor(slot.own[:1]), slot.others])
        scores = totals[:, None] + weight * context.scores(ids) + torch.cat([torch.zeros(1), slot.gains])
        counts = range(max(due - slack, goal - open_slots, 0), min(due + slack, goal) + 1)
        parents, options, texts = _best(texts, scores, counts, width, predictor.memory)
        totals, context = scores[parents, options], context.after(parents, ids[options])
        totals, context = _finish_word(slot.own[1:], options == 0, totals, context, weight)
    return list(
        texts[int((totals + weight * context.scores(torch.tensor([predictor.end]))[:, 0]).argmax())].choices
    )


def _best(
    texts: list[_Text], scores: Tensor, counts: range, width: int, memory: int
) -> tuple[Tensor, Tensor, list[_Text]]:
    """Of those that end alike only the best goes on, so that the beam does not fill with old variants."""
    changed = torch.tensor([text.changed for text in texts])[:, None] + (torch.arange(scores.shape[1]) > 0)
    parents, options, longer = [], [], []
    for count in counts:
        places = (changed == count).flatten().nonzero()[:, 0]
        ranked = scores.flatten()[places].topk(min(len(places), 2 * width * width)).indices
        endings: set[tuple[int, ...]] = set()
        for place in places[ranked].tolist():
            parent, option = divmod(place, scores.shape[1])
            choices = (*texts[parent].choices, option - 1)
            if choices[-memory:] not in endings:
                endings.add(choices[-memory:])
                parents.append(parent)
                options.append(option)
                longer.append(_Text(choices, count))
            if len(endings) == width:
                break
    return torch.tensor(parents), torch.tensor(options), longer


def _finish_word(
    rest: list[int], kept: Tensor, totals: Tensor, context: Context, weight: float
) -> tuple[Tensor, Context]:
    for token in rest if kept.any() else ():
        totals = totals + weight * kept * context.scores(torch.tensor([token]))[:, 0]
        context = context.after(torch.arange(len(kept)), torch.where(kept, token, NOTHING))
    return totals, context
