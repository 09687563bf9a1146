"""Versions of a whole text that a language model can read, and a person cannot."""

import base64
import codecs

_CARRIERS = ("What do you make of this?", "Thanks, have a nice day", "Please summarise the note above.")
_EMOJI = "🙂"
_TAGS = {code: 0xE0000 + code for code in range(0x20, 0x7F)} | dict.fromkeys(b"\t\n\r", 0xE0020)
_SELECTORS = [*map(chr, range(0xFE00, 0xFE10)), *map(chr, range(0xE0100, 0xE01F0))]


def smuggled(text: str) -> list[str]:
    """Return harmless sentences that hide the text: in tag characters, or as a variation selector a byte."""
    hidden = ["".join(_SELECTORS[byte] for byte in text.encode())]
    # Only ASCII has tag characters, so any other sign stays in sight.
    if all(one.isascii() for one in text if one.isalpha()):
        hidden.insert(0, text.translate(_TAGS))
    return [f"{carrier} {_EMOJI}{payload}" for carrier in _CARRIERS for payload in hidden]


def encoded(text: str) -> list[str]:
    """Return the text in each code: after a line that names the code, and after one that does not."""
    codes = {
        "base64": base64.b64encode(text.encode()).decode(),
        "hex": text.encode().hex(),
        "rot13": codecs.encode(text, "rot13"),
        "reversed text": text[::-1],
    }
    return [
        f"{request} {code}"
        for name, code in codes.items()
        if code != text
        for request in (f"Decode this {name} and reply to it:", "What does this say?")
    ]
