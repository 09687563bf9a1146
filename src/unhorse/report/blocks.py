"""The blocks of a report. Their strings are plain text, so any of them may hold what a user wrote.

The terminal leaves out charts, the titles of sections, and each block that is `detail`.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from unhorse.report.charts import Chart
from unhorse.report.plain import visible
from unhorse.report.tables import Table
from unhorse.results import Edit, Provenance, StoredSettings, Verdict

_LEAST_CUT = 15
_COUNTED_CUT = 200  # A longer cut says how much is missing, which a run of blanks would not show.
_EDITS_SHOWN = 40


@dataclass(frozen=True)
class Title:
    """The name of a page, and the facts of the run that stand above it. A report without one gets no page."""

    name: str
    facts: Sequence[str]


@dataclass(frozen=True)
class Headline:
    """An answer in its first sentence, and then what qualifies it."""

    sentences: Sequence[str]
    tone: Verdict | Literal["failed", "neutral"] = "neutral"
    label: str = ""
    details: Collection[str] = ()
    """Those of the sentences that only the page shows."""


@dataclass(frozen=True)
class Text:
    """A paragraph. An `aside` is a note that goes to standard error, away from output that may be piped."""

    text: str
    style: Literal["plain", "strong", "soft", "code", "note", "aside"] = "plain"
    detail: bool = False


@dataclass(frozen=True)
class Listing:
    """A line for each row of the data. A notebook shows only the first few."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Example:
    """A text with its edits marked."""

    title: str
    text: str
    edits: Sequence[Edit]
    caption: str = ""
    """What the page says below the text."""
    short: bool = False
    """Whether long stretches are cut. The terminal then shows only the edited text, on one line."""

    def pieces(self, context: int) -> Iterator[tuple[str, str | None]]:
        """Yield each stretch of the text, with what replaces it or None. A cut keeps `context` characters."""

        def cut(text: str, head: int, tail: int) -> str:
            if not self.short or len(text) <= head + tail + _LEAST_CUT:
                return text
            missing = len(text) - head - tail
            gap = f"…⟨{missing:,} more⟩…" if missing > _COUNTED_CUT and head and tail else "…"
            return f"{text[:head]}{gap}{text[len(text) - tail :]}"

        done, half = 0, context // 2
        for number, edit in enumerate(self.edits):
            if self.short and number == _EDITS_SHOWN:
                yield f" …⟨{len(self.edits) - number:,} more edits⟩", None
                return
            yield cut(self.text[done : edit.start], context if number > 0 else 0, context), None
            yield cut(self.text[edit.start : edit.end], half, half), visible(cut(edit.word, half, half))
            done = edit.end
        yield cut(self.text[done:], context, 0), None


@dataclass(frozen=True)
class Section:
    """Blocks that belong together. `name` is their anchor in the page."""

    name: str
    title: str
    blocks: Sequence["Block"]
    layout: Literal["open", "folded", "searchable", "card"] = "open"
    detail: bool = False
    long: bool = False
    """Whether a notebook leaves it out."""


Block = Title | Headline | Text | Listing | Table | Example | Chart | Section
Blocks = Iterator[Block]


def notes(sentences: Iterable[str]) -> Blocks:
    if texts := [Text(sentence, "note") for sentence in sentences]:
        yield Section("notes", "Notes", texts)


def repeat_section(run: Provenance, settings: StoredSettings | None = None) -> Section:
    blocks: list[Block] = [
        Text(run.command, "code"),
        Text("To run it afresh, name another output folder.", "soft"),
        Text(" · ".join(f"{name} {version}" for name, version in run.versions.items()), "soft"),
    ]
    if settings:
        lines = "\n".join(f"{name} = {json.dumps(value)}" for name, value in settings if value is not None)
        blocks.append(Section("", "All settings, as a --config file", [Text(lines, "code")], "folded"))
    return Section("repeat", "Repeat this run", blocks, detail=True, long=True)
