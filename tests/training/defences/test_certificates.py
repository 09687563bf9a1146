from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from words import constraints_of, dropping_markup

from unhorse.audit.rows import LabelledText
from unhorse.models.certificates.bounds import WordSets, worst_logits
from unhorse.models.certificates.proofs import BEYOND_BOUNDS
from unhorse.models.encoders import pooling
from unhorse.models.networks import Architecture, Network
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.synonyms.transformations import SynonymTable
from unhorse.text.tokenizer import UNKNOWN, Tokenizer

TABLE = {
    "good": ["fine", "unheard"],
    "bad": ["poor", "not good"],
    "unseen": ["bad"],
    "é": ["b"],
    "好": ["坏"],
    "坏": ["bad"],
    "amps": ["amp"],
}
TOKENIZER = Tokenizer.of(
    ["good", "fine", "bad", "poor", "not", "film", "b", "好", "坏", "<", ">", "&", ";", "amp"]
)
CONSTRAINTS = WordConstraints(
    [SynonymTable(TABLE)], strict=False, max_changed=1, max_edits=None, protected=frozenset()
)


def cnn(seed, classes=3):
    torch.manual_seed(seed)
    network = Network(Architecture("cnn", len(TOKENIZER.words), classes, 4, 3)).eval()
    network.output.bias.data.zero_()
    return network


def classifier(network, max_length=5):
    return NeuralClassifier(network, TOKENIZER, ["a", "b", "c"], max_length, describe(None), [])


def bounds(network, sets, label):
    flat = WordSets.of(np.concatenate(sets), np.cumsum([0, *map(len, sets)]), torch.device("cpu"))
    places = torch.tensor([[*range(len(sets)), 0, 0]])
    mask = torch.arange(places.shape[1])[None] < len(sets)
    return worst_logits(
        network, flat.box(network.embedding(flat.members)), places, mask, torch.tensor([label])
    )[0]


@given(
    st.integers(0, 99), st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), min_size=1, max_size=4)
)
def test_no_choice_of_words_passes_the_bounds_and_without_choice_they_are_exact(seed, sets):
    network, label = cnn(seed), seed % 3
    logits = network(torch.tensor(list(product(*sets))))
    leads = logits - logits[:, label, None]
    assert (leads <= bounds(network, sets, label) + 1e-5).all()
    torch.testing.assert_close(bounds(network, [one[:1] for one in sets], label), leads[0])


def every_text(text):
    space = CONSTRAINTS.space(text, TOKENIZER.locate(text, 99), len(text))
    choices = [[(), *((move,) for move in space.swaps_at(site))] for site in range(len(space.spans))]
    return [space.render(sum(chosen, ())) for chosen in product(*choices)]


def findings(model, constraints, rows):
    found = model.certify([row.text for row in rows], constraints)
    cases = [found.decisions != [row.label for row in rows], found.radii == BEYOND_BOUNDS, found.radii > 0]
    return np.select(cases, ["wrong", "beyond", "certified"], "open").tolist()


def test_no_certified_text_has_an_edit_that_fools_the_model():
    pieces = ["good ", "Bad ", "unseen ", "film ", "film ", "<é>", "好", "坏", "&amps; ", ", "]
    random, counts = np.random.default_rng(0), {"certified": 0, "open": 0, "beyond": 0, "broken": 0}
    for seed in range(30):
        model = classifier(cnn(seed))
        model.network.embedding.weight.data *= 3
        texts = ["".join(random.choice(pieces, random.integers(1, 6))) for _ in range(12)]
        labels = model.probabilities(texts).argmax(1).tolist()
        rows = [LabelledText(0, text, "", label) for text, label in zip(texts, labels, strict=True)]
        for row, finding in zip(rows, findings(model, CONSTRAINTS, rows), strict=True):
            unbroken = (model.probabilities(every_text(row.text)).argmax(1) == row.label).all()
            assert unbroken or finding != "certified", row.text
            counts[finding] += 1
            counts["broken"] += not unbroken
    assert min(counts.values()) >= 20


