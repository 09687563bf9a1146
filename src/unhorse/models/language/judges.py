"""The pretrained models that judge whether an edit keeps a text's meaning and its fluency.

They never see the victim or the label, so they are not fooled along with the victim.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

import numpy as np
import torch
from torch import Tensor

from unhorse.errors import UnhorseError, option
from unhorse.models.hugging_face import hub
from unhorse.models.hugging_face.network import open_classifier
from unhorse.runtime.devices import choose_device
from unhorse.text.texts import Pair
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import Constraints, Limit
from unhorse.text.tokenizer import Word

_LEAST = 0.9  # Each direction must have this probability.
_CONTEXT_WORDS = 5  # The judge costs most of the time, and a word's sense seldom hangs on farther words.
_NEARBY = 500  # So many characters on each side hold those words.
_LONGEST_WINDOW = 256
_SENTENCE_END = re.compile(r"(?<=[.!?‖])\s+|\n")


class Entailed:
    """Allows those edits of other `constraints` after which a sentence and its original entail each other."""

    def __init__(self, constraints: Constraints, name: str, device: str) -> None:
        self._constraints = constraints
        self._model = open_classifier(name, choose_device(device))
        classes = [label.lower() for label in self._model.classes]
        if "entailment" not in classes:
            raise UnhorseError(
                f"{option('entailment_model', name)} has no class named entailment. Name a model that was "
                "trained for natural language inference, or leave the option out."
            )
        self._column = classes.index("entailment")

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        space = self._constraints.space(text, located, read)
        changes = []
        for swap in space.swaps.tolist():
            ((start, end, new),) = space.edits([swap])
            before, after = text[max(0, start - _NEARBY) : start], text[end : end + _NEARBY]
            passages = changed_passages(before + text[start:end] + after, before + new + after)
            changes += [(swap, *passage) for passage in passages]
        refused = self._not_entailed(changes)
        # Most swaps fail the first direction, and need no second.
        refused |= self._not_entailed([(swap, new, old) for swap, old, new in changes if swap not in refused])
        return space.without(*refused)

    def _not_entailed(self, changes: Sequence[tuple[int, str, str]]) -> set[int]:
        """Return the swaps whose first passage does not entail their second."""
        pairs = [Pair(first, second) for _, first, second in changes]
        scores = self._model.probabilities(pairs)[:, self._column] if pairs else np.zeros(0)
        return {swap for (swap, _, _), score in zip(changes, scores, strict=True) if score < _LEAST}


def changed_passages(old: str, new: str) -> list[tuple[str, str]]:
    """Return the sentences that differ, without the words that are far from any difference."""
    before, after = _SENTENCE_END.split(old), _SENTENCE_END.split(new)
    pairs = zip(before, after, strict=True) if len(before) == len(after) else [(old, new)]
    return [_trimmed(first.split(), second.split()) for first, second in pairs if first != second]


def _trimmed(first: list[str], second: list[str]) -> tuple[str, str]:
    def spare(ones: Sequence[str], others: Sequence[str]) -> int:
        same = takewhile(lambda pair: pair[0] == pair[1], zip(ones, others, strict=False))
        return max(0, len(list(same)) - _CONTEXT_WORDS)

    start = spare(first, second)
    end = spare(first[start:][::-1], second[start:][::-1])
    return " ".join(first[start : len(first) - end]), " ".join(second[start : len(second) - end])


class _WindowedModel:
    """A Hugging Face model that reads a text of any length, window by window."""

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
    reader = _WindowedModel(name, "AutoModel", device)

    @torch.no_grad()
    def mean_state(text: str) -> Tensor:
        return torch.cat([reader.model(ids).last_hidden_state[0] for ids in reader.windows(text)]).mean(0)

    def slacks(original: str, texts: Sequence[str]) -> list[float]:
        before = mean_state(original)
        return [float(torch.cosine_similarity(before, mean_state(text), dim=0)) - least for text in texts]

    return slacks


def fluency_limit(name: str, most: float, device: str) -> Limit:
    """Require a perplexity of at most `most` times the original's."""
    reader = _WindowedModel(name, "AutoModelForCausalLM", device)
    first_id = reader.backend.bos_token_id or reader.backend.eos_token_id or 0
    start = torch.tensor([[first_id]], device=reader.device)

    @torch.no_grad()
    def mean_loss(text: str) -> Tensor:
        losses = []
        for ids in reader.windows(text):
            logits = reader.model(torch.cat([start, ids], 1)).logits[0, :-1]
            losses.append(torch.nn.functional.cross_entropy(logits, ids[0], reduction="none"))
        return torch.cat(losses).mean()

    def slacks(original: str, texts: Sequence[str]) -> list[float]:
        before = mean_loss(original)
        return [most - float((mean_loss(text) - before).exp()) for text in texts]

    return slacks
