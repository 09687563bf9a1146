"""One text's minimal edit, and its perturbation as nearest words, tables and a fluent sentence."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor

from unhorse.adversary.objectives import LARGEST_RADIUS
from unhorse.audit.searches.goals import decisions_of
from unhorse.explanations import neighbours
from unhorse.explanations.editor import Editor
from unhorse.explanations.fluent import DEFAULT_FLUENCY, Decoder
from unhorse.explanations.gradients import perturb
from unhorse.explanations.judges import judge_for
from unhorse.explanations.predictors import predictor_for
from unhorse.explanations.results import Explanation, FluentWords, NearestWords, Push, Views, WordDifference
from unhorse.models.language.causal import CausalModel
from unhorse.models.language.masked import DEFAULT_MASKED_MODEL, MaskedLanguageModel
from unhorse.models.language.ngrams import NGrams
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.networks import logits_of
from unhorse.models.neural import NeuralClassifier, objective_of
from unhorse.notes import Note
from unhorse.results import Edit, Perturbation, Prediction
from unhorse.text.texts import apply_edits

# Directions are named with this many of the commonest words. A rare word's vector is mostly noise, and the
# search for pairs grows with the square of the number.
_COMMON_WORDS = 2000
_MOST_UNKNOWN = 0.3
_GROWTH = (1, 2, 3, 5, 7.5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 100)


@dataclass(frozen=True)
class _Perturbed:
    """A text's words, their embeddings and their perturbations. A word of several tokens has their mean."""

    text: str
    spans: list[tuple[int, int]]
    vectors: Tensor  # These and the deltas are (words, width), on the CPU.
    deltas: Tensor
    pushes: Tensor
    prediction: Prediction

    @property
    def spaced_words(self) -> list[str]:
        """Each word, with a space in front unless it touches the one before."""
        words = []
        last_end = self.spans[0][0]
        for start, end in self.spans:
            words.append((" " if start > last_end else "") + self.text[start:end])
            last_end = end
        return words


