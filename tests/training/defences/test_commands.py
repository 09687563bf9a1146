import json
import random
from dataclasses import replace

import numpy as np
import pytest
from prepared import CPU, classifier_training

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.data.examples import Examples
from unhorse.experiments.classifiers.robustness import swap_audits
from unhorse.settings.training import Settings
from unhorse.training import loop

# "film" gives a text's class away, but may become "movie". "superb" and "awful" do so too, less often.
TABLE = {"film": ["movie", "flick"], "movie": ["film"], "superb": ["splendid"], "awful": ["dire"]}


def made_up(count, seed):
    draw, rows = random.Random(seed), []
    for index in range(count):
        label, shortcut, cues = [
            ("good", "film", ["superb", "awful"]),
            ("bad", "movie", ["awful", "superb"]),
        ][index % 2]
        words = [
            *draw.choices(["plot", "scene", "actor", "music", "story"], k=8),
            shortcut,
            cues[draw.random() < 0.1],
        ]
        rows.append((" ".join(draw.sample(words, len(words))), label))
    return rows


TRAIN, TEST = made_up(300, 0), made_up(60, 1)


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    path = tmp_path_factory.mktemp("table") / "table.json"
    path.write_text(json.dumps(TABLE))
    return path


@pytest.fixture(scope="module")
def options(quick, table):
    return quick | {
        "objective": "none",
        "substitutes": table,
        "attack_preset": "paper",
        "epochs": 8,
        "test": TEST,
    }


@pytest.fixture(scope="module")
def compared(options, tmp_path_factory):
    out = tmp_path_factory.mktemp("defended")
    return unhorse.compare(
        TRAIN, out, model="cnn", defence="certified", seeds=2, workers=1, audit_rows=30, **options
    ), out


@pytest.mark.parametrize(("defence", "floor"), [("augment", 0.4), ("triplet", 0.7)])
@pytest.mark.slow
def test_a_defence_unlearns_the_word_that_can_be_swapped(defence, floor, options, table, tmp_path):
    """Undefended, nothing survives. Augment keeps from 0.5 to 0.9, by seed and by processor."""
    unhorse.train(TRAIN, tmp_path / "model", defence=defence, **options)
    audit = unhorse.attack(
        tmp_path / "model", TEST, tmp_path / "audit", substitutes=table, preset="paper", progress=False
    )
    assert audit.robust_accuracy > floor


@pytest.mark.slow
def test_a_comparison_defends_one_arm_and_nests_its_figures(compared):
    result, out = compared
    found = result.robustness
    assert found.arms["vanilla"].mean < 0.3 < 0.7 < found.certified["adversarial"].mean
    for arm, certified in found.certified.items():
        assert certified.mean <= found.arms[arm].mean <= found.clean[arm]
    assert (list(found.certified), list(found.unseen)) == (
        ["vanilla", "adversarial", "noise"],
        ["typos", "wordnet"],
    )
    assert found.unseen["typos"]["adversarial"].mean < found.arms["adversarial"].mean
    assert "flick" in unhorse.load(out / "adversarial").tokenizer.words
    assert "flick" not in unhorse.load(out / "vanilla").tokenizer.words
    page = (out / "report.html").read_text()
    assert "the certified defence changed clean accuracy by" in page
    assert "The defended model is in" in page


@pytest.mark.parametrize("arm", ["adversarial", "vanilla"])
def test_no_attack_breaks_a_certified_row(compared, arm, table, write_csv, tmp_path, capsys):
    data, model = write_csv(tmp_path / "test.csv", TEST), compared[1] / arm
    flags = ["--substitutes", str(table), "--preset", "paper", "--limit", "40", "--json"]
    assert run(["certify", str(model), str(data), *flags]) == 0
    proof = json.loads(capsys.readouterr().out)
    assert (
        run(["attack", str(model), str(data), "--out", str(tmp_path / "audit"), "--max-changed", "1", *flags])
        == 0
    )
    audit = json.loads(capsys.readouterr().out)
    assert not {one["row"] for one in audit["examples"]} & set(proof["certified_rows"])
    assert (
        proof["certified_accuracy"]
        <= audit["robust_accuracy"]
        <= audit["clean_accuracy"]
        == proof["clean_accuracy"]
    )
    assert (proof["certified_accuracy"] > 0.7) == (arm == "adversarial")


