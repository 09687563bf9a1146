"""A model's folder: config.json, model.safetensors and tokenizer.json. Nothing is pickled."""

import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
import safetensors.numpy
import tokenizers
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from unhorse.errors import UnhorseError
from unhorse.files import read_versioned, staging_in, user_path, write_atomically
from unhorse.models.training_rows import copy_splits
from unhorse.registry import CLASSIFICATION, DEFENCES, MULTI_LABEL, REGRESSION
from unhorse.runtime.failures import is_device_failure
from unhorse.settings.types import Share
from unhorse.shields import bare_folder
from unhorse.text.tokenizer import Tokenizer

LANGUAGE_MODEL = "language model"
NEWEST_FORMAT = 3
"""A model has the first format that can describe it: 2 for tasks, sparse weights or proofs, 3 for hybrids."""
_WEIGHTS, _TOKENIZER, _CONFIG = "model.safetensors", "tokenizer.json", "config.json"

SIZES = ConfigDict(extra="forbid", allow_inf_nan=False)
"""The configuration of the pydantic dataclass that holds a network's `architecture`."""
Size = Annotated[int, Field(ge=1, strict=True)]


class _Part(BaseModel):
    model_config = ConfigDict(strict=True, allow_inf_nan=False, defer_build=True)


class _Perturbation(_Part):
    objective: Literal["fgm", "fgsm"]
    radius: NonNegativeFloat


class _Task(_Part):
    name: str = CLASSIFICATION
    thresholds: list[Share] | None = None
    mean: float = 0.0
    scale: PositiveFloat = 1.0
    tolerance: PositiveFloat | None = None


class Config(_Part):
    """The values that a config.json may hold. No model has all, so its own reader notices a missing one."""

    format: PositiveInt
    model: str = ""
    classes: list[str] | None = None
    text_columns: Annotated[list[str], Field(max_length=2)] = []
    max_length: PositiveInt = 1
    perturbation: _Perturbation | None = None
    defence: str | None = None
    defended_against: list[str] = []
    threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    false_alarms: Share | None = None
    task: _Task = Field(default_factory=_Task)

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.defence is not None and not all(name in DEFENCES for name in self.defence.split("+")):
            raise ValueError(f"there is no defence {self.defence!r}")
        if self.classes is None:
            return self
        count = len(self.classes)
        task = self.task
        if len(set(self.classes)) < count:
            raise ValueError("two classes have one name")
        is_possible = {CLASSIFICATION: count > 1, MULTI_LABEL: count > 0, REGRESSION: count == 1}
        if not is_possible.get(task.name):
            raise ValueError(f"the task {task.name!r} is not possible with {count} classes")
        if task.thresholds is not None and len(task.thresholds) != count:
            raise ValueError(f"there are {len(task.thresholds)} thresholds for {count} labels")
        return self


@dataclass(frozen=True)
class Stored:
    config: Mapping[str, Any]
    weights: dict[str, NDArray[Any]]
    tokenizer: Tokenizer
    folder: Path | None = None
    """Where it was read from."""

    def write(self, folder: Path) -> None:
        weights = {name: np.ascontiguousarray(array) for name, array in self.weights.items()}
        files = {
            _WEIGHTS: safetensors.numpy.save(weights),
            _TOKENIZER: self.tokenizer.backend.to_str().encode(),
        }
        for name, content in files.items():
            write_atomically(folder / name, content)
        checks = {name: zlib.crc32(content) for name, content in files.items()}
        config = {"format": 2 if "task" in self.config else 1, **self.config, "crc32": checks}
        # The config goes last, so that a folder with one is whole.
        write_atomically(folder / _CONFIG, json.dumps(config, indent=2))

    @classmethod
    def read(cls, folder: Path) -> "Stored":
        if not (folder / _CONFIG).is_file():
            arms = [str(config.parent) for config in sorted(folder.glob(f"*/{_CONFIG}"))]
            fix = f"Name one of {', '.join(arms)}." if arms else "Name the folder that training wrote."
            raise UnhorseError(f"There is no model in {folder}. {fix}")
        config = read_versioned(folder / _CONFIG, NEWEST_FORMAT)
        with reading_model(folder, Exception):  # tokenizers raises nothing narrower.
            Config.model_validate(config)
            _check_sums(folder, config)
            weights = safetensors.numpy.load_file(folder / _WEIGHTS)
            tokenizer = Tokenizer(tokenizers.Tokenizer.from_file(str(folder / _TOKENIZER)))
        return cls(config, weights, tokenizer, folder)


