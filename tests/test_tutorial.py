"""The tutorial and the README's example are run from top to bottom, and must print what they show."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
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


def follow(page, folder):
    """Type the page's commands into a shell, and run its Python."""
    programs = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "COLUMNS": "110"}

    def output_of(*words):
        done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    steps = re.findall(r"^```(console|python)\n(.*?)^```", page, re.S | re.M)
    assert steps
    for language, block in steps:
        if language == "python":
            output_of("python", "-c", block)
        environment |= dict(re.findall(r"^\$ (\w+)=(\S+)$", block, re.M))
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", block, re.M):
            printed = output_of("sh", "-c", command)
            assert is_shown(shown, printed), f"{command} printed:\n{printed}"


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    follow((ROOT / "docs/tutorial.md").read_text(), tmp_path)


@pytest.mark.slow
def test_the_example_of_the_readme(tmp_path):
    """The audit is cut short, and so its figures are not compared."""
    from transformers import AutoConfig

    page = (ROOT / "README.md").read_text().partition("## Install")[0]
    try:
        AutoConfig.from_pretrained(re.findall(r"MODEL=(.*)", page)[0])
    except OSError:
        pytest.skip("the Hugging Face hub cannot be reached")
    follow(re.sub(r"(\$ unhorse shield .*)\n[^$]*", r"\1 --audit-rows 2 --max-queries 10\n", page), tmp_path)
