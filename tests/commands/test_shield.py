"""`unhorse shield`, and the commands that take what it writes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from messages import SMALL, made_up_messages
from shielded import HARMLESS, INSULT, keyword_model

import unhorse
from unhorse.commands.cli.app import run

ROWS = [(text, "ok") for text in HARMLESS[::2]]
ROWS += [
    (f"{one.split(' in ')[0]}, you {word}", "bad")
    for one in HARMLESS[:120:3]
    for word in ("idiot", "stupid man")
]
BRIEF = {"target": "ok", "audit_rows": 8, "max_queries": 30, "progress": False}
FUNCTION = "shielded:keyword_model"


@pytest.fixture(scope="module")
def shielded(tmp_path_factory):
    out = tmp_path_factory.mktemp("shield") / "run"
    return unhorse.shield(FUNCTION, ROWS, out, reader="model", **BRIEF), out


def test_the_shield_helps_and_keeps_the_false_alarms(shielded):
    result, out = shielded
    assert (result.verdict, result.before, result.after) == ("better", "bare", "shielded")
    for threat in ("leet", "invisible", "smuggling"):
        arms = result.robustness.threats[threat].arms
        assert (arms["bare"].mean, arms["shielded"].mean) == (0, 1)
    assert result.models["shielded"].detection.false_alarms["clean"].mean == 0
    assert (result.cost.second_queries, result.languages, result.threshold) == (0, ["en"], 0.5)
    assert "The shield helped" in (out / "report.html").read_text()
    assert unhorse.shield(FUNCTION, ROWS, out, reader="model", **BRIEF) == result
    with pytest.raises(unhorse.UnhorseError, match="a different run"):
        unhorse.shield(FUNCTION, ROWS, out, **BRIEF)


def test_the_audit_may_keep_to_some_threats_and_the_shield_is_the_same(shielded, tmp_path):
    result = unhorse.shield(FUNCTION, ROWS, tmp_path, threat=["leet", "smuggling"], **BRIEF)
    scorecard = result.robustness
    assert list(scorecard.threats) == ["leet", "smuggling"]
    assert (scorecard.together.arms["bare"].mean, scorecard.together.arms["shielded"].mean) == (0, 1)
    assert scorecard.threats["leet"].false_alarms["shielded"].mean == 0
    assert "threat=['leet', 'smuggling']" in result.command
    for name in ("shield.json", "lexicon.json"):
        assert (tmp_path / "model" / name).read_bytes() == (shielded[1] / "model" / name).read_bytes()
    with pytest.raises(unhorse.UnhorseError, match=r"no threat 'lete'\. Did you mean leet\?"):
        unhorse.shield(FUNCTION, ROWS, threat="lete", **BRIEF)


def test_a_shield_around_a_function_is_data_and_takes_the_function_again(shielded):
    folder = shielded[1] / "model"
    assert {file.suffix for file in folder.iterdir()} == {".json"}
    assert "keyword_model" not in (folder / "shield.json").read_text()
    with pytest.raises(unhorse.UnhorseError, match="Give that again"):
        unhorse.load(folder)
    with pytest.raises(unhorse.UnhorseError, match="no class"):
        unhorse.load(folder, model=lambda texts: [{"a": 0.5, "b": 0.5}] * len(texts))
    assert unhorse.load(folder, model=keyword_model).predict(["You are an 1d10t", "Hello"]) == ["bad", "ok"]


@pytest.mark.parametrize(
    ("change", "message"), [({"format": 2}, "Upgrade"), ({"windows": {"width": 0}}, "damaged")]
)
def test_a_newer_or_damaged_shield_is_refused(shielded, tmp_path, change, message):
    file = shutil.copytree(shielded[1] / "model", tmp_path / "copy") / "shield.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(unhorse.UnhorseError, match=message):
        unhorse.load(file.parent, model=keyword_model)


def test_explaining_traffic_counts_disguises_and_lists_what_only_the_shield_caught(
    shielded, tmp_path, capsys
):
    texts = ["Hello there", INSULT, "You are an 1d10t", "so s t u p i d, you id\u200biot", "Have a n1ce day"]
    (tmp_path / "traffic.txt").write_text("\n".join(texts))
    command = [
        "predict",
        str(shielded[1] / "model"),
        str(tmp_path / "traffic.txt"),
        "--behind",
        FUNCTION,
        "--explain",
    ]
    assert run([*command, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    assert found["traffic"] == {"disguises": {"leet": 2, "invisible": 1, "spacing": 1}, "only_shield": [3, 2]}
    third = found["predictions"][2]
    assert (third["label"], third["understood"], third["words"]) == ("bad", INSULT, ["idiot"])
    assert third["changes"] == [
        {"start": 11, "end": 16, "kind": "leet", "written": "1d10t", "meant": "idiot"}
    ]
    assert run([*command, "--out", str(tmp_path / "queue.csv")]) == 0
    assert "Only the shield caught 2 of 5 texts" in capsys.readouterr().out
    assert "score" in (tmp_path / "queue.csv").read_text().splitlines()[0].split(",")


def test_a_saved_model_is_stored_with_its_shield_and_every_command_takes_it(tmp_path):
    rows = made_up_messages(240)
    unhorse.train(rows, tmp_path / "cnn", model="cnn", device="cpu", progress=False, **SMALL)
    shield = unhorse.Shield(tmp_path / "cnn", target="ham").fit(
        *zip(*made_up_messages(200, seed=1), strict=True)
    )
    shield.save(tmp_path / "shield")
    with pytest.raises(unhorse.UnhorseError, match="is taken"):
        shield.save(tmp_path / "shield")
    with pytest.raises(unhorse.UnhorseError, match="is for a shield"):
        unhorse.predict(tmp_path / "cnn", text="hello", explain=True)
    shutil.rmtree(tmp_path / "cnn")
    texts = ["call now for your j4ckp0t pr1ze", "dinner tonight with mother"]
    loaded = unhorse.load(tmp_path / "shield")
    assert np.array_equal(loaded.probabilities(texts), shield.probabilities(texts))
    assert [one.label for one in unhorse.predict(tmp_path / "shield", text=texts).predictions] == [
        "spam",
        "ham",
    ]
    audit = unhorse.attack(tmp_path / "shield", rows, threat="invisible", limit=5, progress=False)
    assert (audit.threshold, audit.robust_recall) == (shield.threshold, audit.clean_recall)


def test_a_function_is_shielded_where_torch_is_missing(tmp_path):
    script = f"""
import sys
sys.modules["torch"] = None
import unhorse
from shielded import HARMLESS, keyword_model
unhorse.Shield(keyword_model, target="ok").fit(HARMLESS).save({str(tmp_path / "shield")!r})
(found,) = unhorse.predict({str(tmp_path / "shield")!r}, text="an 1d10t", behind={FUNCTION!r}).predictions
assert found.label == "bad"
"""
    subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[1], check=True)
