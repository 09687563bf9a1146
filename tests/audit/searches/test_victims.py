from dataclasses import replace

import numpy as np
import pytest
import torch
from words import SPAN_EDITS, Rewrite, attack, by_text, constraints_of, space_of

from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Oracle, Query
from unhorse.audit.searches.victim import Victim, victim_for
from unhorse.audit.sigmoids import Sigmoids
from unhorse.models.encoders.kind import encoder_kind
from unhorse.models.networks import Architecture, Encoder, Network
from unhorse.registry import MODELS
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.text.texts import Pair
from unhorse.text.threats.space import EditSpace

TABLE = {"wa": ["wb", "novel", "strange"], "wc": ["wd"], "wf": ["wg", "wh"]}
TEXT = "Wa, we <br /> wc&amp;wf wa!"


def oracle_of(table, goal, *others, text=TEXT):
    return Oracle(
        space_of(text, constraints_of(table, *others)), goal, 0.0, 100, np.random.default_rng(0), True
    )


@pytest.mark.parametrize("table", [TABLE, TABLE | {"wc": ["wd we", "wd-we"]}], ids=["words", "phrases"])
def test_answers_from_ids_equal_those_from_the_rendered_text(model, table):
    victim, oracle = victim_for(model), oracle_of(table, Goal(0))
    assert victim.is_quick
    moves = np.concatenate([oracle.space.swaps, oracle.space.undoing((0, 3))])
    queries = [Query(oracle, state, some) for state in ((), (0, 3)) for some in (moves, moves[:1])]
    for fast, slow in zip(victim.answer(queries), Victim(model.probabilities).answer(queries), strict=True):
        assert torch.tensor(fast).log_softmax(1).numpy() == pytest.approx(slow, abs=1e-5)


@pytest.mark.parametrize("kind", [victim_for, by_text])
@pytest.mark.parametrize("goal", [Goal(0), Goal(0, 2)])
def test_gradients_equal_finite_differences(model, kind, goal):
    oracle, state = oracle_of(TABLE, goal), (1,)
    gradient = kind(model).run(oracle.gradient(state))
    network = model.network.double().eval()
    ids = torch.tensor(model.encode([oracle.space.render(state)])[0]).long()[None]
    for move in oracle.space.open_swaps(state):
        swapped = torch.tensor(model.encode([oracle.space.render((*state, move))])[0]).long()[None]
        with torch.no_grad():
            steps = [network.embed(ids).lerp(network.embed(swapped), step) for step in (0, 1e-6)]
            before, after = (goal.margins(network.classify(step, ids).numpy())[0] for step in steps)
        assert gradient[move] == pytest.approx((after - before) / 1e-6, abs=1e-3)


@pytest.mark.parametrize("kind", [victim_for, by_text])
def test_words_past_the_models_length_are_left_alone(model, table, kind):
    (one,) = attack(kind(model), constraints_of(table), [" ".join(["wq"] * 50 + ["wa"] * 30)])
    assert (one.outcome, one.truncated, one.queries) == ("unchangeable", True, 1)


def assert_same_answers(victim, model, queries):
    for fast, slow in zip(victim.answer(queries), Victim(model.probabilities).answer(queries), strict=True):
        assert torch.tensor(fast).log_softmax(1).numpy() == pytest.approx(slow, abs=1e-5)


@pytest.mark.parametrize("text", [TEXT, Pair("wa wc", "wf wg")], ids=["text", "pair"])
@pytest.mark.parametrize(
    "others", [*([one] for one in SPAN_EDITS.values()), SPAN_EDITS.values(), [Rewrite("wc", "\u200b")]]
)
def test_answers_for_any_span_equal_those_from_the_rendered_text(model, others, text):
    model, oracle = replace(model, text_columns=[]), oracle_of(TABLE, Goal(0), *others, text=text)
    space = oracle.space
    queries = [
        Query(oracle, candidate, np.concatenate([space.swaps, space.undoing(candidate)]))
        for candidate in [(), *((move,) for move in space.swaps.tolist())]
    ]
    assert_same_answers(victim_for(model), model, queries)


def test_only_edits_that_are_not_token_for_token_are_rendered(model, monkeypatch):
    victim, oracle = victim_for(model), oracle_of(TABLE, Goal(0), SPAN_EDITS["join"], text="wa wc")
    rendered, render = [], EditSpace.render
    monkeypatch.setattr(EditSpace, "render", lambda *given: rendered.append(render(*given)) or rendered[-1])
    victim.answer([Query(oracle, (), oracle.space.swaps)])
    assert rendered == ["wawc"]