class Explainer:
    def __init__(
        self,
        model: NeuralClassifier,
        language: LanguageModel | CausalModel | None = None,
        masked: MaskedLanguageModel | None = None,
    ) -> None:
        self._model = model
        words = model.tokenizer.whole_words()
        self._words = list(words.values())
        ids = torch.tensor(list(words), device=model.network.device)
        with torch.no_grad():
            self._matrix = model.network.embedding(ids).cpu()
        self._has_language_model = bool(language or model.ngrams)
        predictor = predictor_for(language or model.ngrams or NGrams.flat(self._words))
        self._decoder = Decoder(predictor, self._words, self._matrix)
        self._editor = Editor(model, judge_for(masked, model.ngrams, self._words))
        self._edits_blindly = not (masked or model.ngrams)

    def explain(
        self, text: str, label: str, perturbation: Perturbation, fluency: float = DEFAULT_FLUENCY
    ) -> Explanation:
        perturbed = self._perturb(text, label, perturbation)
        nearest = self._nearest(perturbed)
        decoded = self._decode(perturbed, nearest)
        deltas = perturbed.deltas * _apart(perturbed.spans)[:, None]
        words = perturbed.spaced_words
        chosen = self._decoder.decode(words, perturbed.vectors, deltas, len(decoded.edits), fluency)
        likely = self._decode(perturbed, chosen)
        fluent = FluentWords(
            **dict(likely), prediction=self._predict_swapped(perturbed, chosen), fluency=fluency
        )
        return Explanation(
            text=text,
            label=label,
            perturbation=perturbation,
            perplexity=self._decode(perturbed, [None] * len(words)).perplexity,
            original=self._predict(text),
            perturbed=perturbed.prediction,
            decoded=self._predict_swapped(perturbed, nearest),
            views=Views(
                nearest_words=decoded,
                word_table=self._word_table(perturbed, nearest),
                word_differences=self._differences(perturbed),
                fluent=fluent,
                minimal=self._editor.edit(text),
            ),
            notes=list(self._notes(text, words)),
        )

    def _decode(self, perturbed: _Perturbed, swaps: list[str | None]) -> NearestWords:
        text, edits = _swap_words(perturbed, swaps)
        perplexity = None
        if self._has_language_model:
            perplexity = self._decoder.perplexity(perturbed.spaced_words, swaps)
        return NearestWords(text=text, edits=edits, perplexity=perplexity)

    def _notes(self, text: str, words: list[str]) -> Iterator[Note]:
        tokenizer, longest = self._model.tokenizer, self._model.max_length
        if tokenizer.longer_than([text], longest):
            yield Note("truncated", f"The model reads only the first {longest:,} tokens of this text.")
        if not self._has_language_model:
            yield Note(
                "no_language_model",
                "This classifier came without a language model, so nothing makes the decoding fluent. "
                "Give one as --language-model, such as distilgpt2.",
            )
        elif (share := self._decoder.unknown_share(words)) > _MOST_UNKNOWN:
            yield Note(
                "unknown_to_language_model",
                f"The language model lacks {share:.0%} of these words, and is a poor guide to fluency here.",
            )
        if self._edits_blindly:
            yield Note(
                "no_masked_model",
                "The minimal edit keeps only each word's part of speech. It reads better with "
                f"--masked-model {DEFAULT_MASKED_MODEL}.",
            )

    def grow(self, text: str, label: str, perturbation: Perturbation) -> Perturbation:
        """Grow the perturbation until its decoded text changes the prediction, or else as far as it goes."""
        start = self._perturb(text, label, perturbation)
        for factor in _GROWTH:
            larger = replace(start, deltas=factor * start.deltas)
            if self._predict_swapped(larger, self._nearest(larger)).label != label:
                break
        return perturbation.model_copy(update={"radius": min(perturbation.radius * factor, LARGEST_RADIUS)})

    def _perturb(self, text: str, label: str, perturbation: Perturbation) -> _Perturbed:
        model = self._model
        device = model.network.device
        ids = torch.from_numpy(model.encode([text])[0]).long()[None].to(device)
        labels = torch.tensor([model.classes.index(label)], device=device)
        vectors, deltas = perturb(model.network, objective_of(perturbation), ids, labels)
        with torch.no_grad():
            prediction = self._prediction(model.network.classify(vectors + deltas, ids)[0].cpu())
        words = model.tokenizer.locate(text, model.max_length)

        def by_word(values: Tensor) -> Tensor:
            return torch.stack([values[0, word.tokens].mean(0) for word in words]).cpu()

        pushes = (by_word(deltas.square().sum(2)) / vectors.square().sum(2).mean().cpu()).sqrt()
        spans = [(word.start, word.end) for word in words]
        return _Perturbed(text, spans, by_word(vectors), by_word(deltas), pushes, prediction)

    def _word(self, row: int) -> str | None:
        return None if row < 0 else self._words[row]

    def _nearest(self, perturbed: _Perturbed) -> list[str | None]:
        rows = neighbours.nearest(self._matrix, perturbed.vectors, perturbed.deltas)
        return [self._word(row) for row in rows.tolist()]

    def _word_table(self, perturbed: _Perturbed, nearest: list[str | None]) -> list[Push]:
        rows, cosines = neighbours.towards(self._matrix[:_COMMON_WORDS], perturbed.vectors, perturbed.deltas)
        return [
            Push(
                word=perturbed.text[start:end],
                start=start,
                end=end,
                nearest=nearest[token] or perturbed.text[start:end],
                towards=self._word(int(rows[token])),
                cosine=float(cosines[token]),
                push=float(perturbed.pushes[token]),
            )
            for token, (start, end) in enumerate(perturbed.spans)
        ]

    def _differences(self, perturbed: _Perturbed) -> list[WordDifference]:
        pairs, cosines = neighbours.nearest_difference(self._matrix[:_COMMON_WORDS], perturbed.deltas)
        words = [perturbed.text[start:end] for start, end in perturbed.spans]
        return [
            WordDifference(word=word, source=self._word(source), target=self._word(target), cosine=cosine)
            for word, (source, target), cosine in zip(words, pairs.tolist(), cosines.tolist(), strict=True)
        ]

    def _prediction(self, logits: Tensor) -> Prediction:
        probabilities = logits.double().softmax(0).numpy()
        decision = decisions_of(self._model, probabilities[None]).item()
        return Prediction(label=self._model.classes[decision], probability=probabilities[decision])

    def _predict_swapped(self, perturbed: _Perturbed, swaps: list[str | None]) -> Prediction:
        """Swap afresh, since a result's text is a plain string, and the model may need a pair."""
        return self._predict(_swap_words(perturbed, swaps)[0])

    def _predict(self, text: str) -> Prediction:
        return self._prediction(logits_of(self._model.network, self._model.encode([text]))[0])


def _apart(spans: list[tuple[int, int]]) -> Tensor:
    """Return whether each word starts after the one before, and so can be swapped by itself."""
    return torch.tensor([True, *(after[0] >= before[1] for before, after in pairwise(spans))])


def _swap_words(perturbed: _Perturbed, swaps: list[str | None]) -> tuple[str, list[Edit]]:
    """Swap the words that changed, and keep every other character of the user's text."""
    text = perturbed.text
    edits: list[Edit] = []
    for (start, end), word in zip(perturbed.spans, swaps, strict=True):
        done = edits[-1].end if edits else 0
        if word is None or start < done:  # One character, such as an ellipsis, can be several tokens.
            continue
        # A word that takes a punctuation mark's place must not run into its neighbours.
        before = edits[-1].word if edits and start == done else text[:start]
        edits.append(Edit(start=start, end=end, word=_gap(before[-1:]) + word + _gap(text[end : end + 1])))
    return apply_edits(text, [(edit.start, edit.end, edit.word) for edit in edits]), edits


def _gap(neighbour: str) -> str:
    return " " if neighbour.isalnum() or neighbour in ("'", "’", "_") else ""
