"""A real pretrained encoder, end to end."""

import runpy
import sys
from pathlib import Path

import pytest
import transformers

import unhorse
from unhorse.commands.cli.app import run

pytestmark = pytest.mark.hf
EXAMPLES = Path(__file__).parents[3] / "examples"
SENTENCES = runpy.run_path(str(EXAMPLES / "sentences.py"))


@pytest.fixture(scope="module")
def encoder():
    try:
        transformers.AutoConfig.from_pretrained(SENTENCES["ENCODER"])
    except OSError:
        pytest.skip("the Hugging Face hub cannot be reached")
    return SENTENCES["ENCODER"]


@pytest.mark.usefixtures("encoder")
@pytest.mark.slow
@pytest.mark.parametrize("example", ["own_loop.py", "hf_trainer.py"])
def test_the_examples_learn(example, monkeypatch, tmp_path, capsys):
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", [example])
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(EXAMPLES / example))
    printed = capsys.readouterr().out
    assert "adversarial" in printed
    assert float(printed.split()[-1]) > 0.8


@pytest.mark.slow
def test_the_command_line_fine_tunes_it(encoder, write_csv, tmp_path):
    data = write_csv(
        tmp_path / "data.csv", [(text, ["no", "yes"][label]) for text, label in SENTENCES["TRAIN"]]
    )
    assert (
        run(
            [
                "train",
                str(data),
                "--out",
                str(tmp_path / "out"),
                "--model",
                encoder,
                "--epochs",
                "6",
                "--batch-size",
                "8",
            ]
        )
        == 0
    )
    pipeline = transformers.pipeline("text-classification", str(tmp_path / "out"))
    assert [found["label"] for found in pipeline(["A wonderful film.", "A terrible film."])] == ["yes", "no"]
    table = unhorse.explain(tmp_path / "out", "Unwatchable mess").views.word_table
    assert [push.word for push in table] == ["Unwatchable", "mess"]
