"""No edits within a votes model's radius change its decision."""

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from provable import WHITESPACE, hostile, random_votes

from unhorse.audit.searches.goals import decisions_of
from unhorse.models.certificates.any_words import attack_with_any_words
from unhorse.models.provable.exact import LEVELS
from unhorse.models.provable.tokenizers import GAP
from unhorse.models.provable.votes import nominees

TOKENS = ["bad", "awful", "worst", "good", "fine", "7/10", "br", "/", "é", "映"]
MODEL = random_votes(TOKENS, 3, 0)


def decisions(model, texts):
    return decisions_of(model, model.probabilities(texts))


def neighbours(words, vocabulary):
    for at in range(len(words) + 1):
        yield words[:at] + words[at + 1 :]
        for word in vocabulary:
            yield (*words[:at], word, *words[at:])
            yield (*words[:at], word, *words[at + 1 :])


def voting(votes, bias=0.0):
    """Return a model of two classes in which each word votes 1, 0 or -1 for the first, and no pair votes."""
    model = random_votes(list(votes), 2, 0)
    lead = 20.0 * torch.tensor([0] * (GAP + 1) + list(votes.values()))
    weights = {"embedding.weight": torch.stack([lead, -lead], 1), "pairs": 0 * model.network.pairs}
    model.network.load_state_dict(weights | {"bias": torch.tensor([bias, -bias])}, strict=False)
    return model


def test_scores_are_the_votes_of_each_words_first_token_and_of_its_pairs():
    tally, words = MODEL.network.table, "fine/worst good, x bad bad bad good fine good fine".split()  # noqa: SIM905
    read = [TOKENS.index(one) + GAP + 1 if one else 0 for one in ["worst", "good", "", *words[3:]]]
    pairs = [tally.index(torch.tensor(a * len(tally.words) + b)).item() for a, b in pairwise(read) if a and b]
    expected = tally.bias + sum(
        votes[row] * (2 if count == 1 else 3)
        for votes, rows in ((tally.words, read), (tally.pairs, pairs))
        for row, count in Counter(rows).items()
    )
    wanted = (expected.double() / (2 * 2 * LEVELS)).softmax(0).numpy()
    assert MODEL.probabilities([" ".join(words)])[0] == pytest.approx(wanted)
    ids = torch.from_numpy(MODEL.encode([" ".join(words)])[0]).long()[None]
    unrounded = MODEL.network.classify(MODEL.network.embed(ids), ids).softmax(1)[0]
    assert unrounded.tolist() == pytest.approx(wanted, abs=0.01)


def test_radii_by_hand():
    """A replacement takes one vote and adds one against. A tie is no proof, whoever would win it."""
    good = dict.fromkeys("abcdefg", 1)
    texts = ["a", "a b", "a b c", "a b c d", "a b c d e", "a a a a a a a a", "", "a b c d e f g z z"]
    assert voting(good | {"z": -1}).certify(texts).radii.tolist() == [0, 0, 1, 1, 2, 1, 0, 2]
    # With no words to remove, a lead of 5.5 votes still lasts for five insertions.
    assert voting(good | {"z": -1}, bias=5.5).certify(["", "q", "a"]).radii.tolist() == [5, 5, 5]


@pytest.mark.parametrize(("classes", "threshold"), [(2, None), (3, None), (2, 0.8), (3, 0.3)])
@pytest.mark.parametrize("seeds", [range(4), pytest.param(range(4, 24), marks=pytest.mark.slow)])
def test_no_text_within_the_radius_is_decided_otherwise(classes, threshold, seeds):
    vocabulary, radii = ["a", "b", "c"], Counter()
    for seed in seeds:
        model, draw = random_votes(vocabulary, classes, seed, [0.1, 1.5][seed % 2]), random.Random(seed)
        model = replace(model, threshold=threshold, target=threshold and "B")
        texts = [tuple(draw.choices([*vocabulary, "x"], k=draw.randint(0, 6))) for _ in range(12)]
        found = model.certify([" ".join(words) for words in texts])
        radii.update(found.radii.tolist())
        for row in np.argsort(-found.radii)[:3]:
            reached = {texts[row]}
            for _ in range(min(found.radii[row], 2)):
                reached = {new for words in reached for new in neighbours(words, [*vocabulary, "x"])}
            assert set(decisions(model, [" ".join(words) for words in reached])) == {found.decisions[row]}
    assert radii[0]
    assert radii[1] + radii[2]


