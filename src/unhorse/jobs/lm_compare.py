"""`unhorse lm compare`."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from unhorse.adversary.objectives import Objective
from unhorse.data.readers.tables import Source
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError
from unhorse.files import write_atomically
from unhorse.jobs.lm_fits import LMFit, LMOutcome, arm_of
from unhorse.jobs.lm_inputs import lm_objective, read_corpus
from unhorse.jobs.replaying import replayed
from unhorse.jobs.workers import check_workers, run_tasks, usual_workers
from unhorse.lm_results import LMComparison
from unhorse.lm_settings import LMSettings
from unhorse.report.lm_page import render_lm_page
from unhorse.report.lm_summary import summarise_lm, verdict_on
from unhorse.report.progress import Progress
from unhorse.runtime.devices import choose_device
from unhorse.settings import resolve, resolve_seeds
from unhorse.stats.perplexity import detectable_gap, perplexity_gap


def lm_compare(
    corpus: Source,
    out: str | os.PathLike[str],
    *,
    seeds: int | None = None,
    dev: Source | None = None,
    test: Source | None = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
    config: str | os.PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    progress: bool = True,
    **settings: Any,
) -> LMComparison:
    """Find out whether adversarial training lowers perplexity, and leave models and a report in `out`.

    `settings` are as for `lm_train`, and `seeds` and `workers` as for `compare`.
    """
    asked, target = resolve(config, settings, LMSettings), choose_device(device)
    objective, seeds = lm_objective(asked), resolve_seeds(config, seeds)
    if objective is None or not objective.follows_gradient:
        raise UnhorseError(
            "lm compare trains the vanilla and noise arms by itself. Give another --objective."
        )
    check_workers(workers)
    sources = {"corpus": corpus, "dev": dev, "test": test}
    inputs = read_corpus("lm compare", sources, Reader(text_column, encoding=encoding), asked)
    chosen, folder = inputs.settings, inputs.folder(out, seeds=seeds)
    if stored := folder.finished():
        result = replayed(folder.path, stored, LMComparison, visible=progress)
        if not (folder.path / "report.html").exists():
            write_atomically(folder.path / "report.html", render_lm_page(result))
        return result

    objectives = {"vanilla": None, "adversarial": objective, "noise": objective.as_noise()}
    arms = {
        arm: [
            LMFit(inputs, own, seed, folder.work / f"{arm}-{seed}")
            for seed in range(chosen.seed, chosen.seed + seeds)
        ]
        for arm, own in objectives.items()
    }
    fits = {one.folder.name: one for paired in zip(*arms.values(), strict=True) for one in paired}
    costs = {
        name: one.objective.plan.passes if isinstance(one.objective, Objective) else 1
        for name, one in fits.items()
    }
    with Progress(costs, chosen.epochs, chosen.epochs, visible=progress) as shown, folder.claimed():
        shown.say(*inputs.overview())

        def finish(name: str) -> None:
            run = fits[name].outcome().run
            shown.finish(name, len(run.epochs), f"dev perplexity {run.dev_perplexity:.1f}")

        tasks = {name: partial(one.run, target) for name, one in fits.items() if not one.done()}
        for name in [name for name in fits if name not in tasks]:
            finish(name)
        run_tasks(tasks, workers or usual_workers(target.type), shown.advance, finish)
        for arm, own_fits in arms.items():
            min(own_fits, key=lambda one: one.outcome().run.dev_perplexity).keep_in(folder.path / arm)
        outcomes = {arm: [one.outcome() for one in own_fits] for arm, own_fits in arms.items()}
        result = LMComparison(**inputs.record(folder.path, seeds=seeds), **_figures(outcomes))
        write_atomically(folder.path / "report.html", render_lm_page(result))
        folder.finish(result.model_dump_json(indent=2))
    return result


def _figures(outcomes: Mapping[str, list[LMOutcome]]) -> dict[str, Any]:
    losses = {arm: np.array([one.blocks for one in fits]) for arm, fits in outcomes.items()}
    arms = {arm: arm_of(fits) for arm, fits in outcomes.items()}
    gaps: dict[str, Any] = {
        "difference": perplexity_gap(losses["adversarial"], losses["vanilla"]),
        "detectable_difference": detectable_gap(losses["adversarial"], losses["vanilla"]),
        "noise_difference": perplexity_gap(losses["noise"], losses["vanilla"]),
        "beyond_noise": perplexity_gap(losses["adversarial"], losses["noise"]),
    }
    return gaps | {
        "verdict": verdict_on(gaps["difference"]),
        "summary": summarise_lm(**gaps),
        "arms": arms,
        "best_arm": min(arms, key=lambda arm: arms[arm].dev_perplexity),
    }
