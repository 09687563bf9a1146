"""Classification by the linear baseline alone."""

from unhorse.errors import UnhorseError, option
from unhorse.settings.commands import ClassifierOptions
from unhorse.settings.training import Settings
from unhorse.stats.metrics import METRICS
from unhorse.tasks.classification import Classification
from unhorse.tasks.classifier_data import read_rows
from unhorse.tasks.classifier_scores import Scorer
from unhorse.tasks.objectives import Objectives
from unhorse.tasks.robustness import ArmAudit
from unhorse.tasks.task import Workplace

_TAKEN = ("model", "seed", "metric", "shorter_than")


class LinearClassification(Classification):
    """Fits NB-SVM just as a comparison does. It has no network, so its recipe has no defaults to fill in."""

    def __init__(self, options: ClassifierOptions) -> None:
        given = options.given(Settings) | {"unlabelled": options.unlabelled}
        taken = (*_TAKEN, "objective") if options.objective == "none" else _TAKEN
        if idle := [option(name) for name, value in given.items() if value is not None and name not in taken]:
            raise UnhorseError(
                f"`--model nbsvm` is a linear model, with no embeddings, epochs or adversary. "
                f"Leave out {', '.join(idle)}, or train a network."
            )
        self.asked = Settings.model_validate(options.given(Settings))
        self.recipe = self.asked.model_copy(update={"objective": "none"})
        self.objectives, self.metric = Objectives.of({}), METRICS[self.asked.metric]
        self._dev_metric, self._truncated = self.metric, 0
        self.rows, self.origin = read_rows(options, self.asked, semi=False)

    def prepare(self, workplace: Workplace) -> None:
        splits = self.rows.splits
        self._scorer = Scorer(splits.classes, self.rows.labelled([[], [], []])[-1], self.rows.test_groups)
        self.audit = ArmAudit.of(self.recipe, splits.classes, splits.test, count=0)
