"""What is known of a file before it is read: what the user has said, and the usual names of columns."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from unhorse.errors import UnhorseError, flag, option
from unhorse.notes import Note

ROLES = ("text", "label")
"""A column of one of these names surely has that role. Failing that, one with a usual name does."""
_USUAL_NAMES = {
    "text": "review sentence content message body comment tweet document question sms texts",
    "label": "class category sentiment target polarity intent topic labels",
}
JOIN = "+"
"""It stands between the columns that make one text, as in subject+body."""
_DELIMITERS = {"tab": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|", "pipe": "|"}
_QUOTES = {"none": "", "double": '"', "single": "'", "backslash": '\\"', "single-backslash": "\\'"}
_ESCAPE = re.compile(r"\\([tnr]|[0-7]{1,3}|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})")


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
    keep_blank: bool = False
    """Whether a blank row between filled ones is kept, so that every row of the file gets a prediction."""

    @cached_property
    def names(self) -> frozenset[str]:
        """The column names that mark a header, as `plain_name` spells them."""
        # A number names a column of a file without a header, where it may well be a label too.
        parts = [part for name in (*self.chosen, *self.texts) for part in (name, *name.split(JOIN))]
        own = [name for name in map(plain_name, parts) if name and not is_numbered(name)]
        return frozenset([*ROLES, *" ".join(_USUAL_NAMES.values()).split(), *own])

    def ask_for(self, part: str) -> str:
        """Return the sentence that says how to name this file's `sheet` or its `records`."""
        return f"Name one with {option(part, self.role and f'{self.role}=NAME')}."

    def idle_notes(self, name: object, used: Collection[str] = ()) -> list[Note]:
        """Note the flags that a file had no use for. They are no error, since another file may need them."""
        given = [key for key in ("delimiter", "quote", "sheet", "records") if getattr(self, key) is not None]
        idle = [flag(key) for key in given if key not in used]
        sentence = f"{name} was read without {' and '.join(idle)}, which it has no use for."
        return [Note("idle_flags", sentence)] if idle else []


def plain_name(name: str) -> str:
    return name.strip().casefold()


def is_numbered(name: str) -> bool:
    """Say whether a name gives columns by their numbers, as 2 and 2+3 do."""
    return all(map(str.isdigit, name.split(JOIN)))


def joined_parts(parts: Iterable[str]) -> str:
    """Make one text of several, such as a subject and a body, with a blank line between them."""
    return "\n\n".join(filter(None, map(str.strip, parts)))


def count_names(cells: Iterable[str], names: Collection[str]) -> int:
    return len(set(map(plain_name, cells)).intersection(names))


def named_for(role: str, names: Mapping[int, str]) -> list[int]:
    """Return the columns that are called `role` or, failing that, have one of its usual names."""
    sure = [column for column, name in names.items() if name == role]
    return sure or [column for column, name in names.items() if name in _USUAL_NAMES[role].split()]


def delimiter_and_quote(delimiter: str | None, quote: str | None) -> tuple[str | None, str | None]:
    """Return the characters that the values of `--delimiter` and `--quote` stand for."""
    delimiter = delimiter and _DELIMITERS.get(delimiter.lower(), _unescaped(delimiter))
    quote = quote and _QUOTES.get(quote.lower(), _unescaped(quote))
    if delimiter is not None and (not delimiter or set(delimiter) & set("\r\n")):
        raise UnhorseError(
            "`--delimiter` must be what stands between the fields of a line, such as @ or tab."
        )
    if quote and not re.fullmatch(r"\\?[^\s\\]", quote):
        raise UnhorseError(f"`--quote` cannot be {quote!r}. Give one character, or {', '.join(_QUOTES)}.")
    if set('"' if quote is None else quote) & set(delimiter or ",;|"):
        raise UnhorseError(
            "One character cannot both separate and quote. Give another `--delimiter` or `--quote`."
        )
    return delimiter, quote


def _unescaped(typed: str) -> str:
    """Turn escapes as in Python into their characters, since a shell passes them on as they were typed."""
    return _ESCAPE.sub(lambda escape: escape[0].encode().decode("unicode_escape"), typed)
