"""Reading the text at a path: a plain file, a gzipped one, or `-` for standard input."""

import atexit
import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from pathlib import Path
from typing import IO

from unhorse.data import limits
from unhorse.errors import UnhorseError

STDIN = Path("-")


def exists(path: Path) -> bool:
    return path == STDIN or os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long.)


def is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112


def suffix_of(path: Path) -> str:
    """Return the suffix in lower case, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def lines_in(path: Path, encoding: str, newline: str | None = None) -> Iterator[str]:
    """Yield the lines, from the start at each call, even for a pipe. `newline` is as for `open`."""
    for number, line in enumerate(_pieces(path, encoding, newline, limits.LINE + 2), 1):
        if len(line) > limits.LINE:
            raise UnhorseError(
                f"{path}, line {number} is past the limit of {limits.LINE:,} characters. "
                "Give each text a line of its own."
            )
        yield line


def byte_lines_in(path: Path) -> Iterator[bytes]:
    """Yield the lines of a file that states its own encodings. An overlong one comes in pieces."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with _naming_faults(path, ""), opener(seekable(path), "rb") as file:
        yield from iter(lambda: file.readline(2**20), b"")


def first_line_in(path: Path, encoding: str) -> str:
    """Return the first line that is not blank, or the start of it if it is very long."""
    return next(filter(None, map(str.strip, _pieces(path, encoding, None, 2 * limits.CHARACTERS))), "")


def read_text(path: Path, encoding: str) -> str:
    check_unpacked(path)
    return "".join(_pieces(path, encoding, "", limits.LINE))


def check_unpacked(path: Path, *, by_line: bool = False) -> None:
    """Refuse a file that is too large to read whole, without holding any of it in memory.

    With `by_line`, stop at an overlong line, which its reader will refuse sooner than this could.
    """
    with _naming_faults(path, ""):
        limits.check_size(str(path), seekable(path).stat().st_size)
        if path.suffix.lower() != ".gz":
            return
        with gzip.open(seekable(path)) as file:
            line_length = 0
            while not (by_line and line_length > limits.LINE) and (block := file.read(2**20)):
                line_length = 0 if b"\n" in block or b"\r" in block else line_length + len(block)
                limits.check_size(str(path), file.tell())


def seekable(path: Path) -> Path:
    """Return a path that can be read repeatedly. A pipe is copied into a temporary file first."""
    if path == STDIN:
        if sys.stdin.isatty():
            raise UnhorseError("`-` reads standard input, but nothing is piped in. Name a file.")
        return _copy_of(sys.stdin.buffer)
    return _copy_of(path) if path.is_fifo() else path


def _pieces(path: Path, encoding: str, newline: str | None, most: int) -> Iterator[str]:
    """Yield the lines, and those of more than `most` characters in pieces."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with (
        _naming_faults(path, encoding),
        opener(seekable(path), "rt", encoding=encoding, newline=newline) as file,
    ):
        if first := file.readline(most):
            if "\0" in first:
                raise UnhorseError(
                    f"{path} is not plain {encoding} text. If it is UTF-16, "
                    "add `--encoding utf-16` or `--encoding utf-16-le`."
                )
            yield first.removeprefix("\ufeff")
            yield from iter(lambda: file.readline(most), "")


@cache
def _copy_of(pipe: Path | IO[bytes]) -> Path:
    """Copy a pipe into a file that lasts as long as the process. Windows reopens only a closed file."""
    with (
        tempfile.NamedTemporaryFile(prefix="unhorse-", delete=False) as copy,
        pipe.open("rb") if isinstance(pipe, Path) else nullcontext(pipe) as source,
    ):
        atexit.register(_remove, Path(copy.name))
        shutil.copyfileobj(source, copy)
    return Path(copy.name)


def _remove(path: Path) -> None:
    with suppress(OSError):  # After an error a reader may still hold it open, and then Windows refuses.
        path.unlink()


@contextmanager
def _naming_faults(path: Path, encoding: str) -> Iterator[None]:
    """Turn a failure to read a text file into an error that names the fix."""
    try:
        yield
    except UnicodeError as error:
        raise UnhorseError(
            f"{path} is not {encoding} text. Name its encoding, as in `--encoding cp1252` for "
            "files from Excel on Windows, or `--encoding utf-16`. A gzip file or a workbook needs its own "
            "ending, such as .csv.gz or .xlsx."
        ) from error
    except LookupError as error:
        raise UnhorseError(f"`--encoding {encoding}` is unknown. Try utf-8, cp1252 or utf-16.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UnhorseError(f"{path} is not a whole gzip file ({error}). Copy it again.") from error
    except OSError as error:
        raise UnhorseError(f"Cannot read {path}: {error.strerror}.") from error
