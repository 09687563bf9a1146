"""Minimal edits, on models whose right answer is known and against brute force."""

from dataclasses import replace

import numpy as np
import pytest
import torch

import unhorse
from unhorse import FGM, UnhorseError
from unhorse.commands.cli.app import run
from unhorse.explanations.editor import Editor
from unhorse.explanations.judges import BlindJudge, TrigramJudge
from unhorse.models.language.ngrams import NGrams
from unhorse.models.networks import ClassifierNetwork, Network
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.text.texts import Pair, apply_edits
from unhorse.text.tokenizer import Tokenizer

WEIGHTS = {
    "dull": -3,
    "lifeless": -1,
    "awful": -2,
    "bright": 2,
    "excellent": 9,
    "loved": 30,
    "film": 0,
    "a": 0,
}


class Adding(ClassifierNetwork):
    """The lead of `good` is the sum of the words' weights. A word without weight has no gradient."""

    classes, tokens_at_once, cost_of_a_call, traits = 2, 999, 1, Network.traits

    def __init__(self, weights):
        super().__init__()
        column = torch.tensor([0.0, 0.0, *weights])[:, None]
        self.embedding = torch.nn.Embedding.from_pretrained(column.sign() * column.abs().sqrt())

    def classify(self, embeddings, ids):
        return torch.nn.functional.pad((embeddings * embeddings.abs()).sum(1), (1, 0))

    def forward(self, ids):
        return self.classify(self.embed(ids), ids)


def edited(text, weights=WEIGHTS, **fields):
    model = NeuralClassifier(
        Adding(weights.values()), Tokenizer.of(list(weights)), ["bad", "good"], 999, describe(FGM()), []
    )
    return Editor(replace(model, **fields), BlindJudge(list(weights))).edit(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a dull, lifeless film", "a bright, lifeless film"),  # "excellent" would need "an".
        ("Dull film", "Bright film"),  # The opposite is enough, although "excellent" goes further.
        ("The Dull Film", "The Bright Film"),
        ('an "awful" film', 'an "excellent" film'),
        ("an awful film", "an excellent film"),  # "loved" goes furthest, but is no adjective.
    ],
)
def test_one_word_that_fits_its_place_is_changed(text, expected):
    found = edited(text, WEIGHTS | {"loved": 12})
    assert (found.text, found.prediction.label, len(found.edits)) == (expected, "good", 1)


@pytest.mark.parametrize("text", ["it is not so", "a dull-ish film", "see www.dull.com"])
def test_where_nothing_may_change_it_has_no_edits(text):
    found = edited(text, WEIGHTS | {"loved": 0, "excellent": 0, "bright": 0})
    assert (found.text, found.edits, found.prediction.label) == (text, [], "bad")


def test_in_capitals_a_noun_may_be_a_name_and_stays():
    weights = {"wood": -1, "humour": 2}
    assert [edited(text, weights).text for text in ("by wood", "BY WOOD")] == ["by humour", "BY WOOD"]


def test_a_long_text_is_edited_where_the_model_looks():
    found = edited("the film , " * 100 + "is dull", {"film": 0, "dull": -1, "bright": 1})
    assert found.text.count("bright") == len(found.edits) == 1


@pytest.mark.parametrize(("text", "expected"), [("so fine", "so bright"), ("so bright", "so fine")])
def test_a_threshold_is_crossed_from_either_side(text, expected):
    # Both are likelier good than bad, but at this threshold "fine" is caught.
    assert edited(text, {"fine": 1, "bright": 4}, threshold=0.1, target="good").text == expected


def test_a_pair_stays_a_pair():
    found = edited(Pair("a film", "so dull"), {"dull": -1, "bright": 2}, text_columns=["one", "other"])
    assert (found.text, found.prediction.label) == ("a film ‖ so bright", "good")


def test_trigrams_judge_a_word_by_both_of_its_sides():
    lines = ["we loved it", "we hated it", "we laughed at it", "they slept it off", "the dog hated it"] * 3
    judge = TrigramJudge(NGrams.fit(lines))
    (costs,) = judge.costs("we loved it", [(0, 2), (3, 8), (9, 11)], [1])
    ranked = [judge.words[at] for at in np.argsort(costs)]
    assert ranked[:2] == ["loved", "hated"]  # "laughed" fits only the left, and "slept" only the right.


def test_a_trained_model_is_flipped_and_no_edit_is_spare(compared, make_reviews):
    model = unhorse.load(compared[1] / "vanilla", device="cpu")
    editor = Editor(model, TrigramJudge(model.ngrams))
    for text, _ in make_reviews(20, seed=9):
        found = editor.edit(text)
        edits = [(edit.start, edit.end, edit.word) for edit in found.edits]
        fewer = [apply_edits(text, edits[:at] + edits[at + 1 :]) for at in range(len(edits))]
        old, new, *undone = model.probabilities([text, apply_edits(text, edits), *fewer]).argmax(1)
        assert model.classes[new] == found.prediction.label != model.classes[old]
        assert set(undone) == {old}


def test_explain_opens_with_it_or_says_that_it_found_none(compared, capsys):
    for text, opening in [
        ("A superb film.", "Minimal edit: 1 word turns good"),
        ("It is.", "Minimal edit: none"),
    ]:
        assert run(["explain", str(compared[1] / "vanilla"), "--text", text]) == 0
        printed = capsys.readouterr().out
        assert printed.startswith(opening)
        assert " ".join(printed.split()).count("may change the meaning") == 1


@pytest.mark.hf
def test_a_masked_model_judges_and_another_kind_is_refused(compared, lines, gpt, tmp_path):
    import tiny
    import transformers

    tiny.save_base(tmp_path, "bert", lines)
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path, mask_token="<unk>")
    tokenizer.save_pretrained(tmp_path)
    for favourite in ("clumsy", "lazy"):
        masked = transformers.AutoModelForMaskedLM.from_pretrained(tmp_path)
        masked.get_output_embeddings().bias.data.zero_()[tokenizer.convert_tokens_to_ids(favourite)] = 30
        masked.save_pretrained(tmp_path)
        found = unhorse.explain(compared[1] / "vanilla", "It was superb.", masked_model=tmp_path)
        assert found.views.minimal.text == f"It was {favourite}."
    with pytest.raises(UnhorseError, match="no masked language model"):
        unhorse.explain(compared[1] / "vanilla", "It was superb.", masked_model=gpt)
