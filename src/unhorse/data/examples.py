"""Labelled texts, and what makes two texts the same."""

import hashlib
import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

# An HTML tag, but not the stretch between the signs of "a <b and c> d". Also read by the tokenizer.
_ATTRIBUTE = r"""\s+[a-zA-Z-]+\s*=\s*(?:"[^"<>]*"|'[^'<>]*'|[^\s"'<>]+)"""
MARKUP = rf"<!--[^<>]*-->|</?[a-zA-Z][a-zA-Z0-9]*(?::[a-z]+)?(?:{_ATTRIBUTE})*\s*(?:/\s*)?>"


@dataclass(frozen=True)
class Examples:
    texts: list[str]
    labels: list[str]

    def __len__(self) -> int:
        return len(self.texts)

    def take(self, rows: Iterable[int]) -> "Examples":
        rows = list(rows)
        return Examples([self.texts[row] for row in rows], [self.labels[row] for row in rows])

    def class_counts(self) -> dict[str, int]:
        return dict(sorted(Counter(self.labels).items()))

    @cached_property
    def keys(self) -> list[bytes]:
        """Equal for duplicates: texts that differ only in case, spacing or markup."""
        return [hashlib.blake2b(bare(text).encode(), digest_size=16).digest() for text in self.texts]

    def digest(self) -> str:
        digest = hashlib.sha256()
        for row in zip(self.texts, self.labels, strict=True):
            digest.update(json.dumps(row).encode())
        return digest.hexdigest()


def bare(text: str) -> str:
    """The text without markup, case or spaces. Empty when there is nothing to read."""
    folded = unicodedata.normalize("NFKC", re.sub(MARKUP, "", text)).casefold()
    return "".join(folded.replace("’", "'").split())
