import json
import subprocess
import sys
from pathlib import Path

from filters import hams, spams

SCRIPT = """
import csv, sys

class NoTorch:
    def find_spec(self, name, *others):
        if name.partition(".")[0] in ("torch", "transformers"):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)

sys.meta_path.insert(0, NoTorch())
import unhorse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from unhorse.commands.cli.app import run

data, out = sys.argv[1:]
_, *rows = csv.reader(open(data))
pipeline = make_pipeline(CountVectorizer(), LogisticRegression()).fit(*zip(*rows))
assert unhorse.attack(pipeline, data, threat="padding", target="ham", progress=False).clean_recall == 1
sys.exit(run(["attack", "filters:by_words", data, "--out", out, "--target", "ham", "--false-alarms", "0.2"]))
"""


def test_a_function_and_a_scikit_learn_model_are_audited_where_torch_is_missing(write_csv, tmp_path):
    data = write_csv(tmp_path / "mail.csv", spams(6) + hams(8))
    command = [sys.executable, "-c", SCRIPT, data, tmp_path / "audit"]
    subprocess.run(command, cwd=Path(__file__).parents[1], check=True)
    assert json.loads((tmp_path / "audit/result.json").read_text())["robust_recall"] == 0
    assert (tmp_path / "audit/report.html").exists()
