"""Keeps a call independent of the program around it, and leaves that program's settings as they were."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps

Change = Callable[[], AbstractContextManager[None]]


def process_wide(change: Callable[[], Iterator[None]]) -> Change:
    """Make a context manager whose change the first thread to enter makes, and the last to leave undoes."""
    lock = threading.RLock()  # The collector may end a generator that is inside, at any moment.
    made = ExitStack()
    inside = 0

    @contextmanager
    @wraps(change)
    def shared() -> Iterator[None]:
        nonlocal inside
        with lock:
            if not inside:
                made.enter_context(contextmanager(change)())
            inside += 1
        try:
            yield
        finally:
            with lock:
                inside -= 1
                if not inside:
                    made.close()

    return shared


@process_wide
def keeping_python_random_state() -> Iterator[None]:
    """Restore the state of `random`, which rich draws from when it is first imported."""
    before = random.getstate()
    yield
    random.setstate(before)


def is_at_least(version: str, major: int, minor: int) -> bool:
    """Say whether a library's version, such as 4.57.0.dev0, is of that release or a later one."""
    return tuple(map(int, version.split(".")[:2])) >= (major, minor)
