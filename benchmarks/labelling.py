"""Samples of edited texts for a model to label blind, with untouched texts mixed in.

The data's licences do not let the texts be kept here. So `benchmarks/labelled/NAME.json` keeps each item's
row, stretch and edits beside its labels, and an item whose edits have changed loses its labels.
"""

import json
import random
from pathlib import Path

from benchmarks.harness import ROOT
from unhorse.text.texts import apply_edits

_IDENTITY = ("kind", "row", "stretch", "edits")


def add_labelling(arguments):
    arguments.add_argument("--sheet", type=Path, help="write the items that have no labels yet to this file")
    arguments.add_argument("--answers", type=Path, help="a JSON object from the sheet's ids to their labels")


def item(kind, row, text, edits=(), stretch=None):
    """Describe the `stretch` of a row's text, by default all of it, after those edits that lie within it."""
    first, last = stretch or (0, len(text))
    inside = [[edit.start, edit.end, edit.word] for edit in edits if first <= edit.start < last]
    shown = apply_edits(text[first:last], [(start - first, end - first, new) for start, end, new in inside])
    return {"kind": kind, "row": row, "stretch": [first, last], "edits": inside, "text": shown.strip()}


def labelled(name, items, given):
    """Return the items that have labels, from earlier runs or from `--answers`."""
    file, items = ROOT / f"benchmarks/labelled/{name}.json", random.Random(0).sample(items, len(items))
    kept = json.loads(file.read_bytes()) if file.exists() else []
    known = {_key(one): one["labels"] for one in kept}
    answers = json.loads(given.answers.read_bytes()) if given.answers else {}
    labels = [answers.get(str(number), known.get(_key(one))) for number, one in enumerate(items)]
    done = [one | {"labels": own} for one, own in zip(items, labels, strict=True) if own is not None]
    if given.sheet:
        left = [{"id": at, "text": one["text"]} for at, one in enumerate(items) if labels[at] is None]
        given.sheet.write_text("".join(json.dumps(line) + "\n" for line in left))
    if answers:
        file.parent.mkdir(exist_ok=True)
        lines = sorted(json.dumps({key: one[key] for key in (*_IDENTITY, "labels")}) for one in done)
        file.write_text("[\n" + ",\n".join(lines) + "\n]\n")
    return done


def _key(one):
    return json.dumps([one[key] for key in _IDENTITY])
