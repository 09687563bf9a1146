"""The small language model that is kept with a classifier: word trigrams, smoothed as by Kneser and Ney."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from scipy.sparse import csr_array

from unhorse.data.streams import END, Ids, Stream
from unhorse.errors import too_new
from unhorse.files import write_atomically
from unhorse.models.storage import reading_model
from unhorse.text.tokenizer import MARKS, Tokenizer

Keys = NDArray[np.int64]
Values = NDArray[np.float32]

FILE = "ngrams.safetensors"
_FORMAT = "1"
_MOST_CHARACTERS = 8_000_000  # This keeps the fit to seconds, and three ids within one integer.
_LONGEST_TEXT = 20_000
_MOST_WORDS = 200_000
_DISCOUNT = 0.75


@dataclass(frozen=True)
class NGrams:
    """An n-gram's key is its ids as the digits of one number, in the base of the vocabulary's size.

    A word's probability after a context is its own share of that context, plus the context's `rest` times its
    probability after the context's end. Trigrams seen once are left to the rest.
    """

    tokenizer: Tokenizer
    tables: dict[str, NDArray[np.generic]]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> "NGrams":
        drawn = [texts[row][:_LONGEST_TEXT] for row in np.random.default_rng(0).permutation(len(texts))]
        enough = np.searchsorted(np.cumsum([len(text) for text in drawn]), _MOST_CHARACTERS)
        stream = Stream.of("The training data", drawn[: enough + 1], Tokenizer.for_lines([], spaces=False))
        tokenizer = Tokenizer.for_lines(stream.commonest(1)[:_MOST_WORDS], spaces=False)
        return cls(tokenizer, _tables(stream.read_by(tokenizer), len(tokenizer.words)))

    @classmethod
    def flat(cls, words: Sequence[str]) -> "NGrams":
        """Return a model that knows the words, and finds them all equally likely."""
        tokenizer = Tokenizer.for_lines(sorted({word.lower() for word in words}), spaces=False)
        return cls(tokenizer, _tables(np.zeros(0, np.int32), len(tokenizer.words)))

    def log_probabilities(self, first: Keys, second: Keys, words: Keys) -> Values:
        """Score `words` after `first` and `second`. The three broadcast. A text starts after two `END`."""
        size = len(self.tokenizer.words)
        found = self.tables["words"][words].astype(np.float32)
        for order, context in ((2, second), (3, first * size + second)):
            own = self._look_up(f"grams{order}", f"shares{order}", context * size + words, 0.0)
            found = own + self._look_up(f"contexts{order}", f"rest{order}", context, 1.0) * found
        return np.log(found)

    def neighbours(self, count: int) -> tuple[csr_array, csr_array]:
        """Return how likely each word is after each of the `count` commonest, and before. Rows are words."""
        size = len(self.tokenizer.words)
        first, second = np.divmod(self.tables["grams2"].astype(np.int64), size)
        joint = self.tables["shares2"].astype(float) * self.tables["words"][first].astype(float)
        pairs = csr_array((joint, (first, second)), (size, size))
        return pairs[:count].T.tocsr(), pairs[:, :count]

    def write(self, folder: Path) -> None:
        spelt = np.frombuffer("\n".join(self.tokenizer.words[len(MARKS) :]).encode(), np.uint8)
        content = safetensors.numpy.save(self.tables | {"spelt": spelt}, {"format": _FORMAT})
        write_atomically(folder / FILE, content)

    @classmethod
    def read(cls, folder: Path) -> "NGrams | None":
        if not (folder / FILE).is_file():
            return None
        with reading_model(folder, safetensors.SafetensorError):
            with safetensors.safe_open(folder / FILE, "np") as file:
                if (number := file.metadata()["format"]) != _FORMAT:
                    raise too_new(folder / FILE, number)
            tables = safetensors.numpy.load_file(folder / FILE)
        words = tables.pop("spelt").tobytes().decode().split("\n")
        return cls(Tokenizer.for_lines(words, spaces=False), tables)

    def _look_up(self, keys: str, values: str, wanted: Keys, absent: float) -> Values:
        known = self.tables[keys]
        if not len(known):
            return np.full(np.shape(wanted), absent, np.float32)
        places = np.searchsorted(known, wanted).clip(max=len(known) - 1)
        return np.where(known[places] == wanted, self.tables[values][places], np.float32(absent))


def _tables(ids: Ids, size: int) -> dict[str, NDArray[np.generic]]:
    stream = np.concatenate([[END, END], ids]).astype(np.int64)
    first = np.where(stream[1:-1] == END, END, stream[:-2])  # One text says nothing about the next.
    trigrams, counts = np.unique((first * size + stream[1:-1]) * size + stream[2:], return_counts=True)
    # Below the top order, an n-gram counts once for each word that it has followed.
    bigrams, kinds = np.unique(trigrams % size**2, return_counts=True)
    singles = np.bincount(bigrams % size, minlength=size) + 0.5
    return {
        "words": (singles / singles.sum()).astype(np.float32),
        **_order(2, bigrams, kinds, kinds - _DISCOUNT, size),
        **_order(3, trigrams, counts, np.where(counts > 1, counts - _DISCOUNT, 0), size),
    }


def _order(
    order: int, grams: Keys, counts: Keys, kept: NDArray[np.floating], size: int
) -> dict[str, NDArray[np.generic]]:
    contexts, places = np.unique(grams // size, return_inverse=True)
    shares = kept / np.bincount(places, counts)[places]
    rest = 1 - np.bincount(places, shares)
    return {
        f"grams{order}": grams[shares > 0],
        f"shares{order}": shares[shares > 0].astype(np.float32),
        f"contexts{order}": contexts[rest < 1],
        f"rest{order}": rest[rest < 1].astype(np.float32),
    }
