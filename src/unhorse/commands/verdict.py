"""`unhorse verdict`."""

from unhorse.commands.command import command
from unhorse.settings.verdict import VerdictOptions
from unhorse.stats.predictions.request import answer
from unhorse.stats.predictions.results import Judgement


@command(VerdictOptions)
def verdict(options: VerdictOptions) -> Judgement:
    """Find out from predictions whether one arm is better than another, over seeds and test rows.

    Call it as `verdict(labels, {"old": runs, "new": runs})`, where `runs` has one array a seed: of classes,
    scores, numbers or tags, in a list, NumPy, pandas or torch. Without `arms`, the first argument names files
    of predictions or a run's folder, or is a data frame.
    """
    return answer(options)
