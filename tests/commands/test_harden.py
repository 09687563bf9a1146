import html
import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from messages import BRIEF, made_up_messages
from noted import note_of
from processes import wait_for

import unhorse
from unhorse.commands.cli.app import run
from unhorse.experiments.hardening.experiment import hardened_model, read_hardening
from unhorse.settings.commands import HardenOptions
from unhorse.text.threats.catalogue import threats_read_by
from unhorse.training.defences.evasions import Evasions

OPTIONS = BRIEF | {"target": "ham", "false_alarms": 0.1}


@pytest.fixture(scope="module")
def splits(hardened):
    return read_hardening(HardenOptions(data=hardened[1].parent / "<i>messages.csv", **OPTIONS))[0].splits[0]


def test_the_model_keeps_a_threshold_that_held_out_rows_set(hardened, splits):
    result, out = hardened
    model = unhorse.load(out / "model")
    assert (model.target, model.threshold) == ("ham", result.threshold)
    harmless = [*splits.dev.labels, *splits.train.labels].count("ham")
    assert result.cross_validated
    assert f" {harmless} " in note_of(result, "rough_threshold")
    assert {path.name for path in out.iterdir() if path.name[0] != "."} == {
        "model",
        "predictions.json",
        "report.html",
        "result.json",
        "run.json",
    }


def test_enough_dev_rows_set_the_threshold_alone():
    dev = made_up_messages(300, seed=1)
    model = hardened_model(HardenOptions(data=made_up_messages(150), dev=dev, model="hybrid", **OPTIONS))
    harms = model.probabilities([text for text, label in dev if label == "ham"])[:, 1]
    assert model.threshold == pytest.approx(np.sort(harms)[-20], rel=1e-3)


def test_the_figures_are_those_of_the_saved_model(hardened, splits):
    result, out = hardened
    flagged = np.array(
        [one.label == "spam" for one in unhorse.predict(out / "model", text=splits.test.texts).predictions]
    )
    spam, detection = np.equal(splits.test.labels, "spam"), result.models["hardened"].detection
    assert (detection.recall.mean, detection.false_alarms["clean"].mean) == (
        flagged[spam].mean(),
        flagged[~spam].mean(),
    )
    examples = {"spam": result.stopped} | ({"ham": result.still_fooling} if result.still_fooling else {})
    texts = [example.adversarial for example in examples.values()]
    assert [one.label for one in unhorse.predict(out / "model", text=texts).predictions] == list(examples)
    card = result.robustness
    assert list(card.threats) == threats_read_by("person")
    for name in result.models:
        each = [row.arms[name].mean for row in card.threats.values() if row.tested]
        assert card.average.arms[name].mean == pytest.approx(np.mean(each))
        assert card.together.arms[name].mean <= min(each) <= max(each) <= card.clean[name].mean
    assert card.together.arms["nbsvm"].mean < card.clean["nbsvm"].mean


