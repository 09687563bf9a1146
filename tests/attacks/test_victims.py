import numpy as np
import pytest
import torch
from words import attack, rules_of, space_of

from unhorse.attacks.built_in import BuiltInVictim, victim_for
from unhorse.attacks.neural import NeuralVictim
from unhorse.attacks.queries import Goal, Oracle, Query
from unhorse.attacks.victims import Victim

TABLE = {"wa": ["wb", "novel", "strange"], "wc": ["wd"], "wf": ["wg", "wh"]}
TEXT = "Wa, we <br /> wc&amp;wf wa!"


def asker(table, goal):
    return Oracle(space_of(TEXT, rules_of(table)), goal, 0.0, 100, np.random.default_rng(0), True)


@pytest.mark.parametrize("table", [TABLE, TABLE | {"wc": ["wd we", "wd-we"]}], ids=["words", "phrases"])
def test_answers_from_ids_equal_those_from_the_rendered_text(model, table):
    victim, ask = victim_for(model), asker(table, Goal(0))
    assert isinstance(victim, BuiltInVictim)
    moves = np.concatenate([ask.space.swaps, ask.space.undoing((0, 3))])
    questions = [Query(ask, state, some) for state in ((), (0, 3)) for some in (moves, moves[:1])]
    for fast, slow in zip(
        victim.answer(questions), Victim(model.probabilities).answer(questions), strict=True
    ):
        assert torch.tensor(fast).log_softmax(1).numpy() == pytest.approx(slow, abs=1e-5)


@pytest.mark.parametrize("kind", [victim_for, NeuralVictim])
@pytest.mark.parametrize("goal", [Goal(0), Goal(0, 2)])
def test_slopes_equal_finite_differences(model, kind, goal):
    ask, state = asker(TABLE, goal), (1,)
    (slopes,) = kind(model).answer([Query(ask, state, ask.space.swaps[:0])])
    network = model.network.double().eval()
    ids = torch.tensor(model.encode([ask.space.render(state)])[0]).long()[None]
    for move in ask.space.open_swaps(state):
        swapped = torch.tensor(model.encode([ask.space.render((*state, move))])[0]).long()[None]
        with torch.no_grad():
            steps = [network.embed(ids).lerp(network.embed(swapped), step) for step in (0, 1e-6)]
            before, after = (goal.margins(network.classify(step, ids).numpy())[0] for step in steps)
        assert slopes[move] == pytest.approx((after - before) / 1e-6, abs=1e-3)


@pytest.mark.parametrize("kind", [victim_for, NeuralVictim])
def test_words_past_the_models_length_are_left_alone(model, table, kind):
    (one,) = attack(kind(model), rules_of(table), [" ".join(["wq"] * 50 + ["wa"] * 30)])
    assert (one.outcome, one.truncated, one.queries) == ("unchangeable", True, 1)
