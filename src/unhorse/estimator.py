"""The hardened model as a scikit-learn estimator. Pickles name this module."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from unhorse.audit.scorer import Classifier
from unhorse.audit.searches.goals import decisions_of
from unhorse.commands.command import command
from unhorse.errors import UnhorseError, option
from unhorse.experiments.hardening.experiment import hardened_model
from unhorse.files import files_in, write_atomically
from unhorse.models.opening import load
from unhorse.settings.commands import HardenOptions
from unhorse.settings.training import Settings
from unhorse.settings.types import PathName
from unhorse.text.texts import bare, well_formed

_hardened = command(HardenOptions)(hardened_model)
_NUMBERED = (
    " Tools such as cross_val_predict number the labels from 0, in sorted order. Give the target's number."
)


class InputError(UnhorseError, ValueError):
    """Bad input is a `ValueError` too, as scikit-learn's users expect."""


class TextClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Train the model that `harden` trains, on texts and labels in memory, without its audit.

    A tenth of the rows is held out, to pick the epoch and to set any threshold.

    Parameters
    ----------
    target
        The label of harmless texts. With it the model also resists padding, and `predict` gives that label
        to every text below the threshold. Without it, `predict` gives the likeliest class.
    false_alarms
        The share of harmless texts that may reach the threshold. The default is 0.01.
    model
        A built-in model, or the hub name or folder of a model to fine-tune. By default it is the
        best of the quick ones.
    epochs
        The most passes over the training data. By default, the more text there is the fewer.
    seed
        The seed of the split and of training.
    device
        cpu, cuda, cuda:N or mps. auto takes a GPU if there is one.
    settings
        Any further training settings of `harden`, such as `{"dropout": 0.3}`.

    Attributes
    ----------
    classes_
        The labels, sorted. They name the columns of `predict_proba`.
    model_
        The model behind its shield. `unhorse.export`, `unhorse.attack` and `unhorse.predict` take it.
    """

    def __init__(
        self,
        *,
        target: str | int | None = None,
        false_alarms: float | None = None,
        model: PathName | None = None,
        epochs: int | None = None,
        seed: int = 0,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.target = target
        self.false_alarms = false_alarms
        self.model = model
        self.epochs = epochs
        self.seed = seed
        self.device = device
        self.settings = settings

    def fit(self, X: Any, y: Any) -> Self:
        """Train on the texts `X`, which may be a list, an array, a series or a table of one column."""
        texts, labels = _texts(X), column_or_1d(y, warn=True)
        check_classification_targets(labels)
        if len(texts) != len(labels):
            raise InputError(f"There are {len(texts):,} texts and {len(labels):,} labels. Give one for each.")
        classes, numbers = np.unique(labels, return_inverse=True)
        if self.target is not None and self.target not in classes.tolist():
            is_numbered = isinstance(self.target, str) and classes.tolist() == list(range(len(classes)))
            raise InputError(
                f"{option('target', self.target)} is none of the classes, {classes.tolist()[:20]}."
                + (_NUMBERED if is_numbered else "")
            )
        if unknown := sorted(set(self.settings or ()) - set(Settings.model_fields)):
            raise InputError(f"There is no training setting {unknown[0]!r}. See help(unhorse.harden).")
        names = _names(classes)
        target = None if self.target is None else names[classes.tolist().index(self.target)]
        given = {**self.get_params(deep=False), "target": target, **(self.settings or {})}
        del given["settings"]
        try:
            model = _hardened({"text": texts, "label": [names[number] for number in numbers]}, **given)
        except UnhorseError as error:
            raise InputError(error.template) from None
        if lost := [name for name in names if name not in model.classes]:
            raise InputError(f"Every text of the class {lost[0]!r} is empty. Remove those rows.")
        self.classes_ = classes
        self.model_: Classifier = model
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Return a row for each text, with a column for each of `classes_`."""
        check_is_fitted(self)
        columns = [self.model_.classes.index(name) for name in _names(self.classes_)]
        return self.model_.probabilities(_texts(X))[:, columns]

    def predict(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        places = np.array([_names(self.classes_).index(name) for name in self.model_.classes])
        decisions = decisions_of(self.model_, self.model_.probabilities(_texts(X)))
        labels: NDArray[Any] = self.classes_[places[decisions]]
        return labels

    def save(self, folder: PathName) -> None:
        """Write the model, with its threshold, to a folder that `unhorse.load` and every command take."""
        check_is_fitted(self)
        self.model_.save(folder)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.one_d_array, tags.input_tags.two_d_array = True, True, False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the model as its stored files, which later releases open too."""
        state = dict(super().__getstate__())
        if "model_" in state:
            with TemporaryDirectory(prefix="unhorse-") as folder:
                self.save(folder)
                state["model_"] = {name: file.read_bytes() for name, file in files_in(Path(folder)).items()}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "model_" in state:
            with TemporaryDirectory(prefix="unhorse-", ignore_cleanup_errors=True) as folder:
                for name, content in state["model_"].items():
                    write_atomically(Path(folder, name), content)
                state = state | {"model_": load(folder, device="cpu" if state["device"] == "cpu" else "auto")}
        super().__setstate__(state)


def _names(classes: NDArray[Any]) -> list[str]:
    """Name the classes by their labels or, where a file's reader would change or merge those, by number."""
    names = [str(label) for label in classes.tolist()]
    distinct = {bare(name).rstrip(".") for name in names}
    is_plain = all(name and name == normalize("NFC", well_formed(name).strip()) for name in names)
    return names if is_plain and len(distinct) == len(names) else [str(at) for at in range(len(names))]


def _texts(given: Any) -> list[str]:
    if isinstance(given, str | bytes):
        raise InputError("Give a list of texts, even for one: [text].")
    cells = np.asarray(given if hasattr(given, "__len__") else list(given), dtype=object)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.ndim != 1:
        raise InputError(f"Give one text for each row, and not an array of the shape {cells.shape}.")
    for row, cell in enumerate(cells):
        if not isinstance(cell, str):
            raise InputError(f"Row {row} holds {cell!r:.40}, which is no text. Fill it in, or remove it.")
    return list(map(str, cells))