@pytest.mark.parametrize(
    ("text", "table"),
    [
        ("cafe\u0301 film", {"cafe": ["good"], "cafe\u0301": ["good"]}),
        ("<!good--> film", {"good": ["--bad"]}),
        ("<é> film", {"é": ["b"]}),
        ("あ\u3099 film", {"あ": ["か"]}),
        ("=good film", {"good": ["\u0338bad"]}),
    ],
)
def test_a_swap_that_changes_how_its_neighbours_are_read_breaks_no_certificate(text, table):
    """Every word of the text and the table is harmless. What they may merge into is not."""
    tokenizer = Tokenizer.of(sorted(set(TOKENIZER.cut(f"{text} good --bad か \u0338bad"))))
    tokenizer = dropping_markup(tokenizer) if "--" in text else tokenizer
    constraints = replace(CONSTRAINTS, transformations=[SynonymTable(table)])
    network = Network(Architecture("cnn", len(tokenizer.words), 3, 4, 3)).eval()
    network.embedding.weight.data[1:] = 0
    model = replace(classifier(network, 20), tokenizer=tokenizer)
    row = LabelledText(0, text, "", int(model.probabilities([text]).argmax()))
    space = constraints.space(text, tokenizer.locate(text, 99), len(text))
    edited = tokenizer.encode([space.render([move]) for move in space.swaps])
    merged = any(UNKNOWN in ids or len(ids) < len(tokenizer.cut(text)) for ids in edited)
    assert findings(model, constraints, [row]) == ["beyond" if merged else "certified"]


@pytest.mark.parametrize(
    ("edit", "finding"),
    [
        pytest.param({"good": ["fine", "not bad"]}, "certified", id="a whole word"),
        pytest.param({"good": ["go od"]}, "certified", id="a whole word split"),
        pytest.param({"good": ["\u200b"]}, "beyond", id="no token"),
    ],
)
def test_a_text_with_an_edit_that_the_bounds_cannot_describe_is_beyond(edit, finding):
    network = cnn(0)
    network.output.bias.data[0] = 100  # The bounds would prove any text.
    row = LabelledText(0, "good film,b", "", 0)
    assert findings(classifier(network), constraints_of(TABLE, edit), [row]) == [finding]


def test_a_word_past_the_end_of_what_is_read_does_not_matter():
    network, row = cnn(0), LabelledText(0, "good film", "", 0)
    network.output.bias.data[0] = 100
    model = classifier(network, max_length=1)
    assert findings(model, CONSTRAINTS, [row]) == ["certified"]


def test_a_substitute_outside_the_vocabulary_counts_as_the_unknown_word():
    network = cnn(0)
    table = network.embedding.weight.data
    table[3] = table[1] = table[2]  # "fine" and the unknown word, like "good".
    model = classifier(network)
    row = LabelledText(0, "good", "", int(model.probabilities(["good"]).argmax()))
    assert findings(model, CONSTRAINTS, [row]) == ["certified"]
    table[1] = 100
    assert findings(model, CONSTRAINTS, [row]) == ["open"]


@pytest.mark.parametrize("text", ["film", "<é> film"])
def test_a_wrong_text_is_never_certified(text):
    model = classifier(cnn(0))
    assert findings(
        model, CONSTRAINTS, [LabelledText(0, text, "", int(model.probabilities([text]).argmin()))]
    ) == ["wrong"]


def test_the_bounds_gradient_equals_finite_differences():
    network, places = cnn(0).double(), torch.tensor([[1, 2, 3, 4], [5, 6, 0, 0]])
    lower, weight = (
        torch.randn(7, 4, dtype=torch.double, requires_grad=True),
        network.encoder.filters[1].weight,
    )
    upper = (lower + torch.rand_like(lower)).detach().requires_grad_()

    def worst(lower, upper, weight):
        return worst_logits(network, (lower, upper), places, places != 0, torch.tensor([0, 2]))

    assert torch.autograd.gradcheck(worst, (lower, upper, weight))


def test_a_certificate_does_not_rest_on_the_rounding_of_tf32(monkeypatch):
    """TF32 keeps ten bits of a float's fraction, so it reads this word's 1.0004 as 1."""

    def as_tf32(tensor):
        return tensor.half().float() if tensor.dtype == torch.float32 else tensor

    network, convolve = cnn(0), pooling.conv2d
    for weights in network.parameters():
        weights.data.zero_()
    network.embedding.weight.data[TOKENIZER.words.index("fine"), 0] = 1.0004
    network.encoder.filters[0].weight.data[0, 0, 0] = network.output.weight.data[1, 0] = 1
    network.output.bias.data[0] = 1.0002
    assert classifier(network).probabilities(["good", "fine"]).argmax(1).tolist() == [0, 1]
    monkeypatch.setattr(
        pooling, "conv2d", lambda x, w, **options: convolve(as_tf32(x), as_tf32(w), **options)
    )
    assert findings(classifier(network), CONSTRAINTS, [LabelledText(1, "good", "a", 0)]) == ["open"]
    assert network.output.bias.dtype == torch.float32
