"""A Hugging Face tokenizer with the same interface as the built-in one.

A token's code is its id plus one, so that zero is padding for every model, with its segment in the high bits.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from unhorse.text.batches import Sequences
from unhorse.text.texts import Pair
from unhorse.text.tokenizer import Word, blank_tokenizer, head_of, in_chunks

SEGMENT = 2**24


@dataclass(frozen=True)
class Subwords:
    backend: Any

    unit = "tokens"

    def encode(self, texts: Sequence[str], max_length: int) -> Sequences:
        segment = SEGMENT if "token_type_ids" in self.backend.model_input_names else 0
        special = set(self.backend.all_special_ids)
        unknown = self.backend.unk_token_id
        sequences = []
        for encoding in self._encodings(texts, max_length):
            ids = encoding.ids
            if unknown is not None and special.intersection(ids):
                # A SentencePiece vocabulary spells "</s>" as the real one, even when told that it is text.
                with_parts = zip(ids, encoding.sequence_ids, strict=True)
                ids = [i if part is None or i not in special else unknown for i, part in with_parts]
            # A model that adds no special token would have nothing to read in an empty text.
            codes = np.array(ids or [self.backend.pad_token_id], np.int32) + 1
            sequences.append(codes + segment * np.array(encoding.type_ids or [0], np.int32))
        return sequences

    def deletes_first(self, characters: str) -> bool:
        """Say no, since the library looks for its added tokens before it deletes anything."""
        return False

    def head(self, text: str, tokens: int) -> str:
        def count(start: str) -> int:
            return len(self.backend(start, add_special_tokens=False, verbose=False).input_ids)

        return text if self.backend.truncation_side == "left" else head_of(text, tokens, count)

    def longer_than(self, texts: Sequence[str], max_length: int) -> int:
        return sum(len(encoding.ids) > max_length for encoding in self._encodings(texts, max_length + 1))

    def locate(self, text: str, max_length: int) -> list[Word]:
        """Return the whole words that the model reads, each with its subword tokens."""
        (encoding,) = self._encodings([text], max_length)
        reach = max((end for _, end in encoding.offsets), default=0)
        if isinstance(text, Pair):
            reach += len(text) - len(text.second)
        # Even a character such as ½ is only a few of the built-in tokens.
        spans = [(word.start, word.end) for word in blank_tokenizer().locate(text, 4 * reach)]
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
        """Map each id that stands for a whole word, and not a fragment or a special token, to that word."""
        ids = sorted(set(self.backend.get_vocab().values()) - set(self.backend.all_special_ids))
        spelt = (word.strip() for word in self.backend.batch_decode([[index] for index in ids]))
        # Most single characters are only there to spell rare words with.
        words = {i: w for i, w in zip(ids, spelt, strict=True) if w.isalnum() and (len(w) > 1 or w in "aiI")}
        pieces = self.pieces(list(words.values()))
        return {i: word for (i, word), tokens in zip(words.items(), pieces, strict=True) if tokens == [i]}

    def non_word_ids(self, rows: int) -> tuple[int, ...]:
        """List the rows of the embedding matrix that are not words. It may have more `rows` than tokens."""
        return tuple(sorted(set(range(rows)) - self.whole_words().keys()))

    def pieces(self, words: Sequence[str]) -> list[list[int]]:
        """Return each word's ids, as it would be read in the middle of a sentence."""
        lead = len(self.backend("a", add_special_tokens=False).input_ids)
        phrases = [f"a {word}" for word in words]
        encoded = self.backend(phrases, add_special_tokens=False).input_ids if phrases else []
        return [ids[lead:] for ids in encoded]

    @cached_property
    def _gap(self) -> str:
        """Return a line break to part a pair's halves if the model, like GPT-2, puts no token there."""
        added = self.backend.num_special_tokens_to_add
        return "" if added(pair=True) > added(pair=False) else "\n"

    def _encodings(self, texts: Sequence[str], max_length: int) -> Iterator[Any]:
        for chunk in in_chunks(texts):
            heads = [self.head(text, max_length) for text in chunk]
            given = [
                (text.first, self._gap + text.second) if isinstance(text, Pair) else text for text in heads
            ]
            yield from self.backend(given, truncation=True, max_length=max_length).encodings
