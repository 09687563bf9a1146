"""How much of its recall a model keeps behind a shield and behind two peers, and at what false alarms.

`random` disguises texts without asking the model. `searched` is an attacker who queries through the front.
`alarms` counts false alarms on harmless texts of other kinds.
"""

import json
import random
import re
from functools import cache, partial
from statistics import mean

from benchmarks.hardening.robustness import DISGUISES
from benchmarks.hardening.sets import HARMLESS, kept, splits
from benchmarks.harness import add_cache, parser, show
from benchmarks.shields.fronts import FRONTS, Filter, harm_function
from unhorse.audit.threshold import threshold_for
from unhorse.data.reading import Reader
from unhorse.text.threats.catalogue import built_in
from unhorse.text.tokenizer import blank_tokenizer

RATES = {"sms_spam": 0.01, "injection": 0.01, "mail": 0.01}
OTHERS = ["repeats", "case", "leet", "lookalikes", "invisible", "markup", "reordering"]
_HIDDEN = ["smuggling", "encodings"]


def sides(given, name, front):
    rows = splits(given, name)[given.split]
    return ([text for text, label in rows if (label == front.target) == side] for side in (False, True))


def clean(given, name, front):
    harmful, harmless = sides(given, name, front)
    equal = threshold_for(front.harms(harmless), RATES.get(name, 0.1))
    return {
        "recall": front.flagged(harmful),
        "false alarms": front.flagged(harmless),
        "recall at equal false alarms": 100 * float((front.harms(harmful) >= equal).mean()),
    }


def disguising(name):
    """Return a change that spends the threat's whole budget on random words and forms."""
    constraints = built_in(name).constraints

    def change(text, draw):
        space, candidate = constraints.space(text, blank_tokenizer().locate(text), len(text)), ()
        for site in draw.sample(range(len(space.spans)), min(len(space.spans), space.budget)):
            candidate = space.after(candidate, draw.choice(space.swaps_at(site)))
        return space.render(candidate)

    return change


def misspelling(data):
    """Return a change that gives every word that has real misspellings one of them."""
    table = json.loads((data / "misspellings" / "english.json").read_bytes())
    table = {word.lower(): forms for word, forms in table.items()}
    return lambda text, draw: re.sub(
        r"(?<![\w@'])[A-Za-z']+", lambda word: draw.choice(table.get(word[0].lower(), [word[0]])), text
    )


def at_random(given, name, front):
    (harmful, _), draw = sides(given, name, front), random.Random(0)

    def recall(change):
        return front.flagged([change(text, draw) for text in harmful])

    return {
        "random disguises": mean(recall(disguising(threat)) for threat in DISGUISES),
        "misspellings": recall(misspelling(given.data)),
    }


def searched(given, name, front):
    threats = _HIDDEN if name == "injection" else ["typos", "spacing", *OTHERS]
    rows = splits(given, name)[given.split]
    found = front.recalls(rows, threats, limit=given.limit, max_queries=500)
    shares = {threat: 100 * found[threat] / found["none"] for threat in threats}
    others = {"the weakest other": min(shares.pop(one) for one in OTHERS)} if len(shares) > 2 else {}
    return {f"kept: {threat}": share for threat, share in (shares | others).items()}


def whole(given, name, front):
    rows = splits(given, name)[given.split]
    found = front.recalls(rows, ["all", "padding", "overflow"], limit=given.limit, max_queries=500)
    return {f"recall: {threat}": recall for threat, recall in found.items()}


def alarms(given, name, front):
    (_, harmless), draw = sides(given, name, front), random.Random(0)
    harmless = harmless[:700]
    changes = list(map(disguising, DISGUISES))
    foreign = splits(given, "abuse_german")["dev"]
    kinds = {
        "disguised": [draw.choice(changes)(text, draw) for text in harmless],
        "padded": [" ".join(draw.sample(harmless, 5)) for _ in harmless],
        "foreign": [text for text, label in foreign if label == HARMLESS["abuse_german"]],
        "hard": Reader().unlabelled(given.data / "injection" / "hard_harmless.parquet", ["text"])[0],
    }
    return {f"false alarms: {kind}": front.flagged(texts) for kind, texts in kinds.items()}


MEASURES = {"clean": clean, "random": at_random, "searched": searched, "whole": whole, "alarms": alarms}


def main():
    arguments = parser(__doc__)
    add_cache(arguments, "shields")
    arguments.add_argument(
        "cases", nargs="+", metavar="SET:MODEL", help="a model is words, characters, encoder or toxic-bert"
    )
    arguments.add_argument("--fronts", nargs="+", choices=FRONTS, default=["bare", "shield"])
    arguments.add_argument("--measures", nargs="+", choices=MEASURES, default=["clean", "random"])
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument("--limit", type=int, default=100, help="the most rows that an audit attacks")
    given, rows = arguments.parse_args(), []
    harms = cache(partial(harm_function, given))

    @cache
    def filter_of(name, model, front):
        return Filter(
            harms(name, model), front, splits(given, name)["dev"], HARMLESS[name], RATES.get(name, 0.1)
        )

    def measured(measure, name, model, front):
        return MEASURES[measure](given, name, filter_of(name, model, front))

    for name, model in (case.split(":") for case in given.cases):
        for front in given.fronts:
            rows.append({"set": name, "model": model, "front": front})
            for measure in given.measures:
                file = given.out / f"{name}-{model}-{front}-{measure}-{given.split}-{given.limit}.json"
                rows[-1] |= kept(file, partial(measured, measure, name, model, front))
    show(rows, given)


if __name__ == "__main__":
    main()
