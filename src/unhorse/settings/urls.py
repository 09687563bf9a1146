"""A URL that an option holds. Whatever prints or stores it gets no password or token."""

import re
from typing import Self
from urllib.parse import unquote

HIDDEN = "***"
_HOST = r"(?:[\w.-]+|(?:localhost|[\w-]+\.[\w.-]+|\[[\w:]+\]):\d+)[/?#]"
# Unless a host comes first, all up to the last @ may be a password, since users leave / and # unescaped.
_PARTS = re.compile(
    rf"(https?://)(?:(?!{_HOST})(.*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?", re.IGNORECASE | re.DOTALL
)
_TOKEN = re.compile(r"[^\W_]{16}|[0-9a-f]{8}(-[0-9a-f]{4}){3}", re.IGNORECASE)


class Url(str):
    """As a string, this is the URL without its user, password, query values and token-like path segments."""

    whole: str
    """The URL as it was given, for requests only."""
    secrets: list[str]

    def __new__(cls, given: str) -> Self:
        whole = given.whole if isinstance(given, Url) else given.strip()
        secrets: list[str] = []

        def hide(secret: str) -> str:
            secrets.extend([secret, unquote(secret)])
            return HIDDEN

        parts = _PARTS.match(whole)
        if parts is None:
            raise ValueError("A URL starts with http:// or https://")
        scheme, user, host, path, query = parts.groups()
        if user is not None:
            for secret in user.split(":", 1):
                hide(secret)
            if "?" in user:  # The @ may be in the query, and then so is all that follows it.
                host, path, query = hide(host + path), "", None
        path = "/".join(hide(part) if _TOKEN.search(part) else part for part in path.split("/"))
        shown = scheme + ("" if user is None else f"{HIDDEN}@") + host + path
        if query:
            pairs = (pair.partition("=") for pair in query.split("&"))
            shown += "?" + "&".join(
                f"{key}={hide(value)}" if value.strip("=") else hide(key) for key, _, value in pairs
            )
        url = super().__new__(cls, shown)
        url.whole, url.secrets = whole, secrets
        return url


def is_url(given: object) -> bool:
    return isinstance(given, str) and bool(_PARTS.match(given.strip()))


def without_secrets(given: object) -> object:
    """Return a URL as a `Url`, and anything else as it is."""
    return Url(given) if isinstance(given, str) and is_url(given) else given
