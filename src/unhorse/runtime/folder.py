"""The folder that `--out` names: who may use it, its lock, and a run's record, work and result in it."""

import json
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from unhorse.errors import DivergedError, UnhorseError, option, unreadable
from unhorse.files import LOCK, PARTIAL, contents_of, read_versioned, user_path, write_atomically
from unhorse.migrations import RESULT_FORMAT, RUN_FORMAT, RUN_RECORD, stored_run, upgraded_result
from unhorse.results import Record
from unhorse.runtime.identity import Identity
from unhorse.runtime.provenance import revisions
from unhorse.settings.types import PathName

Result = TypeVar("Result", bound=Record)
IsOurs = Callable[[set[str]], bool]
"""Says, given the names in a folder, whether the command left them there itself."""

RESULT = "result.json"


def refuse_taken(out: Path, is_ours: IsOurs) -> None:
    """Refuse an `--out` that is neither new, nor empty, nor the command's own."""
    if not out.exists():
        return
    if not out.is_dir():
        raise UnhorseError(f"{option('out', out)} is a file. Name a new or empty folder.")
    if (names := contents_of(out)) and not is_ours(names):
        raise UnhorseError(f"{option('out', out)} holds other files. Name a new or empty folder.")


@contextmanager
def claiming(out: Path, is_ours: IsOurs) -> Iterator[None]:
    """Make the folder, hold it against other processes, and clear what a killed one left half written."""
    from filelock import FileLock, Timeout  # It imports asyncio, which `--help` should not wait for.

    refuse_taken(out, is_ours)
    lock = FileLock(out / LOCK, blocking=False)
    try:
        out.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise UnhorseError(f"Another run is writing to {out}. Wait, or name another `--out`.") from None
    except OSError as error:
        raise UnhorseError(f"Cannot write to {out}: {error.strerror}. Name another `--out`.") from error
    try:
        refuse_taken(out, is_ours)  # Another run may just have ended there.
        for left in list(out.rglob(f".*{PARTIAL}")) + list(out.rglob(f"{PARTIAL}-*")):
            if left.is_dir():
                shutil.rmtree(left, ignore_errors=True)
            else:
                left.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


def write_result(folder: Path, result: Record) -> None:
    write_atomically(folder / RESULT, result.model_dump_json(indent=2))


def stored_result(folder: Path, kind: type[Result]) -> Result | None:
    """Return the result in a folder, from whichever release, or None if there is none."""
    if not (path := folder / RESULT).exists():
        return None
    try:
        return kind.model_validate(upgraded_result(read_versioned(path, RESULT_FORMAT), folder))
    except (ValidationError, LookupError, TypeError, AttributeError) as error:
        raise unreadable(path) from error


def stored_command(folder: Path) -> str:
    """Return the command of the result in a folder, or nothing if no result of ours is there."""
    try:
        return str(json.loads((folder / RESULT).read_bytes())["command"])
    except (OSError, ValueError, LookupError, TypeError):
        return ""


@dataclass(frozen=True)
class RunFolder:
    """The folder of a run that can be resumed. Its `run.json` says which run that is."""

    path: Path
    identity: Identity
    kept: bool = True
    """False for a temporary folder, which needs no report and no models."""

    @property
    def work(self) -> Path:
        """The folder of checkpoints and finished fits, which lasts until the result is written."""
        return self.path / ".work"

    @property
    def replay_notice(self) -> str:
        return f"This is the stored result in {self.path}. Give another --out to run afresh."

    def finished(self, kind: type[Result]) -> Result | None:
        """Return this run's stored result, if there is one. Refuse a folder that holds anything else."""
        refuse_taken(self.path, self._holds_this_run)
        return stored_result(self.path, kind)

    def _holds_this_run(self, names: set[str]) -> bool:
        if (run := stored_run(self.path)) is None:
            return False
        if differences := self.identity.with_commits(revisions()).differences(run.identity):
            raise UnhorseError(
                f"{option('out', self.path)} holds a different run: {'; '.join(differences)}. "
                "Name another folder, or repeat that run's command to resume it."
            )
        return True

    @contextmanager
    def claimed(self, discard_work: bool = False) -> Iterator[None]:
        """Hold the folder while the run goes on, and record the run in it."""
        with claiming(self.path, self._holds_this_run):
            if discard_work:
                shutil.rmtree(self.work, ignore_errors=True)
            # Hub models are opened as they are needed, so an earlier attempt may have known more of them.
            known = run.identity if (run := stored_run(self.path)) else {}
            commits = {key: value for key, value in known.items() if key.startswith("commit.")}
            identity = {**self.identity.with_commits(revisions()).values, **commits}
            record = {"format": RUN_FORMAT, "identity": identity}
            write_atomically(self.path / RUN_RECORD, json.dumps(record, indent=2))
            try:
                yield
            except DivergedError:
                self.abandon()
                raise

    def abandon(self) -> None:
        """Free the folder for a mended command, since these settings can never finish."""
        shutil.rmtree(self.work, ignore_errors=True)
        (self.path / RUN_RECORD).unlink()

    def finish(self, result: Record, keep: str | None = None) -> None:
        """Write the result and remove the work, but for its subfolder `keep`."""
        write_result(self.path, result)
        if keep is None or not (self.work / keep).exists():
            shutil.rmtree(self.work, ignore_errors=True)
            return
        for part in list(self.work.iterdir()):
            if part.name != keep:
                shutil.rmtree(part, ignore_errors=True)


@contextmanager
def run_folder(out: PathName | None, identity: Identity) -> Iterator[RunFolder]:
    """Give the user's folder or, without one, a temporary folder."""
    if out is not None:
        yield RunFolder(user_path(out), identity)
        return
    with tempfile.TemporaryDirectory(prefix="unhorse-") as temporary:
        yield RunFolder(Path(temporary), identity, kept=False)
