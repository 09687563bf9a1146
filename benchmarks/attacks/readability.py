"""Draws successes of the audits that `evasions --out` kept, with originals mixed in, to be labelled blind.

It writes `sheet.jsonl` there. Once `answers.json` maps each id to [readable, label], it prints the shares.
"""

import json
import random
from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path

from benchmarks.harness import parser, show

AUDITS = {
    "spam_words": ["spam", "ham"],
    "sst2_distilbert": ["negative", "positive"],
    "offensive_lstm": ["offensive", "not-offensive"],
}
SUCCESSES, ORIGINALS = 100, 30


def in_turn(lists):
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def drawn(folder):
    """Return the items to label. Threats take turns, and audits within each, and no row comes twice."""
    draw, found = random.Random(0), defaultdict(lambda: defaultdict(list))
    for audit in AUDITS:
        examples = json.loads((folder / audit / "result.json").read_text())["examples"]
        for example in draw.sample(examples, len(examples)):
            found[example["threat"]][audit].append(example | {"audit": audit})
    distinct = {}
    for example in in_turn([in_turn(by_audit.values()) for by_audit in found.values()]):
        distinct.setdefault((example["audit"], example["row"]), example)
    chosen = list(distinct.values())[: SUCCESSES + ORIGINALS]
    items = [one | {"text": one["adversarial"]} for one in chosen[:SUCCESSES]]
    items += [one | {"text": one["original"], "threat": "original"} for one in chosen[SUCCESSES:]]
    return draw.sample(items, len(items))


def scored(items, answers):
    by_threat = defaultdict(list)
    for number, item in enumerate(items):
        readable, label = answers[str(number)]
        for name in [item["threat"], *([] if item["threat"] == "original" else ["every success"])]:
            by_threat[name].append((readable, label == item["label"].lower()))
    return [
        {
            "threat": name,
            "texts": len(marks),
            "readable": sum(readable for readable, _ in marks),
            "keep their label": sum(kept for _, kept in marks),
            "both": sum(map(all, marks)),
        }
        for name, marks in sorted(by_threat.items())
    ]


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("out", type=Path)
    given = arguments.parse_args()
    items = drawn(given.out)
    sheet = [{"id": at, "labels": AUDITS[one["audit"]], "text": one["text"]} for at, one in enumerate(items)]
    lines = (json.dumps(line, ensure_ascii=False) + "\n" for line in sheet)
    (given.out / "sheet.jsonl").write_text("".join(lines), encoding="utf-8")
    if (answers := given.out / "answers.json").exists():
        show(scored(items, json.loads(answers.read_text())), given)
