"""A real HTTP server on loopback, which serves the filter `by_words` and misbehaves on request."""

import json
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from filters import by_words


def ranked(texts):
    """The answer of a Hugging Face server: every label, the likeliest first."""
    rows = (sorted(row.items(), key=lambda item: -item[1]) for row in by_words(texts))
    return [[{"label": label, "score": score} for label, score in row] for row in rows]


@dataclass
class Request:
    time: float
    path: str
    headers: dict
    texts: list
    status: int = 0


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"]
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(time.monotonic(), self.path, headers, texts)
        self.server.requests.append(request)
        reply = self.server.fault(request) or (200, {}, self.server.model(texts))
        if reply == "hang up":
            return
        request.status, headers, body = reply
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(request.status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def serving(fault=lambda request: None, model=ranked):
    """`fault` may give a status, headers and a body in place of the answer, or "hang up"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.fault, server.model, server.requests = fault, model, []
        server.url = f"http://127.0.0.1:{server.server_port}/predict"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
