"""One fit of a comparison, as a task that leaves its outcome in a file."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import safetensors.torch
import torch

from unhorse.adversary.objectives import Objective
from unhorse.data.batches import Encoded
from unhorse.data.examples import Columns
from unhorse.explanations.gradients import accuracy_under
from unhorse.files import read_versioned, write_atomically
from unhorse.jobs.corpus import Corpus
from unhorse.jobs.robustness import ArmAudit, Audited
from unhorse.models.nbsvm import fit_nbsvm
from unhorse.models.neural import AnyNetwork, NeuralClassifier, logits_of, weights_of
from unhorse.results import Epoch, Record
from unhorse.runtime.machine import cpu_settings
from unhorse.stats.metrics import row_scores
from unhorse.training.classifying import ClassifierTraining
from unhorse.training.loop import fit

PERTURBED_ROWS = 500
RADIUS_FACTORS = (0, 0.5, 1, 2, 3, 5)


class Outcome(Record):
    format: Literal[1] = 1
    dev_accuracy: float
    dev_score: float
    predicted: list[int]
    """Each test row's class."""
    epochs: list[Epoch]
    perturbed: list[float]
    """Accuracy at each of `RADIUS_FACTORS`."""
    best_epoch: int
    audited: Audited


@dataclass(frozen=True)
class Slot:
    """Where a fit keeps its files, and the audit that it meets."""

    folder: Path
    audit: ArmAudit

    def done(self) -> bool:
        return (self.folder / "outcome.json").exists()

    def outcome(self) -> Outcome:
        return Outcome.model_validate(read_versioned(self.folder / "outcome.json", 1))

    def network(self, problem: ClassifierTraining) -> AnyNetwork:
        network = problem.start.build()
        network.load_state_dict(safetensors.torch.load_file(self.folder / "best.safetensors"))
        return network.eval()

    @classmethod
    def discard_beaten(cls, slots: Iterable["Slot"]) -> None:
        """Keep only the best network. Fifteen fine-tuned models would take gigabytes."""
        for beaten in cls.ranked(slots)[1:]:
            (beaten.folder / "best.safetensors").unlink(missing_ok=True)

    def fit_network(
        self,
        problem: ClassifierTraining,
        test: Encoded,
        objective: Objective | None,
        probe: Objective,
        seed: int,
        classifier: Callable[[AnyNetwork], NeuralClassifier],
        device: torch.device,
        report: Callable[[float], None],
    ) -> None:
        """Train, and only then score the test rows: clean, and samples perturbed by `probe` and attacked."""
        checkpoint = self.folder / "checkpoint.safetensors"
        with cpu_settings(device, threads=problem.settings.pretrained):
            network, epochs = fit(problem, objective, seed, device, checkpoint, report)
            sample = np.random.default_rng(problem.settings.seed).permutation(len(test))[:PERTURBED_ROWS]
            best = problem.best(epochs)
            outcome = Outcome(
                dev_accuracy=epochs[best - 1].dev_accuracy,
                dev_score=epochs[best - 1].dev_score,
                predicted=logits_of(network, test.sequences).argmax(1).tolist(),
                epochs=epochs,
                perturbed=accuracy_under(network, probe, test.take(sample), RADIUS_FACTORS),
                audited=self.audit.meet(classifier(network)),
                best_epoch=best,
            )
        write_atomically(self.folder / "best.safetensors", safetensors.torch.save(weights_of(network)))
        write_atomically(self.folder / "outcome.json", outcome.model_dump_json())
        checkpoint.unlink()

    @staticmethod
    def ranked(slots: Iterable["Slot"]) -> list["Slot"]:
        """The finished fits, best on dev first."""
        return sorted((slot for slot in slots if slot.done()), key=lambda slot: -slot.outcome().dev_score)

    def fit_linear(
        self, corpus: Corpus, classes: list[str], columns: Columns, report: Callable[[float], None]
    ) -> None:
        model = fit_nbsvm(corpus.tokenizer, classes, corpus.train, corpus.dev, columns)
        model.stored().write(self.folder, replace=True)
        on_dev = model.scores(corpus.dev.sequences).argmax(1)
        outcome = Outcome(
            dev_accuracy=(on_dev == corpus.dev.labels).mean(),
            dev_score=row_scores(self.audit.settings.metric, corpus.dev.labels, on_dev).mean(),
            predicted=model.scores(corpus.test.sequences).argmax(1).tolist(),
            epochs=[],
            perturbed=[],
            audited=self.audit.meet(model),
            best_epoch=0,
        )
        write_atomically(self.folder / "outcome.json", outcome.model_dump_json())
