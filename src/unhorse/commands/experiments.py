"""The commands that train. Each is a task and a design for the one experiment."""

from unhorse.commands.command import command
from unhorse.experiments.classifiers.classification import Classification
from unhorse.experiments.classifiers.folds import CrossValidation
from unhorse.experiments.classifiers.linear import LinearClassification
from unhorse.experiments.designs import BaselineAlone, Design, PairedArms
from unhorse.experiments.experiment import run_experiment
from unhorse.experiments.hardening.design import HardenedArms
from unhorse.experiments.hardening.task import Hardener
from unhorse.experiments.language.task import LanguageModelling
from unhorse.experiments.results.classifiers import Comparison, Training
from unhorse.experiments.results.hardening import Hardening
from unhorse.experiments.results.language import LMComparison, LMTraining
from unhorse.experiments.results.study import LMStudy, Searched, Study
from unhorse.experiments.tuning.study import TunedArms, report_on
from unhorse.files import user_path
from unhorse.registry import LINEAR_MODELS
from unhorse.settings import commands


@command(commands.TrainOptions)
def train(options: commands.TrainOptions) -> Training:
    """Train one classifier and leave it in the folder `out`.

    The same call again goes on from the last finished epoch, or returns the stored result.
    """
    if options.model in LINEAR_MODELS:
        linear = LinearClassification(options)
        return run_experiment("train", linear, BaselineAlone(linear), options, options.out, Training)
    task = Classification(options, alone=True)
    return run_experiment("train", task, Design(task), options, options.out, Training)


@command(commands.CompareOptions)
def compare(options: commands.CompareOptions) -> Comparison:
    """Find out whether adversarial training helps on `data`.

    With `out`, every arm's model and a report are kept there, and the same call again resumes or returns the
    stored result. `objective` may be a name or an `Objective`, your own included.
    """
    task = CrossValidation(options) if options.folds else Classification(options)
    return run_experiment("compare", task, PairedArms(task, options.seeds), options, options.out, Comparison)


@command(commands.HardenOptions)
def harden(options: commands.HardenOptions) -> Hardening:
    """Train a model that is hard to evade, and audit it beside an ordinary one.

    `data` may be a list of files or tables. With `out`, the model is kept in its subfolder `model`, beside a
    report, and the same call again resumes or returns the stored result.
    """
    task = Hardener(options)
    return run_experiment("harden", task, HardenedArms(task, options), options, options.out, Hardening)


@command(commands.StudyOptions)
def study(options: commands.StudyOptions) -> Study:
    """Tune every arm with one budget, and find out whether the best adversarial model beats the best vanilla.

    The training settings that you give stay fixed. With `out`, the same call again resumes, and a larger
    budget extends the study.
    """
    task = CrossValidation(options) if options.folds else Classification(options)
    return run_experiment("study", task, TunedArms(task, options, "train"), options, options.out, Study)


@command(commands.LMTrainOptions)
def lm_train(options: commands.LMTrainOptions) -> LMTraining:
    """Train one language model on plain text, and leave it in the folder `out`."""
    task = LanguageModelling(options, alone=True)
    return run_experiment("lm train", task, Design(task), options, options.out, LMTraining)


@command(commands.LMCompareOptions)
def lm_compare(options: commands.LMCompareOptions) -> LMComparison:
    """Find out whether adversarial training lowers perplexity. It works as `compare` does."""
    task = LanguageModelling(options)
    design = PairedArms(task, options.seeds)
    return run_experiment("lm compare", task, design, options, options.out, LMComparison)


@command(commands.LMStudyOptions)
def lm_study(options: commands.LMStudyOptions) -> LMStudy:
    """Tune every arm's language model with one budget, and compare the winners. It works as `study` does."""
    task = LanguageModelling(options)
    return run_experiment(
        "lm study", task, TunedArms(task, options, "lm train"), options, options.out, LMStudy
    )


@command(commands.StudyReportOptions)
def study_report(options: commands.StudyReportOptions) -> Searched:
    """Draw the `report.html` of the study in `folder`, which may still be running.

    A study that has ended returns its result, and one that has not returns its trials so far.
    """
    return report_on(user_path(options.folder))
