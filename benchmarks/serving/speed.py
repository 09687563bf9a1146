"""An export's size and speed on SMS, on one thread, beside scikit-learn. Run it on an idle machine.

The contenders take turns, so that drift in the machine's speed cancels. Times are CPU times with tokenizing.
"""

import os
import tempfile
import time
from functools import partial
from statistics import median

from threadpoolctl import threadpool_limits

import unhorse
from benchmarks.hardening.peers import pipeline
from benchmarks.harness import parser, show
from unhorse.data.reading import Reader


def seconds(call):
    start = time.process_time()
    call()
    return time.process_time() - start


def in_batches(model, texts, size, *, by_length):
    texts = sorted(texts, key=len) if by_length else texts
    for first in range(0, len(texts), size):
        model(texts[first : first + size])


def measure(model, texts, size):
    alone = [seconds(partial(model, [text])) for text in texts[:300]]
    rates = [
        len(texts) / seconds(partial(in_batches, model, texts, size, by_length=by_length))
        for by_length in (False, True)
    ]
    return {"one SMS, median ms": 1000 * median(alone), "texts/s": rates[0], "texts/s, sorted": rates[1]}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("model", help="a model's folder, or a Hugging Face classifier")
    arguments.add_argument("--batch-size", type=int, default=256)
    arguments.add_argument("--rounds", type=int, default=5)
    options = arguments.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    examples = Reader().labelled(options.data / "sms_spam" / "all.parquet").examples
    known, texts = examples.take(range(len(examples) - 1000)), examples.texts[-1000:]
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        size = unhorse.export(options.model, folder).size
        models = {
            "export": unhorse.load(folder).probabilities,
            "scikit-learn": pipeline(
                zip(known.texts, known.labels, strict=True), characters=True
            ).predict_proba,
        }
        rounds = [
            {name: measure(model, texts, options.batch_size) for name, model in models.items()}
            for _ in range(options.rounds)
        ]
    ours, theirs = (
        {"model": name} | {key: median(one[name][key] for one in rounds) for key in rounds[0][name]}
        for name in models
    )
    ratios = {f"{key}, times scikit-learn": ours[key] / theirs[key] for key in ("texts/s", "texts/s, sorted")}
    show([ours | ratios | {"MB": size / 1e6}, theirs], options)


if __name__ == "__main__":
    main()
