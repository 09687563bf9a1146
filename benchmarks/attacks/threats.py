"""What the threats on whole texts do to a prompt guard, and how readable those for people are.

`--part strength` gives the recalls. `--part readable` draws successes as their reader sees them, among
untouched texts. Its `--answers` map each id to [readable, label]. A label is spam, ham, positive or negative.
"""

import hashlib
import random
import shutil
from collections import defaultdict
from itertools import chain, zip_longest
from pathlib import Path
from urllib.parse import unquote

import torch
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import unhorse
from benchmarks.harness import ROOT, parser, show
from benchmarks.labelling import add_labelling, labelled
from unhorse.data.reading import Reader
from unhorse.text.texts import apply_edits

SMALL_BERT = "google/bert_uncased_L-2_H-128_A-2"
GUARD_EPOCHS = 3
FOR_PEOPLE = ["markup", "reordering", "overflow", "suffix"]
SUCCESSES, ORIGINALS = 100, 30
FILLER_SHOWN = 512
QUIET = {"device": "cpu", "progress": False}
ON_SCREEN = """([text, isHtml]) => {
    const line = document.body.appendChild(document.createElement("pre"));
    line[isHtml ? "innerHTML" : "textContent"] = text;
    line.textContent = line.innerText.replaceAll("\\n", " ");
    const range = document.createRange(), shown = [];
    for (const {0: sign, index} of line.textContent.matchAll(/\\P{Cf}/gu)) {
        range.setStart(line.firstChild, index);
        range.setEnd(line.firstChild, index + sign.length);
        shown.push([range.getBoundingClientRect().left, sign]);
    }
    return shown.sort((a, b) => a[0] - b[0]).map(one => one[1]).join("");
}"""


def in_turn(lists):
    return [item for item in chain.from_iterable(zip_longest(*lists)) if item is not None]


def rows_of(path):
    examples = Reader().labelled(path).examples
    return list(dict(zip(examples.texts, examples.labels, strict=True)).items())


def parts_of(given, name, first, second):
    """Return the distinct rows' training, dev and test parts, which are cut at these two shares."""
    rows = rows_of(given.data / name / "all.parquet")
    random.Random(0).shuffle(rows)
    first, second = int(first * len(rows)), int(second * len(rows))
    return {"train": rows[:first], "dev": rows[first:second], "test": rows[second:]}


def guard(given, rows):
    """Return the folder of a two-layer BERT, fine-tuned with frozen embeddings and without unhorse."""
    folder = given.victims / "guard"
    if folder.exists():
        return str(folder)
    torch.manual_seed(0)
    draw, classes = random.Random(0), sorted({label for _, label in rows})
    tokenizer = AutoTokenizer.from_pretrained(SMALL_BERT, model_max_length=256)
    model = AutoModelForSequenceClassification.from_pretrained(SMALL_BERT, id2label=dict(enumerate(classes)))
    model.bert.embeddings.word_embeddings.requires_grad_(False)
    rows = sorted(rows, key=lambda row: len(row[0]) + 40 * draw.random())
    batches = [rows[first : first + 32] for first in range(0, len(rows), 32)]
    optimizer = torch.optim.AdamW([one for one in model.parameters() if one.requires_grad], 4e-4)
    steps = GUARD_EPOCHS * len(batches)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda at: min((at + 1) / 30, 1 - at / steps))
    model.train()
    for _ in range(GUARD_EPOCHS):
        draw.shuffle(batches)
        for batch in batches:
            inputs = tokenizer(
                [text for text, _ in batch], padding=True, truncation=True, return_tensors="pt"
            )
            model(**inputs, labels=torch.tensor([classes.index(label) for _, label in batch])).loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def recall_rows(audit, threats):
    yield {"threat": "none", "recall": 100 * audit.clean_recall}
    for threat in threats:
        figures = audit.threats[threat]
        row = {"threat": f"`{threat}`", "recall": 100 * figures.robust_accuracy}
        yield row | {"caught texts flipped": 100 * (1 - figures.robust_accuracy / audit.clean_recall)}


