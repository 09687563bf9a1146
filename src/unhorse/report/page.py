"""The renderer for HTML: a self-contained page, or an element in a notebook."""

import base64
import hashlib
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from unhorse.files import write_atomically
from unhorse.report.blocks import Block, Title

if TYPE_CHECKING:
    from jinja2 import Environment

    from unhorse.report.result import Result

PAGE = "report.html"


def write_report(result: "Result", folder: Path, *, replace: bool) -> None:
    """Write the result's page, if it has one, and its other files. Without `replace`, keep existing ones."""
    for name, render in result.files().items():
        if replace or not (folder / name).exists():
            write_atomically(folder / name, render())
    if replace or not (folder / PAGE).exists():
        blocks = list(result.blocks(folder))
        if title := title_among(blocks):
            write_atomically(folder / PAGE, _page(title, blocks))


def title_among(blocks: Iterable[Block]) -> Title | None:
    return next((block for block in blocks if isinstance(block, Title)), None)


def notebook_element(blocks: Iterable[Block]) -> str:
    """Return an element whose styles touch nothing around it. It has no script and no anchors."""
    return _templates().get_template("blocks.html").render(blocks=blocks, notebook=True)


def _page(title: Title, blocks: Sequence[Block]) -> str:
    templates = _templates()
    script = templates.get_template("search.js").render()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return templates.get_template("page.html").render(
        title=title, blocks=blocks, notebook=False, script=script, script_digest=digest
    )


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined  # Most commands write no page.

    from unhorse.report.svg import draw, draw_key

    templates = Environment(
        loader=PackageLoader("unhorse.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"draw": draw, "draw_key": draw_key, "kind": lambda block: type(block).__name__}
    return templates
