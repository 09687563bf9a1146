"""The user's own function: its noise, and its imports."""

import json
import random
import sys

import pytest
from opened import opened

import unhorse
from unhorse import UnhorseError
from unhorse.audit.searches.runner import Attacker

ROWS = [(f"a fine film with a {'good' if n % 2 else 'long'} story {n}", "pos") for n in range(40)]
TABLE = {
    "good": ["decent"],
    "fine": ["nice", "fair"],
    "film": ["movie", "picture"],
    "story": ["plot", "tale"],
}


def noisy(noise):
    """Without its noise, only the word decent fools it."""

    def model(texts):
        positive = [noise(0.3 if "decent" in text else 0.53) for text in texts]
        return [{"neg": 1 - share, "pos": share} for share in positive]

    return model


def gaussian():
    draw = random.Random(0)
    return noisy(lambda share: share + draw.gauss(0, 0.05))


def late_flips():
    """Its first answers show no noise, and one in ten of the others is turned round."""
    draw, calls = random.Random(0), iter(range(10**9))
    return noisy(
        lambda share: 1 - share if next(calls) > 100 and draw.random() < 0.1 and share > 0.5 else share
    )


@pytest.fixture
def audit(tmp_path):
    (table := tmp_path / "table.json").write_text(json.dumps(TABLE))
    settings = {"substitutes": table, "preset": "paper", "max_changed": 0.5, "progress": False}
    return lambda model: unhorse.attack(model, ROWS, tmp_path / "audit", **settings)


@pytest.mark.parametrize("build", [gaussian, late_flips])
def test_noise_is_no_example_and_hides_no_true_one(audit, build):
    result = audit(build())
    assert all("decent" in one.adversarial for one in result.examples)
    assert len(result.examples) >= 20 - result.counts.wrong >= 18


def test_only_noise_is_noted():
    shaky, steady = (opened(model, ROWS).notes for model in (gaussian(), noisy(float)))
    assert (len(shaky), steady) == (1, [])
    assert "different probabilities" in shaky[0]


def test_a_run_on_a_noisy_function_resumes_and_another_function_is_refused(audit, interrupt):
    model, calls = gaussian(), interrupt(Attacker, "attempts", at=3)
    with pytest.raises(KeyboardInterrupt):
        audit(model)
    assert audit(model) == audit(model)
    parts = [part for _, _, part, *_ in calls]
    assert [one for one in parts if parts.count(one) > 1] == [parts[2]] * 2
    with pytest.raises(UnhorseError, match="hash of the model"):
        audit(lambda texts: model(texts))


@pytest.mark.parametrize("reference", ["{folder}/served.py:predict", "served:predict"])
def test_a_named_function_imports_its_neighbours_and_leaves_the_path(audit, reference, tmp_path, monkeypatch):
    (tmp_path / "served.py").write_text(
        "def predict(texts):\n    from served_lazily import ROW\n    return [ROW] * len(texts)\n"
    )
    (tmp_path / "served_lazily.py").write_text("ROW = {'neg': 0.1, 'pos': 0.9}\n")
    monkeypatch.chdir(tmp_path)
    before = list(sys.path)
    try:
        assert audit(reference.format(folder=tmp_path)).clean_accuracy == 1
        with pytest.raises(UnhorseError, match="Cannot import"):
            audit(reference.format(folder=tmp_path) + "s")
        assert sys.path == before
    finally:
        for name in ("served", "served_lazily"):
            sys.modules.pop(name, None)
