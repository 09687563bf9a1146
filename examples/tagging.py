"""Does FGM help a tagger? python examples/tagging.py FOLDER

FOLDER has WNUT 2017 as train.parquet, dev.parquet and test.parquet, with the columns tokens and tags.
"""

import argparse
from functools import partial
from pathlib import Path

import duckdb
import torch
import transformers
from transformers import AutoModelForTokenClassification, AutoTokenizer, get_linear_schedule_with_warmup

import unhorse

flags = argparse.ArgumentParser(description=__doc__)
flags.add_argument("folder", type=Path)
flags.add_argument("--out", default="runs/tagging")
flags.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
flags.add_argument("--epochs", type=int, default=3)
flags.add_argument("--seeds", type=int, default=3)
flags.add_argument("--rows", type=int, help="read only so many sentences of each file")
flags.add_argument("--tune", action="store_true", help="first pick the strength on dev")
given = flags.parse_args()
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

train, dev, test = (
    duckdb.read_parquet(str(given.folder / f"{name}.parquet")).select("tokens, tags").fetchall()[: given.rows]
    for name in ("train", "dev", "test")
)
TAGS = sorted({tag for _, tags in train for tag in tags} | {"O"})
DEVICE = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else "cpu"
tokenizer = AutoTokenizer.from_pretrained(given.model)


def encode(rows):
    """Return a batch, and for each sentence the place of each word's first piece."""
    words = [tokens for tokens, _ in rows]
    batch = tokenizer(words, is_split_into_words=True, padding=True, truncation=True, return_tensors="pt")
    pieces = [list(enumerate(batch.word_ids(row))) for row in range(len(rows))]
    return batch.to(DEVICE), [{word: at for at, word in reversed(own) if word is not None} for own in pieces]


def batches(rows, size=32):
    """Shuffle, but keep sentences of a like length together, so that little is padding."""
    order = sorted(torch.randperm(len(rows)).tolist(), key=lambda row: len(rows[row][0]) // 4)
    cuts = [order[first : first + size] for first in range(0, len(order), size)]
    for cut in torch.randperm(len(cuts)).tolist():
        batch, places = encode(chosen := [rows[row] for row in cuts[cut]])
        labels = torch.full_like(batch["input_ids"], -100)
        for row, (_, tags) in enumerate(chosen):
            for word, at in places[row].items():
                labels[row, at] = TAGS.index(tags[word])
        yield {**batch, "labels": labels}


@torch.no_grad()
def predict(model, rows):
    tagged = []
    for first in range(0, len(rows), 16):
        batch, places = encode(chosen := rows[first : first + 16])
        for (tokens, _), best, own in zip(chosen, model(**batch).logits.argmax(2), places, strict=True):
            tagged.append([TAGS[best[own[word]]] if word in own else "O" for word in range(len(tokens))])
    return tagged


def fit(objective, seed, name, epochs):
    """unhorse has seeded torch already, so the arms share their first weights and their batches."""
    model = AutoModelForTokenClassification.from_pretrained(name, num_labels=len(TAGS)).to(DEVICE)
    steps = [batch for _ in range(epochs) for batch in batches(train)]
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-4)
    schedule = get_linear_schedule_with_warmup(optimizer, len(steps) // 10, len(steps))
    adversary = unhorse.Adversary(model.train(), objective, seed=seed)
    for batch in steps:
        adversary.backward(lambda: model(**batch), mask=batch["attention_mask"])  # noqa: B023 (It is called at once.)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.eval()
    return {"test": predict(model, test)} | ({"dev": predict(model, dev)} if given.tune else {})


result = unhorse.compare_function(
    partial(fit, name=given.model, epochs=given.epochs),  # A resumed run checks a partial's values too.
    [tags for _, tags in test],
    given.out,
    metric="entity-f1",
    seeds=given.seeds,
    dev_labels=[tags for _, tags in dev] if given.tune else None,
)
print(*result.summary, *result.notes, sep="\n")
for name, arm in result.arms.items():
    print(f"{name:12} entity F1 {100 * arm.mean:.1f} ({100 * arm.low:.1f} to {100 * arm.high:.1f})")
