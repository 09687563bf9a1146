"""The contextual preset: words proposed in context, and kept where entailment holds both ways."""

from types import SimpleNamespace

import numpy as np
import pytest
from words import constraints_of, offered

import unhorse
from unhorse import UnhorseError
from unhorse.models.language.judges import Entailed, changed_passages
from unhorse.settings.audit import AuditSettings
from unhorse.text.synonyms.assembly import constraints_for, synonym_constraints

CPU = "cpu"


def test_only_swaps_that_are_entailed_both_ways_stay(monkeypatch):
    follows = {("dog", "hound"), ("hound", "dog"), ("dog", "animal"), ("poodle", "dog")}

    def probabilities(pairs):
        holds = np.array([(pair.first.split()[1], pair.second.split()[1]) in follows for pair in pairs])
        return np.stack([0.9 - 0.89 * holds, 0.1 + 0.89 * holds], axis=1)

    judge = SimpleNamespace(classes=["neutral", "ENTAILMENT"], probabilities=probabilities)
    monkeypatch.setattr("unhorse.models.language.judges.open_classifier", lambda name, device: judge)
    table = {"dog": ["cat", "animal", "hound", "poodle"], "barks": ["sleeps"]}
    assert offered("the dog barks", Entailed(constraints_of(table), "", CPU)) == {"dog": ["hound"]}


def test_the_judge_reads_the_changed_sentence_around_the_change():
    old = "First. a b c d e f g OLD h i j k l m n! Last."
    assert changed_passages(old, old.replace("OLD", "NEW ONE")) == [
        ("c d e f g OLD h i j k l", "c d e f g NEW ONE h i j k l")
    ]


def test_its_model_is_refused_under_another_preset(compared, reviews):
    with pytest.raises(UnhorseError, match="does nothing without"):
        unhorse.attack(compared[1] / "vanilla", reviews, entailment_model="other")


@pytest.mark.hf
def test_a_model_that_does_not_judge_entailment_is_refused(lines, tmp_path):
    import tiny
    import transformers

    words = len(transformers.AutoTokenizer.from_pretrained(tiny.save_base(tmp_path, "bert", lines)))
    tiny.model("bert", words=words).save_pretrained(tmp_path)
    with pytest.raises(UnhorseError, match="no class named entailment"):
        Entailed(constraints_of(), str(tmp_path), CPU)


@pytest.mark.hf
@pytest.mark.slow
def test_the_real_models_offer_paraphrases_and_no_opposites():
    settings = AuditSettings(preset="contextual")
    try:
        constraints = synonym_constraints(settings, CPU)
    except UnhorseError:
        pytest.skip("the Hugging Face hub cannot be reached")
    told = set(offered("he tells the story of a young prince who meets a dragon .", constraints)["story"])
    assert "tale" in told
    assert not told & {"floor", "storey", "level"}  # WordNet has these too, for another sense.

    review = "the film fails to entertain , and the story is dull ."
    found, unjudged = offered(review, constraints), offered(review, constraints_for(settings))
    assert {"boring", "tedious"} <= set(found["dull"])
    assert not {"interesting", "funny", "good"} & {*found["dull"]}
    assert not {"aims", "tries", "manages"} & {*found.get("fails", ())}
    # These fit the place, so only the judge can tell that they mean something else.
    assert {"audience", "music"} <= set(unjudged["story"]) - set(found["story"])
