"""Imports a function that the user names."""

import importlib
import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

from unhorse.errors import UnhorseError


def import_function(reference: str) -> Any:
    """Import `module:name` or `file.py:name`, where the name may have dots. This runs the user's code."""
    module, _, name = reference.rpartition(":")
    first, *rest = name.split(".")
    is_file = module.endswith(".py")
    try:
        with importing_for(reference):
            names = runpy.run_path(module) if is_file else vars(importlib.import_module(module))
            return reduce(getattr, rest, names[first])
    except (Exception, SystemExit) as error:
        raise UnhorseError(
            f"Cannot import {reference} ({type(error).__name__}: {error}). "
            "Give module:function or file.py:function."
        ) from error


@contextmanager
def importing_for(reference: str | None) -> Iterator[None]:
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
