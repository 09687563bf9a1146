"""The rough copy of a transformer, against transformers' own logits, and searches that it misleads."""

import pickle
import sys

import cloudpickle
import numpy as np
import pytest
import tiny
import torch
from filters import by_words, spams

import unhorse
from unhorse.audit.campaign import audit
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.victim import Victim
from unhorse.models.hugging_face import screen
from unhorse.models.hugging_face.network import PretrainedNetwork
from unhorse.text.threats.catalogue import built_in

pytestmark = pytest.mark.hf
pytest.importorskip("onnxruntime", reason="install the export extra")

TEXTS = [np.array([4, *range(6, 6 + size), tiny.END + 1], np.int32) for size in (9, 1, 2, 3, 5, 9, 8, 20)]
ROWS = [LabelledText(number, text, label, 1) for number, (text, label) in enumerate(spams(6))]


@pytest.fixture(autouse=True)
def _every_layer_is_large(monkeypatch):
    monkeypatch.setattr(screen, "_SMALLEST_MATRIX", 200)


def network_of(name):
    return PretrainedNetwork(tiny.model(name, initializer_range=0.2)).eval()


@pytest.mark.parametrize("name", [name for name in tiny.CONFIGS if name != "gpt2"])
def test_the_screen_is_close_to_the_model_whatever_the_batch(name):
    network = network_of(name)
    rough = network.screen(TEXTS[:2], 40)
    with torch.no_grad():
        exact = torch.cat([network.model(torch.tensor(ids[None] - 1).long()).logits for ids in TEXTS])
    together = rough(TEXTS)
    assert 0 < (together - exact).abs().mean() < 0.05 * exact.abs().mean()
    assert torch.allclose(together, torch.cat([rough([ids]) for ids in TEXTS]), atol=1e-5)


def test_there_is_no_screen_that_is_far_off_or_without_onnxruntime(monkeypatch):
    network = network_of("bert")
    with monkeypatch.context() as patched:
        patched.setitem(sys.modules, "onnxruntime", None)
        assert network.screen(TEXTS, 40) is None
    network.output.weight.detach().mul_(1000)
    assert network.screen(TEXTS, 40) is None


def test_a_screened_victim_can_be_sent_to_a_worker_and_finds_the_same_there(tmp_path):
    import transformers

    base = tiny.save_base(tmp_path / "base", "bert", [row.text for row in ROWS])
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tiny.model("bert", words=len(tokenizer), num_labels=2).save_pretrained(tmp_path / "head")
    tokenizer.save_pretrained(tmp_path / "head")
    model = unhorse.load(tmp_path / "head")
    labels = model.probabilities([row.text for row in ROWS]).argmax(1).tolist()
    rows = [LabelledText(row.number, row.text, "", label) for row, label in zip(ROWS, labels, strict=True)]
    victim, threats = model.victim(), [built_in("typos"), built_in("leet")]
    here = audit(victim, model.classes, rows, threats)
    assert victim.can_screen()
    assert here.successes
    for one in here.successes:
        assert model.probabilities([one.adversarial]).argmax() != labels[one.row]
    there = audit(pickle.loads(cloudpickle.dumps(victim)), model.classes, rows, threats)
    found = [[(one.adversarial, one.queries) for one in each.successes] for each in (here, there)]
    assert found[0] == found[1]


@pytest.mark.parametrize("error", [0.4, -0.4, -30])
def test_a_misleading_screen_changes_no_outcome(error):
    """With every cue disguised, the filter gives 0.269, which lies just between the two thresholds."""

    def probabilities(texts):
        return np.array([[one["ham"], one["spam"]] for one in by_words(texts)])

    def score_edits(queries):
        errors = [[0, error * query.rough] for query in queries for _ in query.moves]
        return exact.score_texts(queries) + np.array(errors)

    exact = Victim(probabilities, is_foreign=False)
    misled = Victim(probabilities, score_edits=score_edits, can_screen=lambda: True, is_foreign=False)
    for threshold, fooled in ((0.28, 6), (0.26, 0)):
        outcomes = audit(misled, ["ham", "spam"], ROWS, [built_in("leet")], target=0, threshold=threshold)
        assert len(outcomes.successes) == fooled
