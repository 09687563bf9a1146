"""Optuna's part: which settings to try, when to cut a trial short, and which settings mattered."""

import logging
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from inspect import signature
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import create_trial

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
    distributions = _distributions(space)
    if len(earlier) >= _RANDOM_FIRST:
        sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=_seed(seed, number))
        drawn = _study(space, earlier, sampler).ask(distributions).params
    else:
        drawn = {}
        for name, distribution in distributions.items():
            study = _new_study(sampler=optuna.samplers.RandomSampler(_seed(seed, number, name)))
            drawn |= study.ask({name: distribution}).params
    return {name: _readable(drawn[name], space[name]) for name in space}


def hopeless(curve: Sequence[float], rivals: Sequence[Sequence[float]]) -> bool:
    """Say whether a trial's best score so far is below the median of the finished `rivals` at this epoch."""
    pruner = optuna.pruners.MedianPruner(_CURVES_TO_PRUNE_BY, _EPOCHS_OF_GRACE)
    study = _new_study(direction="maximize", pruner=pruner)
    study.add_trials(
        create_trial(value=max(rival), intermediate_values=dict(enumerate(rival, 1))) for rival in rivals
    )
    trial = study.ask()
    for epoch, score in enumerate(curve, 1):
        trial.report(score, epoch)
    return trial.should_prune()


def importance(space: Space, trials: Scored) -> dict[str, float]:
    """Measure how far the best trials' values stand out, by PED-ANOVA (Watanabe et al., 2023)."""
    varied = [name for name in space if len({settings[name] for settings, _ in trials}) > 1]
    if len(trials) < _TRIALS_FOR_IMPORTANCE or not varied or _tied(trials):
        return {}
    kind = optuna.importance.PedAnovaImportanceEvaluator
    name = "target_quantile" if "target_quantile" in signature(kind).parameters else "baseline_quantile"
    with warnings.catch_warnings(
        action="ignore"
    ):  # Older releases call it experimental, and name that otherwise.
        evaluator = kind(**dict[str, Any]({name: 0.25}))
    found = optuna.importance.get_param_importances(_study(space, trials), evaluator=evaluator, params=varied)
    return {name: float(share) for name, share in found.items()}


def _tied(trials: Scored) -> bool:
    """Say whether the best quarter cannot be told from the middle."""
    scores = sorted((score for _, score in trials), reverse=True)
    return scores[len(scores) // 4] == scores[len(scores) // 2]


def _study(space: Space, trials: Scored, sampler: optuna.samplers.BaseSampler | None = None) -> optuna.Study:
    study, distributions = _new_study(direction="maximize", sampler=sampler), _distributions(space)
    study.add_trials(
        create_trial(params=dict(settings), distributions=distributions, value=score)
        for settings, score in trials
    )
    return study


def _new_study(**options: Any) -> optuna.Study:
    with _quietly():
        return optuna.create_study(**options)


@process_wide
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("optuna")
    before = logger.level
    logger.setLevel(max(logger.getEffectiveLevel(), logging.WARNING))
    yield
    logger.setLevel(before)


def _distributions(space: Space) -> dict[str, BaseDistribution]:
    found: dict[str, BaseDistribution] = {}
    for name, dimension in space.items():
        if not isinstance(dimension, Range):
            found[name] = CategoricalDistribution(dimension)
        elif isinstance(dimension.low, int) and isinstance(dimension.high, int):
            found[name] = IntDistribution(dimension.low, dimension.high, dimension.log)
        else:
            found[name] = FloatDistribution(dimension.low, dimension.high, dimension.log)
    return found


def _readable(value: Value, dimension: Range | list[Value]) -> Value:
    """Round a drawn number, since a winner's settings are typed into commands."""
    if not isinstance(dimension, Range) or not isinstance(value, float):
        return value
    return min(max(float(f"{value:.3g}"), dimension.low), dimension.high)


def _seed(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode())
