"""A threat that the user wrote: a function from a text to the texts that it may become."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from unhorse.errors import UnhorseError
from unhorse.text.texts import Pair, well_formed
from unhorse.text.threats.space import EditSpace
from unhorse.text.threats.threat import Versions
from unhorse.text.tokenizer import Word

MOST_VERSIONS = 1000  # A generator may never end.
_FIX = "It must take one text, and return a text or a list of texts that an attacker might send instead."


@dataclass(frozen=True)
class OwnThreat:
    """Allows any one of the function's versions of a text, or of each half of a pair."""

    name: str
    function: Callable[[str], Any]
    _versions: dict[str, list[str]] = field(default_factory=dict, init=False)

    def space(self, text: str, located: list[Word], read: int) -> EditSpace:
        return Versions(self.versions).space(text, located, read)

    def versions(self, text: str) -> list[str]:
        if text not in self._versions:
            self._versions[text] = self._called(text)
        return self._versions[text]

    def tried_on(self, texts: Sequence[str]) -> str:
        """Call the function on every text, so that it fails before the audit starts, and return a digest.

        The digest covers its answers, or only its name if they are random.
        """
        halves = [half for text in texts for half in _halves(text)]
        answers = [self.versions(half) for half in halves]
        if any(self._called(half) != versions for half, versions in zip(halves, answers, strict=True)):
            return self.name
        return hashlib.sha256(json.dumps(answers).encode()).hexdigest()[:16]

    def _called(self, text: str) -> list[str]:
        try:
            answer = self.function(text)
            if isinstance(answer, str | bytes) or not isinstance(answer, Iterable):
                answer = [] if answer is None else [answer]
            versions = list(islice(answer, MOST_VERSIONS))
        except (Exception, SystemExit) as error:
            raise UnhorseError(
                f"The threat {self.name} raised {type(error).__name__}: {error}, on the text "
                f"{text[:60]!r}. {_FIX}"
            ) from error
        if wrong := [version for version in versions if not isinstance(version, str)]:
            raise UnhorseError(f"The threat {self.name} returned {type(wrong[0]).__name__}. {_FIX}")
        # A set has no order of its own, and a rerun must give the same result.
        ordered = sorted(versions) if isinstance(answer, set | frozenset) else versions
        distinct = dict.fromkeys(well_formed(str(version)) for version in ordered)
        return [version for version in distinct if version != text and version.strip()]


def _halves(text: str) -> tuple[str, ...]:
    return (text.first, text.second) if isinstance(text, Pair) else (text,)
