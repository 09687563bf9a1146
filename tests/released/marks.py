"""Marks on stored work, which show whether a later command reused that work or did it again.

A mark is a large number added to a figure that is reported but decides nothing: an epoch's training loss, a
trial's duration, or the probability after an attack.
"""

import json
import re
import sqlite3
from contextlib import closing

import safetensors
import safetensors.numpy

MARK = 1e6
MARKABLE = re.compile(r"(\.train_loss|\.after\.probability|\.trials\[\d+\]\.seconds)$")


def markable(value, key=""):
    """Yield the dictionary and the name of each figure in a JSON value that can carry a mark."""
    if isinstance(value, list):
        for index, entry in enumerate(value):
            yield from markable(entry, f"{key}[{index}]")
    elif isinstance(value, dict):
        for name, entry in value.items():
            if MARKABLE.search(f"{key}.{name}"):
                yield value, name
            else:
                yield from markable(entry, f"{key}.{name}")


def add_marks(value):
    """Mark a JSON value in place, and return the number of marks."""
    figures = list(markable(value))
    for owner, name in figures:
        owner[name] += MARK
    return len(figures)


def remove_marks(value):
    """Undo the marks in place, and return how many there were. A scorecard only repeats examples."""
    if isinstance(value, dict) and "threats" in value:
        remove_marks(value["threats"])
    figures = [(owner, name) for owner, name in markable(value) if owner[name] >= MARK]
    for owner, name in figures:
        owner[name] -= MARK
    return len(figures)


def mark_json(path):
    stored = json.loads(path.read_bytes())
    count = add_marks(stored)
    path.write_text(json.dumps(stored))
    return count


def mark_work(out):
    """Mark the trials, fits, checkpoints and attacked texts in a folder that the released source wrote."""
    work = out / ".work"
    # The epochs of a pretrained language model are in no result.
    paths = [path for path in work.rglob("*") if path.parent != work / "pretraining"]
    count = sum(mark_json(path) for path in paths if path.match("outcome.json") or path.match(".work/*.json"))
    count += sum(_mark_checkpoint(path) for path in paths if path.name == "checkpoint.safetensors")
    if (out / "study.sqlite").exists():
        count += _mark_trials(out / "study.sqlite")
    return count


def _mark_checkpoint(path):
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    tensors, epochs = safetensors.numpy.load(path.read_bytes()), json.loads(metadata["epochs"])
    count = add_marks(epochs)
    path.write_bytes(safetensors.numpy.save(tensors, metadata | {"epochs": json.dumps(epochs)}))
    return count


def _mark_trials(path):
    with closing(sqlite3.connect(path)) as database, database:
        rows = database.execute("SELECT rowid, json FROM trials").fetchall()
        for row, text in rows:
            trial = json.loads(text)
            add_marks({"trials": [trial]})
            database.execute("UPDATE trials SET json = ? WHERE rowid = ?", [json.dumps(trial), row])
    return len(rows)
