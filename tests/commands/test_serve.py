"""`unhorse serve`, in a process of its own, with real clients on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from messages import made_up_messages
from serving import NO_TORCH

import unhorse
from unhorse import UnhorseError

STORED = Path(__file__).parents[1] / "stored"
RELEASED = STORED / "release-0.2"
ROWS = made_up_messages(120)
TEXTS, LABELS = map(list, zip(*ROWS, strict=True))
SECRET = "a private remark"
COMMAND = "from unhorse.commands.cli.app import main; main()"
# This model fails on one word, quoting the text, and waits on another until the test lets it go on.
GATED = """
import pathlib, time, numpy, unhorse

class Gated:
    classes, text_columns = ["short", "long"], ["text"]

    def probabilities(self, texts):
        with open("calls", "a") as calls:
            print(*(text[:5] for text in texts), file=calls)
        while "wait" in texts and not pathlib.Path("go").exists():
            time.sleep(0.01)
        if failing := [text for text in texts if "fail" in text]:
            raise ValueError(failing[0])
        return numpy.array([[1 / (1 + len(text)), 1 - 1 / (1 + len(text))] for text in texts])

print(unhorse.serve(Gated(), port=0, max_queue=5).model_dump_json())
"""


@contextmanager
def running(script, *arguments, folder=None):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=folder, **pipes) as process:
        try:
            found = re.search(r"http://127\.0\.0\.1:(\d+)", line := process.stderr.readline())
            assert found, line + process.stderr.read()
            with httpx.Client(base_url=found[0], trust_env=False, timeout=60) as client:
                yield SimpleNamespace(process=process, client=client, url=found[0], port=int(found[1]))
        finally:
            process.kill()


def ask(server, *texts, **more):
    return server.client.post("/predict", content=json.dumps({"inputs": texts, **more}))


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Serve a shielded export, where torch is missing. Its threshold is far from a half."""
    fitted = unhorse.Shield(RELEASED / "export-nbsvm", "ham", false_alarms=0.2).fit(TEXTS, LABELS)
    fitted.save(folder := tmp_path_factory.mktemp("served"))
    limits = ["--max-bytes", 20_000, "--max-texts", 120]
    with running(NO_TORCH + COMMAND, "serve", folder, "--port", 0, *limits) as server:
        server.model = fitted
        yield server


def test_it_gives_the_models_scores_with_the_decision_first(server):
    answers, model = ask(server, *TEXTS).json(), server.model
    by_name = [{one["label"]: one["score"] for one in scores} for scores in answers]
    outputs = model.probabilities(TEXTS)
    np.testing.assert_allclose([[one["ham"], one["spam"]] for one in by_name], outputs, atol=1e-6)
    assert [scores[0]["label"] for scores in answers] == model.predict(TEXTS)
    assert model.predict(TEXTS) != [model.classes[best] for best in outputs.argmax(1)]
    assert server.client.post("/predict", json={"inputs": TEXTS[0]}).json() == answers[:1]
    assert ask(server).json() == []


def test_the_flag_and_the_explanation_come_on_request(server):
    texts = [*TEXTS[:9], "Cl\u0430im your fr\u200bee prize \ud83d"]
    flagged, explained = ask(server, *texts, flag=True).json(), ask(server, *texts, explain=True).json()
    assert [one["flagged"] for one in flagged] == [label == "spam" for label in server.model.predict(texts)]
    reasons = [one.pop("explanation") for one in explained]
    assert explained == flagged
    assert reasons[-1]["understood"].startswith("Claim your free prize")
    assert [one["kind"] for one in reasons[-1]["changes"]][:2] == ["lookalikes", "invisible"]


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (f'{{"inputs": ["{SECRET}"', 400),
        (b'{"inputs": ["\xff"]}', 400),
        ("[" * 15_000, 400),
        ("", 400),
        (json.dumps([SECRET]), 422),
        (json.dumps({"inputs": [SECRET, 1]}), 422),
        (json.dumps({"inputs": ["one"], SECRET: True, "\ud83d": 1}), 422),
        (json.dumps({"inputs": [{"text": SECRET, "text_pair": "\ud83d"}]}), 422),
        (json.dumps({"inputs": [SECRET] * 121}), 413),
        (json.dumps({"inputs": [SECRET * 2000]}), 413),
        ([b'{"inputs": ["', *[SECRET.encode() * 100] * 20, b'"]}'], 413),
    ],
    ids=range(11),
)
def test_a_bad_request_gets_a_status_and_a_sentence_without_its_text(body, status, server):
    answer = server.client.post("/predict", content=iter(body) if isinstance(body, list) else body)
    assert (answer.status_code, list(answer.json())) == (status, ["error"])
    assert "private" not in answer.text
    assert ask(server, "still there").is_success


