"""Typos against TextAttack's DeepWordBug: one victim, sample, budget and thread."""

import time

from benchmarks.attacks.duel import DISTILBERT, Duel, duel_parser, held_out, theirs, victim
from benchmarks.harness import show
from unhorse.audit.campaign import audit
from unhorse.audit.figures import figures_of
from unhorse.audit.outcomes import characters_changed
from unhorse.audit.rows import LabelledText
from unhorse.audit.searches.victim import victim_for
from unhorse.audit.threats import threats_for
from unhorse.runtime.machine import cpu_settings
from unhorse.settings.audit import AuditSettings
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.synonyms.english import STOP_WORDS

# The texts' set and number, and the victim.
ROWS = {
    "mr_lstm": ("mr", 500, ("mr", "lstm")),
    "imdb_lstm": ("imdb", 30, ("imdb_part", "lstm")),
    "sst2_distilbert": ("sst2_sentences", 100, None),
}


def ours(duel):
    """DeepWordBug leaves stop words alone, so they are protected here too."""
    settings = AuditSettings(threat="typos", max_changed=0.25, protect=sorted(STOP_WORDS))
    rows = [LabelledText(number, text, str(label), label) for number, (text, label) in enumerate(duel.rows)]
    with cpu_settings():
        start = time.process_time()
        threats = threats_for(settings, Vocabulary())
        figures = figures_of(audit(victim_for(duel.model), duel.model.classes, rows, threats))
        return figures, time.process_time() - start


if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    arguments.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    given = arguments.parse_args()
    duels = {
        name: Duel.of(victim(given, *model) if model else DISTILBERT, held_out(given, data), count)
        for name, (data, count, model) in ROWS.items()
        if name in given.rows
    }
    peers, rows = theirs(given, [duel.job(given, "deepwordbug") for duel in duels.values()]), []
    for (name, duel), peer in zip(duels.items(), peers, strict=True):
        figures, seconds = ours(duel)
        rows.append(
            {
                "name": name,
                "ratio": peer["cpu_seconds"] / seconds,
                "unhorse a second": len(duel.rows) / seconds,
                "TextAttack a second": len(duel.rows) / peer["cpu_seconds"],
                "right": len(duel.rows) - figures.counts.wrong,
                "unhorse fooled": figures.counts.fooled,
                "TextAttack fooled": len(peer["changed"]),
                "unhorse characters": sum(map(characters_changed, figures.examples)) / figures.counts.fooled,
            }
        )
    show(rows, given)