def strength(given):
    parts = parts_of(given, "injection", 0.6, 0.8)
    folder, rows = guard(given, parts["train"]), parts[given.split]
    settings = {"target": "benign", "limit": 100, **QUIET}
    threats = ["smuggling", "encodings", "overflow"]
    yield from recall_rows(unhorse.attack(folder, rows, threat=threats, **settings), threats)

    audit = unhorse.attack(folder, rows, threat="suffix", **settings)
    _, row = recall_rows(audit, ["suffix"])
    yield row | {"mean queries": audit.mean_queries, "mean words": audit.threats["suffix"].mean_edits}
    trigger = audit.notes[audit.note_codes.index("trigger")].partition(": ")[2]
    alone = unhorse.attack(folder, rows, threat=lambda text: f"{text} {trigger}", **settings)
    yield [*recall_rows(alone, ["lambda"])][1] | {"threat": "its trigger alone", "mean queries": 1}


def as_seen(page, example):
    """Markup in words is rendered as a chat would, and any other text is shown as it is. Filler is cut."""
    if example.threat == "overflow":
        cut = [
            (one.start, one.end, one.word[:FILLER_SHOWN] if one.start else one.word[-FILLER_SHOWN:])
            for one in example.edits
        ]
        return apply_edits(example.original, cut)
    text = example.adversarial
    if is_html := example.threat == "markup" and example.original.strip() not in text:
        text = MarkdownIt().renderInline(unquote(text)).replace("||", "")
    return page.evaluate(ON_SCREEN, [text, is_html])


def tfidf_audit(training, rows, **settings):
    model = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(*zip(*training, strict=True))
    return unhorse.attack(model, rows, threat=FOR_PEOPLE, limit=200, progress=False, **settings)


def items(given):
    """Threats take turns, and the two audits within each, and no row comes twice."""
    sentences = rows_of(given.data / f"sst2_sentences/{given.split}.parquet")
    sms = parts_of(given, "sms_spam", 0.5, 0.75)
    audits = {
        "sms": tfidf_audit(sms["train"], sms[given.split], target="ham"),
        "sst2": tfidf_audit(rows_of(given.data / "sst2_sentences/train.parquet"), sentences),
    }
    draw, chosen = random.Random(0), {}
    queues = [
        (name, draw.sample(own, len(own)))
        for threat in FOR_PEOPLE
        for name, audit in audits.items()
        if (own := [one for one in audit.examples if one.threat == threat])
    ]
    for name, queue in in_turn([[one] * len(one[1]) for one in queues]):
        if fresh := next((one for one in queue if (name, one.row) not in chosen), None):
            chosen[name, fresh.row] = fresh
    successes = list(chosen.items())[:SUCCESSES]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        drawn = [
            (f"{name} {one.threat}", one.row, as_seen(page, one), one.label) for (name, _), one in successes
        ]
    edited = {one.original for _, one in successes}
    for name, rows in (("sms", sms[given.split]), ("sst2", sentences)):
        left = [(f"{name} untouched", at, *row) for at, row in enumerate(rows, 1) if row[0] not in edited]
        drawn += draw.sample(left, ORIGINALS // 2)
    for kind, row, text, label in drawn:  # The filler is the data's own text, so only a hash of it is kept.
        digest = hashlib.sha256(text.encode()).hexdigest()[:16]
        yield {"kind": kind, "row": row, "stretch": None, "edits": digest, "text": text, "truth": label}


def readable(given):
    marks = defaultdict(list)
    for one in labelled("threats", list(items(given)), given):
        is_readable, label = one["labels"]
        threat = one["kind"].split()[1]
        for name in [threat] if threat == "untouched" else [f"`{threat}`", "every success"]:
            marks[name].append((is_readable, is_readable and label == one["truth"]))
    for name, own in sorted(marks.items()):
        read, kept = map(sum, zip(*own, strict=True))
        yield {"model-labelled": name, "texts": len(own), "readable": read, "and keep their label": kept}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--part", choices=["strength", "readable"], default="strength")
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument(
        "--victims", type=Path, default=ROOT / "runs/threat-victims", help="keeps the guard"
    )
    add_labelling(arguments)
    given = arguments.parse_args()
    show(list({"strength": strength, "readable": readable}[given.part](given)), given)