def test_a_body_that_will_be_too_large_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=5) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999999999\r\n\r\n")
        assert connection.recv(12) == b"HTTP/1.1 413"


def test_the_openapi_page_describes_both_routes(server):
    described = server.client.get("/openapi.json")
    assert described.json()["paths"].keys() == {"/predict", "/health"}
    named = set(re.findall(r'"#/components/schemas/(\w+)"', described.text))
    assert {"TextPair", "Decision", "Reasons"} <= named <= described.json()["components"]["schemas"].keys()
    assert "/openapi.json" in server.client.get("/docs").text


def test_an_audit_of_the_endpoint_decides_as_the_model_does(server):
    health, model = server.client.get("/health").json(), server.model
    assert (health["target"], health["threshold"]) == ("ham", model.threshold)
    assert "own threshold" in server.process.stderr.readline()
    assert server.process.stderr.readline().endswith(f"--target ham --threshold {model.threshold!r}\n")
    brief = {"threat": "leet", "limit": 3, "max_queries": 5, "progress": False}
    audit = unhorse.attack(
        f"{server.url}/predict", ROWS, target="ham", threshold=health["threshold"], **brief
    )
    own = unhorse.attack(model, ROWS, **brief)
    assert audit.false_alarms == own.false_alarms
    assert (audit.counts, audit.clean_recall) == (own.counts, own.clean_recall)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_a_full_queue_a_failure_and_a_stop(tmp_path):
    calls = tmp_path / "calls"
    with running(NO_TORCH + GATED, folder=tmp_path) as server, ThreadPoolExecutor(6) as clients:
        first = clients.submit(ask, server, "wait")
        until(lambda: "wait" in calls.read_text())
        texts = ["one", "three", f"fail {SECRET}", "large" * 2000]
        waiting = [clients.submit(ask, server, text) for text in texts]
        until(lambda: ask(server, 1).status_code == 503)
        assert ask(server, "more").headers["Retry-After"] == "1"
        assert server.client.get("/health", params={"text": SECRET}).is_success
        server.process.send_signal(signal.SIGTERM)
        until(lambda: not is_listening(server.port))
        (tmp_path / "go").touch()
        out, log = server.process.communicate(timeout=60)
        answers = [one.result() for one in (first, *waiting)]
    assert [one.status_code for one in answers] == [200, 200, 200, 500, 200]
    assert [one.json()[0][0]["score"] for one in answers[:3]] == pytest.approx([4 / 5, 3 / 4, 5 / 6])
    assert ["fail", "one", "three"] in [sorted(line.split()) for line in calls.read_text().splitlines()]
    assert (server.process.returncode, json.loads(out)["requests"]) == (0, 4)
    assert "ValueError" in log
    assert "private" not in log + out + answers[3].text


def is_listening(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["release-0.2/pairs", "multi-label", "regression"])
def test_it_serves_the_other_tasks_from_their_own_folders(name):
    model = unhorse.load(STORED / name)
    texts = [(text, "call now") for text in TEXTS[:5]] if len(model.text_columns) == 2 else TEXTS[:5]
    inputs = [text if isinstance(text, str) else {"text": text[0], "text_pair": text[1]} for text in texts]
    with running(COMMAND, "serve", STORED / name, "--port", 0) as server:
        answers = ask(server, *inputs, flag=True).json()
        assert ask(server, *inputs, explain=True).status_code == 422
    by_name = [{one["label"]: one["score"] for one in answer["scores"]} for answer in answers]
    found = [[scores[name] for name in model.classes] for scores in by_name]
    np.testing.assert_allclose(found, model.probabilities(texts), 1e-5)
    for answer, own in zip(answers, unhorse.predict(model, text=texts).predictions, strict=True):
        assert answer["labels"] == ([] if name == "regression" else getattr(own, "labels", [own.label]))
        assert answer["flagged"] == (bool(own.labels) if name == "multi-label" else None)


def test_what_cannot_be_served_is_refused_at_once(server, monkeypatch):
    with pytest.raises(UnhorseError, match=f"port={server.port}`: .*in use"):
        unhorse.serve(RELEASED / "export-nbsvm", port=server.port)
    with pytest.raises(UnhorseError, match="classes are unknown"):
        unhorse.serve(lambda texts: [0.5] * len(texts), port=0)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(UnhorseError, match=r"pip install '\.\[serve\]'"):
        unhorse.serve(RELEASED / "export-nbsvm", port=0)
