"""A default `unhorse compare`, from the start of Python to the report, against an earlier commit's.

The two take turns, on the demo's reviews and on `offensive`. Run it on an idle machine.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import ROOT, parser, show
from examples.demo import write_sample


def arguments_for(name, data, scratch):
    if name == "demo":
        write_sample(scratch / "reviews.csv")
        return [scratch / "reviews.csv"]
    train, dev, test = (data / name / f"{part}.parquet" for part in ("train", "dev", "test"))
    return [train, "--dev", dev, "--test", test]


def timed(source, arguments):
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "unhorse", "compare", *arguments, "--out", out, "--json"]
        start = time.perf_counter()
        done = subprocess.run(
            command, env=os.environ | {"PYTHONPATH": str(source)}, capture_output=True, check=True
        )
        return time.perf_counter() - start, json.loads(done.stdout)["arms"]


def rows_for(name, sources, arguments, repeats):
    turns = [{which: timed(source, arguments) for which, source in sources.items()} for _ in range(repeats)]
    for which in sources:
        arms = turns[0][which][1]
        yield {
            "name": f"{name}, {which}",
            "seconds": median(turn[which][0] for turn in turns),
            "times as fast": median(turn["earlier"][0] / turn[which][0] for turn in turns),
            "epochs": sum(len(run["epochs"]) for arm in arms.values() for run in arm["runs"]),
            **{arm: 100 * figures["accuracy"] for arm, figures in arms.items()},
        }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--against", default="021e8f9", help="the earlier commit")
    arguments.add_argument("--sets", nargs="+", default=["demo", "offensive"])
    arguments.add_argument("--repeats", type=int, default=3)
    given, rows = arguments.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", given.against, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        sources = {"earlier": Path(scratch, "src"), "today": ROOT / "src"}
        subprocess.run([sys.executable, "-m", "compileall", "-q", *sources.values()], check=True)
        for name in given.sets:
            rows += rows_for(name, sources, arguments_for(name, given.data, Path(scratch)), given.repeats)
    show(rows, given.json)
