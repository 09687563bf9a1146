"""Groups of rows that are not independent evidence: copies of a text, and rows that share a named group.

Two texts are copies if they have the same words, or nearly the same pairs of neighbouring words. MinHash
(Broder, 1997) proposes a fixed number of candidates for each text, so the time is linear in the rows, and
each candidate is then checked exactly. Stored runs' splits follow from these exact groups.
"""

import hashlib
import re
import unicodedata
import zlib
from array import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from unhorse.text.texts import MARKUP, key_of

Numbers = NDArray[np.int64]

_FEWEST_WORDS = 5  # In a shorter text, one word is too much of the meaning.
_SURE_WORDS = 20  # Up to here, a like text with another label is taken for a minimal pair and not a copy.
_OF_SHORTER, _OF_LONGER = 0.75, 0.4  # The shares of their word pairs that two copies have in common.
_HASHES = 64
_LEAST_AGREEING = 14  # Copies agree in about 23 hashes or more, and unrelated texts in one or two.
_AT_ONCE = 2**16
_SAMPLED, _FEWEST_SAMPLED = 500, 10  # How many texts of a class show what its boilerplate is.

_ADDRESS = re.compile(r"(?:https?://|www\.|(?<!\S)[\w.-]{1,60}(?:\.[a-z]{2,4}/|@(?=\w+\.)))\S*|(?<!\w)@\w+")
_FORWARDED = re.compile(
    r"(?:begin )?(?:forwarded|original) message\W{0,80}(?:(?:from|to|cc|date|sent|subject):.*\W{0,80})*"
)
_EMOTICON = re.compile(r"[:;]-?([()])")
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_FORWARDING = frozenset([b"rt", b"re", b"fw", b"fwd", b"via"])
_NO_PUNCTUATION = bytes(code if code > 127 or chr(code).isalnum() else 32 for code in range(256))


def hashed_words(text: str) -> tuple[bytes, bytes]:
    """Return a hash of all the text's words, and the four-byte hashes of the single words."""
    words = _words(text)
    key = hashlib.blake2b(b"".join(words), digest_size=16).digest() if words else key_of(text)
    return key, array("I", map(zlib.crc32, words)).tobytes()


def groups_of(
    texts: Sequence[str],
    labels: Sequence[str] | None = None,
    named: Sequence[str] | None = None,
    hashing: Callable[[str], tuple[bytes, bytes]] = hashed_words,
) -> Numbers:
    """Number the groups in the order of their first rows. Which rows share one depends on no order.

    Most of the time goes to `hashing`, so a caller that groups the same texts again passes a cached one.
    """
    hashes = array("I", [0])
    ends = [0]
    keys = []
    for key, words in map(hashing, texts):
        hashes.frombytes(words)
        hashes.append(0)
        ends.append(len(hashes) - 1)
        keys.append(key)
    lengths = np.diff(ends) - 1
    classes = numbered(labels or [""] * len(texts))
    groups = joined(numbered(keys), named)
    order = sorted(
        np.flatnonzero(lengths >= _FEWEST_WORDS).tolist(), key=lambda row: (keys[row], labels and labels[row])
    )
    if len(order) < 2:
        return groups
    rows = np.array(order)
    pairs = _word_pairs(np.frombuffer(hashes, np.uint32), ends)
    if len(boilerplate := _boilerplate(pairs, rows, classes)):
        pairs.data[np.isin(pairs.indices, boilerplate)] = False
        pairs.eliminate_zeros()
        rows = rows[np.diff(pairs.indptr)[rows] > _FEWEST_WORDS]
    signatures = _signatures(pairs[rows])
    for band in range(0, _HASHES, 2):
        first, second = _candidates(signatures, band, groups[rows])
        first, second = rows[first], rows[second]
        sure = np.minimum(lengths[first], lengths[second]) >= _SURE_WORDS
        linked = (sure | (classes[first] == classes[second])) & _are_copies(pairs, first, second)
        groups = _merged(groups, first[linked], second[linked])
    return numbered(groups.tolist())


def numbered(keys: Iterable[Hashable]) -> Numbers:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], dtype=np.int64)


def joined(groups: Numbers, named: Sequence[str] | None) -> Numbers:
    """Merge the groups of rows that have the same name, unless that is empty."""
    if not named or not any(named):
        return groups
    firsts: dict[str, int] = {}
    links = [(row, firsts.setdefault(name, row)) for row, name in enumerate(named) if name]
    return numbered(_merged(groups, *np.array(links).T).tolist())


def _merged(groups: Numbers, first: Numbers, second: Numbers) -> Numbers:
    links = coo_array((np.ones(len(first), bool), (groups[first], groups[second])), shape=(len(groups),) * 2)
    return connected_components(links, directed=False)[1][groups].astype(np.int64)


