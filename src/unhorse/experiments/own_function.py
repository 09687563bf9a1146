"""The comparison whose fits are made by the user's own function, which holds the data and the model."""

import hashlib
import inspect
import json
import random
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
import torch

from unhorse.adversary.objectives import NAMED_OBJECTIVES, OBJECTIVES, Noise, Objective, Vanilla
from unhorse.errors import DivergedError, UnhorseError
from unhorse.experiments.fits import ArmSpec, Fit, Outcome, fit_arms
from unhorse.experiments.recipes import Objectives, source_of
from unhorse.notes import Note
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.runtime.folder import RunFolder, run_folder
from unhorse.runtime.host import keeping_python_random_state
from unhorse.runtime.identity import Identity
from unhorse.runtime.pools import InProcess, Report
from unhorse.runtime.provenance import as_argument, command_for
from unhorse.settings.types import listed
from unhorse.settings.verdict import FunctionOptions
from unhorse.stats.metrics import Metric
from unhorse.stats.predictions.arrays import Column, column_of
from unhorse.stats.predictions.evidence import Evidence, Truth
from unhorse.stats.predictions.judging import judge
from unhorse.stats.predictions.results import Judgement, SavedPredictions, SavedRun, StrengthTrial
from unhorse.stats.predictions.scoring import Scoring
from unhorse.stats.predictions.stored import save_predictions

_FACTORS = (0.5, 1, 2, 4)
_IDENTIFYING = ("seeds", "seed", "lower_is_better", "positive", "classes")


class _Predicted(Outcome):
    predictions: list[Any]
    header: list[Any] | None = None

    def column(self, name: str) -> Column:
        return replace(column_of(name, self.predictions), header=self.header)


def compare_function(options: FunctionOptions) -> Judgement:
    objective = _objective_of(options.objective)
    _check_signature(options.fit)
    truths = {"test": Truth.of(options.labels, options.groups, options.folds)}
    radii = []
    if options.dev_labels is not None:
        truths["dev"] = Truth.of(options.dev_labels, name="the dev labels")
        radii = sorted(set(options.strengths or [objective.radius * factor for factor in _FACTORS]))
    elif options.strengths:
        raise UnhorseError("`--strengths` needs `--dev-labels`, since the test rows must choose nothing.")
    scorings = {part: Scoring(truth, options) for part, truth in truths.items()}
    seeds, progress = range(options.seed, options.seed + options.seeds), Progress(visible=options.progress)

    def runs_of(arms: Mapping[str, ArmSpec], part: str) -> dict[str, list[Column]]:
        function = partial(_call, options.fit, truths, scorings, part)
        pool = InProcess("cpu", progress.advance)
        fitted = fit_arms(function, _Predicted, arms, folder.work, pool, progress, metric=None)
        return {name: [one.column(f"the arm {name}") for one in arm.outcomes] for name, arm in fitted.items()}

    identity = _identity(options, objective, truths, radii, scorings["test"].metric)
    with run_folder(options.out, identity) as folder:
        if stored := folder.finished(Judgement):
            progress.say(folder.replay_notice)
            write_report(stored, folder.path, replace=False)
            return stored
        with progress, folder.claimed(), _freed_unless_begun(folder):
            # Trials share a seed that no scored fit has, so that the winner's luck does not carry over.
            tried = [ArmSpec(None, _with_radius(objective, radius), [seeds.stop]) for radius in radii]
            on_dev = runs_of({f"trial-{at}": spec for at, spec in enumerate(tried)}, "dev")
            trials: list[StrengthTrial] = []
            notes: list[Note] = []
            if radii:
                objective, trials, note = _tuned(objective, radii, on_dev.values(), scorings["dev"])
                notes.append(note)
                progress.say(note)
            objectives = {"vanilla": Vanilla(), "adversarial": objective, "noise": objective.as_noise()}
            runs = runs_of({name: ArmSpec(None, one, seeds) for name, one in objectives.items()}, "test")
            given = {name: as_argument(value) for name, value in options.given(FunctionOptions).items()}
            result = judge(
                Evidence(truths["test"], runs, notes), options, command_for("compare_function", given)
            )
            result = result.model_copy(update={"strength": objective.radius, "trials": trials})
            if folder.kept:
                save_predictions(_saved(options, truths["test"], runs, result.metric), folder.path)
                write_report(result, folder.path, replace=True)
            folder.finish(result)
            return result


