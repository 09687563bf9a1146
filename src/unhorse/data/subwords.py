"""A Hugging Face tokenizer, made to serve the same batches and views as the built-in one.

A token's code is its id plus one, so that zero is padding for every model, with its segment in the high bits.
"""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unhorse.data.batches import Sequences
from unhorse.data.examples import Pair
from unhorse.data.tokenizer import Tokenizer, Word

SEGMENT = 2**24
_CHUNK = 500


@dataclass(frozen=True)
class Subwords:
    backend: Any

    def encode(self, texts: Sequence[str], max_length: int) -> Sequences:
        segment = SEGMENT if "token_type_ids" in self.backend.model_input_names else 0
        marks, sequences = set(self.backend.all_special_ids), []
        for found in self._encodings(texts, max_length):
            ids = found.ids
            if self.backend.unk_token_id is not None and marks.intersection(ids):
                # A SentencePiece vocabulary spells "</s>" as the real one, even when told that it is text.
                typed = zip(ids, found.sequence_ids, strict=True)
                ids = [
                    i if part is None or i not in marks else self.backend.unk_token_id for i, part in typed
                ]
            # A model that adds no special token would have nothing to read in an empty text.
            codes = np.array(ids or [self.backend.pad_token_id], np.int32) + 1
            sequences.append(codes + segment * np.array(found.type_ids or [0], np.int32))
        return sequences

    def longer_than(self, texts: Sequence[str], max_length: int) -> int:
        return sum(len(encoding.ids) > max_length for encoding in self._encodings(texts, max_length + 1))

    def locate(self, text: str, max_length: int) -> list[Word]:
        """The whole words that the model reads, each with its pieces."""
        (encoding,) = self._encodings([text], max_length)
        spans = [(word.start, word.end) for word in Tokenizer.of([]).locate(text, sys.maxsize)]
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        words: list[Word] = []
        for token, (part, (start, end)) in enumerate(
            zip(encoding.sequence_ids, encoding.offsets, strict=True)
        ):
            shift = len(text) - len(self._gap + text.second) if isinstance(text, Pair) and part else 0
            touched = spans[bisect_right(ends, start + shift) : bisect_left(starts, end + shift)]
            if part is None or not touched:
                continue
            start, end = touched[0][0], touched[-1][1]
            if words and start < words[-1].end:
                last = words.pop()
                words.append(Word(last.start, max(end, last.end), slice(last.tokens.start, token + 1)))
            else:
                words.append(Word(start, end, slice(token, token + 1)))
        return words

    def whole_words(self) -> dict[int, str]:
        """The ids that stand for a word on their own, and not for a fragment or a special token."""
        ids = sorted(set(self.backend.get_vocab().values()) - set(self.backend.all_special_ids))
        spelt = (word.strip() for word in self.backend.batch_decode([[index] for index in ids]))
        # Most single characters are only there to spell rare words with.
        words = {i: w for i, w in zip(ids, spelt, strict=True) if w.isalnum() and (len(w) > 1 or w in "aiI")}
        pieces = self.pieces(list(words.values()))
        return {i: word for (i, word), found in zip(words.items(), pieces, strict=True) if found == [i]}

    def not_words(self, rows: int) -> tuple[int, ...]:
        """Of a table with that many rows, which may be more than there are tokens."""
        return tuple(sorted(set(range(rows)) - self.whole_words().keys()))

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Each word's ids, as it would be read in the middle of a sentence."""
        lead = len(self.backend("a", add_special_tokens=False).input_ids)
        found = (
            self.backend([f"a {word}" for word in words], add_special_tokens=False).input_ids if words else []
        )
        return [ids[lead:] for ids in found]

    @cached_property
    def _gap(self) -> str:
        """GPT-2 puts nothing between a pair's halves, so there the second starts on a new line."""
        added = self.backend.num_special_tokens_to_add
        return "" if added(pair=True) > added(pair=False) else "\n"

    def _encodings(self, texts: Sequence[str], max_length: int) -> Iterator[Any]:
        for start in range(0, len(texts), _CHUNK):
            chunk = texts[start : start + _CHUNK]
            given = [
                (text.first, self._gap + text.second) if isinstance(text, Pair) else text for text in chunk
            ]
            yield from self.backend(given, truncation=True, max_length=max_length).encodings
