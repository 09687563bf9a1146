import pytest
import torch

import unhorse
from unhorse import UnhorseError
from unhorse.models.language.recurrent import LanguageModel

FROZEN = {"learning_rate": 1e-12, "embedding_learning_rate": 1e-12, "epochs": 1, "progress": False}


@pytest.mark.parametrize("kind", ["lstm", "cnn"])
def test_a_classifier_starts_from_the_same_words_vectors_and_lstm(trained_lm, make_reviews, tmp_path, kind):
    rows = [(f"Zyzzyva {text}", label) for text, label in make_reviews(90)]
    unhorse.train(rows, tmp_path, model=kind, init=trained_lm[1], **FROZEN)
    child, parent = (
        unhorse.load(tmp_path, device="cpu"),
        LanguageModel.read(trained_lm[1], torch.device("cpu")),
    )
    ours, theirs = (
        torch.tensor(one.tokenizer.encode(["the plot was dull ."])[0]).long()[None] for one in (child, parent)
    )
    assert "zyzzyva" in child.tokenizer.words
    assert ours.tolist() != theirs.tolist()
    vectors = child.network.embedding(ours)
    torch.testing.assert_close(vectors, parent.network.embedding(theirs))
    if kind == "lstm":
        torch.testing.assert_close(child.network.encoder.lstm(vectors), parent.network.lstm(vectors))


def test_a_language_model_that_does_not_fit_is_named(trained_lm, reviews, tmp_path):
    foreign = [(f"слово{number} ещё слово", "ab"[number % 2]) for number in range(40)]
    with pytest.raises(UnhorseError, match=r"`init=.*` has no word of the training texts"):
        unhorse.train(foreign, tmp_path, init=trained_lm[1], **FROZEN)
    with pytest.raises(UnhorseError, match="has `hidden_size=8`"):
        unhorse.train(reviews, tmp_path, init=trained_lm[1], hidden_size=9)
    partly = [(f"the {text}", label) for text, label in foreign]
    result = unhorse.train(partly, tmp_path, init=trained_lm[1], **FROZEN)
    assert "25%" in result.notes[result.note_codes.index("few_vectors")]
