import sqlite3
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import optuna
import pytest
from scipy.stats import kstest

from unhorse import UnhorseError
from unhorse.experiments.results.study import StudyPlan, Trial
from unhorse.experiments.tuning.sampling import draw, hopeless, importance
from unhorse.experiments.tuning.standings import standings
from unhorse.experiments.tuning.store import TrialStore
from unhorse.experiments.tuning.trials import TrialQueue
from unhorse.settings.space import Range

SPACE = {"rate": Range(low=0.001, high=1.0, log=True), "dropout": Range(low=0.0, high=1.0), "size": [8, 16]}
SPACES = {"none": SPACE, "fgm": {"strength": Range(low=0.0, high=1.0)} | SPACE, "noise": SPACE}
PLAN = StudyPlan(
    name="", metric="accuracy", guessing=0.5, search="random", unit="trials", budget=4, seed=0, spaces=SPACES
)


def trial(number, score=0.7, seconds=1, settings=None):
    state = "crashed" if score is None else "complete"
    return Trial(
        number=number,
        settings=settings or draw(SPACES["fgm"], 0, number),
        state=state,
        seconds=seconds,
        score=score,
    )


def run(plan, workers=1, seconds=lambda objective: 1, score=lambda settings: 0.7):
    """The workers end in the opposite order to that in which they began."""
    schedule = TrialQueue(plan, defaultdict(dict))
    while running := [one for _ in range(workers) if (one := schedule.propose())]:
        for one in reversed(running):
            schedule.record(
                one.objective, trial(one.number, score(one.settings), seconds(one.objective), one.settings)
            )
    return standings(plan, schedule.trials).searches


def test_draws_are_even_on_their_scale_and_independent():
    drawn = [draw(SPACE, 0, number) for number in range(200)]
    rates, dropouts = (np.array([one[name] for one in drawn]) for name in ("rate", "dropout"))
    assert kstest(np.log10(rates), "uniform", (-3, 3)).pvalue > 0.01
    assert abs(np.corrcoef(np.log(rates), dropouts)[0, 1]) < 0.2
    assert draw(SPACE, 1, 0) != drawn[0]


def test_a_stored_study_would_draw_its_trials_again():
    store = TrialStore(Path(__file__).parents[2] / "stored/release-0.2/study")
    plan = store.plan()
    for objective, trials in store.trials().items():
        assert [draw(plan.spaces[objective], plan.seed, number) for number in trials] == [
            one.settings for one in trials.values()
        ]


@pytest.mark.parametrize(
    "span", [Range(low=2, high=9), Range(low=1, high=500, log=True), [8, 16, 32]], ids=str
)
def test_whole_numbers_and_lists_are_drawn_as_optuna_draws_them(span):
    kinds = optuna.distributions
    one = (
        kinds.IntDistribution(span.low, span.high, span.log)
        if isinstance(span, Range)
        else kinds.CategoricalDistribution(span)
    )
    for number in range(20):
        sampler = optuna.samplers.RandomSampler(zlib.crc32(repr((0, number, "size")).encode()))
        assert (
            draw({"size": span}, 0, number) == optuna.create_study(sampler=sampler).ask({"size": one}).params
        )


def test_arms_get_as_many_trials_and_the_same_draws_however_many_workers():
    found = run(PLAN)
    assert found == run(PLAN, workers=5)
    assert [len(search.trials) for search in found.values()] == [4, 4, 4]
    for plain, adversarial in zip(found["vanilla"].trials, found["adversarial"].trials, strict=True):
        assert plain.settings.items() < adversarial.settings.items()


@pytest.mark.parametrize("workers", [1, 30])
def test_a_budget_of_time_buys_a_slow_arm_fewer_trials(workers):
    plan = PLAN.model_copy(update={"unit": "minutes", "budget": 1})
    found = run(plan, workers, {"none": 15, "fgm": 30, "noise": 25}.get)
    assert [len(search.trials) for search in found.values()] == [4, 2, 3]


def test_a_failed_trial_uses_budget_counts_as_guessing_and_never_wins():
    trials = {
        "none": {0: trial(0, 0.4)},
        "fgm": {0: trial(0, None), 1: trial(1, 0.9, 3)},
        "noise": {0: trial(0, None)},
    }
    found = standings(
        PLAN.model_copy(update={"spaces": dict.fromkeys(SPACES, SPACES["fgm"])}), trials
    ).searches
    assert [(one.seconds, one.expected) for one in found["adversarial"].best_of] == [(2, 0.7), (4, 0.9)]
    assert found["noise"].winner is None


def test_for_perplexity_lower_wins():
    found = run(
        PLAN.model_copy(update={"metric": "perplexity", "guessing": 1000, "budget": 9}),
        score=lambda s: 100 + s["dropout"],
    )
    search = found["vanilla"]
    assert (
        search.winner.score
        == min(one.score for one in search.trials)
        == pytest.approx(search.best_of[-1].expected)
    )
    assert search.best_of[0].low < search.best_of[0].expected < search.best_of[0].high
    assert search.best_of[-1].low is None


def test_tpe_closes_in_on_the_best_value_and_gives_no_curve():
    plan = PLAN.model_copy(update={"search": "tpe", "budget": 30})
    search = run(plan, score=lambda settings: 1 - abs(settings["dropout"] - 0.8) / 2)["vanilla"]
    assert np.median([abs(one.settings["dropout"] - 0.8) for one in search.trials[15:]]) < 0.15
    assert search.best_of == []


def test_the_setting_that_drives_the_score_matters_most():
    drawn = [draw(SPACE, 0, number) for number in range(40)]
    assert importance(SPACE, [(one, one["dropout"]) for one in drawn])["dropout"] > 0.6
    assert importance(SPACE, [(one, one["dropout"]) for one in drawn[:5]]) == {}


def test_a_trial_is_cut_short_below_the_median_but_not_at_once():
    rivals = [[0.5, 0.6, last] for last in (0.6, 0.65, 0.7, 0.75, 0.8)]
    assert [hopeless(curve, rivals) for curve in ([0.1, 0.1], [0.1, 0.1, 0.69], [0.1, 0.71, 0.1])] == [
        False,
        True,
        False,
    ]


def test_a_newer_or_damaged_database_is_refused(tmp_path):
    store = TrialStore(tmp_path)
    store.set_plan(PLAN)
    assert store.plan() == PLAN
    sqlite3.connect(store.path).execute("PRAGMA user_version = 2").connection.close()
    with pytest.raises(UnhorseError, match="newer release"):
        store.trials()
    store.path.write_bytes(b"not a database" * 100)
    with pytest.raises(UnhorseError, match="damaged"):
        store.plan()
