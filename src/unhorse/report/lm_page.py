"""A comparison of language models as one self-contained HTML page."""

from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from unhorse.lm_results import LMComparison
from unhorse.report.drawing import COLOURS, Bar, as_svg, draw_arms, draw_curves, draw_differences
from unhorse.report.page import environment
from unhorse.report.summary import ARM_NAMES


def render_lm_page(result: LMComparison) -> str:
    drawings = {"arms": _arms, "differences": _differences, "dev": _dev, "training": _training}
    charts = {name: as_svg(name, draw, result) for name, draw in drawings.items()}
    template = environment().get_template("lm_comparison.html")
    return template.render(result=result, charts=charts, names=ARM_NAMES, colours=COLOURS)


def _arms(axes: Axes, result: LMComparison) -> None:
    bars = {
        name: Bar(arm.perplexity, arm.low, arm.high, [run.perplexity for run in arm.runs])
        for name, arm in result.arms.items()
    }
    draw_arms(axes, bars, "Test perplexity (lower is better)")
    axes.xaxis.set_major_locator(MaxNLocator(5))


def _differences(axes: Axes, result: LMComparison) -> None:
    seeds = {name: [run.perplexity for run in arm.runs] for name, arm in result.arms.items()}
    draw_differences(axes, result, seeds, 1, "Difference in perplexity")


def _dev(axes: Axes, result: LMComparison) -> None:
    draw_curves(axes, result, "dev_perplexity", "Dev perplexity")


def _training(axes: Axes, result: LMComparison) -> None:
    draw_curves(axes, result, "train_loss", "Training loss")
