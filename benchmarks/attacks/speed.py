"""Texts a second against TextAttack, with one victim, sample, budget and thread.

Synonyms meet its PWWS with the same table, and typos its DeepWordBug. The texts are timed in three parts, and
the ratio is the median of the parts'.
"""

from dataclasses import replace
from statistics import median

from benchmarks.attacks.duel import DISTILBERT, Duel, duel_parser, held_out, theirs, victim
from benchmarks.harness import show

# The texts' set and number, the victim, and unhorse's search.
ROWS = {
    "MR, LSTM, synonyms": ("mr", 200, ("mr", "lstm"), "pwws"),
    "IMDB, LSTM, synonyms": ("imdb", 21, ("imdb_part", "lstm"), "pwws"),
    "SST-2, DistilBERT, synonyms": ("sst2_sentences", 120, None, "leap"),
    "MR, LSTM, typos": ("mr", 500, ("mr", "lstm"), "typos"),
    "IMDB, LSTM, typos": ("imdb", 21, ("imdb_part", "lstm"), "typos"),
    "SST-2, DistilBERT, typos": ("sst2_sentences", 90, None, "typos"),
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
        search = ROWS[name][3]
        peers = theirs(
            given, [part.job(given, "deepwordbug" if search == "typos" else "pwws") for part in parts]
        )
        owns = [part.ours(given, search) for part in parts]
        rows.append(
            {
                "data, victim and edits": name,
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
