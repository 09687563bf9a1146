"""How much `auto` finds.

imdb: the paper preset and the counter-fitted table, on 1,000 IMDB test reviews.
shared: the same on the few reviews that TextAttack gets through in minutes, beside its searches.
brute: short MR sentences, against trying every allowed text.
strict: the default preset on 1,000 IMDB test reviews. Leaves a blind sample of texts to be judged.
"""

import json
import random
import tempfile
from itertools import combinations, product
from pathlib import Path
from statistics import mean

import unhorse
from benchmarks.attacks.duel import Duel, duel_parser, held_out, table_path, theirs, victim
from benchmarks.harness import ROOT, show
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.synonyms.transformations import SynonymTable
from unhorse.text.tokenizer import Tokenizer

KINDS = ("lstm", "cnn")


def audit(model, rows, **settings):
    with tempfile.TemporaryDirectory() as out:
        return unhorse.attack(model, rows, out, threat="synonyms", device="cpu", **settings)


def row_of(name, result):
    return {
        "name": name,
        "clean": 100 * result.clean_accuracy,
        "under attack": 100 * result.robust_accuracy,
        "success": 100 * result.success_rate,
        "words changed": 100 * result.mean_changed,
        "queries": result.mean_queries,
    }


def imdb(given):
    rows, settings = held_out(given, "imdb")[:1000], {"preset": "paper", "substitutes": table_path(given)}
    return [row_of(kind, audit(victim(given, "imdb", kind), rows, **settings)) for kind in KINDS]


def shared(given):
    rows = []
    for kind in KINDS:
        duel = Duel.of(victim(given, "imdb", kind), held_out(given, "imdb"), 10)
        greedy, pwws = theirs(given, [duel.job(given, search) for search in ("greedy", "pwws")])
        found = {"auto": duel.ours(given, "auto"), "TextAttack greedy": greedy, "TextAttack PWWS": pwws}
        rows += [
            {
                "name": f"{kind}, {tool}",
                "under attack": 100 * (one["right"] - len(one["changed"])) / len(duel.rows),
                "words changed": 100 * mean(one["changed"]),
            }
            for tool, one in found.items()
        ]
    return rows


def brute(given):
    rules = WordConstraints([SynonymTable.read(Path(table_path(given)))], False, 0.25, None, frozenset())
    short = [row for row in held_out(given, "mr") if 6 <= len(row[0].split()) <= 14][:400]

    def can_be_fooled(model, text, label):
        space = rules.space(text, Tokenizer.of([]).locate(text, len(text)), len(text))
        sites = [space.swaps_at(site) for site in range(len(space.spans))]
        return any(
            (model.probabilities(list(map(space.render, product(*some)))).argmax(1) != label).any()
            for size in range(1, space.budget + 1)
            for some in combinations(sites, size)
        )

    rows = []
    for kind in KINDS:
        model = unhorse.load(victim(given, "mr", kind), device="cpu")
        labelled = [(text, model.classes.index(label)) for text, label in short]
        right = [(text, label) for text, label in labelled if model.probabilities([text]).argmax() == label]
        exist = sum(can_be_fooled(model, *row) for row in right)
        found = audit(model, short, preset="paper", substitutes=table_path(given)).counts.fooled
        rows.append({"name": kind, "right": len(right), "can be fooled": exist, "auto fooled": found})
    return rows


def strict(given):
    # Examples from the first 2,000 reviews helped to prune the close synonyms.
    result = audit(victim(given, "imdb", "lstm"), held_out(given, "imdb")[2000:3000])
    drawn = random.Random(0).sample(result.examples, 130)
    mixed = [(one, one.adversarial if index < 100 else one.original) for index, one in enumerate(drawn)]
    random.Random(1).shuffle(mixed)
    out = ROOT / "runs/blind"
    out.mkdir(parents=True, exist_ok=True)
    (out / "texts.json").write_text(json.dumps([text for _, text in mixed], indent=1))
    key = [one.model_dump() | {"changed": text != one.original} for one, text in mixed]
    (out / "key.json").write_text(json.dumps(key))
    return [row_of("lstm", result)]


if __name__ == "__main__":
    tables = {table.__name__: table for table in (imdb, shared, brute, strict)}
    arguments = duel_parser(__doc__)
    arguments.add_argument("table", choices=tables)
    given = arguments.parse_args()
    show(tables[given.table](given), given)
