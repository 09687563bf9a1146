"""The threats that provably cannot fool a model, on any text.

Each answer is read from the model itself, so a model that was stored with another tokenizer gets its own. A
threat that folding undoes on most texts is not among them. Case is one example: the Greek nu looks like
an N as a capital and like a v as a small letter, so no folding of look-alikes can ignore its case.
"""

import json
import re
from typing import Any

from tokenizers import Regex, normalizers

from unhorse.text.evasions.gaps import INVISIBLES
from unhorse.text.tokenizer import Tokenizer

_ONE_CHARACTER = re.compile(
    r"\[(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])+\]"
)  # This is a class, and no more.


def immunities(model: Any, target: int | None) -> list[str]:
    """Name the threats. `target` is the class that the attacker aims for, if there is one."""
    proofs = {
        "invisible": _deletes_first(getattr(model, "tokenizer", None), INVISIBLES),
        "padding": target is not None and harmless_class(model) == target,
    }
    return [name for name, holds in proofs.items() if holds]


def harmless_class(model: Any) -> int | None:
    """Return the class into which no added text can take a text. A network states it as `harmless`."""
    return getattr(getattr(model, "network", None), "harmless", None)


def _deletes_first(tokenizer: Any, characters: str) -> bool:
    """Say whether the characters are deleted wherever they stand, before any other step can see them.

    A later deletion is not enough: by then they may have kept two letters from composing, or broken a tag.
    """
    if not isinstance(tokenizer, Tokenizer) or tokenizer.backend.get_added_tokens_decoder():
        return False
    normalizer = tokenizer.backend.normalizer
    steps = {} if normalizer is None else json.loads(normalizer.__getstate__())
    while steps.get("normalizers"):
        steps = steps["normalizers"][0]
    pattern = steps.get("pattern", {}).get("Regex", "")
    if not _ONE_CHARACTER.fullmatch(pattern):
        return False
    return not normalizers.Replace(Regex(pattern), steps["content"]).normalize_str(characters)
