"""A run of a command that trains: its folder, its workers, its notes, and what it leaves behind.

An experiment opens a run, and reprints it if it has ended. Otherwise it starts it, fits arms and finishes it.
"""

import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch

from unhorse.errors import UnhorseError
from unhorse.experiments.fits import ArmSpec, FitFunction, FittedArm, Found, fit_arms
from unhorse.experiments.recipes import Recipes
from unhorse.files import files_in, writing_atomically
from unhorse.migrations import has_stale_fits
from unhorse.models.storage import fault_in
from unhorse.notes import Note
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.report.result import Result
from unhorse.results import Record
from unhorse.runtime.cluster import Cluster
from unhorse.runtime.devices import choose_device
from unhorse.runtime.folder import RunFolder, run_folder
from unhorse.runtime.identity import Identity
from unhorse.runtime.machine import cpu_settings, warm_up
from unhorse.runtime.pools import InProcess, Pool
from unhorse.runtime.processes import Processes, cores
from unhorse.runtime.provenance import command_for, versions
from unhorse.settings.experiment import FoldSettings, PoolOptions, RunOptions, SeedSettings, SelectionSettings
from unhorse.settings.types import PathName
from unhorse.stats.catalogue import metric_in
from unhorse.stats.predictions.results import SavedPredictions
from unhorse.stats.predictions.stored import save_predictions

Kind = TypeVar("Kind", bound=Result)

PRETRAINING = "pretraining"
"""The subfolder of a run's work that holds what its fits start from. A study keeps it, for an extension."""


@dataclass(frozen=True)
class Origin:
    """Where a run's data came from."""

    summary: Any
    """The `data` of the run's result."""
    arguments: dict[str, object]
    """The arguments that name and read the data, the positional one first. Data in memory stands as `...`."""
    hashes: dict[str, str | None]
    description: str
    notes: list[Note]


