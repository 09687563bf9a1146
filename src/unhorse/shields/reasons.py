"""Why a shield gave a text its score."""

from collections.abc import Iterator, Sequence
from typing import Literal

from unhorse.results import Record
from unhorse.shields.draft import Change
from unhorse.shields.scorer import Shielded, View
from unhorse.shields.spelling import LEANED_ON
from unhorse.text.texts import Text, as_texts

_WORDS_NAMED = 5


class Reasons(Record):
    understood: str
    """The text as the shield read it."""
    changes: list[Change]
    """Each disguise, with its span and kind."""
    probabilities: list[float]
    bare_probabilities: list[float]
    """The model's own, for the text as it was written."""
    score: float
    """The probability that the text is not of the target class, or with no target the highest of any."""
    bare_score: float
    """The same from the model alone."""
    decided_by: Literal["written", "meant", "window"]
    """Which reading gave the score."""
    window: str | None
    """The part of the text that gave it, if that was not the whole."""
    words: list[str]
    """The words of that reading that the model leans on, the weightiest first."""


def reasons_for(shield: Shielded, texts: Sequence[Text]) -> Iterator[Reasons]:
    if not (written := as_texts(texts, [])):
        return
    outputs, views = shield.deciding(written)
    bare = outputs.copy()
    if changed := [
        row for row, text in enumerate(written) if views[row].text != text or not shield.task.exclusive
    ]:
        bare[changed] = shield.scores([View(written[row]) for row in changed])
    scores, bare_scores = shield.harms(outputs), shield.harms(bare)
    for row, (text, deciding) in enumerate(zip(written, views, strict=True)):
        is_window, is_repaired = deciding.discount is not None, deciding.text != text
        reading = shield.reader.read(str(text), boldly=is_repaired and not is_window)
        sentence = shield.read(deciding.text).sentence
        weights = dict(zip(map(str.lower, sentence.written), sentence.weights, strict=True))
        leaned_on = [word for word in weights if weights[word] >= LEANED_ON / 2]
        yield Reasons(
            understood=reading.text,
            changes=reading.changes,
            probabilities=outputs[row].tolist(),
            bare_probabilities=bare[row].tolist(),
            score=scores[row],
            bare_score=bare_scores[row],
            decided_by="window" if is_window else "meant" if is_repaired else "written",
            window=deciding.text if is_window else None,
            words=sorted(leaned_on, key=weights.__getitem__, reverse=True)[:_WORDS_NAMED],
        )
