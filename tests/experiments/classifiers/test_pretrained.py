"""The commands on Hugging Face models."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tiny
import tokenizers
import torch
import transformers

import unhorse
from unhorse import UnhorseError
from unhorse.models.hugging_face.hub import length_limit, open_tokenizer
from unhorse.report.progress import Progress
from unhorse.text.subwords import Subwords
from unhorse.text.texts import Pair

pytestmark = pytest.mark.hf
QUICK = {"learning_rate": 0.01, "epochs": 4, "device": "cpu", "progress": False}
TEXTS = [
    "A superb, witty film.",
    "dull and lazy, with a boring plot and </s> a clumsy ending",
    "Storyfilm",
    "",
]


@pytest.fixture(scope="module")
def bases(make_reviews, tmp_path_factory):
    texts = [text for text, _ in make_reviews(300)]
    return {
        name: tiny.save_base(tmp_path_factory.mktemp(name), name, texts)
        for name in ("bert", "roberta", "gpt2", "bart")
    }


@pytest.fixture(
    scope="module",
    params=["bert", "gpt2", *(pytest.param(name, marks=pytest.mark.slow) for name in ("roberta", "bart"))],
)
def tuned(request, bases, reviews, tmp_path_factory):
    out = tmp_path_factory.mktemp("tuned")
    return unhorse.train(reviews, out, model=bases[request.param], **QUICK), out


@pytest.mark.slow
def test_an_attack_changes_whole_words_and_fools_plain_transformers(tuned, make_reviews, tmp_path):
    result = unhorse.attack(tuned[1], make_reviews(9, seed=5), tmp_path, substitutes="typos", progress=False)
    assert result.examples
    for one in result.examples:
        assert len(one.adversarial.split()) == len(one.original.split())
        probabilities = plainly(tuned[1], one.adversarial)
        assert max(probabilities, key=probabilities.get) == one.after.label != one.label


def plainly(folder, *texts):
    """One text's probabilities, from transformers alone."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    scores = model(**tokenizer(*texts, truncation=True, return_tensors="pt")).logits.softmax(1)[0]
    return {model.config.id2label[index]: score for index, score in enumerate(scores.tolist())}


def test_it_learns_and_its_folder_loads_with_plain_transformers(tuned):
    result, folder = tuned
    assert result.test_accuracy > 0.6
    model, texts = unhorse.load(folder), [*TEXTS[:3], "a witty film " * 100]
    for text, row in zip(texts, model.probabilities(texts + TEXTS[3:]), strict=False):
        assert dict(zip(model.classes, row, strict=True)) == pytest.approx(plainly(folder, text), abs=1e-5)
    assert model.probabilities([""]).sum() == pytest.approx(1)


@pytest.mark.parametrize("name", ["bert", "roberta", "gpt2"])
def test_a_tokenizer_without_a_limit_gets_that_of_the_model(bases, name):
    tokenizer, model = open_tokenizer(bases[name]), tiny.model(name)
    assert tokenizer.backend.model_max_length > 10**9
    limit = length_limit(model.config, tokenizer)
    assert model(torch.full((1, limit), 5)).logits.isfinite().all()
    assert 38 <= limit <= 40


def test_views_show_whole_words_and_real_predictions(tuned):
    text, folder = "Superbwitty film, with a lovely plotmusic.", tuned[1]
    assert len(unhorse.load(folder).encode([text])[0]) > 9
    result = unhorse.explain(folder, text, strength=30)  # The special tokens take most of it.
    table, decoded = result.views.word_table, result.views.nearest_words.text
    assert [push.word for push in table] == [
        "Superbwitty",
        "film",
        ",",
        "with",
        "a",
        "lovely",
        "plotmusic",
        ".",
    ]
    proposed = [push.towards for push in table] + [pair.target for pair in result.views.word_differences]
    assert all(word.isalnum() for word in proposed)
    assert decoded != text
    for prediction, read in ((result.original, text), (result.decoded, decoded)):
        assert prediction.probability == pytest.approx(plainly(folder, read)[prediction.label], abs=1e-5)
    unmoved = unhorse.explain(folder, text, strength=0)
    assert unmoved.perturbed.model_dump() == pytest.approx(unmoved.original.model_dump(), abs=1e-6)
    moved = unhorse.explain(folder, text, strength=0.02).perturbed
    assert moved.probability < result.original.probability or moved.label != result.label


def test_saving_again_overwrites_nothing_and_a_newer_format_is_refused(tuned, tmp_path):
    model = unhorse.load(tuned[1])
    model.save(tmp_path)
    assert np.array_equal(unhorse.load(tmp_path).probabilities(TEXTS), model.probabilities(TEXTS))
    with pytest.raises(UnhorseError, match="exists already"):
        model.save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"unhorse": {"format": 2}}))
    with pytest.raises(UnhorseError, match="newer release"):
        unhorse.load(tmp_path)


def test_loading_runs_no_code_from_the_folder(tuned, tmp_path, monkeypatch):
    class Marking:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    folder = shutil.copytree(tuned[1], tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "model.safetensors").unlink()
    torch.save({"weight": Marking()}, folder / "pytorch_model.bin")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()")
    for change in ({}, {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}):
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(UnhorseError, match="Cannot use"):
            unhorse.load(folder)
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_compare_fine_tunes_three_arms(bases, make_reviews, tmp_path):
    rows = make_reviews(150)
    result = unhorse.compare(
        rows, tmp_path, model=bases["bert"], objective="iadvt", seeds=2, max_length=10, **QUICK
    )
    assert result.data.truncated == sum(len(text.split()) + 3 > 10 for text, _ in rows)
    assert result.arms["vanilla"].runs[0].epochs != result.arms["adversarial"].runs[0].epochs
    assert all(
        plainly(tmp_path / arm, "fine").keys() == {"good", "bad", "so-so"} for arm in ("vanilla", "noise")
    )
    assert result.examples
    assert f"transformers {transformers.__version__}" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_an_interrupted_run_resumes_to_the_same_model(bases, reviews, tmp_path, monkeypatch):
    options = QUICK | {"model": bases["bart"], "epochs": 2}
    expected = unhorse.train(reviews, tmp_path / "whole", **options)

    def interrupt(self, name, epochs):
        if epochs > 1.5:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Progress, "advance", interrupt)
        with pytest.raises(KeyboardInterrupt):
            unhorse.train(reviews, tmp_path / "broken", **options)
    assert unhorse.train(reviews, tmp_path / "broken", **options).epochs == expected.epochs


