"""What release 0.2 (commit a931fa5) stored must keep opening, whole.

That release wrote the samples, by running this file. They are never written again.
"""

import json
import os
import pickle
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import unhorse
from unhorse.errors import UnhorseError

SAMPLES = Path(__file__).resolve().parent / "release-0.2"
TEXTS = ["claim your prize now", "cl4im your pr1ze now", "sorry dinner tonight please", "attack the clown"]
QUIET = {"device": "cpu", "progress": False}
TINY = QUIET | {"epochs": 2, "embedding_size": 4, "hidden_size": 2, "learning_rate": 0.05}
SEVERAL = TINY | {"seeds": 2, "workers": 1}
BRIEF = {"audit_rows": 3, "max_queries": 20, "workers": 1}
THREATS = {"threat": ["typos", "leet", "padding", "own.py:shouted"], "target": "ham", "limit": 6}
THREATS |= {"false_alarms": 0.1, "max_queries": 40, "progress": False}
OWN_CODE = """\
def shouted(text):
    return [text.upper(), text.replace("i", "1")]


def score(texts):
    cues = ("winner", "prize", "claim", "jackpot", "voucher", "bonus")
    return [0.1 + 0.2 * min(4, 2 * sum(word in cues for word in text.split())) for text in texts]
"""


def audit_of_a_function(out):
    return unhorse.attack("own.py:score", "sms.csv", out, total_queries=3000, **THREATS)


def hardening(out):
    return unhorse.harden("sms.csv", out, target="ham", false_alarms=0.1, **TINY, **BRIEF)


def defended_training(out):
    return unhorse.train("sms.csv", out, model="cnn", defence="evasions", target="ham", **TINY)


def study(out):
    return unhorse.study("sms.csv", out, trials=2, audit_rows=0, model="cnn", **SEVERAL)


JOBS = {
    "nbsvm": lambda out: unhorse.train("sms.csv", out, model="nbsvm", **QUIET),
    "lstm": lambda out: unhorse.train("sms.csv", out, **TINY),
    "awp": lambda out: unhorse.train("sms.csv", out, model="cnn", objective="awp", **TINY),
    "defended": defended_training,
    "pairs": lambda out: unhorse.train("pairs.csv", out, model="cnn", text_column=["a", "b"], **TINY),
    "ridge": lambda out: unhorse.train("prices.jsonl", out, model="ridge", task="regression", **QUIET),
    "topics-nbsvm": lambda out: unhorse.train("topics.jsonl", out, model="nbsvm", **QUIET),
    "votes": lambda out: unhorse.train("sms.csv", out, model="votes", epochs=2, **QUIET),
    "monotone": lambda out: unhorse.train("sms.csv", out, model="monotone", target="ham", epochs=2, **QUIET),
    "compare": lambda out: unhorse.compare("sms.csv", out, model="cnn", audit_rows=4, **SEVERAL),
    "compare-folds": lambda out: unhorse.compare(
        "prices.jsonl", out, model="cnn", task="regression", folds=2, audit_rows=0, **SEVERAL
    ),
    "study": study,
    "harden": hardening,
    "harden-topics": lambda out: unhorse.harden(
        "topics.jsonl", out, model="cnn", target="none", false_alarms=0.2, **TINY, **BRIEF
    ),
    "audit": lambda out: unhorse.attack("nbsvm", "sms.csv", out, **THREATS),
    "audit-all": lambda out: unhorse.attack(
        "harden/model", "sms.csv", out, threat="all", limit=3, max_queries=30, progress=False
    ),
    "audit-by-default": lambda out: unhorse.attack("nbsvm", "sms.csv", out, limit=9, progress=False),
    "audit-again": lambda out: unhorse.attack("lstm", "sms.csv", out, baseline="audit", **THREATS),
    "audit-function": audit_of_a_function,
    "lm-study": lambda out: unhorse.lm_study("sms.csv", out, trials=2, **SEVERAL),
}
"""The runs, by their folders. The same call on a finished one returns its stored result."""
REPORTS = {
    "proof-edits": lambda out: unhorse.certify("votes", "sms.csv", edits=1, limit=9, out=out, **QUIET),
    "proof-padding": lambda out: unhorse.certify(
        "monotone", "sms.csv", threat="padding", limit=9, out=out, **QUIET
    ),
    "verdict": lambda out: unhorse.verdict("compare", metric="auc", out=out),
}
"""These are worked out afresh by each call."""
STOPPED = {
    "defended": (defended_training, lambda name, done: done > 1),
    "harden": (hardening, lambda name, done: name == "held-out-2" and done > 1),
    "study": (study, lambda name, done: name.startswith("noise")),
    "audit-function": (audit_of_a_function, lambda name, done: done >= 3),
}
"""The runs that were also stored when interrupted, each with the moment at which it was."""
MODELS = [
    *("nbsvm", "lstm", "awp", "defended", "pairs", "ridge", "topics-nbsvm", "votes", "monotone"),
    *("compare/adversarial", "harden/model", "harden-topics/model", "folding-bert"),
]
EXPORTS = {"export": "harden/model", "export-nbsvm": "nbsvm"}


