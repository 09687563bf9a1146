"""Reads a label for each text, with or without its score, as class probabilities."""

from dataclasses import dataclass, field, replace

import numpy as np

from unhorse.audit.classes import Classes, Labels, named_classes
from unhorse.audit.foreign.model import Probe
from unhorse.audit.scorer import Floats
from unhorse.data.class_names import class_name, class_number
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.stats.predictions.answers import check_probabilities, holds_labels, read_labels
from unhorse.stats.predictions.arrays import Column

ANOTHER_CLASS = "another class"
_TRIES = 8  # The model is asked about this many texts of a label before that counts as one it never gives.
_LEAD = 1e-6
_NO_SCORES = Note(
    "no_scores",
    "The model gives labels without scores, so a search cannot tell which edits come closer to fooling it. "
    "Give its scores for a stronger audit.",
)
_TOP_SCORE = Note(
    "top_score", "The model scores only its top label. The other classes were given equal shares of the rest."
)


@dataclass(frozen=True)
class TopLabel:
    classes: Classes
    spellings: list[str]
    """The model's name for each class. If it may give others, one more class stands for all of those."""
    has_scores: bool
    only_flags: bool = False
    """Whether the model names only what it looks for, however low the score."""
    others: set[str] = field(default_factory=set)
    """The other names that it has given."""

    def __call__(self, answers: Column) -> Floats:
        known, width = len(self.spellings), len(self.classes.names)
        if not holds_labels(answers, self.spellings):
            raise UnhorseError("It gave scores, and at first gave labels.")
        chosen = read_labels(answers, self.spellings)
        if others := set(map(str, answers.values[chosen == known].tolist())):
            if known == width:
                raise UnhorseError(f"It gave {min(others)!r:.40}, which is none of its classes.")
            self.others.update(others)
        top = answers.confidences if self.has_scores else np.ones(len(answers))
        if top is None:
            raise UnhorseError("It gave no scores, and at first gave some.")
        check_probabilities(top)
        # The rest goes to the classes that are known by name, so that two of them share all of it.
        sharing = min(max(known, 2), width)
        rivals = np.where(chosen < sharing, sharing - 1, sharing)
        if not self.only_flags:  # Among classes that are unknown here, a label may lead with a low score.
            top = np.maximum(top, 1 / (rivals + 1) + _LEAD)
        rows = np.zeros((len(answers), width))
        rows[:, :sharing] = ((1 - top) / rivals)[:, None]
        rows[np.arange(len(answers)), chosen] = top
        return rows

    def notes(self) -> list[Note]:
        if not self.others:
            return []
        sentence = (
            f"The model also gave the labels {sorted(self.others)[:10]}, which counted as another class. If "
            "one stands for a label of the data or for the target, say so with --label-map LABEL=CLASS."
        )
        return [Note("other_labels", sentence)]


def top_label(probe: Probe, labels: Labels) -> TopLabel | None:
    """Return the reader of a model that answers with labels, or None if it gives scores."""
    first, listed = probe.seen[0], probe.model.classes
    has_scores = first.confidences is not None
    notes = [] if has_scores else [_NO_SCORES]
    if first.values.dtype.kind == "f" and set(map(class_name, listed)) <= {"0", "1"}:
        return None  # 0.0 and 1.0 may be the surest of scores.
    if not _are_labels(probe, listed):
        return None
    if len(listed) > 1 and all(class_number(name, listed) is not None for name in probe.names):
        classes = named_classes(labels, listed)
        return TopLabel(replace(classes, notes=classes.notes + notes), listed, has_scores)
    unnamed = _draw_out_names(probe, labels)
    if not _are_labels(probe, listed):  # Integers are labels only until a text gets a fraction.
        return None
    spellings = list(dict.fromkeys(map(labels.class_of, labels.all)))
    numbers = {label: spellings.index(labels.class_of(label)) for label in labels.all}
    names = [next(label for label in numbers if numbers[label] == at) for at in range(len(spellings))]
    strays = [name for name in probe.names if class_number(name, spellings) is None]
    _refuse_unmatched(labels, unnamed, probe.names, strays)
    only_flags = labels.target in unnamed and len(spellings) == 2 and not strays
    if has_scores:
        _refuse_low_scores(probe, max(2, len(spellings + strays)), only_flags=only_flags)
        notes.append(_TOP_SCORE)
    if unnamed:
        sentence = f"The model gave none of a few trial texts the labels {list(unnamed)[:10]}."
        notes.append(Note("labels_not_given", f"{sentence} It gave {probe.names[:10]}."))
    classes = Classes([*names, *strays, ANOTHER_CLASS], numbers, notes)
    return TopLabel(classes, spellings + strays, has_scores, only_flags)


def _are_labels(probe: Probe, classes: list[str]) -> bool:
    return probe.seen[0].values.dtype.kind == "U" or all(holds_labels(part, classes) for part in probe.seen)


def _draw_out_names(probe: Probe, labels: Labels) -> dict[str, list[str]]:
    """Ask about each label's texts until the model gives it. Return what it said of those it never gave."""

    def is_named(label: str) -> bool:
        return any(class_number(name, [labels.class_of(label)]) == 0 for name in probe.names)

    said: dict[str, list[str]] = {label: [] for label in labels.all}
    for label in labels.all:
        for text in labels.texts_of(label, _TRIES):
            if is_named(label):
                break
            said[label] += probe.answer(text)
    return {label: names for label, names in said.items() if not is_named(label)}


def _refuse_unmatched(
    labels: Labels, unnamed: dict[str, list[str]], seen: list[str], strays: list[str]
) -> None:
    """Refuse a label that the model never gave, if it gave a name that may stand for that label."""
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


def _refuse_low_scores(probe: Probe, classes: int, *, only_flags: bool) -> None:
    """Refuse a score that cannot be its label's probability, such as the chance of spam beside "ham"."""
    for part in probe.seen:
        if (scores := part.confidences) is None:
            continue
        check_probabilities(scores)
        if scores.min() < 1 / classes and not only_flags:
            raise UnhorseError(
                f"The model chose {str(part.values[scores.argmin()])!r} with a score of {scores.min():.3g}, "
                f"too low for the likeliest of {classes} classes. If the score is always that of one class, "
                "return it without the label. If there are more classes, return all their scores, as "
                "top_k=None does in a pipeline."
            )
