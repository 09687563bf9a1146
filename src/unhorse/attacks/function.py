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
    except Exception as error:
        raise UnhorseError(
            f"Cannot import {reference} ({type(error).__name__}: {error}). "
            "Give module:function or file.py:function."
        ) from error


class Function:
    """`classes` are the model's own names if it has them, as scikit-learn's do. Otherwise None."""

    def __init__(self, model: Any, sample: Sequence[str]) -> None:
        self._call = getattr(model, "predict_proba", model)
        if not callable(self._call):
            raise UnhorseError(f"The model is a {type(model).__name__}, and no function. {_FIX}")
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
        rows = self._call([(text.first, text.second) if isinstance(text, Pair) else text for text in texts])
        if isinstance(rows, list) and rows and isinstance(rows[0], Mapping):
            self.classes = self.classes or [str(name) for name in rows[0]]
            rows = [[{str(k): v for k, v in row.items()}[name] for name in self.classes] for row in rows]
        found = np.asarray(
            rows.detach().cpu().double() if hasattr(rows, "detach") else rows, dtype=np.float64
        )
        if (
            found.ndim != 2
            or len(found) != len(texts)
            or found.shape[1] < 2
            or self.width not in (0, found.shape[1])
        ):
            raise ValueError(f"it gave shape {found.shape} for {len(texts)} texts")
        if not ((found >= 0).all() and np.allclose(found.sum(1), 1, atol=0.02)):
            raise ValueError("its numbers are not probabilities that sum to 1")
        return found
