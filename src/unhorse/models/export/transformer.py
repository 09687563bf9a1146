"""The parts of a Hugging Face classifier, which read texts exactly as `Subwords` does."""

import json
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import tokenizers
import torch
from torch import Tensor, nn

from unhorse.models.export.parts import Parts, first_of_empty_texts, widened


def transformer_parts(model: Any, tokenizer: Any, max_length: int) -> Parts:
    """Return the parts of a model and a tokenizer from transformers."""
    stored = json.loads(tokenizer.backend_tokenizer.to_str()) | {"padding": None, "truncation": None}
    _stop_matching_special_tokens(stored)
    aliases = _alias_special_tokens(stored, set(tokenizer.all_special_ids), tokenizer.unk_token_id)
    served = tokenizers.Tokenizer.from_str(json.dumps(stored))
    boundary = _segment_boundary(served) if "token_type_ids" in tokenizer.model_input_names else None
    served.enable_truncation(max_length, direction=tokenizer.truncation_side)
    served.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
    module = _Transformer(
        model, max_length, tokenizer.pad_token_id, tokenizer.unk_token_id, aliases, boundary
    )
    return Parts(module, served, ("input_ids", "attention_mask"))


def _stop_matching_special_tokens(stored: dict[str, Any]) -> None:
    """Make a "[SEP]" in a text be read as text. tokenizer.json has no setting for that."""
    vocabulary = dict(stored["model"]["vocab"])
    kept = []
    for token in stored["added_tokens"]:
        if not token["special"]:
            kept.append(token)
        elif token["content"] not in vocabulary:
            # Such tokens are numbered in order, so this one keeps its place under an unprintable name.
            kept.append(token | {"content": f"\uffff{token['id']}\uffff", "normalized": False})
    stored["added_tokens"] = kept


def _alias_special_tokens(stored: dict[str, Any], special: set[int], unknown: int | None) -> range:
    """Give new ids to the special tokens that a text can still spell, as SentencePiece can "</s>".

    The module reads these ids as the unknown token, and the real ones then come only from the template.
    """
    vocabulary = stored["model"]["vocab"]
    plain = tokenizers.Tokenizer.from_str(json.dumps(stored))
    names = {index: plain.id_to_token(index) for index in sorted(special - {unknown})}
    spellable = [
        index
        for index, name in names.items()
        if unknown is not None
        and index < len(vocabulary)
        and index in plain.encode(name, add_special_tokens=False).ids
    ]
    if isinstance(vocabulary, list):  # An id is a place in this list, and the last of equal entries counts.
        first = len(vocabulary)
        vocabulary += [vocabulary[index] for index in spellable]
    else:
        first = 1 + max(*plain.get_vocab().values(), *special)
        vocabulary |= {names[index]: first + place for place, index in enumerate(spellable)}
    return range(first, first + len(spellable))


def _segment_boundary(tokenizer: tokenizers.Tokenizer) -> int | None:
    """Return the special token after which a pair's second segment starts, if it has one."""
    pair = tokenizer.encode("a", "a")
    if 1 not in pair.type_ids:
        return None
    last = pair.type_ids.index(1) - 1
    return int(pair.ids[last]) if pair.special_tokens_mask[last] else None


def _traceable_masks() -> AbstractContextManager[object]:
    """Make transformers 4 build a decoder's mask by broadcasting, as 5 does. `vmap` cannot be traced."""
    masks = sys.modules.get("transformers.masking_utils")
    if not hasattr(masks, "_vmap_for_bhqkv"):
        return nullcontext()
    from unittest.mock import patch

    def broadcasting(rule: Callable[..., Tensor]) -> Callable[..., Tensor]:
        return lambda texts, heads, queries, keys: rule(
            texts[:, None, None, None], heads[:, None, None], queries[:, None], keys
        ).expand(texts.shape[0], heads.shape[0], queries.shape[0], keys.shape[0])

    return patch.multiple(masks, _vmap_for_bhqkv=broadcasting, TransformGetItemToIndex=nullcontext)


class _Transformer(nn.Module):
    def __init__(
        self, model: Any, max_length: int, empty: int, unknown: int, aliases: range, boundary: int | None
    ) -> None:
        super().__init__()
        self.model = model
        self.max_length = max_length
        self.empty = empty
        self.unknown = unknown
        self.aliases = aliases
        self.boundary = boundary

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        ids, mask = widened(ids, self.max_length), widened(mask, self.max_length)
        if self.aliases:
            ids = ids.masked_fill((ids >= self.aliases.start) & (ids < self.aliases.stop), self.unknown)
            ids = torch.where(ids >= self.aliases.stop, ids - len(self.aliases), ids)
        empty = first_of_empty_texts(mask)
        ids = ids.masked_fill(mask == 0, self.model.config.pad_token_id).masked_fill(empty, self.empty)
        inputs = {"input_ids": ids, "attention_mask": mask.masked_fill(empty, 1)}
        if self.boundary is not None:
            ends = (ids == self.boundary).long()
            inputs["token_type_ids"] = (ends.cumsum(1) > ends).long() * mask
        with _traceable_masks():
            logits: Tensor = self.model(**inputs).logits
        return logits