@pytest.mark.parametrize("defence", ["augment", "certified", "augment+triplet"])
def test_a_defended_fit_resumes_inside_an_epoch(defence, table, tmp_path, monkeypatch):
    def interrupt(epochs):
        if epochs > 1.6:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "_CHECKPOINT_STEPS", 3)
    training = classifier_training(
        TRAIN,
        model="cnn",
        defence=defence,
        substitutes=[str(table)],
        attack_preset="paper",
        epochs=2,
        embedding_size=8,
        hidden_size=4,
    )
    arguments = replace(training, objective=unhorse.FGM()), 0, CPU
    with pytest.raises(KeyboardInterrupt):
        loop.train(*arguments, tmp_path / "c", interrupt)
    assert loop.train(*arguments, tmp_path / "c")[1] == loop.train(*arguments)[1]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"defence": "certified"}, "needs `model='cnn'`"),
        ({"defence": "triplet", "model": "owner/model"}, "For this one use augment"),
        ({"substitutes": "typos"}, "does nothing without `defence`"),
        ({"defence": "triplet", "substitutes": "nope.json"}, "There is no file nope.json"),
        ({"defence": "augment", "epochs": 1}, "starts in the second epoch"),
    ],
)
def test_mistakes_are_named_before_training(given, message, tmp_path):
    with pytest.raises(UnhorseError, match=message):
        unhorse.train(TRAIN, tmp_path / "run", progress=False, **given)
    assert not (tmp_path / "run").exists()


def test_a_model_that_cannot_be_certified_is_told_which_can(tmp_path):
    unhorse.train(TRAIN, tmp_path, epochs=1, progress=False)
    with pytest.raises(UnhorseError, match=r"`model='cnn'`.*`defence='certified'`"):
        unhorse.certify(tmp_path, TEST)


@pytest.mark.hf
@pytest.mark.slow
def test_a_hugging_face_model_trains_on_the_texts_that_fool_it(table, tmp_path):
    import tiny

    swaps = {"substitutes": table, "progress": False}
    base = tiny.save_base(tmp_path / "base", "bert", [*(text for text, _ in TRAIN), "flick splendid dire"])
    settings = {"model": base, "objective": "none", "learning_rate": 0.003, "epochs": 10, "patience": 10}
    plain = unhorse.train(TRAIN, tmp_path / "plain", progress=False, **settings)
    defended = unhorse.train(
        TRAIN, tmp_path / "defended", defence="augment", attack_preset="paper", **swaps, **settings
    )
    assert defended.epochs[0] == plain.epochs[0]
    before, after = (
        unhorse.attack(tmp_path / name, TEST, preset="paper", max_edits=1, **swaps)
        for name in ("plain", "defended")
    )
    assert before.robust_accuracy < 0.1 < 0.5 < after.robust_accuracy
    assert unhorse.load(tmp_path / "defended").defence == "augment"


def test_a_certificate_notes_cut_texts_and_other_swaps_than_those_of_training(options, table, tmp_path):
    unhorse.train(
        TRAIN, tmp_path, **options | {"model": "cnn", "defence": "certified", "max_length": 10, "epochs": 1}
    )
    result = unhorse.certify(tmp_path, [*TEST, (TEST[0][0] + " plot", "good")], substitutes=table)
    assert result.note_codes[-2:] == ["truncated", "other_swaps"]
    assert "10 tokens: 1" in result.notes[-2]
    assert "--substitutes table.json --preset paper" in result.notes[-1]
    assert not unhorse.certify(tmp_path, TEST, substitutes=table, preset="paper").notes


@pytest.mark.parametrize("defence", ["augment", "triplet"])
def test_a_table_without_any_of_the_words_is_refused(defence, options, tmp_path):
    (other := tmp_path / "other.json").write_text('{"zebra": ["horse"]}')
    with pytest.raises(UnhorseError, match="nothing to do"):
        unhorse.train(TRAIN, tmp_path / "run", defence=defence, **options | {"substitutes": other})


def test_an_audit_counts_the_texts_that_outlast_its_queries(options, table, tmp_path):
    unhorse.train(TRAIN, tmp_path, **options | {"epochs": 1, "defence": "triplet"})
    model = unhorse.load(tmp_path)
    settings = Settings(substitutes=[str(table)], attack_preset="paper", defence="triplet")
    rows = Examples(*map(list, zip(*TEST, strict=True)))
    right = np.equal(np.take(model.classes, model.probabilities(rows.texts).argmax(1)), rows.labels).sum()
    (audit,) = swap_audits(settings, model.classes, [rows], len(rows))
    assert replace(audit, max_queries=1).attack(model).out_of_queries == right > 0
    assert replace(audit, max_queries=1000).attack(model).out_of_queries == 0
