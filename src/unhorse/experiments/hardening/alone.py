"""One hardened model, with no test rows, audit or files."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from unhorse.audit.searches.goals import harm
from unhorse.audit.threshold import threshold_for
from unhorse.data.duplicates import groups_of
from unhorse.data.examples import Examples
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits, scarce_classes, split
from unhorse.experiments.classifiers.classification import Classification
from unhorse.experiments.classifiers.data import ClassifierRows, read_rows
from unhorse.experiments.hardening.task import hardening_settings
from unhorse.experiments.hardening.threshold import with_more_harmless_dev
from unhorse.experiments.task import ArmSpec, Origin, Workplace
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.report.progress import Progress
from unhorse.runtime.devices import choose_device
from unhorse.settings.commands import ClassifierOptions, HardenOptions


class _Untested(Classification):
    def __init__(self, options: HardenOptions) -> None:
        self._false_alarms = options.rate
        super().__init__(options.model_copy(update=hardening_settings(options)), alone=True)

    def _read(self, options: ClassifierOptions, semi: bool) -> tuple[ClassifierRows, Origin]:
        return read_rows(options, self.asked, semi, self._split)

    def _split(
        self, main: Reading, reader: Reader, rows: dict[str, Examples], seed: int, notes: list[str]
    ) -> tuple[Splits, None, list[str]]:
        """Hold out only dev rows. If some class cannot spare one, the training rows pick the epoch."""
        data = rows["data"]
        groups = groups_of(data.texts, data.labels, data.groups)
        unused = data.take([0])  # A task needs some test row to encode.
        if scarce_classes(data, groups, 2):
            return split(data, data, unused, seed, groups), None, []
        splits = split(data, None, unused, seed, groups)
        return with_more_harmless_dev(splits, self.asked.target, self._false_alarms, seed), None, []


def hardened_model(options: HardenOptions) -> NeuralClassifier:
    """Train the model, and set its threshold if there is a target."""
    task = _Untested(options)
    recipe, device, splits = task.recipe, choose_device(options.device), task.rows.splits
    with TemporaryDirectory(prefix="unhorse-") as work:
        task.prepare(Workplace(Path(work), nullcontext, device, Progress(visible=False), shares_disk=True))
    arm = ArmSpec(recipe, task.objectives.build(recipe))
    network, _, _ = task.trial(arm, recipe.seed, device, lambda epochs: None, lambda curve: False)
    model = replace(task.prepared[recipe.defence].classifier(network), perturbation=describe(arm.objective))
    if recipe.target is None:
        return model
    scores = harm(model.probabilities(splits.dev.texts), splits.classes.index(recipe.target))
    threshold = threshold_for(scores[np.equal(splits.dev.labels, recipe.target)], options.rate)
    return replace(model, threshold=threshold, target=recipe.target, false_alarms=options.rate)