def texts_for(name):
    return [(text, "call now") for text in TEXTS] if name == "pairs" else TEXTS


def stored_json(*path):
    return json.loads(Path(*path).read_text(encoding="utf-8"))


def differences(now, stored, place=""):
    """List what `now` has lost or changed of a stored value. Later releases may add keys."""
    if isinstance(stored, dict) and isinstance(now, dict):
        return [
            one for key in stored for one in differences(now.get(key, ...), stored[key], f"{place}.{key}")
        ]
    if isinstance(stored, list) and isinstance(now, list) and len(now) == len(stored):
        return [one for at, part in enumerate(stored) for one in differences(now[at], part, f"{place}[{at}]")]
    return [] if now == stored else [f"{place} was {stored!r:.200}, and is {now!r:.200}"]


@pytest.fixture
def expected(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES, tmp_path / "copy"))
    return stored_json("expected.json")


@pytest.mark.parametrize("name", MODELS)
def test_a_model_answers_as_it_did(name, expected):
    found = unhorse.load(name, device="cpu").probabilities(texts_for(name))
    assert found == pytest.approx(np.array(expected["probabilities"][name]), rel=1e-4, abs=1e-6)
    labels = [one.label for one in unhorse.predict(name, text=texts_for(name), device="cpu").predictions]
    assert labels == expected["labels"][name]


@pytest.mark.parametrize("name", JOBS)
def test_a_finished_run_gives_its_stored_result_and_a_report(name, expected):
    stored = stored_json(name, "result.json")
    assert differences(JOBS[name](name).model_dump(mode="json"), stored | {"format": 2}) == []
    assert stored_json(name, "result.json") == stored
    assert Path(name, "report.html").exists() == (name in expected["with_report"])


@pytest.mark.parametrize("name", REPORTS)
def test_a_report_is_drawn_again_in_its_folder_with_the_same_figures(name, expected):
    stored, result = stored_json(name, "result.json"), REPORTS[name](name).model_dump(mode="json")
    for key in ("certified_accuracy", "certified_rows") if "proof" in name else ("verdict", "difference"):
        assert result[key] == pytest.approx(stored[key])


@pytest.mark.slow
@pytest.mark.parametrize("name", STOPPED)
def test_an_interrupted_run_goes_on_to_its_end(name, expected):
    whole, resumed = stored_json(name, "result.json"), STOPPED[name][0](f"stopped/{name}")
    assert not Path("stopped", name, ".work").exists()
    if name == "audit-function":
        assert {key: one.robust_accuracy for key, one in resumed.threats.items()} == {
            key: one["robust_accuracy"] for key, one in whole["threats"].items()
        }
    elif name == "study":
        assert [len(search.trials) for search in resumed.searches.values()] == [2, 2, 2]
        before = unhorse.study_report(shutil.copytree(SAMPLES / "stopped/study", "before")).searches
        assert resumed.searches["vanilla"].trials[0] == before["vanilla"].trials[0]
        assert differences(resumed.data.model_dump(), whole["data"]) == []
    else:
        assert len(resumed.epochs) == len(whole["epochs"])
        assert resumed.epochs == STOPPED[name][0]("afresh").epochs


def test_the_fits_of_an_earlier_release_start_again(tmp_path, make_reviews, capsys):
    rows = make_reviews(60)
    whole = unhorse.train(rows, tmp_path / "whole", **TINY)
    with (
        patch("unhorse.report.progress.Progress.finish", side_effect=KeyboardInterrupt),
        suppress(KeyboardInterrupt),
    ):
        unhorse.train(rows, tmp_path / "run", **TINY)
    record = tmp_path / "run/run.json"
    record.write_text(json.dumps(stored_json(record) | {"format": 2}))
    (tmp_path / "run/.work/model/model.safetensors").write_bytes(b"weights of another vocabulary")
    assert unhorse.train(rows, tmp_path / "run", **TINY | {"progress": True}).epochs == whole.epochs
    assert unhorse.load(tmp_path / "run").classes == whole.data.classes
    assert "start again" in capsys.readouterr().err


def test_a_study_and_a_comparison_are_judged_again_from_their_files(expected):
    for name in ("compare", "compare-folds", "study"):
        stored = stored_json(name, "result.json")["difference"]
        assert unhorse.verdict(name).difference.model_dump() == pytest.approx(stored)
    upgraded = stored_json("study/result.json") | {"format": 2}
    assert differences(unhorse.study_report("study").model_dump(), upgraded) == []


