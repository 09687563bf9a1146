"""A shield's own time, queries and memory on unseen SMS, on one thread. Run it on an idle machine."""

import random
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import mean, median

from threadpoolctl import threadpool_limits

import unhorse
from benchmarks.hardening.peers import pipeline
from benchmarks.hardening.sets import splits
from benchmarks.harness import add_cache, parser, show
from unhorse.shields.scorer import Shielded
from unhorse.shields.storage import read_shield

_MEGABYTE = 10**6


def seconds(call, *arguments):
    began = time.process_time()
    call(*arguments)
    return time.process_time() - began


def hostile_texts(draw):
    def drawn(signs):
        return "".join(draw.choices(signs, k=_MEGABYTE)).encode()[:_MEGABYTE].decode(errors="ignore")

    yield drawn("abcdefghijklmnopqrstuvwxyz")
    yield drawn("abcdefghijklmnopqrstuvwxyz     ")
    yield drawn([f"{letter} " for letter in "etaoinshr"])
    yield drawn("e3a4@o0i1!s5$t7*. ")
    yield drawn("aeocpxаеосрх\u200b\u202e\u0301 ")
    yield drawn(["&#101;", "%61", "<b>", "**", "<!--", " ", "free"])


def main():
    arguments = parser(__doc__)
    add_cache(arguments, "shields")
    given = arguments.parse_args()
    parts = splits(given, "sms_spam")
    model, texts = pipeline(parts["train"], characters=True), [text for text, _ in parts["test"]]
    shield = unhorse.Shield(model, "ham", false_alarms=0.01).fit(*zip(*parts["dev"], strict=True)).fitted
    scores = shield.harms(shield.model.probabilities(texts)).tolist()

    def views(shield, texts, scores):
        return [shield.views(text, score) for text, score in zip(texts, scores, strict=True)]

    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        unhorse.Shield.of(shield).save(folder, model=model)

        def fresh():
            return Shielded(shield.model, shield.task, **read_shield(Path(folder))[0])

        def ratios(own):
            views(own, *zip(*((text, 0.0) for text, _ in parts["train"]), strict=True))
            return seconds(views, own, texts, scores) / seconds(model.predict_proba, texts)

        cold = median(
            seconds(views, fresh(), texts, scores) / seconds(model.predict_proba, texts) for _ in range(3)
        )
        warm = median(ratios(fresh()) for _ in range(3))
        prose = " ".join(
            text for text, _ in splits(given, "short_imdb")["train"] + splits(given, "mr")["train"]
        )
        hostile = median(
            max(seconds(fresh().views, text, 0.0) for text in hostile_texts(random.Random(0)))
            / seconds(fresh().views, prose[:_MEGABYTE], 0.0)
            for _ in range(3)
        )
        tracemalloc.start()
        asked = views(fresh(), texts, scores)
        peak = tracemalloc.get_traced_memory()[1]
    again = [bool(own) for own, (_, label) in zip(asked, parts["test"], strict=True) if label == "ham"]
    figures = {
        "time ÷ scikit-learn's, just loaded": cold,
        "the same after 3,600 other texts": warm,
        "harmless texts that need a second query, %": 100 * mean(again),
        "peak memory, MB": peak / 1e6,
        "time for 1 MB of hostile text ÷ 1 MB of prose": hostile,
    }
    show([{"what": what, "measured": figure} for what, figure in figures.items()], given)


if __name__ == "__main__":
    main()
