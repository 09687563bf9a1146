"""Repairs the words of a text together: it joins pieces, and leaves other languages and links alone."""

import re
from collections.abc import Iterator
from itertools import accumulate, compress, count
from operator import add, attrgetter

from unhorse.shields.draft import SUSPICIOUS, Repair
from unhorse.shields.lexicon import key
from unhorse.shields.spelling import ONE_MORE_WORD, Speller
from unhorse.shields.words import ASCII_WORD, FOREIGN, WORD, Word, Words, suspicion_of

_INTACT = re.compile(
    r"""(?<![\w.+-])(?: [a-zA-Z]{2,10}://\S+ | (?i:www)\.\S+ | @(?!ss)\w+ | [\w.+-]++@[\w-]++\.[\w.-]+
    | [\w-]{2,}+(?:\.[\w-]++)*?\.(?:com|org|net|edu|gov|co\.uk)\b\S*
    | [\da-fA-F]{8}(?:-[\da-fA-F]{4,12}){4} )""",
    re.VERBOSE,
)
_HAS_INTACT = re.compile(r"[@/]|\.(?:com|org|net|edu|gov|co)\b|[wW]\.|-\w{4}-")
_FRAGMENTS = re.compile(r"1{3,}|[1?]\?+1?|\?1")  # A 1 is a lone letter, and a ? a word that is not common.
_FORMATTING = re.compile(r"`|~~|\|\||[\u2300-\u2bff\U0001f000-\U0001faff]")
_NEIGHBOURS = 4
_LONGEST_GAP = 8
_MOST_PIECES = 24
_SPACE, _SIGN, _FURTHER_GAP, _OTHER_GAP = 3.0, 1.5, 0.3, 1.0
_SKELETON, _MEANT, _IS_COMMON, _WEIGHT = map(attrgetter, ("skeleton", "meant", "is_common", "weight"))


