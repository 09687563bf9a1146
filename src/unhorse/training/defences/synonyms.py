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


def synonym_table(
    constraints: WordConstraints,
    words: Sequence[str],
    texts: Sequence[str],
    left_out: list[tuple[str, str]] | None = None,
) -> WordTable:
    """Return what each word may become in some context, for `words` and all that a transformation lists.

    A form of several tokens, such as a phrase, has no single vector to pull. Its swaps go to `left_out`.
    """
    table: WordTable = {}
    cut = cache(blank_tokenizer().cut)
    for word, others in _proposed(constraints, words, texts).items():
        usable = [other for other in others if len(cut(word)) == len(cut(other)) == 1]
        if len(cut(word)) == 1:
            token = cut(word)[0]
            table[token] = list(dict.fromkeys([*table.get(token, ()), *(cut(other)[0] for other in usable)]))
        if left_out is not None:
            left_out += [(word, other) for other in dict.fromkeys(others) if other not in usable]
    return table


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
    marks = csr_array((np.ones(len(ids), bool), ids, np.cumsum([0, *map(len, sets)])), shape=(len(sets),) * 2)
    marks.sum_duplicates()
    return marks
