"""Examples a second against TextAttack's PWWS, with one victim, sample, table, budget and thread.

The texts are timed in three parts, and the ratio is the median of the parts'.
"""

from dataclasses import replace
from statistics import median

from benchmarks.attacks.duel import DISTILBERT, Duel, duel_parser, held_out, theirs, victim
from benchmarks.harness import show

# The texts' set and number, the victim, and unhorse's search.
ROWS = {
    "mr_lstm": ("mr", 200, ("mr", "lstm"), "pwws"),
    "mr_cnn": ("mr", 200, ("mr", "cnn"), "pwws"),
    "imdb_lstm": ("imdb", 20, ("imdb_part", "lstm"), "pwws"),
    "imdb_cnn": ("imdb", 20, ("imdb_part", "cnn"), "pwws"),
    "sst2_distilbert": ("sst2_sentences", 200, None, "leap"),
}
PARTS = 3
SKIPPED = {"sst2_sentences": 200}  # The first of these rows once helped to tune a search.

if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    arguments.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    given = arguments.parse_args()
    duels = {
        name: Duel.of(
            victim(given, *model) if model else DISTILBERT,
            held_out(given, data)[SKIPPED.get(data, 0) :],
            count,
        )
        for name, (data, count, model, _) in ROWS.items()
        if name in given.rows
    }
    rows = []
    for name, duel in duels.items():
        parts = [replace(duel, rows=duel.rows[part::PARTS]) for part in range(PARTS)]
        peers = theirs(given, [part.job(given, "pwws") for part in parts])
        owns = [part.ours(given, ROWS[name][3]) for part in parts]
        rows.append(
            {
                "data and victim": name,
                "texts": len(duel.rows),
                "times as fast": median(
                    a["seconds"] / b["seconds"] for a, b in zip(peers, owns, strict=True)
                ),
                "unhorse, texts a second": len(duel.rows) / sum(one["seconds"] for one in owns),
                "TextAttack, texts a second": len(duel.rows) / sum(one["seconds"] for one in peers),
                "unhorse fooled": sum(len(one["changed"]) for one in owns),
                "TextAttack fooled": sum(len(one["changed"]) for one in peers),
            }
        )
    show(rows, given)
