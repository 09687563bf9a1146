import pytest
from noted import note_of

import unhorse
from unhorse import UnhorseError
from unhorse.experiments.classifiers.recipes import read_classifier
from unhorse.models.kinds import kind_of
from unhorse.settings.commands import CompareOptions
from unhorse.settings.training import Settings


@pytest.fixture(scope="module")
def texts(make_reviews):
    return [text for text, _ in make_reviews(100, seed=7)]


@pytest.fixture
def train(reviews, quick, tmp_path_factory):
    def run(**options):
        return unhorse.train(
            reviews, tmp_path_factory.mktemp("out"), **quick | {"objective": "vat", "epochs": 2} | options
        )

    return run


def test_vat_trains_on_them_through_the_divergence_alone(train, texts):
    def loss(**options):
        return train(strength=0.3, unlabelled=texts, **options).epochs[-1].dev_loss

    assert loss(consistency=0) == pytest.approx(loss(objective="none"), abs=1e-6)
    assert loss() != pytest.approx(loss(objective="none"), abs=1e-3)


def test_they_teach_words_that_no_labelled_text_has(reviews, make_reviews, quick, tmp_path):
    new = {"good": "zyzzyva", "bad": "quagga", "so-so": "numbat"}
    texts = [f"{new[label]} {text}" for text, label in make_reviews(900, seed=7)]
    unhorse.train(reviews, tmp_path, unlabelled=texts, **quick)
    found = unhorse.predict(tmp_path, text=[f"The {word} film was {word}." for word in new.values()])
    assert [one.label for one in found.predictions] == list(new)


@pytest.mark.slow
def test_every_form_gives_the_same_model(train, texts, write_csv, tmp_path):
    (tmp_path / "lines.txt").write_text(
        "\ufeff" + "\r\n".join(texts) + "\r\n\r\n", encoding="utf-8", newline=""
    )
    (tmp_path / "unsup").mkdir()
    for number, text in enumerate(texts):
        (tmp_path / "unsup" / f"{number:03}.txt").write_text(text)
    table = write_csv(tmp_path / "table.csv", [(text, "") for text in texts])
    expected = train(unlabelled=texts)
    assert expected.data.unlabelled_rows == 100
    for source in (tmp_path / "lines.txt", tmp_path / "unsup", table):
        assert train(unlabelled=source).epochs == expected.epochs


def test_held_out_texts_are_never_trained_on(train, texts):
    test = [(text, "good") for text in texts[:10]]
    result = train(unlabelled=[text.upper() for text in texts], test=test)
    assert result.data.unlabelled_rows == 90
    assert ": 10" in note_of(result, "unlabelled_overlap")
    with pytest.raises(UnhorseError, match="no text beyond"):
        train(unlabelled=texts[:10], test=test)


def test_an_objective_that_would_ignore_them_is_refused(train, texts):
    with pytest.raises(UnhorseError, match="only with vat or smart"):
        train(unlabelled=texts, objective="fgm", model="owner/model", embedding_size=None, hidden_size=None)


@pytest.mark.slow
def test_a_comparison_says_which_arm_read_them_and_notices_other_texts(reviews, texts, quick, tmp_path):
    options = quick | {"objective": "vat", "epochs": 1, "seeds": 2, "workers": 1}
    result = unhorse.compare(reviews, tmp_path, unlabelled=texts, **options)
    assert "unlabelled_in_one_arm" in result.note_codes
    with pytest.raises(UnhorseError, match="the hash of `unlabelled`"):
        unhorse.compare(reviews, tmp_path, unlabelled=texts[1:], **options)


def test_pretraining_a_language_model_equals_training_one_and_starting_from_it(
    make_reviews, texts, quick, tmp_path
):
    rows, dev, test = (make_reviews(count, seed) for seed, count in enumerate((60, 30, 30)))
    options = quick | {"dev": dev, "test": test, "epochs": 2}
    own = unhorse.train(rows, tmp_path / "own", unlabelled=texts[:20], pretraining="lm", **options)
    in_order = read_classifier(CompareOptions(data=rows, dev=dev, test=test))[0].rows[0].train.texts
    corpus, held_out = in_order + texts[:20], [text for text, _ in dev]
    sizes = {"embedding_size": 16, "hidden_size": 8, "objective": "none", "tokens": "words"}
    unhorse.lm_train(corpus, tmp_path / "lm", dev=held_out, test=held_out, progress=False, **sizes)
    started = unhorse.train(rows, tmp_path / "started", init=tmp_path / "lm", **options)
    assert [one.dev_loss for one in own.epochs] == pytest.approx(
        [one.dev_loss for one in started.epochs], abs=1e-5
    )


@pytest.mark.parametrize(
    ("given", "tokens", "expected"),
    [
        ({}, 6_000_000, ("lm", 256)),
        ({}, 1000, ("vectors", 32)),
        ({"model": "cnn"}, 6_000_000, ("vectors", 100)),
        ({"pretraining": "vectors"}, 6_000_000, ("vectors", 32)),
        ({"pretraining": "lm", "hidden_size": 8}, 0, ("lm", 8)),
    ],
)
def test_only_much_text_is_worth_a_language_model(given, tokens, expected):
    settings = Settings(**given)
    recipe = kind_of(settings.model).defaults(settings, ["a text"], ["word " * tokens]) | given
    assert (recipe["pretraining"], recipe["hidden_size"]) == expected
