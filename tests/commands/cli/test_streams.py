"""The command as a process: closed pipes, redirects and its exit status."""

import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout

import pytest

from unhorse.commands.cli import app
from unhorse.runtime.provenance import command_for

JUDGE = "def judge(texts):\n    return [[0.1, 0.9] if 'began' in text else [0.8, 0.2] for text in texts]\n"
ROWS = [
    ("It began at the port.", "yes"),
    ("It began, and began, at sea", "yes"),
    ("It is a large port.", "no"),
]


@pytest.fixture
def main(monkeypatch):
    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["unhorse", *map(str, arguments)])
        monkeypatch.setattr(app, "keep_freed_memory", lambda: None)
        # `main` replaces both streams, and these put them back.
        with redirect_stdout(sys.stdout), redirect_stderr(sys.stderr), pytest.raises(SystemExit) as ended:
            app.main()
        return ended.value.code

    return call


@pytest.mark.parametrize("closed", [["stdout"], ["stdout", "stderr"]])
@pytest.mark.parametrize(
    ("flags", "status"), [([], 0), (["--fail-under", "0.99"], 1), (["--fail-under", "0.99", "--json"], 1)]
)
def test_a_closed_pipe_does_not_change_the_status(
    closed, flags, status, main, write_csv, tmp_path, monkeypatch
):
    (tmp_path / "mine.py").write_text(JUDGE)
    data, (reader, writer) = write_csv(tmp_path / "d.csv", ROWS), os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe, monkeypatch.context() as patch:
        for name in closed:
            patch.setattr(sys, name, pipe)
        found = main("attack", f"{tmp_path / 'mine.py'}:judge", data, "--out", tmp_path / "o", *flags)
    assert (found, (tmp_path / "o" / "result.json").exists()) == (status, True)


@pytest.mark.parametrize("error", [ZeroDivisionError(), SystemExit(0), SystemExit("no weights")])
def test_a_crash_is_neither_a_failed_gate_nor_a_pass(error, main, monkeypatch, capsys):
    def crash(*given):
        raise error

    monkeypatch.setattr("unhorse.data.reading.Reader.labelled", crash)
    assert main("inspect", "any.csv") == 3
    assert type(error).__name__ in capsys.readouterr().err


def test_a_redirect_keeps_every_script(write_csv, tmp_path):
    data = write_csv(tmp_path / "d.csv", [("a fine film", "好"), ("a dull film", "坏")])
    command, as_on_windows = (
        [sys.executable, "-m", "unhorse", "inspect"],
        os.environ | {"PYTHONIOENCODING": "cp1252"},
    )
    assert "好" in subprocess.run([*command, data], env=as_on_windows, capture_output=True).stdout.decode()
    assert (
        "无.csv"
        in subprocess.run([*command, "无.csv"], env=as_on_windows, capture_output=True).stderr.decode()
    )


def test_a_command_is_quoted_for_the_shell_of_its_machine(monkeypatch):
    arguments = {"data": r"C:\data\a.csv", "text_column": 'R&D "notes"', "out": "my run\\"}
    monkeypatch.setattr(sys, "platform", "win32")
    assert (
        command_for("train", arguments)
        == r'unhorse train C:\data\a.csv --text-column "R&D ""notes""" --out "my run\\"'
    )
    monkeypatch.setattr(sys, "platform", "linux")
    assert command_for("train", arguments).startswith(r"unhorse train 'C:\data\a.csv' ")
