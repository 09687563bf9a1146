"""A study, ended or still running, as one self-contained HTML page."""

from unhorse.report.charts import defence_charts
from unhorse.report.page import environment
from unhorse.report.study_charts import colours_of, study_charts
from unhorse.report.study_summary import (
    arm_names,
    budget_text,
    contrast_text,
    dimension_text,
    score_text,
)
from unhorse.report.summary import METRIC_NAMES
from unhorse.study_results import Findings, Searched, Study


def render_study(result: Searched) -> str:
    templates, metric = environment(), result.plan.metric
    templates.filters |= {
        "score": lambda score: score_text(score, metric),
        "contrast": lambda contrast: contrast_text(contrast, metric),
        "dimension": dimension_text,
    }
    return templates.get_template("study.html").render(
        result=result,
        ended=isinstance(result, Findings),
        metric=METRIC_NAMES[metric],
        budget=budget_text(result.plan),
        charts=study_charts(result)
        | (
            defence_charts(result, arm_names(result), colours_of(result)) if isinstance(result, Study) else {}
        ),
        names=arm_names(result),
        colours=colours_of(result),
    )
