"""Reads a label for each text, with or without its score, as class probabilities."""

import re
from dataclasses import dataclass, field

import numpy as np

from unhorse.audit.foreign.answers import Answers
from unhorse.audit.foreign.classes import Classes, Labels, named_classes
from unhorse.audit.foreign.probe import Probe, texts_of
from unhorse.audit.foreign.scores import in_range
from unhorse.audit.searches.queries import Floats
from unhorse.data.class_names import class_number
from unhorse.errors import UnhorseError, option

_TRIES = 8  # The model is asked about this many texts of a label before that counts as one it never names.
ANOTHER_CLASS = "another class"
_LEAD = 1e-6
_BARE = (
    "The model gives labels without scores, so a search cannot tell which edits come closer to fooling it. "
    "Give its scores for a stronger audit."
)


@dataclass(frozen=True)
class TopLabel:
    """The model's label for each text, and perhaps that label's score."""

    classes: Classes
    spellings: list[str]
    """The model's name for each class. If it may name others, one more class stands for all of those."""
    has_scores: bool
    target: int | None = None
    low_scores_count: bool = False
    """Whether the model names only what it looks for, so that the rest of a score goes to the target."""
    answered: dict[str, int] = field(default_factory=dict)
    """The class of each name that the model has given so far."""

    @property
    def key(self) -> str:
        return f" labels {self.spellings}"

    def probabilities(self, answers: Answers) -> Floats:
        if answers.labels is None:
            raise ValueError("it gave scores, and at first gave labels")
        known, count = len(self.spellings), len(answers.labels)
        chosen = np.array([self._class_of(name) for name in answers.labels])
        top = np.ones(count) if not self.has_scores else answers.confidences
        if top is None or not in_range(top).all():
            raise ValueError("its scores are not probabilities between 0 and 1")
        # The rest goes to the other classes that are known by name, so that two of them share all of it.
        sharing = min(max(known, 2), len(self.classes.names))
        rivals = sharing - (chosen < sharing)
        tying = 1 / (rivals + 1)
        # Among classes that are unknown here, a label may lead with a low score. It stays the prediction.
        overruled = self.low_scores_count & (chosen != self.target)
        top = np.where((top <= tying) & ~overruled, tying + _LEAD, top)
        rows = np.zeros((count, len(self.classes.names)))
        rows[:, :sharing] = ((1 - top) / rivals)[:, None]
        if overruled.any():
            rows[overruled] = 0
            rows[overruled, self.target] = 1 - top[overruled]
        rows[np.arange(count), chosen] = top
        return rows

    def _class_of(self, name: str) -> int:
        if name not in self.answered:
            number = _spelt(name, self.spellings)
            if number is None and len(self.spellings) == len(self.classes.names):
                raise ValueError(f"it gave {name!r:.40}, which is none of its classes")
            self.answered[name] = len(self.spellings) if number is None else number
        return self.answered[name]

    def later_notes(self) -> list[str]:
        strays = sorted(name for name, number in self.answered.items() if number == len(self.spellings))
        if not strays:
            return []
        return [
            f"The model also gave the labels {strays[:10]}, which counted as another class. If one of them "
            "stands for a label of the data or for the target, say so with --label-map LABEL=CLASS."
        ]


def _spelt(name: str, spellings: list[str]) -> int | None:
    """Return the class that one of the model's answers names."""
    if name in spellings:
        return spellings.index(name)
    return next((at for at, spelling in enumerate(spellings) if class_number(spelling, [name]) == 0), None)


def _names_seen(probe: Probe) -> list[str]:
    return sorted({name for answers in probe.seen for name in answers.labels or ()})


def _unnamed(probe: Probe, labels: Labels) -> list[str]:
    """Return the labels that no answer so far has named."""
    seen = _names_seen(probe)
    return [
        label for label in labels.all if all(_spelt(name, [labels.class_of(label)]) is None for name in seen)
    ]


