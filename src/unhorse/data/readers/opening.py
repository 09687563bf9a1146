"""Reading the text at a path: a plain file, a gzipped one, or `-` for standard input."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import IO, Any

from unhorse.errors import UnhorseError

STDIN = Path("-")


def exists(path: Path) -> bool:
    return path == STDIN or os.path.exists(path)  # noqa: PTH110 (Path.exists raises on a name that is too long.)


def suffix_of(path: Path) -> str:
    """Return the suffix in lower case, ignoring a final `.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def lines_in(path: Path, encoding: str, newline: str | None = None) -> Iterator[str]:
    """Yield the lines, from the start at each call, even for a pipe. `newline` is as for `open`."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with _decoding(path, encoding), opener(seekable(path), "rt", encoding=encoding, newline=newline) as file:
        if first := file.readline():
            if "\0" in first:
                raise UnhorseError(
                    f"{path} is not plain {encoding} text. If it is UTF-16, "
                    "add `--encoding utf-16` or `--encoding utf-16-le`."
                )
            yield first.removeprefix("\ufeff")
            yield from file


def read_text(path: Path, encoding: str) -> str:
    return "".join(lines_in(path, encoding, newline=""))


def seekable(path: Path) -> Path:
    """Return a path that can be read repeatedly. A pipe is copied into a temporary file first."""
    if path == STDIN:
        if sys.stdin.isatty():
            raise UnhorseError("`-` reads standard input, but nothing is piped in. Name a file.")
        return Path(_spooled(sys.stdin.buffer).name)
    return Path(_spooled(path).name) if path.is_fifo() else path


@cache
def _spooled(pipe: Path | IO[bytes]) -> IO[Any]:
    copy = tempfile.NamedTemporaryFile(prefix="unhorse-")  # noqa: SIM115 (It lasts as long as the process.)
    shutil.copyfileobj(pipe.open("rb") if isinstance(pipe, Path) else pipe, copy)
    copy.flush()
    return copy


@contextmanager
def _decoding(path: Path, encoding: str) -> Iterator[None]:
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
