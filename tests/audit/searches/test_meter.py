"""The budget and the rate limit of the user's own endpoint."""

import math

import pytest
from opened import opened

from unhorse import UnhorseError
from unhorse.audit.foreign.meter import Meter, OutOfBudget

DATA = [(f"text {n}", "spam" if n % 2 else "ham") for n in range(20)]


class Endpoint:
    """Refuses more than `most` texts at once, and records every call with the time of a clock of its own."""

    def __init__(self, most=math.inf):
        self.most, self.now, self.calls = most, 0.0, []

    def __call__(self, texts):
        self.calls.append((self.now, len(texts)))
        if len(texts) > self.most:
            raise ConnectionError("too large")
        return [[0.5, 0.5]] * len(texts)

    def sleep(self, seconds):
        self.now += seconds

    @property
    def texts(self):
        return sum(count for _, count in self.calls)


def victim_of(model, meter):
    return opened(model, DATA, meter=meter).victim


def test_probes_and_halved_batches_are_counted_before_they_are_sent():
    endpoint, told = Endpoint(most=2), []
    meter = Meter(on_spend=lambda spent: told.append((spent, endpoint.texts)))
    victim_of(endpoint, meter).probabilities(["a"] * 9)
    assert (meter.spent, meter.left) == (endpoint.texts, math.inf)
    assert [spent - sent for spent, sent in told] == [count for _, count in endpoint.calls]


def test_the_probe_is_short():
    victim_of(endpoint := Endpoint(), Meter())
    assert endpoint.texts == 30


@pytest.mark.parametrize("most", [math.inf, 2])
@pytest.mark.parametrize("room", [0, 7, 8, 15, 23])
def test_the_total_is_never_passed(most, room):
    endpoint, meter = Endpoint(most), Meter()
    victim = victim_of(endpoint, meter)
    meter.total = meter.spent + room
    with pytest.raises(OutOfBudget):
        [victim.probabilities(["a"] * 8) for _ in range(9)]
    assert meter.total - 8 < endpoint.texts == meter.spent <= meter.total


def test_a_budget_below_the_probe_is_refused_by_name():
    with pytest.raises(UnhorseError, match="`total_queries` ran out"):
        victim_of(endpoint := Endpoint(), Meter(total=10))
    assert endpoint.texts <= 10


def test_a_failure_to_record_the_spending_is_not_the_models():
    def full_disk(spent):
        raise OSError("No space left")

    victim = victim_of(Endpoint(), meter := Meter())
    meter.on_spend = full_disk
    with pytest.raises(OSError, match="No space"):
        victim.probabilities(["a", "b"])


@pytest.mark.parametrize(("rate", "size"), [(10, 10), (2.5, 2), (0.5, 1)])
def test_batches_are_a_seconds_worth_and_wait_for_the_one_before(rate, size):
    endpoint = Endpoint()
    victim = victim_of(endpoint, Meter(per_second=rate, clock=lambda: endpoint.now, sleep=endpoint.sleep))
    assert len(victim.probabilities(["a"] * 25)) == 25
    times, counts = zip(*endpoint.calls, strict=True)
    assert max(counts) == size
    assert times == pytest.approx([sum(counts[:call]) / rate for call in range(len(counts))])


def test_time_spent_elsewhere_is_not_slept_again_and_buys_no_burst():
    endpoint = Endpoint()
    victim = victim_of(endpoint, Meter(per_second=4, clock=lambda: endpoint.now, sleep=endpoint.sleep))
    endpoint.now = 100
    victim.probabilities(["a"] * 10)
    assert endpoint.calls[-3:] == [(100, 4), (101, 4), (102, 2)]