def test_sentence_pairs_reach_the_model_as_two_segments(bases, make_reviews, tmp_path):
    rows = [{"a": "The film.", "b": text, "label": label} for text, label in make_reviews(150)]
    unhorse.train(rows, tmp_path, model=bases["bert"], text_column=["a", "b"], **QUICK)
    pair = ("The storyplot.", "A witty film")
    (found,) = unhorse.predict(tmp_path, text=[pair]).predictions
    assert found.probability == pytest.approx(plainly(tmp_path, *pair)[found.label], abs=1e-5)
    words = [push.word for push in unhorse.explain(tmp_path, pair).views.word_table]
    assert words == ["The", "storyplot", ".", "A", "witty", "film"]


def test_a_tokenizer_that_would_glue_a_pair_together_gets_a_line_break(bases):
    tokenizer, pair = open_tokenizer(bases["gpt2"]), Pair("the story", "film was")
    assert tokenizer.backend.decode(tokenizer.encode([pair], 30)[0] - 1) == "the story\nfilm was"
    assert [pair[word.start : word.end] for word in tokenizer.locate(pair, 30)] == [
        "the",
        "story",
        "film",
        "was",
    ]


def test_a_special_token_in_the_text_is_none_even_to_sentencepiece():
    backend = tokenizers.Tokenizer(
        tokenizers.models.Unigram([("<unk>", 0), ("</s>", 0), ("a", -1)], unk_id=0)
    )
    backend.post_processor = tokenizers.processors.TemplateProcessing("$A </s>", None, [("</s>", 1)])
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, unk_token="<unk>", eos_token="</s>", split_special_tokens=True
    )
    assert (Subwords(wrapped).encode(["a</s>a"], 9)[0] - 1).tolist() == [2, 0, 2, 1]


def test_awp_starts_late_and_grows_to_the_end(bases, make_reviews, tmp_path):
    options = QUICK | {"model": bases["bert"], "objective": "fgm+awp", "epochs": 3}
    result = unhorse.train(make_reviews(60), tmp_path, **options)
    assert [one.perturbation_size for one in result.epochs] == [
        None,
        pytest.approx(0.01),
        pytest.approx(0.02),
    ]
    assert result.best_epoch > 1


@pytest.mark.slow
def test_awp_at_its_defaults_does_not_stall_a_small_bert(shared_data, tmp_path):
    from benchmarks.training.gains import rows_in

    name, rows = "google/bert_uncased_L-2_H-128_A-2", rows_in(shared_data, "offensive/train")
    try:
        transformers.AutoConfig.from_pretrained(name)
    except OSError:
        pytest.skip("the Hugging Face hub cannot be reached")
    options = {"model": name, "objective": "fgm+awp", "device": "cpu", "progress": False}
    result = unhorse.train(rows[:2000], tmp_path, test=rows[2000:3500], **options)
    assert result.test_accuracy > 0.72  # The majority class has 66%.


def test_a_built_in_model_starts_from_a_models_table(bases, reviews, quick, tmp_path):
    frozen = quick | {"embedding_size": None, "embedding_learning_rate": 1e-12, "epochs": 1}
    unhorse.train(reviews, tmp_path, embeddings=bases["gpt2"], **frozen)
    model, words = unhorse.load(tmp_path), ["film", "witty", "dull", "plot"]
    ours = model.network.embedding.weight[model.tokenizer.ids_of(words).tolist()]
    ids = [
        found
        for (found,) in transformers.AutoTokenizer.from_pretrained(bases["gpt2"])(
            [f" {w}" for w in words]
        ).input_ids
    ]
    theirs = transformers.AutoModel.from_pretrained(bases["gpt2"]).wte.weight[ids]
    assert torch.cosine_similarity(ours, theirs).min() > 0.9


def test_what_cannot_work_is_refused_before_the_folder_is_made(bases, reviews, tmp_path):
    bare = shutil.copytree(bases["bert"], tmp_path / "bare", ignore=shutil.ignore_patterns("*token*"))
    cut = shutil.copytree(bases["bert"], tmp_path / "cut")
    (cut / "model.safetensors").write_text("cut short")
    cases = [
        ({"model": bases["roberta"], "max_length": 39}, "`max_length` must be from 8 to 38"),
        ({"model": tmp_path / "missing"}, "no config.json.*lstm, cnn"),
        ({"model": bare}, "tokenizer|Cannot use"),
        *(
            ({"model": tiny.save_base(tmp_path / name, name, ["a b"])}, f"{name} model")
            for name in tiny.RESHAPING
        ),
        ({"model": cut}, "Cannot use"),
    ]
    for settings, message in cases:
        with pytest.raises(UnhorseError, match=message):
            unhorse.train(reviews, tmp_path / "out", **QUICK | settings)
        assert not (tmp_path / "out").exists()
    with pytest.raises(UnhorseError, match=r"not a trained text classifier.*Fine-tune it first"):
        unhorse.predict(bases["bert"], text="fine")
