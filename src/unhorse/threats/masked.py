"""A masked language model's proposals (Garg and Ramakrishnan, 2020)."""

from collections.abc import Sequence

import torch

from unhorse.errors import UnhorseError
from unhorse.models import hub
from unhorse.threats.transformations import Span

_PROPOSALS = 10
_CONTEXT = 16  # Tokens on each side. The whole text for each word would cost the square of its length.
_WORDS_AT_ONCE = 32


class MaskedModel:
    checks_grammar = True

    def __init__(self, name: str, device: torch.device) -> None:
        tokenizer = hub.open_tokenizer(name)
        model, missing = hub.open_model(name, "AutoModelForMaskedLM")
        if missing or tokenizer.backend.mask_token_id is None:
            raise UnhorseError(f"--substitutes {name} is no masked language model. Try --substitutes mlm.")
        words = {index: word for index, word in tokenizer.whole_words().items() if word.isalpha()}
        self._backend, self._model = tokenizer.backend, model.to(device).eval()
        self._ids, self._words = torch.tensor(list(words), device=device), list(words.values())

    @torch.no_grad()
    def propose(self, text: str, spans: Sequence[Span]) -> list[Sequence[str]]:
        backend = self._backend
        whole = backend(
            str(text), return_special_tokens_mask=True, return_offsets_mapping=True, verbose=False
        )
        real = [token for token, special in enumerate(whole.special_tokens_mask) if not special]
        ids, offsets = [whole.input_ids[t] for t in real], [whole.offset_mapping[t] for t in real]
        opening, closing = (whole.input_ids[: real[0]], whole.input_ids[real[-1] + 1 :]) if real else ([], [])

        def masked(start: int, end: int) -> list[int]:
            first, last = sum(stop <= start for _, stop in offsets), sum(begin < end for begin, _ in offsets)
            before, after = ids[max(0, first - _CONTEXT) : first], ids[last : last + _CONTEXT]
            return [*opening, *before, backend.mask_token_id, *after, *closing]

        found: list[Sequence[str]] = []
        for first in range(0, len(spans), _WORDS_AT_ONCE):
            rows = [torch.tensor(masked(*span)) for span in spans[first : first + _WORDS_AT_ONCE]]
            batch = torch.nn.utils.rnn.pad_sequence(rows, True, backend.pad_token_id).to(self._ids.device)
            logits = self._model(
                input_ids=batch, attention_mask=(batch != backend.pad_token_id).long()
            ).logits
            at_mask = logits[torch.arange(len(rows)), (batch == backend.mask_token_id).long().argmax(1)]
            best = at_mask[:, self._ids].topk(min(_PROPOSALS, len(self._words))).indices
            found += [[self._words[index].lower() for index in row] for row in best.tolist()]
        return found
