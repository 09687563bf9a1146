from dataclasses import replace
from itertools import product

import pytest
import torch

import unhorse
from unhorse import UnhorseError
from unhorse.explanations.fluent import KEEP, Decoder, Position, beam_search
from unhorse.explanations.predictors import predictor_for
from unhorse.models.language.ngrams import NGrams
from unhorse.models.loading import load_language_model

TEXT = "A Superb film,<br />with   witty Zyzzyva music and a fine ending…"


@pytest.fixture(scope="module", params=["ngrams", "trained_lm", pytest.param("gpt", marks=pytest.mark.hf)])
def source(request):
    """What --language-model is given."""
    if request.param == "ngrams":
        return None
    found = request.getfixturevalue(request.param)
    return found if request.param == "gpt" else found[1]


@pytest.fixture(scope="module")
def model(compared):
    return unhorse.load(compared[1] / "vanilla", device="cpu")


@pytest.mark.parametrize("seed", range(3))
def test_the_search_finds_what_brute_force_does(source, lines, seed):
    predictor = predictor_for(
        NGrams.fit(lines) if source is None else load_language_model(source, device="cpu")
    )
    torch.manual_seed(seed)
    others = torch.tensor(predictor.pieces([" dull", " plot", " was"]))[:, 0]
    own = predictor.pieces([" witty", " Zyzzyva", " film,", " fine"])
    slots = [Position(ids, others, torch.randn(3), at < 2) for at, ids in enumerate(own)]

    def score(choices):
        pairs = list(zip(slots, choices, strict=True))
        ids = [
            i for slot, choice in pairs for i in (slot.tokens if choice == KEEP else [int(others[choice])])
        ]
        return sum(slot.gains[choice] for slot, choice in pairs if choice != KEEP) - 2 * predictor.loss(ids)

    best = max((some for some in product(range(KEEP, 3), repeat=4) if some.count(KEEP) == 2), key=score)
    assert beam_search(predictor, slots, 2, width=100) == list(best)


def test_the_knob_goes_from_the_nearest_word_to_the_likeliest():
    words, predictor = (
        ["good", "horse", "bad"],
        predictor_for(NGrams.fit(["a bad film", "a good film", "horse"] * 9)),
    )
    decoder = Decoder(predictor, words, torch.tensor([[1.0, 0], [-1, 0], [-1, 1]]))
    vectors, steps = torch.tensor([[0, 9.0], [1, 0], [0, 9]]), torch.tensor([[0, 0], [-2.0, 0], [0, 0]])
    found = [decoder.decode(["A", " Good", " film"], vectors, steps, 1, fluency) for fluency in (0, 0.9)]
    assert found == [[None, "Horse", None], [None, "Bad", None]]


def test_the_view_changes_as_many_words_and_states_a_real_prediction(model, source):
    views = unhorse.explain(model, TEXT, strength=2, language_model=source).views
    fluent = views.fluent
    assert len(fluent.edits) == len(views.nearest_words.edits) > 2
    assert "<br />" in fluent.text
    (real,) = unhorse.predict(model, text=[fluent.text]).predictions
    assert fluent.prediction.model_dump() == pytest.approx(real.model_dump(), abs=1e-5)
    faithful = unhorse.explain(model, TEXT, strength=2, language_model=source, fluency=0).views.fluent
    assert fluent.perplexity <= faithful.perplexity


def test_a_step_that_changes_no_nearest_word_is_still_shown(model):
    result = unhorse.explain(model, TEXT, strength=0.001)
    assert result.views.nearest_words.perplexity == result.perplexity
    assert len(result.views.fluent.edits) == 2
    assert result.views.fluent.prediction != result.original


def test_the_small_language_model_is_kept_with_every_copy(model, tmp_path):
    model.save(tmp_path)
    assert unhorse.explain(tmp_path, TEXT, device="cpu") == unhorse.explain(model, TEXT)
    bare = unhorse.explain(replace(model, ngrams=None), TEXT)
    assert bare.views.fluent.edits
    assert bare.perplexity is None
    assert bare.note_codes == ["no_language_model", "no_masked_model"]


def test_words_that_a_model_lacks_are_named(model, small_lm, tmp_path):
    (note,) = unhorse.explain(model, "съешь ещё").notes
    assert (note.code, "100%" in note) == ("unknown_to_language_model", True)
    unhorse.lm_train(["съешь ещё этих булок"] * 40, tmp_path, **small_lm)
    with pytest.raises(UnhorseError, match="knows none of the classifier's words"):
        unhorse.explain(model, TEXT, language_model=tmp_path)
    with pytest.raises(UnhorseError, match="`fluency` cannot be 2"):
        unhorse.explain(model, TEXT, fluency=2)
