"""`Shield`: any model that an audit takes, behind a shield. It needs torch only if that model does."""

import heapq
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

from unhorse.audit.classes import label_mapping
from unhorse.audit.foreign.meter import Meter
from unhorse.audit.foreign.model import ForeignModel
from unhorse.audit.scorer import Floats, Scorer
from unhorse.audit.searches.goals import decisions_of
from unhorse.audit.searches.victim import Victim, VictimError
from unhorse.data.examples import Examples, names_in
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError, option
from unhorse.files import contents_of, digest_of, staging_in, user_path
from unhorse.models.opening import Judging, OpenScorer, open_model, open_scorer, without_shield
from unhorse.models.training_rows import copy_splits
from unhorse.registry import CLASSIFICATION, MULTI_LABEL
from unhorse.settings.types import PathName
from unhorse.shields import BEHIND, SHIELD
from unhorse.shields.fitting import fit_shield
from unhorse.shields.reader import Reading
from unhorse.shields.reasons import Reasons, reasons_for
from unhorse.shields.scorer import Shielded
from unhorse.shields.storage import read_shield, write_shield
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.task import Task, task_of
from unhorse.text.texts import Columns, Pair, Text, as_texts

_HARMLESS_SAMPLE = "Thank you, see you tomorrow."
_QUERIES = 500


