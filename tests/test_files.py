import os
import re
import subprocess
import sys
from functools import partial
from importlib import import_module
from pathlib import Path

import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.files import staging_in, write_atomically, writing_atomically

STORED = Path(__file__).parent / "stored"
RELEASED = STORED / "release-0.2"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UnhorseError, match="No space left"):
        write_atomically(tmp_path / "a", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_of_two_writers_of_one_file_the_last_wins_whole(tmp_path):
    with writing_atomically(tmp_path / "a") as slow:
        slow.write(b"slow")
        slow.flush()
        write_atomically(tmp_path / "a", "the quick one")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_a_staged_folder_has_the_usual_permissions_and_only_a_dead_one_is_cleared(tmp_path):
    killed = (
        "import os, pathlib, sys; from unhorse.files import staging_in\n"
        "with staging_in(pathlib.Path(sys.argv[1])) as folder: (folder / 'half').touch(); os._exit(9)"
    )
    (tmp_path / "mine").mkdir()
    with staging_in(tmp_path) as live:
        # On Windows it is the mode 0o700, of any folder above, that makes a file its owner's alone.
        assert live.stat().st_mode == live.parent.stat().st_mode == (tmp_path / "mine").stat().st_mode
        subprocess.run([sys.executable, "-c", killed, tmp_path], check=False)
        assert list(tmp_path.rglob("half"))
        with staging_in(tmp_path):
            assert live.exists()
            assert not list(tmp_path.rglob("half"))
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.hf
def test_every_file_of_a_fine_tuned_model_has_the_usual_permissions(tmp_path):
    unhorse.load(STORED / "v1/fine-tuned").save(tmp_path)
    (tmp_path / "mine").touch()
    assert len({path.stat().st_mode for path in tmp_path.iterdir()}) == 1


def certify(out, edits=1):
    return unhorse.certify(RELEASED / "votes", RELEASED / "sms.csv", edits=edits, limit=4, out=out)


def verdict(out, metric="accuracy"):
    return unhorse.verdict(RELEASED / "compare", metric=metric, out=out)


@pytest.mark.parametrize("command", [certify, verdict])
def test_a_report_has_one_writer_at_a_time(command, tmp_path, monkeypatch):
    def second_writer(*given, **more):
        with pytest.raises(UnhorseError, match="Another run is writing"):
            command(tmp_path)
        refused.append(True)

    refused = []
    (tmp_path / ".result.json.0a1b.partial").touch()
    monkeypatch.setattr("unhorse.report.page.write_atomically", second_writer)
    command(tmp_path)
    assert refused == [True]
    assert not list(tmp_path.glob("*.partial"))


def test_a_result_that_another_run_wrote_meanwhile_is_not_lost(tmp_path, monkeypatch):
    def overtaken(path, faster):
        module, _, name = path.rpartition(".")
        real = getattr(import_module(module), name)

        def slow(*given, **named):
            monkeypatch.setattr(path, real)
            faster()
            return real(*given, **named)

        monkeypatch.setattr(path, slow)

    predict = partial(unhorse.predict, RELEASED / "nbsvm", out=tmp_path / "labels.csv")
    for path, command, first, second, file in [
        ("unhorse.commands.certify.open_model", partial(certify, tmp_path / "c"), 2, 1, "c/result.json"),
        (
            "unhorse.commands.verdict.judge",
            partial(verdict, tmp_path / "v"),
            "auc",
            "accuracy",
            "v/result.json",
        ),
        ("unhorse.commands.inference.load", predict, ["first"], ["second"], "labels.csv"),
    ]:
        overtaken(path, partial(command, first))
        with pytest.raises(UnhorseError, match=r"holds other files|Another run|exists already"):
            command(second)
        assert re.search(r'"edits": 2,\s+"median|"metric": "auc"|first', (tmp_path / file).read_text())
