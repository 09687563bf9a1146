"""The two renderers, on a result that they have never met."""

import re
import subprocess
import sys
from math import inf
from xml.etree import ElementTree

import pytest
from pages import rows_of

from unhorse.report.blocks import Example, Headline, Listing, Section, Text, Title, notes
from unhorse.report.charts import BLUE, Axis, Chart, Series
from unhorse.report.page import write_report
from unhorse.report.result import Result
from unhorse.report.svg import draw
from unhorse.report.tables import Cell, Table
from unhorse.report.terminal import print_result
from unhorse.results import Edit

HOSTILE = '"><i>[/bold]\x1b[2J'


class Toy(Result):
    word: str

    def blocks(self, out):
        word = self.word
        yield Title(word, [word])
        yield Headline([f"answer {word}", "caveat", "footnote"], "better", word, details=["footnote"])
        yield Table([word, "share"], [[Cell(word, f"hint {word}", 0.5)]])
        yield Table(["minutiae"], [], detail=True)
        yield Chart(f"caption {word}", Axis(word), [word], [Series([(0, 0), (1, 0)], BLUE, word)])
        yield Example(word, f"a {word}", [Edit(start=0, end=1, word=f"{word}\u200b")], word)
        yield Section("more", f"heading {word}", [Text("appendix")], detail=True)
        yield Listing([word])
        yield from notes([word])


def rendered(result, folder, capsys):
    print_result(result, folder)
    write_report(result, folder, replace=True)
    return capsys.readouterr().out, (folder / "report.html").read_text()


def test_detail_is_only_in_the_page(tmp_path, capsys):
    printed, page = rendered(Toy(word="w"), tmp_path, capsys)
    assert printed.splitlines()[:3] == ["w", "answer w", "caveat"]
    assert printed.splitlines()[-4:] == [
        "w: [a ⇒ w⟨200B⟩] w",
        "w",
        "Note: w",
        f"Report: {tmp_path / 'report.html'}",
    ]
    for detail in ("footnote", "hint w", "minutiae", "caption w", "heading w", "appendix"):
        assert (detail in printed, detail in page) == (False, True)
    assert ["w hint w", ""] in rows_of(page)
    assert "script" not in page


def test_every_string_of_every_block_stays_text(tmp_path, capsys):
    printed, page = rendered(Toy(word=HOSTILE), tmp_path, capsys)
    assert ("\x1b" in printed, printed.count("[/bold]")) == (False, 9)
    assert "<i>" not in page + Toy(word=HOSTILE)._repr_html_()


def test_a_short_example_keeps_to_one_line_and_shows_its_first_edit(capsys):
    class Long(Result):
        def blocks(self, out):
            yield Example("leet", "word " * 999, [Edit(start=500, end=504, word="w0rd")], short=True)

    print_result(Long(), None)
    (line,) = capsys.readouterr().out.splitlines()
    assert (len(line) <= 80, line.startswith("leet: …"), "word w0rd word" in line) == (True, True, True)


def drawn(axis, values):
    """Return where the values are drawn along the axis, and where each of its labels is."""
    series = Series([(value, 0) for value in values], BLUE, mark="dot")
    svg = ElementTree.fromstring(draw(Chart("", axis, ["row"], [series])))
    _, *ticks, _ = svg.iter("text")
    return [float(dot.get("cx")) for dot in svg.iter("circle")], {t.text: float(t.get("x")) for t in ticks}


@pytest.mark.parametrize(
    ("scale", "values", "labels"),
    [
        ("percent", [0.8, 0.9], ["80%", "90%"]),
        ("points", [-0.02, 0.04], ["−2", "4"]),
        ("count", [1, 2], ["1", "2"]),
        ("log", [1, 1000], ["1", "1,000"]),
        ("log", [0.02, 0.05], ["0.02", "0.05"]),
        ("linear", [0.1, 0.3], ["0.1", "0.3"]),
    ],
)
def test_a_point_lies_at_the_label_of_its_value(scale, values, labels):
    dots, ticks = drawn(Axis("", scale), values)
    assert dots == [ticks[label] for label in labels] == sorted(set(dots))
    assert len(ticks) <= 7


@pytest.mark.parametrize("scale", ["linear", "count", "percent", "log"])
@pytest.mark.parametrize(
    "values", [[], [0], [5, 5], [-inf, inf], [1.7e9, 1.7e9 + 1], [1e-30, 1e30], [0.3, 0.1 + 0.2]]
)
def test_any_values_are_drawn_within_the_chart(scale, values):
    dots, ticks = drawn(Axis("", scale), values)
    assert all(0 < place < 380 for place in [*dots, *ticks.values()])
    assert not any(re.search("nan|inf", label) for label in ticks)


def test_printing_loads_no_template_engine():
    script = (
        "import sys, unhorse.commands.cli.app, unhorse.report.terminal; assert 'jinja2' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
