"""A Hugging Face causal language model. It reads each line on its own, between its start and end marks."""

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy

from unhorse.errors import UnhorseError
from unhorse.models.hugging_face import hub
from unhorse.models.language.recurrent import CorpusLoss
from unhorse.notes import Note
from unhorse.text.batches import pad, scoring_batches

_LONGEST_WINDOW = 1024
_TOKENS_AT_ONCE = 512
_LINES_AT_ONCE = 1000


@dataclass(frozen=True)
class CausalModel:
    model: Any
    backend: Any
    start: int
    end: int
    unknown: int
    """The id of the unknown token, or -1 if the tokenizer can spell every text."""
    window: int

    @classmethod
    def open(cls, name: str, device: torch.device) -> "CausalModel":
        tokenizer = hub.open_tokenizer(name)
        model, missing = hub.open_trained(name, "AutoModelForCausalLM")
        backend = tokenizer.backend
        if missing or backend.eos_token_id is None or _looks_ahead(model):
            raise UnhorseError(
                f"{name} is not a trained left-to-right language model. Name one such as gpt2."
            )
        end = backend.eos_token_id
        unknown = backend.unk_token_id
        return cls(
            model.to(device),
            backend,
            end if backend.bos_token_id is None else backend.bos_token_id,
            end,
            -1 if unknown in (None, end) else unknown,
            min(_LONGEST_WINDOW, hub.length_limit(model.config, tokenizer)),
        )

    @cached_property
    def cache_name(self) -> str:
        """The argument and the output that hold the attention cache. Transformers 5 renamed them."""
        return "cache" if "cache" in inspect.signature(self.model.forward).parameters else "past_key_values"

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        ids: list[list[int]] = self.backend(list(texts), add_special_tokens=False, verbose=False).input_ids
        return ids

    def measure(self, name: str, lines: Iterator[str], notes: list[Note]) -> CorpusLoss:
        """Score the lines of the corpus of that `name`, each on its own."""
        total = CorpusLoss()
        texts = filter(None, map(str.strip, lines))
        while batch := list(islice(texts, _LINES_AT_ONCE)):
            encoded = self.encode(batch)
            total.loss += self.loss(encoded)
            total.tokens += sum(len(ids) + 1 for ids in encoded)
            total.words += sum(len(text.split()) + 1 for text in batch)
            total.lines += len(batch)
            total.unknown += sum(ids.count(self.unknown) for ids in encoded)
        if not total.lines:
            raise UnhorseError(f"{name} holds no text, so there is nothing to score.")
        return total

    @torch.no_grad()
    def loss(self, lines: Sequence[Sequence[int]]) -> float:
        """Return the summed negative log-probability of the lines' tokens and ends."""
        windows, firsts = zip(*(one for line in lines for one in self._windows(line)), strict=True)
        sequences = [np.array(ids, np.int32) for ids in windows]
        total = 0.0
        for rows in scoring_batches(sequences, _TOKENS_AT_ONCE):
            # Padding follows the text, which therefore cannot see it.
            ids = torch.from_numpy(pad(sequences, rows)).to(self.model.device)
            inputs = ids[:, :-1]
            logits = self.model(inputs, attention_mask=torch.ones_like(inputs), use_cache=False).logits
            for row, own, targets in zip(rows, logits, ids[:, 1:], strict=True):
                scored = slice(firsts[row], len(sequences[row]) - 1)
                total += float(cross_entropy(own[scored], targets[scored], reduction="sum"))
        return total

    def _windows(self, line: Sequence[int]) -> Iterator[tuple[list[int], int]]:
        """Yield a line's windows, each with its first prediction that counts. They overlap by half."""
        ids = [self.start, *line, self.end]
        done = 0
        while done < len(ids) - 1:
            first = max(0, done - self.window // 2)
            yield ids[first : first + self.window + 1], done - first
            done = first + self.window


@torch.no_grad()
def _looks_ahead(model: Any) -> bool:
    """Say whether the model sees later tokens, as RoBERTa does when it is loaded as a causal model."""
    ids = torch.tensor([[5, 6, 7], [5, 6, 8]])
    first, second = model(ids, attention_mask=torch.ones_like(ids)).logits[:, :2]
    return not torch.allclose(first, second, rtol=1e-4, atol=1e-4)
