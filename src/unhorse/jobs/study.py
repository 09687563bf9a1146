"""`unhorse study`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from unhorse.adversary.objectives import FGM
from unhorse.data.readers.tables import Source
from unhorse.data.reading import Names, Reader
from unhorse.errors import UnhorseError
from unhorse.files import RunFolder, user_path
from unhorse.jobs.corpus import Corpus
from unhorse.jobs.entrants import Entrants, read_arguments
from unhorse.jobs.findings import contest, study_notes
from unhorse.jobs.fits import Slot
from unhorse.jobs.inputs import read_inputs
from unhorse.jobs.preparation import Prepared, prepare_both
from unhorse.jobs.pretraining import parent_of
from unhorse.jobs.recipes import objective_for, recipe_for
from unhorse.jobs.replaying import replayed
from unhorse.jobs.robustness import ArmAudit, audit_size
from unhorse.jobs.scoring import Scorer
from unhorse.jobs.searching import Searching, open_pool
from unhorse.jobs.study_report import conclude, reprint
from unhorse.jobs.subjects import Classifiers, Tokenised
from unhorse.jobs.tally import groups_of
from unhorse.jobs.workers import check_workers
from unhorse.models.neural import describe
from unhorse.models.storage import Stored
from unhorse.report.progress import announce
from unhorse.report.study_summary import overview
from unhorse.results import Attempt
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.settings import Recipe, Settings, configured
from unhorse.study_results import Plan, Searched, Study


def study(
    data: Source,
    out: str | os.PathLike[str],
    *,
    select: Literal["accuracy", "robust"] | None = None,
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
    ray: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Tune every arm with one budget, and find out whether the best adversarial model beats the best vanilla.

    `settings` are the study's flags, such as `trials=30` or `objectives=["fgm", "vat"]`, and the training
    flags, which then stay fixed. `select="robust"` picks and judges by accuracy under attack, on `audit_rows`
    rows. `ray` is a cluster's address. The same call again resumes, and a larger budget extends the study.
    """
    asked, fixed, shared = read_arguments(config, settings, Settings, besides={"select", "audit_rows"})
    select, audit_rows = (
        configured(config, "select", select, "accuracy"),
        configured(config, "audit_rows", audit_rows),
    )
    check_workers(workers)
    if select not in ("accuracy", "robust"):
        raise UnhorseError(f"--select must be accuracy or robust, not {select!r}.")
    audited, robust = audit_size(audit_rows, shared), select == "robust"
    if robust and audited < 2:
        raise UnhorseError("--select robust needs rows to attack. Raise --audit-rows.")
    local = choose_device(device if ray is None else "auto")
    reader = Reader(text_column, label_column, encoding)
    inputs = read_inputs("study", data, dev, test, unlabelled, reader, shared, asked.objectives)
    inputs.check_test()
    splits = inputs.splits
    entrants = Entrants(
        asked, Settings, fixed, lambda one: recipe_for(one, splits.train.texts, inputs.unlabelled)
    )
    majority = inputs.majority
    guessing = (
        majority if shared.metric == "accuracy" else 2 * majority / (1 + majority) / len(splits.classes)
    )
    plan = entrants.plan(
        inputs.main.name, *(("robust_accuracy", 0.0) if robust else (shared.metric, guessing))
    )
    _check_sizes(plan, inputs.settings)
    folder = inputs.folder(out, select=select, audit_rows=audited).also(entrants.identity(plan))
    run = Searching(folder, plan, entrants, asked.seeds, visible=progress)
    if stored := run.finished():
        return reprint(replayed(folder.path, stored, Study, visible=progress), folder.path)

    announce(inputs.overview() + overview(plan), visible=progress)
    with open_pool(ray, workers, device, large=shared.pretrained) as pool:
        parent = parent_of(inputs, folder, local, visible=progress)
        with cpu_settings(local, threads=shared.pretrained):
            ready, plain = prepare_both(inputs, parent)
        prepared = {shared.defence: ready, None: plain}
        subject = Classifiers(
            {defence: Tokenised(one.problem, one.test, one.classifier) for defence, one in prepared.items()},
            ArmAudit.of(inputs, splits.dev, audited) if robust else None,
            ArmAudit.of(inputs, splits.test, audited),
            _model_files(shared) if not pool.shares_disk else {},
        )
        pool.share(subject)
        with folder.claimed():
            searched = run.search(pool)
            homes = run.retrain(pool, searched, partial(_keep_one_network, subject.test_audit))
            with cpu_settings(torch.device("cpu")):
                figures = _figures(prepared, subject, searched, run.winners(searched), homes, folder)
            extra = {"select": select} if robust else {}
            arguments = (
                entrants.arguments() | extra | ({} if audit_rows is None else {"audit_rows": audit_rows})
            )
            notes = figures.pop("notes") + study_notes(searched, homes)
            result = Study(
                **replace(inputs, arguments=inputs.sources).record(
                    folder.path, ready.truncated, notes, **arguments
                ),
                **figures,
                **run.recipes(searched, "train", inputs.sources),
            )
            return conclude(result, folder)


