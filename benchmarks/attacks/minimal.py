"""Minimal edits of IMDB reviews of 50 to 120 words for the vanilla LSTM, beside the fluent decoding.

One changed sentence of each of 100 reviews is labelled blind, as {"grammatical": true or false}.
"""

import random
import re
import time
from statistics import mean, median

import torch

import unhorse
from benchmarks.attacks.decoding import reviews
from benchmarks.attacks.duel import CPU, duel_parser, victim
from benchmarks.hardening.sets import kept
from benchmarks.harness import add_cache, show
from benchmarks.labelling import add_labelling, item, labelled
from unhorse.explanations.editor import Editor
from unhorse.explanations.judges import MaskedJudge, TrigramJudge
from unhorse.models.language.masked import DEFAULT_MASKED_MODEL, MaskedLanguageModel
from unhorse.results import Edit

LABELLED = 100
SENTENCE = re.compile(r"[^.!?]+[.!?]*")


def editors(model):
    """Map each kind of edit to what makes its function from a text to a view."""
    return {
        "Minimal, no download": lambda: Editor(model, TrigramJudge(model.ngrams)).edit,
        "Minimal, masked model": lambda: (
            Editor(model, MaskedJudge(MaskedLanguageModel(DEFAULT_MASKED_MODEL, CPU, ""))).edit
        ),
        "Fluent decoding": lambda: lambda text: unhorse.explain(model, text, strength=1.5).views.fluent,
    }


def measured(edit, texts):
    found = []
    for text in texts:
        start = time.process_time()
        view = edit(text)
        found.append(
            view.model_dump(include={"edits", "prediction"}) | {"seconds": time.process_time() - start}
        )
    return found


def sentences(kind, texts, found):
    """Draw one changed sentence of each review that has any, or for untouched reviews any sentence."""
    items = []
    for row, text in enumerate(texts):
        edits, draw = [Edit(**edit) for edit in found[row]["edits"]] if found else [], random.Random(row)
        every = [item(kind, row, text, edits, match.span()) for match in SENTENCE.finditer(text)]
        if chosen := [one for one in every if (one["edits"] if found else len(one["text"].split()) > 4)]:
            items.append(draw.choice(chosen))
    return items[:LABELLED]


def row_of(kind, found, texts, labels):
    flipped = [one["prediction"]["label"] != label for one, label in zip(found, labels, strict=False)]
    shares = [len(one["edits"]) / len(text.split()) for one, text in zip(found, texts, strict=False)]
    return {
        "text": kind,
        "reviews": len(found),
        "flipped, %": 100 * mean(flipped),
        "words changed, %": 100 * mean(filter(None, shares)),
        "seconds a review": median(one["seconds"] for one in found),
    }


if __name__ == "__main__":
    arguments = duel_parser(__doc__)
    add_cache(arguments, "minimal")
    add_labelling(arguments)
    arguments.add_argument("--dev", action="store_true", help="dev reviews, for tuning")
    arguments.add_argument("--reviews", type=int, default=200)
    given = arguments.parse_args()
    torch.set_num_threads(1)
    model = unhorse.load(victim(given, "imdb", "lstm"), device="cpu")
    texts = reviews(given, model)[: given.reviews]
    labels = [model.classes[at] for at in model.probabilities(texts).argmax(1)]
    rows, items = [{"text": "Original"}], sentences("Original", texts[::-1], None)
    for number, (kind, make) in enumerate(editors(model).items()):
        some = texts[:LABELLED] if number == 2 else texts
        file = given.out / f"{number}-{len(some)}-{'dev' if given.dev else 'test'}.json"
        found = kept(file, lambda: measured(make(), some))  # noqa: B023 (It is called at once.)
        rows.append(row_of(kind, found, some, labels))
        items += sentences(kind, some, found)
    done = labelled("minimal", items, given)
    for row in rows:
        marks = [one["labels"]["grammatical"] for one in done if one["kind"] == row["text"]]
        row["grammatical, model-labelled"] = f"{sum(marks)} of {len(marks)}"
    show([*rows[1:], rows[0]], given)
