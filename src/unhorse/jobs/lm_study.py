"""`unhorse lm study`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from unhorse.data.readers.tables import Source
from unhorse.data.reading import Reader
from unhorse.jobs.entrants import Entrants, read_arguments
from unhorse.jobs.findings import contest, study_notes
from unhorse.jobs.lm_fits import LMFit, arm_of
from unhorse.jobs.lm_inputs import read_corpus
from unhorse.jobs.replaying import replayed
from unhorse.jobs.searching import Searching, open_pool
from unhorse.jobs.study_report import conclude, reprint
from unhorse.jobs.subjects import LanguageModels
from unhorse.jobs.workers import check_workers
from unhorse.lm_settings import LMSettings
from unhorse.report.progress import announce
from unhorse.report.study_summary import overview
from unhorse.study_results import LMStudy


def lm_study(
    corpus: Source,
    out: str | os.PathLike[str],
    *,
    dev: Source | None = None,
    test: Source | None = None,
    text_column: str | None = None,
    encoding: str = "utf-8",
    config: str | os.PathLike[str] | None = None,
    device: str = "auto",
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> LMStudy:
    """`study` for language models, judged by perplexity. `settings` are its flags and those of `lm train`."""
    asked, fixed, shared = read_arguments(config, settings, LMSettings)
    check_workers(workers)
    sources = {"corpus": corpus, "dev": dev, "test": test}
    inputs = read_corpus("lm study", sources, Reader(text_column, encoding=encoding), shared)
    entrants = Entrants(asked, LMSettings, fixed, inputs.recipe_for)
    plan = entrants.plan(inputs.data.name, "perplexity", inputs.data.vocabulary)
    folder = inputs.folder(out).also(entrants.identity(plan))
    run = Searching(folder, plan, entrants, asked.seeds, visible=progress)
    if stored := run.finished():
        return reprint(replayed(folder.path, stored, LMStudy, visible=progress), folder.path)

    announce(inputs.overview() + overview(plan), visible=progress)
    with open_pool(ray, workers, device) as pool, folder.claimed():
        pool.share(LanguageModels(inputs))
        searched = run.search(pool)
        homes = run.retrain(pool, searched)
        outcomes = {}
        for arm, own in homes.items():
            fits = [LMFit(inputs, None, seed, home) for seed, home in enumerate(own, plan.seed)]
            outcomes[arm] = [one.outcome() for one in fits]
            min(fits, key=lambda one: one.outcome().run.dev_perplexity).keep_in(folder.path / arm)
        arms = {arm: arm_of(fits) for arm, fits in outcomes.items()}
        scores = {arm: -np.array([one.blocks for one in fits]) for arm, fits in outcomes.items()}
        told = replace(inputs, arguments=inputs.sources, notes=inputs.notes + study_notes(searched, homes))
        result = LMStudy(
            **told.record(folder.path, **entrants.arguments()),
            **contest(searched, scores, np.arange(scores["vanilla"].shape[1])),
            **run.recipes(searched, "lm train", inputs.sources),
            arms=arms,
            best_arm=min(arms, key=lambda arm: arms[arm].dev_perplexity),
        )
        return conclude(result, folder)
