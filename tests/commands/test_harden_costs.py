"""What `harden` says first, when its model is not one to serve or has a price."""

import random

import pytest
from messages import BRIEF, made_up_messages

import unhorse
from unhorse.experiments.reports.hardening import summarise_hardening
from unhorse.report.terminal import print_result
from unhorse.results import Interval


@pytest.mark.parametrize("target", ["ham", None])
def test_a_model_that_learnt_nothing_is_called_so_first_and_is_not_offered(tmp_path, capsys, target):
    draw = random.Random(0)
    rows = [(text, draw.choice(["ham", "spam"])) for text, _ in made_up_messages(180)]
    result = unhorse.harden(rows, tmp_path, target=target, **BRIEF | {"epochs": 1, "max_queries": 10})
    print_result(result, tmp_path)
    printed = capsys.readouterr().out
    assert result.trivial
    assert "learnt nothing" in printed.splitlines()[0]
    assert "unhorse export" not in printed + (tmp_path / "report.html").read_text()
    # There are about 70 harmless rows outside the test, and 1% of false alarms needs 100.
    assert ("could not be set for 1%" in result.summary[1]) == bool(target)
    assert ("could not be set" in printed.splitlines()[1]) == bool(target)
    assert "not tested" not in printed
    for contradiction in ("set on the dev rows", "higher --false-alarms"):
        assert contradiction not in printed + (tmp_path / "report.html").read_text()


def test_where_nothing_was_caught_there_is_no_scorecard(hardened, capsys):
    stored, nothing = hardened[0].model_dump(), {"mean": 0, "low": 0, "high": 0.4}
    card = stored["robustness"]
    card["clean"] = dict.fromkeys(card["clean"], nothing)
    for row in (*card["threats"].values(), card["average"], card["together"]):
        row |= {"tested": False, "arms": card["clean"]}
    result = unhorse.Hardening(**stored)
    print_result(result.model_copy(update={"summary": summarise_hardening(result, [])}), None)
    printed = capsys.readouterr().out
    assert "the models caught none of the 6 harmful test rows" in printed
    assert ("not tested" in printed, "to change" in printed) == (False, False)


def test_more_false_alarms_on_padded_texts_are_printed(hardened, capsys):
    def printed(after):
        stored = hardened[0].model_dump()
        for name, share in ((stored["before"], 0.01), ("hardened", after)):
            alarms = stored["models"][name]["detection"]["false_alarms"]
            alarms["padded"] = {"mean": share, "low": share / 2, "high": share + 0.03}
        result = unhorse.Hardening(**stored)
        print_result(result.model_copy(update={"summary": summarise_hardening(result, [])}), None)
        return capsys.readouterr().out

    assert "On padded harmless texts, false alarms rise from 1.0% to 60.0%." in printed(0.6)
    assert "On padded" not in printed(0.02)


def test_a_model_that_learnt_is_offered(hardened, capsys):
    print_result(*hardened)
    assert (hardened[0].trivial, "unhorse export" in capsys.readouterr().out) == (None, True)


@pytest.mark.parametrize(
    ("after", "rise", "opening"),
    [
        ((0.075, 0.035, 0.15), (0.053, -0.01, 0.12), "It has a cost"),
        ((0.008, 0.006, 0.01), (0.005, 0.002, 0.008), "It has a cost"),
        ((0.033, 0.005, 0.17), (0.033, -0.1, 0.13), "It may have a cost"),
        ((0.008, 0.002, 0.03), (0.002, -0.01, 0.014), "No cost was shown"),
    ],
)
def test_false_alarms_are_a_cost(hardened, after, rise, opening):
    def interval(figures):
        return Interval(**dict(zip(("mean", "low", "high"), figures, strict=True)))

    stored, same = hardened[0].model_dump(), interval((0, -0.02, 0.02))
    stored["models"]["hardened"]["detection"]["false_alarms"]["clean"] = interval(after)
    stored |= {"false_alarms": 0.01, "false_alarms_difference": interval(rise)}
    result = unhorse.Hardening(**stored | {"clean_difference": same, "recall_difference": same})
    (sentence,) = (one for one in summarise_hardening(result, []) if "clean texts:" in one)
    assert sentence.startswith(opening)
    assert f"to {after[0]:.1%}" in sentence
