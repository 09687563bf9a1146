"""Classification by the linear baseline alone."""

from typing import cast

from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.classification import Classification
from unhorse.experiments.classifiers.robustness import ArmAudit
from unhorse.experiments.task import Workplace
from unhorse.settings.commands import ClassifierOptions
from unhorse.settings.training import Recipe, Settings

_TAKEN = ("model", "seed", "task", "metric", "positive", "false_alarms", "shorter_than")


class LinearClassification(Classification):
    """Fits NB-SVM just as a comparison does. It has no network, so its recipe has no defaults to fill in."""

    def __init__(self, options: ClassifierOptions) -> None:
        super().__init__(options, alone=True)

    def _asked_in(self, options: ClassifierOptions) -> Settings:
        given = options.given(Settings) | {"unlabelled": options.unlabelled}
        taken = (*_TAKEN, "objective") if options.objective == "none" else _TAKEN
        if idle := [option(name) for name, value in given.items() if value is not None and name not in taken]:
            raise UnhorseError(
                f"{option('model', options.model)} is a linear model, with no embeddings, epochs or "
                f"adversary. Leave out {', '.join(idle)}, or train a network."
            )
        return Settings.model_validate(options.given(Settings))

    def recipe_for(self, settings: Settings) -> Recipe:
        if self.rows.problem.baseline != settings.model:
            raise UnhorseError(
                f"{option('model', settings.model)} cannot do {option('task', self.rows.task)}. Give another."
            )
        return cast(
            Recipe, settings.model_copy(update={"objective": "none", **self._task_and_metric(settings)})
        )

    def prepare(self, workplace: Workplace) -> None:
        splits = self.rows.splits
        self._scorer = self._new_scorer()
        self.audit = ArmAudit.of(self.recipe, splits.classes, splits.test, count=0, problem=self.rows.problem)
