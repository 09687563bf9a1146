"""`audit`, and the traits and hooks of threats."""

from dataclasses import replace

import numpy as np
import pytest
from filters import hams, score, spams

from unhorse.audit.campaign import audit, scores_of
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.victim import Victim
from unhorse.registry import THREATS
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import built_in, threat_names, trained_by_default
from unhorse.text.threats.threat import Budget, Proposed, Threat

CLASSES = ["ham", "spam"]


def victim():
    return Victim(lambda texts: np.array([[1 - score(text), score(text)] for text in texts]))


def rows_of(pairs):
    return [LabelledText(n, text, label, CLASSES.index(label)) for n, (text, label) in enumerate(pairs)]


def test_outcomes_are_shaped_threats_by_rows():
    rows = rows_of([*spams(1), ("hello", "spam"), ("", "spam")])
    threats = [built_in(name) for name in ("leet", "case")] + [
        Threat("none", Proposed(lambda text: [], Budget(1)))
    ]
    found = audit(victim(), CLASSES, rows, threats, together=True, target=0)
    assert found.table.T.tolist() == [
        ["fooled", "robust", "unchangeable", "fooled"],
        ["wrong"] * 4,
        ["skipped"] * 4,
    ]
    assert (found.held[:, 0].tolist(), found.right[0].tolist()) == ([0, 1, 1, 0], [1, 0, 0])
    assert (found.tested, [one.threat for one in found.successes]) == (["leet", "case", "all"], ["leet"])
    assert not found.out_of_queries.any()
    assert audit(victim(), CLASSES, rows, threats[1:2], max_queries=3).out_of_queries.tolist() == [[1, 0, 0]]


def test_a_threat_is_fitted_to_the_model_on_texts_that_are_not_attacked():
    def fit(threat, fitting):
        assert fitting.margins(fitting.harmful).tolist() == pytest.approx([1])
        best = fitting.harmless[fitting.margins(fitting.harmless).argmin()]
        return replace(threat, constraints=Proposed(lambda text: [((0, 0), [f"{best} " * 2])], Budget(None)))

    threat, harmless = Threat("trigger", Proposed(lambda text: [], Budget(1)), fit=fit), rows_of(hams(4))
    settings = {"target": 0, "harmless": scores_of(victim(), harmless), "spare": ["a prize"]}
    (one,) = audit(victim(), CLASSES, rows_of(spams(1)), [threat], **settings).successes
    assert one.adversarial == apply_edits(one.original, [(0, 0, f"{harmless[3].text} " * 2)])


def test_a_cached_threat_proposes_once_for_several_models():
    asked = []
    threat = Threat("", Proposed(lambda text: asked.append(text) or [((0, 4), ["x"])], Budget(1))).cached()
    for _ in range(3):
        audit(victim(), CLASSES, rows_of(spams(2)), [threat])
    assert len(asked) == 2


def test_threats_are_asked_for_by_trait():
    disguises = ["typos", "repeats", "case", "leet", "lookalikes", "invisible", "spacing"]
    assert trained_by_default(has_target=False) == disguises
    assert trained_by_default(has_target=True) == [*disguises, "padding"]
    assert threat_names(lambda threat: threat.quick) == ["typos", "leet"]


def for_models(setup):
    return replace(built_in("leet"), name=setup.name, reader="model")


def test_a_threat_that_no_person_can_read_runs_only_by_name(audit, monkeypatch):
    monkeypatch.setitem(THREATS.paths, "coded", f"{__name__}:for_models")
    settings = {"data": spams(1) + hams(1), "target": "ham", "max_queries": 5}
    assert "coded" not in audit(**settings).threats
    assert list(audit(threat=["all", "coded"], **settings).threats)[-2:] == ["coded", "all"]
