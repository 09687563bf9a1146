"""What the benchmarks of the hybrid model share: fixed splits, and figures that are kept once measured."""

import json

from sklearn.model_selection import train_test_split

import unhorse
from benchmarks.harness import add_cache, parser
from unhorse.data.reading import Reader
from unhorse.text.tokenizer import blank_tokenizer

FILES = {
    "short_imdb": {"train": "imdb/train", "test": "imdb/test"},
    "mr": {"train": "mr/all"},
    "sst2": {part: f"sst2_sentences/{part}" for part in ("train", "dev", "test")},
    "trec": {"train": "trec6/train", "test": "trec6/test"},
    "ag_news": {"train": "ag_news/test"},
    "offensive": {part: f"offensive/{part}" for part in ("train", "dev", "test")},
    "german": {part: f"german_tweets/{part}" for part in ("train", "dev", "test")},
    "banking77": {"train": "banking77/train", "test": "banking77/test"},
    "sms_spam": {"train": "sms_spam/all"},
    "abuse_german": {"train": "abuse_german/train", "test": "abuse_german/test"},
    "abuse_russian": {"train": "abuse_russian/train", "test": "abuse_russian/dev"},
    "mail": {"train": "mail/raw"},
    "injection": {"train": "injection/all"},
}
HARMLESS = dict.fromkeys(("offensive", "abuse_german", "abuse_russian"), "not-offensive")
HARMLESS |= {"sms_spam": "ham", "mail": "ham", "injection": "benign"}
_SHORT = 100
_HELD_OUT = {"test": 0.2, "dev": 0.125}


def hardening_parser(description):
    arguments = parser(description)
    add_cache(arguments, "hardening")
    return arguments


def kept(file, measure):
    """Return the figures in `file`. They are measured first if it does not exist."""
    if not file.exists():
        figures = measure()
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(figures))
    return json.loads(file.read_text())


def splits(given, name):
    """Return the rows of train, dev and test as (text, label). A part that a set lacks is cut from train."""

    def read(file):
        examples = Reader("text", "label").labelled(given.data / f"{file}.parquet").examples
        rows = list(zip(examples.texts, examples.labels, strict=True))
        if name == "mail":
            return [(unhorse.mail_text(text), label) for text, label in rows]
        if name == "short_imdb":
            return [row for row in rows if len(row[0]) < 1000 and len(blank_tokenizer().cut(row[0])) < _SHORT]
        return rows

    def cut():
        parts = {part: read(file) for part, file in FILES[name].items()}
        unseen = dict(parts["train"])
        for part in ("dev", "test"):
            for text, _ in parts.get(part, ()):
                unseen.pop(text, None)
        parts["train"] = list(unseen.items())
        for part, share in _HELD_OUT.items():
            if part not in parts:
                labels = [label for _, label in parts["train"]]
                parts["train"], parts[part] = train_test_split(
                    parts["train"], test_size=share, random_state=0, stratify=labels
                )
        return parts

    parts = kept(given.out / "splits" / f"{name}.json", cut)
    return {part: [tuple(row) for row in rows] for part, rows in parts.items()}
