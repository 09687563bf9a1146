"""The most that unhorse takes. Past these it refuses at once, rather than run out of memory hours later."""

import os
from pathlib import Path

from unhorse.errors import UnhorseError

CHARACTERS = 10_000_000
"""Of one text."""
CLASSES = 5_000
BYTES = 2 * 2**30
"""Of a table that is read whole, on disk or unpacked."""


def check_file(path: Path | None) -> None:
    if path is not None and os.path.isfile(path):  # noqa: PTH113
        check_size(str(path), path.stat().st_size)


def check_text(name: str, place: str, text: str) -> None:
    if len(text) > CHARACTERS:
        raise UnhorseError(
            f"{name}, {place} has a text past the limit of {CHARACTERS:,} characters. "
            "Split it, or look for an unclosed quote."
        )


def check_size(name: str, size: int) -> None:
    if size > BYTES:
        raise UnhorseError(
            f"{name} holds more than the limit of {BYTES / 2**30:g} GB. Use a sample of its rows."
        )
