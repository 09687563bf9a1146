"""The linear model, whose logits are a product of a text's features and its weights."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy.sparse import csr_array

from unhorse.audit.searches.victim import Victim
from unhorse.models.linear.features import Weights, WordNGrams, margins
from unhorse.models.linear.victim import NGramEdits
from unhorse.models.storage import Stored, classes_in, save_model
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.stats.tasks.task import Floats, Task, task_in
from unhorse.text.texts import Columns, Text, as_texts

if TYPE_CHECKING:
    from unhorse.models.export.parts import Parts

SCORES_AT_ONCE = 2**22
_CHARACTERS_AT_ONCE = 2**20
_SPARSE_PARTS = ("data", "indices", "indptr")


@dataclass(frozen=True)
class Linear:
    """On TF-IDF it is only a baseline to compare with, and is never stored."""

    features: Callable[[Sequence[str]], csr_array]
    weights: Weights
    classes: list[str]
    task: Task = SINGLE_LABEL
    text_columns: Columns = field(default_factory=list)

    def probabilities(self, texts: Sequence[Text]) -> Floats:
        checked = as_texts(texts, self.text_columns)
        mean_length = 1 + sum(map(len, checked)) // max(1, len(checked))
        size = max(1, min(SCORES_AT_ONCE // len(self.classes), _CHARACTERS_AT_ONCE // mean_length))
        logits = np.empty((len(checked), len(self.classes)))
        for first in range(0, len(checked), size):
            features = self.features(checked[first : first + size])
            logits[first : first + size] = margins(features, self.weights)
        return self.task.outputs(logits)

    def victim(self) -> Victim:
        return Victim(self.probabilities, task=self.task, is_quick=True, is_foreign=False)


@dataclass(frozen=True)
class NGramLinear(Linear):
    """NB-SVM or ridge regression, on words and word pairs. Both are stored under the name nbsvm."""

    features: WordNGrams
    folder: Path | None = None
    """Where it was loaded from, which may hold a record of its training rows."""

    def victim(self) -> Victim:
        victim = super().victim()
        victim.word_tokenizer = self.features.tokenizer
        victim.score_edits = NGramEdits(self, victim.score_texts)
        return victim

    def save(self, folder: str | os.PathLike[str]) -> None:
        save_model(self, folder)

    def write(self, folder: Path) -> None:
        config: dict[str, Any] = {"model": "nbsvm", "classes": self.classes}
        config |= {"text_columns": self.text_columns, **self.task.stored()}
        arrays: dict[str, Any] = {"ngrams": self.features.codes}
        if isinstance(self.weights, csr_array):
            config |= {"format": 2, "outputs": len(self.classes)}
            arrays |= {f"weights.{part}": getattr(self.weights, part) for part in _SPARSE_PARTS}
        else:
            arrays["weights"] = self.weights
        Stored(config, arrays, self.features.tokenizer).write(folder)

    @classmethod
    def restore(cls, stored: Stored, device: object = None) -> Self:
        config, arrays = stored.config, stored.weights
        features = WordNGrams(stored.tokenizer, arrays["ngrams"])
        weights: Weights
        if "weights" in arrays:
            weights = arrays["weights"]
        else:
            data, indices, indptr = (arrays[f"weights.{part}"] for part in _SPARSE_PARTS)
            weights = csr_array((data, indices, indptr), shape=(len(features.codes) + 1, config["outputs"]))
            weights.check_format()
        classes = classes_in(config, weights.shape[1])
        folder = stored.folder and stored.folder.absolute()
        return cls(features, weights, classes, task_in(config), config["text_columns"], folder)

    def export_parts(self) -> "Parts":
        from unhorse.models.export.linear import linear_parts  # Nothing else here needs torch.

        return linear_parts(self.features, self.weights, pairs=len(self.text_columns) == 2)
