"""`unhorse serve`."""

import ipaddress
import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from unhorse.audit.searches.victim import VictimError
from unhorse.commands.command import command
from unhorse.commands.http.results import Serving
from unhorse.errors import UnhorseError, option
from unhorse.models.opening import open_model
from unhorse.runtime.provenance import shell_line
from unhorse.settings.serving import ServeOptions
from unhorse.text.texts import Pair

_FIRST_TEXT = "Th4nk you, see you tomorow."


@command(ServeOptions)
def serve(options: ServeOptions) -> Serving:
    """Answer `POST /predict` and `GET /health` with `model`, until the process gets SIGINT or SIGTERM.

    It then finishes the requests under way, and returns their counts. It logs no text.
    """
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise UnhorseError(
            "To serve a model, install the serve extra: pip install '.[serve]' in unhorse's folder, or from "
            "anywhere pip install fastapi uvicorn onnxruntime"
        )
    import uvicorn

    from unhorse.commands.http.app import Service
    from unhorse.commands.http.worker import Worker

    model = _ready_model(options)
    with _listening(options.host, options.port) as listener, Worker(model) as worker:
        host, port = listener.getsockname()[:2]
        url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
        service = Service(model, options, worker)
        # An access log would show a text that a client put in the address.
        config = uvicorn.Config(service.app(), log_config=None, access_log=False, lifespan="off", ws="none")
        server = uvicorn.Server(config)
        with _stopping(server):
            print(*_greeting(model, url, host), sep="\n", file=sys.stderr, flush=True)
            server.run([listener])
    return Serving(url=url, requests=service.requests, texts=service.texts, refused=service.refused)


def _ready_model(options: ServeOptions) -> Any:
    """Open the model and score a text, so that the first request finds everything loaded."""
    model = open_model(options.model, options.device, options.behind)
    if not all(hasattr(model, name) for name in ("classes", "text_columns", "probabilities")):
        name = options.model if isinstance(options.model, str | os.PathLike) else "this model"
        raise UnhorseError(
            f"Cannot serve {name}, whose classes are unknown. Name a model's folder or an export, or a "
            "shield with your own function as `--behind`."
        )
    try:
        model.probabilities([Pair(_FIRST_TEXT, _FIRST_TEXT) if len(model.text_columns) == 2 else _FIRST_TEXT])
    except VictimError as error:
        raise UnhorseError(f"The model behind the shield failed ({error}).") from error
    return model


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "there is no such address"
        raise UnhorseError(
            f"Cannot listen on {option('host', host)} and {option('port', port)}: {cause}. Name another."
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Each answer would wait 40 ms.
    return listener


@contextmanager
def _stopping(server: Any) -> Iterator[None]:
    """Make a signal only stop the server. uvicorn raises it again at its end, which would end the process."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {one: signal.signal(one, lambda *_: setattr(server, "should_exit", True)) for one in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _greeting(model: Any, url: str, host: str) -> Iterator[str]:
    yield f"Serving at {url}/predict, described at {url}/docs. Ctrl-C stops it."
    if not ipaddress.ip_address(host).is_loopback:
        yield "Other machines can call it, and it asks for no password."
    if (threshold := getattr(model, "threshold", None)) is not None:
        flags = ["--target", model.target, "--threshold", repr(float(threshold))]
        yield "To audit it at the model's own threshold:"
        yield "  " + shell_line(["unhorse", "attack", f"{url}/predict", "DATA", "--out", "audit", *flags])
