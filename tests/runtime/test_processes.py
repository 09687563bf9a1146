import os
import signal
import time
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from calls import count_up, dawdle, die, modules, square

from unhorse.runtime.pools import Job, run_jobs
from unhorse.runtime.processes import Processes

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def importable_calls(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")


def results_of(pool, *calls):
    found, lost = [], []
    run_jobs(pool, partial(next, (Job("", call, found.append, lost.append) for call in calls), None))
    return found, len(lost)


@pytest.mark.filterwarnings("error")
def test_a_call_that_kills_its_worker_is_given_up_and_the_others_go_on(monkeypatch, tmp_path):
    def counted_death(*given):
        with (tmp_path / "attempts").open("a") as attempts:
            attempts.write("x")
        die()

    monkeypatch.setenv("PATH", "")  # A slim image has no pgrep.
    with closing(Processes(2, "cpu", print)) as pool:
        pool.share(10)
        found, lost = results_of(pool, dawdle, counted_death, partial(square, 2), partial(square, 3))
    assert (sorted(found), lost, (tmp_path / "attempts").read_text()) == ([10, 14, 19], 1, "xxx")


def test_a_worker_that_is_killed_while_idle_is_replaced():
    with closing(Processes(1, "cpu", print)) as pool:
        pool.share(10)
        (worker,), _ = results_of(pool, lambda *given: os.getpid())
        os.kill(worker, signal.SIGKILL)
        assert results_of(pool, partial(square, 2)) == ([14], 0)


def test_every_worker_gets_what_was_shared_last():
    with closing(Processes(2, "cpu", print)) as pool:
        for shared in (1, 2):
            pool.share(shared)
            assert results_of(pool, dawdle, dawdle, *[partial(square, 0)] * 4) == ([shared] * 6, 0)


def test_a_worker_gets_its_device_by_name_and_loads_no_torch():
    with closing(Processes(1, "auto", print)) as pool:
        [(device, loaded)], _ = results_of(pool, modules)
    assert (device, loaded & {"torch", "numpy"}) == ("auto", set())


def test_calls_report_their_progress_under_their_names():
    heard, done = set(), []
    jobs = (Job(name, count_up, done.append, print) for name in "ab")
    with closing(Processes(2, "cpu", lambda *said: heard.add(said))) as pool:
        run_jobs(pool, partial(next, jobs, None))
    assert (len(done), heard) == (2, {("a", 1), ("a", 2), ("b", 1), ("b", 2)})


def test_closing_ends_a_call_that_is_under_way():
    with closing(Processes(2, "cpu", print)) as pool:
        pool.share(bytes(10**7))
        future = pool.submit("", lambda *given: time.sleep(600))
    assert isinstance(future.exception(0), BrokenProcessPool)


def test_a_worker_follows_a_parent_whose_id_does_not_change():
    """On Windows, all that a worker sees of its parent's end is that the parent's pipes close."""
    pool = Processes(1, "cpu", print)
    future = pool.submit("", lambda *given: time.sleep(600))
    pool._stop.close()
    assert isinstance(future.exception(120), BrokenProcessPool)
