import numpy as np
import pytest
import torch
from messages import SMALL, made_up_messages
from scipy.sparse import csr_array
from serving import BATCHES, PAIRS, assert_serves

import unhorse
from unhorse.models.hybrid.linear import LinearNGrams
from unhorse.models.hybrid.stretches import POWER, Stretches, least_power

QUIET = SMALL | {"model": "hybrid", "device": "cpu", "progress": False}
ROWS = made_up_messages(240)
HAM = [text for text, label in ROWS if label == "ham"]
SPAM = "claim your prize now winner"


def trained(folder, rows=ROWS, **settings):
    unhorse.train(rows, folder, **QUIET | settings)
    return unhorse.load(folder, device="cpu")


@pytest.fixture(scope="module")
def defended(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hybrid")
    return trained(folder, dev=made_up_messages(450, seed=1), defence="evasions", target="ham")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("plain"))


def test_disguises_that_it_undoes_change_no_probability(defended):
    found = defended.probabilities([SPAM, "CL4IM y\u043eur p r i z e n\u200bow wiinnner", "sorry mother"])
    assert found[1] == pytest.approx(found[0])
    assert found.argmax(1).tolist() == [1, 1, 0]


def test_a_probability_does_not_depend_on_the_batch(defended):
    texts = ["?", "", "prize", "claim prize", SPAM, *HAM[:5], " ".join(HAM[:20])]
    ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(one).long() for one in defended.encode(texts)], True)
    alone = np.concatenate([defended.probabilities([text]) for text in texts])
    assert defended.network(ids).softmax(1).detach().numpy() == pytest.approx(alone, abs=1e-6)


def test_stretches_catch_what_padding_hides_from_a_whole_text(defended, plain):
    padded = [" ".join([*HAM[at : at + 4], SPAM, *HAM[at + 4 : at + 8]]) for at in range(20)]
    harmless = [text.replace(SPAM, "") for text in padded]
    assert plain.probabilities(padded)[:, 1].max() < 0.5
    assert defended.probabilities(padded)[:, 1].min() > defended.probabilities(harmless)[:, 1].max()


@pytest.mark.parametrize(("dev_rows", "power"), [(450, 0.77), (40, POWER)])
def test_the_power_is_set_on_dev_rows_if_they_are_enough(tmp_path, monkeypatch, dev_rows, power):
    monkeypatch.setattr("unhorse.models.hybrid.network.least_power", lambda plain, padded: 0.77)
    dev = made_up_messages(dev_rows, seed=1)
    model = trained(tmp_path, dev=dev, defence="evasions", target="ham", epochs=1)
    assert model.network.power.item() == pytest.approx(power)


def test_the_least_power_is_the_one_that_keeps_false_alarms_down():
    harm = np.log(np.arange(1, 10_001) / 10_000) * -1 - 20  # Its tail falls by e for each unit.
    plain, padded = np.stack([harm, harm]), np.stack([harm + 2, harm])
    # Padding adds 2 - 2 * power, and so multiplies the false alarms by e to that. They may rise by 1.3.
    assert least_power(plain, padded) == pytest.approx(1 - np.log(1.3) / 2, abs=0.05)


def test_stretches_are_summed_and_pooled_as_slices_would_be():
    values, stretches = torch.randn(1, 29, 2, generator=torch.Generator().manual_seed(0)), Stretches(0, 3, 24)
    slices = [values[0, max(0, end - words) : end] for words in (6, 12, 24) for end in range(3, 31, 3)]
    torch.testing.assert_close(
        stretches.sums(values)[0], torch.stack([one.sum(0) for one in [values[0], *slices]])
    )
    assert torch.equal(
        stretches.maxima(values, values.amax(1))[0],
        torch.stack([one.amax(0) for one in [values[0], *slices]]),
    )


def test_the_linear_part_steps_down_the_gradient_of_its_features():
    features = torch.tensor([[0.0, 0, 0], [1, 2, 0], [0, 1, 3], [2, 0, 0]])
    linear, ids, labels = LinearNGrams(4, 7, 1, 2), torch.tensor([[1, 2], [3, 0]]), torch.tensor([0, 1])
    linear.features, linear.words[:, -1] = csr_array(features.numpy()), features.square().sum(1)
    linear.learn(ids, labels)
    weights = torch.zeros(3, 2, requires_grad=True)
    texts = features[ids].sum(1) / (features.square().sum(1)[ids].sum(1, keepdim=True) + 1).sqrt()
    torch.nn.functional.cross_entropy(texts @ weights, labels, reduction="sum").backward()
    torch.testing.assert_close(linear.words[:, :-1], features @ (-0.8 * weights.grad))


def test_its_embeddings_give_the_same_logits_as_its_ids(defended):
    ids = torch.tensor(defended.encode([f"{SPAM} freeprize c l a i m"])[0]).long()[None]
    torch.testing.assert_close(
        defended.network.classify(defended.network.embed(ids), ids), defended.network(ids)
    )


def test_it_is_served_on_empty_long_and_odd_texts(defended, tmp_path):
    unhorse.export(defended, tmp_path)
    assert_serves(
        tmp_path,
        defended,
        [*BATCHES, ["?", "pr1ze", "cl aim yourprize 0800123", SPAM.replace(" ", ""), *HAM[:9]]],
    )


@pytest.mark.slow
def test_it_is_served_on_pairs(tmp_path):
    rows = [{"a": text, "b": text[::-1], "label": label} for text, label in ROWS[:90]]
    model = trained(tmp_path / "model", rows, text_column=["a", "b"], epochs=1)
    unhorse.export(model, tmp_path / "served")
    assert_serves(tmp_path / "served", model, PAIRS)


def test_it_goes_on_from_an_earlier_model_and_learns_new_words(plain, tmp_path):
    plain.save(tmp_path / "earlier")
    rows = [(text.replace("prize", "lottery"), label) for text, label in ROWS]
    later = trained(tmp_path / "later", rows, init=tmp_path / "earlier", epochs=1)
    assert later.tokenizer.known == [*plain.tokenizer.known, "lottery"]
    assert later.probabilities(["prize", "lottery"]).argmax(1).tolist() == [1, 1]
    with pytest.raises(unhorse.UnhorseError, match="Use the same labels"):
        trained(tmp_path / "other", [(text, label * 2) for text, label in rows], init=tmp_path / "earlier")


@pytest.mark.slow
@pytest.mark.parametrize(("command", "more"), [("compare", {}), ("study", {"trials": 1})])
def test_it_is_a_model_for_experiments(command, more, tmp_path):
    getattr(unhorse, command)(ROWS, tmp_path, seeds=2, audit_rows=3, workers=1, **QUIET | more)
    assert unhorse.load(tmp_path / "vanilla").network.stretches is None
    assert unhorse.load(tmp_path / "vanilla").probabilities([SPAM, HAM[0]]).argmax(1).tolist() == [1, 0]
