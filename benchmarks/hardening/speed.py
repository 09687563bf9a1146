"""The time and peak memory of `unhorse harden` with its defaults, report included. Linux.

It runs on sms_spam, on offensive, and on ten times as many rows. Those are IMDB's reviews, cut into passages
as long as offensive's texts. Memory is that of all processes together, with shared pages counted once.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean

import psutil

from benchmarks.harness import parser, show
from unhorse.data.reading import Reader

RUNS = ("sms_spam", "offensive", "ten_times")


def ten_times(data, path):
    tweets = Reader().labelled(data / "offensive/train.parquet").examples.texts
    reviews = Reader().labelled(data / "imdb/train.parquet").examples
    width, wanted = round(mean(map(len, tweets))), 10 * len(tweets)
    passages = [
        (place, number, passage, label)
        for number, (text, label) in enumerate(zip(reviews.texts, reviews.labels, strict=True))
        for place, passage in enumerate(textwrap.wrap(text.replace("<br />", " "), width + 3)[:-1])
    ]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("text", "label"), *(row[2:] for row in sorted(passages)[:wanted])])
    return path


def memory_of(process):
    total = 0
    with suppress(psutil.Error):
        for one in [process, *process.children(recursive=True)]:
            total += one.memory_full_info().pss
    return total


def measured(name, data, folder):
    source, target = {
        "sms_spam": lambda: (data / "sms_spam/all.parquet", "ham"),
        "offensive": lambda: (data / "offensive/train.parquet", "not-offensive"),
        "ten_times": lambda: (ten_times(data, folder / "passages.csv"), "positive"),
    }[name]()
    flags = ["--target", target, "--out", folder / name, "--device", "cpu"]
    began, before, peak = time.perf_counter(), os.times(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "unhorse", "harden", source, *flags], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        peak = max(peak, memory_of(process))
        time.sleep(0.5)
    if process.returncode:
        raise SystemExit(f"Hardening failed on {name}.")
    after, result = os.times(), json.loads((folder / name / "result.json").read_text())
    return {
        "name": name,
        "training rows": result["data"]["train_rows"],
        "seconds": time.perf_counter() - began,
        "core-seconds": sum(after[2:4]) - sum(before[2:4]),
        "gigabytes": peak / 1e9,
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--runs", nargs="+", choices=RUNS, default=RUNS)
    given = arguments.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        rows = {name: measured(name, given.data, Path(folder)) for name in given.runs}
    if rows.keys() >= {"offensive", "ten_times"}:
        rows["ten_times"]["times as long"] = rows["ten_times"]["seconds"] / rows["offensive"]["seconds"]
    show(list(rows.values()), given)
