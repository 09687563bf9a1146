"""A config.json with a value that no training could have written is refused as damaged."""

import json
import shutil
from pathlib import Path

import pytest

import unhorse

STORED = Path(__file__).parents[1] / "stored"
HARDENED, NBSVM, RIDGE = "release-0.2/harden/model", "release-0.2/nbsvm", "release-0.2/ridge"
IMPOSSIBLE = [
    (HARDENED, "architecture.stretches.block", [0, -1, 2.5, True, 10**9]),
    (HARDENED, "architecture.stretches.usual", [0, float("nan")]),
    (HARDENED, "architecture.stretches.target", [-1, 2]),
    (HARDENED, "architecture.stretches.exclusive", [False]),
    (HARDENED, "architecture.pair_slots", [0]),
    (HARDENED, "max_length", [0, -5, 2.5]),
    (HARDENED, "threshold", [True, 1.5]),
    (HARDENED, "defence", ["unheard of", 3]),
    (HARDENED, "perturbation.objective", ["unheard of"]),
    (HARDENED, "perturbation.radius", [-1]),
    ("votes", "architecture.edits", [-3, 0, 0.5]),
    ("votes", "architecture.words", [0]),
    ("monotone", "architecture.target", [-1, 3, 0.5]),
    ("monotone", "architecture.pairs", ["no"]),
    ("regression", "task.scale", [0, -1, float("inf")]),
    ("regression", "architecture.embedding_dropout", [2]),
    ("regression", "task", [None]),
    ("multi-label", "task.thresholds", [[0.5], [0.5, 0.5, 7]]),
    (RIDGE, "task.mean", [float("nan"), "0"]),
    (NBSVM, "classes", [["ham", "ham"], "hs", [0, 1]]),
    (NBSVM, "text_columns", ["ab", ["a", "b", "c"]]),
    ("v1/lm", "architecture.dropout", [float("nan")]),
    pytest.param("v1/fine-tuned", "unhorse.max_length", [0, 10**6], marks=pytest.mark.hf),
]


@pytest.mark.parametrize(("model", "key", "values"), IMPOSSIBLE)
def test_an_impossible_value_is_refused(model, key, values, tmp_path):
    file = shutil.copytree(STORED / model, tmp_path / "model") / "config.json"
    *parents, last = key.split(".")
    part = config = json.loads(file.read_text())
    for name in parents:
        part = part[name]
    for part[last] in values:
        file.write_text(json.dumps(config))
        with pytest.raises(unhorse.UnhorseError, match=r"^The model in .* is damaged \(.*\)\. Copy"):
            unhorse.lm_score(file.parent, ["a film"]) if model == "v1/lm" else unhorse.load(file.parent)
