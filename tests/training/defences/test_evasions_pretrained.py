"""With the evasions defence, a Hugging Face model carries the folding in its own tokenizer."""

import json

import pytest
import tiny
import torch
import transformers

import unhorse

pytestmark = pytest.mark.hf
PLAIN, DISGUISED = "a superb and witty film", "a sup3rb \u0430nd w i t t y fi\u200blm"


@pytest.fixture(scope="module", params=["bert", pytest.param("gpt2", marks=pytest.mark.slow)])
def base(request, make_reviews, tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    tiny.save_base(folder, request.param, [text for text, _ in make_reviews(60)])
    return folder


def hardened(base, rows, folder):
    settings = {"defence": "evasions", "target": "so-so", "objective": "none", "epochs": 2}
    unhorse.train(rows, folder, model=base, progress=False, device="cpu", **settings)
    return transformers.AutoTokenizer.from_pretrained(folder)


def test_plain_transformers_applies_the_folding(base, make_reviews, tmp_path):
    before = transformers.AutoTokenizer.from_pretrained(base)
    after = hardened(base, make_reviews(60), tmp_path)
    assert after(DISGUISED) == before(PLAIN) != before(DISGUISED)
    assert after("The Story", "of MUSIC") == before("The Story", "of MUSIC")
    config = json.loads((tmp_path / "tokenizer_config.json").read_text())
    assert config["tokenizer_class"] == "PreTrainedTokenizerFast"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path)
    with torch.no_grad():
        theirs = model(**after([DISGUISED], return_tensors="pt")).logits.softmax(1).numpy()
    assert unhorse.load(tmp_path, device="cpu").probabilities([PLAIN]) == pytest.approx(theirs, abs=1e-5)


@pytest.mark.slow
def test_hardening_again_adds_no_second_folding(base, make_reviews, tmp_path):
    once = hardened(base, make_reviews(60), tmp_path / "once")
    twice = hardened(tmp_path / "once", make_reviews(60), tmp_path / "twice")
    assert str(twice.backend_tokenizer.normalizer) == str(once.backend_tokenizer.normalizer)
    assert twice(DISGUISED) == twice(PLAIN)
