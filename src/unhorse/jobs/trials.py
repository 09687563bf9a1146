"""A study's two kinds of fit, as its workers run them."""

import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import torch

from unhorse.errors import DivergedError, UnhorseError
from unhorse.files import write_atomically
from unhorse.jobs.subjects import Subject
from unhorse.study_results import Metric, Trial
from unhorse.tuning.sampling import hopeless
from unhorse.tuning.schedule import Proposal
from unhorse.tuning.standings import merit

DIVERGED = "diverged"
# Trials take the seeds past every one that a user can give, so the winners' seeds are fresh. They stay under
# 2**32, since torch reads no more of a seed on a CPU.
_TRIAL_SEEDS, _STRIDE = 2**31, 1_000_003
_UNTRAINED = {"objective": "none", "epochs": 1, "learning_rate": 0.0, "embedding_learning_rate": 0.0}


def run_trial(
    proposal: Proposal, recipe: Any, metric: Metric, subject: Subject, device: torch.device
) -> Trial:
    ending: dict[str, Any] = {"state": "complete"}

    def give_up(curve: list[float]) -> bool:
        if proposal.rivals and hopeless([merit(metric, score) for score in curve], proposal.rivals):
            ending["state"] = "pruned"
        return bool(ending["state"] == "pruned")

    start = time.perf_counter()
    try:
        seed = _TRIAL_SEEDS + (_STRIDE * proposal.number + recipe.seed) % _TRIAL_SEEDS
        ending["score"], ending["curve"] = subject.trial(recipe, seed, device, give_up)
    except DivergedError as error:
        ending = {"state": "diverged", "error": str(error).partition(". ")[0] + "."}
    except UnhorseError:  # Such as a failed download: the machine's fault, and not the arm's.
        raise
    except Exception as error:  # Whatever these settings lead to, the other trials go on.
        ending = {"state": "crashed", "error": f"{type(error).__name__}: {error}"}
    return Trial(
        number=proposal.number, settings=proposal.settings, seconds=time.perf_counter() - start, **ending
    )


def run_final(
    recipe: Any, seed: int, folder: Path | None, subject: Subject, device: torch.device
) -> dict[str, bytes]:
    """Into `folder`, or without one into the files that are returned.

    A fit that diverges is scored untrained: to leave it out would flatter its arm.
    """
    if folder is None:
        with tempfile.TemporaryDirectory(prefix="unhorse-") as spare:
            run_final(recipe, seed, Path(spare), subject, device)
            return {file.name: file.read_bytes() for file in Path(spare).iterdir()}
    if not (folder / DIVERGED).exists():
        try:
            subject.final(recipe, seed, device, folder)
            return {}
        except DivergedError:
            shutil.rmtree(folder, ignore_errors=True)
            write_atomically(folder / DIVERGED, "")
    subject.final(recipe.model_copy(update=_UNTRAINED), seed, device, folder)
    return {}
