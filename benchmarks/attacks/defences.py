"""FGM and the defences against a table of synonyms, and against substitutes that no model trained on.

Each model is a CNN of IMDB's short reviews. Runs are kept in --out, so the command resumes.
"""

import random

import unhorse
from benchmarks.attacks.duel import table_path
from benchmarks.hardening.sets import splits
from benchmarks.harness import add_cache, parser, show

TRAININGS = {
    "vanilla": {"objective": "none"},
    "fgm": {"objective": "fgm"},
    **{name: {"objective": "none", "defence": name} for name in ("augment", "triplet", "certified")},
}


def row_for(given, name):
    parts, folder, table = splits(given, "short_imdb"), given.out / name, table_path(given)
    settings = TRAININGS[name]
    if "defence" in settings:
        settings = settings | {"substitutes": table, "attack_preset": "paper"}
    unhorse.train(parts["train"], folder, dev=parts["dev"], test=parts["test"], model="cnn", **settings)
    rows = random.Random(0).sample(parts["test"], given.reviews)
    limits = {"limit": len(rows), "max_queries": given.max_queries}
    audits = {
        kind: unhorse.attack(folder, rows, substitutes=source, preset="paper", **limits)
        for kind, source in {"the table": table, "WordNet": "wordnet", "typos": "typos"}.items()
    }
    proof = unhorse.certify(folder, rows, substitutes=table, preset="paper")
    return {
        "training": name,
        "clean": 100 * proof.clean_accuracy,
        "certified": 100 * proof.certified_accuracy,
        **{f"under {kind}": 100 * audit.robust_accuracy for kind, audit in audits.items()},
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--trainings", nargs="+", choices=TRAININGS, default=list(TRAININGS))
    arguments.add_argument("--reviews", type=int, default=200)
    arguments.add_argument("--max-queries", type=int, default=2500)
    add_cache(arguments, "defences")
    given = arguments.parse_args()
    show([row_for(given, name) for name in given.trainings], given)
