import json
import re

import pytest
from filters import by_code, by_words, hams, spams

from unhorse import UnhorseError
from unhorse.commands.cli.app import run

MAIL = spams(30) + hams(20)
USUAL = {"threat": ["leet", "case"], "target": "ham", "protect": "code"}


def partly(held):
    """Return a filter that cannot be fooled on the spams with these numbers."""

    def model(texts):
        return [
            (by_code if text.split()[-1] in map(str, held) and "code" in text else by_words)([text])[0]
            for text in texts
        ]

    return model


def test_it_takes_over_the_settings_and_says_what_was_fixed_and_what_got_worse(audit, tmp_path):
    old = audit(partly([0, 1]), MAIL, tmp_path / "old", **USUAL)
    new = audit(partly(range(1, 21)), MAIL, baseline=tmp_path / "old")
    change = new.baseline
    assert new.settings == old.settings
    assert (change.verdict, change.fixed, change.worse) == ("better", list(range(3, 22)), [1])
    assert change.difference.mean == pytest.approx(18 / 30)
    assert (change.replayed, change.still_fooling) == (28, 9)
    assert (change.then, change.now) == ({"leet": 2 / 30, "case": 1}, {"leet": 20 / 30, "case": 1})
    assert new.summary[1].startswith("Better than the baseline: recall under attack moves by +60.0 points")


def test_a_failure_gives_the_fall_in_clean_recall_only_where_that_is_the_cause(audit, tmp_path):
    def forgetful(texts):
        return by_code([text if int(text.split()[-1]) < 15 else "" for text in texts])

    audit(by_code, MAIL, tmp_path / "old", **USUAL)
    (missed,) = audit(forgetful, MAIL, baseline=tmp_path / "old").failures
    (fooled,) = audit(by_words, MAIL, baseline=tmp_path / "old").failures
    assert "Clean recall, before any edit, fell from 100.0% to 50.0%." in missed
    assert "Clean recall" not in fooled


def test_the_same_texts_are_found_in_a_file_that_has_grown_and_been_shuffled(audit, tmp_path):
    old = audit(by_words, MAIL, tmp_path / "old", limit=7, **USUAL)
    new = audit(by_words, (spams(60) + hams(20))[::-1], baseline=tmp_path / "old")
    assert {one.original for one in new.examples} == {one.original for one in old.examples}
    assert (new.baseline.verdict, new.baseline.texts, new.baseline.fixed) == ("undecided", 7, [])


def test_an_old_example_counts_even_if_the_search_misses_it_now(audit, tmp_path):
    old = audit(by_words, MAIL, tmp_path / "old", **USUAL)
    new = audit(by_words, MAIL, baseline=tmp_path / "old", max_queries=2)
    assert [one.adversarial for one in new.examples] == [one.adversarial for one in old.examples]


def test_an_audit_that_records_no_rows_is_refused_as_a_baseline(audit, tmp_path):
    released = audit(by_words, MAIL, tmp_path, **USUAL).model_dump(mode="json", exclude={"rows", "given"})
    (tmp_path / "result.json").write_text(json.dumps(released))
    with pytest.raises(UnhorseError, match="Audit the earlier model again"):
        audit(by_code, MAIL, baseline=tmp_path)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"target": "spam"}, "another `target`"),
        ({"threat": "typos"}, "shares no threat"),
        ({"data": [("Other words entirely", "spam"), *hams(2)]}, "data lacks"),
    ],
)
def test_audits_that_cannot_be_compared_are_refused(audit, tmp_path, settings, message):
    audit(by_words, spams(3) + hams(2), tmp_path, **USUAL)
    with pytest.raises(UnhorseError, match=message):
        audit(baseline=tmp_path, **settings)
    with pytest.raises(UnhorseError, match="no finished audit"):
        audit(baseline=tmp_path / "nowhere")
    with pytest.raises(UnhorseError, match="is also `out`"):
        audit(baseline=tmp_path, out=tmp_path)


MODELS = """
from filters import by_code, by_words

def constant(texts):
    return [{"ham": 0.1, "spam": 0.9} for _ in texts]

def jumpy(texts):
    return [(constant if "tomorrow" in text else by_code)([text])[0] for text in texts]
"""


