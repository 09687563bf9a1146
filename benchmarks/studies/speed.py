"""How a study scales over two cores, and how much of its time is not spent fitting.

Each run is the whole command, from the start of Python to the report. It searches the LSTM on MR.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import parser, show
from unhorse.experiments.tuning.store import TrialStore

SETTINGS = ("--embedding-size", "64", "--seeds", "2", "--audit-rows", "0", "--patience", "100")


def timed(given, workers):
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--out", folder, "--trials", str(given.trials), "--epochs", str(given.epochs), *SETTINGS]
        command = [sys.executable, "-m", "unhorse", "study", given.data / "mr/all.parquet", *flags, "--json"]
        start = time.perf_counter()
        output = subprocess.run([*command, "--workers", str(workers)], capture_output=True, check=True).stdout
        seconds = time.perf_counter() - start
        trials = [one.seconds for arm in TrialStore(Path(folder)).trials().values() for one in arm.values()]
    # A winner's fresh fit takes as long as its trial did. Scoring the test rows counts as time outside.
    fitting = sum(trials) + 2 * sum(
        arm["winner"]["seconds"] for arm in json.loads(output)["searches"].values()
    )
    return {
        "name": f"{workers} worker{'s' * (workers > 1)}",
        "seconds a trial": sum(trials) / len(trials),
        "trials an hour": 3600 * len(trials) / seconds,
        "outside fitting, %": 100 * (1 - fitting / (workers * seconds)),
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trials", type=int, default=30)
    arguments.add_argument(
        "--epochs", type=int, default=5, help="choose it so that a trial takes ten seconds"
    )
    given = arguments.parse_args()
    one, two = timed(given, 1), timed(given, 2)
    show([one, two | {"ratio": two["trials an hour"] / one["trials an hour"]}], given)
