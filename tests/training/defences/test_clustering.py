import json

import numpy as np
import pytest
import torch
from prepared import CPU, PreparedData, classifier_training

from unhorse.models.networks import Architecture, Network
from unhorse.models.starts import VECTORS, BuiltInStart
from unhorse.text.batches import Encoded
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.synonyms.transformations import CloseSynonyms, SynonymTable, Typos
from unhorse.text.tokenizer import Tokenizer
from unhorse.training import loop
from unhorse.training.classifier import ClassifierTraining
from unhorse.training.defences import clustering
from unhorse.training.defences.clustering import Certified, Triplet
from unhorse.training.defences.defence import DefenceSetup, TrainingBatch
from unhorse.training.defences.synonyms import synonym_matrix, synonym_table, widen_vocabulary

WORDS = Tokenizer.of(["good", "fine", "film"])


def setup_for(table, rows):
    constraints = WordConstraints([SynonymTable(table)], False, 1, None, frozenset())
    return DefenceSetup(
        ["good"], rows, constraints, synonym_matrix(WORDS, table), lambda network: None, None, []
    )


def table_of(source, strict=False):
    return synonym_table(WordConstraints([source], strict, 1, None, frozenset()), WORDS.words, [])[0]


def test_the_table_has_what_the_attack_may_use():
    given = SynonymTable({"Good": ["fine", "bad", "not bad", "good"], "the": ["a"]})
    assert table_of(given) == {"good": ["fine", "bad"]}
    assert "bad" not in table_of(given, strict=True).get("good", [])
    assert "movie" in table_of(CloseSynonyms(), strict=True)["film"]
    assert "flim" in table_of(Typos())["film"]


def test_linked_words_join_the_vocabulary_beside_their_links():
    table = {"good": ["nice"], "fine": ["nice"], "swell": ["nice"], "far": ["away"]}
    vectors = np.arange(10, dtype=np.float32).reshape(5, 2)
    tokenizer, wider = widen_vocabulary(WORDS.words, vectors, table, 100)
    assert tokenizer.words[5:] == ["nice", "swell"]
    assert wider[5:].tolist() == [[5, 6], [5, 6]]
    narrow, _ = widen_vocabulary(WORDS.words, vectors, table, 5)
    assert synonym_matrix(narrow, table)[[2]].indices.tolist() == [1, 2]


@pytest.mark.parametrize(("kind", "expected"), [(Triplet, 2 / 3 * 5), (Certified, 2 / 3 * 7 / 2**0.5)])
def test_the_pull_is_the_papers_formula(kind, expected, monkeypatch):
    monkeypatch.setattr(clustering, "_UNREAD_WORDS", 0)
    monkeypatch.setattr(clustering, "_APART", 0)
    monkeypatch.setattr(clustering, "_unreported", lambda loss: loss)
    network = Network(Architecture("cnn", 5, 2, 2, 2))
    network.embedding.weight.data[2:] = torch.tensor([[0.0, 0], [3, -4], [1, 1]])
    defence = kind(setup_for({"good": ["fine"]}, Encoded([np.array([2])], np.array([0]))))
    loss = defence.penalty(
        TrainingBatch(
            network, torch.tensor([[2, 2, 4, 0]]), torch.tensor([0]), 0, 3, np.random.default_rng(0)
        )
    )
    assert loss.item() == pytest.approx(3 * expected)
    loss.backward()
    assert network.embedding.weight.grad.isfinite().all()


@pytest.mark.parametrize(("rows", "rate"), [(1000, 0.0007), (10, 0.003)])
def test_a_word_that_nothing_pulls_learns_at_the_undefended_rate(rows, rate, reviews):
    """Adam's first step is as long as its rate, and without a defence that is 0.7 / √tokens."""
    random = np.random.default_rng(0)
    texts = Encoded(list(random.integers(2, 5, (rows, 1000), np.int32)), random.integers(2, size=rows))
    vectors = torch.from_numpy(random.normal(size=(5, 4))).float()
    start = BuiltInStart(WORDS, Network, Architecture("cnn", 5, 2, 4, 4), {VECTORS: vectors})
    settings = classifier_training(reviews, model="cnn", defence="triplet", weight_decay=0).settings
    training = ClassifierTraining(
        texts, texts, [], start, settings, [Triplet(setup_for({"good": ["fine"]}, texts))]
    )
    state = loop.start(training, 0, CPU)
    loop.take_step(state.optimizer, None, next(training.steps(state.network, 0, random, {})[1]))
    moved = np.abs(state.network.embedding.weight.detach().numpy() - vectors.numpy()).max(1)
    assert moved[2:] == pytest.approx([0.003, 0.003, rate], rel=0.01)


def test_a_form_that_is_read_as_one_token_is_used_however_it_is_written():
    assert table_of(SynonymTable({"café": ["ｂａｒ", "pub\u200b"], "cafe\u0301": ["inn"]})) == {
        "café": ["bar", "pub", "inn"]
    }


@pytest.mark.parametrize(
    ("defence", "noted"),
    [("triplet", True), ("certified", True), ("augment", False), ("augment+triplet", False)],
)
def test_substitutes_that_no_defence_trains_on_are_counted(defence, noted, reviews, tmp_path):
    table = {"fine": ["f.i.n.e", "okay", "f i n e"], "so-so": ["plain"]}
    (path := tmp_path / "table.json").write_text(json.dumps(table))
    task = PreparedData(reviews, model="cnn", defence=defence, substitutes=[str(path)], attack_preset="paper")
    assert [note.code for note in task.prepared.notes] == (["untrained_substitutes"] if noted else [])
    assert all(": 3, such as 'f.i.n.e' for 'fine'." in note for note in task.prepared.notes)
