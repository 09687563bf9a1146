"""Optuna's part: which settings to try, when to cut a trial short, and which settings mattered."""

import zlib
from collections.abc import Mapping, Sequence

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import create_trial

from unhorse.study_results import Range, Space, Value

Scored = Sequence[tuple[Mapping[str, Value], float]]
"""Trials' settings and their merits. Higher is better."""

_RANDOM_FIRST = 8
_CURVES_TO_PRUNE_BY = 5
_EPOCHS_OF_GRACE = 3  # An adversary slows the first ones.
_TRIALS_FOR_IMPORTANCE = 10

optuna.logging.set_verbosity(optuna.logging.WARNING)


def draw(space: Space, seed: int, number: int, earlier: Scored = ()) -> dict[str, Value]:
    """At random, or by TPE if there are enough `earlier` trials.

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
            study = optuna.create_study(sampler=optuna.samplers.RandomSampler(_seed(seed, number, name)))
            drawn |= study.ask({name: distribution}).params
    return {name: _readable(drawn[name], space[name]) for name in space}


def hopeless(curve: Sequence[float], rivals: Sequence[Sequence[float]]) -> bool:
    """Whether a trial's best merit so far is below the median of the finished `rivals` at this epoch."""
    pruner = optuna.pruners.MedianPruner(_CURVES_TO_PRUNE_BY, _EPOCHS_OF_GRACE)
    study = optuna.create_study(direction="maximize", pruner=pruner)
    study.add_trials(
        create_trial(value=max(one), intermediate_values=dict(enumerate(one, 1))) for one in rivals
    )
    trial = study.ask()
    for epoch, merit in enumerate(curve, 1):
        trial.report(merit, epoch)
    return trial.should_prune()


def importance(space: Space, trials: Scored) -> dict[str, float]:
    """By PED-ANOVA (Watanabe et al., 2023): how far the best trials' values stand out from the rest."""
    varied = [name for name in space if len({settings[name] for settings, _ in trials}) > 1]
    if len(trials) < _TRIALS_FOR_IMPORTANCE or not varied or _tied(trials):
        return {}
    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.25)
    found = optuna.importance.get_param_importances(_study(space, trials), evaluator=evaluator, params=varied)
    return {name: float(share) for name, share in found.items()}


def _tied(trials: Scored) -> bool:
    """Whether the best quarter cannot be told from the middle."""
    merits = sorted((merit for _, merit in trials), reverse=True)
    return merits[len(merits) // 4] == merits[len(merits) // 2]


def _study(space: Space, trials: Scored, sampler: optuna.samplers.BaseSampler | None = None) -> optuna.Study:
    study, distributions = optuna.create_study(direction="maximize", sampler=sampler), _distributions(space)
    study.add_trials(
        create_trial(params=dict(settings), distributions=distributions, value=merit)
        for settings, merit in trials
    )
    return study


def _distributions(space: Space) -> dict[str, BaseDistribution]:
    found: dict[str, BaseDistribution] = {}
    for name, one in space.items():
        if not isinstance(one, Range):
            found[name] = CategoricalDistribution(one)
        elif isinstance(one.low, int) and isinstance(one.high, int):
            found[name] = IntDistribution(one.low, one.high, one.log)
        else:
            found[name] = FloatDistribution(one.low, one.high, one.log)
    return found


def _readable(value: Value, dimension: Range | list[Value]) -> Value:
    """A winner's settings are typed into commands."""
    if not isinstance(dimension, Range) or not isinstance(value, float):
        return value
    return min(max(float(f"{value:.3g}"), dimension.low), dimension.high)


def _seed(*parts: object) -> int:
    return zlib.crc32(repr(parts).encode())
