"""The main job from an installed copy, outside the checkout."""

import json
import os
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
# As on a base install with no network. Python runs this as it starts, and so does each worker.
WITHOUT_OTHERS = """
import socket
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *where: None if name in {modules} else find(name, *where)
socket.socket.connect = None
"""
BARE = """
import sys
import unhorse.commands.cli.app as app
assert app.__file__.startswith(sys.argv[1])
statuses = [app.run([*sys.argv[2:], *more]) for more in (["--json"], ["--model", "owner/name"])]
assert [*statuses, app.run(["study", sys.argv[3], "--out", "study", "--ray", "auto"])] == [0, 2, 2]
"""


def pip(python, *arguments):
    subprocess.run([python, "-m", "pip", "--quiet", *arguments], check=True, capture_output=True)


def beyond(requirements):
    """Name the installed modules that these requirements do not bring along. conda's torch needs optree."""
    base, waiting = {"unhorse", "optree"}, [(line, {""}) for line in requirements]
    while waiting:
        line, extras = waiting.pop()
        name, marker = canonicalize_name((needed := Requirement(line)).name), needed.marker
        if name not in base and (not marker or any(marker.evaluate({"extra": extra}) for extra in extras)):
            base.add(name)
            waiting += [(line, {"", *needed.extras}) for line in requires(name) or ()]
    return [
        module
        for module, homes in packages_distributions().items()
        if base.isdisjoint(map(canonicalize_name, homes)) and module not in sys.stdlib_module_names
    ]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip(sys.executable, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def main_job(reviews):
    return [
        "compare",
        str(reviews),
        "--out",
        "run",
        "--epochs",
        "1",
        "--seeds",
        "2",
        "--workers",
        "2",
        "--audit-rows",
        "5",
    ]


@pytest.mark.slow
def test_the_wheel_needs_no_extra_and_names_those_that_a_flag_needs(wheel, reviews, tmp_path):
    pip(sys.executable, "install", "--no-deps", "--no-compile", "--target", tmp_path / "site", wheel)
    modules = beyond(PROJECT["dependencies"])
    assert {"psutil", "transformers", "pandas"} <= set(modules)
    (tmp_path / "site" / "sitecustomize.py").write_text(WITHOUT_OTHERS.format(modules=modules))
    command = [sys.executable, "-c", BARE, tmp_path / "site", *main_job(reviews)]
    done = subprocess.run(
        command,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site"), "PATH": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    assert json.loads(done.stdout)["verdict"] in (tmp_path / "run" / "report.html").read_text()
    assert "pip install '.[hf]'" in done.stderr
    assert "pip install '.[ray]'" in done.stderr


TWO_LINES = """
import torch, unhorse
model, ids = torch.nn.Sequential(torch.nn.Embedding(9, 4), torch.nn.Linear(4, 1)), torch.tensor([[1, 2, 0]])
adversary = unhorse.Adversary(model, unhorse.AWP(embeddings=unhorse.FGM()))
adversary.loss(lambda: model(ids).square().mean(), mask=ids != 0).backward()
assert adversary.adversarial_loss > adversary.clean_loss and model[0].weight.grad.any()
assert not hasattr(unhorse, "compare")
"""
WITH_TRAINER = """
import transformers as t, unhorse
model = t.BertForSequenceClassification(t.BertConfig(vocab_size=9, hidden_size=12, num_hidden_layers=1))
arguments = t.TrainingArguments("run", max_steps=1, logging_steps=1, report_to="none", use_cpu=True)
trainer = unhorse.AdversarialTrainer(model, arguments, train_dataset=[{"input_ids": [1, 2], "labels": 1}])
trainer.train()
assert trainer.state.log_history[0]["adversarial_loss"] > trainer.state.log_history[0]["clean_loss"]
"""
NEEDED_BY_TRANSFORMERS = ["filelock", "jinja2", "numpy", "safetensors", "tokenizers"]


@pytest.mark.parametrize(
    ("script", "theirs", "needed"),
    [
        (TWO_LINES, [], []),
        pytest.param(
            WITH_TRAINER, ["transformers", "accelerate"], NEEDED_BY_TRANSFORMERS, marks=pytest.mark.slow
        ),
    ],
    ids=["own loop", "Trainer"],
)
def test_without_its_dependencies_the_wheel_serves_the_two_lines(wheel, tmp_path, script, theirs, needed):
    pip(sys.executable, "install", "--no-deps", "--no-compile", "--target", tmp_path / "site", wheel)
    # A dependency of ours that their packages bring along only in passing, such as pydantic, is hidden too.
    hidden = {Requirement(line).name for line in PROJECT["dependencies"]} - {"torch", *needed}
    homes = packages_distributions().items()
    ours = [module for module, names in homes if hidden.intersection(map(canonicalize_name, names))]
    assert {"pydantic", "duckdb", "scipy", "cyclopts", "rich", "loky", "sklearn"} <= set(ours)
    modules = [*beyond(["torch", *theirs]), *ours]
    (tmp_path / "site" / "sitecustomize.py").write_text(WITHOUT_OTHERS.format(modules=modules))
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)


def test_the_floors_are_those_that_are_tested():
    lines = (ROOT / "constraints-floors.txt").read_text().splitlines()[1:]
    tested = {name: Version(version) for name, version in (line.split("==") for line in lines)}
    extras = PROJECT["optional-dependencies"]
    for needed in map(Requirement, PROJECT["dependencies"] + extras["export"] + extras["hf"]):
        assert [Version(one.version) for one in needed.specifier if one.operator == ">="] == [
            tested[needed.name]
        ]


@pytest.mark.slow
def test_a_clean_environment_from_the_wheel_and_from_git(wheel, reviews, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "clean"], check=True)
    python = tmp_path / "clean/bin/python"
    pip(python, "install", "--no-compile", "torch==2.13.0")
    for at, source in enumerate([wheel, f"git+{ROOT.as_uri()}"]):
        pip(python, "install", "--no-compile", source)
        (home := tmp_path / str(at)).mkdir()
        command = [python.with_name("unhorse"), *main_job(reviews)]
        subprocess.run(command, cwd=home, env=os.environ | {"PATH": ""}, check=True, timeout=600)
        assert (home / "run" / "report.html").exists()
        pip(python, "uninstall", "--yes", "unhorse")
