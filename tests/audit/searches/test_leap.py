"""What `leap` adds to the checks that every search meets."""

import numpy as np
import pytest
from words import attack, by_text, constraints_of, space_of

from unhorse.audit.searches.goals import Goal
from unhorse.audit.searches.queries import Oracle
from unhorse.audit.searches.victim import victim_for


@pytest.mark.parametrize("wrap", [victim_for, by_text])
def test_a_probe_and_words_alone_have_the_models_own_margins(model, table, wrap):
    space, goal, victim = space_of("wa wb wc", constraints_of(table)), Goal(1), wrap(model)
    oracle = Oracle(space, goal, 0, 99, np.random.default_rng(0), has_gradient=True)
    texts = [space.render([0, 3]), *space.spellings[:6]]
    logs = np.log(model.probabilities(texts))
    expected = logs[:, 1] - logs[:, [0, 2]].max(1)
    found = [victim.run(oracle.probe((0, 3))).margin, *victim.run(oracle.alone(space.swaps))]
    assert found == pytest.approx(expected, abs=1e-5)
    assert oracle.spent == 1 + 1 + 6


def test_it_scores_far_fewer_whole_texts_than_pwws(model, table, texts, monkeypatch):
    longer, scored, fooled = [" ".join(texts[at : at + 5]) for at in range(30)], {}, {}
    for search in ("leap", "pwws"):
        scored[search], victim = 0, by_text(model)

        def counted(queries, search=search, answer=victim.answer):
            scored[search] += sum(max(1, len(query.moves)) for query in queries if not query.alone)
            return answer(queries)

        monkeypatch.setattr(victim, "answer", counted)
        found = attack(victim, constraints_of(table, max_changed=0.25), longer, search)
        fooled[search] = sum(one.outcome == "fooled" for one in found)
    assert 4 * scored["leap"] < scored["pwws"]
    assert fooled["leap"] >= 0.9 * fooled["pwws"] > 10


@pytest.mark.parametrize("limit", [1, 2, 3, 8])
def test_it_keeps_within_the_queries(model, table, texts, limit):
    found = attack(victim_for(model), constraints_of(table), texts, "leap", max_queries=limit)
    assert max(one.queries for one in found) == limit