@pytest.mark.slow
def test_an_audit_serves_as_a_baseline_and_as_rows_to_retrain_on(expected):
    change = unhorse.attack("nbsvm", "sms.csv", baseline="audit", threat=THREATS["threat"], **QUIET).baseline
    stored = stored_json("audit/result.json")
    assert change.then == {name: one["robust_accuracy"] for name, one in stored["threats"].items()}
    assert change.replayed == change.still_fooling == len(stored["examples"]) > 0

    settings = {"target": "ham", "false_alarms": 0.1, "epochs": 1, **QUIET, **BRIEF}
    retrained = unhorse.harden(["sms.csv", "audit"], init="harden/model", **settings)
    assert retrained.before == "earlier"
    assert retrained.data.train_rows > stored_json("harden/result.json")["data"]["train_rows"]


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_served_as_it_was_and_is_never_overwritten(name, expected):
    from serving import serve

    source = np.array(expected["probabilities"][EXPORTS[name]])
    graph = Path(name, "model.onnx").read_bytes()
    with suppress(UnhorseError):
        unhorse.export(EXPORTS[name], name)
    assert Path(name, "model.onnx").read_bytes() == graph
    # The hybrid's graph of that release repairs a disguised word rightly only on the newest onnxruntime.
    plain = [0, 2]
    assert serve(name, [TEXTS[at] for at in plain]) == pytest.approx(source[plain], abs=1e-4)


def test_a_pickled_estimator_predicts_as_it_did(expected):
    estimator = pickle.loads(Path("estimator.pickle").read_bytes())
    assert estimator.predict_proba(TEXTS) == pytest.approx(np.array(expected["estimator"]), abs=1e-5)
    assert estimator.predict(TEXTS).tolist() == expected["labels"]["estimator"]


def write_inputs():
    import tiny
    import topics
    from conftest import save_csv
    from messages import made_up_messages

    rows = made_up_messages(150)
    save_csv(Path("sms.csv"), rows)
    save_csv(Path("pairs.csv"), [(text, "call now", label) for text, label in rows[:60]], ("a", "b", "label"))
    topics.save(Path("topics.jsonl"), topics.labelled(120))
    topics.save(Path("prices.jsonl"), topics.priced(60))
    Path("own.py").write_text(OWN_CODE)
    tiny.save_base(Path("base"), "bert", [text for text, _ in rows])
    return rows


def write_interrupted(name, job, is_time):
    def stop(progress, piece, done):
        if is_time(piece, done):
            raise KeyboardInterrupt

    with patch("unhorse.report.progress.Progress.advance", stop), suppress(KeyboardInterrupt):
        job(f"stopped/{name}")
    assert not Path("stopped", name, "result.json").exists(), name


def write_samples():
    sys.path.insert(0, str(SAMPLES.parents[1]))
    SAMPLES.mkdir()
    os.chdir(SAMPLES)
    texts, labels = zip(*write_inputs(), strict=True)
    for name, job in (JOBS | REPORTS).items():
        job(name)
    for name, (job, is_time) in STOPPED.items():
        write_interrupted(name, job, is_time)
    for name, source in EXPORTS.items():
        unhorse.export(source, name)
    unhorse.train("sms.csv", "folding-bert", model="base", defence="evasions", epochs=1, **QUIET)
    sizes = {"embedding_size": 4, "hidden_size": 2}
    estimator = unhorse.TextClassifier(target="ham", false_alarms=0.1, epochs=2, device="cpu", settings=sizes)
    Path("estimator.pickle").write_bytes(pickle.dumps(estimator.fit(list(texts), list(labels))))
    expected = {
        "probabilities": {
            name: unhorse.load(name).probabilities(texts_for(name)).tolist() for name in MODELS
        },
        "labels": {
            name: [one.label for one in unhorse.predict(name, text=texts_for(name)).predictions]
            for name in MODELS
        }
        | {"estimator": estimator.predict(TEXTS).tolist()},
        "estimator": estimator.predict_proba(TEXTS).tolist(),
        "with_report": [name for name in JOBS if Path(name, "report.html").exists()],
    }
    Path("expected.json").write_text(json.dumps(expected, indent=2))
    # These are further copies of one format, or are drawn from the rest.
    for spare in ("base", "compare*/noise", "compare*/vanilla", "compare-folds/[an]*/", "*study/[anv]*/"):
        for folder in Path().glob(spare):
            shutil.rmtree(folder)
    for spare in [*Path().rglob("*.html"), *Path().rglob("*.lock"), *Path().rglob("*.pyc")]:
        spare.unlink()


if __name__ == "__main__":
    write_samples()