def _call(
    function: Any,
    truths: Mapping[str, Truth],
    scorings: Mapping[str, Scoring],
    kept_part: str,
    fit: Fit,
    device: str,
    report: Report,
) -> tuple[_Predicted, None]:
    """Call the user's function. All its predictions are checked, and those for one part are kept."""
    report(0)
    try:
        with _seeded(fit.seed):
            returned = function(fit.spec.objective, fit.seed)
    except DivergedError as error:  # The folder would take it for its own, and drop the other fits.
        raise UnhorseError(f"The fit {fit.name} diverged: {error.template}") from error
    runs = {}
    for part, truth in truths.items():
        has_part = isinstance(returned, Mapping) and part in returned
        if "dev" in truths and not has_part:
            raise UnhorseError("With `--dev-labels`, `--fit` must return a dict with the keys dev and test.")
        runs[part] = truth.run(
            f"the {part} predictions of the fit {fit.name}", returned[part] if has_part else returned
        )
        scorings[part].signed_score(runs[part])
    report(1)
    kept = runs[kept_part]
    return _Predicted(predictions=_as_json(kept.values), header=_as_json(kept.header)), None


@contextmanager
def _freed_unless_begun(folder: RunFolder) -> Iterator[None]:
    """Free the folder if the first fit fails, so that the mended function may use it."""
    try:
        yield
    except BaseException:
        if not any(folder.work.glob("*.json")):
            folder.abandon()
        raise


def _tuned(
    objective: Objective, radii: list[float], on_dev: Iterable[list[Column]], scoring: Scoring
) -> tuple[Objective, list[StrengthTrial], Note]:
    """Return the objective with the radius that did best on dev, every trial, and a note on the choice."""
    scores = {radius: scoring.signed_score(run) for radius, (run,) in zip(radii, on_dev, strict=True)}
    best = max(scores, key=scores.__getitem__)
    note = f"Of {len(radii)} tried on dev, {objective.radius_name} {best:g} did best."
    if len(radii) > 1 and best in (radii[0], radii[-1]):
        note += " It is at an end of the range, so a better one may lie beyond."
    trials = [StrengthTrial(strength=one, dev_score=scoring.metric.unsigned(scores[one])) for one in radii]
    return _with_radius(objective, best), trials, Note("tuned_radius", note)


def _identity(
    options: FunctionOptions,
    objective: Objective,
    truths: Mapping[str, Truth],
    radii: list[float],
    metric: Metric,
) -> Identity:
    test, dev = truths["test"], truths.get("dev")
    is_built_in = type(objective) in OBJECTIVES.values()
    hashes = {
        "fit": _digest(_code_of(options.fit)),
        "objective": None if is_built_in else Objectives.of({"own": objective}).digest(),
        "labels": _digest([test.labels.values, test.groups, test.folds]),
        "dev_labels": dev and _digest([dev.labels.values]),
    }
    of_objective = {one.name: getattr(objective, one.name) for one in fields(objective)}
    plain = {
        name: value for name, value in of_objective.items() if isinstance(value, str | int | float | None)
    }
    settings = {
        "objective": type(objective).__name__,
        **plain,
        "strengths": radii,
        "metric": metric.label,
        **{name: _as_json(getattr(options, name)) for name in _IDENTIFYING},
    }
    return Identity.of("compare_function", hashes, settings, options)


def _saved(
    options: FunctionOptions, truth: Truth, runs: Mapping[str, list[Column]], metric: str
) -> SavedPredictions:
    def saved(seed: int, run: Column) -> SavedRun:
        return SavedRun(seed=seed, predictions=_as_json(run.values), columns=_as_json(run.header))

    return SavedPredictions(
        metric=metric,
        false_alarms=options.false_alarms,
        positive=_as_json(options.positive),
        classes=_as_json(options.classes),
        labels=_as_json(truth.labels.values),
        columns=_as_json(truth.labels.header),
        groups=_as_json(truth.groups),
        folds=_as_json(truth.folds),
        arms={name: [saved(*one) for one in enumerate(own, options.seed)] for name, own in runs.items()},
    )


def _with_radius(objective: Objective, radius: float) -> Objective:
    radii: dict[str, Any] = {objective.radius_name: radius}
    return replace(objective, **radii)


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
        given = dict(enumerate(fit.args)) | fit.keywords
        plain = {str(name): value for name, value in given.items() if isinstance(value, str | int | float)}
        return [*_code_of(fit.func), plain]
    return [source_of(fit if inspect.isroutine(fit) else type(fit))]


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
    kind, devices = "cpu", range(0)
    if torch.accelerator.is_available() and (accelerator := torch.accelerator.current_accelerator()):
        kind, devices = accelerator.type, range(torch.accelerator.device_count())
    try:
        with keeping_python_random_state(), torch.random.fork_rng(devices, device_type=kind):
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            yield
    finally:
        np.random.set_state(state)
