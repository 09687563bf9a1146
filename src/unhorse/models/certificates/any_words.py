"""An attack on a votes model that may use any words. It shows how much of the truth the proof leaves out."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding, one_hot, pad

from unhorse.audit.searches.goals import decisions_of
from unhorse.models.certificates.proofs import in_batches, needed_leads
from unhorse.models.networks import padded_batches
from unhorse.models.neural import NeuralClassifier
from unhorse.models.provable.tokenizers import GAP
from unhorse.models.provable.votes import (
    Ballot,
    Tally,
    copies,
    leads,
    nominees,
    weight_of,
    worth_of_places,
)
from unhorse.text.texts import Pair

_STRONGEST = 64  # Each edit brings in one of this many words, a new one each time.


def edits_survived(
    model: NeuralClassifier,
    texts: Sequence[str],
    labels: NDArray[np.int64],
    right: NDArray[np.bool_],
    most: int,
    advance: Callable[[int], None],
) -> NDArray[np.int64]:
    """Return through how many of the attack's edits each text stays right, or -1 if it is not `right`."""
    survived = np.full(len(texts), -1)
    for rows in in_batches(np.flatnonzero(right).tolist(), advance):
        examples = attack_with_any_words(model, [texts[row] for row in rows], labels[rows], most)
        survived[rows] = [example[0] - 1 if example else most for example in examples]
    return survived


def attack_with_any_words(
    model: NeuralClassifier, texts: Sequence[str], labels: NDArray[np.int64], most: int
) -> list[tuple[int, str] | None]:
    """Return the number of edits and the text that fools the model, wherever up to `most` edits found one.

    The texts must be ones that the model gets right. Each example has been given to the model as a string.
    """
    proposed = _proposals(model, texts, labels, most)
    found: list[tuple[int, str] | None] = [None] * len(texts)
    edited = [_apply_edits(model, texts[row], edits) for row, edits in proposed.items()]
    decisions = decisions_of(model, model.probabilities(edited))
    for (row, edits), text, decision in zip(proposed.items(), edited, decisions, strict=True):
        if decision != labels[row]:
            found[row] = len(edits), text
    return found


@torch.no_grad()
def _proposals(
    model: NeuralClassifier, texts: Sequence[str], labels: NDArray[np.int64], most: int
) -> dict[int, list[tuple[int, int]]]:
    """Put the worst word in the most valuable place, again and again. An edit is a place and a word's id."""
    network = model.network
    tally: Any = network.table
    needed = needed_leads(model, tally.unit).to(network.device)
    strongest = cache(partial(_strongest_words, tally))
    proposed: dict[int, list[tuple[int, int]]] = {}
    for rows, ids in padded_batches(model.encode(texts), network):
        # The added places lie after the text, and an edit there appends a word.
        words = pad(nominees(ids)[0], (0, most))
        own = torch.from_numpy(labels[rows]).to(ids.device)
        steps = words.new_zeros((len(rows), 0, 2))
        for step in range(most + 1):
            ballot = tally.ballot(words)
            spare = leads(tally.scores(ballot)[:, None], own)[:, 0] - needed[own]
            lead, rivals = spare.masked_fill(one_hot(own, network.classes).bool(), 2**60).min(1)
            # A tie goes to the earlier class.
            is_open = (lead > 0) | ((lead == 0) & (own < rivals)) | (step == 0)
            done = (~is_open).cpu().numpy()
            proposed |= dict(zip(rows[done].tolist(), steps[~is_open].tolist(), strict=True))
            if step == most or done.all():
                break
            worth = _worth_against(tally, ballot, own, rivals).scatter(1, steps[:, :, 0], -(2**60))
            place = worth.argmax(1)
            options = torch.stack(list(map(strongest, own.tolist(), rivals.tolist())))
            is_held = (options[:, :, None] == words[:, None]).any(2)
            word = options.gather(1, is_held.long().argmin(1, keepdim=True))[:, 0]
            words = words.scatter(1, place[:, None], word[:, None])
            steps = torch.cat([steps, torch.stack([place, word], 1)[:, None]], 1)
            rows, words, own, steps = rows[~done], words[is_open], own[is_open], steps[is_open]
    return proposed


def _worth_against(tally: Tally, ballot: Ballot, labels: Tensor, rivals: Tensor) -> Tensor:
    """Return how much of each text's lead over its rival would go with the word at each place."""
    values = []
    for rows, votes in zip(ballot, (tally.words, tally.pairs), strict=True):
        count = copies(rows)
        value = leads(embedding(rows, votes), labels)
        against = value.gather(2, rivals[:, None, None].expand(-1, value.shape[1], 1))
        values.append(against * (weight_of(count) - weight_of(count - 1))[:, :, None])
    return worth_of_places(*values)[:, :, 0]


def _strongest_words(tally: Tally, label: int, rival: int) -> Tensor:
    """Return the ids of the words that do most for the rival, the strongest first."""
    gains = (tally.words[:, rival] - tally.words[:, label])[GAP + 1 :]
    return GAP + 1 + gains.topk(min(_STRONGEST, len(gains))).indices


def _apply_edits(model: NeuralClassifier, text: str, edits: Sequence[tuple[int, int]]) -> str:
    """Make the edits in the text. The network does not count a word that has no token."""
    tokenizer: Any = model.tokenizer
    words = text.split()
    read = [at for at, word in enumerate(words) if word.isalnum() or tokenizer.cut(word)]
    for place, number in sorted(edits):
        if place < len(read):
            words[read[place]] = tokenizer.words[number]
        else:
            words.append(tokenizer.words[number])
    if not isinstance(text, Pair):
        return " ".join(words)
    between = len(text.first.split())
    return Pair(" ".join(words[:between]), " ".join(words[between + 1 :]))