@pytest.mark.parametrize("seed", range(3))
def test_the_bound_holds_for_every_lead_and_not_only_at_zero(seed):
    """Ask for the lowest lead that two edits reach. The radius for that lead must be under two."""
    model, draw = random_votes(["a", "b", "c"], 2, seed, [0.05, 0.5, 3][seed]), random.Random(seed)
    tally = model.network.table

    def read(texts):
        ids = torch.nn.utils.rnn.pad_sequence([torch.tensor(one).long() for one in model.encode(texts)], True)
        ballot = tally.ballot(nominees(ids)[0])
        return ballot, tally.scores(ballot)

    for _ in range(15):
        words = tuple(draw.choices("abcx", k=draw.randint(0, 5)))
        reached = {words}
        for edits in (1, 2):
            reached = {new for one in reached for new in neighbours(one, "abcx")}
            scores = read([" ".join(one) for one in reached])[1]
            for label in (0, 1):
                lowest = (scores[:, label] - scores[:, 1 - label]).min().expand(1, 2)
                assert tally.radii(*read([" ".join(words)]), torch.tensor([label]), lowest) < edits


def read_words(text):
    words = nominees(torch.from_numpy(MODEL.encode([text])[0]).long()[None])[0][0]
    return words[words > 0].tolist()


@settings(max_examples=200)
@given(st.lists(st.tuples(hostile(TOKENS), st.sampled_from(WHITESPACE)), max_size=5))
def test_each_word_gives_one_vote_at_most_whatever_its_neighbours(parts):
    text = "".join(word + gap for word, gap in parts)
    alone = [read_words(word) for word in text.split()]
    assert all(len(one) <= 1 for one in alone)
    assert read_words(text) == [vote for one in alone for vote in one]
    assert np.array_equal(*MODEL.probabilities([text, " ".join(text.split())]))


@pytest.mark.slow
def test_exactly_the_whitespace_of_python_parts_words():
    every = [one for one in map(chr, range(0x110000)) if not "\ud800" <= one <= "\udfff"]
    normalise = MODEL.tokenizer.backend.normalizer.normalize_str
    assert "\n" not in normalise("a".join(one for one in every if not one.isspace()))
    assert {normalise(f"a{one}b") for one in every if one.isspace()} == {"a\nb"}


@settings(max_examples=100)
@given(st.data())
def test_hostile_words_within_the_radius_change_nothing(data):
    model = SURE
    words = list(data.draw(st.permutations([*"abcdefg", "x", "<i", "b>"])))
    (radius,) = model.certify([" ".join(words)]).radii
    assert radius == 3
    for _ in range(radius):
        at, taken = data.draw(st.integers(0, len(words))), data.draw(st.integers(0, 1))
        words[at : at + taken] = ["".join(data.draw(hostile(["bad", "awful", "worst", "/"], 9)).split())]
    assert decisions(model, [data.draw(st.sampled_from(WHITESPACE)).join(words)]) == [0]


SURE = voting(dict.fromkeys(["bad", "awful", "worst"], -1) | dict.fromkeys("abcdefg", 1))


@pytest.mark.parametrize(
    "text",
    [
        "bad/awful/worst/bad¨awful&nbsp;worst<br>bad a b c",
        "<!-- a b c d e -->",
        "/" * 100_000 + " a b c",
        "a b c " + "bad/" * 50_000,
    ],
    ids=["joined", "commented out", "pushed back", "long"],
)
def test_no_word_outvotes_or_hides_the_others(text):
    assert decisions(SURE, [text]) == [0]


def test_the_attack_meets_the_bound_where_that_is_exact():
    texts = ["a", "a b c", "\u200b a \0 b x c d e", "a b c d e f g"]
    examples = attack_with_any_words(SURE, texts, np.zeros(4, np.int64), 3)
    assert [example and example[0] for example in examples] == [1, 2, 3, None]
    assert SURE.certify(texts).radii.tolist() == [0, 1, 2, 3]
    for text, (edits, example) in zip(texts, examples[:3], strict=False):
        assert sum(old != new for old, new in zip(text.split(), example.split(), strict=True)) == edits
        assert decisions(SURE, [example]) == [1]


def test_the_attack_never_gets_within_a_radius():
    draw = random.Random(0)
    texts = [" ".join(draw.choices([*TOKENS, "x"], k=draw.randint(0, 25))) for _ in range(200)]
    found = MODEL.certify(texts)
    examples = attack_with_any_words(MODEL, texts, found.decisions, 8)
    broken = [(one[0], radius) for one, radius in zip(examples, found.radii, strict=True) if one]
    assert len(broken) > 100
    assert max(radius for _, radius in broken) > 0
    assert all(edits > radius for edits, radius in broken)


def test_a_radius_does_not_depend_on_the_batch_and_follows_the_weights():
    model, texts = voting(dict.fromkeys("abcde", 1) | {"z": -1}), ["a b c", "a b c d e " * 40, ""]
    assert model.certify(texts).radii.tolist() == [model.certify([text]).radii[0] for text in texts]
    with torch.no_grad():
        model.network.embedding.weight.neg_()
    assert model.certify(texts).decisions.tolist() == [1, 1, 0]