class Shield:
    """Make a model hard to evade, with no retraining, by reading each text as its reader would.

    >>> shield = unhorse.Shield(model, target="ham").fit(texts, labels)  # doctest: +SKIP

    Parameters
    ----------
    model
        Anything that `attack` takes: a folder, a hub name, a function, an endpoint or a fitted estimator.
    target
        The harmless class. A text then gets the worst score of what was written, what was meant and its
        windows. Without one it gets the score of what was meant, and each of several labels its worst.
    threshold
        A text is flagged while the probability that it is not of the target class is at least this. By
        default it keeps the model's own rate of false alarms.
    false_alarms
        Set the threshold so that on average this share of harmless texts is flagged, such as 0.01.
    label_map
        The model's class for each label that it names differently.
    """

    def __init__(
        self,
        model: Any,
        target: str | int | None = None,
        *,
        threshold: float | None = None,
        false_alarms: float | None = None,
        label_map: Mapping[Any, Any] | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        if threshold is not None and false_alarms is not None:
            raise UnhorseError("Give `--threshold` or `--false-alarms`, and not both.")
        for name, share in (("threshold", threshold), ("false_alarms", false_alarms)):
            if share is not None and not 0 < share < 1:
                raise UnhorseError(f"{option(name, share)} must lie between 0 and 1.")
        self.model, self.seed, self.device = model, seed, device
        named = None if target is None else str(target)
        self._asked = Judging(label_mapping(label_map), named, threshold, false_alarms)
        self._fitted: Shielded | None = None
        self._opened: Any = None
        self._matching: dict[str, Any] | None = None
        self.folder: Path | None = None
        """Where it was loaded from, which may hold a record of its model's training rows."""

    @classmethod
    def of(cls, fitted: Shielded) -> Self:
        """Wrap a shield that was fitted to one of unhorse's own models."""
        shield = cls(fitted.model)
        shield._opened, shield._fitted = fitted.model, fitted
        shield.folder = getattr(fitted.model, "folder", None)
        return shield

    def fit(self, texts: Iterable[Text], labels: Iterable[Any] | None = None) -> Self:
        """Learn the language, the words that the model leans on, and how to keep its false alarms.

        Give texts that the model did not train on. Without `labels` they are taken as harmless.
        """
        written = as_texts(texts if isinstance(texts, str) else list(texts), [])
        if not any(text.strip() for text in written):
            raise UnhorseError("A shield is fitted on some ordinary texts. Give at least one.")
        model, asked = open_model(self.model, self.device), self._asked
        if (
            asked.target is None
            and getattr(model, "threshold", None) is not None
            and hasattr(model, "victim")
        ):
            asked = replace(asked, target=model.target)
        model, _ = without_shield(model)  # The new shield takes its place.
        if asked.target is None and asked.sets_threshold:
            raise UnhorseError("A threshold needs `--target`, the harmless class.")
        if asked.target is None and hasattr(model, "victim"):
            self._opened, self._fitted = model, fit_shield(model, task_of(model), written, seed=self.seed)
            return self
        if labels is None:
            labels = [asked.target or _any_class(model, written)] * len(written)
        if len(labels := list(labels)) != len(written):
            raise UnhorseError(
                f"There are {len(written):,} texts and {len(labels):,} labels. Give one for each."
            )
        with open_scorer(model, *_table(written, labels), asked) as opened:
            return self.fit_opened(opened, opened.reading.examples)

    def fit_opened(self, opened: OpenScorer, rows: Examples, *, keep_classes: bool = False) -> Self:
        """Fit on some of the rows that a model was opened with. `keep_classes` leaves sigmoids as matched."""
        numbers, judging = opened.matched.numbers, opened.judging
        scorer, task = (
            (opened.matched.scorer, task_of(opened.matched.scorer)) if keep_classes else _scorer_in(opened)
        )
        is_harmful = [opened.target not in (None, numbers.get(label)) for label in rows.labels]
        texts = [text for text, harmful in zip(rows.texts, is_harmful, strict=True) if not harmful]
        if not texts:
            raise UnhorseError(
                f"A shield is fitted on harmless texts, and no row is {judging.target!r}. Add some."
            )
        try:
            self._fitted = fit_shield(
                scorer,
                task,
                texts,
                target=None if opened.target is None else scorer.classes[opened.target],
                harmful=[text for text, harmful in zip(rows.texts, is_harmful, strict=True) if harmful],
                threshold=self._asked.threshold,
                false_alarms=self._asked.false_alarms,
                own_threshold=judging.threshold,
                seed=self.seed,
            )
        except VictimError as error:
            raise UnhorseError(f"The model failed while the shield was fitted ({error}).") from error
        self._opened = opened.model
        self._matching = _matching(opened, self._fitted) | {"keep_classes": keep_classes}
        return self

    @property
    def fitted(self) -> Shielded:
        if self._fitted is None:
            raise UnhorseError("The shield is not fitted yet. Call its fit(texts, labels) first.")
        return self._fitted

    @property
    def bare(self) -> Any:
        """The model behind the shield."""
        return self._opened

    def retraining(self, name: str) -> dict[str, str] | None:
        """Return the arguments with which `harden` trains its model anew, if it can."""
        return self.bare.retraining(name) if hasattr(self.bare, "retraining") else None

    @property
    def classes(self) -> list[str]:
        return self.fitted.classes

    @property
    def target(self) -> str | None:
        return self.fitted.target

    @property
    def threshold(self) -> float | None:
        """A text is flagged while the probability that it is not of the target class is at least this."""
        return self.fitted.threshold

    @property
    def false_alarms(self) -> float | None:
        return self.fitted.false_alarms

    @property
    def task(self) -> Task:
        return self.fitted.task

    @property
    def text_columns(self) -> Columns:
        return list(getattr(self._opened, "text_columns", []))

    def probabilities(self, texts: Sequence[Text]) -> Floats:
        """Return a row for each text, with a column for each of `classes`."""
        return self.fitted.probabilities(texts)

    def predict(self, texts: Sequence[Text]) -> list[str]:
        """Return each text's label, at the shield's threshold."""
        outputs = self.probabilities(texts)
        if self.task.exclusive:
            return [self.classes[decision] for decision in decisions_of(self, outputs)]
        return [self.task.prediction(row, self.classes).label for row in outputs]

    def read(self, text: str) -> Reading:
        """Return the `text` as it was understood, and its `changes`, each with a `span` and a `kind`."""
        return self.fitted.read(text)

    def explain(self, texts: Sequence[Text]) -> list[Reasons]:
        """Return each text's disguises, the window and the words that decided, and its score."""
        return list(reasons_for(self.fitted, texts))

    def victim(self) -> Victim:
        """An attacker can only query a shield, and each query may cost several of the model's."""
        is_own = hasattr(self._opened, "victim")
        victim = Victim(self.probabilities, task=self.task, is_foreign=not is_own, is_costly=True)
        return replace(victim, default_queries=_QUERIES) if is_own else victim

    def save(self, folder: PathName, *, model: Any = None) -> None:
        """Write the shield to a new folder, with its model unless that is your own code or an endpoint.

        `model` is stored in that one's place. It must give the same answers, as an export of it does.
        """
        path, fitted = user_path(folder), self.fitted
        trained_in = self.folder or getattr(self.bare, "folder", None) if model is None else None
        model = self._opened if model is None else model
        if path.exists() and (not path.is_dir() or contents_of(path)):
            raise UnhorseError(f"{path} is taken. Name a new or empty folder.")
        with staging_in(path) as staged:
            behind: dict[str, Any] = {"matching": self._matching, "digest": None}
            if hasattr(model, "victim"):
                model.save(staged / BEHIND)
                copy_splits(trained_in, staged)
                # It puts the model into the hash of the shield's own files.
                behind["digest"] = digest_of(staged / BEHIND)
            write_shield(staged, fitted, behind)
            for part in sorted(staged.iterdir(), key=lambda part: part.name == SHIELD):
                shutil.move(part, path / part.name)


def load_shield(folder: Path, model: Any, device: str) -> Shield:
    """Open a stored shield. `model` is the user's own code or endpoint, or takes the stored model's place."""
    fields, classes, behind = read_shield(folder)
    if model is None and not (folder / BEHIND).is_dir():
        raise UnhorseError(
            f"{folder} holds a shield for your own function or endpoint, which is not stored. "
            "Give that again: in Python as unhorse.load(folder, model=...), and to a command as `--behind`."
        )
    scorer = open_model(folder / BEHIND if model is None else model, device)
    shield = Shield(scorer, device=device)
    shield._opened, shield.folder = scorer, folder.absolute()
    task = task_of(scorer)
    if matching := behind.get("matching"):
        texts = [text if isinstance(text, str) else Pair(*text) for text in matching["texts"]]
        judging = Judging(matching["label_map"], matching["target"], matching["threshold"])
        data, reader = _table(texts, matching["labels"])
        with open_scorer(scorer, data, replace(reader, task=matching["task"]), judging) as opened:
            matched = opened.matched.scorer
            scorer, task = (matched, task_of(matched)) if matching["keep_classes"] else _scorer_in(opened)
    if scorer.classes != classes:
        raise UnhorseError(
            f"The shield in {folder} was fitted to a model with the classes {classes[:20]}, and this one has "
            f"{scorer.classes[:20]}. Give that model, or fit a new shield."
        )
    shield._matching, shield._fitted = matching, Shielded(scorer, task, **fields)
    return shield


def _table(texts: Sequence[str], labels: Sequence[Any]) -> tuple[dict[str, Sequence[Any]], Reader]:
    pairs = [text for text in texts if isinstance(text, Pair)]
    columns = (
        {"first": [one.first for one in pairs], "second": [one.second for one in pairs]}
        if pairs
        else {"text": texts}
    )
    return {**columns, "label": labels}, Reader(text_column=list(columns), label_column="label")


def _any_class(model: Any, texts: Sequence[str]) -> str:
    """Name a class of the user's own model, as a label for rows that have none."""
    foreign = ForeignModel(model, None, Meter())
    with suppress(VictimError):  # Opening the model will say why.
        (answer, *_) = foreign.answers(texts[:1])
        if answer.values.dtype.kind == "U":
            return answer.distinct()[0][0]
    return foreign.classes[0] if foreign.classes else "0"


def _scorer_in(opened: OpenScorer) -> tuple[Scorer, Task]:
    """With no target, sigmoids stay the several labels that they are, where an audit takes their largest."""
    scorer = opened.matched.scorer
    if opened.target is None and getattr(scorer, "columns", ()) is None:
        return scorer.scorer, MultiLabel()  # type: ignore[attr-defined]
    return scorer, task_of(scorer)


def _matching(opened: OpenScorer, shield: Shielded) -> dict[str, Any]:
    """Return a few made-up rows and the flags with which `open_scorer` reads the model's answers alike."""
    reading, judging, weights = opened.reading, opened.judging, shield.reader.lexicon.weights
    harmful = " ".join(heapq.nlargest(5, weights, key=weights.__getitem__)) or _HARMLESS_SAMPLE
    labels = list(dict.fromkeys(name for label in reading.examples.labels for name in names_in(label)))
    is_harmless = [
        opened.target is not None and opened.matched.numbers.get(label) == opened.target for label in labels
    ]
    texts = [_HARMLESS_SAMPLE if harmless else harmful for harmless in is_harmless]
    is_multi_label = reading.task == MULTI_LABEL
    return {
        "texts": [[text, text] for text in texts] if len(reading.text_columns) == 2 else texts,
        "labels": [[label] for label in labels] if is_multi_label else labels,
        "task": MULTI_LABEL if is_multi_label else CLASSIFICATION,
        "label_map": {} if is_multi_label else dict(judging.label_map),
        "target": shield.target if is_multi_label else judging.target,
        "threshold": shield.threshold if judging.sets_threshold else None,
    }
