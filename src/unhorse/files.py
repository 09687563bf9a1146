"""Atomic writes, and the folder that a run owns."""

import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from filelock import FileLock, Timeout

from unhorse.errors import DivergedError, UnhorseError, too_new, unreadable

_FORMAT = 1
_RECORD = "run.json"
_LOCK = ".unhorse.lock"
_PARTIAL = ".partial"


def user_path(path: str | os.PathLike[str]) -> Path:
    """With `~` expanded. A name that only starts like a home folder, such as `~$book.csv`, stays."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def write_atomically(path: Path, content: str | bytes) -> None:
    with writing_atomically(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def writing_atomically(path: Path) -> Iterator[IO[bytes]]:
    """After a crash at any moment, `path` holds the old content or the new, whole."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}{_PARTIAL}")  # Two may write at once.
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with partial.open("wb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UnhorseError(f"Cannot write {path}: {error.strerror}.") from error


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """A stored JSON object whose `format` this release knows."""
    try:
        stored: dict[str, Any] = json.loads(path.read_bytes())
        newer = stored["format"] > newest
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise unreadable(path) from error
    if newer:
        raise too_new(path, stored["format"])
    return stored


@dataclass(frozen=True)
class RunFolder:
    """An output folder, and what makes a run the same run: `identity`, by the names that users know."""

    path: Path
    identity: Mapping[str, object]

    @property
    def work(self) -> Path:
        """Checkpoints and finished fits, until the result is written."""
        return self.path / ".work"

    def also(self, identity: Mapping[str, object]) -> "RunFolder":
        return RunFolder(self.path, {**self.identity, **identity})

    def finished(self) -> dict[str, Any] | None:
        """This run's stored result, if any. Refuses a folder that holds anything but this run."""
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            raise UnhorseError(f"--out {self.path} is a file. Name a new or empty folder.")
        if not (self.path / _RECORD).exists():
            ours = (_LOCK, f".{_RECORD}*{_PARTIAL}", ".DS_Store")
            if not all(any(map(entry.match, ours)) for entry in self.path.iterdir()):
                raise UnhorseError(f"--out {self.path} holds other files. Name a new or empty folder.")
            return None
        stored = read_versioned(self.path / _RECORD, _FORMAT).get("identity")
        if not isinstance(stored, dict):
            raise unreadable(self.path / _RECORD)
        changed = [name for name, value in self.identity.items() if stored.get(name) != value]
        if changed:
            # Other data or another command changes defaults too, which would bury the cause.
            names = (
                [name for name in changed if name.startswith("--")]
                if changed[0].startswith("--")
                else changed[:1]
            )
            differences = "; ".join(f"{n} was {stored.get(n)}, now {self.identity[n]}" for n in names)
            raise UnhorseError(
                f"--out {self.path} holds a different run: {differences.replace('None', 'not given')}. "
                "Name another folder, or repeat that run's command to resume it."
            )
        result = self.path / "result.json"
        return read_versioned(result, _FORMAT) if result.exists() else None

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other processes while the run goes on."""
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UnhorseError(
                f"Another run is writing to {self.path}. Wait, or name another --out."
            ) from None
        except OSError as error:
            raise UnhorseError(
                f"Cannot write to {self.path}: {error.strerror}. Name another --out."
            ) from error
        try:
            self.finished()
            for left in list(self.path.rglob(f"*{_PARTIAL}*")):  # By a kill in the middle of a write.
                if left.name.startswith(_PARTIAL):
                    shutil.rmtree(left, ignore_errors=True)
                elif left.match(f".*{_PARTIAL}"):
                    left.unlink(missing_ok=True)
            record = {"format": _FORMAT, "identity": self.identity}
            write_atomically(self.path / _RECORD, json.dumps(record, indent=2))
            yield
        except DivergedError:
            self.abandon()
            raise
        finally:
            lock.release()

    def abandon(self) -> None:
        """These settings can never finish, so free the folder for the mended command."""
        shutil.rmtree(self.work, ignore_errors=True)
        (self.path / _RECORD).unlink()

    def finish(self, result_json: str, keep: str | None = None) -> None:
        """`keep` names a folder of the work that stays."""
        write_atomically(self.path / "result.json", result_json)
        kept = keep is not None and (self.work / keep).exists()
        for folder in [one for one in self.work.iterdir() if one.name != keep] if kept else [self.work]:
            shutil.rmtree(folder, ignore_errors=True)
