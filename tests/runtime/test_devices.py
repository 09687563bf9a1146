"""Every command on a stand-in for a GPU, and what happens when a GPU fails."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.commands.command import COMMANDS, function_name
from unhorse.runtime.cluster import Cluster
from unhorse.runtime.devices import choose_device
from unhorse.runtime.pools import InProcess

FAILURES = [
    torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 20.00 MiB."),
    RuntimeError("MPS backend out of memory (MPS allocated: 17.9 GB, max allowed: 18.1 GB)."),
    RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
]


def every_command(folder, device):
    here = Path(__file__).parent
    path = os.pathsep.join([str(here.parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, here / "every_command.py", device, "built_in", "pretrained"]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": path}, check=True)
    return json.loads((folder / "found.json").read_text())


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    return every_command(tmp_path_factory.mktemp("stand-in"), "stand-in")


def faults_in(found):
    return {(case["command"], case["name"]): case["faults"] for case in found["cases"] if case["faults"]}


def assert_answers_as_on_the_cpu(found, **tolerance):
    def leaves(value):
        parts = list(value.values()) if isinstance(value, dict) else value
        return [leaf for part in parts for leaf in leaves(part)] if isinstance(parts, list) else [value]

    for case in filter(lambda case: "on_cpu" in case, found["cases"]):
        close = [
            pytest.approx(one, **tolerance) if isinstance(one, float) else one
            for one in leaves(case["on_cpu"])
        ]
        assert leaves(case["result"]) == close


@pytest.mark.slow
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
def test_every_command_runs_on_cuda(tmp_path):
    found = every_command(tmp_path, "cuda")
    assert faults_in(found) == {}
    assert '"state": "crashed"' not in json.dumps(found)
    assert_answers_as_on_the_cpu(found, rel=1e-2, abs=1e-3)  # cuDNN multiplies in TF32.


@pytest.mark.slow
def test_the_stand_in_notices_each_kind_of_fault(found):
    assert found["planted"] == [
        "_to_copy makes float64, which MPS lacks",
        "add.Tensor mixes devices",
        "scatter_add loses digits of large integers on MPS",
        "scatter_reduce takes no amin of integers on MPS before torch 2.13",
        "take has no MPS kernel",
    ]


@pytest.mark.slow
def test_every_command_runs_on_the_stand_in(found):
    assert {case["command"] for case in found["cases"]} == set(map(function_name, COMMANDS))
    assert faults_in(found) == {}
    assert {case["command"] for case in found["cases"] if not case["operators"]} == {
        "inspect",
        "study_report",
        "verdict",
    }
    # A study outlives a trial that crashes.
    assert '"state": "crashed"' not in json.dumps(found)


@pytest.mark.slow
def test_the_stand_in_gives_the_answers_of_the_cpu(found):
    assert_answers_as_on_the_cpu(found, rel=1e-4)


def test_a_gpu_whose_driver_is_too_old_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    assert choose_device("auto") == torch.device("cpu")
    with pytest.raises(UnhorseError, match="not available"):
        choose_device("cuda")


def raising(error):
    def fail(*given, **more):
        raise error

    return fail


@pytest.mark.parametrize("error", FAILURES)
def test_a_full_gpu_is_no_damaged_model(error, compared, trained_lm, corpus, monkeypatch, capsys):
    monkeypatch.setattr(torch.nn.Module, "to", raising(error))
    with pytest.raises(type(error)):
        unhorse.load(compared[1] / "vanilla")
    assert run(["lm", "score", str(trained_lm[1]), str(corpus)]) == 2
    said = capsys.readouterr().err
    assert ("damaged" in said, "--device cpu" in said, str(error)[:18] in said) == (False, True, True)


@pytest.mark.parametrize("error", FAILURES[:2])
def test_a_full_gpu_does_not_count_against_an_arm(error, reviews, quick, monkeypatch, tmp_path):
    monkeypatch.setattr("unhorse.experiments.run.Processes", lambda count, *given: InProcess(*given[:2]))
    monkeypatch.setattr(unhorse.Adversary, "backward", raising(error))
    with pytest.raises(UnhorseError, match="GPU failed"):
        unhorse.study(reviews, tmp_path, trials=2, audit_rows=0, **quick | {"epochs": 1})
    searches = unhorse.study_report(tmp_path).searches
    assert {trial.state for search in searches.values() for trial in search.trials} <= {"complete"}


@pytest.mark.parametrize(("device", "gpus", "calls"), [("auto", 1, 1), ("cpu", 0, 0)])
def test_a_ray_worker_that_had_a_gpu_is_not_reused(device, gpus, calls, monkeypatch):
    asked = {}
    ray = SimpleNamespace(
        is_initialized=lambda: True,
        cluster_resources=lambda: {"GPU": 2, "CPU": 8},
        remote=lambda **options: asked.update(options) or (lambda function: function),
    )
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setitem(sys.modules, "ray.util.queue", SimpleNamespace(Queue=dict))
    Cluster("stand-in", None, device, print, warm_up=print)
    assert (asked["num_gpus"], asked["max_calls"]) == (gpus, calls)
