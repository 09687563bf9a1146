import numpy as np
import pytest
import torch
from torch.nn.functional import cross_entropy

import unhorse
from unhorse import FGM, UnhorseError
from unhorse.explanations.gradients import accuracy_under, perturb
from unhorse.text.batches import Encoded

TEXT = "A Superb film,<br />with   witty Zyzzyva music…"


@pytest.fixture(scope="module")
def model(compared):
    return unhorse.load(compared[1] / "vanilla", device="cpu")


def test_each_token_follows_its_own_gradient(network, batch):
    ids, labels = batch
    x = network.eval().embedding(ids)
    (g,) = torch.autograd.grad(cross_entropy(network.classify(x, ids != 0), labels), x)
    _, steps = perturb(network, FGM(epsilon=2), ids, labels)
    torch.testing.assert_close(steps, 2 * g / g.norm(dim=(1, 2), keepdim=True))


def test_a_model_too_sure_for_its_loss_still_has_a_direction(network, batch):
    ids, _ = batch
    network.eval().output.bias.data[0] = 500
    _, steps = perturb(network, FGM(epsilon=2), ids, torch.zeros(3, dtype=torch.long))
    assert steps.norm(dim=(1, 2)).tolist() == pytest.approx([2, 2, 2])


def test_accuracy_falls_from_the_clean_figure_as_the_radius_grows(model, make_reviews):
    texts, labels = zip(*make_reviews(90, seed=5), strict=True)
    data = Encoded(model.encode(texts), np.array([model.classes.index(label) for label in labels]))
    clean, some, much = accuracy_under(model.network, FGM(strength=0.1), data, [0, 1, 8])
    assert clean == (model.probabilities(texts).argmax(1) == data.labels).mean()
    assert clean > some > much


def test_a_small_step_changes_no_word_but_shows_where_each_is_pushed(model):
    result = unhorse.explain(model, TEXT, strength=0.001)
    table = result.views.word_table
    assert result.views.nearest_words.text == TEXT
    assert [push.word for push in table][:7] == ["A", "Superb", "film", ",", "with", "witty", "Zyzzyva"]
    assert all(push.nearest == push.word and push.towards != push.word.lower() for push in table)
    assert len({push.towards for push in table}) > 1
    assert np.sqrt(np.mean([push.push**2 for push in table])) == pytest.approx(0.001, rel=1e-3)
    assert result.perturbed.probability < result.original.probability == result.decoded.probability


def test_the_perturbed_prediction_is_the_networks_own(model):
    ids = torch.tensor(model.encode([TEXT])[0]).long()[None]
    vectors, steps = perturb(
        model.network, FGM(strength=0.3), ids, torch.tensor([model.classes.index("good")])
    )
    expected = model.network.classify(vectors + steps, ids != 0).softmax(1)[0].detach()
    found = unhorse.explain(model, TEXT, strength=0.3).perturbed
    assert found.label == model.classes[expected.argmax()]
    assert found.probability == pytest.approx(expected.max().item(), abs=1e-5)


@pytest.mark.parametrize("objective", ["fgm", "fgsm"])
def test_a_large_step_changes_words_and_states_real_predictions(model, objective):
    result = unhorse.explain(model, TEXT, strength=2, objective=objective)
    views = result.views
    assert (result.original.label, result.perturbation.objective) == ("good", objective)
    changed = [(push.start, push.nearest) for push in views.word_table if push.nearest != push.word]
    assert [(edit.start, edit.word.strip()) for edit in views.nearest_words.edits][:2] == changed[:2] != []
    assert "<br />" in views.nearest_words.text
    assert len(model.tokenizer.locate(views.nearest_words.text, 99)) <= len(views.word_table)
    original, decoded = unhorse.predict(model, text=[TEXT, views.nearest_words.text]).predictions
    assert result.original.model_dump() == pytest.approx(original.model_dump(), abs=1e-5)
    assert result.decoded.model_dump() == pytest.approx(decoded.model_dump(), abs=1e-5)


def test_special_tokens_are_never_proposed_even_where_they_lie_nearest(compared):
    model = unhorse.load(compared[1] / "vanilla", device="cpu")
    ids = torch.tensor(model.encode(["superb"])[0]).long()[None]
    vectors, steps = perturb(model.network, FGM(strength=1), ids, torch.tensor([model.classes.index("good")]))
    model.network.embedding.weight.data[:2] = (vectors + steps)[0]
    views = unhorse.explain(model, "superb", label="good", strength=1).views.model_dump_json()
    assert "<pad>" not in views
    assert "<unk>" not in views


def test_what_cannot_be_explained_is_refused(compared, model):
    with pytest.raises(UnhorseError, match="NB-SVM has no embeddings"):
        unhorse.explain(compared[1] / "nbsvm", "fine")
    with pytest.raises(UnhorseError, match=r"text`? is empty"):
        unhorse.explain(model, " <br /> ")
    with pytest.raises(UnhorseError, match="no class 'nice'"):
        unhorse.explain(model, "fine", label="nice")
