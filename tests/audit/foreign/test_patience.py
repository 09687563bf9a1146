"""How a function that fails is waited for, sent smaller batches or given up."""

import random
import time
from email.utils import formatdate
from urllib.error import HTTPError

import httpx
import pytest

from unhorse import UnhorseError
from unhorse.audit.foreign.meter import Meter
from unhorse.audit.foreign.model import ForeignModel
from unhorse.audit.searches.victim import VictimError


class Service:
    """Answers with each text's length, unless `fault` gives an error. It has a clock of its own."""

    def __init__(self, fault):
        self.now, self.batches, self.failures = 0.0, [], 0
        self.meter = Meter(clock=lambda: self.now, sleep=self.sleep)
        self.model, self.fault = ForeignModel(self, None, self.meter), lambda texts: None
        self.ask(["first"])
        self.fault = fault

    def sleep(self, seconds):
        self.now += seconds

    def __call__(self, texts):
        self.batches.append(len(texts))
        if error := self.fault(texts):
            self.failures += 1
            raise error
        return list(map(len, texts))

    def ask(self, texts):
        assert [one for part in self.model.answers(texts) for one in part.values] == list(map(len, texts))


def status_error(status, **headers):
    response = httpx.Response(status, headers={name.replace("_", "-"): one for name, one in headers.items()})
    return httpx.HTTPStatusError("", request=None, response=response)


def wrapped(error):
    outer = RuntimeError("scoring failed")
    outer.__cause__ = error
    return outer


def texts_of(count, length=80, seed=0):
    draw = random.Random(seed)
    return ["a" * draw.randint(length // 2, length) for _ in range(count)]


@pytest.mark.parametrize(
    "error",
    [
        lambda: status_error(429, retry_after="7"),
        lambda: status_error(503, retry_after=formatdate(time.time() + 7.99, usegmt=True)),
        lambda: HTTPError("", 429, "", {"Retry-After": "7"}, None),
        lambda: wrapped(status_error(429, retry_after="7")),
    ],
    ids=["httpx", "a date", "urllib", "wrapped"],
)
def test_retry_after_is_read_from_any_clients_error(error):
    service = Service(lambda texts: service.now < 6.5 and error())
    service.ask(texts_of(20))
    assert (service.batches, service.meter.spent) == ([1, 20, 20], 21)
    assert 6.5 < service.now < 8


@pytest.mark.parametrize(
    ("error", "survived", "fatal"),
    [
        (RuntimeError("Rate limit reached"), 100, 200),
        (status_error(429, retry_after="soon"), 100, 200),
        (ConnectionResetError(), 30, 60),
        (status_error(504), 30, 60),
        (KeyError("scores"), 3, 8),
    ],
)
def test_an_outage_is_outlasted_with_few_calls_or_ends_the_audit(error, survived, fatal):
    service = Service(lambda texts: service.now < survived and error)
    service.ask(texts_of(20))
    assert service.batches[-1] == 20
    assert service.failures < 20
    service.now, service.fault = 0, lambda texts: error
    with pytest.raises(UnhorseError, match=f"has stopped answering .{type(error).__name__}"):
        service.ask(texts_of(20))
    assert survived <= service.now < fatal


def test_an_hours_wait_is_left_to_the_user():
    service = Service(lambda texts: status_error(429, retry_after="3600"))
    with pytest.raises(UnhorseError, match="asks for a wait of 3,600 s"):
        service.ask(["a"])
    assert (service.now, service.failures) == (0, 1)


def test_a_batch_that_exceeds_the_rate_limit_by_itself_is_split_and_no_call_comes_early():
    refused = []

    def fault(texts):
        assert not refused or service.now >= refused[-1] + 1
        if len(texts) > 10:
            refused.append(service.now)
            return status_error(429, retry_after="1")
        return None

    service = Service(fault)
    service.ask(texts_of(200))
    assert service.failures == len(refused) <= 10


@pytest.mark.parametrize("error", [ValueError("no"), ConnectionError(), status_error(413), status_error(500)])
def test_one_bad_text_costs_no_wait_and_leaves_the_batch_size(error):
    service = Service(lambda texts: "bad" in texts and error)
    service.ask(texts_of(1000))
    service.batches.clear()
    for _ in range(3):
        with pytest.raises(VictimError, match=type(error).__name__):
            service.ask([*texts_of(300), "bad", *texts_of(200)])
    assert (service.now, len(service.batches) < 40) == (0, True)
    service.ask(texts_of(500))
    assert service.batches[-1] == 500


@pytest.mark.parametrize("error", [status_error(413), RuntimeError("HTTP 413"), MemoryError()])
def test_a_limit_on_texts_is_learnt(error):
    service = Service(lambda texts: len(texts) > 100 and error)
    for seed in range(3):
        service.ask(texts_of(2000, seed=seed))
    assert (service.failures, service.now) == (1, 0)
    assert len(service.batches) < 110


def test_a_limit_on_length_leaves_short_texts_their_large_batches():
    service = Service(lambda texts: sum(map(len, texts)) > 100_000 and status_error(413))
    service.ask(texts_of(100, 20_000))
    assert service.failures <= 3
    service.ask(texts_of(2000))
    assert max(service.batches) > 500


def test_random_failures_lose_no_text_and_leave_the_batches_large():
    draw = random.Random(0)
    service = Service(lambda texts: draw.random() < 0.05 and RuntimeError())
    for _ in range(200):
        service.ask(texts_of(256))
    assert service.failures > 5
    assert len(service.batches) < 600
