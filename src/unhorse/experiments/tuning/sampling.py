"""Which settings to try, when to cut a trial short, and which settings mattered."""

import logging
import math
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from inspect import signature
from statistics import median
from typing import Any

import numpy as np

from unhorse.runtime.host import process_wide
from unhorse.settings.space import Range, Space, Value

Scored = Sequence[tuple[Mapping[str, Value], float]]
"""Trials' settings and their signed scores. Higher is better."""

_RANDOM_FIRST = 8
_CURVES_TO_PRUNE_BY = 5
_EPOCHS_OF_GRACE = 3  # An adversary slows the first ones.
_TRIALS_FOR_IMPORTANCE = 10


def draw(space: Space, seed: int, number: int, earlier: Scored = ()) -> dict[str, Value]:
    """Draw settings at random, or by TPE if there are enough `earlier` trials.

    A random value follows from the seed, the trial's number and the setting's name alone. So arms share
    their draws, whatever the order in which trials run.
    """
    if len(earlier) < _RANDOM_FIRST:
        drawn = {name: _random_value(span, _seed(seed, number, name)) for name, span in space.items()}
    else:
        from optuna.samplers import TPESampler

        sampler = TPESampler(n_startup_trials=0, seed=_seed(seed, number))
        drawn = _optuna_study(space, earlier, sampler).ask(_distributions(space)).params
    return {name: _readable(drawn[name], span) for name, span in space.items()}


def _random_value(span: Range | list[Value], seed: int) -> Value:
    """Draw evenly on the range's scale. A resumed study needs the same value for the same seed."""
    random = np.random.RandomState(seed)  # NumPy keeps this generator's stream the same in every release.
    if not isinstance(span, Range):
        return span[int(random.uniform(size=len(span)).argmax())]
    slack = 0.5 if span.is_whole else 0
    low, high = span.low - slack, span.high + slack
    value = math.exp(random.uniform(math.log(low), math.log(high))) if span.log else random.uniform(low, high)
    return round(value) if span.is_whole else value


def _readable(value: Value, span: Range | list[Value]) -> Value:
    """Round a drawn number, since a winner's settings are typed into commands."""
    if not isinstance(span, Range) or not isinstance(value, float):
        return value
    return min(max(float(f"{value:.3g}"), span.low), span.high)


def _seed(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode())


def hopeless(curve: Sequence[float], rivals: Sequence[Sequence[float]]) -> bool:
    """Say whether a trial's best score so far is below the median of the finished `rivals` at this epoch."""
    if len(rivals) < _CURVES_TO_PRUNE_BY or len(curve) < _EPOCHS_OF_GRACE:
        return False
    at_this_epoch = [rival[len(curve) - 1] for rival in rivals if len(rival) >= len(curve)]
    return bool(at_this_epoch) and max(curve) < median(at_this_epoch)


def importance(space: Space, trials: Scored) -> dict[str, float]:
    """Measure how far the best trials' values stand out, by PED-ANOVA (Watanabe et al., 2023)."""
    varied = [name for name in space if len({settings[name] for settings, _ in trials}) > 1]
    scores = sorted((score for _, score in trials), reverse=True)
    if len(trials) < _TRIALS_FOR_IMPORTANCE or not varied:
        return {}
    if scores[len(scores) // 4] == scores[len(scores) // 2]:  # The best quarter is no better than the middle.
        return {}
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    # Older releases of Optuna call it experimental, and name its argument otherwise.
    known = signature(PedAnovaImportanceEvaluator).parameters
    quantile: dict[str, Any] = {
        "target_quantile" if "target_quantile" in known else "baseline_quantile": 0.25
    }
    with warnings.catch_warnings(action="ignore"):
        evaluator = PedAnovaImportanceEvaluator(**quantile)
    found = get_param_importances(_optuna_study(space, trials), evaluator=evaluator, params=varied)
    return {name: float(share) for name, share in found.items()}


def _optuna_study(space: Space, trials: Scored, sampler: Any = None) -> Any:
    from optuna import create_study, create_trial

    with _quietly():
        study = create_study(direction="maximize", sampler=sampler)
    distributions = _distributions(space)
    study.add_trials(
        create_trial(params=dict(settings), distributions=distributions, value=score)
        for settings, score in trials
    )
    return study


@process_wide
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("optuna")
    before = logger.level
    logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
    yield
    logger.setLevel(before)


def _distributions(space: Space) -> dict[str, Any]:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    found: dict[str, Any] = {}
    for name, span in space.items():
        if not isinstance(span, Range):
            found[name] = CategoricalDistribution(span)
        elif span.is_whole:
            found[name] = IntDistribution(int(span.low), int(span.high), span.log)
        else:
            found[name] = FloatDistribution(span.low, span.high, span.log)
    return found
