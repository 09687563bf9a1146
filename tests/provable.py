"""Provable models with random weights, and strings that are meant to break their proofs."""

import numpy as np
import torch
from hypothesis import strategies as st
from messages import made_up_messages

from unhorse.models.neural import NeuralClassifier, describe
from unhorse.models.provable.exact import Index
from unhorse.models.provable.kinds import monotone_start
from unhorse.models.provable.tokenizers import GAP, UNLIMITED, SpacedWords
from unhorse.models.provable.votes import Sizes, VotesNetwork
from unhorse.models.starts import TrainingTexts
from unhorse.settings.training import Recipe

WHITESPACE = [one for one in map(chr, range(0x3001)) if one.isspace()]
AWKWARD = [
    *["<", ">", "<!--", "-->", "<br", "/>", '<a href="', '">', "&nbsp;", "&", "amp;", "<unk>", "<pad>", "‖"],
    *["/", "-", ".", "'", "7/10", "0", "1", "\0", "\x1b", "\u200b", "\u202e", "\xad", "\u180e", "\u2800"],
    # NFKC makes spaces of the first three. The others compose, reorder or change case by their neighbours.
    *[
        "¨",
        "\ufdfa",
        "´",
        "\u0301",
        "\u0323",
        "\u0338",
        "\u1100",
        "\u1161",
        "ｶ",
        "ﾞ",
        "Σ",
        "İ",
        "ﬁ",
        "映",
        "🙂",
    ],
]


def hostile(pieces, most=5):
    """Return a strategy for strings of these pieces, awkward ones and any characters."""
    one = st.one_of(
        st.sampled_from(pieces), st.sampled_from(AWKWARD), st.characters(exclude_categories=["Cs"])
    )
    return st.lists(one, max_size=most).map("".join)


def random_votes(tokens, classes, seed, spread=1.5):
    """Every pair of the tokens has a vote. `spread` is how strongly the words vote."""
    generator, size = torch.Generator().manual_seed(seed), GAP + 1 + len(tokens)
    known = range(GAP + 1, size)
    keys = np.array([left * size + right for left in known for right in known])
    network = VotesNetwork(Sizes(size, len(keys), classes, 2))
    network.index = Index.of(keys)
    for weight, scale in ((network.embedding.weight, spread), (network.pairs, 2), (network.bias, 2)):
        weight.data = scale * torch.randn(weight.shape, generator=generator)
    names = list("ABCDE"[:classes])
    return NeuralClassifier(network.eval(), SpacedWords.knowing(tokens), names, UNLIMITED, describe(None), [])


def random_monotone(texts, classes, seed):
    """It knows the windows of the texts. Its harmless class is the last."""
    texts = [*texts, *texts, *(text for text, _ in made_up_messages(6))]
    names = list("ABCDE"[:classes])
    labels = [names[0]] * (len(texts) - 6) + [names[-1]] * 6
    recipe = Recipe.model_construct(model="monotone", target=names[-1])
    start = monotone_start(recipe, TrainingTexts(texts, labels, names))
    network, generator = start.build().eval(), torch.Generator().manual_seed(seed)
    network.embedding.weight.data = torch.randn(network.embedding.weight.shape, generator=generator) - 2
    return NeuralClassifier(network, start.tokenizer, names, UNLIMITED, describe(None), [])
