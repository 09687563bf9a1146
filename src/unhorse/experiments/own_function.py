"""The comparison whose fits are made by the user's own function.

It shares the run's folder and the verdict with other experiments, but no task: the function holds the data
and the model, and runs in the caller's process.
"""

import hashlib
import inspect
import json
import random
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from unhorse.adversary.objectives import NAMED_OBJECTIVES, OBJECTIVES, Noise, Objective, Vanilla
from unhorse.errors import DivergedError, UnhorseError, unreadable
from unhorse.experiments.objectives import Objectives
from unhorse.files import read_versioned, write_atomically
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.runtime.folder import RunFolder, run_folder
from unhorse.runtime.host import keeping_python_random_state
from unhorse.runtime.identity import Identity
from unhorse.runtime.provenance import as_argument, command_for
from unhorse.settings.types import listed
from unhorse.settings.verdict import FunctionOptions
from unhorse.stats.predictions.arrays import Column, column_of
from unhorse.stats.predictions.evidence import Evidence, Truth
from unhorse.stats.predictions.judging import judge
from unhorse.stats.predictions.results import Judgement, SavedPredictions, SavedRun, StrengthTrial
from unhorse.stats.predictions.scoring import Scoring
from unhorse.stats.predictions.stored import save_predictions

_FACTORS = (0.5, 1, 2, 4)
_FIT_FORMAT = 1


class OwnFunction:
    def __init__(self, options: FunctionOptions) -> None:
        self._options, self._objective = options, _objective_of(options.objective)
        _check_signature(options.fit)
        self._truths = {"test": Truth.of(options.labels, options.groups, options.folds)}
        self._radii: list[float] = []
        if options.dev_labels is not None:
            self._truths["dev"] = Truth.of(options.dev_labels, name="the dev labels")
            self._radii = sorted(set(options.strengths or [self._objective.radius * by for by in _FACTORS]))
        elif options.strengths:
            raise UnhorseError("`--strengths` needs `--dev-labels`, since the test rows must choose nothing.")
        self._scorings = {part: Scoring(truth, options) for part, truth in self._truths.items()}
        self._seeds = range(options.seed, options.seed + options.seeds)
        self._progress = Progress(visible=options.progress)

    def run(self) -> Judgement:
        with run_folder(self._options.out, self._identity()) as folder:
            if stored := folder.finished(Judgement):
                self._progress.say(folder.replay_notice)
                write_report(stored, folder.path, replace=False)
                return stored
            with self._progress, folder.claimed():
                try:
                    return self._compare(folder)
                except BaseException:
                    if not any(folder.work.glob("*.json")):  # The mended function may then use the folder.
                        folder.abandon()
                    raise

    def _identity(self) -> Identity:
        options = self._options
        hashes: dict[str, object] = {
            "fit": _digest(_code_of(options.fit)),
            "objective": Objectives.of({"own": self._objective}).digest()
            if type(self._objective) not in OBJECTIVES.values()
            else None,
        }
        test, dev = self._truths["test"], self._truths.get("dev")
        hashes["labels"] = _digest([test.labels.values, test.groups, test.folds])
        hashes["dev_labels"] = dev and _digest([dev.labels.values])
        settings = {
            "objective": type(self._objective).__name__,
            **{
                one.name: value
                for one in fields(self._objective)
                if isinstance(value := getattr(self._objective, one.name), str | int | float | None)
            },
            "strengths": self._radii,
            "metric": self._scorings["test"].metric.label,
            **{name: getattr(options, name) for name in ("seeds", "seed", "lower_is_better")},
            **{name: _as_json(getattr(options, name)) for name in ("positive", "classes")},
        }
        return Identity.of("compare_function", hashes, settings, options)

    def _compare(self, folder: RunFolder) -> Judgement:
        options, objective, notes = self._options, self._objective, list[str]()
        costs = {f"trial-{at}": float(objective.plan.passes) for at in range(len(self._radii))}
        costs |= {
            f"{name}-{seed}": arm.plan.passes
            for seed in self._seeds
            for name, arm in _arms(objective).items()
        }
        self._progress.expect(costs, 1, 1, unit="fit")
        trials = [self._trial(folder, at, radius) for at, radius in enumerate(self._radii)]
        if trials:
            metric = self._scorings["dev"].metric
            best = max(trials, key=lambda trial: metric.signed(trial.dev_score)).strength
            objective = _with_radius(objective, best)
            notes.append(f"Of {len(trials)} tried on dev, {objective.radius_name} {best:g} did best.")
            if len(trials) > 1 and best in (self._radii[0], self._radii[-1]):
                notes[-1] += " It is at an end of the range, so a better one may lie beyond."
        runs: dict[str, list[Column]] = {name: [] for name in _arms(objective)}
        for seed in self._seeds:
            for name, arm in _arms(objective).items():
                runs[name].append(self._fit(folder, f"{name}-{seed}", arm, seed, "test"))
                self._progress.finish(f"{name}-{seed}", 1, f"{name}-{seed}: done")
        given = {name: as_argument(value) for name, value in options.given(FunctionOptions).items()}
        command = command_for("compare_function", given)
        result = judge(Evidence(self._truths["test"], runs, notes), options, command).model_copy(
            update={"strength": objective.radius, "trials": trials}
        )
        if folder.kept:
            save_predictions(self._saved(runs, result), folder.path)
            write_report(result, folder.path, replace=True)
        folder.finish(result)
        return result

    def _trial(self, folder: RunFolder, number: int, radius: float) -> StrengthTrial:
        """Trials share a seed that no scored fit has, so that the winner's luck does not carry over."""
        name, scoring = f"trial-{number}", self._scorings["dev"]
        run = self._fit(folder, name, _with_radius(self._objective, radius), self._seeds.stop, "dev")
        signed = scoring.signed_score(run)
        score, metric = scoring.metric.unsigned(signed), scoring.metric
        line = f"{self._objective.radius_name} {radius:g}: dev {metric.label} {metric.show(score)}"
        self._progress.finish(name, 1, line)
        return StrengthTrial(strength=radius, dev_score=score)

    def _fit(self, folder: RunFolder, name: str, objective: Objective, seed: int, part: str) -> Column:
        """Return a fit's predictions for the dev or test rows. They are checked before they are stored."""
        file, subject = folder.work / f"{name}.json", f"the {part} predictions of the fit {name}"
        if not file.exists():
            self._progress.advance(name, 0)
            try:
                with _seeded(seed):
                    returned = self._options.fit(objective, seed)
            except DivergedError as error:  # The folder would take it for its own, and drop the other fits.
                raise UnhorseError(f"The fit {name} diverged: {error.template}") from error
            runs = {own: self._checked(returned, own, name) for own in self._truths}
            kept = {"predictions": runs[part].values, "header": runs[part].header}
            write_atomically(file, json.dumps({"format": _FIT_FORMAT, **_as_json(kept)}))
            self._progress.advance(name, 1)
        if "predictions" not in (stored := read_versioned(file, _FIT_FORMAT)):
            raise unreadable(file)
        return replace(column_of(subject, stored["predictions"]), header=stored.get("header"))

    def _checked(self, returned: Any, part: str, name: str) -> Column:
        if isinstance(returned, Mapping) and part in returned:
            returned = returned[part]
        elif "dev" in self._truths:
            raise UnhorseError("With `--dev-labels`, `--fit` must return a dict with the keys dev and test.")
        run = self._truths[part].run(f"the {part} predictions of the fit {name}", returned)
        self._scorings[part].signed_score(run)
        return run

    def _saved(self, runs: Mapping[str, list[Column]], result: Judgement) -> SavedPredictions:
        options, truth = self._options, self._truths["test"]
        return SavedPredictions(
            metric=result.metric,
            false_alarms=options.false_alarms,
            positive=_as_json(options.positive),
            classes=_as_json(options.classes),
            labels=_as_json(truth.labels.values),
            groups=_as_json(truth.groups),
            folds=_as_json(truth.folds),
            arms={
                name: [
                    SavedRun(seed=seed, predictions=_as_json(run.values), columns=_as_json(run.header))
                    for seed, run in zip(self._seeds, own, strict=True)
                ]
                for name, own in runs.items()
            },
            columns=_as_json(truth.labels.header),
        )


