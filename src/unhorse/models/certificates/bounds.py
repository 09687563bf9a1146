"""Proves that a prediction survives all allowed swaps at once, by interval bounds (Jia et al., 2019)."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding, embedding_bag

from unhorse.models.networks import Network, padded_batches
from unhorse.models.neural import NeuralClassifier
from unhorse.text.batches import PAD, Sequences
from unhorse.text.synonyms.constraints import LOOKAHEAD, WordConstraints
from unhorse.text.threats.space import EditSpace
from unhorse.text.tokenizer import UNKNOWN, Tokenizer, is_unspaced

Phrase = tuple[int, ...]

_MOST_LAYOUTS = 256
_NEARLY_MARKUP = re.compile(r"<[/!]?[\w-][^<>]*>|&#?\w+;")
_MARKUP_SIGNS = frozenset("<>&;")
SURE = 1e-4  # A margin must exceed the rounding of single precision.


@dataclass(frozen=True)
class WordSets:
    """Holds several sets of words as their ids end to end, and where each set starts."""

    members: Tensor
    starts: Tensor

    @classmethod
    def of(cls, members: NDArray[np.integer], ends: NDArray[np.integer], device: torch.device) -> "WordSets":
        """Build the sets from arrays. `ends` has a 0 and then the end of each set."""
        return cls(*(torch.from_numpy(part).long().to(device) for part in (members, ends[:-1])))

    def box(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Return the least and the greatest of each set's `vectors`, coordinate by coordinate."""
        each = torch.arange(len(vectors), device=vectors.device)
        lower = -embedding_bag(each, -vectors, self.starts, mode="max")
        return lower, embedding_bag(each, vectors, self.starts, mode="max")


def worst_logits(
    network: Network, box: tuple[Tensor, Tensor], places: Tensor, mask: Tensor, labels: Tensor
) -> Tensor:
    """Return the most that each logit can lead the label's by, (texts, classes). For the label it is 0.

    `box` has bounds that are (sets, width), and `places` is (texts, tokens): each token's set.
    """
    lower, upper = box
    boxes = embedding(places, torch.cat([upper + lower, upper - lower], 1) / 2) * mask[:, :, None]
    low, high = network.encoder.bounds(boxes, mask)
    # Bounding the difference of two logits is tighter than bounding each.
    weights, bias = network.output.weight, network.output.bias
    leads = weights - weights[labels][:, None]
    worst = torch.where(leads > 0, leads * high[:, None], leads * low[:, None]).sum(2)
    return worst + bias - bias[labels][:, None]


@torch.no_grad()
def proved(
    network: Network, sets: WordSets, texts: Sequences, labels: NDArray[np.int64]
) -> NDArray[np.bool_]:
    """Return whether each text keeps its label, whichever words it takes. A text lists places in `sets`.

    The bounds are in double precision, since the host's settings may round single to TF32 or bfloat16.
    """
    device = network.device if network.device.type == "cuda" else torch.device("cpu")  # MPS has no double.
    precise = deepcopy(network).to(device).double()
    held = np.zeros(len(texts), bool)
    lower, upper = (side.to(device).double() for side in sets.box(network.embedding(sets.members)))
    for rows, places in padded_batches(texts, precise):
        wanted = torch.from_numpy(labels[rows]).to(device)
        worst = worst_logits(precise, (lower, upper), places, places != PAD, wanted)
        held[rows] = (worst.scatter(1, wanted[:, None], -torch.inf).amax(1) < -SURE).cpu()
    return held


