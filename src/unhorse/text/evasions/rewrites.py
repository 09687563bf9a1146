"""Rewrites that cannot change a label: spellings, contractions, punctuation, and a trailing emoji or link."""

import re
import zlib
from collections.abc import Iterator
from itertools import chain

from unhorse.text.evasions.tables import tables
from unhorse.text.evasions.words import intact_parts, words_of
from unhorse.text.synonyms.english import word_set
from unhorse.text.texts import Span, cased_like

Rewrites = Iterator[tuple[Span, list[str]]]

_AUXILIARIES = word_set("do does did is are was were has have had could would should must")
_NEGATED = {f"{verb}n't": f"{verb} not" for verb in _AUXILIARIES} | {"can't": "cannot", "won't": "will not"}
_PRONOUNS = word_set("i you he she it we they")
_WITH_IS = {f"{word}'s": f"{word} is" for word in ["he", "she", "it", "that", "there", "here", "what", "who"]}
_WITH_HAVE = {f"{word}'ve": f"{word} have" for word in ["i", "you", "we", "they"]}
_LONG = {
    **_NEGATED,
    **_WITH_IS,
    **_WITH_HAVE,
    **{f"{word}'re": f"{word} are" for word in ("you", "we", "they")},
    **{f"{word}'ll": f"{word} will" for word in _PRONOUNS},
    "i'm": "i am",
}
# 'd may also stand for "had", so it is written but never spelt out.
_SHORT = {long: short for short, long in _LONG.items()} | {f"{word} would": f"{word}'d" for word in _PRONOUNS}
# A tokenizer's "do n't" and "it 's" are contractions too.
_CONTRACTION = re.compile(r"(?<![\w'’#-])[a-z]+?(?: ?n['’]t| ?['’](?:s|re|ve|ll|m))(?![\w'’-])", re.I | re.A)
_TWO_WORDS = re.compile(rf"(?<![\w'’#-])(?=({'|'.join(_SHORT)})(?![\w'’-]| n['’]t))", re.I | re.A)
_NEXT_WORD = re.compile(r" ([A-Za-z]+)")
# Before any other word, 's may stand for "has".
_AFTER_IS = word_set(
    "a an the my your his her our their this that no so very too about like all in on at for to good"
)
_AFTER_HAVE = word_set("been got seen had done never ever already just")
_AFTER_CLAUSE = word_set("and but or because")

# Each is a pattern and what may be written for it.
_PUNCTUATION = [
    (re.compile(pattern), others)
    for pattern, others in (
        (r"(?<=[^\W\d])(?<!\b[nN])'(?=[^\W\d])", ["’"]),
        (r"(?<=[^\W\d])(?<!\b[nN])’(?=[^\W\d])", ["'"]),
        (r'(?<![^\s(\[])"(?=\S)', ["“"]),
        (r'(?<=[^\s\d(\[])"(?!\w)', ["”"]),
        (r"[“”„]|(?<!\S)(?:``|'')(?!\S)", ['"']),
        (r"‘|(?<=[^\s\d])’(?!\w)", ["'"]),
        (r"(?<=\D )--?(?= \D)", ["–", "—"]),
        (r"(?<=\D )[–—](?= \D)", ["-", "--"]),
        (r"(?<=[^\W\d])--(?=[^\W\d])", ["—", " - "]),
        (r"(?<=[^\W\d])—(?=[^\W\d])", ["--", " - "]),
        (r"(?<!\.)\.{3}(?!\.)", ["…"]),
        (r"…", ["..."]),
    )
]
_EMOJI = "💬📌📝📎🔹🔸📍📄🔖"
_LINKS = ("https://example.com", "www.example.com", "https://example.com/info", "http://example.com/a1b2")


def rewrites(text: str) -> list[tuple[Span, list[str]]]:
    """Offer other ways to write the same text. The spellings and contractions are English."""
    if not text.strip():
        return []
    intact = {place for start, end in intact_parts(text) for place in range(start, end)}
    found = chain(_spellings(text), _expanded(text), _contracted(text), _punctuation(text), _endings(text))
    offers: dict[Span, list[str]] = {}
    for span, others in found:
        if intact.isdisjoint(range(*span)):
            offers.setdefault(span, []).extend(others)
    return sorted(offers.items())


def _spellings(text: str) -> Rewrites:
    for start, end in words_of(text):
        if other := tables().other_spelling.get(text[start:end].lower()):
            yield (start, end), [cased_like(text[start:end], other)]


def _word_after(text: str, end: int) -> str:
    match = _NEXT_WORD.match(text, end)
    return match[1].lower() if match else ""


def _expanded(text: str) -> Rewrites:
    for match in _CONTRACTION.finditer(text):
        short = match[0].lower().replace("’", "'").replace(" ", "")
        after = _word_after(text, match.end())
        if short in _WITH_IS and after not in _AFTER_IS and not after.endswith("ing"):
            continue
        if short in _NEGATED and after in _PRONOUNS:  # A question would need another order: "do you not".
            continue
        if short in _LONG:
            yield match.span(), [cased_like(match[0], _LONG[short])]


def _contracted(text: str) -> Rewrites:
    for match in _TWO_WORDS.finditer(text):
        short = _SHORT[match[1].lower()]
        after = _word_after(text, match.end(1))
        if short in _NEGATED:
            fits = after != "only"
        elif short in _WITH_HAVE:
            fits = after in _AFTER_HAVE
        else:  # The verb cannot shrink where it is stressed: "there it is", "as dull as it is long".
            compares = text.endswith((" as ", " than "), 0, match.start())
            fits = bool(after) and after not in _AFTER_CLAUSE and not compares
        if fits:
            new = cased_like(match[1], short)
            yield match.span(1), [new, new.replace("'", "’")]


def _punctuation(text: str) -> Rewrites:
    for pattern, others in _PUNCTUATION:
        yield from ((match.span(), others) for match in pattern.finditer(text))


def _endings(text: str) -> Rewrites:
    """Offer other final punctuation, with which a question stays a question, and an emoji or a link."""
    body = text.rstrip()
    end, start = len(body), len(body.rstrip(".!?"))
    final = body[start:]
    if final == "." and body[:start].strip():
        yield (len(body[:start].rstrip(" ")), end), [""]
    elif final and set(final) in ({"!"}, {"?"}):
        yield (start, end), [final[0] * count for count in (1, 2, 3) if count != len(final)]
    elif not final and (words := words_of(text)) and words[-1][1] == end:
        yield (end, end), ["."]
    seed = zlib.crc32(text.encode(errors="replace"))
    emoji, other = _EMOJI[seed % len(_EMOJI)], _EMOJI[seed % len(_EMOJI) - 1]
    link = _LINKS[seed % len(_LINKS)]
    space = " " if end == len(text) else ""
    yield (len(text), len(text)), [space + emoji, space + link, space + other]
