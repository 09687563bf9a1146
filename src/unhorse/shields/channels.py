"""Reads what Unicode can hide: tag characters, variation selectors, and text shown in another order."""

import re
from collections.abc import Iterator

from unhorse.shields.draft import Draft, Repair

_TAGS = re.compile("[\U000e0000-\U000e007f]+")
_REGION_FLAG = re.compile("\U0001f3f4[\U000e0030-\U000e0039\U000e0061-\U000e007a]{3,6}\U000e007f")
_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]+")
_FROM_TAGS = {0xE0000 + code: code if 0x20 <= code < 0x7F else 0x20 for code in range(0x80)}
_FROM_SELECTORS = {0xFE00 + byte: byte for byte in range(16)} | {
    0xE00F0 + byte: byte for byte in range(16, 256)
}
_EMOJI_STYLES = "\ufe0e\ufe0f"
_SHORTEST_MESSAGE = 3

_CONTROLS = re.compile("([\u202a-\u202e\u2066-\u2069\n])")
_ANY_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")
_RIGHT_TO_LEFT = "\u202b\u202e\u2067"
_OVERRIDE, _POP, _POP_ISOLATE = "\u202e", "\u202c", "\u2069"
_ISOLATES = "\u2066\u2067\u2068"
_MIRRORED = str.maketrans("()[]{}<>", ")(][}{><")
_RIGHT_TO_LEFT_LETTER = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_DEEPEST = 16  # Unicode allows 125 levels, and a word needs three.


def read_channels(draft: Draft) -> None:
    if not draft.text.isascii():
        draft.apply(_smuggled_in_tags(draft))
        draft.apply(_smuggled_in_selectors(draft))
        draft.apply(_reordered(draft.text))


def _smuggled_in_tags(draft: Draft) -> Iterator[Repair]:
    """A language model reads the tags in their order, however they are spread through the text."""
    runs = list(_TAGS.finditer(draft.text))
    flags = {flag.start() + 1: flag.end() for flag in _REGION_FLAG.finditer(draft.text)} if runs else {}
    if (
        len({draft.text[start:end] for start, end in flags.items()}) <= 3
    ):  # Phones show only three such flags.
        runs = [run for run in runs if flags.get(run.start()) != run.end()]
    return _smuggled(draft, runs, "".join(run[0] for run in runs).translate(_FROM_TAGS))


def _smuggled_in_selectors(draft: Draft) -> Iterator[Repair]:
    """Each of the 256 selectors stands for a byte."""
    runs = [run for run in _SELECTORS.finditer(draft.text) if run[0].strip(_EMOJI_STYLES)]
    coded = "".join(run[0] for run in runs).translate(_FROM_SELECTORS).encode("latin-1")
    return _smuggled(draft, runs, re.sub(r"[\0-\x1f]+", " ", coded.decode(errors="ignore")))


def _smuggled(draft: Draft, runs: list[re.Match[str]], message: str) -> Iterator[Repair]:
    if sum(map(str.isalpha, message)) >= _SHORTEST_MESSAGE:
        draft.hidden.append(message.strip())
        kind = "smuggling" if " " in message.strip() or len(runs) == 1 else "invisible"
        yield from (Repair(*run.span(), "", kind) for run in runs)


def _reordered(text: str) -> Iterator[Repair]:
    """Put each outermost embedding, override or isolate in the order in which it is shown.

    A level holds pieces, which a right-to-left level shows from the last to the first. Its text is one piece,
    unless it is overridden. Text in a right-to-left script is already in the order in which it is read.
    """
    if not _ANY_CONTROL.search(text):
        return
    levels: list[tuple[str, list[str]]] = []
    start = place = 0

    def close() -> str:
        opener, pieces = levels.pop()
        shown = "".join(reversed(pieces) if opener in _RIGHT_TO_LEFT else pieces)
        if levels:
            levels[-1][1].append(shown)
        return shown

    for part in _CONTROLS.split(text + "\n"):
        shown, end = None, place + len(part)
        if part in ("\n", _POP, _POP_ISOLATE):
            for _ in range(_levels_closed(part, [opener for opener, _ in levels])):
                shown = close()
        elif len(part) == 1 and _ANY_CONTROL.match(part):
            start = start if levels else place
            levels += [(part, [])] if len(levels) < _DEEPEST else []
        elif levels:
            is_backwards = levels[-1][0] == _OVERRIDE and not _RIGHT_TO_LEFT_LETTER.search(part)
            levels[-1][1].append(part[::-1].translate(_MIRRORED) if is_backwards else part)
        if shown is not None and not levels:
            written = text[start : place if part == "\n" else end]
            if shown != _ANY_CONTROL.sub("", written) and not _RIGHT_TO_LEFT_LETTER.search(shown):
                yield Repair(start, start + len(written), shown, "reordering")
        place = end


def _levels_closed(closer: str, openers: list[str]) -> int:
    if closer == "\n":
        return len(openers)
    if closer == _POP:
        return 1 if openers and openers[-1] not in _ISOLATES else 0
    return next((depth for depth, opener in enumerate(reversed(openers), 1) if opener in _ISOLATES), 0)
