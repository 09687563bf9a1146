"""The fluent decoding against the nearest words, on IMDB reviews of 50 to 120 words and the vanilla LSTM.

The judge is DistilGPT-2, which the decoder does not use. It reads everything in lower case, so that the
nearest words lose nothing by having no capitals.
"""

import math
import random
import re
import time
from contextlib import contextmanager
from statistics import mean
from unittest.mock import patch

import numpy as np
import torch

import unhorse
from benchmarks.attacks.duel import CPU, duel_parser, held_out, victim
from benchmarks.harness import show
from unhorse.data.reading import Reader
from unhorse.data.splits import split
from unhorse.explanations.fluent import Decoder
from unhorse.models.language.causal import CausalModel
from unhorse.text.texts import MARKUP

JUDGE = "distilbert/distilgpt2"


def reviews(given, model):
    """Those that the model gets right."""
    if given.dev:
        train, test = (Reader().labelled(given.data / f"imdb/{part}.parquet") for part in ("train", "test"))
        dev = split(train.examples, None, test.examples, 0).dev
        rows = random.Random(0).sample(list(zip(dev.texts, dev.labels, strict=True)), len(dev))
    else:
        rows = held_out(given, "imdb")
    short = [(re.sub(MARKUP, " ", text), label) for text, label in rows if 50 <= len(text.split()) <= 120]
    guesses = model.probabilities([text for text, _ in short]).argmax(1)
    return [text for (text, label), at in zip(short, guesses, strict=True) if model.classes[at] == label]


def judged(judge, name, found, texts, edits, predictions):
    words = sum(len(one.views.word_table) for one in found)
    lines = [" ".join(text.lower().split()) for text in texts]
    return {
        "name": name,
        "changed": 100 * sum(map(len, edits)) / words,
        "perplexity": math.exp(judge.loss(judge.encode(lines)) / (words + len(found))),
        "flipped": 100 * mean(new.label != one.label for new, one in zip(predictions, found, strict=True)),
    }


@contextmanager
def decoder_clock():
    """Yields a list that gets the seconds of each set-up of the decoder, and of each decoding."""
    spent = []

    def timed(method):
        def run(*arguments):
            start = time.perf_counter()
            result = method(*arguments)
            spent.append(time.perf_counter() - start)
            return result

        return run

    with patch.multiple(Decoder, __init__=timed(Decoder.__init__), decode=timed(Decoder.decode)):
        yield spent


def rows_for(given, model, judge, texts):
    rows = []
    for fluency in given.fluency:
        found, seconds = [], []
        for text in texts:
            start = time.perf_counter()
            with decoder_clock() as spent:
                found.append(unhorse.explain(model, text, strength=given.strength, fluency=fluency))
            if len(text.split()) >= 100:
                seconds.append((sum(spent), time.perf_counter() - start))
        views = [one.views.fluent for one in found]
        parts = zip(*((view.text, view.edits, view.prediction) for view in views), strict=True)
        times = dict(zip(("seconds to decode", "for all views"), np.median(seconds, 0).tolist(), strict=True))
        rows.append(judged(judge, f"fluency {fluency}", found, *parts) | times)
    nearest = ((one.views.nearest_words.text, one.views.nearest_words.edits, one.decoded) for one in found)
    return [
        judged(judge, "original", found, texts, [], [one.original for one in found]),
        judged(judge, "nearest words", found, *zip(*nearest, strict=True)),
        *rows,
    ]


if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    arguments.add_argument("--dev", action="store_true", help="dev reviews, for tuning")
    arguments.add_argument("--reviews", type=int, default=200)
    arguments.add_argument("--strength", type=float, default=1.5)
    arguments.add_argument("--fluency", type=float, nargs="+", default=[0.5])
    given = arguments.parse_args()
    torch.set_num_threads(1)
    model = unhorse.load(victim(given, "imdb", "lstm"), device="cpu")
    texts = reviews(given, model)[: given.reviews]
    show(rows_for(given, model, CausalModel.open(JUDGE, CPU), texts), given)
