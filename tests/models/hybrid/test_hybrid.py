from dataclasses import replace

import numpy as np
import pytest
import torch
from messages import SMALL, made_up_messages
from serving import BATCHES, PAIRS, assert_serves

import unhorse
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


def test_an_unknown_word_is_read_by_its_pieces_and_a_long_number_by_its_length(plain):
    unknown, known, other = plain.probabilities(["jackpotwinner", "jackpot winner", "gardenhomework"])[:, 1]
    assert min(unknown, known) > 0.5 > other
    assert np.array_equal(*plain.encode(["call 0800123", "call 7771234"]))


def test_the_start_of_a_longer_word_is_not_the_word(plain):
    (alone,), (start, _) = plain.encode(["prize", "prizewinner"])
    assert alone in plain.tokenizer.known
    assert start not in plain.tokenizer.known


def test_the_blend_is_the_mean_of_the_other_candidates(plain):
    ids = torch.tensor(plain.encode([SPAM])[0]).long()[None]
    logits = {name: plain.network.candidate(name)(ids) for name in plain.network.candidates}
    torch.testing.assert_close(logits["blend"], (logits["hybrid"] + logits["linear"]) / 2)
    assert not torch.allclose(logits["hybrid"], logits["linear"])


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
        stretches.sums(values, values.sum(1))[0], torch.stack([one.sum(0) for one in [values[0], *slices]])
    )
    assert torch.equal(
        stretches.maxima(values, values.amax(1))[0],
        torch.stack([one.amax(0) for one in [values[0], *slices]]),
    )


def test_the_linear_part_counts_a_word_of_a_whole_text_once(plain):
    linear = replace(plain, network=plain.network.candidate("linear"))
    twice, thrice, other = linear.probabilities(["prize prize", "prize prize prize", "prize prize winner"])
    assert twice == pytest.approx(thrice)
    assert other[1] > twice[1] > 0.5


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
    assert list(later.tokenizer.known.values()) == [*plain.tokenizer.known.values(), "lottery"]
    assert later.probabilities(["prize", "lottery"]).argmax(1).tolist() == [1, 1]
    with pytest.raises(unhorse.UnhorseError, match="Use the same labels"):
        trained(tmp_path / "other", [(text, label * 2) for text, label in rows], init=tmp_path / "earlier")


@pytest.mark.slow
@pytest.mark.parametrize(("command", "more"), [("compare", {}), ("study", {"trials": 1})])
def test_it_is_a_model_for_experiments(command, more, tmp_path):
    getattr(unhorse, command)(ROWS, tmp_path, seeds=2, audit_rows=3, workers=1, **QUIET | more)
    assert unhorse.load(tmp_path / "vanilla").network.stretches is None
    assert unhorse.load(tmp_path / "vanilla").probabilities([SPAM, HAM[0]]).argmax(1).tolist() == [1, 0]
