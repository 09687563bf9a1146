"""Reads a text as its reader would: it decodes, folds and repairs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from unhorse.errors import UnhorseError
from unhorse.shields.channels import read_channels
from unhorse.shields.ciphers import read_blocks, read_ciphers
from unhorse.shields.draft import SLIGHT, SUSPICIOUS, Change, Draft, Repair
from unhorse.shields.glyphs import read_filler, read_glyphs
from unhorse.shields.lexicon import Lexicon
from unhorse.shields.markup import formatted_spans, read_markup
from unhorse.shields.sentences import Sentence
from unhorse.shields.spelling import LEANED_ON
from unhorse.shields.words import Words
from unhorse.text.texts import apply_edits

LONGEST_TEXT = 2_000_000
_DEEPEST = 3  # A code may hold another, to this depth.
_USUAL_WORDS = 50  # A longer text needs more slight signs, in proportion, to be suspicious.
_NOT_PLAIN = re.compile(r"[^ -$'-)+-;=?-\[\]^a-{}\n\r\t]")  # Any of these may be markup, or a glyph.


@dataclass(frozen=True)
class Reading:
    """A text as it was understood."""

    draft: Draft
    is_suspicious: bool
    """Whether it seems disguised, so that the model is asked about this reading too."""
    sentence: Sentence
    hidden: list["Reading"]
    """The messages that no person would see, and those that were in a code."""
    guesses: tuple[str, list[Repair]] | None = None
    """A text, and its repairs with those that were too slight to be made."""

    @property
    def boldest(self) -> str:
        """The visible text with every repair, however slight the sign of disguise."""
        if self.guesses is None:
            return self.visible
        text, repairs = self.guesses
        return apply_edits(text, [repair[:3] for repair in repairs])

    @property
    def visible(self) -> str:
        return self.draft.text

    @cached_property
    def text(self) -> str:
        """The repaired text, and after it any message that was hidden."""
        hidden = [message.text for message in self.hidden if message.draft.written in self.draft.hidden]
        return " ".join([self.visible.rstrip(), *hidden]).lstrip() if hidden else self.visible

    @cached_property
    def changes(self) -> list[Change]:
        """Each disguise, with its span in the text as it was written, and its kind."""
        return self.draft.changes()

    def slight_kinds(self) -> set[str]:
        """Name the kinds of the repairs that were too slight to make it suspicious."""
        steps = [] if self.is_suspicious else [*self.draft.steps, self.guesses[1] if self.guesses else []]
        return {repair.kind for step in steps for repair in step if repair.suspicion >= SLIGHT}

    def passages(self) -> Iterator["Reading"]:
        yield self
        for message in self.hidden:
            yield from message.passages()


class Reader:
    def __init__(self, lexicon: Lexicon, words: Words | None = None) -> None:
        """`words` saves building the indexes again, for a lexicon with the same words and weights."""
        self.lexicon = lexicon
        self.words = words or Words(lexicon)

    def __reduce__(self) -> tuple[type["Reader"], tuple[Lexicon]]:
        return type(self), (self.lexicon,)

    def read(self, text: str, depth: int = 0, *, boldly: bool = False) -> Reading:
        """Read a text. Unless it is read `boldly`, slight slips are repaired only if it seems disguised."""
        if len(text) > LONGEST_TEXT:
            raise UnhorseError(
                f"A text has {len(text):,} characters, and a shield reads at most {LONGEST_TEXT:,}. "
                "Reject such a text, or score it in parts."
            )
        draft = Draft(text, text)
        sentence = self._decoded(draft)
        repairs = sentence.repairs()
        is_suspicious = boldly or self._is_suspicious(
            draft, [repair for repair, _ in repairs], len(sentence.words)
        )
        steps = len(draft.steps)
        guesses = (draft.text, [repair for repair, _ in repairs]) if repairs and not is_suspicious else None
        draft.apply(repair for repair, is_sure in repairs if is_sure or is_suspicious)
        if len(draft.steps) > steps:
            sentence = Sentence(draft.text, self.words)
        # A message that was decoded in place is read again only if it is a small part of the text.
        messages = [*draft.hidden, *(one for one in draft.decoded[-1:] if one != draft.text)]
        hidden = (
            [self.read(message, depth + 1, boldly=True) for message in messages]
            if depth < _DEEPEST - 1
            else []
        )
        return Reading(draft, is_suspicious, sentence, hidden, guesses)

    def _decoded(self, draft: Draft) -> Sentence:
        """Take off layer after layer, and return the words that are left."""
        common = self.words.common
        for _ in range(_DEEPEST):
            steps = len(draft.steps)
            if _NOT_PLAIN.search(draft.text):
                read_channels(draft)
                read_markup(draft)
                read_glyphs(draft)
                draft.apply(map(self._unformatted, formatted_spans(draft.text)))
            read_filler(draft)
            read_blocks(draft, common)
            if len(draft.steps) > steps:
                continue
            sentence = Sentence(draft.text, self.words)
            if len(uncommon := sentence.uncommon()) > 1:
                read_ciphers(draft, uncommon, common)
            if len(draft.steps) == steps:
                return sentence
        return Sentence(draft.text, self.words)

    def _unformatted(self, match: re.Match[str]) -> Repair:
        text, (start, end) = match.string, match.span()
        is_in_word = text[max(0, start - 1) : start].isalpha() or text[end : end + 1].isalpha()
        is_odd = is_in_word or max(Sentence(match[2], self.words).weights(), default=0) >= LEANED_ON
        return Repair(start, end, match[2], "markup", SUSPICIOUS if is_odd else SLIGHT)

    def _is_suspicious(self, draft: Draft, repairs: list[Repair], words: int) -> bool:
        if not repairs and not draft.steps:
            return False
        telling = self.lexicon.telling_kinds
        suspicions = [
            SUSPICIOUS if repair.kind in telling and repair.suspicion >= SLIGHT else repair.suspicion
            for step in (*draft.steps, repairs)
            for repair in step
        ]
        return max(suspicions) >= SUSPICIOUS or sum(suspicions) >= SUSPICIOUS * max(1, words / _USUAL_WORDS)
