"""Users' text for a terminal, where it must never be read as markup or as control codes."""

import re
import unicodedata

from rich.text import Text

# These are control characters, and those that reorder the text around them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# These are marks and fillers that Unicode lets a font draw as nothing.
_IGNORABLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: " " if match[0].isspace() else "\ufffd", text)


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def visible(text: str) -> str:
    """Spell out each character that shows nothing, as in ⟨200B⟩, but for ordinary white space."""
    return "".join(f"⟨{ord(sign):04X}⟩" if _is_unseen(sign) else sign for sign in text)


def _is_unseen(sign: str) -> bool:
    category = unicodedata.category(sign)
    return (category in ("Cf", "Cc", "Zs") and sign not in " \t\r\n") or bool(_IGNORABLE.match(sign))
