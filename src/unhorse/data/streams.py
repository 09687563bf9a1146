"""A corpus as one stream of ids, with an end mark after each line, and its splits and vocabulary."""

import hashlib
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, pairwise

import numpy as np
from numpy.typing import NDArray

from unhorse.errors import UnhorseError
from unhorse.notes import Note
from unhorse.text.tokenizer import MARKS, UNKNOWN, UNSPACED_RUN, Tokenizer

Ids = NDArray[np.int32]

END = 0
_HELD_OUT = 0.1
_BLOCKS = 100
_UNKNOWN_SHARE_TO_NOTE = 0.05
_MARKED_SHARE = 0.005  # A text that only mentions the mark has less.
_USUAL_VOCABULARY = 20_000
_PIECE = re.compile(r".{1,50000}\S{0,1000}", re.DOTALL)  # Some corpora are one line.
_ATTACHED_PUNCTUATION = re.compile(r"[^\W\d][,;:!?]+(?!\S)|\w\w\.\s*$")


@dataclass(frozen=True)
class Stream:
    ids: Ids
    words: list[str]
    """The ids index this list, which holds `MARKS` and then every word of the text."""

    @classmethod
    def of(cls, name: str, lines: Iterable[str], cutter: Tokenizer) -> "Stream":
        """Tokenize the lines into a stream, skipping those without a token."""
        ids = array("i")
        numbers = {mark: number for number, mark in enumerate(MARKS)}
        for line in lines:
            before = len(ids)
            for piece in _PIECE.finditer(line):
                ids.extend([numbers.setdefault(word, len(numbers)) for word in cutter.cut(piece[0])])
            if len(ids) > before and ids[-1] != END:
                ids.append(END)
        if not ids:
            raise UnhorseError(f"{name} holds no text. Give a file with a sentence or a text on each line.")
        return cls(np.frombuffer(ids, np.int32), list(numbers))

    def read_by(self, tokenizer: Tokenizer) -> Ids:
        return tokenizer.ids_of(self.words)[self.ids]

    def digest(self) -> str:
        digest = hashlib.sha256(self.ids.data)
        digest.update("\n".join(self.words).encode())
        return digest.hexdigest()[:16]

    def split(self, parts: int, seed: int) -> list["Stream"]:
        """Return the rest and then `parts` held-out tenths, each of runs of lines from all over the text."""
        ends = np.flatnonzero(self.ids == END) + 1
        size = len(self.ids) / _BLOCKS
        even = (size * np.arange(1, _BLOCKS + 1)).round().astype(int)
        snapped = ends[np.searchsorted(ends, even)]
        cuts = np.unique([0, *np.where(snapped - even < max(size, 1000), snapped, even)])
        blocks = [self.ids[start:end] for start, end in pairwise(cuts)]
        if len(blocks) <= parts:
            raise UnhorseError(
                "The corpus has too few lines to hold some out. Add text, or give `--dev` and `--test`."
            )
        order = np.random.default_rng(seed).permutation(len(blocks))
        blocks_per_part = max(1, round(_HELD_OUT * len(blocks)))
        *held, rest = np.split(order, blocks_per_part * np.arange(1, parts + 1))
        return [
            Stream(np.concatenate([blocks[i] for i in sorted(part)]), self.words) for part in (rest, *held)
        ]

    def vocabulary(self, limit: int | None) -> list[str]:
        """List words by frequency, without those seen once, which teach the model how often one is unknown.

        A text that marks its own unknown words has settled its vocabulary already, and keeps all of it.
        """
        settled = np.count_nonzero(self.ids == UNKNOWN) >= _MARKED_SHARE * len(self.ids)
        if not (words := self.commonest(1 if settled else 2)):
            raise UnhorseError(
                "No word occurs twice in the training text, so there is nothing to learn. Add text."
            )
        return words[: limit or (None if settled else _USUAL_VOCABULARY)]

    def commonest(self, least: int) -> list[str]:
        counts = np.zeros(len(self.words), np.int64)
        np.add.at(counts, self.ids, 1)  # Unlike bincount, it makes no wider copy of the stream.
        by_frequency = np.argsort(-counts, kind="stable")
        return [self.words[i] for i in by_frequency if i >= len(MARKS) and counts[i] >= least]


def is_tokenised(lines: Iterator[str]) -> tuple[bool, Iterator[str]]:
    """Return whether punctuation stands apart from words in the first lines, and all the lines again."""
    first = list(islice(filter(str.strip, lines), 1000))
    sample = [line[-10_000:] for line in first]
    attached = sum(
        len(_ATTACHED_PUNCTUATION.findall(line)) + len(UNSPACED_RUN.findall(line)) for line in sample
    )
    return attached < 0.01 * sum(len(line.split()) for line in sample), chain(first, lines)


def repeated_share(held_out: Ids, seen: Sequence[Ids]) -> float:
    """Return the share of held-out tokens in lines which the `seen` streams have too."""
    lines = list(_each_line(held_out))
    fresh = set(lines)
    for stream in seen:
        fresh.difference_update(_each_line(stream))
    return sum(len(line) for line in lines if line not in fresh) / held_out.nbytes


def _each_line(ids: Ids) -> Iterator[bytes]:
    return (ids[start + 1 : end + 1].tobytes() for start, end in pairwise([-1, *np.flatnonzero(ids == END)]))


def unknown_words(stream: Stream, read: Ids, notes: list[Note]) -> int:
    """Count the stream's words that became unknown when it was `read`. If many did, add to `notes`."""
    unknown = int((read == UNKNOWN).sum() - (stream.ids == UNKNOWN).sum())
    if (share := unknown / max(1, int((read != END).sum()))) > _UNKNOWN_SHARE_TO_NOTE:
        sentence = (
            f"The model does not know {share:.0%} of the scored words. It scores them all as one unknown "
            "word, which is easier to guess, so compare this perplexity only within one vocabulary."
        )
        notes.append(Note("unknown_words", sentence))
    return unknown
