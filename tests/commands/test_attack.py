import csv
import json
import shlex
import shutil
import sys

import numpy as np
import pandas
import pytest
import torch
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unhorse
from unhorse import UnhorseError
from unhorse.audit.searches.runner import Attacker
from unhorse.commands.cli.app import run

ROWS = [
    ("=good film, all told", "pos"),
    ("good story with good music", "pos"),
    ("fine film and fine story", "pos"),
    ("nothing to see here", "pos"),
    ("good film in every way", "neg"),
    ("", "neg"),
]


def sentiment(texts):
    positive = np.array([0.8 if "good" in text or "decent" not in text else 0.3 for text in texts])
    return np.stack([1 - positive, positive], 1)


@pytest.fixture
def audit(tmp_path):
    table = tmp_path / "table.json"
    table.write_text(json.dumps({"good": ["decent"], "fine": ["nice"]}))

    def run(model=sentiment, data=ROWS, out="audit", **settings):
        usual = {"substitutes": table, "preset": "paper", "max_changed": 0.5, "progress": False}
        return unhorse.attack(model, data, tmp_path / out, **usual | settings)

    return run


def test_the_figures_equal_a_count_by_hand(audit):
    result = audit()
    assert result.counts.model_dump() == {
        "wrong": 1,
        "fooled": 2,
        "robust": 1,
        "unchangeable": 1,
        "skipped": 1,
    }
    assert (result.clean_accuracy, result.robust_accuracy, result.success_rate) == (4 / 5, 2 / 5, 2 / 4)
    assert result.mean_changed == pytest.approx((1 / 4 + 2 / 5) / 2)
    assert [(point.limit, point.accuracy) for point in result.by_edits] == [(0, 0.8), (1, 0.6), (2, 0.4)]
    assert (result.by_queries[0].accuracy, result.by_queries[-1].accuracy) == (0.8, 0.4)
    assert [(swap.word, swap.substitute, swap.uses) for swap in result.swaps] == [("good", "decent", 3)]
    assert [(one.row, one.adversarial) for one in result.examples] == [
        (1, "=decent film, all told"),
        (2, "decent story with decent music"),
    ]


def test_the_examples_are_exported_exactly_and_safely(audit, tmp_path):
    result, out = audit(), tmp_path / "audit"
    lines = (out / "examples.jsonl").read_text().splitlines()
    assert [json.loads(line) for line in lines] == result.model_dump()["examples"]
    with (out / "examples.csv").open(newline="", encoding="utf-8-sig") as file:
        first = next(csv.DictReader(file))
    assert (first["adversarial"], first["predicted"]) == ("'=decent film, all told", "neg")


def test_means_over_no_successes_are_null(audit, tmp_path):
    result = audit(data=ROWS[3:5])
    assert (result.success_rate, result.mean_queries, result.mean_changed) == (None, None, None)
    assert "Nothing was tested" in result.summary[0]
    assert "NaN" not in (tmp_path / "audit/result.json").read_text()


@pytest.mark.parametrize("arm", ["vanilla", "nbsvm"])
def test_every_example_fools_the_reloaded_model(compared, reviews, tmp_path, arm):
    model = compared[1] / arm
    result = unhorse.attack(model, reviews, tmp_path, limit=60, substitutes="typos", progress=False)
    again = unhorse.predict(model, [one.adversarial for one in result.examples]).predictions
    assert len(again) > 10
    assert [one.label for one in again] == [one.after.label for one in result.examples]
    assert all(one.after.label != one.label == one.before.label for one in result.examples)


def test_the_reports_command_gives_the_same_numbers_afresh(compared, reviews, tmp_path, capsys):
    settings = {"limit": 20, "substitutes": "typos", "attack": "genetic", "seed": 3, "max_queries": 300}
    result = unhorse.attack(compared[1] / "vanilla", reviews, tmp_path / "audit", progress=False, **settings)
    shutil.rmtree(tmp_path / "audit")
    assert run([*shlex.split(result.command)[1:], "--json"]) == 0
    assert result.examples
    assert json.loads(capsys.readouterr().out) == result.model_dump()


def test_a_model_in_training_mode_is_attacked_without_dropout_and_handed_back(audit, compared, reviews):
    model, settings = unhorse.load(compared[1] / "vanilla"), {"limit": 30, "substitutes": "typos"}
    expected = audit(model, reviews, "eval", **settings)
    model.network.train()
    assert audit(model, reviews, **settings).examples == expected.examples
    assert model.network.training
    assert all(weights.grad is None for weights in model.network.parameters())


def test_a_scikit_learn_pipeline_brings_its_own_class_names(audit):
    pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(["good", "decent"], ["POS", "Zneg"])
    (example,) = audit(pipeline, [("good film", "pos")]).examples
    assert (example.label, example.after.label) == ("pos", "Zneg")


def test_labels_that_match_no_class_are_asked_about(audit, compared):
    model, rows = compared[1] / "vanilla", [("a superb witty film", "5"), ("a dull lazy film", "1")]
    with pytest.raises(UnhorseError, match=r"classes are \['bad', 'good', 'so-so'\].*`label_map="):
        audit(model, rows)
    assert audit(model, rows, label_map={5: "good", 1: "bad"}).clean_accuracy == 1


