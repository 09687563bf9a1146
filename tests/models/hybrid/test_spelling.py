import random
import string

import numpy as np
import pytest
import torch
from rapidfuzz.distance import OSA
from unhorse.models.hybrid.spelling import Speller
from unhorse.text.characters import RESERVED, Characters

from unhorse.text.batches import pad

WORDS = "prize claim winner free call your money photo kill good god a is , . ! the".split()  # noqa: SIM905


def reader(words):
    """Return a function from texts to the words that the network reads. Unknown ones are their ids."""
    learnt = Characters.learn([" ".join(words)] * 2)
    tokenizer = Characters(learnt.backend, learnt.plain, words)
    speller = Speller.of(tokenizer, [1e-3] * len(words))

    def read(*given):
        ids = torch.from_numpy(pad(tokenizer.encode(given), np.arange(len(given))))
        rows = speller(ids).ids.tolist()
        return [[words[one - RESERVED] if one >= RESERVED else one for one in row if one] for row in rows]

    return read


@pytest.fixture(scope="module")
def read():
    return reader(WORDS)


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("PrIzE", "prize"),
        ("pr1z3 fr33 c@ll ca11", "prize free call call"),
        ("\u0440r\u0456z\u0435 𝗳𝗿𝗲𝗲 clâim kiII", "prize free claim kill"),
        ("pr\u200biz\u2060e", "prize"),
        ("priiiize wwinnnerr", "prize winner"),
        ("goooood god", "good god"),
        ("p r i z e money f.r.e.e", "prize money free"),
        ("pr ize win-ner", "prize winner"),
        ("freeprize yourmoney", "free prize your money"),
        ("claimyourfreeprizecallthewinner", "claim your free prize call the winner"),
        ("claim\u200byour\u200bprize\u200bmoney", "claim your prize money"),
        ("claim_your_prize★money🙂call", "claim your prize money call"),
        ("c.a.l.l t.h.e. .w.i.n.n.e.r", "call the winner"),
        ("c l a i m y o u r p r i z e m o n e y", "claim your prize money"),
        ("pr*ze m*n*y wnnr", "prize money winner"),
        ("foto prise phree", "photo prize free"),
        ("<b>claim</b> the prize!", "claim the prize !"),
    ],
)
def test_a_disguise_is_read_as_the_plain_words(read, disguised, plain):
    assert read(disguised) == [plain.split()]


def test_a_slip_is_repaired_to_the_word_that_brute_force_finds():
    draw = random.Random(0)
    words = sorted({"".join(draw.sample(string.ascii_lowercase, 7)) for _ in range(200)})
    slipped = []
    for word in words:
        at, other = draw.randrange(6), draw.choice(sorted(set(string.ascii_lowercase) - set(word)))
        middles = word[at + 1], other + word[at + 1], word[at] + other + word[at + 1], word[at + 1] + word[at]
        slipped += [word[:at] + middle + word[at + 2 :] for middle in middles]
    wanted = [[word for word in words if OSA.distance(word, one) == 1] for one in slipped]
    right = [found == one for found, one in zip(reader(words)(*slipped), wanted, strict=True)]
    assert np.mean(right) > 0.97  # The index drops a few entries.


def test_the_earlier_word_wins_an_ambiguous_repair():
    assert reader(["shame", "shave"])("sha*e shae") == [["shame", "shame"]]
    assert reader(["shave", "shame"])("sha*e shae shame") == [["shave", "shave", "shame"]]


def test_an_unknown_number_is_read_by_its_length(read):
    assert read("87121 09061701461 55555 qqqxz") == [[1 + 5, 1 + 11, 1 + 5, 1]]
    assert read("qqxz09061701461zzq") == [[1, 1 + 11, 1]]


def test_a_text_is_read_alike_alone_and_in_a_batch(read):
    texts = ["pr ize", "", "winn", "er is a freeprize", "qqqxz 12", "claimyourfreeprize", "p r i z e " * 9]
    assert read(*texts) == [read(text)[0] for text in texts]


@pytest.mark.parametrize(
    ("words", "disguised"),
    [
        (["schön", "schon", "zählen", "zahlen"], "SCHO\u0308N SCHON zäählen z\u0430hlen"),
        (["мой", "мои", "привет", "дом"], "МОЙ мои пррривет д о м"),
        (["καλά", "καλή", "νερό", "σπίτι"], "ΚΑΛΆ καλή νεερό σπ\u200bίτι"),
    ],
)
def test_the_letters_of_another_language_stay_apart(words, disguised):
    assert reader(words)(" ".join(words), disguised) == [words, words]
