"""Scores an edit for a linear model by the n-grams that it adds and removes, and not by its whole text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import TYPE_CHECKING

import numpy as np

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.queries import Oracle, Query
from unhorse.audit.searches.victim import ScoreEdits, score_apart
from unhorse.models.linear.features import codes_of, margins, product
from unhorse.text.texts import apply_edits
from unhorse.text.threats.space import Candidate, EditSpace
from unhorse.text.tokenizer import UNKNOWN

if TYPE_CHECKING:
    from unhorse.models.linear.model import NGramLinear

Ids = tuple[int, ...]
Counts = dict[int, int]

# No token, entity or accent reaches across one of these marks, unless it is in what is or may become a tag.
_TAG_OR_BREAK = re.compile(r"""<[^<>]*>|(?P<mark>[\s,.!?:/()"，。、！？-])""")
_LONGEST_PASSAGE = 1000
_KEPT_PASSAGES = 2**16


class _Passages:
    """A text cut into passages that are tokenised apart, so that an edit changes only one of them."""

    def __init__(self, space: EditSpace, model: "NGramLinear", ids_of: Callable[[str], Ids]) -> None:
        self._space = space
        self._ids_of = ids_of
        self._bounds = _bounds(space)
        starts = [start for start, _ in space.spans]
        of_site = np.searchsorted(self._bounds[:-1], starts, side="right") - 1
        self._of_move: list[int] = of_site[space.sites].tolist()
        adds_bracket = any("<" in new or ">" in new for new in space.spellings)
        self.is_local = np.diff(self._bounds)[of_site].max() <= _LONGEST_PASSAGE and not adds_bracket
        """Whether every edit keeps to a short passage. A new angle bracket could pair with a distant one."""
        passages = [space.text[start:end] for start, end in pairwise(self._bounds)]
        encodings = model.features.tokenizer.backend.encode_batch_fast(passages)
        self._ids: list[Ids] = [tuple(one.ids) for one in encodings]
        self._edited: dict[Candidate, Ids] = {}
        whole = list(chain(*self._ids)) or [UNKNOWN]
        self._counts = dict(Counter(codes_of(whole)))
        self.scores = margins(model.features.of_ids([np.array(whole, np.int32)]), model.weights)[0]

    def changes(self, candidate: Candidate, moves: Iterable[int]) -> Iterator[Counts]:
        """Yield the n-grams that the candidate gains (1) and loses (-1), then those of each move from it."""
        own: dict[int, Candidate] = {}
        for move in candidate:
            own[self._of_move[move]] = (*own.get(self._of_move[move], ()), move)
        edited: dict[int, Ids] = {}
        grown: Counts = {}
        for passage, its_moves in own.items():
            ids = self._after(passage, its_moves)
            for code, more in self._growth(edited, passage, ids).items():
                grown[code] = grown.get(code, 0) + more
            edited[passage] = ids
        yield self._flips({}, grown)
        for move in moves:
            passage = self._of_move[move]
            its_moves = self._space.after(own[passage], move) if passage in own else (move,)
            yield self._flips(grown, self._growth(edited, passage, self._after(passage, its_moves)))

    def _after(self, passage: int, moves: Candidate) -> Ids:
        if not moves:
            return self._ids[passage]
        if moves not in self._edited:
            first, last = self._bounds[passage : passage + 2]
            edits = [(start - first, end - first, new) for start, end, new in self._space.edits(moves)]
            self._edited[moves] = self._ids_of(apply_edits(self._space.text[first:last], edits))
        return self._edited[moves]

    def _growth(self, edited: Mapping[int, Ids], passage: int, new: Ids) -> Counts:
        """Return how much more often each n-gram occurs once the passage reads `new`."""
        before = self._nearest(edited, range(passage - 1, -1, -1))[-1:]
        after = self._nearest(edited, range(passage + 1, len(self._ids)))[:1]
        return _difference(before + edited.get(passage, self._ids[passage]) + after, before + new + after)

    def _nearest(self, edited: Mapping[int, Ids], passages: range) -> Ids:
        """Return the tokens of the first of the passages that has any."""
        for passage in passages:
            if ids := edited.get(passage, self._ids[passage]):
                return ids
        return ()

    def _flips(self, grown: Counts, growth: Counts) -> Counts:
        """Return the n-grams that appear or vanish with `growth`, in the text that has `grown` already."""
        flips = {}
        for code, more in growth.items():
            count = self._counts.get(code, 0) + grown.get(code, 0)
            if count == 0 and more > 0:
                flips[code] = 1
            elif count > 0 and count + more == 0:
                flips[code] = -1
        return flips


@lru_cache(4096)
def _difference(old: Ids, new: Ids) -> Counts:
    """Return how much more often `new` holds each n-gram than `old`. A text with no token is one unknown."""
    counts = Counter(codes_of(new or [UNKNOWN]))
    counts.subtract(codes_of(old or [UNKNOWN]))
    return {code: more for code, more in counts.items() if more}


def _bounds(space: EditSpace) -> list[int]:
    """Return where the passages start, and the text's end. The cuts are the nearest ones around each site."""
    cuts = np.array([0, *(found.end() for found in _TAG_OR_BREAK.finditer(space.text) if found["mark"])])
    starts, ends = (np.array(side) for side in zip(*space.spans, strict=True))
    # A mark that some edit may remove parts nothing.
    cuts = cuts[np.searchsorted(starts, cuts) == np.searchsorted(np.sort(ends), cuts)]
    nearest = np.searchsorted(cuts, starts, side="right")
    chosen = np.union1d(nearest - 1, np.append(nearest[nearest < len(cuts)], 0))
    return [*cuts[chosen].tolist(), len(space.text)]


class NGramEdits:
    def __init__(self, model: "NGramLinear", from_text: ScoreEdits) -> None:
        self._model = model
        self._from_text = from_text
        backend = model.features.tokenizer.backend
        self._ids_of = lru_cache(_KEPT_PASSAGES)(lambda passage: tuple(backend.encode(passage).ids))

    def __call__(self, queries: Sequence[Query]) -> Floats:
        are_local = [self._passages(query.oracle).is_local for query in queries]
        return score_apart(queries, are_local, self._incrementally, self._from_text)

    def _incrementally(self, queries: Sequence[Query]) -> Floats:
        texts = [self._passages(query.oracle) for query in queries]
        changes = [
            flips
            for text, query in zip(texts, queries, strict=True)
            for flips in text.changes(query.candidate, query.moves.tolist())
        ]
        rows = np.repeat(np.arange(len(changes)), list(map(len, changes)))
        codes = np.fromiter(chain.from_iterable(changes), np.int64)
        signs = np.fromiter(chain.from_iterable(map(dict.values, changes)), np.int64)
        features = self._model.features.changes(rows, codes, signs, len(changes))
        shifts = product(features, self._model.weights)
        ends = np.cumsum([1 + len(query.moves) for query in queries])
        scores = [
            text.scores + its_shifts[0] + its_shifts[1:]
            for text, its_shifts in zip(texts, np.split(shifts, ends[:-1]), strict=True)
        ]
        return self._model.task.logits(self._model.task.outputs(np.concatenate(scores)))

    def _passages(self, oracle: Oracle) -> _Passages:
        if "passages" not in oracle.memo:
            oracle.memo["passages"] = _Passages(oracle.space, self._model, self._ids_of)
        passages: _Passages = oracle.memo["passages"]
        return passages
