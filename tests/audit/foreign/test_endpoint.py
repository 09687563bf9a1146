"""A URL as the model, against a real server on loopback."""

import base64
import json
import logging
import pickle
import socket
import traceback
from itertools import pairwise

import pytest
from endpoints import ranked, serving
from filters import by_words, hams, score, spams
from opened import opened

import unhorse
from unhorse import UnhorseError
from unhorse.audit.foreign import sender
from unhorse.audit.foreign.endpoint import Endpoint
from unhorse.audit.foreign.meter import Meter
from unhorse.commands.cli.app import run
from unhorse.settings.urls import Url

MAIL = spams(12) + hams(12)
SECRETS = ["header-secret-1", "pass-word-2", "query-secret-3", "pathSecret4abcdefgh"]


def audit(model, data=MAIL, out=None, **settings):
    return unhorse.attack(model, data, out, threat="typos", target="ham", progress=False, **settings)


def with_secrets(url):
    return url.replace("//", f"//ann:{SECRETS[1]}@") + f"/{SECRETS[3]}?key={SECRETS[2]}"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(sender, "_WHILE_OFFLINE", 0.2)
    monkeypatch.setattr(sender, "_WHILE_BROKEN", 0.2)


def test_an_endpoint_gets_the_audit_of_its_function():
    with serving() as server:
        remote, local = audit(server.url), audit(by_words)
    assert remote.counts.fooled > 0
    assert [one.adversarial for one in remote.examples] == [one.adversarial for one in local.examples]
    assert (remote.model, remote.clean_recall) == (server.url, local.clean_recall)


@pytest.mark.parametrize(
    "model",
    [
        by_words,
        lambda texts: [[1 - score(text), score(text)] for text in texts],
        lambda texts: list(map(score, texts)),
        lambda texts: [row[0] for row in ranked(texts)],
        lambda texts: [row[:1] for row in ranked(texts)],
        lambda texts: [row[0]["label"] for row in ranked(texts)],
        lambda texts: {"model": "v1", "predictions": ranked(texts)},
    ],
    ids=["dicts", "rows", "one score", "top label", "top label in a list", "labels", "wrapped"],
)
def test_every_form_of_answer(model):
    with serving(model=model) as server:
        scorer = opened(server.url, MAIL, target="ham").matched.scorer
        chosen = scorer.probabilities(["a prize", "lunch", "urgent \ud83c é"]).argmax(1)
    assert [scorer.classes[number] == "ham" for number in chosen] == [False, True, False]
    assert server.requests[-1].texts[2] == "urgent \ud83c é"


def test_a_pair_is_sent_as_hugging_face_takes_it_even_from_a_worker():
    with serving(model=lambda texts: [0.5]) as server:
        assert pickle.loads(pickle.dumps(Endpoint(server.url + "?key=1")))([("a", "b")]) == [0.5]
    assert (server.requests[0].path, server.requests[0].texts) == (
        "/predict?key=1",
        [{"text": "a", "text_pair": "b"}],
    )


def test_secrets_reach_the_server_and_nothing_else(write_csv, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.setenv("UNHORSE_HEADER_X_API_KEY", SECRETS[0] + "\n")
    caplog.set_level(logging.DEBUG)
    data, out = write_csv(tmp_path / "mail.csv", MAIL), tmp_path / "audit"
    with serving() as server:
        command = ["attack", with_secrets(server.url), str(data), "--out", str(out), "--threat", "typos"]
        assert (run(command), run([*command, "--json"]), run([*command, "--seed", "1"])) == (0, 0, 2)
    request, basic = server.requests[-1], base64.b64encode(f"ann:{SECRETS[1]}".encode()).decode()
    assert (request.headers["x-api-key"], request.headers["authorization"]) == (SECRETS[0], f"Basic {basic}")
    assert request.path == f"/predict/{SECRETS[3]}?key={SECRETS[2]}"
    written = "".join([*capsys.readouterr(), caplog.text, *(file.read_text() for file in out.iterdir())])
    assert [secret for secret in [*SECRETS, basic] if secret in written] == []
    shown = json.loads((out / "result.json").read_text())["model"]
    assert shown == server.url.replace("//", "//***@") + "/***?key=***"
    with pytest.raises(UnhorseError, match="Put it back"):
        audit(shown)


@pytest.mark.parametrize(
    ("status", "body", "message"),
    [
        (401, lambda echo: echo, "HTTP 401 Unauthorized. Give its credentials .* UNHORSE_HEADER_"),
        (404, lambda echo: echo, "HTTP 404 Not Found. Check the URL's path"),
        (200, lambda echo: echo, "not a list"),
        (200, lambda echo: b"<html>", "not JSON"),
        (200, lambda echo: [{"error": echo["x-api-key"]}], r"\*\*\*"),
    ],
)
def test_an_error_says_what_to_do_and_repeats_no_secret(status, body, message, monkeypatch):
    monkeypatch.setenv("UNHORSE_HEADER_X_API_KEY", SECRETS[0])
    with (
        serving(lambda request: (status, {}, body(request.headers | {"path": request.path}))) as server,
        pytest.raises(UnhorseError, match=message) as raised,
    ):
        audit(with_secrets(server.url))
    shown = "".join(traceback.format_exception(raised.value))
    assert [secret for secret in SECRETS if secret in shown] == []
    assert len(server.requests) < 20


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("http://localhost:8080/predict", "http://localhost:8080/predict"),
        ("https://a.test/models/distilbert-base-sst-2#top", "https://a.test/models/distilbert-base-sst-2"),
        ("https://a.test/run/@cf/model?to=a@b.test&k=1", "https://a.test/run/@cf/model?to=***&k=***"),
        ("HTTP://token@[::1]:80/?bare&padded==", "HTTP://***@[::1]:80/?***&***"),
        ("http://ann:12/a#b@c@a.test/p", "http://***@a.test/p"),
        ("http://ann:a?b@a.test/p", "http://***@***"),
        ("http://a.test/3f2a9c1e-77b4-4d0a-9e35-c81f604b2d97/p", "http://a.test/***/p"),
    ],
)
def test_what_a_url_shows(given, shown):
    assert (Url(given), Url(Url(given)).whole) == (shown, given)