def classes_in(config: Mapping[str, Any], outputs: int) -> list[str]:
    """Return the names of the classes, of which there must be one for each of the weights' outputs."""
    if len(names := list(config["classes"])) != outputs:
        raise ValueError(f"{_CONFIG} names {len(names)} classes, and the weights have {outputs}")
    return names


def _check_sums(folder: Path, config: Mapping[str, Any]) -> None:
    for name in config.get("crc32", {}).keys() & {_WEIGHTS, _TOKENIZER}:
        if zlib.crc32((folder / name).read_bytes()) != config["crc32"][name]:
            raise ValueError(f"{name} is not the file that was saved")


def fault_in(folder: Path) -> Literal["gone", "damaged"] | None:
    """Check the files of a model of any kind, without loading it."""
    folder = bare_folder(folder)
    if not all(any(folder.glob(name)) for name in (_CONFIG, "model*.safetensors")):
        return "gone"
    try:
        _check_sums(folder, json.loads((folder / _CONFIG).read_bytes()))
        for weights in folder.glob("*.safetensors"):  # Opening one checks its length against its header.
            safetensors.safe_open(weights, "np")
        for text in folder.glob("tokenizer*.json"):
            json.loads(text.read_bytes())
    except (OSError, ValueError, AttributeError, safetensors.SafetensorError):
        return "damaged"
    return None


def save_model(model: Any, folder: str | os.PathLike[str]) -> None:
    """Write a model with its record of training rows, and overwrite nothing."""
    with staged(user_path(folder), overwrite=False) as staging:
        model.write(staging)
        copy_splits(model.folder, staging)


@contextmanager
def staged(folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """Give a place to write a model's files in, and then move them into `folder`, the config last."""
    try:
        with staging_in(folder) as staging:
            yield staging
            names = sorted((file.name for file in staging.iterdir()), key=lambda name: name == _CONFIG)
            taken = [name for name in names if (folder / name).exists()]
            if taken and not overwrite:
                raise UnhorseError(f"{folder / taken[-1]} exists already. Save to another folder.")
            for name in names:
                (staging / name).replace(folder / name)
    except OSError as error:
        raise UnhorseError(f"Cannot write {folder}: {error.strerror}.") from error


@contextmanager
def reading_model(folder: Path, *causes: type[Exception]) -> Iterator[None]:
    """Take the errors that wrong contents lead to, and any further `causes`, for a damaged model."""
    causes += (ArithmeticError, AssertionError, LookupError, RuntimeError, TypeError, ValueError)
    try:
        yield
    except causes as error:
        if is_device_failure(error) or isinstance(error, MemoryError):
            raise
        message = f"The model in {folder} is damaged ({_cause_of(error)}). Copy it again, or train it anew."
        raise UnhorseError(message) from error


def _cause_of(error: Exception) -> str:
    if not isinstance(error, ValidationError):
        return " ".join(str(error).split())[:300]
    first = error.errors()[0]
    if not first["loc"]:
        return f"in {_CONFIG}, {first['msg'].removeprefix('Value error, ')}"
    key = ".".join(map(str, first["loc"]))
    if first["type"] == "missing":
        return f"{_CONFIG} lacks {key}"
    return f"{key} cannot be {first['input']!r:.80}"
