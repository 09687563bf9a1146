"""`unhorse study-report`, and how a study leaves its own."""

import os
import shutil
from pathlib import Path
from typing import TypeVar

from unhorse.errors import UnhorseError
from unhorse.files import RunFolder, read_versioned, user_path, write_atomically
from unhorse.jobs.replaying import result_in
from unhorse.report.study_page import render_study
from unhorse.study_results import LMStudy, Searched, Study
from unhorse.tuning.ledger import TrialStore
from unhorse.tuning.standings import standings

Concluded = TypeVar("Concluded", Study, LMStudy)


def study_report(folder: str | os.PathLike[str]) -> Searched:
    """Draw the `report.html` of the study in `folder`, which may still be running.

    A study that has ended returns its result; one that has not, its trials so far.
    """
    path = user_path(folder)
    ledger = TrialStore(path)
    if (plan := ledger.plan()) is None:
        raise UnhorseError(f"There is no study in {path} yet. Name the --out of `unhorse study`.")
    found: Searched | None = None
    if (result := path / "result.json").exists():
        kind: type[Searched] = LMStudy if plan.metric == "perplexity" else Study
        stored = result_in(path, read_versioned(result, 1), kind)
        found = stored if stored.plan.budget == plan.budget else None
    found = found or standings(plan, ledger.trials())
    write_atomically(path / "report.html", render_study(found))
    return found


def reprint(result: Concluded, path: Path) -> Concluded:
    """The page may be missing, or be that of an extension which was given up."""
    write_atomically(path / "report.html", render_study(result))
    return result


def conclude(result: Concluded, folder: RunFolder) -> Concluded:
    # In an extended study another objective may lead, and its old folder would stay behind.
    shutil.rmtree(folder.path / result.searches["adversarial"].objective, ignore_errors=True)
    reprint(result, folder.path)
    folder.finish(result.model_dump_json(indent=2), keep="pretraining")  # An extension starts from it.
    return result
