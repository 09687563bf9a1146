"""The choice of a reader for each source of data, and the splits that a source brings along."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from unhorse.data.readers import folders
from unhorse.data.readers.delimited import DELIMITERS, read_delimited
from unhorse.data.readers.fields import with_fields
from unhorse.data.readers.grids import TOP_ROWS
from unhorse.data.readers.json_files import read_json
from unhorse.data.readers.layout import Layout, count_names, plain_name
from unhorse.data.readers.mailboxes import MAIL, read_mail
from unhorse.data.readers.memory import read_memory
from unhorse.data.readers.opening import exists, first_line_in, is_folder, lines_in, suffix_of
from unhorse.data.readers.records import FASTTEXT, PARQUET, is_parquet, read_fasttext, read_parquet
from unhorse.data.readers.tables import IN_MEMORY, Source, Table, as_path, is_table
from unhorse.data.readers.workbooks import read_workbook
from unhorse.errors import UnhorseError

FileReader = Callable[[Path, Layout], Table]

_FORMATS = "CSV, TSV, JSON, JSON Lines, Parquet or a workbook"
# This is a list of mappings, perhaps under a key, after any comments.
_YAML_ROWS = re.compile(r"((#.*|%YAML.*|---|\w+:| *)\n)* *-\s+(\w+:( [^\t\n]*)?\n+ +\S|\{\w+: )")


def _refuse(path: Path, layout: Layout) -> Table:
    raise UnhorseError(f"{path} is not read. Unpack it, or save it as {_FORMATS}.")


def _refuse_yaml(path: Path, layout: Layout) -> Table:
    raise UnhorseError(f"{path}: YAML is not read. Save its rows as {_FORMATS}.")


def _read_parquet_file(path: Path, layout: Layout) -> Table:
    return _decode_bytes(read_parquet(str(path), [path], path.parent), layout.encoding)


def _read_delimited_or_fasttext(path: Path, layout: Layout) -> Table:
    first_line = first_line_in(path, layout.encoding)
    if layout.delimiter is None and _YAML_ROWS.match(
        "".join(islice(lines_in(path, layout.encoding), TOP_ROWS))
    ):
        return _refuse_yaml(path, layout)
    is_delimited = _has_given_delimiter(first_line, layout) or not _is_fasttext(first_line)
    return read_delimited(path, layout) if is_delimited else read_fasttext(path, layout)


READERS: dict[str, FileReader] = {
    **dict.fromkeys((".csv", ".tsv"), _read_delimited_or_fasttext),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), read_json),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys(PARQUET, _read_parquet_file),
    **dict.fromkeys(MAIL, read_mail),
    **dict.fromkeys((".yaml", ".yml"), _refuse_yaml),
    **dict.fromkeys((".zip", ".bz2", ".xz", ".tar", ".tgz", ".pkl", ".pdf", ".docx", ".numbers"), _refuse),
}
"""The reader for each ending of a file's name. A file with any other is known by how it starts."""


@dataclass(frozen=True)
class _ParquetParts:
    """Some of the Parquet files in a folder, as a source."""

    folder: Path
    split: str
    files: list[Path]


def open_table(source: Source, layout: Layout) -> Table:
    """Open a source with the reader for its format. Of a source with splits, open the training split."""
    path = as_path(source)
    if path is not None and not exists(path):
        raise UnhorseError(f"There is no file or folder {path}. Check the path.")
    if tables := _tables_in(source):
        return _open_training_split(str(path or IN_MEMORY), tables, layout)
    if isinstance(source, _ParquetParts):
        name = f"{source.folder} ({source.split})" if source.split else str(source.folder)
        table = _decode_bytes(read_parquet(name, source.files, source.folder), layout.encoding)
    elif path is None:
        table = _decode_bytes(read_memory(source), layout.encoding)
    elif path.is_dir():
        table = folders.read_classes(path, layout.encoding)
    else:
        table = _reader_for(path, layout)(path, layout)
    table.notes.extend(layout.idle_notes(table.name, table.flags_used))
    return with_fields(table, [*layout.chosen, *layout.texts])


def _reader_for(path: Path, layout: Layout) -> FileReader:
    if reader := READERS.get(suffix_of(path)):
        is_packed = path.suffix.lower() == ".gz"
        return _refuse if is_packed and reader in (read_workbook, _read_parquet_file) else reader
    if is_parquet(path):
        return _read_parquet_file
    if holds_mail(path):
        return read_mail
    first_line = first_line_in(path, layout.encoding)
    is_json = _is_json(first_line) and not _has_given_delimiter(first_line, layout)
    return read_json if is_json else _read_delimited_or_fasttext


