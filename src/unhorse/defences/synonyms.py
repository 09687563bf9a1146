"""The attack's rules as a table without context, and a vocabulary widened to hold it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from unhorse.data.tokenizer import SPECIAL, Tokenizer
from unhorse.threats.constraints import WordConstraints, fits
from unhorse.threats.english import STOP_WORDS, english
from unhorse.threats.masked import MaskedModel
from unhorse.threats.transformations import CloseSynonyms, SynonymTable, Transformation

WordTable = dict[str, list[str]]

_MASKED_TEXTS, _MASKED_PROPOSALS = 500, 8


def word_table(rules: WordConstraints, words: Sequence[str], texts: Sequence[str]) -> WordTable:
    """What each word may become in some context: for `words`, and for all that a source lists."""
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for source in rules.sources:
        for word, others in _entries(source, words, texts).items():
            lower = word.lower()
            for other in map(str.lower, () if lower in STOP_WORDS else others):
                if other.strip() and other != lower and (not rules.strict or fits([lower], 0, other, source)):
                    found[lower][other] = None
    # A phrase has no one vector to pull. Certificates do cover it.
    single = set(
        Tokenizer.of([]).single_tokens(list({*found, *(o for others in found.values() for o in others)}))
    )
    return {
        word: [other for other in others if other in single]
        for word, others in found.items()
        if word in single
    }


def _entries(
    source: Transformation, words: Sequence[str], texts: Sequence[str]
) -> Mapping[str, Sequence[str]]:
    if isinstance(source, SynonymTable):
        return source.words
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    if isinstance(source, CloseSynonyms):
        for table in english().close_synonyms.values():
            for word, others in table.items():
                seen[word].update(others)
        return {word: list(others) for word, others in seen.items()}
    if not isinstance(source, MaskedModel):
        return {word: source.propose(word, [(0, len(word))])[0] for word in words}
    # Its proposals depend on the context, so a word gets those that it is offered most often.
    locator = Tokenizer.of([])
    for text in texts[:: max(1, len(texts) // _MASKED_TEXTS)]:
        spans = [(word.start, word.end) for word in locator.locate(text, 100) if text[word.start].isalpha()]
        for (start, end), proposed in zip(spans, source.propose(text, spans), strict=True):
            seen[text[start:end].lower()].update(proposed)
    return {
        word: [other for other, _ in counts.most_common(_MASKED_PROPOSALS)] for word, counts in seen.items()
    }


def widened(
    words: list[str], vectors: NDArray[np.float32], table: WordTable, most: int
) -> tuple[Tokenizer, NDArray[np.float32]]:
    """With every word that the table links to a known one, each starting at the mean of its known links.

    As one unknown word, they would tie together all the words that they are linked to. Past `most` words
    they stay unknown; the commonest words' links come first.
    """
    links = defaultdict(list)
    for word, others in table.items():
        for other in others:
            links[word].append(other)
            links[other].append(word)
    order, rows = list(words), dict(zip(words, vectors, strict=True))
    for word in order:  # It grows as it is read.
        for other in links[word]:
            if other not in rows and len(order) < most:
                rows[other] = np.mean([rows[link] for link in links[other] if link in rows], axis=0)
                order.append(other)
    return Tokenizer.of(order[len(SPECIAL) :]), np.array([rows[word] for word in order])


def by_id(tokenizer: Tokenizer, table: WordTable) -> csr_array:
    """(words, words): each word's row marks itself and its substitutes, known or not."""
    sets = [[word, *table.get(word, ())] for word in tokenizer.words]
    ids = tokenizer.ids_of([word for one in sets for word in one])
    marks = csr_array((np.ones(len(ids), bool), ids, np.cumsum([0, *map(len, sets)])), shape=(len(sets),) * 2)
    marks.sum_duplicates()
    return marks
