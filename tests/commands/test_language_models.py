import json
import math
import shlex
import shutil
from statistics import geometric_mean

import pytest
import torch

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.models.language.recurrent import LanguageModel, LanguageNetwork, Shape
from unhorse.text.tokenizer import Tokenizer


def test_perplexity_equals_a_count_by_hand(tmp_path):
    network = LanguageNetwork(Shape(4, 2, 2))
    network.embedding.weight.data.zero_()
    network.bias.data = torch.tensor([1 / 4, 1 / 8, 1 / 2, 1 / 8]).log()  # End, unknown, a, b.
    LanguageModel(network, Tokenizer.for_lines(["a", "b"], spaces=True)).write(tmp_path)
    score = unhorse.lm_score(tmp_path, ["a b a", "zebra"])
    assert score.perplexity == pytest.approx((2 * 8 * 2 * 4 * 8 * 4) ** (1 / 6))
    assert (score.tokens, score.lines, score.unknown) == (6, 2, 1)


def test_it_learns_from_context_and_the_saved_model_scores_the_same(small_lm, tmp_path):
    lines = ["the cat sat on the mat", "a dog ran in a park"] * 300
    result = unhorse.lm_train(lines, tmp_path, test=lines[:40], **small_lm | {"epochs": 4})
    assert result.perplexity < 2  # Word counts alone give 10.
    assert unhorse.lm_score(tmp_path, lines[:40]).perplexity == pytest.approx(result.perplexity)
    assert unhorse.lm_score(tmp_path, ["mat the on sat cat the"]).perplexity > 20


def test_a_text_of_unknown_words_is_scored_with_a_warning(trained_lm):
    score = unhorse.lm_score(trained_lm[1], ["съешь ещё этих булок"])
    assert (score.unknown, math.isfinite(score.perplexity)) == (4, True)
    assert "does not know 100%" in score.notes[0]


def test_the_command_line(trained_lm, corpus, capsys):
    result, folder = trained_lm
    assert run([*shlex.split(result.command)[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == result.model_dump()
    assert run(shlex.split(result.command)[1:]) == 0
    assert f"Test perplexity {result.perplexity:.1f}" in capsys.readouterr().out
    assert run(["lm", "score", str(folder), str(corpus)]) == 0
    assert f"Perplexity {unhorse.lm_score(folder, corpus).perplexity:.1f}" in capsys.readouterr().out


def test_a_comparison_pairs_its_arms_and_keeps_their_models(corpus, lines, small_lm, tmp_path, capsys):
    options = small_lm | {"test": lines[:200], "strength": 3, "epochs": 1}
    result = unhorse.lm_compare(corpus, tmp_path / "run", seeds=2, workers=1, **options)
    arms = result.arms
    alone = unhorse.lm_train(corpus, tmp_path / "one", **options | {"objective": "none"})
    assert arms["vanilla"].runs[0].perplexity == pytest.approx(alone.perplexity)
    for name, arm in arms.items():
        assert arm.perplexity == pytest.approx(geometric_mean(one.perplexity for one in arm.runs))
        kept = min(arm.runs, key=lambda one: one.dev_perplexity)
        score = unhorse.lm_score(tmp_path / "run" / name, lines[:200])
        assert score.perplexity == pytest.approx(kept.perplexity)
    assert result.difference.mean == pytest.approx(
        arms["adversarial"].perplexity - arms["vanilla"].perplexity
    )
    assert result.difference.mean > 0
    assert result.verdict == ("worse" if result.difference.low > 0 else "undecided")
    assert result.summary[0] in (tmp_path / "run/report.html").read_text()


def test_a_folder_of_another_run_is_left_alone(trained_lm, corpus, lines, small_lm):
    with pytest.raises(UnhorseError, match="`dropout` was"):
        unhorse.lm_train(corpus, trained_lm[1], dropout=0.4, **small_lm)
    with pytest.raises(UnhorseError, match="the hash of the corpus"):
        unhorse.lm_train(lines[1:], trained_lm[1], **small_lm)


def test_mistakes_are_named(trained_lm, compared, corpus, tmp_path):
    with pytest.raises(UnhorseError, match="holds a classifier"):
        unhorse.lm_score(compared[1] / "vanilla", corpus)
    with pytest.raises(UnhorseError, match="holds a language model"):
        unhorse.load(trained_lm[1])
    with pytest.raises(UnhorseError, match="Give another `objective`"):
        unhorse.lm_compare(corpus, tmp_path / "run", objective="noise")
    with pytest.raises(UnhorseError, match="not advsoft"):
        unhorse.lm_train(corpus, tmp_path / "run", objective="advsoft", alpha=0.3)
    assert not (tmp_path / "run").exists()
    mixed = shutil.copytree(trained_lm[1], tmp_path / "mixed")
    Tokenizer.for_lines(["a"], spaces=True).backend.save(str(mixed / "tokenizer.json"))
    with pytest.raises(UnhorseError, match="is not the file that was saved"):
        unhorse.lm_score(mixed, corpus)


@pytest.mark.hf
def test_a_causal_models_perplexity_follows_from_its_own_loss(gpt):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model, tokenizer = AutoModelForCausalLM.from_pretrained(gpt), AutoTokenizer.from_pretrained(gpt)
    texts = ["The plot was superb.", "Zyzzyva music"]
    rows = [torch.tensor([[3, *tokenizer(text).input_ids, 2]]) for text in texts]
    total = sum(model(ids, labels=ids).loss.item() * (ids.shape[1] - 1) for ids in rows)
    score = unhorse.lm_score(gpt, texts)
    assert score.tokens == sum(ids.shape[1] - 1 for ids in rows)
    assert score.perplexity == pytest.approx(math.exp(total / score.tokens), rel=1e-4)
    assert score.word_perplexity == pytest.approx(math.exp(total / 8), rel=1e-4)


@pytest.mark.hf
def test_a_line_past_a_causal_models_length_has_each_token_scored_once(gpt):
    from unhorse.models.language.causal import CausalModel

    causal = CausalModel.open(gpt, torch.device("cpu"))
    causal.model.get_input_embeddings().weight.data.zero_()
    words = causal.model.config.vocab_size
    assert causal.loss([[5] * 130, [6] * 39, [7] * 40]) == pytest.approx(212 * math.log(words), rel=1e-5)


@pytest.mark.hf
def test_a_model_that_sees_ahead_is_refused(lines, tmp_path):
    import tiny

    tiny.save_base(tmp_path, "roberta", lines)
    with pytest.raises(UnhorseError, match="not a trained left-to-right"):
        unhorse.lm_score(tmp_path, lines)
