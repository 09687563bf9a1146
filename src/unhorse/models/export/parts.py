"""The interface through which a kind of model says how it is exported, and the default for a network."""

from dataclasses import dataclass

import tokenizers
import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from unhorse.text.batches import PAD
from unhorse.text.texts import SEPARATOR
from unhorse.text.tokenizer import UNKNOWN


@dataclass(frozen=True)
class Parts:
    """What an export is made from."""

    module: nn.Module
    """It maps `inputs`, each shaped (texts, tokens), to logits. There may be no tokens at all.

    It is traced, so a Python branch or loop on a shape or a value is fixed to what one example does, and so
    is the result of `int` or `item`. A size that depends on the values must stay a tensor.
    """
    tokenizer: tokenizers.Tokenizer
    """It is saved as it is, so its padding and truncation are set."""
    inputs: tuple[str, ...] = ("input_ids",)
    """The other name that may follow is `attention_mask`."""


def parts_from_ids(
    network: nn.Module,
    tokenizer: tokenizers.Tokenizer,
    max_length: int | None,
    *,
    pairs: bool,
    empty: int = UNKNOWN,
) -> Parts:
    """Return the parts of any network from ids to logits that is not affected by `PAD` on the right.

    The network reads a text's first `max_length` tokens, and the one token `empty` if the text has none.
    With `pairs`, it reads two texts with `SEPARATOR` between them.
    """
    served = tokenizers.Tokenizer.from_str(tokenizer.to_str())
    served.no_padding()
    served.no_truncation()
    if pairs:
        between = served.encode(SEPARATOR, add_special_tokens=False)
        separator = {"id": "separator", "ids": between.ids, "tokens": between.tokens}
        served.post_processor = tokenizers.processors.TemplateProcessing("$A", "$A separator $B", [separator])
    if max_length is not None:
        # The library shortens a pair's longer half, so it keeps enough of both for the module to cut the end.
        served.enable_truncation(max_length * (2 if pairs else 1) + served.num_special_tokens_to_add(pairs))
    served.enable_padding(pad_id=PAD, pad_token=served.id_to_token(PAD) or "<pad>")
    return Parts(_FromIds(network, max_length, empty), served)


def widened(batch: Tensor, max_length: int | None) -> Tensor:
    """Add a column of zeros, so that a batch of empty texts has one, and cut the batch to `max_length`."""
    return pad(batch, (0, 1))[:, :max_length]


def first_of_empty_texts(real: Tensor) -> Tensor:
    """Mark the first place of each text that has no token. `real` is nonzero on the tokens."""
    return (torch.arange(real.shape[1]) == 0) & (real == 0)


class _FromIds(nn.Module):
    def __init__(self, network: nn.Module, max_length: int | None, empty: int) -> None:
        super().__init__()
        self.network = network
        self.max_length = max_length
        self.empty = empty

    def forward(self, ids: Tensor) -> Tensor:
        ids = widened(ids, self.max_length)
        logits: Tensor = self.network(ids.masked_fill(first_of_empty_texts(ids), self.empty))
        return logits
