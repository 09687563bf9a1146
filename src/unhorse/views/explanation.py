"""The poster's three views of one text's perturbation."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from unhorse.adversary.objectives import LARGEST_RADIUS
from unhorse.data.tokenizer import SPECIAL
from unhorse.models.neural import NeuralClassifier, objective_of
from unhorse.results import (
    Edit,
    Explanation,
    NearestWords,
    Perturbation,
    Prediction,
    Push,
    Views,
    WordDifference,
)
from unhorse.views import neighbours
from unhorse.views.gradients import perturb

# Directions are named with this many of the commonest words. A rare word's vector is mostly noise, and the
# search for pairs grows with the square of the number.
COMMON_WORDS = 2000
_GROWTH = (1, 2, 3, 5, 7.5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 100)


@dataclass(frozen=True)
class _Perturbed:
    text: str
    spans: list[tuple[int, int]]
    vectors: Tensor
    steps: Tensor
    """Both (tokens, width), on the CPU."""


class Explainer:
    def __init__(self, model: NeuralClassifier) -> None:
        self._model = model
        words = model.tokenizer.words
        known = range(len(SPECIAL), len(words))
        # Punctuation says little to a reader, so it is proposed only by a model that knows nothing else.
        ids = [i for i in known if any(map(str.isalnum, words[i]))] or list(known)
        self._words = [words[i] for i in ids]
        self._table = model.network.embedding.weight.detach().cpu()[ids]

    def explain(self, text: str, label: str, perturbation: Perturbation) -> Explanation:
        perturbed = self._perturb(text, label, perturbation)
        nearest = self._nearest(perturbed)
        decoded = _decode(perturbed, nearest)
        table = self._word_table(perturbed, nearest)
        cut = len(self._model.tokenizer.spans(text)) > len(table)
        return Explanation(
            text=text,
            label=label,
            perturbation=perturbation,
            original=self._prediction(perturbed.vectors),
            perturbed=self._prediction(perturbed.vectors + perturbed.steps),
            decoded=self._prediction_for(decoded.text),
            views=Views(
                nearest_words=decoded, word_table=table, word_differences=self._differences(perturbed)
            ),
            notes=[f"The model reads only the first {len(table):,} tokens of this text."] if cut else [],
        )

    def grown(self, text: str, label: str, perturbation: Perturbation) -> Perturbation:
        """The perturbation, grown until its decoded text changes the prediction or else as far as it goes."""
        start = self._perturb(text, label, perturbation)
        for factor in _GROWTH:
            larger = replace(start, steps=factor * start.steps)
            if self._prediction_for(_decode(larger, self._nearest(larger)).text).label != label:
                break
        return perturbation.model_copy(update={"radius": min(perturbation.radius * factor, LARGEST_RADIUS)})

    def _perturb(self, text: str, label: str, perturbation: Perturbation) -> _Perturbed:
        model, device = self._model, self._model.network.device
        ids = torch.from_numpy(model.encode([text])[0]).long()[None].to(device)
        labels = torch.tensor([model.classes.index(label)], device=device)
        vectors, steps = perturb(model.network, objective_of(perturbation), ids, labels)
        spans = model.tokenizer.spans(text)[: model.max_length]
        return _Perturbed(text, spans, vectors[0, : len(spans)].cpu(), steps[0, : len(spans)].cpu())

    def _word(self, row: int) -> str | None:
        return None if row < 0 else self._words[row]

    def _nearest(self, perturbed: _Perturbed) -> list[str | None]:
        rows = neighbours.nearest(self._table, perturbed.vectors, perturbed.steps)
        return [self._word(row) for row in rows.tolist()]

    def _word_table(self, perturbed: _Perturbed, nearest: list[str | None]) -> list[Push]:
        rows, cosines = neighbours.towards(self._table[:COMMON_WORDS], perturbed.vectors, perturbed.steps)
        pushes = perturbed.steps.norm(dim=1) / perturbed.vectors.square().sum(1).mean().sqrt()
        return [
            Push(
                word=perturbed.text[start:end],
                start=start,
                end=end,
                nearest=nearest[token] or perturbed.text[start:end],
                towards=self._word(int(rows[token])),
                cosine=float(cosines[token]),
                push=float(pushes[token]),
            )
            for token, (start, end) in enumerate(perturbed.spans)
        ]

    def _differences(self, perturbed: _Perturbed) -> list[WordDifference]:
        pairs, cosines = neighbours.nearest_difference(self._table[:COMMON_WORDS], perturbed.steps)
        return [
            WordDifference(
                word=perturbed.text[start:end],
                source=self._word(source),
                target=self._word(target),
                cosine=cosine,
            )
            for (start, end), (source, target), cosine in zip(
                perturbed.spans, pairs.tolist(), cosines.tolist(), strict=True
            )
        ]

    @torch.no_grad()
    def _prediction(self, vectors: Tensor) -> Prediction:
        network = self._model.network
        mask = torch.ones(1, len(vectors), dtype=torch.bool, device=network.device)
        best = network.classify(vectors[None].to(network.device), mask)[0].cpu().double().softmax(0).max(0)
        return Prediction(label=self._model.classes[int(best.indices)], probability=float(best.values))

    def _prediction_for(self, text: str) -> Prediction:
        ids = torch.from_numpy(self._model.encode([text])[0]).to(self._model.network.device)
        return self._prediction(self._model.network.embedding(ids))


def _decode(perturbed: _Perturbed, nearest: list[str | None]) -> NearestWords:
    """Swap the words that changed, and keep every other character of the user's text."""
    text, decoded, edits, done = perturbed.text, "", [], 0
    for (start, end), word in zip(perturbed.spans, nearest, strict=True):
        if word is None or start < done:  # One character, such as an ellipsis, can be several tokens.
            continue
        decoded += text[done:start]
        # A word that takes a punctuation mark's place must not run into its neighbours.
        word = " " * _joins(decoded[-1:]) + word + " " * _joins(text[end : end + 1])
        edits.append(Edit(start=start, end=end, word=word))
        decoded, done = decoded + word, end
    return NearestWords(text=decoded + text[done:], edits=edits)


def _joins(character: str) -> bool:
    return character.isalnum() or character in ("'", "’", "_")
