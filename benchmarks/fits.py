"""For benchmarks that go beneath the commands: prepared data, single fits, and calls on a pool of workers."""

import sys
from contextlib import closing
from functools import cached_property, partial

from unhorse.experiments.classifiers.recipes import read_classifier
from unhorse.experiments.fits import Fit
from unhorse.experiments.language import LMTrainer, read_language
from unhorse.runtime.machine import CPU as CPU
from unhorse.runtime.pools import KILLED, Job, run_jobs
from unhorse.runtime.processes import Processes
from unhorse.settings.commands import ClassifierOptions, LMOptions
from unhorse.training.fit import prepare, start_for, training_for


class PreparedData:
    """A classifier's data as `train` prepares it."""

    def __init__(self, data, **options):
        dataset, self.recipes = read_classifier(ClassifierOptions(data=data, **options))
        self.recipe, self.objectives = self.recipes.main, self.recipes.objectives
        self.tests, self.rows = dataset.tests(self.recipe), dataset.rows[0]
        self.prepared = prepare(self.recipe, self.rows, start_for(self.recipe, self.rows, None, []))

    def training(self, recipe, objective):
        return training_for(recipe, self.prepared, objective)

    @cached_property
    def test(self):
        return self.prepared.encoded(self.tests.rows.texts, self.tests.labels)


def language_outcome(seed, device="cpu", **options):
    """Train and test one language model."""
    corpus, _, recipes = read_language(LMOptions(**options))
    fit = Fit("model", "model", recipes.arm(recipes.main), seed)
    return LMTrainer(corpus).fit_and_test(fit, device, lambda epochs: None)[0]


def run_on_workers(calls, workers):
    """Run the named calls, which take no arguments and leave their results in files."""

    def job(name):
        call, say = calls[name], partial(print, name, file=sys.stderr)
        return Job(name, lambda *unused: call(), lambda result: say(), lambda seconds: sys.exit(KILLED), 1)

    if calls:
        with closing(Processes(workers, "cpu", print)) as pool:
            run_jobs(pool, partial(next, map(job, calls), None))
