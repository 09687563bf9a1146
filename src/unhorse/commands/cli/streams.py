"""Standard output and error, made safe for pipes and redirects."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

_READER_GONE = (errno.EPIPE, errno.EINVAL)  # Windows reports the second.


class Forgiving:
    """Drops what is written once the reader, such as `head`, has gone, so that the command still ends."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with self._forgiving():
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with self._forgiving():
            self._stream.flush()

    @contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if not isinstance(error, BrokenPipeError) and error.errno not in _READER_GONE:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


def prepared(stream: TextIO | None) -> Any:
    """Make a stream forgiving. A file or a pipe gets UTF-8, since a Windows code page lacks most scripts."""
    if isinstance(stream, io.TextIOWrapper):
        keeps_encoding = stream.isatty() or stream.encoding.lower().startswith("utf")
        stream.reconfigure(encoding=None if keeps_encoding else "utf-8", errors="backslashreplace")
    return stream and Forgiving(stream)
