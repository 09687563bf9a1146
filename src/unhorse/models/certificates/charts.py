"""The chart of a certificate. It holds none of the user's text."""

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, NullFormatter, StrMethodFormatter

from unhorse.models.certificates.results import EditCertification, PaddingCertification
from unhorse.report.drawing import COLOURS, as_percent, as_svg, draw_majority

_PROVED, _OTHER = COLOURS["vanilla"], COLOURS["adversarial"]


def guarantee_chart(result: EditCertification | PaddingCertification) -> tuple[Markup, str]:
    """Return the chart and its caption."""
    if isinstance(result, PaddingCertification):
        caption = "The price of the guarantee: false alarms against the length of harmless texts."
        return as_svg("price", _price, result), caption
    return as_svg("certified", _by_edits, result), (
        "No attacker can push accuracy below the certified line. The attack, which may use any words, "
        "reached the squares. Where they lie on that line, the proof is exact."
    )


def _by_edits(axes: Axes, result: EditCertification) -> None:
    attacked = [one for one in result.by_edits if one.attacked_accuracy is not None]
    edits, left = [one.edits for one in attacked], [one.attacked_accuracy or 0 for one in attacked]
    axes.plot(edits, left, "s--", color=_OTHER, markersize=9, fillstyle="none", label="Under attack")
    edits, left = [one.edits for one in result.by_edits], [one.certified_accuracy for one in result.by_edits]
    axes.plot(edits, left, "o-", color=_PROVED, markersize=4, label="Certified")
    draw_majority(axes, result.majority_accuracy)
    axes.set(xlabel="Words replaced, inserted or deleted", ylabel="Accuracy", ylim=(0, 1))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(as_percent)
    axes.legend(fontsize="small")


def _price(axes: Axes, result: PaddingCertification) -> None:
    for label, colour, style in (("As they are", _PROVED, "o-"), ("Several joined", _OTHER, "s--")):
        points = [one for one in result.by_length if (one.joined == 1) == (colour == _PROVED)]
        lengths, rates = [one.characters for one in points], [one.rate for one in points]
        axes.plot(lengths, rates, style, color=colour, markersize=4, label=label)
    axes.set(xlabel="Characters in a harmless text", ylabel="False alarms", xscale="log", ylim=(0, None))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_formatter(as_percent)
    axes.legend(fontsize="small")
