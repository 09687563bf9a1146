import io
import json
import re
import shlex
import signal
import subprocess
import sys
import time

import pytest

from unhorse.commands.cli.app import run
from unhorse.commands.command import COMMANDS


@pytest.fixture
def cli(capsys):
    def call(*arguments):
        status = run([str(argument) for argument in arguments])
        return (status, *capsys.readouterr())

    return call


def test_the_json_contract(cli, compared, reviews, quick_flags, tmp_path):
    def keys(*arguments):
        status, out, _ = cli(*arguments, "--json")
        assert status == 0
        return json.loads(out)

    assert keys("inspect", reviews).keys() >= {"rows", "text_column", "label_column", "classes", "skipped"}
    assert keys("train", reviews, "--out", tmp_path, *quick_flags).keys() >= {"dev_accuracy", "test_accuracy"}
    predictions = keys(
        "predict",
        tmp_path,
        "--text",
        "-- the film was superb and witty.",
        "--text",
        "The film was dull and lazy.",
    )["predictions"]
    assert [(p["label"], 0 < p["probability"] < 1) for p in predictions] == [("good", True), ("bad", True)]
    views = keys("explain", tmp_path, "--text", "superb")["views"]
    assert list(views) == ["nearest_words", "word_table", "word_differences", "fluent", "minimal"]
    # The report's own command names the same run, so it reprints.
    assert keys(*shlex.split(compared[0].command)[1:]) == compared[0].model_dump()


def test_what_a_person_reads(cli, compared):
    result, folder = compared
    _, out, _ = cli(*shlex.split(result.command)[1:])
    assert f"Verdict: {result.verdict}\n{result.summary[0]}" in out
    assert f"Report: {folder / 'report.html'}" in out
    assert "unhorse harden" in out.splitlines()[-2]
    _, out, _ = cli("explain", folder / "vanilla", "--text", "a superb film", "--strength", "3")
    assert re.search(r"\[(a|superb|film) ⇒ ", out)


def test_attack_as_a_gate_on_a_function_in_a_file(cli, write_csv, tmp_path):
    (tmp_path / "mine.py").write_text(
        "print(1)\ndef judge(texts):\n"
        "    return [[0.1, 0.9] if 'began' in text else [0.8, 0.2] for text in texts]\n"
    )
    data = write_csv(
        tmp_path / "d.csv", [("It began at the port.", "yes"), ("It began, and began, at sea", "yes")]
    )
    command = [
        "attack",
        f"{tmp_path / 'mine.py'}:judge",
        data,
        "--out",
        tmp_path / "o",
        "--label-map",
        "yes=1",
        "--threat",
        "synonyms",
    ]
    status, out, err = cli(*command, "--json", "--fail-under", "0.51")
    result = json.loads(out)
    assert (status, "below --fail-under 0.51" in err) == (1, True)
    assert [result[key] for key in ("clean_accuracy", "robust_accuracy", "success_rate")] == [1, 0.5, 0.5]
    (example,) = result["examples"]
    assert (example["adversarial"], example["label"]) == ("It started at the port.", "yes")
    status, out, _ = cli(*shlex.split(result["command"])[1:], "--fail-under", "0.5")
    assert (status, "Accuracy falls from 100.0% to 50.0%" in out) == (0, True)
    assert cli(*command, "--fail-under", "50")[0] == 2
    (tmp_path / "mine.py").write_text((tmp_path / "mine.py").read_text() + "# Changed.")
    assert "hash of the model" in cli(*command)[2]


def test_a_gate_fails_when_nothing_was_attacked(cli, compared, write_csv, tmp_path):
    data = write_csv(tmp_path / "d.csv", [("witty", "good"), ("lazy", "bad")])
    status, _, err = cli(
        "attack",
        compared[1] / "nbsvm",
        data,
        "--out",
        tmp_path / "o",
        "--fail-under",
        "0.1",
        "--preset",
        "strict",
    )
    assert (status, "Too few texts were attacked" in err) == (1, True)


def test_a_flag_overrides_the_config_but_a_default_does_not(cli, reviews, tmp_path):
    (tmp_path / "c.toml").write_text('epochs = 1\nmodel = "cnn"\n')
    _, out, _ = cli(
        "train",
        reviews,
        "--out",
        tmp_path / "o",
        "--config",
        tmp_path / "c.toml",
        "--model",
        "lstm",
        "--json",
    )
    settings = json.loads(out)["settings"]
    assert (settings["epochs"], settings["model"]) == (1, "lstm")


