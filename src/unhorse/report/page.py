"""A result as one self-contained HTML page."""

import base64
import hashlib

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from unhorse.report.charts import audit_charts, charts
from unhorse.report.drawing import COLOURS
from unhorse.report.marking import edited_pieces, hardest, stages
from unhorse.report.summary import ARM_NAMES, UNSEEN_NAMES, outcome_rows, percent, points
from unhorse.results import Audit, Comparison

_LISTED = 1000  # More examples would make the page slow to open.


def render_page(result: Comparison) -> str:
    template = environment().get_template("comparison.html")
    return template.render(result=result, charts=charts(result), names=ARM_NAMES, colours=COLOURS)


def render_audit(result: Audit) -> str:
    templates = environment()
    script = templates.get_template("search.js").render()
    return templates.get_template("audit.html").render(
        result=result,
        charts=audit_charts(result),
        listed=sorted(result.examples, key=lambda one: (len(one.edits), one.words))[:_LISTED],
        script=Markup(script),
        # The page allows this script and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def environment() -> Environment:
    templates = Environment(
        loader=PackageLoader("unhorse.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["unseen_names"] = UNSEEN_NAMES
    templates.filters |= {
        "percent": percent,
        "points": points,
        "thousands": "{:,}".format,
        "edited_pieces": edited_pieces,
        "hardest": hardest,
        "stages": stages,
        "outcome_rows": outcome_rows,
    }
    return templates
