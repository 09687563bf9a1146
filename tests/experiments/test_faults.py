"""Whatever stops a run, the same command then gives what an unbroken run gives."""

import errno
import json
import os
import random
import resource
import signal
import subprocess
import sys
import time
from functools import partial
from itertools import count

import psutil
import pytest
from processes import alive, wait_for

from unhorse.commands.cli.app import run

TINY = ["--epochs", "3", "--embedding-size", "16", "--hidden-size", "8", "--device", "cpu"]
SEVERAL = [*TINY, "--seeds", "2"]


LONGER = ["compare", "attack", "study", "lm train", "lm compare", "lm study"]


@pytest.fixture(params=["train", *(pytest.param(name, marks=pytest.mark.slow) for name in LONGER)])
def command(request, reviews):
    name = request.param
    if name == "attack":
        return [
            name,
            str(request.getfixturevalue("compared")[1] / "vanilla"),
            str(reviews),
            "--preset",
            "paper",
        ]
    own = {
        "compare": [*SEVERAL, "--audit-rows", "10"],
        "study": [*SEVERAL, "--trials", "2", "--audit-rows", "0"],
        "lm compare": SEVERAL,
        "lm study": [*SEVERAL, "--trials", "2"],
    }
    return [*name.split(), str(reviews), *own.get(name, TINY)]


def essence(folder):
    """Its files, and its result without the folder's name or any timing."""
    result = json.loads((folder / "result.json").read_text().replace(str(folder), "OUT"))
    files = sorted(
        str(path.relative_to(folder)) for path in folder.rglob("*") if path.name != ".unhorse.lock"
    )
    return files, {
        key: value for key, value in result.items() if key not in ("command", "rebuild", "searches")
    }


def started(command, folder, largest_file=resource.RLIM_INFINITY):
    def prepare():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    return subprocess.Popen(
        [sys.executable, "-m", "unhorse", *command, "--out", folder],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        env=os.environ | {"OMP_NUM_THREADS": "1", "PYTHONDONTWRITEBYTECODE": "1"},
        preexec_fn=prepare,
    )


@pytest.mark.slow
def test_signals_at_random_moments(command, tmp_path):
    start, stopped = partial(started, command), 0

    def activity(folder):
        return {(root, name) for root, _, names in os.walk(folder) for name in names}

    whole, broken, draw = tmp_path / "whole", tmp_path / "broken", random.Random(0)
    start(whole).communicate()
    for sent in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        before, process = activity(broken), start(broken)
        wait_for(lambda: process.poll() is not None or len(activity(broken) - before) > 1 + bool(stopped))  # noqa: B023
        time.sleep(draw.uniform(0, 0.3) * bool(stopped))  # The first must come before the end.
        if process.poll() is None:
            workers = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(sent)
            wait_for(lambda: not any(map(alive, workers)))  # noqa: B023
        assert b"Traceback" not in process.communicate()[1] or sent == signal.SIGKILL
        stopped += not (broken / "result.json").exists()
        for file in broken.rglob("*.json"):
            json.loads(file.read_text())
    assert stopped
    start(broken).communicate()
    assert essence(broken) == essence(whole)


@pytest.mark.slow
def test_a_disk_that_fills_again_and_again(command, tmp_path, monkeypatch, capsys):
    command = command + ["--workers", "1"] * ("--seeds" in command)
    assert run([*command, "--out", str(tmp_path / "whole")]) == 0
    for room in count(1):
        writes = count()

        def fsync(descriptor):
            if next(writes) >= room**2:  # noqa: B023
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", fsync)
        capsys.readouterr()
        if not run([*command, "--out", str(tmp_path / "broken")]):
            break
        assert "No space left on device" in capsys.readouterr().err
        assert not list((tmp_path / "broken").rglob("*.partial"))
    assert room > 1
    assert essence(tmp_path / "broken") == essence(tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["study"], indirect=True)
def test_writes_that_the_system_refuses_in_the_database_and_in_workers(command, tmp_path):
    started(command, tmp_path / "whole").communicate()
    for largest in (8_000, 14_000):
        process = started(command, tmp_path / "broken", largest)
        complaint = process.communicate()[1]
        assert (process.returncode, b"Traceback" in complaint) == (2, False), complaint
    started(command, tmp_path / "broken").communicate()
    assert essence(tmp_path / "broken") == essence(tmp_path / "whole")


@pytest.mark.slow
@pytest.mark.parametrize("command", ["compare"], indirect=True)
def test_two_processes_aimed_at_one_folder(command, tmp_path):
    started(command, tmp_path / "whole").communicate()
    rivals = [started(command, tmp_path / "shared") for _ in range(2)]
    assert sorted(b"Another run is writing" in one.communicate()[1] for one in rivals) == [False, True]
    assert essence(tmp_path / "shared") == essence(tmp_path / "whole")
