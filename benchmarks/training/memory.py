"""Peak resident memory of `unhorse train` on IMDB with the defaults, from reading to saving. Linux.

With --times, one epoch on that many copies of the training reviews, each with its words rotated.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import parser, show
from unhorse.data.reading import Reader


def enlarged(source, times, path):
    reviews = Reader().labelled(source).examples
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = csv.writer(file)
        rows.writerow(["text", "label"])
        for copy in range(times):
            for words, label in zip(map(str.split, reviews.texts), reviews.labels, strict=True):
                rows.writerow([" ".join(words[copy:] + words[:copy]), label])
    return path


def measured(given, times):
    train, test = (given.data / "imdb" / f"{part}.parquet" for part in ("train", "test"))
    with tempfile.TemporaryDirectory() as folder:
        data = (
            [train] if times is None else [enlarged(train, times, Path(folder, "data.csv")), "--epochs", "1"]
        )
        flags = ["--test", test, "--out", Path(folder, "out"), "--device", "cpu"]
        began = time.perf_counter()
        process = subprocess.Popen(
            [sys.executable, "-m", "unhorse", "train", *data, *flags], stdout=sys.stderr
        )
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("Training failed.")
    return {
        "name": "peak_memory" if times is None else f"{times} times",
        "gigabytes": usage.ru_maxrss * 1024 / 1e9,
        "seconds": time.perf_counter() - began,
        "core-seconds": usage.ru_utime + usage.ru_stime,
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--times", type=int, nargs="+", default=[None])
    given = arguments.parse_args()
    show([measured(given, times) for times in given.times], given)
