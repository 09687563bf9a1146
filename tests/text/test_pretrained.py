"""Proposals and limits from Hugging Face models."""

from copy import deepcopy

import pytest
import tiny
import torch
import transformers
from words import constraints_of, offered

from unhorse import UnhorseError
from unhorse.models.language.judges import fluency_limit, similarity_limit
from unhorse.models.language.masked import MaskedModel

pytestmark = pytest.mark.hf
CPU = "cpu"
TEXT, OTHER = "a superb film with a witty plot", "a dull film with a witty plot"


@pytest.fixture
def saved(make_reviews, tmp_path):
    def save(name, kind):
        tiny.save_base(tmp_path, name, [text for text, _ in make_reviews(100)])
        tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path, mask_token="<unk>")
        # Early releases map the weights from the very file that is about to be overwritten.
        model = deepcopy(getattr(transformers, kind).from_pretrained(tmp_path)).eval()
        tokenizer.save_pretrained(tmp_path)
        model.save_pretrained(tmp_path)
        return str(tmp_path), lambda text: tokenizer(text, return_tensors="pt").input_ids, model, tokenizer

    return save


def test_a_masked_model_proposes_its_likeliest_whole_words(saved):
    folder, ids_of, model, tokenizer = saved("bert", "AutoModelForMaskedLM")
    ranked = model(ids_of(TEXT.replace("superb", "<unk>"))).logits[0, 2].argsort(descending=True)
    words = [
        word
        for word in tokenizer.convert_ids_to_tokens(ranked)
        if word.isalpha() and (len(word) > 1 or word in "ai")
    ]
    assert dict(MaskedModel(folder, CPU).propose(TEXT, [(2, 8), (9, 13)]))[2, 8] == words[:10]


def test_similarity_is_the_cosine_of_mean_states(saved):
    folder, ids_of, model, _ = saved("bert", "AutoModel")
    cosine = torch.cosine_similarity(*(model(ids_of(text))[0].mean(1) for text in (TEXT, OTHER))).item()
    constraint = similarity_limit(folder, 0.9, CPU)
    assert constraint(TEXT, [TEXT, OTHER]) == pytest.approx([0.1, cosine - 0.9], abs=1e-5)
    long = f"{TEXT} " * 20
    assert constraint(long + TEXT, [long + OTHER])[0] < constraint(long, [long])[0] - 1e-5
    with pytest.raises(UnhorseError, match="no masked language model"):
        MaskedModel(folder, CPU)


def test_fluency_is_the_ratio_of_perplexities(saved):
    folder, ids_of, model, _ = saved("gpt2", "AutoModelForCausalLM")
    before, after = (model(ids, labels=ids).loss.item() for ids in map(ids_of, ("<s>" + TEXT, "<s>" + OTHER)))
    (slack,) = fluency_limit(folder, 2, CPU)(TEXT, [OTHER])
    assert 2 - slack == pytest.approx(torch.tensor(after - before).exp().item(), rel=1e-4)


def test_a_masked_model_leaves_contractions_under_any_preset(saved):
    masked = MaskedModel(saved("bert", "AutoModelForMaskedLM")[0], CPU)
    text = "it 's superb , they ' re witty , it isn't dull and wo n't don 't"
    assert list(offered(text, constraints_of(masked))) == ["superb", "witty", "dull"]
