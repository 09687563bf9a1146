"""The names of an export's files, and its error. They are here so that using them imports nothing else."""

import os
from pathlib import Path

GRAPH, TOKENIZER, CONFIG = "model.onnx", "tokenizer.json", "config.json"
FILES = (GRAPH, TOKENIZER, CONFIG)
"""The config goes last, so that a folder with one is whole."""


class ExportError(Exception):
    """The reason why a model cannot be exported, as a clause that follows the model's name."""


def is_export(folder: Path) -> bool:
    """Say whether a folder holds a graph and no other weights. Some models from the hub come with both."""
    if not os.path.isfile(folder / GRAPH):  # noqa: PTH113 (It is false for a name that is too long.)
        return False
    return not any(file.suffix in (".safetensors", ".bin") for file in folder.iterdir())
