"""A study's SQLite file: its plan, and each trial once it has ended.

The tables are unhorse's own and not Optuna's, whose layout changes between its releases.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from unhorse.errors import UnhorseError, too_new, unreadable
from unhorse.experiments.results.study import StudyPlan, Trial
from unhorse.experiments.tuning.standings import Trials

_FORMAT = 1
_TABLES = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS plan (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS trials (
        objective TEXT, number INTEGER, json TEXT NOT NULL, PRIMARY KEY (objective, number)
    );
    PRAGMA user_version = {_FORMAT};
    COMMIT;
"""
_WAIT_SECONDS = 60


@dataclass(frozen=True)
class TrialStore:
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / "study.sqlite"

    def plan(self) -> StudyPlan | None:
        if not self.path.exists():
            return None
        with self._open() as database:
            row = database.execute("SELECT json FROM plan").fetchone()
            return None if row is None else StudyPlan.model_validate_json(row[0])

    def trials(self) -> Trials:
        trials: dict[str, dict[int, Trial]] = defaultdict(dict)
        with self._open() as database:
            for objective, number, json in database.execute("SELECT objective, number, json FROM trials"):
                trials[objective][number] = Trial.model_validate_json(json)
        return trials

    def set_plan(self, plan: StudyPlan) -> None:
        with self._open() as database:
            database.execute("INSERT OR REPLACE INTO plan VALUES (1, ?)", [plan.model_dump_json()])

    def add(self, objective: str, trial: Trial) -> None:
        with self._open() as database:
            database.execute(
                "INSERT INTO trials VALUES (?, ?, ?)", [objective, trial.number, trial.model_dump_json()]
            )

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=_WAIT_SECONDS)) as database, database:
                (version,) = database.execute("PRAGMA user_version").fetchone()
                if version > _FORMAT:
                    raise too_new(self.path, version)
                if not version:
                    database.executescript(_TABLES)
                yield database
        except sqlite3.OperationalError as error:
            raise UnhorseError(f"Cannot use {self.path}: {error}.") from error
        except (sqlite3.DatabaseError, ValidationError) as error:
            raise unreadable(self.path) from error