@pytest.mark.parametrize("kind", [victim_for, by_text])
def test_the_gradient_sees_an_edit_inside_a_word_as_a_swap_of_that_word(model, kind):
    """An insertion earlier in the text has moved the word."""
    insertion, text = Rewrite("^", "wq wr "), "wb, wg wc"
    inside = oracle_of({}, Goal(0), insertion, Rewrite("g", "a", "d"), text=text)
    whole = oracle_of({"wg": ["wa", "wd"]}, Goal(0), text="wq wr " + text)
    moved, expected = map(kind(model).run, (inside.gradient((0,)), whole.gradient(())))
    assert moved[1:] == pytest.approx(expected, abs=1e-5)
    assert np.abs(expected).min() > 1e-4


@pytest.mark.parametrize("name", SPAN_EDITS)
def test_every_kind_of_edit_gets_a_gradient(model, name):
    oracle = oracle_of({}, Goal(0), SPAN_EDITS[name], text="wa wg wc")
    gradient = victim_for(model).run(oracle.gradient(()))
    assert len(gradient) == len(oracle.space.swaps)
    assert np.abs(gradient).min() > 0


class MeanOfEmbeddings(Encoder):
    def __init__(self, inputs, hidden):
        super().__init__()
        self.width = inputs

    def forward(self, embeddings, mask):
        return (embeddings * mask[:, :, None]).sum(1) / mask.sum(1, keepdim=True)


MEAN = encoder_kind(MeanOfEmbeddings)


def test_a_network_with_no_edit_scorer_is_still_attacked_from_ids(model, monkeypatch):
    monkeypatch.setitem(MODELS.paths, "mean", f"{__name__}:MEAN")
    model = replace(model, network=Network(Architecture("mean", len(model.tokenizer.words), 3, 6, 8)).eval())
    victim, oracle = victim_for(model), oracle_of(TABLE, Goal(0))
    queries = [Query(oracle, start, oracle.space.swaps) for start in ((), (0, 3))]
    assert_same_answers(victim, model, queries)
    monkeypatch.setattr(EditSpace, "render", None)
    victim.answer(queries)
    assert [one.is_quick for one in (victim, by_text(model), Victim(None))] == [True, False, False]


def test_sensitivity_is_the_norm_of_the_gradient_at_each_word(model):
    oracle = oracle_of(TABLE, Goal(0, 2))
    norms = by_text(model).run(oracle.sensitivity())
    network, ids = model.network.eval(), torch.tensor(model.encode([oracle.space.text])[0]).long()[None]
    embeddings = network.embed(ids).detach().requires_grad_()
    logits = network.classify(embeddings, ids)[0]
    (gradient,) = torch.autograd.grad(logits[:2].max() - logits[2], embeddings)
    assert norms == pytest.approx(gradient[0, list(oracle.space.tokens)].norm(dim=1).numpy(), rel=1e-3)


@pytest.mark.parametrize(("columns", "cuts"), [(None, None), ([0, 2], None), ([1, 2], np.array([3.0, -1.0]))])
def test_sigmoids_keep_their_networks_fast_scores_and_gradients(model, columns, cuts):
    model = replace(model, task=MultiLabel())
    scorer = Sigmoids(model, list("ab" if columns else "abc"), columns, cuts)
    victim, oracle = victim_for(scorer), oracle_of(TABLE, Goal(1))
    assert_same_answers(victim, scorer, [Query(oracle, start, oracle.space.swaps) for start in ((), (0, 3))])
    probe, network = victim.run(oracle.probe(())), model.network.double()

    def margin(move, step):
        ids, swapped = torch.tensor(np.stack(model.encode([TEXT, oracle.space.render([move])]))).long()
        embeddings = network.embed(ids[None]).lerp(network.embed(swapped[None]), step)
        scores = network.classify(embeddings, ids[None]).sigmoid().detach().numpy()
        return oracle.goal.margins(np.log(scorer.from_sigmoids(scores)))[0]

    slopes = [(margin(move, 1e-6) - margin(move, 0)) / 1e-6 for move in oracle.space.swaps]
    assert [probe.margin, *probe.slopes] == pytest.approx([margin(0, 0), *slopes], abs=1e-3)