class Certifier:
    """Bounds each text as a sequence of sets of words. A vocabulary id stands for the set of that word."""

    def __init__(self, model: NeuralClassifier, constraints: WordConstraints) -> None:
        assert isinstance(model.network, Network) and isinstance(model.tokenizer, Tokenizer)
        self._model = model
        self._network = model.network
        self._tokenizer = model.tokenizer
        # Any number of words may change, so a certificate holds for every budget.
        self._constraints = replace(constraints, max_changed=1)
        self._sets = {frozenset([word]): word for word in range(len(model.tokenizer.words))}
        self._ids = {word: number for number, word in enumerate(model.tokenizer.words)}
        self._choices: dict[tuple[Any, ...], list[Phrase]] = {}

    @torch.no_grad()
    def prove(self, texts: Sequence[str], labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mark the texts whose edits the bounds can describe, and those that provably keep their label."""
        layouts = list(map(self._layouts, texts, self._model.encode(texts)))
        owners = np.repeat(np.arange(len(texts)), list(map(len, layouts)))
        is_bounded = np.array([bool(ways) for ways in layouts])
        holds = is_bounded.copy()
        holds[owners[~self._bound(list(chain(*layouts)), labels[owners])]] = False
        return is_bounded, holds

    def _bound(self, layouts: Sequences, labels: np.ndarray) -> np.ndarray:
        if not layouts:
            return np.zeros(0, bool)
        used = np.unique(np.concatenate([[PAD], *layouts]))
        numbered = list(self._sets)
        members = np.array([word for number in used for word in numbered[number]])
        ends = np.cumsum([0, *(len(numbered[number]) for number in used)])
        places = [np.searchsorted(used, layout).astype(np.int32) for layout in layouts]
        return proved(self._network, WordSets.of(members, ends, self._network.device), places, labels)

    def _layouts(self, text: str, ids: np.ndarray) -> Sequences:
        """Return a layout for each choice of the phrases' lengths, or none for a text beyond the bounds."""
        space = _edit_space(self._model, self._constraints, text)
        if _may_merge(space):
            return []
        sets = ids.tolist()
        phrases = {}
        for token, substitutes in zip(space.tokens, space.replacements, strict=True):
            choices = self._choices_of(sets[token], substitutes)
            if len(choices) == 1:
                sets[token] = choices[0][0]
            else:
                phrases[token] = choices
        if not 0 < math.prod(map(len, phrases.values())) <= _MOST_LAYOUTS:
            return []
        return [np.array(layout[: self._model.max_length], np.int32) for layout in _spliced(sets, phrases)]

    def _choices_of(self, original: int, substitutes: list[str]) -> list[Phrase]:
        """Return the set at each place for each length in tokens, or nothing if a substitute has no bound."""
        if (key := (original, *substitutes)) not in self._choices:
            by_length: dict[int, list[list[int]]] = defaultdict(list, {1: [[original]]})
            for word in substitutes:
                tokens = self._tokens_of(word)
                by_length[len(tokens)].append([self._ids.get(token, UNKNOWN) for token in tokens])
            choices = [tuple(map(self._number, zip(*same, strict=True))) for same in by_length.values()]
            self._choices[key] = [] if 0 in by_length else choices
        return self._choices[key]

    def _tokens_of(self, word: str) -> list[str]:
        if word.isascii() and word.isalpha():  # Nearly all are, and the tokenizer takes many times longer.
            return [word.lower()]
        is_beyond = not word or _MARKUP_SIGNS.intersection(word) or _composes(word[0])
        return [] if is_beyond else self._tokenizer.cut(word)

    def _number(self, words: Sequence[int]) -> int:
        return self._sets.setdefault(frozenset(words), len(self._sets))


def has_swaps(model: NeuralClassifier, constraints: WordConstraints, text: str) -> bool:
    """Say whether any word that the model reads may change."""
    return bool(_edit_space(model, replace(constraints, max_changed=1), text).budget)


def _edit_space(model: NeuralClassifier, constraints: WordConstraints, text: str) -> EditSpace:
    """Return the edits in the part of the text that the model reads."""
    located = model.tokenizer.locate(text, model.max_length + LOOKAHEAD)
    words = [word for word in located if word.tokens.stop <= model.max_length]
    read = len(text) if len(words) == len(located) else words[-1].end
    return constraints.space(text, located, read)


def _spliced(sets: list[int], phrases: dict[int, list[Phrase]]) -> Iterator[list[int]]:
    for chosen in product(*phrases.values()):
        layout = sets.copy()
        for token, phrase in reversed(list(zip(phrases, chosen, strict=True))):
            layout[token : token + 1] = phrase
        yield layout


def _may_merge(space: EditSpace) -> bool:
    """Return whether a substitute might run into its neighbour, or complete a tag or an entity."""
    text = space.text
    starts = [start for start, _ in space.spans]
    for markup in _NEARLY_MARKUP.finditer(text) if "<" in text or "&" in text else ():
        if bisect_right(starts, markup.start()) < bisect_left(starts, markup.end()):
            return True
    if text.isascii():
        return False
    return any(
        _composes(text[end : end + 1] or " ")
        or (is_unspaced(text[start:end]) and not all(map(is_unspaced, substitutes)))
        for (start, end), substitutes in zip(space.spans, space.replacements, strict=True)
    )


def _composes(character: str) -> bool:
    """Return whether it is a mark, such as an accent, and so may merge with the letter before it."""
    return unicodedata.category(unicodedata.normalize("NFKD", character)[0]).startswith("M")
