"""A result as one self-contained HTML page, and the files that go with it."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Callable
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from unhorse.audit.report.summary import measure_of, outcome_rows, scorecard_rows
from unhorse.audit.results import AdversarialExample, Audit
from unhorse.experiments.reports import hardening as hardening_summary
from unhorse.experiments.reports import study as study_summary
from unhorse.experiments.reports.charts import audit_charts, comparison_charts, defence_charts
from unhorse.experiments.reports.study_charts import colours_of, study_charts
from unhorse.experiments.reports.summary import (
    ARM_NAMES,
    UNSEEN_NAMES,
    Compared,
    arm_scores,
    other_scores,
    towards_hardening,
)
from unhorse.experiments.results.hardening import Hardening
from unhorse.experiments.results.study import Findings, Searched
from unhorse.files import write_atomically
from unhorse.models.certificates.charts import guarantee_chart
from unhorse.models.certificates.report import table_of
from unhorse.models.certificates.results import EditCertification, Guarantee, PaddingCertification
from unhorse.report.drawing import COLOURS
from unhorse.report.exports import examples_csv, examples_json_lines
from unhorse.report.marking import edited_pieces, excerpt, hardest, stages
from unhorse.report.plain import visible
from unhorse.results import PairedConclusion, Record
from unhorse.stats.catalogue import metric_in
from unhorse.stats.metrics import METRICS, Metric, percent, points
from unhorse.stats.predictions.charts import arm_colours, judgement_charts
from unhorse.stats.predictions.report import arm_table, metric_of, scope_of
from unhorse.stats.predictions.results import Judgement

_LISTED = 1000  # More examples would make the page slow to open.


def write_report(result: Record, folder: Path, *, replace: bool) -> None:
    """Write the files that are drawn from the result or, without `replace`, those that are missing."""
    for name, render in renderers_of(result).items():
        if replace or not (folder / name).exists():
            write_atomically(folder / name, render(result))


def renderers_of(result: Record) -> dict[str, Callable[[Any], str]]:
    files: dict[type[Record], dict[str, Callable[[Any], str]]] = {
        PairedConclusion: {"report.html": render_comparison},
        Hardening: {"report.html": render_hardening},
        Searched: {"report.html": render_study},
        Guarantee: {"report.html": render_guarantee},
        Judgement: {"report.html": render_judgement},
        Audit: {
            "report.html": render_audit,
            "examples.csv": examples_csv,
            "examples.jsonl": examples_json_lines,
        },
    }
    return next((own for kind, own in files.items() if isinstance(result, kind)), {})


def render_judgement(result: Judgement) -> str:
    headers, rows = arm_table(result)
    template = _environment(metric_of(result)).get_template("judgement.html")
    drawn = {"charts": judgement_charts(result), "colours": arm_colours(result)}
    return template.render(result=result, scope=scope_of(result), headers=headers, rows=rows, **drawn)


def render_comparison(result: Compared) -> str:
    charts = comparison_charts(result) | defence_charts(result, ARM_NAMES, COLOURS)
    template = _environment(metric_in(result.settings)).get_template("comparison.html")
    return template.render(result=result, charts=charts, names=ARM_NAMES, colours=COLOURS)


def render_hardening(result: Hardening) -> str:
    templates = _environment(metric_in(result.settings))
    templates.filters["span"] = hardening_summary.span
    return templates.get_template("hardening.html").render(
        result=result,
        names=hardening_summary.MODEL_NAMES,
        threats=hardening_summary.threat_rows(result),
        columns=hardening_summary.model_columns(result),
        method=hardening_summary.method_sentence(result),
    )


def render_study(result: Searched) -> str:
    names, colours = study_summary.arm_names(result), colours_of(result)
    template = _environment(metric_in(result.plan)).get_template("study.html")
    return template.render(
        result=result,
        ended=isinstance(result, Findings),
        budget=study_summary.budget_text(result.plan),
        charts=study_charts(result) | defence_charts(result, names, colours),
        names=names,
        colours=colours,
    )


def render_guarantee(result: EditCertification | PaddingCertification) -> str:
    headers, rows = table_of(result)
    chart, caption = guarantee_chart(result) if rows else ("", "")
    template = _environment(METRICS["accuracy"]).get_template("guarantee.html")
    return template.render(result=result, headers=headers, rows=rows, chart=chart, caption=caption)


def render_audit(result: Audit) -> str:
    templates = _environment(METRICS["accuracy"])
    script = templates.get_template("search.js").render()
    return templates.get_template("audit.html").render(
        result=result,
        measure=measure_of(result),
        scorecard=scorecard_rows(result),
        charts=audit_charts(result),
        listed=_listed(result),
        script=Markup(script),
        # The page allows this script and no other.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _listed(result: Audit) -> list[AdversarialExample]:
    """Return the examples with the fewest changes first, the threats taking turns."""
    by_threat = defaultdict(list)
    for example in sorted(result.examples, key=lambda example: (len(example.edits), example.words)):
        by_threat[example.threat].append(example)
    return list(filter(None, chain(*zip_longest(*by_threat.values()))))[:_LISTED]


def _environment(metric: Metric) -> Environment:
    templates = Environment(
        loader=PackageLoader("unhorse.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals |= {
        "unseen_names": UNSEEN_NAMES,
        "metric": metric,
    }
    templates.filters |= {
        "score": metric.show,
        "percent": percent,
        "points": points,
        "thousands": "{:,}".format,
        "dimension": study_summary.dimension_text,
        "edited_pieces": edited_pieces,
        "excerpt": excerpt,
        "visible": visible,
        "hardest": hardest,
        "stages": stages,
        "arm_scores": arm_scores,
        "other_scores": other_scores,
        "towards_hardening": towards_hardening,
        "outcome_rows": outcome_rows,
    }
    return templates
