"""Gets a model's answers: it waits, sends smaller batches, and tells a bad text from an outage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tenacity import RetryCallState, RetryError, Retrying, wait_exponential

from unhorse.audit.foreign.failures import Failure, described
from unhorse.audit.foreign.meter import Meter
from unhorse.audit.foreign.sizes import BatchSizes
from unhorse.audit.searches.victim import VictimError
from unhorse.errors import UnhorseError
from unhorse.stats.predictions.arrays import Column

# The seconds to keep trying a model that is busy, that cannot be reached, or that fails in another way.
_WHILE_BUSY, _WHILE_OFFLINE, _WHILE_BROKEN = 120, 30, 3
_LONGEST_RETRY_AFTER = 600
_BACK_OFF = wait_exponential(multiplier=0.25, max=16)
_TRIES = 3


class ModelDownError(UnhorseError):
    """The model fails on every text, for longer than is worth waiting."""


@dataclass
class Sender:
    ask: Callable[[Sequence[str]], Column]
    meter: Meter
    name: str
    """What a message calls the model."""
    control: str | None = None
    """A text that the model should be able to answer. Asking about it shows whether the model is up."""
    _has_answered: bool = False
    _calls: int = 0
    _sizes: BatchSizes = field(default_factory=BatchSizes)
    _bad_texts: dict[str, str] = field(default_factory=dict)

    def answers(self, texts: Sequence[str]) -> list[Column]:
        """Return the answers in order, in as many parts as it took calls. One bad text raises VictimError."""
        if self._bad_texts and (reason := next(filter(None, map(self._bad_texts.get, texts)), None)):
            raise VictimError(reason)
        parts, first, failed_before = [], 0, self._sizes.failed
        tries = 0
        while first < len(texts):
            batch = self._sizes.next_batch(texts, first)
            answer = self._patiently(batch, is_control=False)
            if isinstance(answer, Column):
                self._sizes.note_success(batch)
                parts.append(answer)
                first, tries = first + len(batch), 0
                continue
            failure = Failure.of(answer)
            if failure.retry_after:
                self._rest(answer, failure.retry_after)
            may_pass = (
                failure.is_outage or failure.is_busy or (self._has_answered and not failure.is_too_large)
            )
            if may_pass and self._waited_for_model(batch) and not tries:
                tries += 1
            elif len(batch) > 1:
                self._sizes.note_failure(batch, is_too_large=failure.is_too_large)
            elif (tries := tries + 1) >= _TRIES or not may_pass:
                self._sizes.failed = failed_before  # It was this text, and not the size.
                if self._has_answered:
                    self._bad_texts[batch[0]] = described(answer)
                raise VictimError(described(answer)) from answer
        return parts

    def _waited_for_model(self, batch: Sequence[str]) -> bool:
        """Wait until the model answers the control text, and say whether it failed on that at first."""
        before = self._calls
        self._patiently([batch[0] if self.control is None else self.control], is_control=True)
        return self._calls > before + 1

    def _patiently(self, batch: Sequence[str], *, is_control: bool) -> Column | Exception:
        """Send a batch again while the model is busy, and the control text again after any failure."""

        def should_retry(state: RetryCallState) -> bool:
            if (error := _error_of(state)) is None:
                return False
            # A batch may exceed a rate limit by itself. The control text tells that from a long wait.
            is_stuck = state.attempt_number > _TRIES and _waited(state) > _WHILE_BROKEN
            return is_control or (Failure.of(error).is_busy and not is_stuck)

        retrying = Retrying(self.meter.sleep, stop=self._gives_up, wait=_pause, retry=should_retry)
        try:
            return retrying(self._send, batch)
        except RetryError as stopped:
            error: Exception = stopped.last_attempt.result()
        raise self._down(error) from error

    def _rest(self, error: Exception, seconds: float) -> None:
        if seconds > _LONGEST_RETRY_AFTER:
            raise self._down(error) from error
        self.meter.sleep(seconds)

    def _down(self, error: Exception) -> ModelDownError:
        asked = Failure.of(error).retry_after
        wait = f", and asks for a wait of {asked:,.0f} s" if asked else ""
        state = "has stopped answering" if self._has_answered else "does not answer"
        return ModelDownError(
            f"{self.name} {state} ({described(error)}){wait}. Mend it or wait, and run again to go on."
        )

    def _gives_up(self, state: RetryCallState) -> bool:
        failure = Failure.of(_error_of(state) or Exception())
        if (failure.retry_after or 0) > _LONGEST_RETRY_AFTER:
            return True
        if failure.is_busy:
            return state.attempt_number > _TRIES and _waited(state) >= _WHILE_BUSY
        return _waited(state) >= (
            _WHILE_OFFLINE if failure.is_outage and self._has_answered else _WHILE_BROKEN
        )

    def _send(self, batch: Sequence[str]) -> Column | Exception:
        """Call the model once. Its failure is returned, so that none of the meter's is taken for one."""
        self.meter.spend(len(batch))
        self._calls += 1
        try:
            column = self.ask(batch)
        except ModelDownError:  # The model may wrap an endpoint, which has had its patience.
            raise
        except Exception as error:
            if Failure.of(error).is_refusal:
                self.meter.refund(len(batch))
            return error
        if not self._has_answered:
            self._has_answered, self.control = True, batch[0]
        return column


def _error_of(state: RetryCallState) -> Exception | None:
    answer = None if state.outcome is None or state.outcome.failed else state.outcome.result()
    return answer if isinstance(answer, Exception) else None


def _pause(state: RetryCallState) -> float:
    return max(Failure.of(_error_of(state) or Exception()).retry_after or 0, _BACK_OFF(state))


def _waited(state: RetryCallState) -> float:
    return max(state.idle_for, state.seconds_since_start or 0)
