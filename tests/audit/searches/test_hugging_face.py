"""Hugging Face pipelines, and classifiers with sigmoids, against transformers' own scores."""

import copy

import numpy as np
import pytest
import tiny
import torch
import transformers
from opened import opened

import unhorse
from unhorse import UnhorseError
from unhorse.models.hugging_face.network import PretrainedNetwork
from unhorse.models.networks import embedding_gradient

pytestmark = pytest.mark.hf

TEXTS = ["win cash now", "see you", "a great prize for every single winner today", "lunch at noon"]
DATA = list(zip(TEXTS, ["spam", "ham"] * 2, strict=True))
MULTI_LABEL = {"problem_type": "multi_label_classification"}
HEADS = {
    "multi-label": {"id2label": dict(enumerate(["scam", "ham", "spam"])), **MULTI_LABEL},
    "one logit": {"num_labels": 1},
    "softmax": {"id2label": dict(enumerate(["scam", "ham", "spam"]))},
    "regression": {"num_labels": 1, "problem_type": "regression"},
}


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    base = tiny.save_base(tmp_path_factory.mktemp("base"), "bert", TEXTS)
    tokenizer, folders = transformers.AutoTokenizer.from_pretrained(base), {}
    for name, head in HEADS.items():
        folders[name] = str(tmp_path_factory.mktemp("head"))
        tiny.model("bert", words=len(tokenizer), **head).save_pretrained(folders[name])
        tokenizer.save_pretrained(folders[name])
    return folders


def pipeline(folder):
    return transformers.pipeline("text-classification", folder, device="cpu")


def own_scores(folder, texts, columns):
    rows = [{one["label"]: one["score"] for one in row} for row in pipeline(folder)(texts, top_k=None)]
    return np.array([[row[column] for column in columns] for row in rows])


@pytest.mark.parametrize("given_as", [str, pipeline])
@pytest.mark.parametrize(
    ("head", "mapping", "columns"),
    [
        ("multi-label", {}, ["scam", "spam"]),
        ("multi-label", {"spam": "0"}, ["scam"]),
        ("one logit", {}, ["LABEL_0"]),
    ],
)
def test_the_score_is_the_largest_sigmoid(folders, given_as, head, mapping, columns):
    given = given_as(folders[head])
    found = opened(given, DATA, "ham", **mapping)
    assert found.matched.scorer.classes == ["ham", "spam"]
    expected = own_scores(folders[head], TEXTS, columns).max(1)
    assert found.victim.probabilities(TEXTS)[:, 1] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("given_as", [str, pipeline])
@pytest.mark.parametrize("head", ["multi-label", "softmax"])
def test_without_a_target_every_class_has_its_share(folders, given_as, head):
    given = given_as(folders[head])
    found = opened(given, DATA)
    expected = own_scores(folders[head], TEXTS, found.matched.scorer.classes)
    assert found.victim.probabilities(TEXTS) == pytest.approx(expected / expected.sum(1)[:, None], abs=1e-5)


@pytest.mark.parametrize("given_as", [str, pipeline])
def test_one_logit_named_label_0_is_the_chance_of_1(folders, given_as):
    given = given_as(folders["one logit"])
    found = opened(given, zip(TEXTS, "0101", strict=True))
    expected = own_scores(folders["one logit"], TEXTS, ["LABEL_0"])[:, 0]
    assert found.victim.probabilities(TEXTS)[:, found.matched.numbers["1"]] == pytest.approx(
        expected, abs=1e-5
    )


def test_sigmoids_are_attacked_by_their_gradient_and_their_errors_are_not_skipped(folders, monkeypatch):
    folder, columns = folders["multi-label"], ["scam", "ham", "spam"]
    best = own_scores(folder, TEXTS, columns).argmax(1)
    rows = [(text, columns[column]) for text, column in zip(TEXTS, best, strict=True)]
    settings = {"substitutes": "typos", "preset": "paper", "max_changed": 1, "progress": False}
    result = unhorse.attack(folder, rows, attack="hotflip", **settings)
    after = own_scores(folder, [one.adversarial for one in result.examples], columns).argmax(1)
    assert result.clean_accuracy == 1
    assert len(after) > 0
    assert [columns[column] for column in after] == [one.after.label for one in result.examples]
    monkeypatch.setattr(PretrainedNetwork, "forward", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        unhorse.attack(folder, rows, **settings)


def test_a_regression_needs_numbers_for_labels(folders):
    with pytest.raises(UnhorseError, match="needs a plain number"):
        unhorse.attack(folders["regression"], [("a prize", "spam"), ("hello", "ham")], progress=False)


def test_a_model_that_changes_its_embeddings_in_place_has_a_gradient():
    """DeBERTa does so in transformers 4.47."""

    class Doubled(torch.nn.Module):
        def __init__(self, table):
            super().__init__()
            self.table = table

        def forward(self, ids):
            return self.table(ids).mul_(2)

    network, ids = PretrainedNetwork(tiny.model("bert")).eval(), torch.tensor([[4, 6, 7, 3]])
    table, plain = network.embedding, copy.deepcopy(network)
    plain.embedding.weight.detach().mul_(2)
    network.model.bert.embeddings.word_embeddings = Doubled(table)
    network.model.get_input_embeddings = lambda: table
    embeddings, gradient = embedding_gradient(network, ids, torch.exp)
    assert torch.equal(embeddings, table(ids - 1))
    torch.testing.assert_close(gradient, 2 * embedding_gradient(plain, ids, torch.exp)[1], rtol=1e-4, atol=0)