@pytest.mark.parametrize(
    ("model", "status", "said"),
    [
        ("by_code", 0, ""),
        ("by_words", 1, "Worse than the baseline"),
        ("constant", 1, "the same answer"),
        ("jumpy", 1, "False alarms rose from 0.0% to 75.0%"),
    ],
)
def test_the_gate_fails_a_model_that_is_worse_or_only_flags_more(
    audit, write_csv, tmp_path, capsys, model, status, said
):
    data = write_csv(tmp_path / "mail.csv", MAIL)
    (tmp_path / "mine.py").write_text(MODELS)
    audit(by_code, data, tmp_path / "old", **USUAL)
    command = [
        "attack",
        f"{tmp_path}/mine.py:{model}",
        data,
        "--out",
        tmp_path / "new",
        "--baseline",
        tmp_path / "old",
    ]
    assert run(list(map(str, command))) == status
    assert said in capsys.readouterr().err


def test_a_fall_in_clean_recall_is_worse_even_where_every_text_was_lost_already(audit, tmp_path):
    def stricter(texts):
        return by_words([text.replace("prize", "") for text in texts])

    old = audit(by_words, MAIL, tmp_path / "old", **USUAL)
    change = audit(stricter, MAIL, baseline=tmp_path / "old").baseline
    assert (old.robust_accuracy, change.difference.mean, change.verdict) == (0, 0, "worse")
    # The ten spams with one cue are lost with no attack and under case, and at least those.
    assert change.average.mean <= -10 / 30 * 2 / 3 + 1e-9
    # The sentence that fails the gate opens with the figure that decided.
    (failure,) = audit(stricter, MAIL, baseline=tmp_path / "old").failures
    assert re.search(r"moves by (\S+) points", failure)[1] == f"−{-100 * change.average.mean:.1f}"


@pytest.mark.parametrize("place", ["given", "not given"])
def test_a_stored_audit_never_chooses_code_to_run(audit, tmp_path, place):
    planted, mark = tmp_path / "planted.py", tmp_path / "ran"
    planted.write_text(f"open({str(mark)!r}, 'w').close()\ndef threat(text):\n    return text.upper()\n")
    stored = audit(by_words, MAIL, tmp_path / "old", **USUAL).model_dump(mode="json")
    stored["settings"]["threat"].append(f"{planted}:threat")
    stored["given"] = [name for name in stored["given"] if place == "given" or name != "threat"]
    (tmp_path / "old/result.json").write_text(json.dumps(stored))
    with pytest.raises(UnhorseError, match="a threat of your own"):
        audit(by_words, MAIL, baseline=tmp_path / "old")
    assert audit(by_words, MAIL, baseline=tmp_path / "old", threat="leet").passed
    assert not mark.exists()


def test_texts_that_the_data_has_lost_are_counted_and_many_are_refused(audit, tmp_path):
    audit(by_code, MAIL, tmp_path / "old", **USUAL)
    with pytest.raises(UnhorseError, match="lacks 28 of the 30 texts"):
        audit(
            by_words,
            [*MAIL[:2], *((f"{text}!", label) for text, label in MAIL[2:])],
            baseline=tmp_path / "old",
        )
    with pytest.raises(UnhorseError, match="no rows of 'ham'"):
        audit(by_code, spams(30), baseline=tmp_path / "old")
    few = audit(by_code, MAIL[2:], baseline=tmp_path / "old")
    assert (few.baseline.texts, few.baseline.missing, few.passed) == (28, 2, True)
    sample = audit(by_code, MAIL, baseline=tmp_path / "old", limit=5)
    assert (sample.baseline.texts, sample.baseline.missing, sample.passed) == (5, 0, True)


def test_a_model_that_fails_on_many_of_the_baselines_texts_does_not_pass(audit, tmp_path):
    def fragile(texts):
        if any("cruise" in text or "voucher" in text for text in texts):
            raise ValueError("too long")
        return by_code(texts)

    audit(by_code, MAIL, tmp_path / "old", **USUAL)
    new = audit(fragile, MAIL, baseline=tmp_path / "old")
    assert (new.baseline.verdict, new.baseline.missing, new.passed) == ("undecided", 6, False)


def test_under_all_threats_an_unchanged_model_has_not_moved(audit, tmp_path):
    audit(by_words, MAIL, tmp_path, target="ham", max_queries=100)
    again = audit(by_words, MAIL, baseline=tmp_path)
    assert (again.baseline.average.mean, again.baseline.difference.mean, again.passed) == (0, 0, True)
