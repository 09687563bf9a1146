"""`unhorse.compare_function`, which has no command since it takes a function."""

from unhorse.commands.command import command
from unhorse.experiments import own_function
from unhorse.settings.verdict import FunctionOptions
from unhorse.stats.predictions.results import Judgement


@command(FunctionOptions)
def compare_function(options: FunctionOptions) -> Judgement:
    """Find out whether adversarial training helps a model that you train yourself.

    `fit(objective, seed)` is called for the vanilla, adversarial and noise arms with each seed. Hand the
    objective to `Adversary` or `AdversarialTrainer` as it is: the vanilla arm's perturbs nothing, and is
    false in an `if`. With `out`, the same call again skips the fits that have ended.
    """
    return own_function.compare_function(options)