def test_what_a_person_reads(hardened, capsys):
    result, out = hardened
    assert run(shlex.split(result.command)[1:]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[:2] == [f"Verdict: {result.verdict}", result.summary[0]]
    assert lines[-4:] == [
        f"unhorse export {out / 'model'} --out {out / 'served'}",
        f"unhorse serve {out / 'served'}",
        f"In Python, unhorse.load('{out / 'served'}') opens that export with no torch.",
        f"Report: {out / 'report.html'}",
    ]
    assert next(number for number, line in enumerate(lines) if "recall under" in line) <= 8
    page = html.unescape((out / "report.html").read_text())
    assert [sentence for sentence in result.summary if sentence not in page] == []
    assert not any("The model before is" in line for line in lines)
    leet = result.robustness.threats["leet"]
    shown = next(line.split() for line in lines if line.split()[:1] == ["leet"])
    figures = (leet.arms[result.before], leet.arms["hardened"], leet.false_alarms["hardened"])
    assert [*shown[1:3], shown[-1]] == [f"{one.mean:.1%}" for one in figures]


def test_another_run_and_a_lost_model_are_refused(hardened, tmp_path):
    data, out = hardened[1].parent / "<i>messages.csv", shutil.copytree(hardened[1], tmp_path / "copy")
    with pytest.raises(unhorse.UnhorseError, match=r"`false_alarms` was 0.1, now 0.2"):
        unhorse.harden(data, out, **OPTIONS | {"false_alarms": 0.2})
    shutil.rmtree(out / "model")
    with pytest.raises(unhorse.UnhorseError, match="is gone"):
        unhorse.harden(data, out, **OPTIONS)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--target eggs", "--target eggs is none of the classes"),
        ("--false-alarms 0.1", "--false-alarms needs --target"),
        ("--target good --false-alarms 5", "--false-alarms cannot be 5"),
        ("--model nbsvm", "one of the baselines"),
        ("--defend-against padding", "needs --target"),
        ("--audit-rows 0", "--audit-rows cannot be 0"),
        ("--init nowhere", "no model in nowhere"),
        ("nowhere.csv", "no file or folder nowhere.csv"),
        ("--targte ham", "Unknown option: --targte"),
    ],
)
def test_bad_input_is_one_message_before_anything_is_written(reviews, tmp_path, capsys, flags, message):
    assert run(["harden", str(reviews), *flags.split(), "--out", str(tmp_path / "run")]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), message in err) == ("", 1, True), err
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_without_a_target_each_threat_meets_a_fit_that_never_trained_on_it(make_reviews, monkeypatch):
    trained, real = set(), Evasions.extra_rows

    def rows(self, *arguments):
        trained.add(frozenset(self.setup.settings.defend_against))
        return real(self, *arguments)

    monkeypatch.setattr(Evasions, "extra_rows", rows)
    result = unhorse.harden(make_reviews(150), **BRIEF | {"metric": "macro-f1", "defence": "evasions"})
    card, every = result.robustness, frozenset(result.settings.defend_against)
    assert (card.measure, result.threshold, result.models["tfidf"].detection) == ("accuracy", None, None)
    assert trained == {every, *(every.difference(group) for group in card.held_out_groups)}
    assert every == {name for group in card.held_out_groups for name in group}
    assert all(row.held_out for row in card.threats.values())


@pytest.mark.slow
def test_retraining_on_an_audit_is_judged_against_the_earlier_model(hardened, write_csv, tmp_path):
    first, model = hardened[1].parent / "<i>messages.csv", hardened[1] / "model"
    new = write_csv(tmp_path / "new.csv", made_up_messages(60, seed=1))
    audit = unhorse.attack(model, new, tmp_path / "audit", threat="padding", target="ham", progress=False)
    result = unhorse.harden([first, new, tmp_path / "audit"], tmp_path / "run", init=model, **OPTIONS)
    assert (result.before, result.robustness.held_out_groups, result.robustness.average.held_out) == (
        "earlier",
        [],
        None,
    )
    assert hardened[0].data.test_rows < result.data.test_rows
    assert (
        0 < result.data.train_rows + result.data.dev_rows + result.data.test_rows - 360 < len(audit.examples)
    )
    assert run(shlex.split(result.command)[1:]) == 0
    assert unhorse.export(tmp_path / "run/model", tmp_path / "served").threshold == result.threshold


@pytest.mark.hf
@pytest.mark.slow
def test_a_hugging_face_model_is_judged_against_its_plain_fine_tuning(tmp_path):
    import tiny

    rows = made_up_messages(90)
    base = tiny.save_base(tmp_path / "base", "bert", [text for text, _ in rows])
    options = {"target": "ham", "epochs": 1, "audit_rows": 2, "max_queries": 10, "progress": False}
    result = unhorse.harden(rows, tmp_path / "run", model=base, defence="evasions", **options)
    assert (result.before, result.robustness.held_out_groups) == (
        "undefended",
        [result.settings.defend_against],
    )
    assert unhorse.load(tmp_path / "run/model").threshold == result.threshold


@pytest.mark.slow
def test_a_killed_run_goes_on_to_the_same_result(hardened, tmp_path, capsys):
    whole = hardened[0]
    words = [*shlex.split(whole.command)[1:-1], str(tmp_path), "--device", "cpu", "--workers", "1", "--json"]
    with subprocess.Popen([sys.executable, "-m", "unhorse", *words], stderr=subprocess.DEVNULL) as process:
        wait_for(lambda: (tmp_path / ".work/tfidf.json").exists() or process.poll())
        process.kill()
    assert not (tmp_path / "result.json").exists()
    done = tmp_path / ".work/tfidf.json"
    outcome = json.loads(done.read_text())
    outcome["evaluation"]["dev_score"] = 2  # It shows what is reused.
    done.write_text(json.dumps(outcome))
    assert run(words) == 0
    resumed = json.loads(capsys.readouterr().out)
    assert resumed["models"]["tfidf"]["dev_score"] == 2
    for key in ("robustness", "threshold", "epochs"):
        assert resumed[key] == whole.model_dump()[key]
