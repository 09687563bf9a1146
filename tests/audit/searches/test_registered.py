"""A new search or transformation needs only its own code and a line in the registry."""

import numpy as np
import pytest

from unhorse import UnhorseError
from unhorse.audit.searches.queries import needs_gradient
from unhorse.registry import SEARCHES, TRANSFORMATIONS
from unhorse.settings.audit import AuditSettings
from unhorse.text.synonyms.assembly import constraints_for
from unhorse.text.synonyms.transformations import Transformation
from unhorse.training.defences.synonyms import synonym_table


class Leet(Transformation):
    def propose(self, text, words):
        return [(span, [text[slice(*span)].replace("e", "3")]) for span in words]


def best_single(oracle):
    margins = yield from oracle.margins((), oracle.space.swaps)
    return (int(margins.argmin()),) if margins.min() < 0 else None


@needs_gradient
def steepest(oracle):
    return (int((yield from oracle.gradient(())).argmin()),)


def spam_filter(texts):
    return np.array([[0.1, 0.9] if "free" in text else [0.8, 0.2] for text in texts])


@pytest.fixture
def attack(audit, monkeypatch):
    monkeypatch.setitem(TRANSFORMATIONS.paths, "leet", f"{__name__}:Leet")
    for search in ("best_single", "steepest"):
        monkeypatch.setitem(SEARCHES.paths, search, f"{__name__}:{search}")
    rows = [("get a free phone", "spam"), ("hi", "ham")]
    return lambda search, substitutes="leet": audit(
        spam_filter, rows, attack=search, substitutes=substitutes, preset="paper"
    )


def test_a_registered_search_runs_on_a_registered_transformation(attack):
    (one,) = attack("best_single").examples
    assert (one.adversarial, one.queries) == ("get a fr33 phone", 1 + 3)


def test_a_search_declares_that_it_needs_a_gradient(attack):
    with pytest.raises(UnhorseError, match="`attack='steepest'` needs a gradient") as refusal:
        attack("steepest")
    assert refusal.value.with_flags().endswith("Use --attack auto.")


@pytest.mark.usefixtures("attack")
def test_a_registered_transformation_gives_a_defence_its_synonym_table():
    constraints = constraints_for(AuditSettings(substitutes=["leet"], preset="paper"))
    assert synonym_table(constraints, ["free", "the", "win"], []) == ({"free": ["fr33"]}, [])


def test_an_unknown_name_is_told_the_registered_ones(attack):
    with pytest.raises(UnhorseError, match="`substitutes` to wordnet, typos, mlm, leet or a JSON file"):
        attack("auto", "leat")
