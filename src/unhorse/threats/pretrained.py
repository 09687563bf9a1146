"""Substitutes, and constraints on a whole edited text, that come from Hugging Face models."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unhorse.data.tokenizer import blank_tokenizer
from unhorse.errors import UnhorseError, option
from unhorse.models import hub
from unhorse.threats.english import CLITICS, in_contraction
from unhorse.threats.transformations import Proposals, Span, Transformation, WordLists

_DEFAULT_MODEL = "distilbert/distilbert-base-uncased"
_PROPOSALS = 10
_SAMPLED_TEXTS, _LISTED = 500, 8
_CONTEXT = 16  # The model sees this many tokens on each side. The whole text would cost its length squared.
_CONTEXT_CHARACTERS = 2000  # The text is tokenised only this far past the last word that may change.
_WORDS_AT_ONCE = 32
_LONGEST_WINDOW = 256


class MaskedModel(Transformation):
    """Proposes the words that a masked language model finds likeliest (Garg and Ramakrishnan, 2020)."""

    swaps_words = checks_grammar = True

    def __init__(self, name: str, device: torch.device) -> None:
        tokenizer = hub.open_tokenizer(name)
        model, missing = hub.open_trained(name, "AutoModelForMaskedLM")
        if missing or tokenizer.backend.mask_token_id is None:
            given = option("substitutes", name)
            raise UnhorseError(f"{given} is no masked language model. Try `--substitutes mlm`.")
        known = tokenizer.whole_words().items()
        words = {index: word for index, word in known if word.isalpha() and word.lower() not in CLITICS}
        self._backend, self._model = tokenizer.backend, model.to(device)
        self._ids, self._words = torch.tensor(list(words), device=device), list(words.values())

    @classmethod
    def build(cls, *, strict: bool, device: torch.device) -> Transformation:
        return cls(_DEFAULT_MODEL, device)

    @torch.no_grad()
    def propose(self, text: str, words: Sequence[Span]) -> Proposals:
        backend, words = self._backend, [span for span in words if not in_contraction(text, *span)]
        seen = text[: max((end for _, end in words), default=0) + _CONTEXT_CHARACTERS]
        whole = backend(seen, return_special_tokens_mask=True, return_offsets_mapping=True, verbose=False)
        real = [token for token, special in enumerate(whole.special_tokens_mask) if not special]
        ids, offsets = [whole.input_ids[t] for t in real], [whole.offset_mapping[t] for t in real]
        opening, closing = (whole.input_ids[: real[0]], whole.input_ids[real[-1] + 1 :]) if real else ([], [])

        def masked(start: int, end: int) -> list[int]:
            first = bisect_right(offsets, start, key=lambda offset: offset[1])
            last = bisect_left(offsets, end, key=lambda offset: offset[0])
            before, after = ids[max(0, first - _CONTEXT) : first], ids[last : last + _CONTEXT]
            return [*opening, *before, backend.mask_token_id, *after, *closing]

        proposed: list[Sequence[str]] = []
        for first in range(0, len(words), _WORDS_AT_ONCE):
            rows = [torch.tensor(masked(*span)) for span in words[first : first + _WORDS_AT_ONCE]]
            batch = torch.nn.utils.rnn.pad_sequence(rows, True, backend.pad_token_id).to(self._ids.device)
            attended = (batch != backend.pad_token_id).long()
            logits = self._model(input_ids=batch, attention_mask=attended).logits
            at_mask = logits[torch.arange(len(rows)), (batch == backend.mask_token_id).long().argmax(1)]
            best = at_mask[:, self._ids].topk(min(_PROPOSALS, len(self._words))).indices
            proposed += [[self._words[index].lower() for index in row] for row in best.tolist()]
        return zip(words, proposed, strict=True)

    def word_lists(self, words: Sequence[str], texts: Sequence[str]) -> WordLists:
        """Return each word's commonest proposals in a sample of the texts, since they depend on context."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for text in texts[:: max(1, len(texts) // _SAMPLED_TEXTS)]:
            spans = [(w.start, w.end) for w in blank_tokenizer().locate(text, 100) if text[w.start].isalpha()]
            for (start, end), proposed in self.propose(text, spans):
                counts[text[start:end].lower()].update(proposed)
        return {word: [other for other, _ in seen.most_common(_LISTED)] for word, seen in counts.items()}


class _Reader:
    """Lets a Hugging Face model read a text of any length, window by window."""

    def __init__(self, name: str, kind: str, device: torch.device) -> None:
        tokenizer = hub.open_tokenizer(name)
        model, missing = hub.open_trained(name, kind)
        if any("pooler" not in key for key in missing):
            raise UnhorseError(f"{name} is not a trained model of the kind needed ({kind}). Name another.")
        self.backend, self.model, self.device = tokenizer.backend, model.to(device), device
        self._window = min(_LONGEST_WINDOW, hub.length_limit(model.config, tokenizer)) - 1

    def windows(self, text: str) -> list[Tensor]:
        encoded = self.backend(
            [str(text)], truncation=True, max_length=self._window, return_overflowing_tokens=True
        )
        return [torch.tensor([ids], device=self.device) for ids in encoded.input_ids]


@dataclass(frozen=True)
class SentenceConstraint:
    measure: Callable[[str], Tensor]
    slack: Callable[[Tensor, Tensor], Tensor]

    def slacks(self, original: str, texts: Sequence[str]) -> list[float]:
        """Return how far each of `texts` is within the limit. Below zero, it is outside."""
        with torch.no_grad():
            start = self.measure(original)
            return [float(self.slack(start, self.measure(text))) for text in texts]


def similarity_constraint(name: str, least: float, device: torch.device) -> SentenceConstraint:
    """Require a cosine of at least `least` between the two texts' mean hidden states."""
    reader = _Reader(name, "AutoModel", device)

    def mean_state(text: str) -> Tensor:
        return torch.cat([reader.model(ids).last_hidden_state[0] for ids in reader.windows(text)]).mean(0)

    return SentenceConstraint(mean_state, lambda old, new: torch.cosine_similarity(old, new, dim=0) - least)


def fluency_constraint(name: str, most: float, device: torch.device) -> SentenceConstraint:
    """Require a perplexity of at most `most` times the original's."""
    reader = _Reader(name, "AutoModelForCausalLM", device)
    start = torch.tensor([[reader.backend.bos_token_id or reader.backend.eos_token_id or 0]], device=device)

    def mean_loss(text: str) -> Tensor:
        losses = [
            torch.nn.functional.cross_entropy(
                reader.model(torch.cat([start, ids], 1)).logits[0, :-1], ids[0], reduction="none"
            )
            for ids in reader.windows(text)
        ]
        return torch.cat(losses).mean()

    return SentenceConstraint(mean_loss, lambda old, new: most - (new - old).exp())