def draw_out_names(probe: Probe, labels: Labels) -> dict[str, list[str]]:
    """Ask about each label's texts until the model names it. Return what it said of those it never named."""
    said: dict[str, list[str]] = {}
    for label in _unnamed(probe, labels):
        for text in texts_of(probe.examples, label, _TRIES):
            if not _unnamed(probe, Labels([label], labels.mapping, None)):
                break
            answers = probe.answer(text)
            said.setdefault(label, []).extend(answers.labels or () if answers else ())
    return {label: said.get(label, []) for label in _unnamed(probe, labels)}


def spelt_as_answers(classes: list[str]) -> list[str]:
    return [re.sub(r"^(-?\d+)\.0$", r"\1", name) for name in classes]


def known_labels(labels: Labels, names: list[str], *, has_scores: bool) -> TopLabel:
    """Read the labels of a model that lists its classes, as one from scikit-learn does."""
    classes = named_classes(labels, names)
    notes = classes.notes if has_scores else [*classes.notes, _BARE]
    return TopLabel(Classes(names, classes.numbers, notes), spelt_as_answers(names), has_scores)


def open_labels(probe: Probe, labels: Labels, unnamed: dict[str, list[str]], *, has_scores: bool) -> TopLabel:
    """Read the labels of a model whose classes show only in its answers.

    `unnamed` is what `draw_out_names` returned.
    """
    spellings = list(dict.fromkeys(map(labels.class_of, labels.all)))
    numbers = {label: spellings.index(labels.class_of(label)) for label in labels.all}
    named = {number: label for label, number in reversed(numbers.items())}
    seen = _names_seen(probe)
    strays = [name for name in seen if _spelt(name, spellings) is None]
    _refuse_unmatched(labels, unnamed, seen, strays)
    names = [*(named[number] for number in range(len(spellings))), *strays, ANOTHER_CLASS]
    target = None if labels.target is None else numbers[labels.target]
    is_detector = labels.target in unnamed and len(spellings) == 2 and not strays
    notes = [] if has_scores else [_BARE]
    if has_scores:
        _refuse_low_scores(probe, len(spellings + strays), is_detector=is_detector)
        notes.append(
            "The model scores only its top label. The other classes were given equal shares of the rest."
        )
    if unnamed:
        notes.append(
            f"The model gave none of a few trial texts the labels {list(unnamed)[:10]}. It gave {seen[:10]}."
        )
    return TopLabel(Classes(names, numbers, notes), spellings + strays, has_scores, target, is_detector)


def _refuse_unmatched(
    labels: Labels, unnamed: dict[str, list[str]], seen: list[str], strays: list[str]
) -> None:
    """Refuse a label that the model never named, if it gave a name that may stand for that label."""
    for label, said in unnamed.items():
        own = [name for name in said if name in strays]
        if label in labels.mapping:  # The user's word is doubted only if every answer is against it.
            is_doubtful = labels.mapping[label] != label and bool(own) and own == said
        else:
            is_doubtful = bool(strays)
        if is_doubtful:
            likely = option("label_map", f"{label}={max(own or strays, key=own.count)}")
            raise UnhorseError(
                f"The model gave the labels {seen[:20]}, and none matches {labels.class_of(label)!r}. "
                f"Say which is which, as in {likely}, for each label. If the model does have a class "
                f"{label!r}, give {option('label_map', f'{label}={label}')}."
            )


def _refuse_low_scores(probe: Probe, classes: int, *, is_detector: bool) -> None:
    """Refuse a score that cannot be its label's probability, such as the chance of spam beside "ham"."""
    for answers in probe.seen:
        if answers.labels is None or answers.confidences is None:
            continue
        for name, score in zip(answers.labels, answers.confidences, strict=True):
            if score < 1 / max(classes, 2) and not is_detector:
                raise UnhorseError(
                    f"The model chose {name!r} with a score of {score:.3g}, too low for the likeliest of "
                    f"{max(classes, 2)} classes. If the score is always that of one class, return it "
                    "without the label. If there are more classes, return all their scores, as top_k=None "
                    "does in a pipeline."
                )