def _words(text: str) -> list[bytes]:
    """Cut a text into words, without markup, case, punctuation, addresses and marks of forwarding."""
    text = unicodedata.normalize("NFKC", re.sub(MARKUP, " ", text)).casefold()
    if " message" in text:
        text = _FORWARDED.sub(" ", text)
    if "/" in text or "@" in text or "www." in text:
        # The pattern is slow, and no address holds a space, so only the pieces that may be one are tried.
        text = " ".join(
            _ADDRESS.sub(" ", piece) if "/" in piece or "@" in piece or "www." in piece else piece
            for piece in text.split()
        )
    text = _EMOTICON.sub(lambda face: "☺" if face[1] == ")" else "☹", text)
    if not text.isascii():
        text = re.sub("[^\0-\x7f]", lambda sign: _spaced(sign[0]), text)
    words = text.encode(errors="replace").translate(_NO_PUNCTUATION).split()
    if len(words) >= _SURE_WORDS:  # There the rest differs too little to matter.
        return words
    words = [word for word in words if word not in _FORWARDING]
    # A long number is a code that a template fills in, unless it is most of the text.
    return [b"0" if len(words) > 3 and len(word) > 3 and word.isdigit() else word for word in words]


@cache
def _spaced(sign: str) -> str:
    """Drop punctuation and invisible signs. An emoji, or a letter of a script without spaces, is a word."""
    kind = unicodedata.category(sign)
    if kind == "So" or _UNSPACED.match(sign):
        return f" {sign} "
    if kind[0] in "LMN":
        return sign
    return "" if kind == "Cf" else " "


def _word_pairs(hashes: NDArray[np.uint32], ends: list[int]) -> csr_array:
    """Return each text's set of hashed pairs. In `hashes`, a zero stands before and after each text."""
    codes = hashes[:-1] * np.uint32(0x9E3779B1)
    codes += hashes[1:]
    codes *= np.uint32(0x85EBCA6B)
    codes %= np.uint32(2**31 - 1)
    parts = np.ones(len(codes), bool), codes.view(np.int32), np.array(ends, np.int32)
    pairs = csr_array(parts, shape=(len(ends) - 1, 2**31 - 1))
    pairs.sum_duplicates()
    return pairs


def _boilerplate(pairs: csr_array, rows: Numbers, classes: Numbers) -> NDArray[np.int32]:
    """Return the word pairs in most texts of two classes, as a footer's are. They make no text a copy."""
    common = [np.zeros(0, np.int32)]
    for label in np.flatnonzero(np.bincount(classes[rows]) >= _FEWEST_SAMPLED):
        sample = rows[classes[rows] == label][:_SAMPLED]
        codes, counts = np.unique(pairs[sample].indices, return_counts=True)
        common.append(codes[2 * counts > len(sample)])
    codes, counts = np.unique(np.concatenate(common), return_counts=True)
    return codes[counts > 1] if (counts > 1).sum() >= _SURE_WORDS // 2 else codes[:0]


def _signatures(pairs: csr_array) -> NDArray[np.uint32]:
    """Return each set's least member under each hash function, shaped (texts, hashes)."""
    factors = [np.uint32(zlib.crc32(bytes([number])) | 1) for number in range(_HASHES)]
    starts, signatures = pairs.indptr, np.empty((pairs.shape[0], _HASHES), np.uint32)
    cuts = np.unique([*np.searchsorted(starts, np.arange(0, starts[-1], _AT_ONCE)), len(signatures)])
    for first, last in pairwise(cuts):
        codes = pairs.indices[starts[first] : starts[last]].astype(np.uint32)
        for column, factor in enumerate(factors):
            least = np.minimum.reduceat(codes * factor, starts[first:last] - starts[first])
            signatures[first:last, column] = least
    return signatures


def _candidates(signatures: NDArray[np.uint32], band: int, groups: Numbers) -> tuple[Numbers, Numbers]:
    """Sort the texts by four hashes, and pair the neighbours that share the first two and seem alike."""
    one, two, three, four = (signatures[:, (band + step) % _HASHES].astype(np.uint64) for step in range(4))
    bucket = ((one << 32 | two) * np.uint64(0x9E3779B97F4A7C15)) >> 24
    order = np.argsort(bucket << 24 | (three & 0xFFF) << 12 | four & 0xFFF, kind="stable")
    first, second = order[:-1], order[1:]
    unmerged = (bucket[first] == bucket[second]) & (groups[first] != groups[second])
    first, second = first[unmerged], second[unmerged]
    alike = (signatures[first] == signatures[second]).sum(1) >= _LEAST_AGREEING
    return first[alike], second[alike]


def _are_copies(pairs: csr_array, first: Numbers, second: Numbers) -> NDArray[np.bool_]:
    sizes, shared = np.diff(pairs.indptr), np.zeros(len(first))
    for start in range(0, len(first), _AT_ONCE // 8):
        some = slice(start, start + _AT_ONCE // 8)
        shared[some] = np.diff(pairs[first[some]].multiply(pairs[second[some]]).tocsr().indptr)
    shorter, longer = np.sort([sizes[first], sizes[second]], axis=0)
    copies: NDArray[np.bool_] = (shared >= _OF_SHORTER * shorter) & (shared >= _OF_LONGER * longer)
    return copies