@dataclass
class Run:
    command: str
    options: RunOptions
    origin: Origin
    recipes: Recipes
    folder: RunFolder
    device: torch.device
    """Where this process trains, as it does before the fits."""
    progress: Progress
    is_study: bool
    """A study outlives failed fits, and can be extended."""
    cleanup: ExitStack
    notes: list[Note] = field(default_factory=list)
    """The notes of the result. `note` also prints them at once."""
    pool: Pool = field(init=False)
    _is_claimed: bool = False

    def reprint(self, stored: Kind, models: Iterable[str], *, redraw: bool = False) -> Kind:
        """Return the stored result. Name any of its `models` that is lost, and refuse if it has only one."""
        homes = [self.folder.path / name for name in models]
        faults = {home: fault for home in homes if (fault := fault_in(home))}
        lines = [f"This run has ended, but the model in {home} is {fault}." for home, fault in faults.items()]
        if lines and len(homes) == 1:
            raise UnhorseError(f"{lines[0]} Copy it back, or name another `--out` to train again.")
        self.progress.say(self.folder.replay_notice, *lines)
        # A study that was being extended may have left the report of its trials.
        write_report(stored, self.folder.path, replace=redraw or self.is_study)
        return stored

    def start(self, fits: float) -> None:
        """Say what was read, and start the workers for so many fits. They warm up while it is prepared."""
        self.progress.say(self.origin.description)
        self.note(*self.origin.notes)
        self.cleanup.enter_context(self.progress)
        self.pool = self.cleanup.enter_context(closing(self._open_pool(fits)))
        if self.folder.work.exists() and has_stale_fits(self.folder.path):
            self.progress.say("An earlier release began this run, so its fits start again.")
            self.claim(discard_work=True)

    @property
    def usual_workers(self) -> int:
        """By default each core takes a fit, but a GPU or a large model takes one fit at a time."""
        return cores() if self.device.type == "cpu" and not self.recipes.large else 1

    def _open_pool(self, fits: float) -> Pool:
        asked, device, advance = self.options.part(PoolOptions), self.options.device, self.progress.advance
        if asked.ray is not None:
            return Cluster(asked.ray, asked.workers, device, advance, warm_up)
        workers = int(min(asked.workers or self.usual_workers, fits))
        if workers == 1 and not self.is_study:  # A trial needs a process, since its settings may kill it.
            return InProcess(device, advance)
        return Processes(workers, device, advance, warm_up)

    def note(self, *notes: Note) -> None:
        """Tell the user now, and again in the result."""
        self.notes += notes
        self.progress.say(*(f"Note: {note}" for note in notes))

    def claim(self, discard_work: bool = False) -> None:
        """Hold the folder from now on. Until this is called, bad input leaves nothing behind."""
        if not self._is_claimed:
            self.cleanup.enter_context(self.folder.claimed(discard_work))
            self.cleanup.callback(self.pool.close)  # No worker may write once the folder is let go.
            self._is_claimed = True

    def fit(
        self, function: FitFunction[Found], kind: type[Found], arms: Mapping[str, ArmSpec], folds: int = 1
    ) -> dict[str, FittedArm[Found]]:
        """Fit the arms, and then end the workers, whose memory is free for what follows."""
        self.claim()
        recipes = [arm.recipe for arm in arms.values() if arm.has_epochs]
        most = max((recipe.epochs for recipe in recipes), default=0)
        usual = int(min(most, self.recipes.usual_best_epoch + self.recipes.main.patience))
        fitted = fit_arms(
            function,
            kind,
            arms,
            self.folder.work,
            self.pool,
            self.progress,
            metric=metric_in(self.recipes.main),
            folds=folds,
            epochs=(usual, most),
            carry_on=self.is_study,
        )
        self.pool.close()
        self.cleanup.enter_context(cpu_settings(threads=self.recipes.large))
        return fitted

    def result(
        self,
        kind: type[Kind],
        *parts: Record,
        arguments: Mapping[str, object] | None = None,
        **fields: object,
    ) -> Kind:
        """Make the result, from records that it inherits from and its other `fields`.

        `arguments` are the settings of the command that repeats the run. By default they are those asked for.
        """
        if arguments is None:
            arguments = self.recipes.asked.model_dump(exclude_defaults=True)
        repeating = {**self.origin.arguments, **self.recipes.implied, **arguments}
        for part in (SeedSettings, SelectionSettings, FoldSettings):
            repeating |= self.options.part(part).model_dump(exclude_defaults=True)
        repeating["out"] = str(self.folder.path) if self.folder.kept else None
        own = {
            "command": command_for(self.command, self.recipes.objectives.as_arguments(repeating)),
            "versions": versions(transformers=self.recipes.large),
            "notes": self.notes,
            "data": self.origin.summary,
            "settings": self.recipes.main.model_dump(mode="json"),
        }
        return kind.model_validate({name: value for part in parts for name, value in part} | own | fields)

    def keep(self, arms: Mapping[str, FittedArm[Any]]) -> None:
        """Copy each arm's best model to the subfolder of its name."""
        if not self.folder.kept:
            return
        for name, arm in arms.items():
            for part, file in files_in(arm.model).items():
                with file.open("rb") as source, writing_atomically(self.folder.path / name / part) as copy:
                    shutil.copyfileobj(source, copy)

    def finish(self, result: Kind, predictions: SavedPredictions | None = None) -> Kind:
        if self.folder.kept and predictions:
            save_predictions(predictions, self.folder.path)
        if self.folder.kept:
            write_report(result, self.folder.path, replace=True)
        self.folder.finish(result, keep=PRETRAINING if self.is_study else None)
        return result


@contextmanager
def open_run(
    command: str,
    options: RunOptions,
    out: PathName | None,
    origin: Origin,
    recipes: Recipes,
    settings: Mapping[str, object],
    study: Mapping[str, object] | None = None,
) -> Iterator[Run]:
    """Open the run's folder. A stored run must share the data, the recipe, `settings` and a study's plan."""
    is_remote = options.part(PoolOptions).ray and options.device != "cpu"
    device = choose_device("auto" if is_remote else options.device)
    hashes = origin.hashes | {"objective": recipes.objectives.digest()}
    identity = Identity.of(command, hashes, recipes.main.model_dump() | settings, options, study or {})
    with run_folder(out, identity) as folder, ExitStack() as cleanup:
        progress = Progress(visible=options.progress)
        yield Run(command, options, origin, recipes, folder, device, progress, study is not None, cleanup)
