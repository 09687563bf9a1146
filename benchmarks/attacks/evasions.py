"""The scorecards of common filters under the evasions that people write, and how long each audit takes."""

import time

from sklearn.model_selection import train_test_split

import unhorse
from benchmarks.attacks.duel import duel_parser, victim
from benchmarks.hardening.peers import pipeline
from benchmarks.harness import show
from unhorse.data.reading import Reader


def spam_filter(given, *, characters):
    """A TF-IDF filter that is trained on half of the distinct messages, and the other half."""
    examples = Reader().labelled(given.data / "sms_spam/all.parquet").examples
    rows = list(dict(zip(examples.texts, examples.labels, strict=True)).items())
    train, test = train_test_split(rows, test_size=0.5, random_state=0, stratify=[label for _, label in rows])
    model = pipeline(train, characters=characters, c=30)
    return model, test, {"threat": "all", "target": "ham", "false_alarms": 0.01}


def abuse_filter(given, model):
    settings = {"threat": "all", "target": "not-offensive", "false_alarms": 0.1}
    return model, given.data / f"offensive/{given.split}.parquet", settings


# How to set each audit up, and how many texts it attacks.
AUDITS = {
    "Spam, words": (lambda given: spam_filter(given, characters=False), 100),
    "Spam, words and characters": (lambda given: spam_filter(given, characters=True), 50),
    "Abuse, LSTM": (lambda given: abuse_filter(given, victim(given, "offensive", "lstm")), 200),
    "Abuse, toxic-bert": (lambda given: abuse_filter(given, "unitary/toxic-bert"), 20),
}


def column_for(given, name):
    set_up, texts = AUDITS[name]
    model, data, settings = set_up(given)
    start = time.perf_counter()
    audit = unhorse.attack(model, data, limit=texts, device="cpu", **settings)
    recalls = {threat: one.robust_accuracy for threat, one in audit.threats.items() if one.tested}
    return {
        "none": 100 * audit.clean_accuracy,
        **{threat: 100 * recall for threat, recall in recalls.items()},
        "texts attacked": texts,
        "seconds": round(time.perf_counter() - start),
    }


if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    arguments.add_argument("--filters", nargs="+", choices=AUDITS, default=list(AUDITS))
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    given = arguments.parse_args()
    columns = {name: column_for(given, name) for name in given.filters}
    threats = dict.fromkeys(threat for column in columns.values() for threat in column)
    show(
        [{"threat": one} | {name: own.get(one, "") for name, own in columns.items()} for one in threats],
        given,
    )
