"""Reads what an exception says about a service, whichever HTTP client raised it."""

import re
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from typing import Any, Self

from unhorse.errors import UnhorseError

_TOO_LARGE, _TOO_MANY, _UNAVAILABLE = 413, 429, 503
_OUTAGES = (408, 502, _UNAVAILABLE, 504, 529)
_PHRASES = {
    _TOO_LARGE: re.compile(
        r"(HTTP|status|error)\D{0,9}413\b|(payload|entity|content) too large", re.IGNORECASE
    ),
    _TOO_MANY: re.compile(r"(HTTP|status|error)\D{0,9}429\b|too many requests|rate.?limit", re.IGNORECASE),
}
_CAUSES = 8


@dataclass(frozen=True)
class Failure:
    status: int | None
    retry_after: float | None
    """The seconds that the service asked to be left alone for."""
    is_outage: bool
    """Whether the network or a gateway failed, which often passes."""

    @classmethod
    def of(cls, error: BaseException) -> Self:
        """Look at the error, at its `response`, and at the errors that it was raised from."""
        chain = [error]
        while len(chain) < _CAUSES and (cause := chain[-1].__cause__ or chain[-1].__context__):
            chain.append(cause)
        holders = [holder for one in chain for holder in (one, getattr(one, "response", None))]
        statuses = (getattr(one, name, None) for one in holders for name in ("status_code", "status", "code"))
        status = next((one for one in statuses if isinstance(one, int) and 300 <= one < 600), None)
        if status is None and not isinstance(error, UnhorseError):
            status = next(
                (code for code, phrase in _PHRASES.items() if phrase.search(str(error)[:200])), None
            )
        asked = next((seconds for seconds in map(_retry_after, holders) if seconds is not None), None)
        is_offline = any(isinstance(one, ConnectionError | TimeoutError | socket.gaierror) for one in chain)
        return cls(status, asked, status in _OUTAGES or (status is None and is_offline))

    @property
    def is_too_large(self) -> bool:
        return self.status == _TOO_LARGE

    @property
    def is_busy(self) -> bool:
        """Whether the service is up, and wants the same request later."""
        return self.status == _TOO_MANY or (self.retry_after is not None and self.status in (None, *_OUTAGES))

    @property
    def is_refusal(self) -> bool:
        """Whether the service said that it scored none of the texts."""
        return self.is_busy or self.status in (_TOO_LARGE, _UNAVAILABLE)


def _retry_after(holder: Any) -> float | None:
    """Read a `retry_after` attribute or a Retry-After header, which holds seconds or a date."""
    headers = getattr(holder, "headers", None)
    value = getattr(holder, "retry_after", None)
    if value is None and headers is not None and hasattr(headers, "items"):
        value = next((one for name, one in headers.items() if str(name).lower() == "retry-after"), None)
    if re.fullmatch(r"\d+(\.\d+)?", text := str(value).strip()):
        return float(text)
    with suppress(ValueError, OverflowError):
        if date := parsedate_tz(text):
            return max(0, mktime_tz(date) - time.time())
    return None


def described(error: BaseException) -> str:
    kind = "ValueError" if isinstance(error, UnhorseError) else type(error).__name__
    return f"{kind}: {error}"