def holds_mail(path: Path) -> bool:
    """Say whether a file is a mail or an mbox, and has no other format's ending."""
    return (
        exists(path) and READERS.get(suffix_of(path), read_mail) is read_mail and folders.is_mail_file(path)
    )


def named_splits(source: Source) -> dict[str, Source]:
    """Return the splits that a folder or a DatasetDict has, as sources, by the keys train, dev and test.

    The result is empty unless there is a training split.
    """
    path = as_path(source)
    if path is not None and folders.has_splits(path):
        return {"train": path / "train", "test": path / "test"}
    tables = reversed(_tables_in(source).items())  # Of two names for one split, the first wins.
    splits = {folders.SPLITS[name]: table for name, table in tables if name in folders.SPLITS}
    return splits if "train" in splits else {}


def _tables_in(source: Source) -> dict[str, Source]:
    """Return the tables in a DatasetDict or in a folder of Parquet files, by their own names."""
    if isinstance(source, Mapping) and all(map(is_table, source.values())):
        return {str(name): table for name, table in source.items()}
    tables: dict[str, Source] = {}
    if (path := as_path(source)) is not None and is_folder(path):
        for split, files in folders.parquet_parts(path).items():
            is_one_file = split and len(files) == 1 and files[0].parent == path
            tables[split] = files[0] if is_one_file else _ParquetParts(path, split, files)
    return tables


def _open_training_split(name: str, tables: dict[str, Source], layout: Layout) -> Table:
    if len(tables) == 1:
        return open_table(next(iter(tables.values())), layout)
    listing = ", ".join(repr(split or "other files") for split in tables)
    if "train" not in tables:
        raise UnhorseError(f"{name} has the splits {listing}, and none named train. Give one of them.")
    table = open_table(tables["train"], layout)
    table.note(
        "training_split",
        f"these rows are from 'train', of the splits {listing}. "
        "Only a classifier's training uses a validation or test split too, as --dev and --test.",
    )
    return table


def _decode_bytes(table: Table, encoding: str) -> Table:
    """Turn cells of bytes into text. Those that hold something else, such as an image, stay."""

    def decode(cell: object) -> object:
        if isinstance(cell, list) and len(cell) == 1 and isinstance(cell[0], bytes):
            return [decode(cell[0])]
        try:
            return cell.decode(encoding) if isinstance(cell, bytes) else cell
        except (UnicodeError, LookupError):
            return cell

    return replace(table, unread=((place, list(map(decode, row))) for place, row in table.unread))


def is_plain_text(path: Path, layout: Layout) -> bool:
    """Return whether the path is a file of lines, with no header or labels."""
    if (
        not exists(path)
        or path.is_dir()
        or suffix_of(path) in READERS
        or is_parquet(path)
        or holds_mail(path)
    ):
        return False
    first_line = first_line_in(path, layout.encoding)
    if _is_fasttext(first_line) or _is_json(first_line) or plain_name(first_line) == "text":
        return False

    def is_header(delimiter: str) -> bool:
        cells = (cell.strip(layout.quote or '"') for cell in first_line.split(delimiter))
        return count_names(cells, layout.names) > 0

    # In prose, a space follows a comma or a semicolon.
    if any(is_header(sign) for sign in DELIMITERS if sign in first_line and f"{sign} " not in first_line):
        return False
    if (delimiter := layout.delimiter) is None:
        return True
    # The flag may be meant for another file, and prose may hold its character here and there.
    top = islice(filter(str.strip, lines_in(path, layout.encoding)), TOP_ROWS)
    return not (is_header(delimiter) or all(delimiter in line for line in top))


def _has_given_delimiter(first_line: str, layout: Layout) -> bool:
    return layout.delimiter is not None and layout.delimiter in first_line


def _is_json(first_line: str) -> bool:
    return first_line in ("[", "{") or first_line.replace(" ", "").startswith(('{"', "[{"))


def _is_fasttext(first_line: str) -> bool:
    """Return whether the line has a fastText label. One that touches a delimiter is a table's cell."""
    words = first_line.split() if FASTTEXT in first_line else []
    return any(word.startswith(FASTTEXT) and {",", ";"}.isdisjoint(word) for word in words)
