"""`unhorse serve` under load on loopback, beside a bare FastAPI route. Run it on an idle machine.

Each client sends one SMS at a time, and the next as soon as it has the answer. In the rows with large texts,
one client instead sends the largest text that the server allows. The clients share the machine with it.
"""

import asyncio
import json
import re
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import cycle

import numpy as np
import psutil

from benchmarks.harness import parser, show
from unhorse.data.reading import Reader
from unhorse.settings.serving import ServeOptions

BARE = """
import sys, fastapi, pydantic, uvicorn

class Question(pydantic.BaseModel):
    inputs: list[str]

app = fastapi.FastAPI()

@app.post("/predict")
async def predict(question: Question):
    return [[{"label": "ham", "score": 0.5}, {"label": "spam", "score": 0.5}] for _ in question.inputs]

uvicorn.run(app, port=int(sys.argv[-1]), log_level="warning")
"""
LARGEST = ServeOptions.model_fields["max_bytes"].default


def request(text):
    body = json.dumps({"inputs": [text]}).encode()
    head = "POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def largest_text(texts):
    """Join messages until the body is as large as is allowed."""
    room = LARGEST - len(json.dumps({"inputs": [""]}))
    return re.sub(r'[^ -~]|["\\]', " ", " ".join(texts))[:room]


@contextmanager
def started(*command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, *command, "--port", str(port)], **quiet) as server:
        try:
            while not is_listening(port):
                if server.poll() is not None:
                    raise SystemExit(f"The server ended with status {server.returncode}.")
                time.sleep(0.1)
            yield psutil.Process(server.pid), port
        finally:
            server.terminate()


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


async def client(port, requests, end):
    """Return each answer's status and seconds. An HTTP library would cost more than the server does."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    answers = []
    for one in cycle(requests):
        if (start := time.perf_counter()) >= end:
            break
        writer.write(one)
        head = await reader.readuntil(b"\r\n\r\n")
        await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        answers.append((int(head.split()[1]), time.perf_counter() - start))
    writer.close()
    return np.array(answers)


async def memory(server, seconds):
    """Return the megabytes after a third of the time, and at its end."""
    sizes = []
    for _ in range(3):
        await asyncio.sleep(seconds / 3)
        sizes.append(server.memory_info().rss / 1e6)
    return sizes[0], sizes[-1]


async def measure(server, port, small, large, options):
    end, count = time.perf_counter() + options.seconds, options.clients - bool(large)
    loads = [small[first::count] for first in range(count)] + ([large] if large else [])
    (early, late), *answers = await asyncio.gather(
        memory(server, options.seconds), *(client(port, requests, end) for requests in loads)
    )
    every, seconds = np.concatenate(answers), np.concatenate(answers[:count])[:, 1]
    return {
        "large texts": len(answers[-1]) if large else 0,
        "requests a second": len(every) / options.seconds,
        "median ms": 1000 * float(np.median(seconds)),
        "99th percentile ms": 1000 * float(np.quantile(seconds, 0.99)),
        "errors": int((every[:, 0] != 200).sum()),
        "MB after a third": early,
        "MB at the end": late,
    }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("model", help="anything that unhorse serve takes")
    arguments.add_argument("--clients", type=int, default=32)
    arguments.add_argument("--seconds", type=float, default=60)
    options = arguments.parse_args()
    texts = Reader().labelled(options.data / "sms_spam" / "all.parquet").examples.texts
    small = [request(text) for text in texts]
    large = [request(largest_text(texts[first:] + texts[:first])) for first in range(0, len(texts), 100)]
    ours = ["-m", "unhorse", "serve", options.model]
    rows = []
    for name, command, heavy in (
        ("unhorse serve", ours, []),
        ("unhorse serve", ours, large),
        ("a bare route", ["-c", BARE], large),
    ):
        with started(*command) as (server, port):
            rows.append({"server": name} | asyncio.run(measure(server, port, small, heavy, options)))
    show(rows, options)


if __name__ == "__main__":
    main()
