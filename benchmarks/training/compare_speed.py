"""A default `unhorse compare`, from the start of Python to the report, against an earlier commit's.

The two take turns of two seconds, so that drift in the machine's speed cancels. Run it on an idle one. POSIX.
"""

import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, parser, show
from examples.demo import write_sample


def arguments_for(name, data, scratch):
    if name == "demo":
        write_sample(scratch / "reviews.csv")
        return [scratch / "reviews.csv"]
    train, dev, test = (data / name / f"{part}.parquet" for part in ("train", "dev", "test"))
    return [train, "--dev", dev, "--test", test]


def take_turns(sources, arguments, scratch):
    """Return each source's seconds. Only one of the runs is ever awake."""
    runs, seconds = {}, dict.fromkeys(sources, 0.0)
    try:
        while waiting := [which for which in sources if which not in runs or runs[which].poll() is None]:
            for which in waiting:
                start = time.perf_counter()
                if which in runs:
                    os.killpg(runs[which].pid, signal.SIGCONT)
                else:
                    command = [
                        sys.executable,
                        "-m",
                        "unhorse",
                        "compare",
                        *arguments,
                        "--out",
                        scratch / which,
                    ]
                    env = os.environ | {"PYTHONPATH": str(sources[which])}
                    runs[which] = subprocess.Popen(
                        command, env=env, stdout=sys.stderr, start_new_session=True
                    )
                try:
                    runs[which].wait(2)
                except subprocess.TimeoutExpired:
                    os.killpg(runs[which].pid, signal.SIGSTOP)
                seconds[which] += time.perf_counter() - start
    finally:
        for run in runs.values():
            if run.poll() is None:
                os.killpg(run.pid, signal.SIGKILL)
    return seconds


def rows_for(name, sources, arguments, scratch):
    seconds = take_turns(sources, arguments, scratch / name)
    for which in sources:
        arms = json.loads((scratch / name / which / "result.json").read_text())["arms"]
        yield {
            "name": f"{name}, {which}",
            "seconds": seconds[which],
            "times as fast": seconds["earlier"] / seconds[which],
            **{arm: 100 * figures["accuracy"] for arm, figures in arms.items()},
        }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--against", default="021e8f9", help="the earlier commit")
    arguments.add_argument("--sets", nargs="+", default=["demo", "offensive"])
    given, rows = arguments.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", given.against, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", scratch], input=archive, check=True)
        sources = {"earlier": Path(scratch, "src"), "today": ROOT / "src"}
        subprocess.run([sys.executable, "-m", "compileall", "-q", *sources.values()], check=True)
        for name in given.sets:
            rows += rows_for(name, sources, arguments_for(name, given.data, Path(scratch)), Path(scratch))
    show(rows, given)
