"""The folder that a run owns: its record, its lock, its unfinished work and its result."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from unhorse.errors import DivergedError, UnhorseError, option, unreadable
from unhorse.files import (
    LOCK,
    PARTIAL,
    RUN_FORMAT,
    RUN_RECORD,
    claiming,
    read_versioned,
    stored_run,
    user_path,
    write_atomically,
)
from unhorse.models.hugging_face.hub import revisions
from unhorse.results import Record
from unhorse.runtime.identity import Identity, from_version_1
from unhorse.settings.types import PathName

Result = TypeVar("Result", bound=Record)

_RESULT = "result.json"
_RESULT_FORMAT = 1


@dataclass(frozen=True)
class RunFolder:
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
        """Return this run's stored result, if there is one."""
        return stored_result(self.path, kind) if self.holds_this_run() else None

    def holds_this_run(self) -> bool:
        """Return False for a new or empty folder, and refuse one that holds anything but this run."""
        return self._stored_identity() is not None

    def _stored_identity(self) -> dict[str, object] | None:
        out, record = option("out", self.path), self.path / RUN_RECORD
        if not self.path.exists():
            return None
        if not self.path.is_dir():
            raise UnhorseError(f"{out} is a file. Name a new or empty folder.")
        if (run := stored_run(self.path)) is None:
            ours = (LOCK, f".{RUN_RECORD}*{PARTIAL}", ".DS_Store")
            if not all(any(map(entry.match, ours)) for entry in self.path.iterdir()):
                raise UnhorseError(f"{out} holds other files. Name a new or empty folder.")
            return None
        version, stored = run
        try:
            identity = from_version_1(stored) if version == 1 else stored
        except (LookupError, AttributeError, TypeError, ValueError, SyntaxError) as error:
            raise unreadable(record) from error
        if differences := self.identity.with_commits(revisions()).differences(identity):
            raise UnhorseError(
                f"{out} holds a different run: {'; '.join(differences)}. "
                "Name another folder, or repeat that run's command to resume it."
            )
        return identity

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Hold the folder against other processes while the run goes on."""
        with claiming(self.path):
            # Hub models are opened as they are needed, so an earlier attempt may have known more of them.
            known = self._stored_identity() or {}
            commits = {key: value for key, value in known.items() if key.startswith("commit.")}
            for left in list(self.path.rglob(f"*{PARTIAL}*")):  # A kill in mid-write leaves these.
                if left.is_dir() and left.name.startswith("."):
                    shutil.rmtree(left, ignore_errors=True)
                elif left.match(f".*{PARTIAL}"):
                    left.unlink(missing_ok=True)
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
        write_atomically(self.path / _RESULT, result.model_dump_json(indent=2))
        kept = keep is not None and (self.work / keep).exists()
        for folder in [part for part in self.work.iterdir() if part.name != keep] if kept else [self.work]:
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def run_folder(out: PathName | None, identity: Identity) -> Iterator[RunFolder]:
    """Give the user's folder or, without one, a temporary folder."""
    if out is not None:
        yield RunFolder(user_path(out), identity)
        return
    with tempfile.TemporaryDirectory(prefix="unhorse-") as temporary:
        yield RunFolder(Path(temporary), identity, kept=False)


def stored_result(folder: Path, kind: type[Result]) -> Result | None:
    if not (path := folder / _RESULT).exists():
        return None
    try:
        return kind.model_validate(read_versioned(path, _RESULT_FORMAT))
    except ValidationError as error:
        raise unreadable(path) from error
