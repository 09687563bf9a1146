"""The tutorial is run from top to bottom, and must print what it shows."""

import re
import shlex
from pathlib import Path

import pytest

from unhorse.commands.cli.app import run

ROOT = Path(__file__).parents[1]
STEPS = re.findall(r"^```(console|python)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text(), re.S | re.M)
FIGURE = r"\d+\.\d+"


def is_shown(shown, printed):
    """Say whether the stretches between the dots were printed. A figure may differ as processors make it."""
    printed = " ".join(re.sub("─+", "", printed).split())
    for stretch in re.sub("─+", "", shown).split("...\n"):
        pattern = f"({FIGURE})".join(map(re.escape, re.split(FIGURE, " ".join(stretch.split()))))
        if not (found := re.search(pattern, printed)):
            return False
        for old, new in zip(re.findall(FIGURE, stretch), found.groups(), strict=True):
            is_probability = len(old.partition(".")[2]) > 1
            if abs(float(old) - float(new)) > (0.15 if is_probability else 2 + 0.1 * float(old)):
                return False
        printed = printed[found.end() :]
    return True


def test_other_words_or_distant_figures_do_not_pass():
    shown = "Recall is 80.0%.\n...\n 12 rows\n"
    outputs = ["Recall is 83.0%. More. 12 rows", "Recall is 60.0%. 12 rows", "Recall is 80.0%. 13 rows"]
    assert [is_shown(shown, output) for output in outputs] == [True, False, False]


def test_the_readme_shows_only_output_of_the_tutorial():
    tutorial = "".join(block for _, block in STEPS).splitlines()
    (block,) = re.findall(r"^```console\n(.*?)^```", (ROOT / "README.md").read_text(), re.S | re.M)
    assert set(block.splitlines()) <= set(tutorial)


@pytest.mark.slow
def test_the_tutorial(shared_data, tmp_path, monkeypatch, capsys):
    (tmp_path / "data").symlink_to(shared_data)
    monkeypatch.chdir(tmp_path)
    for language, block in STEPS:
        if language == "python":
            exec(block, {})
        for command, shown in re.findall(r"^\$ unhorse (.*)\n((?:[^$].*\n)*)", block, re.M):
            assert run(shlex.split(command)) == 0
            printed = capsys.readouterr().out
            assert is_shown(shown, printed), f"unhorse {command} printed:\n{printed}"
