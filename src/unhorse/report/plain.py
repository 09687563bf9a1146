"""Users' text for a terminal, where it must never be read as markup or as control codes."""

import re

from rich.text import Text

# These are control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str, style: str = "") -> Text:
    return Text(_UNSAFE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text), style)
