"""The scorecards of common filters under the evasions that people write, and how long each audit takes."""

import tempfile
import time
from pathlib import Path
from statistics import mean

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline, make_union

import unhorse
from benchmarks.attacks.duel import DISTILBERT, duel_parser, victim
from benchmarks.harness import show
from unhorse.audit.outcomes import characters_changed
from unhorse.data.reading import Reader

CHARACTER_THREATS = ["typos", "repeats", "case", "leet", "lookalikes", "invisible", "spacing"]


def spam_filter(given, *, characters):
    """A TF-IDF filter that is trained on half of the distinct messages, and the other half."""
    examples = Reader().labelled(given.data / "sms_spam/all.parquet").examples
    rows = list(dict(zip(examples.texts, examples.labels, strict=True)).items())
    train, test = train_test_split(rows, test_size=0.5, random_state=0, stratify=[label for _, label in rows])
    parts = [TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)]
    if characters:
        parts.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True))
    model = make_pipeline(make_union(*parts), LogisticRegression(C=30)).fit(*zip(*train, strict=True))
    return model, test, {"threat": "all", "target": "ham", "false_alarms": 0.01}


def abuse_filter(given, model):
    settings = {"threat": "all", "target": "not-offensive", "false_alarms": 0.1}
    return model, given.data / f"offensive/{given.split}.parquet", settings


def sentiment(given):
    return DISTILBERT, given.data / f"sst2_sentences/{given.split}.parquet", {"threat": CHARACTER_THREATS}


AUDITS = {
    "spam_words": lambda given: spam_filter(given, characters=False),
    "spam_characters": lambda given: spam_filter(given, characters=True),
    "offensive_lstm": lambda given: abuse_filter(given, victim(given, "offensive", "lstm")),
    "offensive_toxic_bert": lambda given: abuse_filter(given, "unitary/toxic-bert"),
    "sst2_distilbert": sentiment,
}


def audited(given, name):
    model, data, settings = AUDITS[name](given)
    with tempfile.TemporaryDirectory() as folder:
        start, out = time.perf_counter(), given.out / name if given.out else folder
        audit = unhorse.attack(model, data, out, limit=given.texts, device="cpu", **settings)
    return audit, time.perf_counter() - start


def row_of(name, audit, seconds):
    lightest = {}
    for example in sorted(audit.examples, key=characters_changed, reverse=True):
        lightest[example.row] = example
    return {
        "name": name,
        "clean": audit.clean_accuracy,
        **{threat: figures.robust_accuracy for threat, figures in audit.threats.items()},
        "worst case": audit.robust_accuracy,
        "fooled": audit.success_rate,
        "characters": mean(map(characters_changed, lightest.values())),
        "median queries": sorted(one.queries for one in audit.examples)[len(audit.examples) // 2],
        "seconds": seconds,
    }


if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    arguments.add_argument("--rows", nargs="+", choices=AUDITS, default=list(AUDITS))
    arguments.add_argument("--texts", type=int, default=200)
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument("--out", type=Path, help="keeps each audit, with its examples and report")
    given = arguments.parse_args()
    show([row_of(name, *audited(given, name)) for name in given.rows], given)
