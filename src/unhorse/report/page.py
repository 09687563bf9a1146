"""A comparison as one self-contained HTML page."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from unhorse.report.charts import COLOURS, charts
from unhorse.report.marking import edited_pieces, hardest
from unhorse.report.summary import ARM_NAMES, percent, points
from unhorse.results import Comparison


def render_page(result: Comparison) -> str:
    environment = Environment(
        loader=PackageLoader("unhorse.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": percent,
        "points": points,
        "thousands": "{:,}".format,
        "edited_pieces": edited_pieces,
        "hardest": hardest,
    }
    template = environment.get_template("comparison.html")
    return template.render(result=result, charts=charts(result), names=ARM_NAMES, colours=COLOURS)
