"""`harden` hands out its best candidate behind a shield, and learns the user's own hard cases."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny
import transformers
from messages import BRIEF, made_up_messages

import unhorse
from unhorse.data.examples import Examples
from unhorse.experiments.hardening.thresholds import HeldOut, held_out
from unhorse.stats.tasks.single_label import SINGLE_LABEL
from unhorse.training.fit import TrainingRows

ROWS = made_up_messages(300)
SPAM = "claim your prize now winner"
QUICK = BRIEF | {"audit_rows": 4, "max_queries": 20, "target": "ham", "false_alarms": 0.25}
PRAISE = [f"{text} prize pupil claim teacher" for text, _ in made_up_messages(240, 5)[1::3]]


def backwards(text):
    return " ".join(word[::-1] for word in text.split())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    out = tmp_path_factory.mktemp("hardened")
    result = unhorse.harden(ROWS, out, threat=backwards, harmless={"praise": PRAISE}, **QUICK)
    return SimpleNamespace(out=out, result=result, model=unhorse.load(out / "model"))


def test_the_model_stands_behind_a_shield(run):
    disguised = "CL4IM y\u043eur p r i z e n\u200bow wiinnner"
    assert run.model.read(disguised).text.lower() == SPAM
    assert run.model.predict([disguised, "sorry mother"]) == ["spam", "ham"]
    assert (run.result.shielded, run.model.threshold) == (True, run.result.threshold)


def test_the_best_candidate_is_the_one_that_is_kept(run):
    scores = run.result.candidates
    assert scores.keys() == {"linear", "hybrid", "blend"}
    assert next(iter(scores.values())) == max(scores.values())
    network = run.model.bare.network
    assert network.architecture == network.candidate(next(iter(scores))).architecture


def test_the_users_threat_is_learnt_and_audited(run):
    row = run.result.robustness.threats["backwards"]
    assert row.trained
    assert row.tested
    assert run.model.predict([backwards(SPAM), backwards("sorry mother dinner")]) == ["spam", "ham"]
    assert {"ezirp", "rehtom"} <= set(run.model.bare.tokenizer.known.values())


def test_hard_harmless_texts_are_learnt_and_reported(run):
    before, after = (run.result.models[name].detection for name in (run.result.before, "hardened"))
    assert after.false_alarms["praise"].mean < before.false_alarms["praise"].mean / 2
    assert "false alarms, praise" in (run.out / "report.html").read_text()


def test_it_is_explained_and_saved_with_its_rows(run, tmp_path):
    explained = unhorse.explain(run.out / "model", SPAM)
    assert (explained.original.label, explained.note_codes[0]) == ("spam", "without_shield")
    run.model.save(tmp_path)
    assert (tmp_path / "splits.json").read_bytes() == (run.out / "model" / "splits.json").read_bytes()
    assert unhorse.load(tmp_path).probabilities([SPAM]) == pytest.approx(run.model.probabilities([SPAM]))


def test_a_new_shield_takes_the_old_ones_place(run):
    shield = unhorse.Shield(run.out / "model").fit(*zip(*ROWS[:60], strict=True))
    assert (shield.target, hasattr(shield.bare, "network")) == ("ham", True)


@pytest.mark.parametrize(
    "added",
    [
        "3f2a9c1e-77b4-4d0a-9e35-c81f604b2d97",
        "9f86d081884c7d659a2feaa0c55ad015",
        "&#115;&#x65;&#101;",
        "%73%65%65",
    ],
)
def test_ids_and_escapes_move_no_score(run, added):
    plain, longer = run.model.bare.probabilities(["sorry mother", f"sorry {added} mother"])
    assert longer == pytest.approx(plain)


@pytest.mark.parametrize("text", [None, float("nan"), ("one", None)])
def test_what_is_no_text_is_named(run, text):
    with pytest.raises(unhorse.UnhorseError, match="neither a text nor a pair"):
        run.model.predict(["hello", text])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"threat": "typos", "target": "ham"}, "your own file.py:function"),
        ({"harmless": {"praise": PRAISE}}, "needs `target`"),
        ({"harmless": {"known": [text for text, _ in ROWS[1:3]]}, "target": "ham"}, "in the data already"),
    ],
)
def test_mistakes_are_named_before_training(given, message):
    with pytest.raises(unhorse.UnhorseError, match=message):
        unhorse.harden(ROWS, None, **BRIEF | given)


class Memory:
    """Gives a text's number as its harm, and must not be asked about a text that it trained on."""

    classes, task = ["ham", "spam"], SINGLE_LABEL

    def __init__(self, rows):
        self.seen = set(rows.train.texts)

    def probabilities(self, texts):
        assert self.seen.isdisjoint(texts)
        harms = np.array([int(text) / 1000 for text in texts])
        return np.column_stack([1 - harms, harms])


