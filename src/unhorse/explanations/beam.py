"""A left-to-right beam search for the best text with a given number of words changed."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unhorse.explanations.predictors import NOTHING, Predictor

KEEP = -1


@dataclass(frozen=True)
class Position:
    """One word of the text, as the language model's `tokens`, and the `candidates` that may replace it.

    Each candidate adds its entry in `gains` to the score, and keeping the word adds nothing. The search
    changes as many words as there are positions marked `due`, but it may choose other positions.
    """

    tokens: list[int]
    candidates: Tensor
    gains: Tensor
    due: bool


@dataclass(frozen=True)
class _Hypothesis:
    choices: tuple[int, ...]
    changed: int


@torch.no_grad()
def search(
    predictor: Predictor, positions: Sequence[Position], weight: float, width: int = 4, slack: int = 2
) -> list[int]:
    """Choose `KEEP` or a candidate's index at each position, maximising gains + `weight` × log-probability.

    A hypothesis competes only with those that have changed as many words, and `width` of them go on. Its
    count stays within `slack` of the number due so far, or else the first words would use up the changes.
    """
    context = predictor.start()
    beam = [_Hypothesis((), 0)]
    totals = torch.zeros(1)
    goal = sum(position.due for position in positions)
    due = 0
    remaining = sum(len(position.candidates) > 0 for position in positions)
    for position in positions:
        if position.due:
            due += 1
        if len(position.candidates):
            remaining -= 1
        ids = torch.cat([torch.tensor(position.tokens[:1]), position.candidates])
        scores = totals[:, None] + weight * context.scores(ids) + torch.cat([torch.zeros(1), position.gains])
        counts = range(max(due - slack, goal - remaining, 0), min(due + slack, goal) + 1)
        parents, options, beam = _best(beam, scores, counts, width, predictor.memory)
        totals = scores[parents, options]
        context = context.after(parents, ids[options])
        if (kept := options == 0).any():  # A word that stays may have further tokens.
            for token in position.tokens[1:]:
                totals = totals + weight * kept * context.scores(torch.tensor([token]))[:, 0]
                context = context.after(torch.arange(len(kept)), torch.where(kept, token, NOTHING))
    totals = totals + weight * context.scores(torch.tensor([predictor.end]))[:, 0]
    return list(beam[int(totals.argmax())].choices)


def _best(
    beam: list[_Hypothesis], scores: Tensor, counts: range, width: int, memory: int
) -> tuple[Tensor, Tensor, list[_Hypothesis]]:
    """Extend the beam. Of hypotheses that end alike only the best goes on, or old variants would fill it."""
    changed = torch.tensor([entry.changed for entry in beam])[:, None] + (torch.arange(scores.shape[1]) > 0)
    parents, options, extended = [], [], []
    for count in counts:
        places = (changed == count).flatten().nonzero()[:, 0]
        ranked = scores.flatten()[places].topk(min(len(places), 2 * width * width)).indices
        endings: set[tuple[int, ...]] = set()
        for place in places[ranked].tolist():
            parent, option = divmod(place, scores.shape[1])
            choices = (*beam[parent].choices, option - 1)
            if choices[-memory:] not in endings:
                endings.add(choices[-memory:])
                parents.append(parent)
                options.append(option)
                extended.append(_Hypothesis(choices, count))
            if len(endings) == width:
                break
    return torch.tensor(parents), torch.tensor(options), extended
