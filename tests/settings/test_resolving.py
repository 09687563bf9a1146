from types import SimpleNamespace

import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.experiments.classifiers.recipes import read_classifier
from unhorse.models.hugging_face import hub
from unhorse.models.kinds import kind_of
from unhorse.settings.commands import CompareOptions, TrainOptions
from unhorse.settings.resolving import resolve
from unhorse.settings.training import Settings


def recipe(texts, **given):
    settings = Settings(**given)
    return SimpleNamespace(**kind_of(settings.model).defaults(settings, texts, []) | given)


def test_arguments_override_the_file_which_overrides_the_defaults(tmp_path):
    (tmp_path / "c.toml").write_text(
        "\ufeffepochs = 7\nmax-length = 50\nstrength = 0.3\nseeds = 3\n", encoding="utf-8"
    )
    named = {"data": "rows.csv", "out": "run", "config": tmp_path / "c.toml"}
    settings = resolve(TrainOptions, named | {"epochs": 2, "epsilon": 1.0})
    assert (settings.epochs, settings.max_length, settings.strength, settings.epsilon) == (2, 50, None, 1)
    assert [resolve(CompareOptions, named | {"seeds": given}).seeds for given in (None, 4)] == [3, 4]


def test_defaults_follow_the_amount_of_text_unless_given(reviews):
    small, large = (recipe(["word " * 250] * rows) for rows in (2000, 24_000))
    assert (small.epochs, small.embedding_learning_rate) == (30, 0.001)
    assert (large.epochs, large.embedding_learning_rate) == (8, 0.0003)
    given = read_classifier(CompareOptions(data=reviews, model="cnn", epochs=7))[1].main
    assert (given.epochs, given.hidden_size) == (7, 100)


def test_fine_tuning_defaults_follow_the_model_and_the_rows(monkeypatch):
    def fine_tuning(rows, width, longest):
        config = SimpleNamespace(get_text_config=lambda: SimpleNamespace(hidden_size=width))
        monkeypatch.setattr(hub, "open_config", lambda name: config)
        monkeypatch.setattr(hub, "open_tokenizer", lambda name: None)
        monkeypatch.setattr(hub, "length_limit", lambda *given: longest)
        return recipe(["a text"] * rows, model="a/b")

    base, small = fine_tuning(9000, 768, 8192), fine_tuning(500, 384, 128)
    assert (base.learning_rate, base.epochs, base.max_length) == (3e-5, 3, 512)
    assert (small.learning_rate, small.epochs, small.max_length) == (1e-4, 5, 128)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch = 3", "no setting 'epoch'. Did you mean 'epochs'"),
        ("epochs = 0", "`epochs` cannot be 0"),
        ("strength = inf", "`strength` cannot be inf"),
        ("model = cnn", "not UTF-8 TOML"),
        ("strength = 1\nepsilon = 1", "not both"),
        ("steps = 2", "`steps` is for pgd, freelb, not fgm"),
        ("objective = 'vat'\nalpha = 0.2", "`alpha` is for .*, not vat"),
        ("model = 'LSTM'", "Give lstm, cnn.* or a Hugging Face model"),
        ("model = 'a/bert'\nhidden_size = 4", "`hidden_size` is for lstm or cnn"),
    ],
)
def test_a_bad_file_names_its_fault(reviews, tmp_path, content, message):
    (tmp_path / "c.toml").write_text(content)
    with pytest.raises(UnhorseError, match=message):
        unhorse.train(reviews, tmp_path / "run", config=tmp_path / "c.toml")
