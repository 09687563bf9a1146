"""The words of the data's language. A disguise that spells one of them changes what a text says."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from unhorse.text.evasions.words import words_of
from unhorse.text.folding import lookalikes
from unhorse.text.texts import script_of

_SOME_WORDS, _MANY_WORDS = 0.05, 0.2
_MOST_KEPT = 2**16
_COMMON_ACCENTS = "".join(map(chr, [*range(0x300, 0x30D), 0x31B, 0x323, 0x326, 0x327, 0x328])) + "đłı"


@dataclass(frozen=True)
class Vocabulary:
    texts: Sequence[str] = ()
    """The data's own texts are the evidence of its words."""
    _checked: dict[tuple[str, ...], list[str]] = field(default_factory=dict, init=False)

    def disguises_among(self, original: str, forms: Sequence[str]) -> Sequence[str]:
        """Return the forms of a word that do not read as another word, or as two."""
        if not original or not self._words:  # An insertion disguises no word.
            return forms
        if (key := (original, *forms)) not in self._checked:
            if len(self._checked) >= _MOST_KEPT:
                self._checked.clear()
            own = _decomposed(original)
            self._checked[key] = [form for form in forms if not self._is_other(_decomposed(form), own)]
        return self._checked[key]

    def _is_other(self, new: str, own: str) -> bool:
        if new == own:
            return False
        if new in self._words or (" " in new and self._words.issuperset(new.split(" ", 1))):
            return True
        return bool(self._accents) and new.translate(self._accents) == own.translate(self._accents)

    @cached_property
    def _words(self) -> frozenset[str]:
        pieces = {piece for text in self.texts for piece in text.split()}
        return frozenset(_decomposed(piece[start:end]) for piece in pieces for start, end in words_of(piece))

    @cached_property
    def _accents(self) -> dict[int, str]:
        """A table that takes off the accents that spell words in the language.

        Such an accent may make another word, which a sample of texts need not hold. Where many words have
        one, as in Vietnamese or Czech, the sample need not even show every accent.
        """
        accented = [word for word in self._words if not unicodedata.is_normalized("NFC", word)]
        if len(accented) < _SOME_WORDS * len(self._words):
            return {}
        held = set("".join(accented))
        if len(accented) >= _MANY_WORDS * len(self._words):
            held |= set(_COMMON_ACCENTS)
        marks = {ord(one): "" for one in held if unicodedata.combining(one)}
        return marks | {ord(one): lookalikes().get(one, one) for one in held if script_of(one) == "LATIN"}


def _decomposed(word: str) -> str:
    return unicodedata.normalize("NFD", word.lower())
