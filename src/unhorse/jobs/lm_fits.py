"""One fit of a language model, as a task that leaves its outcome in a folder."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import geometric_mean
from typing import Literal

import numpy as np
import torch

from unhorse.adversary.objectives import Objective
from unhorse.files import read_versioned, write_atomically
from unhorse.jobs.lm_inputs import LMInputs
from unhorse.lm_results import LMArm, LMRun
from unhorse.models.language.recurrent import LanguageModel, token_losses
from unhorse.models.language.softmax import AdvSoft
from unhorse.models.storage import Stored
from unhorse.results import Record
from unhorse.runtime.machine import cpu_settings
from unhorse.stats.perplexity import in_blocks, perplexity_interval
from unhorse.training.loop import fit
from unhorse.training.modelling import LanguageModelTraining


class LMOutcome(Record):
    format: Literal[1] = 1
    run: LMRun
    blocks: list[float]
    """The loss on each block of the test text."""


def for_the_loop(
    problem: LanguageModelTraining, objective: Objective | AdvSoft | None
) -> tuple[LanguageModelTraining, Objective | None]:
    """AdvSoft is part of the loss, and needs no adversary."""
    return (
        (replace(problem, advsoft=objective), None)
        if isinstance(objective, AdvSoft)
        else (problem, objective)
    )


def arm_of(fits: list[LMOutcome]) -> LMArm:
    interval, runs = perplexity_interval(np.array([one.blocks for one in fits])), [one.run for one in fits]
    dev = geometric_mean(run.dev_perplexity for run in runs)
    return LMArm(
        perplexity=interval.mean, low=interval.low, high=interval.high, dev_perplexity=dev, runs=runs
    )


@dataclass(frozen=True)
class LMFit:
    inputs: LMInputs
    objective: Objective | AdvSoft | None
    seed: int
    folder: Path

    def done(self) -> bool:
        return (self.folder / "outcome.json").exists()

    def outcome(self) -> LMOutcome:
        return LMOutcome.model_validate(read_versioned(self.folder / "outcome.json", 1))

    def keep_in(self, folder: Path) -> None:
        Stored.read(self.folder).write(folder, replace=True)

    def run(self, device: torch.device, report: Callable[[float], None], *, alone: bool = False) -> None:
        """Train, and only then score the test text. A fit that runs `alone` may use every thread."""
        problem, objective = for_the_loop(self.inputs.problem, self.objective)
        checkpoint = self.folder / "checkpoint.safetensors"
        with cpu_settings(device, threads=alone):
            network, epochs = fit(problem, objective, self.seed, device, checkpoint, report)
            blocks, best = in_blocks(token_losses(network, self.inputs.test)), problem.best(epochs)
        run = LMRun(
            seed=self.seed,
            perplexity=np.exp(np.mean(blocks)),
            dev_perplexity=epochs[best - 1].dev_perplexity,
            best_epoch=best,
            epochs=epochs,
        )
        LanguageModel(network, self.inputs.tokenizer).write(self.folder)
        write_atomically(self.folder / "outcome.json", LMOutcome(run=run, blocks=blocks).model_dump_json())
        checkpoint.unlink()
