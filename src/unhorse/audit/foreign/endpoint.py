"""A model behind a URL, as a function from texts to its answers."""

import json
import logging
import os
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from weakref import finalize

import httpx

from unhorse.errors import UnhorseError
from unhorse.settings.urls import HIDDEN, Url

_HEADER_PREFIX = "UNHORSE_HEADER_"
_TIMEOUT = httpx.Timeout(60, connect=10)
_REDIRECTS = 3
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_CREDENTIALS = f'Give its credentials in the environment, as in {_HEADER_PREFIX}AUTHORIZATION="Bearer ..."'
_ADVICE = {401: _CREDENTIALS, 403: _CREDENTIALS, 404: "Check the URL's path", 405: "Check the URL's path"}


class StatusError(Exception):
    """An answer other than success. Its body is never quoted, since it may repeat the credentials."""

    def __init__(self, response: httpx.Response, advice: str | None = None) -> None:
        self.status_code = response.status_code
        self.headers = {"Retry-After": response.headers.get("Retry-After")}
        status = f"HTTP {self.status_code} {httpx.codes.get_reason_phrase(self.status_code)}".strip()
        advice = advice or _ADVICE.get(self.status_code)
        super().__init__(f"{status}. {advice}" if advice else status)


class Endpoint:
    """Posts `{"inputs": [texts]}`, once for each call. `ForeignModel` adds the retries and the batch size."""

    what_to_return = (
        'It must answer a POST of {"inputs": [texts]} with a JSON list that has, for each text, a list of '
        '{"label", "score"}, a row of probabilities, one score or a label.'
    )
    is_remote = True

    def __init__(self, url: str) -> None:
        self.url = Url(url)
        self.__name__ = self.__qualname__ = str(self.url)
        if HIDDEN in self.url.whole:
            raise UnhorseError(f"In {self.url}, {HIDDEN} stands for a part that was not stored. Put it back.")
        try:
            address = httpx.URL(self.url.whole)
        except (httpx.InvalidURL, ValueError):  # The message may quote a password.
            address = httpx.URL()
        if not address.host or (address.port or 0) >= 2**16:
            raise UnhorseError(f"{self.url} is not a valid URL. In a password, percent-encode / ? # and @.")
        self._auth = (address.username, address.password) if address.userinfo else None
        self._address = address.copy_with(userinfo=b"")
        self._headers = _headers_from_environment()
        if self._auth and "authorization" in self._headers:
            raise UnhorseError(f"Give a user in the URL or {_HEADER_PREFIX}AUTHORIZATION, not both.")
        secrets = [*self.url.secrets, *(value.split()[-1] for value in self._headers.values())]
        # A short value or a plain word may also be part of a score or a label.
        self._secrets = [one for one in secrets if len(one) >= 8 and not re.fullmatch(r"[a-z_]+", one)]

    def __repr__(self) -> str:
        return f"Endpoint({self.url!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a worker process open its own connection, with the headers of its own environment."""
        return Endpoint, (self.url.whole,)

    def __call__(self, texts: Sequence[str | tuple[str, str]]) -> list[Any]:
        inputs = [{"text": one[0], "text_pair": one[1]} if isinstance(one, tuple) else one for one in texts]
        response = self._post(json.dumps({"inputs": inputs}))  # Its escapes can carry a lone surrogate.
        try:
            answers = json.loads(self._without_secrets(response.text).removeprefix("\ufeff"))
        except ValueError:
            raise ValueError("its answer is not JSON") from None
        if isinstance(answers, dict):  # Many servers wrap the list, as in {"predictions": [...]}.
            lists = [value for value in answers.values() if isinstance(value, list)]
            answers = lists[0] if len(lists) == 1 else None
        if not isinstance(answers, list):
            raise ValueError("its answer is not a list")
        return answers

    @cached_property
    def _client(self) -> httpx.Client:
        is_local = _LOOPBACK.fullmatch(self._address.host)
        client = httpx.Client(
            auth=self._auth,
            headers={"content-type": "application/json", "accept": "application/json"} | self._headers,
            timeout=_TIMEOUT,
            transport=httpx.HTTPTransport() if is_local else None,  # With a transport, no proxy is used.
        )
        finalize(self, client.close)
        return client

    def _post(self, body: str) -> httpx.Response:
        log = logging.getLogger("httpx")
        log.addFilter(_hide_urls)
        try:
            response = self._client.post(self._address, content=body)
            for _ in range(_REDIRECTS):
                request = response.next_request
                if (
                    request is None
                    or request.method != "POST"
                    or _origin(request.url) != _origin(self._address)
                ):
                    break
                response = self._client.send(request)
        except httpx.TimeoutException as error:
            raise TimeoutError(f"no answer in time ({type(error).__name__})") from None
        except httpx.HTTPError as error:
            raise ConnectionError(self._without_secrets(str(error) or type(error).__name__)) from None
        finally:
            log.removeFilter(_hide_urls)
        if request := response.next_request:
            place = self._without_secrets(_shown(request.url))
            raise StatusError(response, f"It redirects to {place}. If you trust that URL, give it instead")
        if not response.is_success:
            raise StatusError(response)
        return response

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text


def _headers_from_environment() -> dict[str, str]:
    """Read `UNHORSE_HEADER_X_API_KEY` as the header `x-api-key`, and so on."""
    headers = {}
    for variable, value in os.environ.items():
        if variable.startswith(_HEADER_PREFIX):
            name = variable.removeprefix(_HEADER_PREFIX).replace("_", "-").lower()
            if not re.fullmatch(r"[a-z0-9-]+", name) or not re.fullmatch(r"[ -~]+", value.strip()):
                raise UnhorseError(f"{variable} must name a header, and hold one line of ASCII text.")
            headers[name] = value.strip()
    return headers


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _shown(url: httpx.URL) -> str:
    return str(Url(str(url))) if url.scheme in ("http", "https") else f"{url.scheme}:{HIDDEN}"


def _hide_urls(record: logging.LogRecord) -> bool:
    """Mend the line that httpx logs for each request, which has the whole URL."""
    if isinstance(record.args, tuple):
        record.args = tuple(_shown(one) if isinstance(one, httpx.URL) else one for one in record.args)
    return True
