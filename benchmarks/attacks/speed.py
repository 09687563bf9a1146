"""Examples a second against TextAttack's PWWS, with one victim, sample, table, budget and thread."""

from benchmarks.attacks.duel import DISTILBERT, Duel, duel_parser, held_out, theirs, victim
from benchmarks.harness import show

# The texts' set and number, the victim, and unhorse's search.
ROWS = {
    "mr_lstm": ("mr", 200, ("mr", "lstm"), "pwws"),
    "mr_cnn": ("mr", 200, ("mr", "cnn"), "pwws"),
    "imdb_lstm": ("imdb", 20, ("imdb_part", "lstm"), "pwws"),
    "imdb_cnn": ("imdb", 20, ("imdb_part", "cnn"), "pwws"),
    "sst2_distilbert": ("sst2_sentences", 100, None, "guided"),
}

if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    arguments.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    given = arguments.parse_args()
    duels = {
        name: Duel.of(victim(given, *model) if model else DISTILBERT, held_out(given, data), count)
        for name, (data, count, model, _) in ROWS.items()
        if name in given.rows
    }
    peers, rows = theirs(given, [duel.job(given, "pwws") for duel in duels.values()]), []
    for (name, duel), peer in zip(duels.items(), peers, strict=True):
        own = duel.ours(given, ROWS[name][3])
        rows.append(
            {
                "name": name,
                "ratio": peer["seconds"] / own["seconds"],
                "unhorse a second": len(duel.rows) / own["seconds"],
                "TextAttack a second": len(duel.rows) / peer["seconds"],
                "right": own["right"],
                "unhorse fooled": len(own["changed"]),
                "TextAttack fooled": len(peer["changed"]),
            }
        )
    show(rows, given.json)
