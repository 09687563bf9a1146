"""A comparison under way: its fits on paired seeds, and what follows from them."""

from functools import partial
from typing import Any

import torch

from unhorse.adversary.objectives import FGM, Objective
from unhorse.files import RunFolder
from unhorse.jobs.corpus import Corpus
from unhorse.jobs.fits import PERTURBED_ROWS, Outcome, Slot
from unhorse.jobs.preparation import Prepared
from unhorse.jobs.robustness import ArmAudit
from unhorse.jobs.scoring import Scorer
from unhorse.jobs.workers import Task, run_tasks
from unhorse.models.neural import NeuralClassifier, describe, objective_of
from unhorse.models.storage import Stored
from unhorse.report.progress import Progress
from unhorse.report.summary import METRIC_NAMES, percent, summarise
from unhorse.results import Comparison
from unhorse.stats.intervals import detectable_difference, difference_interval
from unhorse.stats.verdict import verdict_of


def arms_of(objective: Objective | None) -> dict[str, Objective | None]:
    """The networks' arms, slowest first."""
    return {"adversarial": objective, "noise": (objective or FGM()).as_noise(), "vanilla": None}


class Experiment:
    """`names` has each arm's fits, in the order of their seeds. `plain` is `ready` without a defence."""

    def __init__(
        self,
        ready: Prepared,
        plain: Prepared,
        folder: RunFolder,
        objective: Objective | None,
        names: dict[str, list[str]],
        audit_rows: int,
    ) -> None:
        self.inputs, self.folder, self.objective, self.names = ready.inputs, folder, objective, names
        self.ready, self.audit = ready, ArmAudit.of(ready.inputs, ready.inputs.splits.test, audit_rows)
        self.prepared = {"adversarial": ready, "noise": plain, "vanilla": plain}

    def slot(self, name: str) -> Slot:
        return Slot(self.folder.work / name, self.audit)

    def fit_all(self, device: torch.device, workers: int, shown: Progress) -> None:
        objectives, probe = arms_of(self.objective), objective_of(describe(self.objective))
        splits, columns = self.inputs.splits, self.inputs.main.text_columns
        tasks: dict[str, Task] = {}
        by_seed = zip(*(self.names[arm] for arm in objectives), strict=True)
        for seed, names in enumerate(by_seed, self.inputs.settings.seed):
            for name, (arm, objective) in zip(names, objectives.items(), strict=True):
                ready = self.prepared[arm]
                arguments = (ready.problem, ready.test, objective, probe, seed)
                tasks[name] = partial(self.slot(name).fit_network, *arguments, ready.classifier, device)
        tasks["nbsvm"] = partial(self.slot("nbsvm").fit_linear, Corpus.of(splits), splits.classes, columns)

        def finish(name: str) -> None:
            outcome = self.slot(name).outcome()
            shown.finish(
                name,
                len(outcome.epochs),
                f"dev {METRIC_NAMES[self.inputs.settings.metric]} {percent(outcome.dev_score)}",
            )
            for arm in objectives:
                Slot.discard_beaten(map(self.slot, self.names[arm]))

        for name in [name for name in tasks if self.slot(name).done()]:
            del tasks[name]
            finish(name)
        run_tasks(tasks, workers, shown.advance, finish)

    def keep_best(self, arm: str) -> tuple[NeuralClassifier, Outcome]:
        best = Slot.ranked(map(self.slot, self.names[arm]))[0]
        model = self.prepared[arm].finished(best.network(self.prepared[arm].problem))
        model.write(self.folder.path / arm, replace=True)
        return model, best.outcome()

    def conclude(self, **extra: object) -> Comparison:
        """`extra` has more arguments for the command that repeats the run."""
        inputs, order = self.inputs, ("vanilla", "adversarial", "noise", "nbsvm")
        outcomes = {arm: [self.slot(name).outcome() for name in self.names[arm]] for arm in order}
        self.keep_best("vanilla")
        self.keep_best("noise")
        adversarial = self.keep_best("adversarial")
        Stored.read(self.slot("nbsvm").folder).write(self.folder.path / "nbsvm", replace=True)

        groups = inputs.test_groups
        scorer = Scorer(inputs.splits.classes, self.ready.test, groups)
        right = {arm: scorer.scores(outcomes[arm], inputs.settings.metric) for arm in order}
        arms = {
            arm: scorer.arm(outcomes[arm], inputs.settings.seed, describe(self.objective).radius)
            for arm in order
        }
        gain = right["adversarial"] - right["vanilla"]
        difference = difference_interval(gain, groups)
        figures: dict[str, Any] = {
            "difference": difference,
            "detectable_difference": detectable_difference(gain, groups),
            "noise_difference": difference_interval(right["noise"] - right["vanilla"], groups),
            "beyond_noise": difference_interval(right["adversarial"] - right["noise"], groups),
            "linear_difference": difference_interval(right["nbsvm"] - right["adversarial"], groups),
        }
        cautions = inputs.cautions(
            {
                f"The {arm} arm": [(o.epochs, o.best_epoch) for o in outcomes[arm]]
                for arm in arms_of(self.objective)
            }
        )
        if inputs.unlabelled and self.objective and self.objective.uses_logits:
            cautions.append(
                f"Only the adversarial arm also trains on the {len(inputs.unlabelled):,} unlabelled texts."
                + " All networks are pretrained on them." * (not inputs.settings.pretrained)
            )
        robustness = self.audit.conclude({arm: [one.audited for one in outcomes[arm]] for arm in order})
        if robustness is None and self.audit.rows:
            cautions.append("There is no verdict on robustness: too few texts have an English word to swap.")
        return Comparison(
            **inputs.record(self.folder.path, self.ready.truncated, cautions, seeds=len(gain), **extra),
            robustness=robustness,
            **figures,
            verdict=verdict_of(difference),
            summary=summarise(**figures, arms=arms, metric=inputs.settings.metric),
            arms=arms,
            best_arm=max(arms, key=lambda arm: arms[arm].dev_score),
            perturbation=describe(self.objective),
            perturbed_rows=min(PERTURBED_ROWS, len(groups)),
            examples=scorer.examples(*adversarial, inputs.splits.test.texts),
        )