def _arms(objective: Objective) -> dict[str, Objective]:
    return {"vanilla": Vanilla(), "adversarial": objective, "noise": objective.as_noise()}


def _with_radius(objective: Objective, radius: float) -> Objective:
    return (
        replace(objective, strength=radius)
        if objective.epsilon is None
        else replace(objective, epsilon=radius)
    )


def _objective_of(given: object) -> Objective:
    kinds = {name: one for name, one in NAMED_OBJECTIVES.items() if not isinstance(one, Noise)}
    objective = kinds[given] if isinstance(given, str) and given in kinds else given
    if not isinstance(objective, Objective) or isinstance(objective, Noise):
        raise UnhorseError(
            f"`--objective` must be {listed(kinds)}, or one such as unhorse.FGM(), and not {given!r}. "
            "The vanilla and noise arms are run anyway."
        )
    return objective


def _check_signature(fit: Any) -> None:
    try:
        inspect.signature(fit).bind(None, 0)
    except (TypeError, ValueError) as error:
        raise UnhorseError(f"`--fit` must be a function of an objective and a seed: {error}.") from None


def _code_of(fit: Any) -> list[object]:
    """Describe a function by its source, and by the plain values that a partial gives it."""
    if isinstance(fit, partial):
        return [*_code_of(fit.func), _plain(dict(enumerate(fit.args)) | fit.keywords)]
    function = fit if inspect.isroutine(fit) else type(fit)
    try:
        source = inspect.getsource(function)
    except (OSError, TypeError):
        source = function.__qualname__
    return [source]


def _plain(values: Mapping[Any, object]) -> dict[str, object]:
    return {str(name): value for name, value in values.items() if isinstance(value, str | int | float)}


def _as_json(value: Any) -> Any:
    return json.loads(
        json.dumps(value, default=lambda held: held.tolist() if hasattr(held, "tolist") else str(held))
    )


def _digest(parts: list[Any]) -> str:
    return hashlib.sha256(json.dumps(_as_json(parts)).encode()).hexdigest()[:16]


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed Python, NumPy and torch for one fit, so that the arms are paired, and then restore them."""
    state = np.random.get_state()
    accelerator = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    kind, devices = (
        (accelerator.type, range(torch.accelerator.device_count())) if accelerator else ("cpu", range(0))
    )
    try:
        with keeping_python_random_state(), torch.random.fork_rng(devices, device_type=kind):
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            yield
    finally:
        np.random.set_state(state)
