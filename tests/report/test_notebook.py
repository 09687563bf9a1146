import re
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import unhorse
from unhorse.report.progress import Progress
from unhorse.runtime.folder import stored_result

STORED = Path(__file__).parents[1] / "stored/v1"
HOSTILE = "<b>$a$</b>"


def stored(kind, name):
    return stored_result(STORED / name, kind)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (unhorse.Audit, "attack"),
        (unhorse.Comparison, "compare"),
        (unhorse.Study, "study"),
        (unhorse.LMComparison, "lm-compare"),
    ],
)
def test_a_report_shows_within_its_own_element(kind, name):
    result = stored(kind, name)
    html = result._repr_html_()
    assert result.summary[0] in html
    assert "<table" in html
    assert "<svg" in html
    assert not re.search(r"<(html|head|body|script|meta)\b", html)
    assert not re.search(r' id="|Repeat this run', html)


def test_a_repr_is_short_and_a_part_keeps_its_own():
    result = stored(unhorse.Comparison, "compare")
    assert repr(result).startswith(f"Comparison(verdict={result.verdict!r}, difference=Interval(")
    kinds = {
        "attack": unhorse.Audit,
        "study": unhorse.Study,
        "train": unhorse.Training,
        "lm": unhorse.LMTraining,
    }
    assert all(len(repr(stored(kind, name))) < 500 for name, kind in kinds.items())
    assert not hasattr(result.difference, "_repr_html_")
    assert repr(result.difference).endswith(f"high={result.difference.high})")


def test_users_text_stays_text():
    result = unhorse.verdict([0, 1, 1], {HOSTILE: [0, 1, 0], "new": [0, 1, 1]})
    inspected = unhorse.inspect([("<b>one</b> text", HOSTILE), ("another", "b")])
    for html in (result._repr_html_(), inspected._repr_html_()):
        assert "&lt;b&gt;$a$&lt;/b&gt;" in html
        assert HOSTILE not in html
    assert result.to_frame().loc["new", "difference_mean"] == pytest.approx(1 / 3)


def test_results_without_a_report_show_their_text():
    html = stored(unhorse.Training, "train")._repr_html_()
    assert "Test accuracy" in html
    assert "None" not in html.partition("</style>")[2]
    predictions = unhorse.predict(STORED / "compare/nbsvm", ["a film"] * 30)
    assert "30 in all" in predictions._repr_html_()
    assert repr(predictions).startswith("Predictions(predictions=<30>")
    assert predictions.to_frame().shape == (30, 2)


def test_results_turn_into_data_frames(monkeypatch):
    result, study = stored(unhorse.Comparison, "compare"), stored(unhorse.Study, "study")
    assert result.to_frame()["accuracy"].to_dict() == {
        name: arm.accuracy for name, arm in result.arms.items()
    }
    assert study.to_frame("trials").groupby("arm").size().tolist() == [2, 2, 2]
    assert len(stored(unhorse.Training, "train").to_frame("epochs")) == 2
    assert stored(unhorse.Audit, "attack").to_frame()["robust_accuracy"].size == 1
    with pytest.raises(unhorse.UnhorseError, match="no table 'arm'"):
        result.to_frame("arm")
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(unhorse.UnhorseError, match="pip install pandas"):
        result.to_frame()


def test_progress_is_one_output_that_is_redrawn(monkeypatch, capsys):
    outputs = []

    def display(shown, **keywords):
        outputs.append(own := [shown])
        return SimpleNamespace(update=lambda shown, **keywords: own.append(shown))

    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr("rich.console._is_jupyter", lambda: True)
    with Progress(visible=True) as progress:
        progress.expect({"a": 1, "b": 1}, 1, 1)
        for name in "ab":
            progress.advance(name, 0)
            progress.finish(name, 1, f"<{name}> ended")
    (drawn,) = outputs
    assert "&lt;b&gt; ended" in drawn[-2]["text/html"]
    assert drawn[-1]["text/html"] == '<div><progress value="1.000"></progress> done</div>'
    assert capsys.readouterr() == ("", "")
