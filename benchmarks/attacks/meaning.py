"""How often the presets that aim to keep the meaning fool DistilBERT on SST-2, and whether they do keep it.

Up to 100 successes, and 30 untouched sentences, are labelled blind, as {"label": "positive", "negative" or
"unclear", "grammatical": true or false}.
"""

import time

import torch

import unhorse
from benchmarks.attacks.duel import DISTILBERT, duel_parser, held_out
from benchmarks.hardening.sets import kept
from benchmarks.harness import add_cache, show
from benchmarks.labelling import add_labelling, item, labelled
from unhorse.audit.results import Audit

SUCCESSES, ORIGINALS = 100, 30


def audited(rows, preset, search):
    start = time.process_time()
    audit = unhorse.attack(DISTILBERT, rows, preset=preset, attack=search, limit=len(rows), device="cpu")
    return {"audit": audit.model_dump(mode="json"), "seconds": time.process_time() - start}


if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    add_cache(arguments, "meaning")
    add_labelling(arguments)
    arguments.add_argument("--texts", type=int, default=300)
    arguments.add_argument("--attack", default="leap")
    given = arguments.parse_args()
    torch.set_num_threads(1)
    sentences, rows, items = held_out(given, "sst2_sentences"), [], []
    for preset in ("strict", "contextual"):
        file = given.out / f"{preset}-{given.attack}-{given.texts}.json"
        found = kept(file, lambda: audited(sentences[: given.texts], preset, given.attack))  # noqa: B023
        audit = Audit(**found["audit"])
        rows.append(
            {
                "preset": preset,
                "right": given.texts - audit.counts.wrong,
                "nothing to change": audit.counts.unchangeable,
                "fooled": audit.counts.fooled,
                "success, %": 100 * audit.success_rate,
                "seconds a sentence": found["seconds"] / given.texts,
            }
        )
        items += [item(preset, one.row - 1, one.original, one.edits) for one in audit.examples[:SUCCESSES]]
    untouched = range(given.texts, given.texts + ORIGINALS)
    done = labelled("meaning", items + [item("Original", row, sentences[row][0]) for row in untouched], given)
    for row in (rows := [*rows, {"preset": "Original"}]):
        own = [one for one in done if one["kind"] == row["preset"]]
        marks = [
            (one["labels"]["label"] == sentences[one["row"]][1], one["labels"]["grammatical"]) for one in own
        ]
        row["keep their label"] = sum(label for label, _ in marks)
        row["and their grammar"] = f"{sum(map(all, marks))} of {len(marks)}"
    show(rows, given)
