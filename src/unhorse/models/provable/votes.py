"""The votes model: a sum of bounded votes of words and of pairs of neighbours, with its own bound.

A word is what stands between whitespace. However many tokens it has, it stands for one: the known token with
the lowest id, which is the one that says most about the class. A word or pair counts in full once, by half a
second time, and no more after that.

The bound on how far K edits can lower the lead of one class over another has two parts.

- What they remove. An edit takes away at most one word and its two pairs. Counting is concave, so each copy
  of a repeated word is worth at most its equal share. The K places that are worth most bound the loss.
- What they add. Every new pair touches a new word, or lies where a word was deleted. So an edit adds at most
  the worst word with its worst pair on each side, or the worst pair alone.
"""

from typing import NamedTuple

import torch
from pydantic.dataclasses import dataclass
from torch import Tensor, nn
from torch.nn.functional import embedding, one_hot, pad

from unhorse.models.networks import Loss, MicroBatch
from unhorse.models.provable.exact import LEVELS, ExactNetwork, Index, logits_from, to_integers
from unhorse.models.provable.tokenizers import GAP
from unhorse.models.storage import SIZES, Size
from unhorse.models.tensors import before, real_or_first
from unhorse.runtime.devices import integer_device
from unhorse.text.batches import PAD

_FIRST, _SECOND = 2, 1  # These are the weights of a word's first two copies.
_WIDEST_LEAD = 2.0  # Votes lie between -1 and 1.
_GIVING_UP = 0.5  # This exponent bounds the loss, so that texts that can have no proof do not set the votes.
_PLACES = 2**32


@dataclass(frozen=True, config=SIZES)
class Sizes:
    words: Size
    pairs: int
    classes: Size
    edits: Size
    """It is trained on its bounds for 0 to this many edits."""


class Ballot(NamedTuple):
    """What votes in a batch. Each is shaped (texts, words), and is 0 for what is unknown or padding."""

    words: Tensor
    pairs: Tensor
    """The pair that each word ends."""


