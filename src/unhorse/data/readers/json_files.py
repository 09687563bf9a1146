"""The reader of JSON: objects in turn or in an array, which are the rows or hold the rows or the columns."""

import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from unhorse.data.readers import limits
from unhorse.data.readers.columns import plain_name
from unhorse.data.readers.layout import Layout
from unhorse.data.readers.opening import lines_in, read_text
from unhorse.data.readers.records import Written
from unhorse.data.readers.tables import OpenTable
from unhorse.errors import UnhorseError

_RECORD = '{"text": "...", "label": "..."}'
_DECODER = json.JSONDecoder(parse_float=Written)
_FILLED = re.compile(r"\S")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[-+.\deE]+')
_TOO_DEEP = f"nests values more than {limits.DEPTH} deep. Remove that field."
_AS_COLUMNS = "If its lists are columns, name them with `--text-column` and `--label-column`."
_AS_ROWS = 'If it holds rows in another shape, write an array of them, as pandas does with orient="records".'

Values = Callable[[], Iterator[tuple[str, Any]]]
"""Yields JSON values, each with its place, from the start at each call."""


def read_json(path: Path, layout: Layout, first_line: str) -> OpenTable:
    values = _values(path, layout.encoding, first_line)
    top = [value for _, value in islice(values(), 2)]
    lone = top[0] if len(top) == 1 else None
    if isinstance(lone, list):
        values = partial(_numbered, lone)
    key, notes, hint = layout.records, [], ""
    if key and (inner := _objects_in(lone).get(f"{key}.")) and _columns_in(path, inner, layout):
        lone, key, layout = inner, None, replace(layout, records=None)
        values = partial(_numbered, [lone])
    lists = _lists_in(next(values(), ("", None))[1])
    tables = {key: items for key, items in lists.items() if items and isinstance(items[0], dict)}
    if key is not None and not any(key in _lists_in(value) for _, value in values()):
        if isinstance(lone, dict):
            found = f"Its lists are {_listed(lists)}. {layout.asking_for('records')}"
            raise UnhorseError(f"{path} has no list {key!r}. {found if lists else 'Leave out `--records`.'}")
        key = None
    if isinstance(lone, dict) and key is None:
        if tables and not _is_row(lone, tables, layout):
            if len(tables) > 1:
                raise UnhorseError(
                    f"{path} holds the lists {_listed(tables)}. {layout.asking_for('records')}"
                )
            (key,) = tables
            notes.append(f"{path}: its rows were read from the list {key!r}.")
        elif tables:
            notes.append(f"{path} was read as one row. To read {_listed(tables)} instead, give --records.")
        elif columns := _columns_in(path, lone, layout):
            values = partial(
                _numbered,
                [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
            )
            notes.append(f"{path}: the lists {_listed(columns)} were read as its columns.")
        elif not _is_row(lone, {}, layout):
            hint = _other_shapes(lone, layout)
    if key is not None:
        values = partial(_items, path, values, key)
    elif tables:
        hint = f"Its rows may be in a list ({_listed(tables)}). {layout.asking_for('records')}"

    def objects() -> Iterator[tuple[str, dict[str, Any]]]:
        for place, record in values():
            if not isinstance(record, dict | str):
                raise UnhorseError(f"{path}, {place} is not a JSON object like {_RECORD}.")
            yield place, record if isinstance(record, dict) else {"text": record}

    def cell(place: str, value: Any) -> Any:
        if isinstance(value, dict | list) and _is_too_deep(value):
            raise UnhorseError(f"{path}, {place} {_TOO_DEEP}")
        return Written(json.dumps(value)) if isinstance(value, bool) else value

    keys = list(dict.fromkeys(name for _, record in objects() for name in record))
    rows = ((place, [cell(place, record.get(name)) for name in keys]) for place, record in objects())
    notes += layout.idle_notes(path) if key is None else layout.idle_notes(path, "records")
    return OpenTable(str(path), keys, rows, notes, hint=hint)


def _values(path: Path, encoding: str, first_line: str) -> Values:
    """Read the file a line at a time if its first line is a whole object, and otherwise all at once."""

    def by_line() -> Iterator[tuple[str, Any]]:
        for number, line in enumerate(lines_in(path, encoding), 1):
            yield from _parsed(path, line.rstrip(), number)

    if not first_line.startswith("["):
        try:
            _DECODER.decode(first_line)
        except (ValueError, RecursionError):
            pass
        else:
            return by_line
    return partial(iter, list(_parsed(path, read_text(path, encoding), 1)))


def _parsed(path: Path, text: str, line: int) -> Iterator[tuple[str, Any]]:
    """Yield the values in a text that starts on the file's `line`."""
    start = end = 0
    while filled := _FILLED.search(text, end):
        line, start = line + text.count("\n", start, filled.start()), filled.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            at = line + text.count("\n", start, error.pos)
            within = f", in the value that starts on line {line}" if at > line else ""
            raise UnhorseError(
                f"{path}, line {at} is not JSON ({error.msg}{within}). Give one object like {_RECORD} on "
                "each line, or make the whole file one array of them."
            ) from error
        except (ValueError, RecursionError) as error:
            position, fault = _past_a_limit(text, start)
            raise UnhorseError(
                f"{path}, line {line + text.count(chr(10), start, position)} {fault}"
            ) from error
        yield f"line {line}", value


def _past_a_limit(text: str, start: int) -> tuple[int, str]:
    """Find and describe the valid JSON that Python's parser gave up on, since it does not say where."""
    depth, digits = 0, sys.get_int_max_str_digits()
    for token in _TOKEN.finditer(text, start):
        depth += (token[0] in ("[", "{")) - (token[0] in ("]", "}"))
        if depth > limits.DEPTH:
            return token.start(), _TOO_DEEP
        if 0 < digits < len(number := token[0].lstrip("-")) and number.isdigit():
            return token.start(), f"has an integer of more than {digits:,} digits. Put it in quotes."
    return start, _TOO_DEEP


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(limits.DEPTH):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return False
    return True


def _objects_in(value: Any) -> dict[str, dict[str, Any]]:
    """Return an object and the objects within it, by what their keys start with, such as `data.`."""
    objects = [("", value)] if isinstance(value, dict) else []
    for prefix, outer in objects:
        objects += [(f"{prefix}{key}.", item) for key, item in outer.items() if isinstance(item, dict)]
    return dict(objects)


def _lists_in(value: Any) -> dict[str, list[Any]]:
    """Return the lists in an object and in the objects within it, by keys such as `data.rows`."""
    items = (
        (prefix + key, item) for prefix, outer in _objects_in(value).items() for key, item in outer.items()
    )
    return {key: item for key, item in items if isinstance(item, list)}


def _is_row(lone: dict[str, Any], tables: dict[str, list[Any]], layout: Layout) -> bool:
    """Return whether a file's only object has a text itself, so that its lists are only its fields."""
    own = {plain_name(key) for key, value in lone.items() if isinstance(value, str)}
    inner = {plain_name(key) for items in tables.values() for key in items[0]}
    names = layout.names if layout.names.isdisjoint(inner) else {"text", *map(plain_name, layout.texts)}
    return not own.isdisjoint(names)


def _columns_in(path: Path, lone: dict[str, Any], layout: Layout) -> dict[str, list[Any]]:
    """Return the lists of an object that has a list for each column. Their names must show that it has."""
    lists = {key: value for key, value in lone.items() if isinstance(value, list)}
    named = {key: len(items) for key, items in lists.items() if plain_name(key) in layout.names}
    if not named or _is_row(lone, {}, layout):
        return {}
    if len(lengths := set(named.values())) > 1:
        sizes = ", ".join(f"{key!r} has {size:,}" for key, size in named.items())
        raise UnhorseError(f"{path} has a list for each column. They must be equally long, but {sizes}.")
    return {key: items for key, items in lists.items() if len(items) in lengths}


def _other_shapes(lone: dict[str, Any], layout: Layout) -> str:
    """Say how an object that is no row, and holds no list of rows, might still be read."""
    holders = dict.fromkeys(
        key.rpartition(".")[0]
        for key in _lists_in(lone)
        if plain_name(key.rpartition(".")[2]) in layout.names
    )
    if holders:
        return f"Its columns may be in an object ({_listed(holders)}). {layout.asking_for('records')}"
    several = sum(isinstance(value, list) for value in lone.values()) > 1
    return f"{_AS_COLUMNS} {_AS_ROWS}" if several else _AS_ROWS


def _items(path: Path, values: Values, key: str) -> Iterator[tuple[str, Any]]:
    count = 0
    for place, value in values():
        if (items := _lists_in(value).get(key)) is None:
            raise UnhorseError(f"{path}, {place} has no list {key!r}. Check `--records`.")
        yield from _numbered(items, count + 1)
        count += len(items)


def _numbered(items: list[Any], first: int = 1) -> Iterator[tuple[str, Any]]:
    return ((f"item {number}", item) for number, item in enumerate(items, first))


def _listed(lists: Iterable[str]) -> str:
    return ", ".join(repr(key[:60]) for key in islice(lists, 20))