class Sentence:
    """A text as its words and the gaps between them. It may be of any length."""

    def __init__(self, text: str, words: Words) -> None:
        if _HAS_INTACT.search(text):
            text = _INTACT.sub(lambda match: "\0" * len(match[0]), text)
        self._parts = (ASCII_WORD if text.isascii() else WORD).split(text)
        self._reader = words
        self.written = self._parts[1::2]
        self.words = words.read_all(self.written)

    def bounds(self) -> list[int]:
        """Return where each word starts and ends, in turn."""
        return list(accumulate(map(len, self._parts)))

    def weights(self) -> list[float]:
        return list(map(_WEIGHT, self.words))

    def uncommon(self) -> list[str]:
        if all(map(_IS_COMMON, self.words)):
            return []
        return [written for written, word in zip(self.written, self.words, strict=True) if not word.is_common]

    def repairs(self) -> list[tuple[Repair, bool]]:
        """Return the repairs in order, each with whether it is sure."""
        found: dict[int, tuple[int, Word]] = {
            place: (place, self.words[place]) for place in compress(count(), map(_MEANT, self.words))
        }
        for first, last, word in self._joins():
            for place in range(first, last + 1):
                found.pop(place, None)
            found[first] = last, word
        glued = self._glued() if "_" in self._parts or "-" in self._parts else []
        if not found and not glued:
            return []
        bounds, votes = self.bounds(), [word.vote for word in self.words]
        for first, (last, word) in found.items():
            votes[first : last + 1] = [word.vote] * (last + 1 - first)
        repairs = [
            (
                Repair(bounds[2 * first], bounds[2 * last + 1], word.meant or "", word.kind, word.suspicion),
                word.is_sure,
            )
            for first, (last, word) in found.items()
            if word.is_sure or sum(votes[max(0, first - _NEIGHBOURS) : last + 1 + _NEIGHBOURS]) > -1
        ]
        joined = {place for first, (last, _) in found.items() for place in range(first, last)}
        repairs += [
            (Repair(bounds[2 * place + 1], bounds[2 * place + 2], " ", "spacing", suspicion), False)
            for place, suspicion in glued
            if place not in joined
        ]
        return sorted(repairs)

    def _gap_after(self, place: int) -> str:
        return self._parts[2 * place + 2]

    def _glued(self) -> list[tuple[int, float]]:
        """Find the words that a hyphen or an underscore ties to the next, which can hide both."""
        glued = []
        for place, (word, following) in enumerate(zip(self.words, self.words[1:], strict=False)):
            if self._gap_after(place) in ("_", "-") and self.written[place][-1].isalpha():
                glued.append((place, suspicion_of(0, max(word.weight, following.weight))))
        return glued

    def _joins(self) -> Iterator[tuple[int, int, Word]]:
        """Yield the runs of pieces that are likelier as one word. Of runs that overlap, the best set wins."""
        skeletons = list(map(_SKELETON, self.words))
        pairs = list(map(add, skeletons, skeletons[1:]))
        runs = [
            run
            for speller in self._reader.spellers
            for first in compress(count(), map(speller.prefixes.__contains__, pairs))
            for run in self._words_from(first, skeletons, speller)
        ]
        runs += self._misspelt_runs()
        if not runs:
            return
        runs.sort(key=lambda run: run[1])
        best: list[tuple[int, float, int, int]] = [
            (-1, 0.0, -1, -1)
        ]  # Its end, gain, run and the entry before.
        for number, (first, last, gain, _) in enumerate(runs):
            before = len(best) - 1
            while best[before][0] >= first:
                before -= 1
            if best[before][1] + gain > best[-1][1]:
                best.append((last, best[before][1] + gain, number, before))
        entry = best[-1]
        while entry[2] >= 0:
            first, last, _, words = runs[entry[2]]
            yield first, last, self._joined(first, last, words)
            entry = best[entry[3]]

    def _words_from(
        self, first: int, skeletons: list[str], speller: Speller
    ) -> Iterator[tuple[int, int, float, str]]:
        """Yield each word that the pieces from `first` on spell, and by how much it is likelier."""
        skeleton, first_gap = skeletons[first], self._gap_after(first)
        apart = self.words[first].likelihood + (
            _SPACE if first_gap.isspace() or first_gap[-1:] == " " else _SIGN
        )
        for last in range(first + 1, min(len(skeletons), first + _MOST_PIECES)):
            gap = self._gap_after(last - 1)
            skeleton += skeletons[last]
            if skeleton not in speller.prefixes or len(gap) > _LONGEST_GAP or "\0" in gap:
                return
            apart += (
                self.words[last].likelihood
                - ONE_MORE_WORD
                + (_FURTHER_GAP if gap == first_gap else _OTHER_GAP)
            )
            is_number = self.written[first].isdecimal() and self.written[last].isdecimal()
            word = None if is_number and last <= first + 2 else speller.words.get(skeleton)
            if word and (gain := speller.priors[word] - apart) > 0:
                yield first, last, gain, word

    def _misspelt_runs(self) -> Iterator[tuple[int, int, float, str]]:
        """Read as one word, which may be disguised further, each run of lone letters or of tied pieces."""
        if all(map(_IS_COMMON, self.words)) and min(map(len, self.written), default=2) > 1:
            return
        shapes = "".join(
            [
                "1" if len(written) == 1 else "w" if word.is_common or word.is_sure else "?"
                for written, word in zip(self.written, self.words, strict=True)
            ]
        )
        for run in _FRAGMENTS.finditer(shapes):
            first, last = run.start(), run.end() - 1
            written = "".join(self.written[first : last + 1])
            gaps = self._parts[2 * first + 2 : 2 * last + 1 : 2]
            if (
                len(written) <= _MOST_PIECES
                and not written.isdecimal()
                and max(map(len, gaps)) <= _LONGEST_GAP
            ):
                (word,) = self._reader.read_all([written])
                apart = sum(
                    one.likelihood - ONE_MORE_WORD + _FURTHER_GAP for one in self.words[first : last + 1]
                )
                cost = _SPACE if " " in gaps[0] else _SIGN
                words = key(word.meant or written)
                is_word = words in self._reader.lexicon.frequencies and len(written) > 3 - bool(word.meant)
                is_word = is_word or (" " in words and "?" not in run[0])
                if is_word and (gain := word.likelihood - cost - apart - ONE_MORE_WORD) > 0:
                    yield first, last, gain, words

    def _joined(self, first: int, last: int, words: str) -> Word:
        pieces, written = self.words[first : last + 1], self.written[first : last + 1]
        gaps = "".join(self._parts[2 * first + 2 : 2 * last + 1 : 2])
        is_formatted = _FORMATTING.search(gaps) is not None
        weight = self._reader.weight_of(words)
        if len(pieces) > 3 or is_formatted:
            slight = SUSPICIOUS
        elif len(words) < 3 or (all(map(_IS_COMMON, pieces)) and min(map(len, written)) > 1):
            slight = 0  # Compounds are written both ways.
        else:
            slight = SUSPICIOUS / 2
        vote = FOREIGN if all(piece.vote == FOREIGN for piece in pieces) else 0
        meant, kind = self._reader.respelt(words, "".join(written)), "markup" if is_formatted else "spacing"
        return Word("", 0, weight, vote).meaning(meant, kind, suspicion_of(slight, weight))
