"""Substitutes, and limits on a whole edited text, that come from Hugging Face models."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from unhorse.errors import UnhorseError, option
from unhorse.models.hugging_face import hub
from unhorse.models.language.masked import DEFAULT_MASKED_MODEL, MaskedLanguageModel
from unhorse.registry import TRANSFORMATIONS
from unhorse.runtime.devices import choose_device
from unhorse.settings.audit import Preset
from unhorse.text.synonyms.english import CLITICS, FUNCTION_WORDS, english, in_contraction
from unhorse.text.synonyms.transformations import Transformation, WordLists
from unhorse.text.texts import Proposals, Span
from unhorse.text.threats.threat import Limit
from unhorse.text.tokenizer import blank_tokenizer

_PROPOSALS, _PARAPHRASES = 10, 30
# These bound a paraphrase's log-probability, and how far it may be below the original's.
_LEAST_FIT, _WORSE_FIT = -9.0, 3.0
_LIKENESS = 0.15
_SAMPLED_TEXTS = 500
_LISTED = 8
_LONGEST_WINDOW = 256


class MaskedModel(Transformation):
    """Proposes the words that a masked language model finds likeliest (Garg and Ramakrishnan, 2020)."""

    checks_grammar = changes_meaning = True

    def __init__(self, name: str, device: str) -> None:
        refusal = f"{option('substitutes', name)} is no masked language model. Try `--substitutes mlm`."
        self._model = MaskedLanguageModel(name, choose_device(device), refusal)
        self._words = [word.lower() for word in self._model.words]
        self._is_clitic = torch.tensor([word in CLITICS for word in self._words])

    @classmethod
    def build(cls, name: str, preset: Preset, device: str) -> Transformation:
        kind = Paraphrases if preset.judged else cls
        return kind(DEFAULT_MASKED_MODEL if name in TRANSFORMATIONS else name, device)

    def propose(self, text: str, words: Sequence[Span]) -> Proposals:
        words = [span for span in words if not in_contraction(text, *span)]
        proposed = [self._likeliest(row, _PROPOSALS) for row in self._model.log_probabilities(text, words)]
        return zip(words, proposed, strict=True)

    def _likeliest(self, scores: Tensor, count: int) -> list[str]:
        count = min(count, int((~self._is_clitic).sum()))
        return [self._words[at] for at in scores.masked_fill(self._is_clitic, -torch.inf).topk(count).indices]

    def word_lists(self, words: Sequence[str], texts: Sequence[str]) -> WordLists:
        """Return each word's commonest proposals in a sample of the texts, since they depend on context."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text in texts[:: max(1, len(texts) // _SAMPLED_TEXTS)]:
            spans = [(w.start, w.end) for w in blank_tokenizer().locate(text, 100) if text[w.start].isalpha()]
            for (start, end), proposed in self.propose(text, spans):
                counts[text[start:end].lower()].update(proposed)
        return {word: [other for other, _ in seen.most_common(_LISTED)] for word, seen in counts.items()}


class Paraphrases(MaskedModel):
    """Proposes synonyms, and the likeliest words once the model has seen the original, if they fit as well.

    An inference model lets bad grammar through, so the masked model judges that.
    """

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in reversed(list(enumerate(self._model.words)))}

    def propose(self, text: str, words: Sequence[Span]) -> Proposals:
        # A word that WordNet lacks may be a name in lower case.
        spans = [span for span in words if _has_meaning(text[slice(*span)].lower())]
        drawn = self._model.log_probabilities(text, spans, shows_original=True)
        for span, likely, fit in zip(spans, drawn, self._model.log_probabilities(text, spans), strict=True):
            word = text[slice(*span)].lower()
            synonyms = english().synonyms.get(word, [])
            part = english().tag_of(word)[:2]
            likeliest = [
                other for other in self._likeliest(likely, _PARAPHRASES) if self._is_like(word, other)
            ]
            if part in ("JJ", "RB"):  # One modifier can stand wherever another does.
                offered = likeliest + synonyms
            elif part == "VB":  # A verb governs the words around it, so it is the likeliest to spoil them.
                offered = self._fitting(word, synonyms, fit, _WORSE_FIT / 2)
            else:
                offered = self._fitting(word, likeliest + synonyms, fit, _WORSE_FIT)
            alike = [other for other in offered if english().tag_of(other) == english().tag_of(word)]
            yield span, list(filter(_has_meaning, dict.fromkeys(alike)))

    def _is_like(self, word: str, other: str) -> bool:
        own, its = self._rows.get(word), self._rows.get(other)
        return own is None or its is None or self._model.likeness(own, its) >= _LIKENESS

    def _fitting(self, word: str, others: list[str], fit: Tensor, slack: float) -> list[str]:
        own = float(fit[self._rows[word]]) if word in self._rows else -torch.inf
        least = max(_LEAST_FIT, own - slack)
        return [other for other in others if other in self._rows and fit[self._rows[other]] >= least]


def _has_meaning(word: str) -> bool:
    return bool(english().tag_of(word)) and word not in FUNCTION_WORDS


class _Reader:
    """Lets a Hugging Face model read a text of any length, window by window."""

    def __init__(self, name: str, kind: str, device: str) -> None:
        tokenizer = hub.open_tokenizer(name)
        model, missing = hub.open_trained(name, kind)
        if any("pooler" not in key for key in missing):
            raise UnhorseError(f"{name} is not a trained model of the kind needed ({kind}). Name another.")
        self.backend = tokenizer.backend
        self.device = choose_device(device)
        self.model = model.to(self.device)
        self._window = min(_LONGEST_WINDOW, hub.length_limit(model.config, tokenizer)) - 1

    def windows(self, text: str) -> list[Tensor]:
        encoded = self.backend(
            [str(text)], truncation=True, max_length=self._window, return_overflowing_tokens=True
        )
        return [torch.tensor([ids], device=self.device) for ids in encoded.input_ids]


def similarity_limit(name: str, least: float, device: str) -> Limit:
    """Require a cosine of at least `least` between the two texts' mean hidden states."""
    reader = _Reader(name, "AutoModel", device)

    @torch.no_grad()
    def mean_state(text: str) -> Tensor:
        return torch.cat([reader.model(ids).last_hidden_state[0] for ids in reader.windows(text)]).mean(0)

    def slacks(original: str, texts: Sequence[str]) -> list[float]:
        before = mean_state(original)
        return [float(torch.cosine_similarity(before, mean_state(text), dim=0)) - least for text in texts]

    return slacks


def fluency_limit(name: str, most: float, device: str) -> Limit:
    """Require a perplexity of at most `most` times the original's."""
    reader = _Reader(name, "AutoModelForCausalLM", device)
    first_id = reader.backend.bos_token_id or reader.backend.eos_token_id or 0
    start = torch.tensor([[first_id]], device=reader.device)

    @torch.no_grad()
    def losses(ids: Tensor) -> Tensor:
        logits = reader.model(torch.cat([start, ids], 1)).logits[0, :-1]
        return torch.nn.functional.cross_entropy(logits, ids[0], reduction="none")

    def slacks(original: str, texts: Sequence[str]) -> list[float]:
        before, *after = (
            torch.cat([*map(losses, reader.windows(text))]).mean() for text in (original, *texts)
        )
        return [most - float((loss - before).exp()) for loss in after]

    return slacks
