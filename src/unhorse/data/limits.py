"""Limits on the data. Past these, unhorse refuses at once rather than run out of memory hours later."""

from unhorse.errors import UnhorseError

CHARACTERS = 10_000_000  # This limits one text.
LINE = 100_000_000  # This limits one line or field, which may hold more than the text.
DEPTH = 200  # This limits how deep JSON values are nested.
CLASSES = 5_000
CELLS = 64_000_000  # This limits a sheet's rows times its columns, up to its last filled cell.
BYTES = 2 * 2**30  # This limits a table that is read whole, both on disk and unpacked.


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
