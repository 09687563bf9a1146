"""What the user has said about how files are laid out."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from unhorse.data.readers.columns import KNOWN_NAMES, plain_name
from unhorse.errors import UnhorseError, flag, option

_DELIMITERS = {"tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|", "pipe": "|"}
_ESCAPE = re.compile(r"\\([tnr]|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})")
_QUOTES = {"none": "", "double": '"', "single": "'", "backslash": '\\"', "single-backslash": "\\'"}
_FLAGS = ("delimiter", "quote", "sheet", "records")


@dataclass(frozen=True)
class Layout:
    encoding: str = "utf-8"
    delimiter: str | None = None
    quote: str | None = None
    """It is empty where nothing is quoted, and starts with a backslash where one escapes inner quotes."""
    sheet: str | None = None
    records: str | None = None
    chosen: Sequence[str] = ()
    """The columns that the user named, in any role."""
    texts: Sequence[str] = ()
    """The text columns that the user named, or else those that a model or another file has."""
    role: str | None = None
    """The option that named the file, such as test, unless it is the command's main one."""
    class_names: bool = True
    """Whether a dataset's `ClassLabel` gives its names, and not its numbers."""

    @property
    def names(self) -> frozenset[str]:
        """The column names that mark a header, as `plain_name` spells them."""
        wanted = map(plain_name, [*self.chosen, *self.texts])
        # A number names a column of a file without a header, where it may well be a label too.
        return KNOWN_NAMES | {name for name in wanted if name and not name.isdigit()}

    def numbers_columns(self, first_row: Collection[str]) -> bool:
        """Return whether the user chose columns by their numbers, and so said that there is no header."""
        return all(map(str.isdigit, self.chosen)) and not set(self.chosen) <= set(first_row)

    def asking_for(self, name: str) -> str:
        """Return the sentence that says how to name this file's `sheet` or its `records`."""
        return f"Name one with {option(name, self.role and f'{self.role}=NAME')}."

    def idle_notes(self, name: object, *used: str) -> list[str]:
        """Note the flags that a file had no use for. They are no error, since another file may need them."""
        idle = [flag(key) for key in _FLAGS if key not in used and getattr(self, key) is not None]
        return [f"{name} was read without {' and '.join(idle)}, which it has no use for."] if idle else []


def signs_of(delimiter: str | None, quote: str | None) -> tuple[str | None, str | None]:
    """Return the characters that the values of `--delimiter` and `--quote` stand for."""
    delimiter = delimiter and _DELIMITERS.get(delimiter.lower(), _unescaped(delimiter))
    quote = quote and _QUOTES.get(quote.lower(), _unescaped(quote))
    if delimiter is not None and (not delimiter or set(delimiter) & set("\r\n")):
        raise UnhorseError(
            "`--delimiter` must be what stands between the fields of a line, such as @ or tab."
        )
    if quote and (len(quote.removeprefix("\\")) != 1 or quote[-1].isspace() or quote[-1] == "\\"):
        raise UnhorseError(f"`--quote` cannot be {quote!r}. Give one character, or {', '.join(_QUOTES)}.")
    signs = set('"' if quote is None else quote)
    if signs & set(delimiter or "") or (delimiter is None and signs & set(",;|")):
        raise UnhorseError(
            "One character cannot both separate and quote. Give another `--delimiter` or `--quote`."
        )
    return delimiter, quote


def _unescaped(typed: str) -> str:
    """Turn escapes as in Python into their characters, since a shell passes them on as they were typed."""
    return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), typed)
