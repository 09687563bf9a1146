"""Scores the waiting requests on one thread, so that no model has to be safe for several."""

import json
import sys
import threading
import time
import traceback
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from unhorse.commands.http.messages import Question, RefusalError, answers

_CHARACTERS_AT_ONCE = 8192
_SECONDS_TO_ASK_AGAIN = 0.05


@dataclass(frozen=True)
class _Job:
    question: Question
    texts: list[str]
    answer: Future[bytes] = field(default_factory=Future)

    @property
    def size(self) -> int:
        return sum(map(len, self.texts)) + len(self.texts)


class Worker:
    """Small requests share a batch. After a large one they get as much time as it took, if they need it."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._small: deque[_Job] = deque()
        self._large: deque[_Job] = deque()
        self._is_open = True
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="unhorse-serve", daemon=True)

    def __enter__(self) -> "Worker":
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        with self._changed:
            self._is_open = False
            self._changed.notify()
        self._thread.join()

    def submit(self, question: Question, texts: list[str]) -> Future[bytes]:
        """Return the body of the answer, or a `RefusalError`."""
        job = _Job(question, texts)
        with self._changed:
            (self._large if job.size > _CHARACTERS_AT_ONCE else self._small).append(job)
            self._changed.notify()
        return job.answer

    def _run(self) -> None:
        small_first_until = 0.0
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._small or self._large or not self._is_open)
                small_first = time.monotonic() < small_first_until
                if small_first:  # Clients that were just answered need a moment to ask again.
                    self._changed.wait_for(lambda: self._small or not self._is_open, _SECONDS_TO_ASK_AGAIN)
                if not self._is_open:
                    return
                is_large = bool(self._large) and not (small_first and self._small)
                jobs = [self._large.popleft()] if is_large else self._small_batch()
            start = time.monotonic()
            self._answer([job for job in jobs if job.answer.set_running_or_notify_cancel()])
            if is_large:
                end = time.monotonic()
                small_first_until = end + (end - start)

    def _small_batch(self) -> list[_Job]:
        totals = accumulate(job.size for job in self._small)
        return [self._small.popleft() for _ in range(sum(total <= _CHARACTERS_AT_ONCE for total in totals))]

    def _answer(self, jobs: list[_Job]) -> None:
        try:
            bodies = self._bodies(jobs)
        except (Exception, SystemExit) as error:  # The model may be anybody's code.
            if len(jobs) == 1:
                jobs[0].answer.set_exception(_failure(error))
                return
            for job in jobs:  # One request's text must not fail the others.
                self._answer([job])
        else:
            for job, body in zip(jobs, bodies, strict=True):
                job.answer.set_result(body)

    def _bodies(self, jobs: list[_Job]) -> list[bytes]:
        plain = [text for job in jobs if not job.question.explain for text in job.texts]
        rows = iter(self._model.probabilities(plain) if plain else ())
        bodies = []
        for job in jobs:
            reasons = self._model.explain(job.texts) if job.question.explain else []
            outputs = np.array([one.probabilities for one in reasons] or [next(rows) for _ in job.texts])
            found = answers(self._model, job.question, outputs, reasons) if job.texts else []
            bodies.append(json.dumps(found, allow_nan=False, separators=(",", ":")).encode())
        return bodies


def _failure(error: BaseException) -> RefusalError:
    """Log the kind of an error and its place. Its message may quote a text."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    print(f"The model failed: {type(error).__name__} at {place.filename}:{place.lineno}", file=sys.stderr)
    return RefusalError(500, "The model failed on this request.")
