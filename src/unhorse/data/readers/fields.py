"""Columns made of others: a nested field, as in messages.0.content, or a join, as in subject+body."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from unhorse.data.readers.layout import JOIN, joined_parts, plain_name
from unhorse.data.readers.memory import as_python
from unhorse.data.readers.tables import Table, quoted
from unhorse.errors import UnhorseError

CHAT_ROLES = frozenset(["system", "developer", "user", "human", "assistant", "gpt", "model", "tool"])
_ROLE_KEYS, _CONTENT_KEYS = ("role", "from"), ("content", "value", "text")
_ABSENT = object()
_DEEPEST_SHOWN = 6

_Getter = Callable[[str, Sequence[object]], object]
"""Returns a cell, given a row's place and its cells."""


def with_fields(table: Table, names: Iterable[str]) -> Table:
    """Add a column for each name that the table lacks but can make. Other names are for callers to refuse."""
    have = set(map(plain_name, table.columns))
    fields: list[_Field] = []
    getters = {name: _getter(table, name, fields) for name in names if plain_name(name) not in have}
    added = {name: getter for name, getter in getters.items() if getter is not None}
    if not added:
        return table

    def rows() -> Iterator[tuple[str, Sequence[object]]]:
        first = None
        for place, row in table.unread:
            first = first or row
            yield place, [*row, *(getter(place, row) for getter in added.values())]
        if first and (lacking := [field.name for field in fields if field.was_asked and not field.was_found]):
            raise UnhorseError(f"{table.name}: no row has the field {lacking[0]!r}. {_hint(table, first)}")

    return replace(table, columns=[*table.columns, *added], unread=rows())


def _getter(table: Table, name: str, fields: list["_Field"]) -> _Getter | None:
    columns = [plain_name(column) for column in table.columns]
    if columns.count(plain_name(name)) == 1:
        column = columns.index(plain_name(name))
        return lambda place, row: row[column]
    if JOIN in name:
        found = [_getter(table, part.strip(), fields) if part.strip() else None for part in name.split(JOIN)]
        parts = [part for part in found if part is not None]
        if len(parts) < len(found):
            return None
        return lambda place, row: joined_parts(_text(table, place, name, part(place, row)) for part in parts)
    steps = name.split(".")
    for count in reversed(range(1, len(steps))):
        if (root := plain_name(".".join(steps[:count]))) in columns:
            fields.append(_Field(table.name, name, columns.index(root), steps[count:]))
            return fields[-1]
    return None


class _Field:
    """Follows keys, places in a list, and the roles of a chat's turns."""

    def __init__(self, source: str, name: str, column: int, steps: list[str]) -> None:
        self.source, self.name, self.column, self.steps = source, name, column, steps
        self.was_asked = self.was_found = False
        self._role: str | None = None

    def __call__(self, place: str, row: Sequence[object]) -> object:
        self.was_asked = True
        value, steps = row[self.column], self.steps
        while steps:
            value = as_python(value)
            if isinstance(value, Mapping):  # A key may hold dots itself.
                count = next((n for n in range(1, len(steps) + 1) if ".".join(steps[:n]) in value), 1)
                value, steps = value.get(".".join(steps[:count]), _ABSENT), steps[count:]
            elif isinstance(value, list):
                value, steps = self._item(place, value, steps[0]), steps[1:]
            else:
                return None
        if value is _ABSENT:
            return None
        self.was_found = True
        return json.dumps(value) if isinstance(value, bool) else value

    def _item(self, place: str, items: list[Any], step: str) -> object:
        if not re.fullmatch(r"-?\d{1,9}", step):
            return next((item for item in items if _role_of(item) == step), _ABSENT)
        if not -len(items) <= int(step) < len(items):
            return _ABSENT
        if role := _role_of(items[int(step)]):
            self._role = self._role or role
            if role != self._role:
                raise UnhorseError(
                    f"{self.source}, {place}: {self.name} is a turn of {role!r}, and in earlier rows of "
                    f"{self._role!r}. Put the role in place of the number, as in "
                    f"{self.name.replace(f'.{step}', '.user', 1)}."
                )
        return items[int(step)]


def _text(table: Table, place: str, name: str, cell: object) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, Iterable) and not isinstance(cell, str):
        raise UnhorseError(f"{table.name}, {place}: {name} joins texts, and one is a {type(cell).__name__}.")
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _role_of(turn: object) -> str | None:
    roles = (turn.get(key) for key in _ROLE_KEYS) if isinstance(turn, Mapping) else ()
    return next((role for role in roles if isinstance(role, str) and role in CHAT_ROLES), None)


def is_chat(turns: object) -> bool:
    return isinstance(turns, list) and bool(turns) and all(map(_role_of, turns))


def chat_hint(key: str, turns: list[Any]) -> str:
    """Say how to read a chat's question as the text, and its last answer as the label."""
    asking = next((at for at, turn in enumerate(turns) if _role_of(turn) in ("user", "human")), 0)
    content = next((name for name in _CONTENT_KEYS if name in turns[asking]), _CONTENT_KEYS[0])
    flags = f"`--text-column {key}.{asking}.{content}`"
    if asking < len(turns) - 1:
        flags += f" and `--label-column {key}.{len(turns) - 1}.{content}`"
    return f"{key!r} holds the turns of a chat. Name nested fields, as in {flags}."


def hint_for(table: Table) -> str:
    """Say how else the columns could be read, by the nested fields of the first row if it has any."""
    return f"{_hint(table, table.rows[0]) if table.rows else ''} {table.hint}".strip()


def _hint(table: Table, row: Sequence[object]) -> str:
    cells = dict(zip(table.columns, map(as_python, row), strict=False))
    for name, cell in cells.items():
        if is_chat(cell):
            return chat_hint(name, cell)
    nested = (path for name, cell in cells.items() for path in _paths(name, cell, 0) if path != name)
    paths = list(islice(nested, 10))
    return f"Nested fields can be named as columns, such as {quoted(paths)}." if paths else ""


def _paths(prefix: str, value: object, depth: int) -> Iterator[str]:
    if isinstance(value, list):
        value = dict(enumerate(value[:2]))
    if not isinstance(value, Mapping):
        yield prefix
    elif depth < _DEEPEST_SHOWN:
        for key, item in value.items():
            yield from _paths(f"{prefix}.{key}", item, depth + 1)
