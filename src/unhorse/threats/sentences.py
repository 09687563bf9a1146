"""Limits on a whole changed text: how like the original it stays, and how fluent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from unhorse.errors import UnhorseError
from unhorse.models import hub

_LONGEST_WINDOW = 256


class _Reader:
    """A Hugging Face model that reads a text of any length, window by window."""

    def __init__(self, name: str, kind: str, device: torch.device) -> None:
        tokenizer = hub.open_tokenizer(name)
        model, missing = hub.open_model(name, kind)
        if any("pooler" not in key for key in missing):
            raise UnhorseError(f"{name} is not a trained model of the kind needed ({kind}). Name another.")
        self.backend, self.model, self.device = tokenizer.backend, model.to(device).eval(), device
        self._window = min(_LONGEST_WINDOW, hub.length_limit(model.config, tokenizer)) - 1

    def windows(self, text: str) -> list[Tensor]:
        found = self.backend(
            [str(text)], truncation=True, max_length=self._window, return_overflowing_tokens=True
        )
        return [torch.tensor([ids], device=self.device) for ids in found.input_ids]


@dataclass(frozen=True)
class SentenceConstraint:
    measure: Callable[[str], Tensor]
    slack: Callable[[Tensor, Tensor], Tensor]

    def slacks(self, original: str, texts: Sequence[str]) -> list[float]:
        """For each of `texts`, how far it is within the limit. Below zero it is outside."""
        with torch.no_grad():
            start = self.measure(original)
            return [float(self.slack(start, self.measure(text))) for text in texts]


def similarity_judge(name: str, least: float, device: torch.device) -> SentenceConstraint:
    """The cosine between the two texts' mean states."""
    reader = _Reader(name, "AutoModel", device)

    def mean_state(text: str) -> Tensor:
        return torch.cat([reader.model(ids).last_hidden_state[0] for ids in reader.windows(text)]).mean(0)

    return SentenceConstraint(mean_state, lambda old, new: torch.cosine_similarity(old, new, dim=0) - least)


def fluency_judge(name: str, most: float, device: torch.device) -> SentenceConstraint:
    """The changed text's perplexity over the original's."""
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
