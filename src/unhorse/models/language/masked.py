"""A masked language model from Hugging Face, which says what words could stand at a place in a text."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from unhorse.errors import UnhorseError
from unhorse.models.hugging_face import hub

DEFAULT_MASKED_MODEL = "distilbert/distilbert-base-uncased"
_CONTEXT = 16  # The model sees this many tokens on each side. The whole text would cost its length squared.
_CONTEXT_CHARACTERS = 2000  # The text is tokenised only this far past the last word that may change.
_WORDS_AT_ONCE = 32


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
