"""The user's own function from texts to probabilities, as a model."""

import importlib
import runpy
import sys
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from unhorse.attacks.queries import Floats
from unhorse.data.examples import Pair
from unhorse.errors import UnhorseError

_FIX = "It must take a list of texts and return a row of class probabilities for each."


def import_function(reference: str) -> Any:
    """`module:name` or `file.py:name`, where the name may have dots. This runs the user's code."""
    module, _, name = reference.rpartition(":")
    first, *rest = name.split(".")
    sys.path.insert(0, str(Path(module).parent if module.endswith(".py") else Path.cwd()))
    try:
        names = runpy.run_path(module) if module.endswith(".py") else vars(importlib.import_module(module))
        return reduce(getattr, rest, names[first])
    except (Exception, SystemExit) as error:
        raise UnhorseError(
            f"Cannot import {reference} ({type(error).__name__}: {error}). "
            "Give module:function or file.py:function."
        ) from error


def source_file(reference: str) -> Path:
    """Of a `reference` that has been imported."""
    module = reference.rpartition(":")[0]
    return Path(
        module if module.endswith(".py") else getattr(sys.modules[module], "__file__", None) or module
    )


class Function:
    """`classes` are the model's own names if it has them, as scikit-learn's do. Otherwise None."""

    def __init__(self, model: Any, sample: Sequence[str]) -> None:
        self._call = getattr(model, "predict_proba", model)
        if hasattr(model, "config") and hasattr(model, "get_input_embeddings"):
            raise UnhorseError(
                "Give a Hugging Face model by its folder or hub name, which has its tokenizer."
            )
        if not callable(self._call):
            raise UnhorseError(f"The {type(model).__name__} is no function, and has no predict_proba. {_FIX}")
        names = getattr(getattr(self._call, "__self__", model), "classes_", None)
        self.classes = None if names is None else [str(name) for name in names]
        self.width = 0
        failures = []
        for text in sample:  # One bad text must not end an audit, but a model that fails on all does.
            try:
                self.width = self.probabilities([text]).shape[1]
                return
            except Exception as error:
                failures.append(error)
        cause = failures[0]
        raise UnhorseError(
            f"The model fails on the data ({type(cause).__name__}: {cause}). {_FIX}"
        ) from cause

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """A batch that fails is halved, since it may only be too large for the model."""
        try:
            return self._checked(texts)
        except Exception:
            if len(texts) < 2:
                raise
        half = len(texts) // 2
        return np.concatenate([self.probabilities(texts[:half]), self.probabilities(texts[half:])])

    def _checked(self, texts: Sequence[str]) -> Floats:
        try:
            rows = self._call(
                [(text.first, text.second) if isinstance(text, Pair) else text for text in texts]
            )
        except SystemExit as error:
            raise RuntimeError("it called sys.exit") from error
        found = np.asarray(self._plain(rows), dtype=np.float64)
        shaped = found.ndim == 2 and len(found) == len(texts) and found.shape[1] > 1
        if not shaped or self.width not in (0, found.shape[1]):
            raise ValueError(f"it gave shape {found.shape} for {len(texts)} texts")
        if not ((found >= 0).all() and np.allclose(found.sum(1), 1, atol=0.02)):
            raise ValueError("its numbers are not probabilities that sum to 1")
        return found

    def _plain(self, rows: Any) -> Any:
        """Numbers from a tensor, a data frame, dicts, or a transformers pipeline's labels and scores."""
        if hasattr(rows, "detach"):
            return rows.detach().cpu().double()
        if any(isinstance(name, str) for name in getattr(rows, "columns", ())):
            rows = [dict(zip(rows.columns, row, strict=True)) for row in rows.to_numpy()]
        if not isinstance(rows, list):
            return rows
        if isinstance(rows[0], list) and isinstance(rows[0][0], Mapping):
            rows = [{one["label"]: one["score"] for one in row} for row in rows]
        if not isinstance(rows[0], Mapping):
            return rows
        self.classes = self.classes or [str(name) for name in rows[0]]
        return [
            [{str(key): value for key, value in row.items()}[name] for name in self.classes] for row in rows
        ]