def _check_sizes(plan: Plan, recipe: Recipe) -> None:
    inherits = recipe.init is not None or recipe.pretraining == "lm"
    settled = {"embedding_size"} if inherits or recipe.embeddings or recipe.defence else set()
    settled |= {"hidden_size"} if inherits and recipe.model == "lstm" else set()
    if searched := [name for space in plan.spaces.values() for name in space if name in settled]:
        raise UnhorseError(f"All trials start from the same weights, so --space cannot search {searched[0]}.")


def _model_files(settings: Settings) -> dict[str, bytes]:
    folder = user_path(settings.model)
    if not settings.pretrained or not os.path.isdir(folder):  # noqa: PTH112
        return {}
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def _keep_one_network(audit: ArmAudit, homes: list[Path]) -> None:
    Slot.discard_beaten(Slot(home, audit) for home in homes)


def _figures(
    prepared: Mapping[str | None, Prepared],
    subject: Classifiers,
    searched: Searched,
    winners: Mapping[str, Recipe],
    homes: Mapping[str, list[Path]],
    folder: RunFolder,
) -> dict[str, Any]:
    """Also leaves each arm's best model in its folder."""
    inputs, audit = prepared[None].inputs, subject.test_audit
    splits, outcomes = inputs.splits, {}
    for arm, recipe in winners.items():
        slots = [Slot(home, audit) for home in homes[arm]]
        outcomes[arm] = [slot.outcome() for slot in slots]
        network = Slot.ranked(slots)[0].network(subject.problem(recipe))
        replace(
            prepared[recipe.defence].finished(network), perturbation=describe(objective_for(recipe))
        ).write(folder.path / arm, replace=True)
    linear = Slot(folder.work / "nbsvm", audit)
    linear.fit_linear(Corpus.of(splits), splits.classes, inputs.main.text_columns, lambda done: None)
    Stored.read(linear.folder).write(folder.path / "nbsvm", replace=True)
    everyone = outcomes | {"nbsvm": [linear.outcome()]}

    scorer = Scorer(splits.classes, prepared[None].test, inputs.test_groups)
    arms = {arm: scorer.arm(fits, inputs.settings.seed, FGM().radius) for arm, fits in everyone.items()}
    if searched.plan.metric != "robust_accuracy":
        verdict = contest(
            searched,
            {arm: scorer.scores(fits, inputs.settings.metric) for arm, fits in outcomes.items()},
            inputs.test_groups,
        )
        best_arm = max(arms, key=lambda arm: arms[arm].dev_score)
    else:
        held = {
            arm: np.isin([one.audited.attacked for one in fits], Attempt.SURVIVED).astype(float)
            for arm, fits in outcomes.items()
        }
        verdict = contest(searched, held, groups_of([row.text for row in audit.rows]))
        best_arm = max(winners, key=lambda arm: getattr(searched.searches[arm].winner, "score", 0))
    return verdict | {
        "arms": arms,
        "best_arm": best_arm,
        "robustness": audit.conclude({arm: [one.audited for one in fits] for arm, fits in everyone.items()}),
        "notes": inputs.cautions(
            {
                f"The {arm} winner": [(one.epochs, one.best_epoch) for one in fits]
                for arm, fits in outcomes.items()
            }
        ),
    }
