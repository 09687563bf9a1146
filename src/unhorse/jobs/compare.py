"""`unhorse compare`: the main job."""

import os
from typing import Any

from unhorse.data.readers.tables import Source
from unhorse.data.reading import Names, Reader
from unhorse.errors import UnhorseError
from unhorse.files import write_atomically
from unhorse.jobs.experiment import Experiment, arms_of
from unhorse.jobs.inputs import read_inputs
from unhorse.jobs.preparation import prepare_both
from unhorse.jobs.pretraining import parent_of
from unhorse.jobs.recipes import objective_for
from unhorse.jobs.replaying import replayed
from unhorse.jobs.robustness import audit_size
from unhorse.jobs.workers import check_workers, usual_workers
from unhorse.report.page import render_page
from unhorse.report.progress import Progress, announce
from unhorse.results import Comparison
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.settings import Settings, configured, resolve, resolve_seeds


def compare(
    data: Source,
    out: str | os.PathLike[str],
    *,
    seeds: int | None = None,
    audit_rows: int | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    unlabelled: Source | None = None,
    text_column: Names = None,
    label_column: Names = None,
    encoding: str = "utf-8",
    config: str | os.PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Find out whether adversarial training helps on `data`, and leave models and a report in `out`.

    `settings` are the training flags, such as `model="cnn"`. Each arm gets `seeds` fits, by default five.
    Each fit is attacked on `audit_rows` test rows: by default 200, or 50 in fine-tuning.
    `workers` fits run at once: by default one a core, or one in all on a GPU or in fine-tuning. The same
    call again resumes, or returns the stored result.
    """
    asked, target = resolve(config, settings, Settings), choose_device(device)
    objective = objective_for(asked)
    if asked.objective == "noise" or (objective is None and asked.defence is None):
        raise UnhorseError(
            "compare trains the vanilla and noise arms by itself. Give another --objective, such as fgm, "
            "or a --defence."
        )
    seeds = resolve_seeds(config, seeds)
    check_workers(workers)
    audit_rows = configured(config, "audit_rows", audit_rows)
    audited = audit_size(audit_rows, asked)
    reader = Reader(text_column, label_column, encoding)
    inputs = read_inputs("compare", data, dev, test, unlabelled, reader, asked)
    inputs.check_test()
    chosen = inputs.settings
    folder = inputs.folder(out, seeds=seeds, audit_rows=audited)
    if stored := folder.finished():
        result = replayed(folder.path, stored, Comparison, visible=progress)
        if not (folder.path / "report.html").exists():
            write_atomically(folder.path / "report.html", render_page(result))
        return result

    names = {arm: [f"{arm}-{chosen.seed + index}" for index in range(seeds)] for arm in arms_of(objective)}
    costs = {
        name: own.plan.passes if own else 1 for arm, own in arms_of(objective).items() for name in names[arm]
    }
    announce(inputs.overview(), visible=progress)
    parent = parent_of(inputs, folder, target, visible=progress)
    with (
        Progress(costs, chosen.epochs, chosen.patience, visible=progress) as shown,
        cpu_settings(target, threads=chosen.pretrained),
    ):
        run = Experiment(
            *prepare_both(inputs, parent), folder, objective, names | {"nbsvm": ["nbsvm"]}, audited
        )
        with folder.claimed():
            run.fit_all(target, workers or usual_workers(target.type, large=chosen.pretrained), shown)
            result = run.conclude(**({} if audit_rows is None else {"audit_rows": audit_rows}))
            write_atomically(folder.path / "report.html", render_page(result))
            folder.finish(result.model_dump_json(indent=2))
    return result
