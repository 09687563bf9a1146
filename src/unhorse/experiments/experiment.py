"""The one experiment: arms are fitted on some seeds, on a pool, and then contrasted.

A task says what is trained, and a design says which arms there are. Training a single model is the design
with one arm, a comparison has fixed arms, and a study finds its arms by a search.
"""

from collections.abc import Sequence
from contextlib import closing
from typing import TypeVar

from unhorse.errors import UnhorseError
from unhorse.experiments.classifiers.preparation import PRETRAINING
from unhorse.experiments.designs import Design
from unhorse.experiments.fits import fit_arms
from unhorse.experiments.task import AnyTask, Workplace
from unhorse.migrations import has_stale_fits
from unhorse.models.storage import fault_in
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.report.result import Result
from unhorse.results import Provenance
from unhorse.runtime.cluster import Cluster
from unhorse.runtime.devices import choose_device
from unhorse.runtime.folder import RunFolder, run_folder
from unhorse.runtime.identity import Identity
from unhorse.runtime.machine import cpu_settings, warm_up
from unhorse.runtime.pools import InProcess, Pool
from unhorse.runtime.processes import Processes, cores
from unhorse.runtime.provenance import command_for, versions
from unhorse.settings.experiment import FoldSettings, PoolOptions, RunOptions, SelectionSettings
from unhorse.settings.types import PathName
from unhorse.stats.predictions.stored import save_predictions

Kind = TypeVar("Kind", bound=Result)


def run_experiment(
    command: str, task: AnyTask, design: Design, options: RunOptions, out: PathName | None, kind: type[Kind]
) -> Kind:
    """Run the experiment, go on with it, or return its stored result, which is of that `kind`."""
    pooling = options.part(PoolOptions)
    local = choose_device("auto" if pooling.ray and options.device != "cpu" else options.device)
    hashes = task.origin.hashes | {"objective": task.objectives.digest()}
    settings = {**task.recipe.model_dump(), **task.protocol, **design.settings}
    evaluation = options.part(SelectionSettings).model_dump(exclude_defaults=True)
    evaluation |= options.part(FoldSettings).model_dump(exclude_defaults=True)
    with run_folder(out, Identity.of(command, hashes, settings, options, design.identity)) as folder:
        progress = Progress(visible=options.progress)
        if (stored := folder.finished(kind)) and design.is_answered_by(stored, folder):
            kept = design.kept(getattr(stored, "arms", {}))
            progress.say(folder.replay_notice, *_missing_models(folder, kept))
            write_report(stored, folder.path, replace=design.searches)  # A later search may have redrawn it.
            return stored
        progress.say(task.origin.description, *(f"Note: {note}" for note in task.origin.notes))
        if folder.work.exists() and has_stale_fits(folder.path):
            with folder.claimed(discard_work=True):
                progress.say("An earlier release began this run, so its fits start again.")
        with progress, closing(_open_pool(task, design, pooling, options.device, progress)) as pool:
            task.prepare(Workplace(folder.work, folder.claimed, local, progress, pool.shares_disk))
            pool.share(task)
            with folder.claimed():
                fits = design.fits(pool, folder, progress)
                arms = fit_arms(task, fits, pool, progress, carry_on=design.searches)
                pool.close()  # Its memory is free for what follows.
                arguments = task.origin.sources | design.arguments | evaluation
                arguments["out"] = str(folder.path) if folder.kept else None
                run = Provenance(
                    command=command_for(command, task.objectives.as_arguments(arguments)),
                    versions=versions(transformers=task.large),
                    notes=task.schedule_notes(),
                )
                with cpu_settings(threads=task.large):
                    result = kind.model_validate(design.conclude(run, arms, folder))
                    for name in design.kept(arms) if folder.kept else ():
                        task.keep(arms[name], folder.path / name)
                if folder.kept and len(arms) > 1 and (saved := task.predictions(arms)):
                    save_predictions(saved.model_copy(update={"search": design.luck(arms)}), folder.path)
                if folder.kept:
                    write_report(result, folder.path, replace=True)
                folder.finish(result, keep=PRETRAINING if design.searches else None)  # An extension needs it.
                return result


def _open_pool(task: AnyTask, design: Design, options: PoolOptions, device: str, progress: Progress) -> Pool:
    """By default each core takes a fit, but a GPU or a large model takes one fit at a time."""
    if options.ray is not None:
        return Cluster(options.ray, options.workers, device, progress.advance, warm_up)
    usual = cores() if choose_device(device).type == "cpu" and not task.large else 1
    workers = min(options.workers or usual, design.most_workers)
    if workers == 1 and not design.searches:  # A trial needs a process, since its settings may kill it.
        return InProcess(device, progress.advance)
    return Processes(int(workers), device, progress.advance, warm_up)


def _missing_models(folder: RunFolder, arms: Sequence[str]) -> list[str]:
    """Name the models that are gone or damaged. A verdict is still of use then, but a lone result is not."""
    homes = [folder.path / arm for arm in arms] or [folder.path]
    lines = [
        f"This run has ended, but the model in {home} is {fault}."
        for home in homes
        if (fault := fault_in(home))
    ]
    if lines and len(homes) == 1:
        raise UnhorseError(f"{lines[0]} Copy it back, or name another `--out` to train again.")
    return lines