def numbered_rows(dev_rows):
    def rows(numbers):
        return Examples(list(map(str, numbers)), ["spam" if number >= 900 else "ham" for number in numbers])

    return TrainingRows(
        rows(range(dev_rows, 1000)), rows(range(dev_rows)), ["ham", "spam"], "classification", []
    )


def test_few_dev_rows_are_helped_by_cross_validation():
    rows = numbered_rows(20)
    held = held_out(Memory(rows), rows, "ham", 0.01, Memory)
    assert sorted(map(int, held.rows.texts)) == list(range(1000))
    # Of 900 harmless scores, the ninth highest is 0.891.
    assert held.with_threshold("ham", 0.01)[1] == pytest.approx(0.891, abs=1e-4)
    assert len(held_out(Memory(rows), rows, "ham", 0.01, Memory, plain=100).rows) == 120


def test_enough_dev_rows_need_no_further_fit():
    rows = numbered_rows(500)
    assert len(held_out(Memory(rows), rows, "ham", 0.04, Memory).fits) == 1


def test_a_candidates_score_is_its_recall_at_the_rate():
    model = Memory(numbered_rows(1000))
    rows = Examples(list(map(str, [*range(100, 1000, 100), 850, 950])), ["ham"] * 9 + ["spam"] * 2)
    assert [HeldOut([(model, rows)]).recall("ham", rate) for rate in (0.1, 0.2)] == [0.5, 1]


@pytest.mark.slow
def test_examples_that_read_as_one_harmless_sentence_are_left_out(tmp_path):
    carrier, spam = "see you at six", [text for text, label in made_up_messages(90, 3) if label == "spam"]
    hidden = ["".join(chr(0xE0000 + ord(sign)) for sign in text) for text in spam]
    examples = [
        {"original": text, "adversarial": carrier + tags, "label": "spam", "threat": "mine", "edits": []}
        for text, tags in zip(spam, hidden, strict=True)
    ]
    (tmp_path / "examples.jsonl").write_text("".join(json.dumps(one) + "\n" for one in examples))
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps({"text": a, "label": b}) + "\n" for a, b in ROWS))
    data = [tmp_path / "rows.jsonl", tmp_path / "examples.jsonl"]
    result = unhorse.harden(data, tmp_path / "out", model="hybrid", **QUICK)
    assert ("unread_examples" in result.note_codes, result.candidates) == (True, {})
    assert result.data.train_rows + result.data.dev_rows + result.data.test_rows == len(ROWS)


@pytest.mark.hf
@pytest.mark.slow
def test_a_fine_tuned_model_keeps_its_tokenizer_and_is_measured_against_itself(tmp_path):
    tiny.save_base(tmp_path / "base", "bert", [text for text, _ in ROWS])
    settings = {
        name: QUICK[name] for name in ("audit_rows", "max_queries", "target", "false_alarms", "progress")
    }
    result = unhorse.harden(ROWS, tmp_path / "out", model=tmp_path / "base", epochs=1, **settings)
    assert (result.before, result.shielded) == ("bare", True)
    before, after = (
        transformers.AutoTokenizer.from_pretrained(tmp_path / name) for name in ("base", "out/model/behind")
    )
    assert after("pr1ze").input_ids == before("pr1ze").input_ids
    with pytest.raises((OSError, ValueError)):  # It would score without the shield.
        transformers.AutoModelForSequenceClassification.from_pretrained(tmp_path / "out/model")


SERVING = """
import importlib.metadata, sys
from packaging.requirements import Requirement

def needs(name):
    required = map(Requirement, importlib.metadata.requires(name) or ())
    wanted = (one.name for one in required if not one.marker or one.marker.evaluate({"extra": ""}))
    return {name.lower().replace("_", "-")}.union(*map(needs, wanted))

installed = {"unhorse"}.union(*map(needs, sys.argv[2:]))
for module, names in importlib.metadata.packages_distributions().items():
    if installed.isdisjoint(name.lower().replace("_", "-") for name in names):
        sys.modules.setdefault(module, None)
import unhorse
assert unhorse.load(sys.argv[1]).predict(["cl4im your pr1ze now winner", "sorry mother"]) == ["spam", "ham"]
"""


@pytest.mark.slow
def test_its_export_needs_only_the_packages_that_the_docs_name(run, tmp_path):
    docs = (Path(__file__).parents[2] / "docs" / "serving.md").read_text()
    packages = re.search(r"^pip install (numpy .*)", docs, re.MULTILINE)[1].split()
    unhorse.export(run.out / "model", tmp_path)
    assert not (tmp_path / "model.onnx").exists()
    subprocess.run([sys.executable, "-c", SERVING, tmp_path, *packages], check=True)
