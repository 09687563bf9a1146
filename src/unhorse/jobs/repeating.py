"""What a result records so that its run can be repeated."""

import platform
import shlex
from collections.abc import Mapping
from dataclasses import asdict
from importlib.metadata import version

from unhorse.data.reading import Reader
from unhorse.settings import flag

_LIBRARIES = ("unhorse", "torch", "numpy", "scipy", "scikit-learn", "tokenizers")


def versions(*, pretrained: bool) -> dict[str, str]:
    libraries = _LIBRARIES + ("transformers",) * pretrained
    return {name: version(name) for name in libraries} | {"python": platform.python_version()}


def reader_arguments(reader: Reader) -> dict[str, object]:
    return {name: value for name, value in asdict(reader).items() if value != getattr(Reader, name)}


def command_for(name: str, positional: Mapping[str, object], options: Mapping[str, object]) -> str:
    """A shell command or, when something came from memory and stands as `...`, a Python call."""
    arguments = {key: value for key, value in {**positional, **options}.items() if value != []}
    if ... in arguments.values():
        keywords = (f"{key}={key if value is ... else repr(value)}" for key, value in arguments.items())
        return f"unhorse.{name.replace(' ', '_')}({', '.join(keywords)})"
    flags = [
        word
        for key, values in options.items()
        for value in (values if isinstance(values, list | tuple) else [values])
        for word in (flag(key), str(value))
    ]
    return shlex.join(["unhorse", *name.split(), *map(str, positional.values()), *flags])
