"""The reader of JSON: objects in turn or in an array, which are the rows or hold the rows or the columns."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from unhorse.data import limits
from unhorse.data.readers.fields import chat_hint, is_chat
from unhorse.data.readers.layout import Layout, named_for, plain_name
from unhorse.data.readers.opening import first_line_in, lines_in, read_text
from unhorse.data.readers.tables import Table, quoted, with_places
from unhorse.errors import UnhorseError

Values = Callable[[], Iterator[tuple[str, Any]]]
"""Yields JSON values, each after its place, from the start at each call."""

_EXAMPLE = '{"text": "...", "label": "..."}'
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}]|[-+.\deE]+')
_FILLED = re.compile(r"\S")
_TOO_DEEP = f"nests values more than {limits.DEPTH} deep. Remove that field."
_OTHER_SHAPES = (
    "If its lists are columns, name them with `--text-column` and `--label-column`. If it holds rows in "
    'another shape, write an array of them, as pandas does with orient="records".'
)


class Written(str):
    """A JSON number or boolean as the file spells it, so that the labels 1.10 and true stay as they are."""


_DECODER = json.JSONDecoder(parse_float=Written)


def as_json(value: Any) -> Any:
    """Turn each `Written` within the value back into a number or a boolean."""
    if isinstance(value, Written):
        return json.loads(value)
    if isinstance(value, dict):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list) else value


def read_json(path: Path, layout: Layout) -> Table:
    values = _values(path, layout.encoding)
    top = [value for _, value in islice(values(), 2)]
    if len(top) == 1 and isinstance(top[0], dict):
        return _read_object(path, values, top[0], layout)
    if len(top) == 1 and isinstance(top[0], list):
        values = partial(with_places, top[0], "item")
    if (key := layout.records) is not None and any(key in _lists_in(value) for _, value in values()):
        return _table_of_pages(path, values, key)
    inner = _row_lists_in(next(values(), ("", None))[1])
    hint = f"Its rows may be in a list ({quoted(inner)}). {layout.ask_for('records')}" if inner else ""
    return _table(path, values, hint=hint)


def _read_object(path: Path, values: Values, whole: dict[str, Any], layout: Layout) -> Table:
    """Read a file that is one object. It may be a row, or hold a list of rows or a list for each column."""
    lists, row_lists = _lists_in(whole), _row_lists_in(whole)
    ask = layout.ask_for("records")
    if (key := layout.records) is not None:
        if columns := _columns_in(path, _objects_in(whole).get(f"{key}.", {}), layout):
            return _table_of_columns(path, columns)
        if key in lists:
            return _table_of_pages(path, values, key)
        fix = f"Its lists are {quoted(lists)}. {ask}" if lists else "Leave out `--records`."
        raise UnhorseError(f"{path} has no list {key!r}. {fix}")
    if _is_row(whole, row_lists, layout):
        table = _table(path, values)
        if row_lists:
            table.note(
                "one_row", f"it was read as one row. To read {quoted(row_lists)} instead, give --records."
            )
        return table
    if len(row_lists) > 1:
        raise UnhorseError(f"{path} holds the lists {quoted(row_lists)}. {ask}")
    if row_lists:
        (key,) = row_lists
        table = _table_of_pages(path, values, key)
        table.note("records_guessed", f"its rows were read from the list {key!r}.")
        return table
    if columns := _columns_in(path, whole, layout):
        return _table_of_columns(path, columns)
    paths = (key.rpartition(".") for key in lists)
    if holders := dict.fromkeys(holder for holder, _, name in paths if plain_name(name) in layout.names):
        return _table(path, values, hint=f"Its columns may be in an object ({quoted(holders)}). {ask}")
    return _table(path, values, hint="" if any(map(is_chat, lists.values())) else _OTHER_SHAPES)


def _table(path: Path, values: Values, hint: str = "") -> Table:
    """Make a row of each value, which is an object or a text alone."""

    def objects() -> Iterator[tuple[str, dict[str, Any]]]:
        for place, value in values():
            if not isinstance(value, dict | str):
                raise UnhorseError(f"{path}, {place} is not a JSON object like {_EXAMPLE}.")
            yield place, value if isinstance(value, dict) else {"text": value}

    def cell(place: str, value: Any) -> Any:
        if isinstance(value, dict | list) and _is_too_deep(value):
            raise UnhorseError(f"{path}, {place} {_TOO_DEEP}")
        return Written(json.dumps(value)) if isinstance(value, bool) else value

    columns = list(dict.fromkeys(key for _, row in objects() for key in row))
    rows = ((place, [cell(place, row.get(key)) for key in columns]) for place, row in objects())
    return Table(str(path), columns, rows, hint=hint)


def _table_of_pages(path: Path, pages: Values, key: str) -> Table:
    def items() -> Iterator[Any]:
        for place, page in pages():
            if (rows := _lists_in(page).get(key)) is None:
                raise UnhorseError(f"{path}, {place} has no list {key!r}. Check `--records`.")
            yield from rows

    table = _table(path, lambda: with_places(items(), "item"))
    first = _lists_in(next(pages())[1])[key]
    hint = f"Leave out `--records`: {chat_hint(key, first)}" if is_chat(first) else ""
    return replace(table, hint=hint, flags_used=["records"])


def _table_of_columns(path: Path, columns: dict[str, list[Any]]) -> Table:
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    table = _table(path, partial(with_places, rows, "item"))
    table.note("lists_as_columns", f"the lists {quoted(columns)} were read as its columns.")
    return replace(table, flags_used=["records"])


def _objects_in(value: Any) -> dict[str, dict[str, Any]]:
    """Return an object and the objects within it, by what their keys start with, such as `data.`."""
    objects = [("", value)] if isinstance(value, dict) else []
    for prefix, outer in objects:  # It grows as it is read.
        objects += [(f"{prefix}{key}.", item) for key, item in outer.items() if isinstance(item, dict)]
    return dict(objects)


def _lists_in(value: Any) -> dict[str, list[Any]]:
    """Return the lists in an object and in the objects within it, by keys such as `data.rows`."""
    objects = _objects_in(value).items()
    return {
        prefix + key: item
        for prefix, outer in objects
        for key, item in outer.items()
        if isinstance(item, list)
    }


def _row_lists_in(value: Any) -> dict[str, list[Any]]:
    """Return the lists of objects, but for the turns of a chat, which are one row's fields."""
    lists = _lists_in(value).items()
    return {
        key: items
        for key, items in lists
        if items and isinstance(items[0], dict) and not _is_bare_chat(items)
    }


