"""The renderer for the terminal."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import rich.table
import rich.text
from rich import box
from rich.console import Console

from unhorse.report.blocks import Block, Example, Headline, Listing, Section, Text
from unhorse.report.page import PAGE, title_among
from unhorse.report.plain import plain, printable
from unhorse.report.result import Result
from unhorse.report.tables import Table

_TONES = {"better": "bold green", "worse": "bold red", "undecided": "bold yellow"}
_STYLES = {"plain": "", "strong": "bold", "soft": "dim", "code": "cyan"}
_CONTEXT = 35


def print_result(result: Result, out: Path | None) -> None:
    """Print a result, and then where its page is. `out` is where the command wrote, if anywhere."""
    blocks = list(result.blocks(out))
    console = Console(soft_wrap=True)
    _print(blocks, console)
    if out is not None and title_among(blocks):
        console.print(plain(f"Report: {out / PAGE}"))


def _print(blocks: Iterable[Block], console: Console) -> None:
    for block in blocks:
        match block:
            case Headline():
                console.print(*_headline(block), sep="\n")
            case Text(style="note" | "aside"):
                stream = Console(stderr=True, soft_wrap=True) if block.style == "aside" else console
                stream.print(plain(f"Note: {block.text}", "yellow"))
            case Text(detail=False):
                console.print(plain(block.text, _STYLES[block.style]))
            case Listing():
                print(*map(printable, block.lines), sep="\n")  # Rich takes seconds for a large file.
            case Table(detail=False):
                console.print(_table(block))
            case Example():
                console.print(_example(block, console.width))
            case Section(detail=False):
                _print(block.blocks, console)


def _headline(block: Headline) -> Iterator[rich.text.Text]:
    first, *others = (sentence for sentence in block.sentences if sentence not in block.details)
    if block.label:
        yield plain(block.label, _TONES[block.tone])
        yield plain(first)
    else:
        yield plain(first, "bold red" if block.tone == "failed" else "bold")
    yield from map(plain, others)


def _table(block: Table) -> rich.table.Table:
    table = rich.table.Table(box=box.SIMPLE)
    for number, header in enumerate(block.headers):
        table.add_column(
            plain(header), justify="left" if number < block.text_columns else "right", overflow="fold"
        )
    rows = list(block.cells())
    # A narrow terminal would otherwise break an arm's name in mid-word.
    table.columns[0].no_wrap = all(len(row[0].text) <= 24 for row in rows)
    for row in rows:
        table.add_row(*(plain(cell.text) for cell in row))
    return table


def _example(block: Example, width: int) -> rich.text.Text:
    line = rich.text.Text()
    if block.title:
        line.append(plain(f"{block.title}: ", "bold"))
    for old, new in block.pieces(_CONTEXT):
        if new is None:
            line.append(plain(old))
        else:
            line.append(plain(new if block.short else f"[{old} ⇒ {new.strip()}]", "bold magenta"))
    if block.short:
        line.truncate(width, overflow="ellipsis")
    return line
