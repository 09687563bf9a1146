"""Proof that a text's prediction survives every substitution that the rules allow, all at once."""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Literal, TypeGuard

import numpy as np
import torch

from unhorse.attacks.built_in import characters_read
from unhorse.attacks.runner import LabelledText
from unhorse.data.batches import PAD, Sequences
from unhorse.data.tokenizer import UNKNOWN, Tokenizer, is_unspaced
from unhorse.defences.bounds import WordSets, proved
from unhorse.models.networks import Network
from unhorse.models.neural import NeuralClassifier, logits_of
from unhorse.threats.constraints import WordConstraints
from unhorse.threats.space import EditSpace

Finding = Literal["certified", "open", "wrong", "beyond"]
"""`open`: right, but not proved. `beyond`: right, but the bounds cannot describe its swaps."""

Phrase = tuple[int, ...]

_MOST_LAYOUTS = 256
_NEARLY_MARKUP = re.compile(r"<[/!]?[\w-][^<>]*>|&#?\w+;")
_MARKUP_SIGNS = frozenset("<>&;")


def can_certify(model: Any) -> TypeGuard[NeuralClassifier]:
    network = getattr(model, "network", None)
    return isinstance(network, Network) and network.encoder.has_bounds()


class Certifier:
    """Texts become sequences of sets of words. The vocabulary's ids stand for the sets of one word."""

    def __init__(self, model: NeuralClassifier, rules: WordConstraints) -> None:
        assert isinstance(model.network, Network) and isinstance(model.tokenizer, Tokenizer)
        self._model, self._network, self._tokenizer = model, model.network, model.tokenizer
        # Any number of words may change, so a certificate holds for every budget.
        self._rules = replace(rules, max_changed=1)
        self._sets = [frozenset([word]) for word in range(len(model.tokenizer.words))]
        self._numbers = {one: number for number, one in enumerate(self._sets)}
        self._ids = {word: number for number, word in enumerate(model.tokenizer.words)}
        self._choices: dict[tuple[Any, ...], list[Phrase]] = {}
        self.cut = 0
        """How many texts so far were longer than the model reads."""

    @torch.no_grad()
    def findings(self, rows: Sequence[LabelledText]) -> list[Finding]:
        read = self._model.encode([row.text for row in rows])
        layouts = [self._layouts(row.text, ids) for row, ids in zip(rows, read, strict=True)]
        owners = np.repeat(np.arange(len(rows)), [len(own) for own in layouts])
        labels, found = np.array([row.label for row in rows]), np.full(len(rows), "certified", object)
        found[owners[~self._hold([one for own in layouts for one in own], labels[owners])]] = "open"
        found[[not own for own in layouts]] = "beyond"
        # A certified text is right, so only the others need the plain pass.
        unsure = np.flatnonzero(found != "certified")
        predicted = logits_of(self._network, [read[row] for row in unsure]).argmax(1).numpy()
        found[unsure[predicted != labels[unsure]]] = "wrong"
        return list(found)

    def _hold(self, layouts: Sequences, labels: np.ndarray) -> np.ndarray:
        network = self._network
        if not layouts:
            return np.zeros(0, bool)
        used = np.unique(np.concatenate([[PAD], *layouts]))
        members = np.array([word for number in used for word in self._sets[number]])
        sets = WordSets.of(
            members, np.cumsum([0, *(len(self._sets[number]) for number in used)]), network.device
        )
        return proved(network, sets, [np.searchsorted(used, one).astype(np.int32) for one in layouts], labels)

    def _layouts(self, text: str, ids: np.ndarray) -> Sequences:
        """One for each way to choose the lengths of phrases. None at all if the text is beyond the bounds."""
        longest = self._model.max_length
        located = self._tokenizer.locate(text, 2**62)
        self.cut += len(located) > longest
        space = self._rules.space(text, located, characters_read(text, located, longest))
        if _entangled(space):
            return []
        sets, phrases = ids.tolist(), {}
        for token, substitutes in zip(space.tokens, space.substitutes, strict=True):
            choices = self._choices_of(sets[token], substitutes)
            if len(choices) == 1:
                sets[token] = choices[0][0]
            else:
                phrases[token] = choices
        if not 0 < math.prod(map(len, phrases.values())) <= _MOST_LAYOUTS:
            return []
        return [np.array(layout[:longest], np.int32) for layout in _spliced(sets, phrases)]

    def _choices_of(self, own: int, substitutes: list[str]) -> list[Phrase]:
        """For each length in tokens, the set at each place. Empty if a substitute is beyond the bounds."""
        if (key := (own, *substitutes)) not in self._choices:
            by_length: dict[int, list[list[int]]] = defaultdict(list, {1: [[own]]})
            for word in substitutes:
                tokens = self._tokens_of(word)
                by_length[len(tokens)].append([self._ids.get(token, UNKNOWN) for token in tokens])
            self._choices[key] = (
                []
                if 0 in by_length
                else [tuple(map(self._number, zip(*same, strict=True))) for same in by_length.values()]
            )
        return self._choices[key]

    def _tokens_of(self, word: str) -> list[str]:
        if word.isascii() and word.isalpha():  # Nearly all are, and the tokenizer takes many times longer.
            return [word.lower()]
        return [] if _MARKUP_SIGNS.intersection(word) or _composes(word[0]) else self._tokenizer.cut(word)

    def _number(self, words: Sequence[int]) -> int:
        number = self._numbers.setdefault(one := frozenset(words), len(self._sets))
        if number == len(self._sets):
            self._sets.append(one)
        return number


def _spliced(sets: list[int], phrases: dict[int, list[Phrase]]) -> Iterator[list[int]]:
    for chosen in product(*phrases.values()):
        layout = sets.copy()
        for token, phrase in reversed(list(zip(phrases, chosen, strict=True))):
            layout[token : token + 1] = phrase
        yield layout


def _entangled(space: EditSpace) -> bool:
    """Whether a substitute might run into its neighbour, or complete a tag or an entity."""
    text, starts = space.text, [start for start, _ in space.spans]
    for found in _NEARLY_MARKUP.finditer(text) if "<" in text or "&" in text else ():
        if bisect_right(starts, found.start()) < bisect_left(starts, found.end()):
            return True
    if text.isascii():
        return False
    return any(
        _composes(text[end : end + 1] or " ")
        or (is_unspaced(text[start:end]) and not all(map(is_unspaced, substitutes)))
        for (start, end), substitutes in zip(space.spans, space.substitutes, strict=True)
    )


def _composes(character: str) -> bool:
    """Whether it is a mark, such as an accent, and so may merge with the letter before it."""
    return unicodedata.category(unicodedata.normalize("NFKD", character)[0]).startswith("M")