def test_a_label_map_numbers_a_functions_columns(audit):
    rows = [("good film", "1"), ("decent film", "2")]
    result = audit(data=rows, label_map={1: 1, 2: 0})
    assert (result.clean_accuracy, result.examples[0].after.label, result.notes) == (1, "2", [])
    with pytest.raises(UnhorseError, match=r"no class for the labels \['2'\]"):
        audit(data=rows, label_map={1: 1})


def named(texts):
    return [{"pos": yes, "neg": no} for no, yes in sentiment(texts)]


def in_twos(texts):
    assert len(texts) <= 2
    return sentiment(texts)


@pytest.mark.parametrize(
    "model",
    [
        named,
        lambda texts: pandas.DataFrame(named(texts)),
        lambda texts: [[{"label": name, "score": p} for name, p in row.items()] for row in named(texts)],
        lambda texts: torch.tensor(sentiment(texts), requires_grad=True),
        lambda texts: np.where(sentiment(texts)[:, 1:] > 0.5, [0.2, 0.8], 0.5),
        in_twos,
    ],
    ids=["dicts", "frame", "pipeline", "tensor", "a tie", "small batches"],
)
def test_functions_as_people_write_them(audit, model):
    result = audit(model)
    assert (result.clean_accuracy, result.robust_accuracy) == (4 / 5, 2 / 5)


def test_an_outage_stops_the_audit_and_the_same_call_goes_on(audit):
    rows, down = [(f"good film {'late' * (n >= 32)} {n}", "pos") for n in range(64)], True

    def service(texts):
        if down and any("decent film late" in text for text in texts):
            raise ConnectionError("refused")
        return sentiment(texts)

    with pytest.raises(UnhorseError, match=r"\d+ of \d+ texts the model failed with ConnectionError"):
        audit(service, rows, label_map={"pos": 1})
    down = False
    assert audit(service, rows, label_map={"pos": 1}).counts.fooled == 64


def test_protected_words_stay_in_any_case_and_in_compounds(audit):
    assert audit(protect=["Feel-GOOD"]).counts.fooled == 0


def test_limit_draws_from_the_whole_of_a_sorted_file(audit):
    rows = [(f"good film {n}", "pos") for n in range(100)] + [(f"dull film {n}", "neg") for n in range(100)]
    first, second = (audit(data=rows, out=str(seed), limit=40, seed=seed) for seed in (0, 1))
    assert first.counts.fooled + first.counts.wrong == 40
    assert 10 < first.counts.wrong < 30
    assert [one.row for one in first.examples] != [one.row for one in second.examples]


def test_an_interrupted_audit_resumes_to_the_same_result(audit, interrupt):
    rows = [(f"good film and good story {n}", "pos" if n % 5 else "neg") for n in range(100)]
    whole, calls = audit(data=rows, out="whole", attack="genetic"), interrupt(Attacker, "attempts", at=4)
    with pytest.raises(KeyboardInterrupt):
        audit(data=rows, attack="genetic")
    for _ in range(2):
        assert audit(data=rows, attack="genetic").examples == whole.examples
    parts = [part for _, _, part, *_ in calls]
    assert parts.pop(3) == parts[3]
    assert sorted(row.number for part in parts for row in part) == list(range(1, 101))


def test_another_model_table_or_setting_is_refused_by_name(audit, tmp_path):
    audit()
    with pytest.raises(UnhorseError, match="`max_queries` was 5000, now 9"):
        audit(max_queries=9)
    with pytest.raises(UnhorseError, match="hash of the model"):
        audit(lambda texts: sentiment(texts)[:, ::-1])
    (tmp_path / "table.json").write_text('{"good": ["fair"]}')
    with pytest.raises(UnhorseError, match="hash of `substitutes`"):
        audit()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": lambda texts: "pos"}, "row of class probabilities"),
        ({"model": lambda texts: [[2.0, -1.0]] * len(texts)}, "not probabilities"),
        ({"model": "no_such_module:predict"}, "Cannot import no_such_module:predict"),
        ({"model": lambda texts: sys.exit(0)}, "called sys.exit"),
        ({"model": "serve.py"}, "serve.py:predict"),
        ({"substitutes": "."}, "is a folder"),
        ({"similarity_model": "a/b"}, "nothing without `min_similarity`"),
        ({"attack": "hotflip"}, "needs a gradient"),
        ({"target": "meh"}, "no class 'meh'"),
        ({"substitutes": "nowhere.json"}, "no file nowhere.json"),
        ({"max_changed": 25}, "`max_changed` cannot be 25"),
        ({"limt": 3}, "Did you mean 'limit'"),
        ({"label_map": ["pos"]}, "LABEL=CLASS"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(audit, tmp_path, arguments, message):
    with pytest.raises(UnhorseError, match=message):
        audit(**arguments)
    assert not (tmp_path / "audit").exists()
