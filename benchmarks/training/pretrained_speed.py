"""The cost of an FGM step on DistilBERT, with AdamW, on batches of IMDB reviews. Run it on an idle machine.

For time, the contenders take turns on one model, so that drift in the machine's speed cancels. For memory,
each has a process of its own, and the figure is that process's peak resident size. Linux.
"""

import resource
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import mean, median

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

import unhorse
from benchmarks.harness import parser, show
from unhorse.data.reading import Reader

STEPS = {
    "vanilla": "Vanilla",
    "lazy": "Lazy FGM",
    "adversarial": "FGM, with `backward`",
    "loss": "FGM, with `loss`",
    "recipe": "The notebook FGM",
}
MODEL = "distilbert/distilbert-base-uncased"


def contenders():
    model = AutoModelForSequenceClassification.from_pretrained(MODEL).train()
    optimizer = torch.optim.AdamW(model.parameters(), 2e-5, fused=True)
    adversary, table = unhorse.Adversary(model, unhorse.FGM()), model.get_input_embeddings().weight

    def vanilla(batch):
        model(**batch).loss.backward()

    def adversarial(batch):
        adversary.backward(lambda: model(**batch), mask=batch["attention_mask"])

    lazy_adversary = unhorse.Adversary(model, unhorse.LazyFGM())

    def lazy(batch):
        lazy_adversary.backward(lambda: model(**batch), mask=batch["attention_mask"])

    def loss(batch):
        adversary.loss(lambda: model(**batch), mask=batch["attention_mask"]).backward()

    def recipe(batch):
        """FGM as it is usually pasted from a blog."""
        vanilla(batch)
        backup = table.data.clone()
        table.data.add_(table.grad / table.grad.norm())
        vanilla(batch)
        table.data = backup

    def stepping(backward):
        def step(batch):
            backward(batch)
            optimizer.step()
            optimizer.zero_grad()

        return step

    return {backward.__name__: stepping(backward) for backward in (vanilla, adversarial, lazy, loss, recipe)}


def batches(given, count):
    reviews = Reader().labelled(given.data / "imdb/train.parquet").examples
    tokenizer, random = AutoTokenizer.from_pretrained(MODEL), np.random.default_rng(0)
    options = {"truncation": True, "max_length": given.max_length, "padding": True, "return_tensors": "pt"}
    drawn = (reviews.take(random.choice(len(reviews), given.batch_size)) for _ in range(count))
    return [
        {
            **tokenizer(rows.texts, **options),
            "labels": torch.tensor([int(x == "positive") for x in rows.labels]),
        }
        for rows in drawn
    ]


def peak_gigabytes(name, some):
    step = contenders()[name]
    for batch in some:
        step(batch)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def seconds(all_batches):
    steps, times, random = contenders(), defaultdict(list), np.random.default_rng(0)
    steps["adversarial"](all_batches[0])
    for batch in all_batches:
        for name in random.permutation(list(steps)):
            began = time.perf_counter()
            steps[name](batch)
            times[name].append(time.perf_counter() - began)
    return {str(name): mean(values) for name, values in times.items()}


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--batch-size", type=int, default=16)
    arguments.add_argument("--max-length", type=int, default=128)
    arguments.add_argument("--steps", type=int, default=5, help="a multiple of lazy FGM's period")
    arguments.add_argument("--rounds", type=int, default=3, help="each time is the median of so many")
    given = arguments.parse_args()
    drawn = batches(given, given.steps)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        peaks = {
            name: pool.submit(peak_gigabytes, name, drawn[:2]).result()
            for name in ("vanilla", "adversarial", "loss", "recipe")
        }
    rounds = [seconds(drawn) for _ in range(given.rounds)]
    rows = [
        {
            "step": described,
            "seconds": median(times[name] for times in rounds),
            "times vanilla's": median(times[name] / times["vanilla"] for times in rounds),
            "peak memory, GB": peaks.get(name, ""),
        }
        for name, described in STEPS.items()
    ]
    show(rows, given)