def nominees(ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the id that stands for each word, and that token's place."""
    device = ids.device
    ids = ids.to(integer_device(ids.device))
    inside = ((ids != PAD) & (ids != GAP)).long()
    word = (inside * (1 - before(inside))).cumsum(1) * inside  # Column 0 takes the gaps.
    none = _PLACES**2 // 4
    keys = torch.where(ids > GAP, ids * _PLACES + torch.arange(ids.shape[1], device=ids.device), none)
    start = ids.new_zeros((ids.shape[0], word.max().clamp(min=1) + 1)) + none  # type: ignore[arg-type]
    least = start.scatter_reduce(1, word, keys, "amin")[:, 1:] % none
    places = least % _PLACES
    return (ids.gather(1, places) * (least > 0)).to(device), places.to(device)


def pair_keys(words: Tensor, vocabulary: int) -> Tensor:
    left = before(words)
    return (left * vocabulary + words) * ((left > 0) & (words > 0))


def copies(rows: Tensor) -> Tensor:
    """Return how often each place's row occurs in its text."""
    ordered, order = rows.sort(1)
    runs = (ordered != before(ordered)).cumsum(1)
    counts = pad(torch.zeros_like(rows), (0, 1)).scatter_add(1, runs, torch.ones_like(rows))
    return torch.zeros_like(rows).scatter(1, order, counts.gather(1, runs))


def weight_of(count: Tensor) -> Tensor:
    """Return the whole weight of a word or pair that occurs so often."""
    return _FIRST * (count > 0) + _SECOND * (count > 1)


def leads(votes: Tensor, labels: Tensor) -> Tensor:
    """Return by how much each vote favours its text's label over each class, as (texts, words, classes)."""
    return votes.gather(2, labels[:, None, None].expand(-1, votes.shape[1], 1)) - votes


def worth_of_places(words: Tensor, pairs: Tensor) -> Tensor:
    """Add to each word's value those of the pair that it ends and of the one that it starts."""
    return words + pairs + pad(pairs, (0, 0, 0, 1))[:, 1:]


class Tally(nn.Module):
    """The votes as whole numbers. It predicts, and proves."""

    words: Tensor
    pairs: Tensor
    bias: Tensor

    def __init__(self, words: Tensor, pairs: Tensor, bias: Tensor, index: Index, edits: int) -> None:
        super().__init__()
        self.index = index
        self.vocabulary = len(words)
        self.unit = 1 / (edits * _FIRST * LEVELS)
        self._harm: dict[int, Tensor] = {}
        for name, numbers in (("words", words), ("pairs", pairs), ("bias", bias)):
            self.register_buffer(name, numbers)

    def ballot(self, words: Tensor) -> Ballot:
        return Ballot(words, self.index(pair_keys(words, self.vocabulary)))

    def forward(self, ids: Tensor) -> Tensor:
        return logits_from(self.scores(self.ballot(nominees(ids)[0])), self.unit)

    def scores(self, ballot: Ballot) -> Tensor:
        total = self.bias
        for rows, votes in zip(ballot, (self.words, self.pairs), strict=True):
            rows = rows.sort(1).values
            first, early = ((rows != before(rows, places)).long() for places in (1, 2))
            weights = (_FIRST - _SECOND) * first + _SECOND * early
            total = total + (embedding(rows, votes) * weights[:, :, None]).sum(1)
        return total

    def radii(self, ballot: Ballot, scores: Tensor, labels: Tensor, needed: Tensor) -> Tensor:
        """Return through how many edits each label keeps a lead above `needed` over every other class."""
        shares = []
        for rows, votes in zip(ballot, (self.words, self.pairs), strict=True):
            count = copies(rows)[:, :, None]
            value = leads(embedding(rows, votes), labels).clamp(min=0) * weight_of(count)
            shares.append((value + count - 1) // count)
        harm = torch.stack([self.harm(label) for label in labels.tolist()])
        losses = (worth_of_places(*shares).sort(1, descending=True).values + harm[:, None]).cumsum(1)
        spare = leads(scores[:, None], labels) - needed[:, None] - 1
        # Once nothing is left to remove, edits can only add.
        radii = (losses <= spare).sum(1) + (spare[:, 0] - losses[:, -1]).clamp(min=0) // harm
        return radii.masked_fill(one_hot(labels, len(self.bias)).bool(), _PLACES).amin(1)

    def harm(self, label: int) -> Tensor:
        """Return the most that what one edit adds can take from the label's lead over each class."""
        if label not in self._harm:
            words, pairs, keys = self.words.cpu(), self.pairs.cpu(), self.index.keys.cpu()[:, None]
            words, pairs = ((votes - votes[:, label, None]).clamp(min=0) for votes in (words, pairs))
            for ends in (keys // self.vocabulary, keys % self.vocabulary):
                words += torch.zeros_like(words).scatter_reduce(0, ends.expand_as(pairs), pairs, "amax")
            self._harm[label] = (_FIRST * words.amax(0)).clamp(min=1).to(self.bias.device)
        return self._harm[label]


def _pair_votes(weights: Tensor, left: Tensor, right: Tensor) -> Tensor:
    """Give a pair half the room that its words' votes leave, so that a word and its pairs are bounded."""
    wanted = weights.tanh()
    sign = wanted.sign()
    return wanted * (1 - torch.maximum(left * sign, right * sign).relu()) / 2


class VotesNetwork(ExactNetwork[Tally]):
    name = "votes"
    certified_against = "edits"
    architecture: Sizes

    def __init__(self, sizes: Sizes) -> None:
        super().__init__(sizes)
        self.index = Index(sizes.pairs)
        self.embedding = nn.Embedding(sizes.words, sizes.classes, padding_idx=PAD)
        self.pairs = nn.Parameter(torch.zeros(sizes.pairs + 1, sizes.classes))
        self.bias = nn.Parameter(torch.zeros(sizes.classes))

    def tabulate(self) -> Tally:
        words, pairs, bias = (one.cpu().double() for one in (self.embedding.weight, self.pairs, self.bias))
        words = words.tanh()
        keys = self.index.keys.cpu()
        pairs = _pair_votes(pairs, words[keys // len(words)], words[keys % len(words)])
        words[: GAP + 1], pairs[0] = 0, 0
        words, pairs, bias = (to_integers(one).to(self.device) for one in (words, pairs, _FIRST * bias))
        return Tally(words, pairs, bias, self.index, self.architecture.edits)

    def classify(self, embeddings: Tensor, ids: Tensor) -> Tensor:
        words, places = nominees(ids)
        ballot, shares = self._read(words)
        chosen = embeddings.gather(1, places[:, :, None].expand(-1, -1, self.classes))
        return self._scores(self._votes(chosen, ballot, shares)) / self.architecture.edits

    def micro_batch(self, ids: Tensor, labels: Tensor | None, loss: Loss) -> MicroBatch:
        ballot, shares = self._read(nominees(ids)[0])

        def forward() -> tuple[Tensor | None, Tensor]:
            votes = self._votes(self.embedding(ballot.words), ballot, shares)
            scores = self._scores(votes)
            own_loss = None if labels is None else self._loss(votes, scores, labels)
            return own_loss, scores / self.architecture.edits

        return MicroBatch(forward, real_or_first(ballot.words))

    def _read(self, words: Tensor) -> tuple[Ballot, list[Tensor]]:
        """Return the ballot, and each place's share of the weight of its word and of its pair."""
        ballot = Ballot(words, self.index(pair_keys(words, self.architecture.words)))
        counts = [copies(rows) for rows in ballot]
        shares = [weight_of(n) * (rows > 0) / (_FIRST * n) for rows, n in zip(ballot, counts, strict=True)]
        return ballot, [share[:, :, None] for share in shares]

    def _votes(self, embeddings: Tensor, ballot: Ballot, shares: list[Tensor]) -> list[Tensor]:
        words = embeddings.tanh()
        weights = self.pairs.index_select(0, ballot.pairs.flatten()).view_as(words)
        pairs = _pair_votes(weights, pad(words, (0, 0, 1, 0))[:, :-1], words)
        return [words * shares[0], pairs * shares[1]]

    def _scores(self, votes: list[Tensor]) -> Tensor:
        return (votes[0] + votes[1]).sum(1) + self.bias

    def _loss(self, votes: list[Tensor], scores: Tensor, labels: Tensor) -> Tensor:
        """Return the generalised cross-entropy of the worst leads after 0 to `edits` edits, on average."""
        edits = self.architecture.edits
        worth = worth_of_places(*(leads(one, labels).relu() for one in votes))
        removed = pad(worth, (0, 0, 0, edits)).topk(edits, 1).values
        worst = leads(scores[:, None], labels) - pad((removed + _WIDEST_LEAD).cumsum(1), (0, 0, 1, 0))
        own = one_hot(labels, self.classes).bool()[:, None]
        entropy = (-worst / edits).masked_fill(own, 0).logsumexp(2)
        return (-(-_GIVING_UP * entropy).expm1() / _GIVING_UP).mean()
