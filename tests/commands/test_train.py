import json
import random
import shlex

import pytest
import torch
from noted import note_of

import unhorse
from unhorse import UnhorseError
from unhorse.adversary.objectives import OBJECTIVES
from unhorse.commands.cli.app import run


@pytest.mark.parametrize(
    ("model", "objective"), [("cnn", "none"), ("cnn", "vat"), *(("lstm", name) for name in OBJECTIVES)]
)
def test_it_learns_and_its_folder_is_the_model(reviews, quick, tmp_path, model, objective):
    state = torch.get_rng_state()
    result = unhorse.train(reviews, tmp_path, model=model, objective=objective, **quick)
    assert result.test_interval.high > result.test_accuracy > 0.75
    predictions = unhorse.predict(tmp_path, text=["a dull, lazy film", "a superb, witty film"]).predictions
    assert [p.label for p in predictions] == ["bad", "good"]
    assert torch.equal(torch.get_rng_state(), state)


def test_it_repeats_a_seed_of_a_comparison(compared, reviews, quick, tmp_path):
    assert unhorse.train(reviews, tmp_path, **quick).epochs == compared[0].arms["adversarial"].runs[0].epochs


def test_nbsvm_is_the_model_that_a_comparison_keeps(compared, reviews, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    result = unhorse.train(reviews, "nbsvm", model="nbsvm", progress=False)
    assert result.test_accuracy == compared[0].arms["nbsvm"].accuracy
    for kept in (compared[1] / "nbsvm").iterdir():
        assert (tmp_path / "nbsvm" / kept.name).read_bytes() == kept.read_bytes()
    assert run([*shlex.split(result.command)[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == result.model_dump()


def test_the_chosen_metric_leads_the_output(reviews, tmp_path, capsys):
    assert (
        run(["train", str(reviews), "--out", str(tmp_path), "--model", "nbsvm", "--metric", "macro-f1"]) == 0
    )
    starts = [" ".join(line.split()[:2]) for line in capsys.readouterr().out.splitlines()]
    assert starts[:3] == ["Test macro-F1", "Test accuracy", "Dev macro-F1"]


@pytest.mark.parametrize(
    ("command", "given", "message"),
    [
        (unhorse.train, {"epochs": 3, "objective": "pgd"}, "Leave out `objective`, `epochs`"),
        (unhorse.train, {"defence": "augment"}, "Leave out `defence`"),
        (unhorse.train, {"unlabelled": ["a film"]}, "Leave out `unlabelled`"),
        (unhorse.compare, {}, "an arm of every comparison"),
        (unhorse.study, {}, "an arm of every comparison"),
    ],
)
def test_what_nbsvm_cannot_do_is_refused(reviews, tmp_path, command, given, message):
    with pytest.raises(UnhorseError, match=message):
        command(reviews, tmp_path / "out", model="nbsvm", **given)
    assert not (tmp_path / "out").exists()


def test_overlap_and_truncation_are_reported_and_only_training_words_known(make_reviews, quick, tmp_path):
    rows = make_reviews(90)
    dev, test = (
        [("devword one", "bad"), ("devword two", "good")],
        [("testword", "bad"), ("testword !", "bad")],
    )
    result = unhorse.train(rows, tmp_path, dev=dev, test=test + rows[:3], max_length=10, **quick)
    assert result.data.test_overlap == 3
    assert result.data.truncated == sum(len(text.split()) + 1 > 10 for text, _ in rows + rows[:3])
    assert "3 of 5" in note_of(result, "test_overlap")
    vocabulary = json.loads((tmp_path / "tokenizer.json").read_text())["model"]["vocab"]
    assert "film" in vocabulary
    assert not {"devword", "testword"} & vocabulary.keys()
    assert result.command.startswith("unhorse.train(data=data, dev=dev, test=test, ")


def test_a_folder_with_train_and_test_brings_its_own_test_rows(make_reviews, quick, tmp_path):
    for index, (text, label) in enumerate(make_reviews(60)):
        folder = tmp_path / "data" / ("test" if index < 25 else "train") / label
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{index}.txt").write_text(text)
    data = unhorse.train(tmp_path / "data", tmp_path / "out", **quick).data
    assert (data.test_rows, data.train_rows + data.dev_rows) == (25, 35)
    assert (
        unhorse.train(make_reviews(60), tmp_path / "other", test=tmp_path / "data", **quick).data.test_rows
        == 25
    )


def test_columns_and_skipped_rows_are_said_first_and_hold_for_every_file(
    make_reviews, quick, tmp_path, capsys
):
    train = [{"review": text, "label": label} for text, label in [*make_reviews(300), ("", "bad")]]
    test = [{"text": "an id", "review": text, "label": label} for text, label in make_reviews(60, seed=1)]
    assert unhorse.train(train, tmp_path, test=test, **quick | {"progress": True}).test_accuracy > 0.75
    first, second, *_ = capsys.readouterr().err.splitlines()
    assert "texts from 'review', 3 classes from 'label'" in first
    assert "skipped 1 row" in second


def test_a_fit_that_learnt_nothing_says_so(reviews, quick, tmp_path):
    result = unhorse.train(reviews, tmp_path, dev=[("superb", "good")], **quick)
    assert "no_skill" in result.note_codes


def test_a_radius_without_an_objective_is_noted(reviews, quick, tmp_path):
    result = unhorse.train(reviews, tmp_path, objective="none", strength=0.1, **quick | {"epochs": 1})
    assert "--strength" in note_of(result, "idle_setting")


def test_numbered_labels_with_gaps_come_back_as_written(make_reviews, quick, tmp_path):
    stars = {"bad": 1, "so-so": 5, "good": 10}
    unhorse.train([(text, stars[label]) for text, label in make_reviews(300)], tmp_path, **quick)
    found = unhorse.predict(tmp_path, ["dull lazy", "average middling", "superb witty"]).predictions
    assert [one.label for one in found] == ["1", "5", "10"]


def test_texts_with_no_shared_word_are_refused_before_the_folder_is_made(quick, tmp_path):
    with pytest.raises(UnhorseError, match="nothing to learn"):
        unhorse.train([(f"id{n}", n % 2) for n in range(40)], tmp_path / "out", **quick)
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not (torch.cuda.is_available() or torch.backends.mps.is_available()), reason="no GPU")
@pytest.mark.parametrize("model", ["lstm", "cnn"])
def test_a_model_trained_on_a_gpu_predicts_the_same_on_the_cpu(reviews, quick, tmp_path, model):
    unhorse.compare(reviews, tmp_path, seeds=2, model=model, **quick | {"device": "auto"})
    on_gpu, on_cpu = (unhorse.explain(tmp_path / "noise", "a witty film", device=d) for d in ("auto", "cpu"))
    assert on_gpu.original.model_dump() == pytest.approx(on_cpu.original.model_dump(), abs=1e-2)


def test_the_posters_preset_yields_to_other_settings_and_keeps_long_test_texts(make_reviews, quick, tmp_path):
    rows = make_reviews(90) + [(f"{text} {'plot ' * 100}", label) for text, label in make_reviews(30, seed=1)]
    sizes = {"embedding_size": 8, "hidden_size": 4, "epochs": 1, "progress": False}
    result = unhorse.train(rows, tmp_path, test=rows[80:], preset="poster", strength=0.1, **sizes)
    used, data = result.settings, result.data
    assert (used.objective, used.alpha, used.optimizer, used.learning_rate) == ("fgsm", 0.25, "adadelta", 1)
    assert (used.epsilon, used.strength, used.hidden_size) == (None, 0.1, 4)
    assert (data.train_rows + data.dev_rows, data.test_rows) == (90, 40)
    with pytest.raises(UnhorseError, match="`shorter_than=3` leaves"):
        unhorse.train(rows, tmp_path / "other", shorter_than=3, **quick)


@pytest.mark.parametrize(
    ("filler", "cues", "gap"),
    [
        ("电影 故事 演员 音乐 这部 真的", ("精彩", "无聊"), ""),
        ("หนัง เรื่อง นี้ เพลง มาก", ("สนุก", "แย่"), ""),
        ("यह फिल्म कहानी बहुत है", ("दिल", "दाल"), " "),
        ("le film était très long", ("pêche", "péché"), " "),
    ],
)
def test_other_scripts_are_learnt_even_where_only_marks_differ(filler, cues, gap, quick, tmp_path):
    draw = random.Random(0)
    words = [[*draw.choices(filler.split(), k=5), cues[row % 2]] for row in range(200)]
    rows = [(gap.join(draw.sample(some, 6)), some[-1]) for some in words]
    assert unhorse.train(rows, tmp_path, **quick | {"objective": "none", "epochs": 12}).test_accuracy > 0.9
