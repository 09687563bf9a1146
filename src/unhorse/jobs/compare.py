"""`unhorse compare`: the main job."""

import os
from typing import Any

from unhorse.data.reading import Reader
from unhorse.data.tables import Source
from unhorse.errors import UnhorseError
from unhorse.files import write_atomically
from unhorse.jobs.experiment import COSTS, Experiment
from unhorse.jobs.inputs import objective_for, read_inputs
from unhorse.jobs.workers import cores
from unhorse.models.devices import choose_device
from unhorse.report.page import render_page
from unhorse.report.progress import Progress
from unhorse.results import Comparison
from unhorse.settings import resolve, resolve_seeds
from unhorse.training.machine import fitting


def compare(
    data: Source,
    out: str | os.PathLike[str],
    *,
    seeds: int | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    encoding: str = "utf-8",
    config: str | os.PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> Comparison:
    """Find out whether adversarial training helps on `data`, and leave models and a report in `out`.

    `settings` are the training flags, such as `model="cnn"`. Each arm gets `seeds` fits, by default five.
    `workers` fits run at once: by default one a core, or one in all on a GPU. The same call again resumes,
    or returns the stored result.
    """
    asked, target = resolve(config, settings), choose_device(device)
    objective = objective_for(asked)
    if objective is None or not objective.follows_gradient:
        raise UnhorseError(
            "compare trains the vanilla and noise arms by itself. Give --objective fgm or fgsm."
        )
    seeds = resolve_seeds(config, seeds)
    if workers is not None and workers < 1:
        raise UnhorseError("--workers must be 1 or more.")
    inputs = read_inputs("compare", data, dev, test, Reader(text_column, label_column, encoding), asked)
    if inputs.test_groups.max() < 1:
        raise UnhorseError(
            "--test holds only one text, and an interval needs more. Add rows, or leave it out."
        )
    chosen, folder = inputs.settings, inputs.folder(out, seeds=seeds)
    if stored := folder.finished():
        result = Comparison.model_validate(stored)
        if not (folder.path / "report.html").exists():
            write_atomically(folder.path / "report.html", render_page(result))
        return result

    names = {arm: [f"{arm}-{chosen.seed + index}" for index in range(seeds)] for arm in COSTS}
    costs = {name: COSTS[arm] for arm in names for name in names[arm]}
    with Progress(costs, chosen.epochs, chosen.patience, visible=progress) as shown, fitting(target):
        shown.say(*inputs.overview())
        run = Experiment(inputs, folder, objective, names | {"nbsvm": ["nbsvm"]})
        with folder.claimed():
            run.fit_all(target, workers or (cores() if target.type == "cpu" else 1), shown)
            result = run.conclude()
            write_atomically(folder.path / "report.html", render_page(result))
            folder.finish(result.model_dump_json(indent=2))
    return result
