"""A masked language model from Hugging Face, and the substitutes that it proposes for a word."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from unhorse.errors import UnhorseError, option
from unhorse.models.hugging_face import hub
from unhorse.registry import TRANSFORMATIONS
from unhorse.runtime.devices import choose_device
from unhorse.settings.audit import Preset
from unhorse.text.synonyms.english import CLITICS, FUNCTION_WORDS, english, in_contraction
from unhorse.text.synonyms.transformations import Transformation, WordLists
from unhorse.text.texts import Proposals, Span
from unhorse.text.tokenizer import blank_tokenizer

DEFAULT_MASKED_MODEL = "distilbert/distilbert-base-uncased"
_CONTEXT = 16  # The model sees this many tokens on each side. The whole text would cost its length squared.
_CONTEXT_CHARACTERS = 2000  # The text is tokenised only this far past the last word that may change.
_WORDS_AT_ONCE = 32
_PROPOSALS, _PARAPHRASES = 10, 30
# These bound a paraphrase's log-probability, and how far it may be below the original's.
_LEAST_FIT, _WORSE_FIT = -9.0, 3.0
_LIKENESS = 0.15
_SAMPLED_TEXTS = 500
_LISTED = 8


class MaskedLanguageModel:
    def __init__(self, name: str, device: torch.device, refusal: str) -> None:
        """Open the model, and raise `refusal` if it is of another kind."""
        tokenizer = hub.open_tokenizer(name)
        if tokenizer.backend.mask_token_id is None:
            raise UnhorseError(refusal)
        model, missing = hub.open_trained(name, "AutoModelForMaskedLM")
        if missing:
            raise UnhorseError(refusal)
        known = {index: word for index, word in tokenizer.whole_words().items() if word.isalpha()}
        self._backend = tokenizer.backend
        self._model = model.to(device)
        self._ids = torch.tensor(list(known), device=device)
        self.words = list(known.values())
        """The whole words that it can propose."""

    def log_probabilities(
        self, text: str, spans: Sequence[tuple[int, int]], *, shows_original: bool = False
    ) -> Iterator[Tensor]:
        """Yield, for each span, the log-probability of each of `words` in its place.

        With `shows_original` the model first reads the passage unmasked, which draws it to words of a like
        meaning (Qiang et al., 2020).
        """
        backend = self._backend
        seen = text[: max((end for _, end in spans), default=0) + _CONTEXT_CHARACTERS]
        whole = backend(seen, return_special_tokens_mask=True, return_offsets_mapping=True, verbose=False)
        real = [token for token, special in enumerate(whole.special_tokens_mask) if not special]
        ids = [whole.input_ids[token] for token in real]
        offsets = [whole.offset_mapping[token] for token in real]
        opening, closing = (whole.input_ids[: real[0]], whole.input_ids[real[-1] + 1 :]) if real else ([], [])

        def masked(start: int, end: int) -> list[int]:
            first = bisect_right(offsets, start, key=lambda offset: offset[1])
            last = bisect_left(offsets, end, key=lambda offset: offset[0])
            before, after = ids[max(0, first - _CONTEXT) : first], ids[last : last + _CONTEXT]
            original = [*before, *ids[first:last][:_CONTEXT], *after, *closing] if shows_original else []
            return [*opening, *original, *before, backend.mask_token_id, *after, *closing]

        for first in range(0, len(spans), _WORDS_AT_ONCE):
            yield from self._at_masks([masked(*span) for span in spans[first : first + _WORDS_AT_ONCE]])

    def likeness(self, row: int, other: int) -> float:
        """Return the cosine between two of `words` in the embedding matrix."""
        return float(self._directions[other] @ self._directions[row])

    @cached_property
    def _directions(self) -> Tensor:
        vectors = self._model.get_input_embeddings().weight.detach()[self._ids].cpu()
        return torch.nn.functional.normalize(vectors - vectors.mean(0))

    @torch.no_grad()
    def _at_masks(self, rows: list[list[int]]) -> Tensor:
        backend = self._backend
        batch = pad_sequence(list(map(torch.tensor, rows)), True, backend.pad_token_id).to(self._ids.device)
        logits = self._model(input_ids=batch, attention_mask=(batch != backend.pad_token_id).long()).logits
        at_mask: Tensor = logits[torch.arange(len(rows)), (batch == backend.mask_token_id).long().argmax(1)]
        return at_mask.log_softmax(1)[:, self._ids].cpu()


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
            likeliest = [one for one in self._likeliest(likely, _PARAPHRASES) if self._is_like(word, one)]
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
