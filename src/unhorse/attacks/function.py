"""The user's own function from texts to probabilities, as a model."""

import importlib
import runpy
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from unhorse.attacks.meter import Meter
from unhorse.attacks.queries import Floats
from unhorse.data.examples import Pair
from unhorse.errors import UnhorseError

_FIX = "It must take a list of texts and return a row of class probabilities for each."


def import_function(reference: str) -> Any:
    """Import `module:name` or `file.py:name`, where the name may have dots. This runs the user's code."""
    module, _, name = reference.rpartition(":")
    first, *rest = name.split(".")
    is_file = module.endswith(".py")
    try:
        with _importing_for(reference):
            names = runpy.run_path(module) if is_file else vars(importlib.import_module(module))
            return reduce(getattr, rest, names[first])
    except (Exception, SystemExit) as error:
        raise UnhorseError(
            f"Cannot import {reference} ({type(error).__name__}: {error}). "
            "Give module:function or file.py:function."
        ) from error


@contextmanager
def _importing_for(reference: str | None) -> Iterator[None]:
    """Let the code behind a `reference` import its neighbours, for as long as it runs."""
    if reference is None:
        yield
        return
    module = reference.rpartition(":")[0]
    folder = str(Path(module).absolute().parent if module.endswith(".py") else Path.cwd())
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        with suppress(ValueError):  # The user's code may have removed it.
            sys.path.remove(folder)


def source_file(reference: str) -> Path:
    """Return the file behind a `reference` that has already been imported."""
    module = reference.rpartition(":")[0]
    file = module if module.endswith(".py") else getattr(sys.modules[module], "__file__", None)
    return Path(file or module)


class FunctionModel:
    """Checks a model's answers. `classes` has its class names, as in scikit-learn, or else is None."""

    def __init__(self, model: Any, sample: Sequence[str], reference: str | None, meter: Meter) -> None:
        self._meter = meter
        self._call, self._reference = getattr(model, "predict_proba", model), reference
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
        cause = f"{type(failures[0]).__name__}: {failures[0]}"
        raise UnhorseError(f"The model fails on the data ({cause}). {_FIX}") from failures[0]

    def probabilities(self, texts: Sequence[str]) -> Floats:
        """Return each text's probabilities. A batch that fails is halved, since it may only be too large."""
        return np.concatenate([self._halved(batch) for batch in self._meter.batches(texts)])

    def _halved(self, texts: Sequence[str]) -> Floats:
        self._meter.spend(len(texts))
        try:
            return self._checked(texts)
        except Exception:
            if len(texts) < 2:
                raise
        half = len(texts) // 2
        return np.concatenate([self._halved(texts[:half]), self._halved(texts[half:])])

    def _checked(self, texts: Sequence[str]) -> Floats:
        given = [(text.first, text.second) if isinstance(text, Pair) else text for text in texts]
        try:
            with _importing_for(self._reference):
                rows = self._call(given)
        except SystemExit as error:
            raise RuntimeError("it called sys.exit") from error
        scores = np.asarray(self._plain(rows), dtype=np.float64)
        shaped = scores.ndim == 2 and len(scores) == len(texts) and scores.shape[1] > 1
        if not shaped or self.width not in (0, scores.shape[1]):
            raise ValueError(f"it gave shape {scores.shape} for {len(texts)} texts")
        if not ((scores >= 0).all() and np.allclose(scores.sum(1), 1, atol=0.02)):
            raise ValueError("its numbers are not probabilities that sum to 1")
        return scores

    def _plain(self, rows: Any) -> Any:
        """Return the numbers in a tensor, a data frame, dicts, or a transformers pipeline's output."""
        if hasattr(rows, "detach"):
            return rows.detach().cpu().double()
        if any(isinstance(name, str) for name in getattr(rows, "columns", ())):
            rows = [dict(zip(rows.columns, row, strict=True)) for row in rows.to_numpy()]
        if not isinstance(rows, list):
            return rows
        if isinstance(rows[0], list) and isinstance(rows[0][0], Mapping):
            rows = [{entry["label"]: entry["score"] for entry in row} for row in rows]
        if not isinstance(rows[0], Mapping):
            return rows
        self.classes = self.classes or [str(name) for name in rows[0]]
        named = [{str(key): value for key, value in row.items()} for row in rows]
        return [[row[name] for name in self.classes] for row in named]
