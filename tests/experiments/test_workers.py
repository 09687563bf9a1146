"""Real processes, and a real Ray cluster of two nodes on loopback."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from processes import alive, wait_for

import unhorse
from unhorse.errors import flag
from unhorse.experiments.tuning.store import TrialStore

pytestmark = pytest.mark.slow


def trials_in(folder):
    return sum(map(len, TrialStore(folder).trials().values())) if TrialStore(folder).plan() else 0


def start(reviews, out, options):
    flags = [
        word for name, value in options.items() if name != "progress" for word in (flag(name), str(value))
    ]
    return subprocess.Popen([sys.executable, "-m", "unhorse", "study", reviews, "--out", out, *flags])


def test_killed_at_random_moments_it_ends_as_an_unbroken_study(
    reviews, tiny_study, studied, timeless, tmp_path
):
    options, draw = tiny_study | {"workers": 2}, random.Random(0)
    for reached in (2, 6, 9):
        process = start(reviews, tmp_path, options)
        wait_for(lambda: trials_in(tmp_path) >= reached)  # noqa: B023
        time.sleep(draw.uniform(0, 0.2))
        workers = psutil.Process(process.pid).children(recursive=True)
        process.kill()
        process.wait()
        wait_for(lambda: not any(alive(one) for one in workers))  # noqa: B023
    assert timeless(unhorse.study(reviews, tmp_path, **options)) == timeless(studied[0])


@pytest.fixture
def cluster(monkeypatch, ray_token, tmp_path_factory):
    """The address, and the node that is not the head."""
    pytest.importorskip("ray", reason="install the ray extra")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", ray_token)
    head = "127.0.0.2"  # Ray would swap 127.0.0.1 for the machine's outer address.
    with socket.create_server((head, 0)) as free:
        port = free.getsockname()[1]
    common = [
        Path(sys.executable).with_name("ray"),
        "start",
        "--block",
        "--num-cpus=1",
        "--disable-usage-stats",
        "--object-store-memory=100000000",
    ]
    roles = [
        [f"--node-ip-address={head}", "--head", f"--port={port}", "--include-dashboard=false"],
        ["--node-ip-address=127.0.0.3", f"--address={head}:{port}"],
    ]
    nodes = []
    try:
        for role in roles:
            home = tmp_path_factory.mktemp("node")
            # Without this file, Ray asks cloud metadata servers where it runs, even with reporting off.
            (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
            own = os.environ | {"HOME": str(home), "PYTHONUNBUFFERED": "1"}
            with (home / "log").open("w") as log:
                nodes.append(subprocess.Popen(common + role, cwd=home, stdout=log, stderr=log, env=own))
            wait_for(lambda: nodes[-1].poll() or "Ray runtime started" in (home / "log").read_text())  # noqa: B023
            assert nodes[-1].poll() is None, (home / "log").read_text()
        yield f"{head}:{port}", nodes[1]
    finally:
        for node in nodes:
            kill_tree(node)


def kill_tree(node):
    with suppress(psutil.NoSuchProcess):
        for process in [*psutil.Process(node.pid).children(recursive=True), node]:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(signal.SIGKILL)
    node.wait()


def fitting_on(node):
    for process in psutil.Process(node.pid).children(recursive=True):
        with suppress(psutil.Error):
            if process.name().startswith("ray::_run"):
                return True
    return False


def test_a_cluster_that_loses_a_node_gives_the_local_study(
    cluster, reviews, tiny_study, studied, timeless, tmp_path
):
    address, doomed = cluster
    process = start(reviews, tmp_path, tiny_study | {"ray": address})
    try:
        wait_for(lambda: trials_in(tmp_path) >= 1 and fitting_on(doomed))
        kill_tree(doomed)
        assert process.wait(300) == 0
    finally:
        process.kill()
    assert timeless(unhorse.study_report(tmp_path)) == timeless(studied[0])


def test_a_cluster_gives_the_local_comparisons(cluster, compared, reviews, quick, corpus, small_lm, tmp_path):
    result = unhorse.compare(reviews, tmp_path, seeds=3, ray=cluster[0], **quick)
    assert result.model_dump(exclude={"command"}) == compared[0].model_dump(exclude={"command"})
    for model in compared[1].glob("*/model.safetensors"):
        assert (tmp_path / model.parent.name / model.name).read_bytes() == model.read_bytes()
    there, here = (unhorse.lm_compare(corpus, seeds=2, ray=ray, **small_lm) for ray in (cluster[0], None))
    assert there.arms == here.arms
