"""Users' paths, atomic writes, locks, versioned JSON and hashes of files."""

import hashlib
import json
import os
import re
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from unhorse.errors import UnhorseError, too_new, unreadable

PARTIAL = ".partial"
LOCK = ".unhorse.lock"


def user_path(path: str | os.PathLike[str]) -> Path:
    """Expand `~` in a path. A name that only starts like a home folder, such as `~$book.csv`, stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(path: Path, content: str | bytes) -> None:
    with writing_atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def writing_atomically(path: Path) -> Iterator[IO[bytes]]:
    """Open a file to write, such that after any crash `path` holds the old content or the new, whole."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{PARTIAL}")  # Two may write at once.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with ExitStack() as locks:  # The lock outlasts the file's closing, until it has its name.
                with partial.open("wb") as file:
                    with suppress(OSError):  # Some file systems have no locks.
                        locks.enter_context(_locked(partial))
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UnhorseError(f"Cannot write {path}: {error.strerror}.") from error


def clear_partials(folder: Path, suffixes: Collection[str]) -> None:
    """Remove what killed processes left of files with these suffixes. Those still being written stay."""
    endings = "|".join(map(re.escape, suffixes))
    for left in folder.glob(f".*{PARTIAL}"):
        if re.fullmatch(rf".+({endings})\.[0-9a-f]+", left.stem, re.IGNORECASE):
            with suppress(OSError), _locked(left):
                left.unlink()


@contextmanager
def staging_in(parent: Path) -> Iterator[Path]:
    """Make a folder to write in and then move from, and remove those that killed processes left in `parent`.

    It has the usual permissions. On Windows, what is moved out of a folder of `tempfile` stays its owner's.
    """
    for marker in parent.glob(f"{PARTIAL}-*/{LOCK}"):
        with suppress(OSError):
            with _locked(marker):
                marker.unlink()
            shutil.rmtree(marker.parent)
    holder = parent / f"{PARTIAL}-{secrets.token_hex(4)}"
    try:
        (holder / "files").mkdir(parents=True)
        with (holder / LOCK).open("wb"), ExitStack() as locks:
            with suppress(OSError):  # Some file systems have no locks.
                locks.enter_context(_locked(holder / LOCK))
            yield holder / "files"
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def contents_of(folder: Path) -> set[str]:
    """Name what a folder holds, less its lock, unfinished writes and the Finder's notes."""
    names = {entry.name for entry in folder.iterdir()} - {LOCK, ".DS_Store"}
    return {name for name in names if not (name.startswith(".") and PARTIAL in name)}


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Hold a lock that ends with the process, or raise OSError. Windows itself keeps an open file."""
    if sys.platform == "win32":
        yield
    else:
        import fcntl

        with path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """Read a stored JSON object, and refuse it if its `format` is newer than `newest`."""
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        newer = stored["format"] > newest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise unreadable(path) from error
    if newer:
        raise too_new(path, stored["format"])
    return stored


def files_in(folder: Path) -> dict[str, Path]:
    """Return the files in a folder and below it, by their relative names."""
    return {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*")) if file.is_file()}


def digest_of(path: Path) -> str | None:
    """Return the hash of a file or of a model's folder, and None if there is neither."""
    if not os.path.exists(path):  # noqa: PTH110
        return None
    digest = hashlib.sha256()
    for file in sorted(path.iterdir()) if path.is_dir() else [path]:
        if file == path or file.suffix in (".safetensors", ".bin", ".json"):
            with file.open("rb") as opened:
                digest.update(hashlib.file_digest(opened, "sha256").digest())
    return digest.hexdigest()[:16]
