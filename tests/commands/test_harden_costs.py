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
    rows = [(text, draw.choice(["ham", "spam"])) for text, _ in made_up_messages(240)]
    result = unhorse.harden(rows, tmp_path, target=target, **BRIEF | {"epochs": 1, "max_queries": 10})
    print_result(result, tmp_path, json=False)
    printed = capsys.readouterr().out
    assert result.trivial
    assert "learnt nothing" in printed.splitlines()[0]
    assert "unhorse export" not in printed + (tmp_path / "report.html").read_text()
    # There are about 10 harmless dev rows, and 1% of false alarms needs 100.
    assert ("could not be set for 1%" in result.summary[1]) == bool(target)


def test_a_model_that_learnt_is_offered(hardened, capsys):
    print_result(*hardened, json=False)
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
