"""The commands that train."""

from unhorse.commands.command import command
from unhorse.experiments import language
from unhorse.experiments.classifiers import experiments as classifiers
from unhorse.experiments.hardening import experiment as hardening
from unhorse.experiments.results.classifiers import Comparison, Training
from unhorse.experiments.results.hardening import Hardening
from unhorse.experiments.results.language import LMComparison, LMTraining
from unhorse.experiments.results.study import LMStudy, Searched, Study
from unhorse.experiments.tuning.study import report_on
from unhorse.files import user_path
from unhorse.settings import commands


@command(commands.TrainOptions)
def train(options: commands.TrainOptions) -> Training:
    """Train one classifier and leave it in the folder `out`.

    The same call again goes on from the last finished epoch, or returns the stored result.
    """
    return classifiers.train(options)


@command(commands.CompareOptions)
def compare(options: commands.CompareOptions) -> Comparison:
    """Find out whether adversarial training helps on `data`.

    With `out`, every arm's model and a report are kept there, and the same call again resumes or returns the
    stored result. `objective` may be a name or an `Objective`, your own included.
    """
    return classifiers.compare(options)


@command(commands.HardenOptions)
def harden(options: commands.HardenOptions) -> Hardening:
    """Train a model that is hard to evade, and audit it beside an ordinary one.

    `data` may be a list of files or tables. With `out`, the model is kept in its subfolder `model`, beside a
    report, and the same call again resumes or returns the stored result.
    """
    return hardening.harden(options)


@command(commands.StudyOptions)
def study(options: commands.StudyOptions) -> Study:
    """Tune every arm with one budget, and find out whether the best adversarial model beats the best vanilla.

    The training settings that you give stay fixed. With `out`, the same call again resumes, and a larger
    budget extends the study.
    """
    return classifiers.study(options)


@command(commands.LMTrainOptions)
def lm_train(options: commands.LMTrainOptions) -> LMTraining:
    """Train one language model on plain text, and leave it in the folder `out`."""
    return language.lm_train(options)


@command(commands.LMCompareOptions)
def lm_compare(options: commands.LMCompareOptions) -> LMComparison:
    """Find out whether adversarial training lowers perplexity. It works as `compare` does."""
    return language.lm_compare(options)


@command(commands.LMStudyOptions)
def lm_study(options: commands.LMStudyOptions) -> LMStudy:
    """Tune every arm's language model with one budget, and compare the winners. It works as `study` does."""
    return language.lm_study(options)


@command(commands.StudyReportOptions)
def study_report(options: commands.StudyReportOptions) -> Searched:
    """Draw the `report.html` of the study in `folder`, which may still be running.

    A study that has ended returns its result, and one that has not returns its trials so far.
    """
    return report_on(user_path(options.folder))