def test_a_bad_url_or_header_is_refused_before_any_request(monkeypatch):
    for url in ("http://ann:pass/word@127.0.0.1/", "http://", "http://127.0.0.1:99999/"):
        with pytest.raises(UnhorseError, match="is not a valid URL") as raised:
            Endpoint(url)
        assert "pass" not in str(raised.value).replace("a password", "")
    monkeypatch.setenv("UNHORSE_HEADER_AUTHORIZATION", "one\r\nX-Two: 2")
    with pytest.raises(UnhorseError, match=r"^UNHORSE_HEADER_AUTHORIZATION must .* text\.$"):
        Endpoint("http://127.0.0.1/")


def test_a_redirect_is_followed_only_on_the_same_server(monkeypatch):
    monkeypatch.setenv("UNHORSE_HEADER_X_API_KEY", SECRETS[0])
    with serving() as other, serving() as server:
        monkeypatch.setenv("HTTP_PROXY", other.url)
        server.fault = lambda request: request.path == "/predict" and (307, {"Location": "/predict/"}, b"")
        assert Endpoint(server.url)(["a"]) == ranked(["a"])
        assert server.requests[-1].headers["x-api-key"] == SECRETS[0]
        server.fault = lambda request: (307, {"Location": other.url}, b"")
        with pytest.raises(UnhorseError, match=f"redirects to {other.url}"):
            audit(server.url)
    assert other.requests == []


def test_a_limit_on_the_batch_is_learnt_once_and_costs_no_budget():
    rows = spams(60) + hams(12)
    with serving() as free, serving(lambda request: len(request.texts) > 100 and (413, {}, b"")) as limited:
        expected, found = (audit(server.url, rows, total_queries=4000) for server in (free, limited))
    assert max(len(request.texts) for request in free.requests) > 100
    assert (found.examples, found.total_queries) == (expected.examples, expected.total_queries)
    assert [request.status for request in limited.requests].count(413) in (1, 2)


def test_retry_after_is_waited_for_and_costs_no_budget():
    def fault(request):
        is_early = request.time < server.requests[0].time + 1
        return is_early and (429, {"Retry-After": 1}, b"")

    with serving(fault) as server:
        opened(server.url, MAIL, meter=(meter := Meter()))
    assert [request.status for request in server.requests[:2]] == [429, 200]
    assert meter.spent == sum(len(request.texts) for request in server.requests[1:])


def test_an_outage_is_met_with_longer_and_longer_waits():
    waits, faults = [], [(503, {}, b""), "hang up", (502, {}, b""), (500, {}, b"")]
    with serving() as server:
        scorer = opened(server.url, MAIL, meter=Meter(sleep=waits.append)).matched.scorer
        server.fault = lambda request: faults and faults.pop(0)
        assert scorer.probabilities(["a prize"] * 9).max(1) == pytest.approx([score("a prize")] * 9)
    assert [later / sooner for sooner, later in pairwise(waits)] == [2, 2]
    assert len(server.requests[-1].texts) == 9


def test_a_closed_port_is_a_clear_error(impatient, write_csv, tmp_path, capsys):
    with socket.socket() as held:  # It is ours, and nothing listens on it.
        held.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{held.getsockname()[1]}"
        assert (
            run(["attack", url, str(write_csv(tmp_path / "a.csv", MAIL)), "--out", str(tmp_path / "o")]) == 2
        )
    assert f"The endpoint {url} does not answer (ConnectionError" in capsys.readouterr().err


def test_an_audit_goes_on_after_its_endpoint_died_and_refuses_another(impatient, tmp_path):
    rows = spams(70) + hams(12)
    with serving() as server:
        whole, needed = audit(server.url, rows), len(server.requests)
        server.fault = lambda request: len(server.requests) > 2 * needed - 3 and "hang up"
        with pytest.raises(UnhorseError, match=f"{server.url} has stopped answering .* run again to go on"):
            audit(server.url, rows, tmp_path)
    with serving() as again:
        resumed = audit(again.url, rows, tmp_path)
        assert (resumed.examples, resumed.counts) == (whole.examples, whole.counts)
        assert resumed.total_queries < whole.total_queries / 2
        again.model = lambda texts: ranked([text.replace("pr1z3", "prize") for text in texts])
        with pytest.raises(UnhorseError, match="hash of the model's answers"):
            audit(again.url, rows, tmp_path)
