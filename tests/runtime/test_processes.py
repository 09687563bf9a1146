import time
from contextlib import closing
from functools import partial
from pathlib import Path

import loky
import pytest
from calls import count_up, die, square

from unhorse.runtime.pools import Job, run_jobs
from unhorse.runtime.processes import Processes

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def importable_calls(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")


@pytest.mark.filterwarnings("error")
def test_a_call_that_kills_its_worker_is_given_up_and_the_others_go_on(monkeypatch):
    monkeypatch.setattr("loky.backend.utils.psutil", None)  # A slim image has neither psutil nor pgrep.
    monkeypatch.setenv("PATH", "")
    found, lost = [], []
    jobs = (
        Job("", call, found.append, lost.append) for call in (die, partial(square, 2), partial(square, 3))
    )
    with closing(Processes(2, "cpu", print)) as pool:
        pool.share(10)
        run_jobs(pool, partial(next, jobs, None))
    assert (sorted(found), len(lost)) == ([14, 19], 1)


def test_calls_report_their_progress_under_their_names():
    heard, done = set(), []
    jobs = (Job(name, count_up, done.append, print) for name in "ab")
    with closing(Processes(2, "cpu", lambda *said: heard.add(said))) as pool:
        run_jobs(pool, partial(next, jobs, None))
    assert (len(done), heard) == (2, {("a", 1), ("a", 2), ("b", 1), ("b", 2)})


def test_a_worker_follows_a_parent_whose_id_does_not_change():
    """On Windows, all that a worker sees of its parent's end is that the parent's pipes close."""
    with closing(Processes(1, "cpu", print)) as pool:
        pool.share(0)
        pool.result(pool.submit("", partial(square, 2)))
        future = pool.submit("", lambda *given: time.sleep(600))
        pool._held_end.close()
        assert isinstance(future.exception(120), loky.BrokenProcessPool)
