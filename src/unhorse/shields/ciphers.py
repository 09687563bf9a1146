"""Decodes what a language model can read and a person cannot: base64, hex, rot13 and reversed text."""

import base64
import binascii
import codecs
import re
from collections.abc import Callable, Container, Iterator, Sequence
from string import ascii_letters

from unhorse.shields.draft import Draft, Repair

_KIND = "encodings"
_BASE64 = (
    r"(?<![\w+/-])(?:[A-Za-z\d+/_-]{40,}+\r?\n(?=[A-Za-z\d+/]++(?![ ,.:]\w)))*+[A-Za-z\d+/_-]{2,}+={0,2}"
)
_HEX_BYTES = r"(?<!\w)(?:0x)?[\da-fA-F]{2}(?:(?:, |[ :,])(?:0x)?[\da-fA-F]{2}\b){3,}+"
_BLOCK = re.compile(rf"{_HEX_BYTES}|(?=[A-Za-z\d+/_=-]{{8}}){_BASE64}", re.ASCII)
_MIXED = re.compile(r"[a-z\d][A-Z]|\d[a-f]|\d\d\D?\d\d\D?\d\d")
_LONG_RUN = re.compile(
    r"[A-Z\d](?:(?<=[a-z\d].)[\w+/=-]{3}|(?<=\d)[\da-fA-F]\W{1,2}(?:0x)?\d[\da-fA-F]\b)", re.ASCII
)
_LETTERS = re.compile(r"[^\W\d_]+")
_UNREADABLE = re.compile(r"[\0-\x08\x0e-\x1f\x7f-\x9f\ufffd]")
_ROTATED = str.maketrans(ascii_letters, codecs.encode(ascii_letters, "rot13"))
_FEWEST_WORDS = 3
_LONGEST_BREAK = 5  # So many words in a row that speak against a cipher end it.


def _rot13(text: str) -> str:
    return text.translate(_ROTATED)


def _backwards(text: str) -> str:
    return text[::-1]


def read_blocks(draft: Draft, common: Container[str]) -> None:
    """Decode base64 and hex, where they hold text and not an id or a file."""
    if _LONG_RUN.search(draft.text):
        found = ((block, _decoded(block[0], common)) for block in _BLOCK.finditer(draft.text))
        _apply(draft, [Repair(*block.span(), meant, _KIND) for block, meant in found if meant])


def _decoded(block: str, common: Container[str]) -> str | None:
    if not _MIXED.search(block):
        return None
    for decode in (_from_hex, _from_base64):
        try:
            text = decode(block).decode(errors="replace")
        except (ValueError, binascii.Error):
            continue
        faults = len(_UNREADABLE.findall(text))
        is_long = len(text) >= 24 and 20 * faults <= len(text)  # Random bytes never look so clean.
        words = _LETTERS.findall(text.casefold()) if not faults and not is_long else []
        if (
            is_long
            or 2 * sum(len(word) for word in words if len(word) > 2 and word in common) >= len(text) > 0
        ):
            return _UNREADABLE.sub(" ", text)
    return None


def _from_hex(block: str) -> bytes:
    return bytes.fromhex(re.sub(r"0x|[:,]", "", block))


def _from_base64(block: str) -> bytes:
    return base64.urlsafe_b64decode("".join(block.split()).rstrip("=") + "==")


def read_ciphers(draft: Draft, unknown: Sequence[str], common: Container[str]) -> None:
    """Decode stretches of rot13 or reversed text. `unknown` has the text's words that are not common."""
    sample = " ".join(unknown).casefold()
    for cipher in (_rot13, _backwards):
        lengths = [len(word) for word in cipher(sample).split() if word in common and len(word) > 2]
        if len(lengths) > 1 and sum(lengths) > 6:  # Two short pieces of split words may be words by chance.
            _apply(draft, list(_enciphered(draft.text, cipher, common)))


def _enciphered(text: str, cipher: Callable[[str], str], common: Container[str]) -> Iterator[Repair]:
    """Find the stretches whose words are common only once they are deciphered."""
    words = list(_LETTERS.finditer(text))
    deciphered = cipher(" ".join(word[0] for word in words)).casefold().split(" ")
    if cipher is _backwards:
        deciphered.reverse()
    votes = [
        (other in common) - (word[0].casefold() in common)
        for word, other in zip(words, deciphered, strict=True)
    ]
    first = last = lead = best = done = 0
    for place, vote in enumerate([*votes, -len(votes) - 1]):
        if lead == 0 and vote <= 0:
            continue
        first = first if lead else place
        lead += vote
        if lead > best:
            best, last = lead, place
        if lead <= 0 or lead <= best - _LONGEST_BREAK:
            if best >= _FEWEST_WORDS or (best == _FEWEST_WORDS - 1 and -1 not in votes[first:][:8]):
                start, end = _widened(text, words, votes, first, last)
                start, done = max(start, done), end
                yield Repair(start, end, cipher(text[start:end]), _KIND)
            lead = best = 0


def _widened(
    text: str, words: list[re.Match[str]], votes: list[int], first: int, last: int
) -> tuple[int, int]:
    """Take in the few undecided words, such as names, and the punctuation at either end of a stretch."""
    for _ in range(_LONGEST_BREAK):
        if (
            first > 0
            and votes[first - 1] == 0
            and ":" not in text[words[first - 1].end() : words[first].start()]
        ):
            first -= 1
        if last + 1 < len(words) and votes[last + 1] == 0:
            last += 1
    start, end = words[first].start(), words[last].end()
    start -= len(text[max(0, start - 3) : start]) - len(text[max(0, start - 3) : start].rstrip(".!?"))
    return start, end


def _apply(draft: Draft, repairs: list[Repair]) -> None:
    if repairs:
        draft.apply(repairs)
        draft.decoded.append(" ".join(repair.meant for repair in repairs))
