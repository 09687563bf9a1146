"""Exports of Hugging Face classifiers."""

from dataclasses import replace

import pytest
import tiny
import tokenizers
import transformers
from serving import BATCHES, PAIRS, assert_serves, serve

import unhorse

pytestmark = pytest.mark.hf
QUICK = ("bert", "gpt2")


def saved(folder, name, lines, tokenizer=None):
    """Save a classifier whose random weights are large, so that every token moves its answer."""
    tiny.save_base(folder, name if name in QUICK else "roberta", lines)
    tokenizer = tokenizer or transformers.AutoTokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    tiny.model(name, words=len(tokenizer)).save_pretrained(folder)
    return folder


@pytest.mark.parametrize(
    "name", [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in tiny.CONFIGS]
)
def test_each_family_is_served_quietly(name, lines, tmp_path, capfd):
    model = unhorse.load(saved(tmp_path / "model", name, lines))
    model = replace(model, max_length=min(model.max_length, 100))
    capfd.readouterr()
    result = unhorse.export(model, tmp_path / "out")
    assert result.inputs == ["input_ids", "attention_mask"]
    assert result.pairs == (name != "gpt2")
    assert result.note_codes == ([] if result.pairs else ["single_texts_only"])
    assert_serves(tmp_path / "out", model, BATCHES + PAIRS * result.pairs)
    export = unhorse.load(tmp_path / "out")
    for batch in BATCHES + PAIRS * result.pairs:
        assert export.probabilities(batch) == pytest.approx(model.probabilities(batch), abs=1e-5)
    assert capfd.readouterr() == ("", "")


def test_pairs_are_refused_where_the_tokenizer_has_no_separator(lines, tmp_path):
    model = replace(unhorse.load(saved(tmp_path / "model", "gpt2", lines)), text_columns=["first", "second"])
    with pytest.raises(unhorse.UnhorseError, match="on pairs of"):
        unhorse.export(model, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("kind", ["Unigram", "WordLevel"])
def test_special_tokens_in_a_text_stay_text_and_added_words_keep_their_ids(kind, lines, tmp_path):
    pieces = ["<unk>", "<pad>", "</s>", "<s>", "a", "film", "fine", "dull"]
    backend = tokenizers.Tokenizer(
        tokenizers.models.Unigram([(piece, -1.0) for piece in pieces], 0)
        if kind == "Unigram"
        else tokenizers.models.WordLevel({piece: at for at, piece in enumerate(pieces)}, "<unk>")
    )
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.post_processor = tokenizers.processors.BertProcessing(("</s>", 2), ("<s>", 3))
    names = {"unk_token": "<unk>", "pad_token": "<pad>", "eos_token": "</s>", "bos_token": "<s>"}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **names, mask_token="[MASK]")
    tokenizer.add_tokens(["witty"])
    model = unhorse.load(saved(tmp_path / "model", "bert", lines, tokenizer))
    assert unhorse.export(model, tmp_path / "out").pairs
    texts = ["a </s> film", "a <unk> film", "a witty [MASK] film <pad>"]
    assert_serves(tmp_path / "out", model, [texts, [("a </s> fine", "dull")]])
    spelt, unknown, _ = serve(tmp_path / "out", texts)
    assert spelt == pytest.approx(unknown)


@pytest.mark.slow
def test_a_real_classifier_is_served(tmp_path):
    try:
        model = unhorse.load("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    except unhorse.UnhorseError:
        pytest.skip("the Hugging Face hub cannot be reached")
    result = unhorse.export(model, tmp_path)
    assert_serves(tmp_path, model)
    labels = [result.classes[row.argmax()] for row in serve(tmp_path, ["A superb film.", "Dull and lazy."])]
    assert labels == ["POSITIVE", "NEGATIVE"]
