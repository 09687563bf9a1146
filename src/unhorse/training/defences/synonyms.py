"""The attack's substitutes as a synonym table without context, and a vocabulary widened to hold it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.synonyms.english import STOP_WORDS
from unhorse.text.tokenizer import SPECIAL, Tokenizer, blank_tokenizer

WordTable = dict[str, list[str]]
Swap = tuple[str, str]
"""A word and its substitute."""


def synonym_table(
    constraints: WordConstraints, words: Sequence[str], texts: Sequence[str]
) -> tuple[WordTable, list[Swap]]:
    """Return what each word may become in some context, for `words` and all that a transformation lists.

    A form of several tokens, such as a phrase, has no single vector to pull. Its swaps are returned apart.
    """
    table: WordTable = {}
    left_out = []
    cut = cache(blank_tokenizer().cut)
    for word, others in _proposed(constraints, words, texts).items():
        for other in dict.fromkeys(others):
            if len(cut(word)) == len(cut(other)) == 1:
                table.setdefault(cut(word)[0], []).append(cut(other)[0])
            else:
                left_out.append((word, other))
    return {word: list(dict.fromkeys(others)) for word, others in table.items()}, left_out


def _proposed(constraints: WordConstraints, words: Sequence[str], texts: Sequence[str]) -> WordTable:
    table: WordTable = {}
    for transformation in constraints.transformations:
        for word, others in transformation.word_lists(words, texts).items():
            if (lower := word.lower()) in STOP_WORDS:
                continue
            if kept := constraints.substitutes([lower], 0, map(str.lower, others), transformation):
                table.setdefault(lower, []).extend(kept)
    return table


def widen_vocabulary(
    words: list[str], vectors: NDArray[np.float32], table: WordTable, most: int
) -> tuple[Tokenizer, NDArray[np.float32]]:
    """Add every word that `table` links to a known one, each starting at the mean of its known links.

    As one unknown word, they would tie together all the words that they are linked to. Past `most` words
    they stay unknown; the commonest words' links come first.
    """
    links = defaultdict(list)
    for word, others in table.items():
        for other in others:
            links[word].append(other)
            links[other].append(word)
    order = list(words)
    rows = dict(zip(words, vectors, strict=True))
    for word in order:  # It grows as it is read.
        for other in links[word]:
            if other not in rows and len(order) < most:
                rows[other] = np.mean([rows[link] for link in links[other] if link in rows], axis=0)
                order.append(other)
    return Tokenizer.of(order[len(SPECIAL) :]), np.array([rows[word] for word in order])


def synonym_matrix(tokenizer: Tokenizer, table: WordTable) -> csr_array:
    """Return a (words, words) matrix in which a word's row marks itself and its substitutes, known or not."""
    sets = [[word, *table.get(word, ())] for word in tokenizer.words]
    ids = tokenizer.ids_of([word for members in sets for word in members])
    starts = np.cumsum([0, *map(len, sets)])
    marks = csr_array((np.ones(len(ids), bool), ids, starts), shape=(len(sets), len(sets)))
    marks.sum_duplicates()
    return marks
