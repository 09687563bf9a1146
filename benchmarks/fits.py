"""For benchmarks that go beneath the commands: prepared tasks, and calls on a pool of workers."""

import sys
from contextlib import closing, nullcontext
from functools import partial

from unhorse.experiments.classifiers.classification import Classification
from unhorse.experiments.task import Workplace
from unhorse.report.progress import Progress
from unhorse.runtime.machine import CPU
from unhorse.runtime.pools import KILLED, Job, run_jobs
from unhorse.runtime.processes import Processes
from unhorse.settings.commands import ClassifierOptions


def prepared_task(data, **options):
    task = Classification(ClassifierOptions(data=data, **options), alone=True)
    task.prepare(Workplace(None, nullcontext, CPU, Progress(visible=False), shares_disk=True))
    return task


def run_on_workers(calls, workers):
    """Run the named calls, which take no arguments and leave their results in files."""

    def job(name):
        call, say = calls[name], partial(print, name, file=sys.stderr)
        return Job(name, lambda *unused: call(), lambda result: say(), lambda seconds: sys.exit(KILLED), 1)

    if calls:
        with closing(Processes(workers, "cpu", print)) as pool:
            run_jobs(pool, partial(next, map(job, calls), None))
