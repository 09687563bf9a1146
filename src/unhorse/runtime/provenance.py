"""What a result records so that its run can be repeated."""

import platform
from collections.abc import Mapping
from importlib.metadata import version

from unhorse.errors import flag
from unhorse.models.hugging_face.hub import revisions
from unhorse.report.plain import shell_line
from unhorse.settings.types import as_list

_LIBRARIES = ("unhorse", "torch", "numpy", "scipy", "scikit-learn", "tokenizers")


def versions(*, transformers: bool) -> dict[str, str]:
    """Return the versions of the libraries, and the commit of each hub model that the command opened."""
    libraries = (*_LIBRARIES, "transformers") if transformers else _LIBRARIES
    return {name: version(name) for name in libraries} | {"python": platform.python_version()} | revisions()


def command_for(name: str, arguments: Mapping[str, object], positional: int = 1) -> str:
    """Write a shell command or, if an argument came from memory and stands as `...`, a Python call.

    The first `positional` arguments need no flag. Without an `out`, too, only Python can repeat a run.
    """
    given = [(key, value) for key, value in arguments.items() if value not in (None, [])]
    if ... in arguments.values() or arguments["out"] is None:
        keywords = (f"{key}={key if value is ... else repr(value)}" for key, value in given)
        return f"unhorse.{name.replace(' ', '_')}({', '.join(keywords)})"
    flags = [
        word
        for key, values in given[positional:]
        for value in (str(values).split("+") if key == "defence" else as_list(values))
        for word in (flag(key), str(value))
    ]
    leading = [str(value) for _, values in given[:positional] for value in as_list(values)]
    words = ["unhorse", *name.split(), *leading, *flags]
    return shell_line(words)
