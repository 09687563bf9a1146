"""The search for evasions, which has many replacements for every word and must spend few queries on them.

It ranks the words once. It then goes over them in passes: the first tries three light disguises of each, the
second the heavy ones, and later passes the rest, for as long as they bring the goal nearer. A large
network's queries are dear, so there it skims first, and lets the gradient choose in the later passes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain, count, groupby, zip_longest

import numpy as np

from unhorse.audit.searches.queries import Oracle, OutOfQueriesError, Querying, screened
from unhorse.audit.searches.undoing import GROUPS, MOST_SINGLY, in_groups, undo_needless
from unhorse.text.texts import Span
from unhorse.text.threats.space import Candidate, Draft, EditSpace

_LIGHT = 3  # A threat lists this many of its lightest replacements first, and then its heaviest.
_WIDTHS = (_LIGHT, 6, 24)
_GUIDED_WIDTHS = (_LIGHT, 3, 6)
_MIXED = (0, 3, 4, 1, 5, 6, 2)  # Where threats share a word, each gets few turns, so heavy ones come sooner.
_WORTH_ANOTHER_PASS = 0.1  # A pass must gain this share of the margin that is left.
_FEWEST_VISITS = 5  # When queries run short, a place gets so few that this many places can be tried.
_FLAT_PLACES = 3  # If so many places leave the score as it was, the whole budget is spent at once.
_MOST_SKIMMED = 100
_SWEEPS = 32
_SWEEPS_AT_ONCE = 4
_SAME = 1e-6


@dataclass
class _Place:
    """A span, with the swaps of every threat that may change it, in the order in which to try them."""

    span: Span
    site: int
    swaps: list[int]
    threats: int
    tried: set[int] = field(default_factory=set)

    @property
    def inserts(self) -> bool:
        return self.span[0] == self.span[1]


@screened
def disguise(oracle: Oracle) -> Querying[Candidate | None]:
    """Disguise the words that the model leans on most, and then undo or lighten what was not needed."""
    places = yield from _ranked(oracle)
    search = _Search(oracle, places, oracle.margin)
    if oracle.is_large_network:
        yield from search.skim()
        if search.margin >= 0:  # Its hasty choices would fill the budget, and lead the passes astray.
            search = _Search(oracle, [replace(place, tried=set()) for place in places], oracle.margin)
    for pass_number in count():
        before = search.margin
        if before < 0 or not (yield from search.one_pass(pass_number)):
            break
        has_stalled = before - search.margin < _WORTH_ANOTHER_PASS * search.margin
        if pass_number > 0 and has_stalled and not oracle.thorough:
            break
    if search.margin >= 0 and not (yield from oracle.fools_after_all(search.current, search.margin)):
        return None
    success = search.current
    # The first threat's needless edits were undone, so the same words are taken to be needed here.
    if not (
        oracle.is_large_network and {edit[:2] for edit in oracle.space.edits(success)} == {*oracle.leads}
    ):
        success = yield from undo_needless(oracle, success, once=True)
    return (yield from _lightened(oracle, success))


@dataclass
class _Search:
    oracle: Oracle
    places: list[_Place]
    margin: float
    current: Candidate = ()
    gains: dict[int, float] = field(default_factory=dict)
    """How much the edits at each site have lowered the margin."""
    effects: dict[str, float] = field(default_factory=dict)
    """How each insertion changed the margin when it was last tried in this text."""
    score_changed: bool = False
    """Whether any edit has changed the model's score at all."""
    draft: Draft = field(init=False)
    """It holds the moves of `current`."""

    def __post_init__(self) -> None:
        self.draft = Draft(self.oracle.space)

    def skim(self) -> Querying[None]:
        """Try one swap a word, which is often enough. Words that sufficed under the first threat get two."""
        words = [place for place in self.places if not place.inserts]
        leads = [place for place in words if place.span in self.oracle.leads]
        others = [place for place in words if place.span not in self.oracle.leads]
        at_once = leads[:-1] if len(leads) > 2 else []  # That threat needed them all, so few will not do.
        yield from self._visit_at_once(at_once)
        for visited, place in enumerate([*leads[len(at_once) :], *leads, *others][:_MOST_SKIMMED]):
            if self.margin < 0 or (visited == _FLAT_PLACES and not self.score_changed):
                break
            yield from self._visit(place, 0, width=1)

    def one_pass(self, pass_number: int) -> Querying[bool]:
        """Try the next few swaps of each place. Return whether another pass could find anything."""
        places = self.places
        if self.oracle.is_large_network and pass_number > 0:
            places = yield from self._by_gradient()
        asked = False
        for visited, place in enumerate(places, 1):
            widths = _GUIDED_WIDTHS if self.oracle.is_large_network and not place.inserts else _WIDTHS
            asked |= yield from self._visit(place, pass_number, widths[min(pass_number, len(widths) - 1)])
            if self.margin < 0:
                break
            if pass_number == 0 and not self.score_changed and visited == min(_FLAT_PLACES, len(self.places)):
                yield from self._sweep()
                if self.margin < 0 or not (self.score_changed or self.oracle.thorough):
                    return False
        return asked

    def _by_gradient(self) -> Querying[list[_Place]]:
        """Return the insertions, and then the words by how much the model now leans on them.

        Slopes cannot price a disguise, but they rank one word's well enough to halve the tries.
        """
        words = [place for place in self.places if not place.inserts and self._untried(place)]
        if words:
            gradient = yield from self.oracle.probe(self.current)
            for place in words:
                place.swaps.sort(key=gradient.slopes.item)
            words.sort(key=lambda place: -gradient.norms[place.site])
        return [*(place for place in self.places if place.inserts), *words]

    def _visit_at_once(self, places: Sequence[_Place]) -> Querying[None]:
        """Start with the lightest swap of each place."""
        draft = Draft(self.oracle.space)
        for place in places:
            if fitting := draft.affordable(place.swaps):
                draft.add(fitting[0])
                place.tried.add(fitting[0])
        if candidate := draft.candidate:
            (margin,) = (yield from self.oracle.margins_of([candidate])).tolist()
            self._watch_score([margin])
            if margin < self.margin - _SAME:
                self.current, self.margin, self.draft = candidate, margin, draft

    def _visit(self, place: _Place, pass_number: int, width: int) -> Querying[bool]:
        space, start = self.oracle.space, self.current
        swaps = self._untried(place)
        if not swaps:
            return False
        fitting = self.draft.affordable(swaps)
        if not fitting and pass_number > 0:
            # The budget is spent, so this place competes with the least useful edit of the same threat.
            part = space.part_of(swaps[0])
            if rivals := [move for move in start if space.part_of(move) == part]:
                weakest = min(rivals, key=lambda move: self.gains.get(space.sites.item(move), 0))
                start = tuple(move for move in start if move != weakest)
                fitting = Draft(space, start).affordable(swaps)
        if not fitting:
            return False
        width = width * max(_LIGHT, place.threats) // _LIGHT
        width = min(width, max(1, self.oracle.left // _FEWEST_VISITS))
        knows_nothing = place.inserts and not any(map(self._is_known, fitting))
        moves = fitting if knows_nothing else fitting[:width]
        place.tried.update(moves)
        margins = (yield from self.oracle.margins(start, np.array(moves))).tolist()
        if place.inserts:
            changes = zip(map(self._inserted, moves), margins, strict=True)
            self.effects |= {inserted: margin - self.margin for inserted, margin in changes}
        self._watch_score(margins)
        # Of the swaps that fool the model, the first is the lightest.
        best = min(range(len(moves)), key=lambda index: max(margins[index], -_SAME))
        self._take(space.after(start, moves[best]), margins[best], space.sites.item(moves[best]))
        return True

    def _untried(self, place: _Place) -> list[int]:
        swaps = [swap for swap in place.swaps if swap not in place.tried]
        if not place.inserts:
            return swaps
        # A string is inserted a second time only once no other may still help.
        used = set(map(self._inserted, self.current))
        unused = [swap for swap in swaps if self._inserted(swap) not in used]
        may_help = any(self.effects.get(self._inserted(swap), -1) < 0 for swap in unused)
        return sorted(unused if may_help else swaps, key=self._promise)

    def _promise(self, swap: int) -> tuple[float, bool, int]:
        """Put first the insertions that helped in this text, and then the untried that helped in others."""
        inserted = self._inserted(swap)
        effect = min(self.effects.get(inserted, 0), 0)
        return effect, inserted in self.effects, -self.oracle.wins.get(inserted, 0)

    def _inserted(self, swap: int) -> str:
        return self.oracle.space.spellings[swap].strip()

    def _is_known(self, swap: int) -> bool:
        return self._inserted(swap) in self.effects or self._inserted(swap) in self.oracle.wins

    def _watch_score(self, margins: Sequence[float]) -> None:
        self.score_changed = self.score_changed or any(
            _SAME < abs(margin - self.margin) < np.inf for margin in margins
        )

    def _take(self, candidate: Candidate, margin: float, site: int) -> None:
        if margin < self.margin - _SAME or margin < 0:
            self.gains[site] = self.gains.get(site, 0) + self.margin - margin
            self.current = candidate
            self.margin = margin
            self.draft = Draft(self.oracle.space, candidate)

    def _sweep(self) -> Querying[None]:
        """Spend the whole budget at once, in many ways, since single edits changed nothing.

        That fools a model that gives only labels, and quickly shows one that cannot see the threat at all.
        """
        seen: set[Candidate] = set()
        for first in range(0, _SWEEPS, _SWEEPS_AT_ONCE):
            some = sorted(set(map(self._whole_budget, range(first, first + _SWEEPS_AT_ONCE))) - seen)
            if not some:
                return
            seen.update(some)
            margins = (yield from self.oracle.margins_of(some)).tolist()
            self._watch_score(margins)
            if min(margins) < 0:
                self.current, self.margin = some[int(np.argmin(margins))], min(margins)
            if self.score_changed:
                return

    def _whole_budget(self, turn: int) -> Candidate:
        """Give each place its swap of this turn while the budget lasts, in their rank or else at random."""
        space = self.oracle.space
        order = list(range(len(self.places)))
        if turn % 2:
            self.oracle.random.shuffle(order)
        draft = Draft(space)
        for index in order:
            place = self.places[index]
            if fitting := draft.affordable(place.swaps):
                offset = index if place.inserts else 0  # The insertions of one text should differ.
                draft.add(fitting[(turn + offset) % len(fitting)])
        return draft.candidate


def _places(space: EditSpace) -> list[_Place]:
    """Merge the sites of one span. Insertions stay apart, since a text may take several at one point."""
    places = []
    starts = space.starts.tolist()
    keys = [(span, site if span[0] == span[1] else -1) for site, span in enumerate(space.spans)]
    for (span, _), group in groupby(range(len(keys)), key=keys.__getitem__):
        sites = list(group)
        each = [list(range(starts[site], starts[site + 1])) for site in sites]
        if len(sites) > 1:
            each = [[own[i] for i in _MIXED if i < len(own)] + own[len(_MIXED) :] for own in each]
        swaps = [swap for swap in chain(*zip_longest(*each)) if swap is not None]
        places.append(_Place(span, sites[0], swaps, len(sites)))
    return places


def _ranked(oracle: Oracle) -> Querying[list[_Place]]:
    """Return the insertions, which are few, and then the other places by how much the model leans on them."""
    space, known = oracle.space, oracle.saliency
    places = _places(space)
    spans = [place for place in places if not place.inserts]
    # A span of several words, such as a join, ranks just after the weightiest word that it holds.
    words = [place for place in spans if len(space.text[slice(*place.span)].split()) < 2]
    estimates: dict[Span, float] = {}
    if oracle.is_large_network and words:
        norms = yield from oracle.sensitivity()
        known |= {place.span: -float(norms[place.site]) for place in words}
    else:
        if len(words) > MOST_SINGLY:
            estimates = yield from _hide_groups(oracle, words)
            words = sorted(words, key=lambda place: estimates[place.span])[:GROUPS]
        # A word is hidden once for all threats, and each counts the query as its own.
        oracle.spent += min(oracle.left, sum(place.span in known for place in words))
        if new := [place for place in words if place.span not in known][: oracle.left // 2]:
            margins = yield from oracle.margins((), space.blanks[[place.site for place in new]])
            known.update(zip((place.span for place in new), (margins - oracle.margin).tolist(), strict=True))
    known = estimates | known
    starting, ending = ({span[side]: effect for span, effect in known.items()} for side in (0, 1))

    def rank(place: _Place) -> tuple[float, bool]:
        effect = min(starting.get(place.span[0], 0), ending.get(place.span[1], 0))
        return known.get(place.span, effect), place.span not in known

    # Insertions at the two ends take turns.
    ends = (list(same) for _, same in groupby((p for p in places if p.inserts), key=lambda place: place.span))
    return [*filter(None, chain(*zip_longest(*ends))), *sorted(spans, key=rank)]


def _hide_groups(oracle: Oracle, words: Sequence[_Place]) -> Querying[dict[Span, float]]:
    """Hide each run of neighbouring words at once, and share the change of the margin among them."""
    space = oracle.space
    groups = in_groups(words, min(GROUPS, 1 + oracle.left // 4))
    hidden = [space.combined(space.blanks[[place.site for place in group]]) for group in groups]
    margins = yield from oracle.margins_of(hidden)
    return {
        place.span: (margin - oracle.margin) / len(group)
        for group, margin in zip(groups, margins, strict=True)
        for place in group
    }


def _lightened(oracle: Oracle, success: Candidate) -> Querying[Candidate]:
    """Put light disguises in place of heavy ones, where those fool the model too."""
    space = oracle.space
    with suppress(OutOfQueriesError):
        for move in success[:MOST_SINGLY]:
            site = space.sites.item(move)
            light = space.swaps_at(site)[:_LIGHT]
            if move not in light and space.spans[site][0] < space.spans[site][1]:
                margins = yield from oracle.margins(success, light)
                if margins.min() < 0:
                    success = space.after(success, light[margins.argmin()])
    return success
