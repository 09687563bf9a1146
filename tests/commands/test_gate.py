"""`attack --fail-under` and `certify` on models that ignore the text, and on real ones."""

import json
from dataclasses import replace

import numpy as np
import pytest
from filters import by_words, hams, spams
from messages import made_up_messages
from pages import rows_of

import unhorse
from unhorse.commands.cli.app import run

MODELS = """
def answering(is_spam):
    return lambda texts: [{"ham": 0.9 - 0.8 * is_spam(t), "spam": 0.1 + 0.8 * is_spam(t)} for t in texts]

always_spam = answering(lambda text: True)
nearly_always = answering(lambda text: text != "a good note 0")
coin = answering(lambda text: int(text.split()[-1]) % 2 == 0)
sound = answering(lambda text: "prize" in text)
brittle = answering(lambda text: "prize" in text and ("good" in text or int(text.split()[-1]) % 2 == 0))
jumpy = answering(lambda text: "prize" in text or int(text.split()[-1]) % 5 == 0)
"""


def mail(spam, ham):
    return [(f"a good prize {n}", "spam") for n in range(spam)] + [
        (f"a good note {n}", "ham") for n in range(ham)
    ]


@pytest.fixture
def gate(write_csv, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(MODELS)
    (tmp_path / "table.json").write_text('{"good": ["fine"]}')

    def call(model, rows, least, *flags, as_json=True):
        data, swaps = write_csv(tmp_path / "mail.csv", rows), tmp_path / "table.json"
        command = ["attack", f"{tmp_path / 'mine.py'}:{model}", data, "--out", tmp_path / "audit", *flags]
        command += ["--substitutes", swaps, "--preset", "paper", "--max-changed", 0.5, "--fail-under", least]
        status = run([*map(str, command), *(["--json"] if as_json else [])])
        out, err = capsys.readouterr()
        return status, json.loads(out) if as_json else out, err

    return call


@pytest.mark.parametrize(
    ("model", "spam", "ham", "trivial"),
    [
        ("always_spam", 99, 1, "constant"),
        ("nearly_always", 90, 10, "constant"),
        ("coin", 20, 20, "no better"),
    ],
)
def test_a_trivial_model_passes_no_gate(gate, model, spam, ham, trivial):
    status, result, err = gate(model, mail(spam, ham), 0.4)
    assert result["robust_accuracy"] >= 0.5
    assert (status, result["trivial"], result["majority_accuracy"]) == (1, trivial, spam / (spam + ham))
    assert "no robustness" in result["summary"][0]
    assert f"majority class scores {spam / (spam + ham):.1%}" in err


def test_a_real_model_passes_although_the_attack_takes_it_below_the_majority_class(gate, tmp_path):
    status, out, _ = gate("brittle", mail(32, 8), 0.6, as_json=False)
    assert (status, "from 100.0% to 60.0%" in out) == (0, True)
    assert ["majority", "class", "80.0%"] in [line.split() for line in out.splitlines()]
    assert ["majority class", "80.0%", "", ""] in rows_of((tmp_path / "audit" / "report.html").read_text())


@pytest.mark.parametrize(
    ("model", "least", "status", "false_alarms"),
    [
        ("always_spam", 0.99, 1, 1),
        ("nearly_always", 0.01, 1, 0.975),
        ("coin", 0.4, 1, 0.5),
        ("jumpy", 0.6, 1, 0.2),
        ("sound", 0.99, 0, 0),
    ],
)
def test_with_a_target_the_gate_looks_at_false_alarms(gate, model, least, status, false_alarms):
    found, result, err = gate(model, mail(4, 40), least, "--target", "ham")
    assert result["robust_accuracy"] >= least
    assert (found, result["false_alarms"], "false alarms" in err) == (status, false_alarms, bool(status))
    assert result["skipped"] == {"already of the target class": 40}


@pytest.mark.parametrize(
    ("flags", "status"),
    [
        (
            ("--max-false-alarms", 0.2),
            0,
        ),  # It is less accurate than the majority class, as detectors often are.
        (("--max-false-alarms", 0.19), 1),
        (("--false-alarms", 0.22), 0),
        (("--threshold", 0.5), 1),
    ],
)
def test_the_ceiling_on_false_alarms_follows_what_was_asked(gate, flags, status):
    found, result, _ = gate("jumpy", mail(4, 40), 0.9, "--target", "ham", *flags)
    assert (found, result["false_alarms"], result["passed"]) == (status, 0.2, not status)


@pytest.mark.parametrize(("own_rate", "passed"), [(0.01, False), (0.25, True), (None, False)])
def test_the_ceiling_follows_the_rate_that_a_models_threshold_was_set_for(hardened, own_rate, passed):
    model, rows = unhorse.load(hardened[1] / "model").bare, made_up_messages(300, seed=1)
    assert model.false_alarms == 0.1
    harm = model.probabilities([text for text, label in rows if label == "ham"])[:, 1]
    model = replace(model, threshold=float(np.quantile(harm, 0.7)), false_alarms=own_rate)
    audit = unhorse.attack(model, rows, threat="case", limit=10, fail_under=0.6, progress=False)
    assert (audit.false_alarms, audit.robust_recall) == (pytest.approx(0.3, abs=0.02), 1)
    assert (audit.passed, len(audit.failures)) == (passed, not passed)


def test_python_has_the_same_gate_and_a_stored_audit_meets_each_new_bar(tmp_path):
    def audit(**gate):
        return unhorse.attack(by_words, spams(9) + hams(8), tmp_path, threat="case", progress=False, **gate)

    assert (audit().passed, audit(fail_under=1).passed) == (None, True)
    lost = unhorse.attack(by_words, spams(9) + hams(8), threat="leet", fail_under=0.6, progress=False)
    assert (lost.passed, lost.failures) == (
        False,
        ["Accuracy under attack is 0.4706, below --fail-under 0.6."],
    )
    with pytest.raises(unhorse.UnhorseError, match="`fail_under` cannot be 60"):
        audit(fail_under=60)


@pytest.mark.parametrize("flags", [(), ("--target", "ham")])
@pytest.mark.parametrize(("model", "status"), [("always_spam", 1), ("brittle", 0)])
def test_on_one_class_a_model_must_have_given_another_answer(gate, flags, model, status):
    found, result, err = gate(model, mail(10, 0), 0.5, *flags)
    assert (found, "Add rows of another class" in err) == (status, bool(status))
    assert (result["majority_accuracy"], result["false_alarms"]) == (1, None)
    assert any(words in " ".join(result["summary"]) for words in ("one class", "not measured"))


@pytest.mark.parametrize("flags", [(), ("--target", "ham")])
def test_a_stored_result_that_does_not_say_whether_its_model_is_trivial_passes_no_gate(gate, tmp_path, flags):
    _, fresh, _ = gate("always_spam", mail(19, 1), 0.9, *flags)
    unknown = {"majority_accuracy", "false_alarms", "false_alarms_interval", "trivial"}
    (tmp_path / "audit" / "result.json").write_text(
        json.dumps({key: fresh[key] for key in fresh.keys() - unknown})
    )
    status, result, err = gate("always_spam", mail(19, 1), 0.9, *flags)
    assert (status, result["robust_accuracy"], "new --out" in err) == (1, fresh["robust_accuracy"], True)


@pytest.mark.parametrize(
    ("short", "headline"),
    [
        (0, "No example was found"),
        (1, "Of the 9 right answers, 8 could"),
        (4, "Only 8 of the 12 right answers"),
    ],
)
def test_the_headline_says_how_much_was_tested(gate, short, headline):
    _, result, _ = gate("sound", mail(4, 4) + [(f"note {n}", "ham") for n in range(short)], 0)
    assert headline in result["summary"][0]
    assert ("tested" in result["summary"][0]) == bool(short)


def test_a_certificate_of_a_constant_model_says_that_it_is_one(quick, write_csv, tmp_path, capsys):
    rows = [*mail(27, 3), ("prize", "spam"), ("prize prize", "spam")]
    unhorse.train(mail(20, 20), tmp_path / "real", dev=rows, test=rows, model="cnn", **quick | {"epochs": 10})
    model = unhorse.load(tmp_path / "real")
    (tmp_path / "table.json").write_text('{"good": ["fine"]}')
    swaps = {"substitutes": tmp_path / "table.json", "preset": "paper"}
    real = unhorse.certify(model, rows, **swaps)
    assert (real.trivial, real.majority_accuracy) == (None, 29 / 32)

    *_, bias = model.network.parameters()
    bias.data[model.classes.index("spam")] = 1e4
    model.save(tmp_path / "constant")
    proof = unhorse.certify(model, rows, **swaps)
    assert (proof.certified_accuracy, proof.trivial, proof.unchangeable) == (29 / 32, "constant", 2)
    assert any("no robustness" in note for note in proof.notes)
    data = write_csv(tmp_path / "mail.csv", rows)
    flags = ["--substitutes", str(swaps["substitutes"]), "--preset", "paper"]
    assert run(["certify", str(tmp_path / "constant"), str(data), *flags]) == 0
    first, second, *others = capsys.readouterr().out.splitlines()
    assert ("no robustness" in first, "those 29 texts, 2 have no" in second) == (True, True)
    assert ["majority", "class", "90.6%"] in [line.split() for line in others]
