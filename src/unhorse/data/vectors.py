"""Word vectors in the text formats of GloVe, word2vec and fastText: a word and its numbers on each line."""

from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from unhorse.errors import UnhorseError

Vectors = dict[str, NDArray[np.float32]]

_FIX = "Each line must be a word and its numbers. Unpack an archive, and export a binary file as UTF-8 text."


def read_vectors(path: Path, wanted: Collection[str], others: int) -> Vectors:
    """Read the vectors of the `wanted` words and of the first `others`, since files put common words first.

    The keys are in lower case. Of several spellings the lower-case one wins, or else the first.
    """
    vectors: Vectors = {}
    exact: set[str] = set()
    for number, written, numbers in _lines(path):
        word = written.lower()
        if word in exact or (word in vectors and written != word):
            continue
        if word not in wanted and word not in vectors:
            if others <= 0:
                continue
            others -= 1
        try:
            vectors[word] = np.array(numbers, dtype=np.float32)
        except ValueError as error:
            raise UnhorseError(f"`--embeddings {path}`, line {number}: {error}. {_FIX}") from error
        if not np.isfinite(vectors[word]).all():
            raise UnhorseError(f"`--embeddings {path}`, line {number} holds a number that is not finite.")
        if written == word:
            exact.add(word)
    return vectors


def _lines(path: Path) -> Iterator[tuple[int, str, list[str]]]:
    width = 0
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                # Not split(), which also breaks at the no-break spaces inside some words.
                fields = [field for field in line.rstrip("\n").replace("\t", " ").split(" ") if field]
                if line[0] in " \t" and width in (0, len(fields)) and _are_numbers(fields):
                    continue  # Its word is a space, a tab or a line break, which is never a token.
                if not width and len(fields) == 2 and all(map(str.isdecimal, fields)):
                    width = int(fields[1])
                elif fields:
                    width = width or len(fields) - 1
                    if not 0 < width < len(fields) or _ends_in_fraction(fields[1:-width]):
                        raise UnhorseError(
                            f"`--embeddings {path}`, line {number} has {len(fields) - 1} values, not "
                            f"{width or 'one or more'}. {_FIX}"
                        )
                    yield number, " ".join(fields[:-width]), fields[-width:]
    except UnicodeError as error:
        raise UnhorseError(f"`--embeddings {path}` is not UTF-8 text. {_FIX}") from error
    except OSError as error:
        raise UnhorseError(f"Cannot read `--embeddings {path}`: {error.strerror}.") from error


def _are_numbers(fields: list[str]) -> bool:
    try:
        np.array(fields, dtype=np.float64)
    except ValueError:
        return False
    return True


def _ends_in_fraction(spare: list[str]) -> bool:
    """Return whether the spare fields end in a decimal fraction. GloVe's words with spaces do not."""
    return bool(spare) and "." in spare[-1] and spare[-1].lstrip("-").replace(".", "", 1).isdecimal()
