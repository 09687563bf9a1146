"""Runs a list of commands with whichever unhorse comes first on the path.

`python -m released.driver PLAN.json` writes what each command printed to `PLAN.answers.json`. It touches
nothing but the public surface, except in `Recorder`, which only ever meets the released source.
"""

import io
import json
import pickle
import shutil
import sys
import time
import traceback
from concurrent.futures import Future
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import torch
from matplotlib.figure import Figure
from released.cases import KILLS, PICKLED_MODELS, PICKLED_OBJECTIVES, TEXT
from released.own_loop import OwnModel, adversarial_step
from torch.optim.optimizer import register_optimizer_step_post_hook

import unhorse
from unhorse.cli.app import run


class StepCounter:
    """Counts the optimiser steps that this process takes on real gradients."""

    def __init__(self):
        self.steps = 0
        register_optimizer_step_post_hook(self.count)

    def count(self, optimizer, *unused):
        if any(weight.grad is not None for group in optimizer.param_groups for weight in group["params"]):
            self.steps += 1


class InlinePool:
    """Stands in for the released study's worker process, which takes seconds to start."""

    shares_disk = True

    def __init__(self, *unused):
        pass

    def slots(self):
        return 1

    def share(self, subject):
        self.subject = pickle.loads(pickle.dumps(subject))

    def submit(self, call):
        future = Future()
        future.set_result(call(self.subject, torch.device("cpu")))
        return future

    def result(self, future):
        return future.result()

    def close(self):
        pass


class Recorder:
    """Keeps what a user of the released source may still have: killed runs and pickles.

    A copy of a run's folder, taken midway, is what killing the process at that moment would have left.
    """

    def __init__(self, counter):
        from unhorse.jobs import searching
        from unhorse.tuning.ledger import Ledger

        from unhorse.results import Record

        self.counter, self.command, self.result = counter, None, None
        self.waiting = {name: kill.count for name, kill in KILLS.items()}
        self.steps_before_kill = {}
        searching.Processes = InlinePool
        follow(Path, "replace", lambda partial, target: self.stored(Path(target)))
        follow(Ledger, "add", lambda *unused: self.stored(Path("trial")))
        follow(Record, "model_dump_json", lambda result: setattr(self, "result", result))

    def stored(self, path):
        for name, kill in KILLS.items():
            if kill.case == self.command["name"] and path.match(kill.after):
                self.waiting[name] -= 1
                if self.waiting[name] == 0:
                    shutil.copytree(self.command["out"], Path("killed", name))
                    self.steps_before_kill[name] = self.counter.steps

    def pickle_result(self):
        keep(f"result-{self.command['name']}", self.result)

    def pickle_the_rest(self):
        for name, (_, folder) in PICKLED_MODELS.items():
            if Path(folder).exists():
                model = unhorse.load(folder, device="cpu")
                keep(f"model-{name}", (model, model.classes, model.probabilities([TEXT]).tolist()))
        for name, arguments in PICKLED_OBJECTIVES.items():
            objective, model = getattr(unhorse, name)(**arguments), OwnModel()
            keep(f"objective-{name}", objective)
            adversary = unhorse.Adversary(model, objective, seed=5)
            adversarial_step(model, adversary)
            pickled = pickle.dumps((model, adversary))
            keep(f"adversary-{name}", (pickled, adversarial_step(model, adversary)))


def follow(owner, name, listener):
    """Call `listener` with a method's positional arguments after each call of that method."""
    method = getattr(owner, name)

    def followed(*arguments, **options):
        returned = method(*arguments, **options)
        listener(*arguments)
        return returned

    setattr(owner, name, followed)


def keep(name, value):
    Path("pickles").mkdir(exist_ok=True)
    Path("pickles", f"{name}.pickle").write_bytes(pickle.dumps(value))


def answer(command, counter):
    counter.steps, began, stdout, stderr = 0, time.monotonic(), io.StringIO(), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            if command["extends"]:
                shutil.copytree(command["extends"], command["out"])
            status = run(command["arguments"])
        except Exception:  # One broken command should fail its own tests and no others.
            status = "crashed"
            traceback.print_exc()
    printed = {"stdout": stdout.getvalue(), "stderr": stderr.getvalue()}
    return printed | {"status": status, "steps": counter.steps, "seconds": time.monotonic() - began}


def main(path):
    plan = json.loads(path.read_text())
    assert Path(unhorse.__file__).is_relative_to(plan["source"]), f"unhorse came from {unhorse.__file__}"
    # Drawing the charts would take longer than all the training.
    Figure.savefig = lambda figure, file, **options: file.write("<svg></svg>")
    counter, answers = StepCounter(), {}
    recorder = Recorder(counter) if plan["released"] else None
    for command in plan["commands"]:
        with chdir(command["folder"]):
            if recorder:
                recorder.command = command
            answers[command["name"]] = answer(command, counter)
            if recorder:
                recorder.pickle_result()
    if recorder:
        recorder.pickle_the_rest()
        for name, steps in recorder.steps_before_kill.items():
            answers[KILLS[name].case].setdefault("steps_before_kill", {})[name] = steps
    path.with_suffix(".answers.json").write_text(json.dumps(answers, indent=2))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
