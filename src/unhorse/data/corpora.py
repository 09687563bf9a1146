"""A corpus as lines of text. A plain file is read a line at a time, so its size does not matter."""

from collections.abc import Iterator
from pathlib import Path

from unhorse.data.limits import check_text
from unhorse.data.readers.folders import loose_texts
from unhorse.data.readers.opening import is_folder, lines_in
from unhorse.data.readers.sources import is_plain_text
from unhorse.data.readers.tables import IN_MEMORY, Source, as_path
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError
from unhorse.notes import Note


def name_of(source: Source) -> str:
    return str(as_path(source) or IN_MEMORY)


def lines_of(source: Source, reader: Reader, notes: list[Note]) -> Iterator[str]:
    """Yield the lines of a text file or a folder of them, or a table's texts, and add to `notes`."""
    path = as_path(source)
    if path is not None and is_folder(path):
        files = loose_texts(path)
        if {"train", "test"} <= {part for file in files for part in file.stem.lower().split(".")}:
            raise UnhorseError(
                f"{path} holds training and test text, which would be mixed. Name one file; "
                "training takes the others as `--dev` and `--test`."
            )
    else:
        files = [path] if path and is_plain_text(path, reader.layout()) else []
    if not files:
        texts, table_notes = reader.unlabelled(source)
        notes += table_notes
        yield from texts
        return
    if reader.text_column:
        sentence = f"{path} has no column {reader.text_column!r}, so its whole lines were read."
        notes.append(Note("read_as_lines", sentence))
    notes += reader.layout().idle_notes(path)
    for file in files:
        yield from _lines(file, reader.encoding)


def _lines(path: Path, encoding: str) -> Iterator[str]:
    """Yield checked lines. A corpus is often several files joined, so any line may be the first of one."""
    for number, line in enumerate(lines_in(path, encoding), 1):
        check_text(str(path), f"line {number}", line)
        if "\0" in line:
            raise UnhorseError(f"{path} is not {encoding} text. If it is text, try `--encoding utf-16-le`.")
        yield line.removeprefix("\ufeff")