def test_users_text_stays_text_in_the_terminal(cli, write_csv, tmp_path):
    _, out, _ = cli("inspect", write_csv(tmp_path / "a.csv", [("[/bold] :smile: \x1b[2J", "[red]x")]))
    assert "[red]x: [/bold] :smile: \ufffd[2J" in out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--test nowhere.csv", "no file or folder nowhere.csv"),
        ("--text-column body", "no column 'body'. Its columns are 'text', 'label'"),
        ("--label-column text --text-column text", "both the text and the label"),
        ("--epoch 3", "--epochs"),
        ("--epochs many", "--epochs"),
        ("--model lsmt", "lstm"),
        ("--alpha 2", "--alpha cannot be 2"),
        ("--strength 1 --epsilon 1", "not both"),
        ("--epsilon 1e39", "--epsilon cannot be"),
        ("--embedding-size 100000000", "--embedding-size cannot be"),
        ("--seeds 1", "--seeds must be 2 or more"),
        ("--workers 0", "--workers"),
        ("--audit-rows -1", "--audit-rows"),
        ("--objective none", "another --objective"),
        ("--device cuda:99", "not available"),
        ("--encoding klingon", "--encoding klingon"),
        ("--config nowhere.toml", "Cannot read --config"),
    ],
)
def test_bad_input_is_one_message_before_anything_is_written(cli, reviews, tmp_path, flags, message):
    status, out, err = cli("compare", reviews, "--out", tmp_path / "run", *flags.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err
    assert not (tmp_path / "run").exists()


def test_every_help_has_an_example_and_needs_neither_torch_nor_a_network():
    script = (
        "import socket, sys; socket.socket.connect = socket.getaddrinfo = None\n"
        "from unhorse.commands.cli.app import COMMANDS, run\n"
        "for name in ('', 'lm', *COMMANDS):\n"
        "    run([*name.split(), '--help'])\n"
        "assert 'torch' not in sys.modules"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.count("Example: unhorse") == 2 + len(COMMANDS)


def test_verdict_imports_nothing_of_the_other_commands(tmp_path):
    (tmp_path / "runs.csv").write_text("label,old,new\n" + "a,a,a\nb,a,b\n" * 10)
    script = (
        "import sys, scipy.special\n"  # A verdict needs this, which in scipy 1.14 imports scipy.sparse.
        "needed = set(sys.modules)\n"
        "from unhorse.commands.cli.app import run\n"
        "assert run(['verdict', 'runs.csv']) == 0\n"
        "print(*sys.modules.keys() - needed)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    others = {f"unhorse.settings.{name}" for name in ("commands", "training", "audit", "language")}
    slow = {"torch", "sklearn", "scipy.stats", "scipy.sparse", "jinja2", "filelock"}
    assert set(done.stdout.split()) & (others | slow) == set()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.slow
def test_ctrl_c_exits_130_and_the_same_command_finishes(cli, compared, reviews, quick_flags, tmp_path):
    arguments = [
        "compare",
        str(reviews),
        "--out",
        str(tmp_path),
        "--seeds",
        "3",
        "--device",
        "cpu",
        *quick_flags,
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "unhorse", *arguments, "--workers", "2"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        while process.poll() is None and not list(tmp_path.glob(".work/*.json")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        err = process.stderr.read()  # Ends only when every worker has gone too.
    assert (process.returncode, "Traceback" in err) == (130, False)
    _, out, _ = cli(*arguments, "--workers", "1", "--json")
    assert json.loads(out)["arms"] == compared[0].model_dump()["arms"]


def test_a_hyphen_is_standard_input_and_a_mistyped_flag_is_no_file(cli, compared, monkeypatch):
    def piped(content, *arguments):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
        return cli(*arguments)

    assert json.loads(piped(b"text,label\nfine,a\ndull,b\n", "inspect", "-", "--json")[1])["rows"] == 2
    _, out, err = piped(b"superb witty\n\ndull lazy\n", "predict", compared[1] / "vanilla", "-")
    assert [line.split()[0] for line in out.splitlines()][::2] == ["good", "bad"]
    assert ("Note:" in err, "Note:" in out) == (True, False)
    assert "Unknown option: --jsn" in cli("inspect", "--jsn")[2]
    for command in (["train", "-"], ["lm", "train", "-"], ["compare", "none.csv", "--test", "-"]):
        assert "option" not in piped(b"", *command, "--out", "unused")[2]