def _is_bare_chat(items: list[Any]) -> bool:
    """A turn that has a label of its own may be a row."""
    return is_chat(items) and not named_for("label", dict(enumerate(map(plain_name, items[0]))))


def _is_row(whole: dict[str, Any], row_lists: dict[str, list[Any]], layout: Layout) -> bool:
    """Return whether an object has a text itself, so that its lists are only its fields."""
    own = {plain_name(key) for key, value in whole.items() if isinstance(value, str)}
    inner = {plain_name(key) for items in row_lists.values() for key in items[0]}
    names = layout.names if layout.names.isdisjoint(inner) else {"text", *map(plain_name, layout.texts)}
    roots = {plain_name(name.partition(".")[0]) for name in layout.texts if "." in name}
    return not own.isdisjoint(names) or not roots.isdisjoint(map(plain_name, whole))


def _columns_in(path: Path, whole: dict[str, Any], layout: Layout) -> dict[str, list[Any]]:
    """Return the lists of an object that has a list for each column. Their names must show that it has."""
    lists = {key: value for key, value in whole.items() if isinstance(value, list)}
    named = {key: len(items) for key, items in lists.items() if plain_name(key) in layout.names}
    if len(lengths := set(named.values())) > 1:
        sizes = ", ".join(f"{key!r} has {size:,}" for key, size in named.items())
        raise UnhorseError(f"{path} has a list for each column. They must be equally long, but {sizes}.")
    return {key: items for key, items in lists.items() if len(items) in lengths}


def _values(path: Path, encoding: str) -> Values:
    """Read the file a line at a time if its first line is a whole object, and otherwise all at once."""

    def by_line() -> Iterator[tuple[str, Any]]:
        for number, line in enumerate(lines_in(path, encoding), 1):
            yield from _parse(path, line.rstrip(), number)

    if not (first_line := first_line_in(path, encoding)).startswith("["):
        with suppress(ValueError, RecursionError):
            _DECODER.decode(first_line)
            return by_line
    return partial(iter, list(_parse(path, read_text(path, encoding), 1)))


def _parse(path: Path, text: str, line: int) -> Iterator[tuple[str, Any]]:
    """Yield the values in a text that starts on the file's `line`."""
    start = end = 0
    while filled := _FILLED.search(text, end):
        line += text.count("\n", start, filled.start())
        start = filled.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            position, fault = _fault_in(text, start, error)
            at = line + text.count("\n", start, position)
            within = f" The value starts on line {line}." if at > line else ""
            raise UnhorseError(f"{path}, line {at} {fault}{within}") from error
        yield f"line {line}", value


def _fault_in(text: str, start: int, error: Exception) -> tuple[int, str]:
    """Return where the parser gave up, and why. Of valid JSON that is past its limits, it does not say."""
    if isinstance(error, json.JSONDecodeError):
        fix = f"Give one object like {_EXAMPLE} on each line, or make the whole file one array of them."
        return error.pos, f"is not JSON ({error.msg}). {fix}"
    depth = 0
    digits = sys.get_int_max_str_digits()
    for token in _TOKEN.finditer(text, start):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token[0], 0)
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
