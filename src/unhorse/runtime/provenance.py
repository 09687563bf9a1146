"""What a result records so that its run can be repeated: the command, and the versions that it ran on."""

import os
import platform
import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from unhorse.errors import flag
from unhorse.settings.types import as_list

_LIBRARIES = ("unhorse", "torch", "numpy", "scipy", "scikit-learn", "tokenizers")
_REVISIONS: ContextVar[dict[str, str]] = ContextVar("revisions")


@contextmanager
def recording_revisions() -> Iterator[None]:
    """Keep the commit of each hub model that is opened meanwhile, for `revisions`."""
    token = _REVISIONS.set({})
    try:
        yield
    finally:
        _REVISIONS.reset(token)


def record_revision(model: str, commit: str) -> None:
    _REVISIONS.get({})[model] = commit


def revisions() -> dict[str, str]:
    return dict(_REVISIONS.get({}))


def versions(*, transformers: bool = False) -> dict[str, str]:
    """Return the versions of the libraries, and the commit of each hub model that the command opened."""
    libraries = (*_LIBRARIES, "transformers") if transformers else _LIBRARIES
    return _installed(libraries) | {"python": platform.python_version()} | revisions()


@cache
def _installed(libraries: tuple[str, ...]) -> dict[str, str]:
    found = {}
    for name in libraries:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def command_for(name: str, arguments: Mapping[str, object], positional: int = 1) -> str:
    """Write the shell command that has these arguments, or the Python call if no shell command could.

    An argument that came from memory is given as `...`, and stands in the call as its keyword. An `out` of
    None says that the shell would need one. The first `positional` arguments take no flag.
    """
    given = {key: value for key, value in arguments.items() if value not in (None, [])}
    if ... in given.values() or arguments.get("out", "") is None:
        keywords = (f"{key}={key if value is ... else repr(value)}" for key, value in given.items())
        return f"unhorse.{name.replace(' ', '_')}({', '.join(keywords)})"
    words = ["unhorse", *name.split()]
    for place, (key, value) in enumerate(given.items()):
        repeated = str(value).split("+") if key == "defence" else as_list(value)
        for one in repeated:
            if place >= positional:
                words.append(flag(key))
            words.append(str(one))
    return shell_line(words)


def as_argument(value: object) -> object:
    """Return a path, a string or a number as `command_for` takes it, and `...` for anything else."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value if isinstance(value, str | int | float | None) else ...


def shell_line(words: Iterable[str]) -> str:
    """Write a command so that this system's shell reads each word as it is."""
    return " ".join(map(_quoted_for_windows if sys.platform == "win32" else shlex.quote, words))


def _quoted_for_windows(word: str) -> str:
    """Use double quotes, the only ones that cmd.exe knows. `list2cmdline` would leave & and | bare."""
    if re.fullmatch(r"[\w+=:./\\-]+", word):
        return word
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'
