"""Reads a text as its reader would: it decodes, folds and repairs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from unhorse.errors import UnhorseError
from unhorse.shields.channels import read_channels
from unhorse.shields.ciphers import read_blocks, read_ciphers
from unhorse.shields.draft import SLIGHT, SUSPICIOUS, Change, Draft, Repair, repaired
from unhorse.shields.glyphs import FILLER_LENGTH, read_filler, read_glyphs
from unhorse.shields.lexicon import Lexicon
from unhorse.shields.markup import formatted_spans, read_markup
from unhorse.shields.sentences import Sentence
from unhorse.shields.spelling import LEANED_ON
from unhorse.shields.words import NUMBER, UNCOMMON, Words

LONGEST_TEXT = 2_000_000
_DEEPEST = 3  # A code may hold another, to this depth.
_SHORT = 500
_MAY_BE_HEX = re.compile(f"[{NUMBER}{UNCOMMON}]{{4}}")
_USUAL_WORDS = 25  # A longer text needs more slight signs, in proportion, to be suspicious.
_NOT_PLAIN = re.compile(r"[^ -$'-)+-;=?-\[\]^a-{}\n\r\t£-§À-ÿЀ-џ‘-”…€]")  # These may be markup or glyphs.


@dataclass
class Reading:
    """A text as it was understood."""

    draft: Draft
    suspicion: float
    """How much it seems disguised. From `SUSPICIOUS` on, the model is always asked about this reading too."""
    sentence: Sentence
    hidden: list["Reading"]
    """The messages that no person would see, and those that were in a code."""
    decoded: str
    repairs: list[Repair]
    """These are of the words of the `decoded` text. Unless it is suspicious, only the sure ones were made."""
    blatant: Sequence[Repair] = ()
    """Those of them that would each make a text suspicious."""

    @property
    def is_suspicious(self) -> bool:
        return self.suspicion >= SUSPICIOUS

    @property
    def boldest(self) -> str:
        """The visible text with every repair, however slight the sign of disguise."""
        return self.visible if self.is_suspicious else repaired(self.decoded, self.repairs)

    @property
    def most_careful(self) -> str:
        """The visible text with only its blatant repairs. A slight one may spoil a name or a hashtag."""
        return repaired(self.decoded, list(self.blatant))

    @property
    def is_changed(self) -> bool:
        return bool(self.repairs or self.draft.steps)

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
        steps = [] if self.is_suspicious else [*self.draft.steps, self.repairs]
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
        decoded = draft.text
        if not (repairs or draft.steps):
            return Reading(draft, SUSPICIOUS if boldly else 0, sentence, [], decoded, repairs)
        suspicion = SUSPICIOUS if boldly else self._suspicion(draft, repairs, len(sentence.written))
        draft.apply(repairs if suspicion >= SUSPICIOUS else [repair for repair in repairs if repair.is_sure])
        if draft.text is not decoded:
            sentence = Sentence(draft.text, self.words)
        messages = [*draft.hidden, *(one for one in draft.decoded[-1:] if one != decoded)]
        hidden = [self.read(message, depth + 1, boldly=True) for message in messages if depth + 1 < _DEEPEST]
        blatant = [repair for repair in repairs if self._sign(repair) >= SUSPICIOUS]
        return Reading(draft, suspicion, sentence, hidden, decoded, repairs, blatant)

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
            # In a short text, the words show sooner than a search whether there may be filler or a code.
            sentence = (
                None
                if len(draft.text) > _SHORT or len(draft.steps) > steps
                else Sentence(draft.text, self.words)
            )
            if sentence is None or sentence.longest_part() >= FILLER_LENGTH:
                read_filler(draft)
            if sentence is None or UNCOMMON in sentence.forms or _MAY_BE_HEX.search(sentence.forms):
                read_blocks(draft, common)
            if len(draft.steps) > steps:
                continue
            sentence = sentence or Sentence(draft.text, self.words)
            if sentence.forms.count(UNCOMMON) > 1:
                read_ciphers(draft, sentence.uncommon(), common)
            if len(draft.steps) == steps:
                return sentence
        return Sentence(draft.text, self.words)

    def _unformatted(self, match: re.Match[str]) -> Repair:
        text, (start, end) = match.string, match.span()
        is_in_word = text[max(0, start - 1) : start].isalpha() or text[end : end + 1].isalpha()
        shown = match[2] or match[4]
        is_odd = is_in_word or max(Sentence(shown, self.words).weights, default=0) >= LEANED_ON
        return Repair(start, end, shown, "markup", SUSPICIOUS if is_odd else SLIGHT)

    def _suspicion(self, draft: Draft, repairs: list[Repair], words: int) -> float:
        signs = [self._sign(repair) for step in (*draft.steps, repairs) for repair in step]
        return max(*signs, sum(signs) / max(1, words / _USUAL_WORDS))

    def _sign(self, repair: Repair) -> float:
        is_telling = repair.suspicion >= SLIGHT and repair.kind in self.lexicon.telling_kinds
        return SUSPICIOUS if is_telling else repair.suspicion
