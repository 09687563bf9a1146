"""The time and the memory of `--threat all` on mails of an SMS's length, and 10 and 100 times that.

The filter takes a time that is linear in a text's length. It catches every mail whatever is done to
it, so that each search goes on until its queries are spent.
"""

import math
import time
import tracemalloc
import zlib

import unhorse
from benchmarks.harness import parser, show
from unhorse.data.reading import Reader

SMS = 160


def stubborn(texts):
    """Each word moves the score a little, so that the searches have something to follow."""
    moves = (
        sum(zlib.crc32(word) % 201 - 100 for word in text.encode(errors="replace").split()) for text in texts
    )
    return [0.75 + 0.1 * math.tanh(move / 5000) for move in moves]


def mails(given, length):
    """Spam bodies, joined and cut to one length."""
    examples = Reader().labelled(given.data / "mail/raw.parquet").examples
    spam = (text for text, label in zip(examples.texts, examples.labels, strict=True) if label == "spam")
    bodies = (text.partition("\n\n")[2] for text in spam)
    joined = " ".join(" ".join(body.split()) for body in bodies if "<" not in body and "base64" not in body)
    return [(joined[first * 100 * SMS :][:length], "1") for first in range(given.texts)]


def audited(given, rows):
    limits = {"limit": len(rows), "max_queries": given.queries}
    return unhorse.attack(stubborn, rows, target="0", progress=False, **limits)


def row_of(given, times):
    rows = mails(given, times * SMS)
    start = time.process_time()
    audit = audited(given, rows)
    seconds = time.process_time() - start
    tracemalloc.start()
    audited(given, rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return {
        "characters": times * SMS,
        "queries": audit.total_queries,
        "seconds": seconds,
        "milliseconds a query": 1000 * seconds / audit.total_queries,
        "peak MB": peak / 1e6,
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--texts", type=int, default=1)
    arguments.add_argument("--queries", type=int, default=200, help="the most for each text and threat")
    arguments.add_argument("--times", type=int, nargs="+", default=[1, 10, 100])
    given = arguments.parse_args()
    audited(given, [("Open the tables of each threat before any timing", "1")])
    show([row_of(given, times) for times in given.times], given)
