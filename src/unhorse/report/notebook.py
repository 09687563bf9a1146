"""Results in a notebook: as HTML whose styles touch nothing else, and as data frames."""

import io
import re
from html import escape
from typing import Any

from rich.console import Console

from unhorse.commands.results import Inspection, Predictions
from unhorse.errors import UnhorseError
from unhorse.experiments.results.study import Findings, Searched
from unhorse.explanations.results import Explanation
from unhorse.report.page import renderers_of
from unhorse.report.terminal import lines_of
from unhorse.results import Record
from unhorse.stats.predictions.results import Judgement

_SCOPE = "unhorse-result"
_LEFT_OUT = re.compile(r'<section id="(examples|repeat|classes|swaps|winners)">.*?</section>', re.DOTALL)
_SELECTORS = re.compile(r"(?<=[{}])(\s*)([^{}@;]+)(?=\{)")
# A notebook styles tables and headings itself, and these rules undo that.
_OWN_STYLE = """
body { margin: 0; padding: .5rem 1rem 1rem; border-radius: .5rem; }
table { color: inherit; table-layout: auto; font-size: inherit; }
tr, tbody tr:nth-child(n), tbody tr:nth-child(n):hover { background: none; }
h1, h2, h3 { color: inherit; }
.on-disk { display: none; }
"""
_PREDICTIONS_SHOWN = 10


def as_html(result: Record) -> str | None:
    """Return the result's report less its long parts, or else its terminal text. A part of one has none."""
    if (render := renderers_of(result).get("report.html")) is None:
        return _as_text(result)
    head, _, body = render(result).partition("<body>")
    style = head.partition("<style>")[2].partition("</style>")[0]
    body = _LEFT_OUT.sub("", body.rpartition("</body>")[0])
    body = re.sub(
        r'<script.*?</script>|<a href="#\w+">[^<]*</a>|(?<=<section) id="\w+"', "", body, flags=re.DOTALL
    )
    return f'<div class="{_SCOPE}"><style>{_scoped(style + _OWN_STYLE)}</style>{body}</div>'


def _scoped(style: str) -> str:
    """Confine each rule to the result's own element. Its class is doubled to outrank a notebook's rules."""
    root = f".{_SCOPE}.{_SCOPE}"

    def confined(found: re.Match[str]) -> str:
        selectors = (selector.strip() for selector in found[2].split(","))
        return found[1] + ", ".join(
            root if one in (":root", "body") else f"{root} {one}" for one in selectors
        )

    return _SELECTORS.sub(confined, "}" + style)[1:]


def _as_text(result: Record) -> str | None:
    more = ""
    if isinstance(result, Predictions):
        if (count := len(result.predictions)) > _PREDICTIONS_SHOWN:
            more = f"… {count:,} in all; to_frame() has them.\n"
        more += "".join(f"Note: {note}\n" for note in result.notes)
        result = Predictions(predictions=result.predictions[:_PREDICTIONS_SHOWN], notes=[])
    if (lines := lines_of(result, None)) is None:
        return None
    console = Console(file=io.StringIO(), record=True, width=100, force_jupyter=False)
    for line in lines:
        console.print(line, soft_wrap=True)
    code = console.export_html(inline_styles=True, code_format="{code}")
    return f'<pre class="{_SCOPE}" style="white-space: pre-wrap">{code}{escape(more)}</pre>'


def as_frame(result: Record, field: str | None) -> Any:
    try:
        import pandas
    except ImportError:
        raise UnhorseError("A data frame needs pandas. Install it: pip install pandas") from None
    if field is None and isinstance(result, Judgement):
        rows = {name: _flat(arm) | _flat(result.contrasts.get(name, {})) for name, arm in result.arms.items()}
        return pandas.DataFrame.from_dict(rows, orient="index").rename_axis("arm")
    if isinstance(result, Searched) and (
        field == "trials" or (field is None and not isinstance(result, Findings))
    ):
        searches = result.searches.items()
        return pandas.DataFrame(
            [{"arm": arm, **_flat(trial)} for arm, own in searches for trial in own.trials]
        )
    tables = [name for name, value in result if isinstance(value, list | dict)]
    if field is not None and field not in tables:
        raise UnhorseError(
            f"{type(result).__name__} has no table {field!r}. It has {', '.join(tables) or 'none'}."
        )
    main = (
        "arms",
        "threats",
        "predictions",
        *(["classes"] if isinstance(result, Inspection) else []),
    )
    field = field or next((name for name in main if getattr(result, name, None)), None)
    if field is None and isinstance(result, Explanation):
        return pandas.DataFrame(map(_flat, result.views.word_table))
    if field is None:
        return pandas.DataFrame([_flat(result)])
    if isinstance(result, Predictions) and field == "predictions":
        return pandas.DataFrame([one.cells() for one in result.predictions])
    if isinstance(table := getattr(result, field), list):
        return pandas.DataFrame([_flat(row, alone=field) for row in table])
    rows = {name: _flat(row, alone=field) for name, row in table.items()}
    return pandas.DataFrame.from_dict(rows, orient="index").rename_axis(
        {"arms": "arm", "threats": "threat"}.get(field)
    )


def _flat(row: object, prefix: str = "", alone: str = "value") -> dict[str, object]:
    """Return a record's single values, with those of the records in it under names such as difference_low."""
    if not isinstance(row, Record | dict):
        return {alone: row}
    cells: dict[str, object] = {}
    for name, value in dict(row).items():
        if isinstance(value, Record) or (name in ("settings", "test_scores") and isinstance(value, dict)):
            cells |= _flat(value, f"{prefix}{name}_")
        elif isinstance(value, str | int | float):
            cells[prefix + name] = value
    return cells
