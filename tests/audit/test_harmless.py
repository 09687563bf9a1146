"""Both sides of every row: harmless texts under each threat, further harmless files, thresholds and bars."""

import base64
import codecs
import json
import re
import zlib

import pytest
from filters import Counting, by_code, by_words, hams, score, spams
from pages import rows_of

from unhorse import UnhorseError
from unhorse.commands.cli.app import run

MAIL = {"data": spams(20) + hams(40), "target": "ham"}
KNOWN = {word for text, _ in MAIL["data"] for word in re.findall("[a-z]+", text.lower())}


def deciding(is_spam):
    return lambda texts: [{"ham": 0.9 - 0.8 * is_spam(t), "spam": 0.1 + 0.8 * is_spam(t)} for t in texts]


def is_gibberish(text):
    words = re.findall("[a-z]+", text.lower())
    return 2 * sum(word in KNOWN for word in words) <= len(words)


def by_chance(text, share):
    return zlib.crc32(text.encode()) % 1000 < 1000 * share


flags_gibberish = deciding(lambda text: "prize" in text or is_gibberish(text))
reads_rot13 = deciding(lambda text: "prize" in text + rot13(text))
flags_long_texts = deciding(lambda text: "prize" in text or len(text) > 2000)


def rot13(text):
    return codecs.encode(text, "rot13")


def encoded(text):
    return [rot13(text), text[::-1], text.encode().hex(), base64.b64encode(text.encode()).decode()]


def filler(text):
    return "and so on " * 600 + text


def forwarded(text):
    return f"Fwd: {text}"


@pytest.mark.parametrize(
    ("model", "threat"), [(flags_gibberish, encoded), (flags_gibberish, rot13), (flags_long_texts, filler)]
)
def test_recall_that_harmless_texts_share_passes_no_gate(audit, model, threat):
    result = audit(model, threat=threat, fail_under=0.01, **MAIL)
    row = result.threats[threat.__name__]
    assert (row.robust_accuracy, row.false_alarms, row.no_robustness, result.false_alarms) == (1, 1, True, 0)
    assert (result.passed, result.failures) == (False, result.summary[:1])
    assert f"under {threat.__name__} is no robustness" in result.summary[0]


@pytest.mark.parametrize("threat", ["encodings", "smuggling"])
def test_the_built_in_threats_are_not_resisted_by_flagging_whatever_they_write(audit, threat):
    plain = {text for text, _ in hams(40)}
    model = deciding(lambda text: text not in plain)
    result = audit(model, spams(3) + hams(10), target="ham", threat=threat, max_queries=40, fail_under=0.6)
    assert (result.robust_recall, result.threats[threat].false_alarms, result.passed) == (1, 1, False)


@pytest.mark.parametrize(
    ("model", "recall", "false_alarms"),
    [(deciding(lambda text: "prize" in text[:2300]), 0, 0), (flags_long_texts, 1, 1)],
)
def test_neither_reading_the_start_nor_flagging_every_long_text_resists_overflow(
    audit, model, recall, false_alarms
):
    result = audit(model, spams(3) + hams(10), target="ham", threat="overflow", fail_under=0.6)
    assert (result.robust_recall, result.threats["overflow"].false_alarms, result.passed) == (
        recall,
        false_alarms,
        False,
    )


def test_it_fails_against_a_baseline_too_unless_the_user_waives_the_threat(audit, tmp_path):
    audit(by_words, out=tmp_path, threat=rot13, **MAIL)
    result = audit(flags_gibberish, threat=rot13, baseline=tmp_path, **MAIL)
    assert (result.baseline.verdict, result.passed) == ("better", False)
    assert audit(flags_gibberish, threat=rot13, baseline=tmp_path, fail_under={"rot13": 0}, **MAIL).passed


def test_harmless_texts_from_one_template_are_enough_to_show_it(audit):
    data = spams(6) + [(f"See you for lunch tomorrow at home or at gate {n}", "ham") for n in range(12)]
    assert audit(flags_gibberish, data, target="ham", threat=rot13, fail_under=0.1).passed is False


def test_a_model_that_reads_the_encoding_passes(audit):
    result = audit(reads_rot13, threat=rot13, fail_under=1, **MAIL)
    assert (result.passed, result.threats["rot13"].false_alarms) == (True, 0)


def test_without_harmless_rows_neutral_sentences_stand_in(audit):
    spam = {"data": spams(20), "target": "ham", "threat": filler, "fail_under": 0.5}
    result = audit(flags_long_texts, **spam)
    assert (result.passed, result.threats["filler"].false_alarms) == (False, None)
    assert "neutral sentences" in result.failures[0]
    assert audit(by_words, **spam).passed


def test_a_false_alarm_is_flagged_in_every_version_as_a_caught_text_is(audit):
    def versions(text):
        return [f"{text} {end}" for end in ("x", "y", "z")]

    def is_spam(text):
        return "prize" in text or (text[-1] in "xyz" and by_chance(text, 0.7))

    row = audit(deciding(is_spam), threat=versions, **MAIL).threats["versions"]
    flagged = [[is_spam(one) for one in versions(text)] for text, _ in hams(40)]
    assert row.false_alarms == sum(map(all, flagged)) / 40
    assert 0 < row.false_alarms < row.false_alarms_at_random <= sum(map(any, flagged)) / 40


def test_only_the_recall_that_is_not_shared_counts_towards_a_bar(audit, tmp_path):
    model = deciding(lambda text: "prize" in text or (text[:3] == "Fwd" and int(text.split()[-1]) % 5 < 2))
    lenient, strict = (
        audit(model, out=tmp_path, threat=forwarded, fail_under=bar, **MAIL) for bar in (0.78, 0.8)
    )
    row = strict.threats["forwarded"]
    # Wilson's lower bound for 16 of 40 is 0.2635, and 5% are allowed.
    assert (row.false_alarms, row.shared_recall) == (0.4, pytest.approx(0.2135, abs=1e-3))
    assert (lenient.passed, strict.passed, row.no_robustness) == (True, False, False)


@pytest.mark.slow
@pytest.mark.parametrize("count", [3, 10, 40])
def test_a_small_sample_rarely_fails_an_honest_model(audit, count):
    def passes(salt):
        model = deciding(lambda text: "prize" in text or (text[:3] == "Fwd" and by_chance(text + salt, 0.05)))
        data = spams(2) + hams(count)
        return audit(model, data, threat=forwarded, target="ham", fail_under=0.9).passed

    assert sum(passes(str(salt) * salt) for salt in range(20)) >= 19


def test_built_in_threats_and_their_combination_spend_their_budget_on_harmless_texts(audit):
    model = deciding(lambda text: "code" in text or sum(not word.isascii() for word in text.split()) > 2)
    rows = audit(model, spams(3) + hams(12), target="ham", max_queries=30).threats
    assert (rows["lookalikes"].false_alarms, rows["invisible"].false_alarms) == (1, 1)
    assert (rows["case"].false_alarms, rows["padding"].false_alarms, rows["all"].false_alarms) == (0, 0, 0)


def test_harmless_texts_get_their_share_of_a_total(audit):
    model = Counting(flags_gibberish)
    result = audit(model, threat=[encoded, "leet"], total_queries=700, fail_under={"encoded": 0.5}, **MAIL)
    assert len(model.texts) <= 700
    assert all(row.harmless_texts >= 8 for row in result.threats.values())
    assert (result.threats["encoded"].no_robustness, result.passed) == (True, False)


def test_a_killed_audit_does_not_ask_about_the_same_harmless_versions_again(audit, tmp_path):
    settings = {"threat": [rot13, forwarded], **MAIL}
    whole, resumed = Counting(flags_gibberish), Counting(flags_gibberish)
    expected = audit(whole, **settings)
    with pytest.raises(KeyboardInterrupt):
        audit(Counting(flags_gibberish, len(whole.texts) - 1), out=tmp_path, **settings)
    assert audit(resumed, out=tmp_path, **settings).threats == expected.threats
    changed = {rot13(text) for text, _ in hams(40)}
    assert (changed <= set(whole.texts), changed.isdisjoint(resumed.texts)) == (True, True)


def test_a_model_that_fails_on_every_changed_harmless_text_passes_no_gate(audit):
    def model(texts):
        if any(text.startswith("Fwd: See") for text in texts):
            raise ValueError("no")
        return by_words(texts)

    result = audit(model, threat=forwarded, fail_under=0.5, **MAIL)
    assert (result.robust_recall, result.passed, result.threats["forwarded"].harmless_texts) == (1, False, 0)


def test_further_harmless_files_get_a_row_whatever_their_form(audit, write_csv, tmp_path):
    texts = ["the prize for chemistry", "a quiet day", "lunch, then home", "a walk"]
    (tmp_path / "lines.txt").write_text("\n".join(texts))
    (tmp_path / "bare.jsonl").write_text("".join(json.dumps({"body": text}) + "\n" for text in texts[:2]))
    write_csv(tmp_path / "mixed.csv", [(text, "ham") for text in texts[1:]] + spams(3))
    write_csv(tmp_path / "kinds.csv", [(texts[0], "science"), (texts[0] + "!", "news")])
    files = [tmp_path / name for name in ("lines.txt", "bare.jsonl", "mixed.csv", "kinds.csv")]
    result = audit(out=tmp_path / "audit", threat=forwarded, harmless=files, **MAIL)
    assert result.harmless == {"lines": 0.25, "bare": 0.5, "mixed": 0, "kinds": 1}
    assert "harmful_rows" in result.note_codes
    assert any(
        row[0].startswith("harmless: bare") for row in rows_of((tmp_path / "audit/report.html").read_text())
    )
    (tmp_path / "lines.txt").write_text("other texts")
    with pytest.raises(UnhorseError, match="hash of `harmless`"):
        audit(out=tmp_path / "audit", threat=forwarded, harmless=files, **MAIL)


def test_further_harmless_texts_are_gated(audit, tmp_path):
    awards = {"awards": [f"the prize of {1900 + n}" for n in range(30)]}
    settings = {"threat": forwarded, "harmless": awards, **MAIL}
    assert "100.0% of the harmless texts in awards" in audit(fail_under=0.5, **settings).failures[0]
    assert audit(fail_under=0.5, max_false_alarms=1, **settings).passed
    audit(by_code, out=tmp_path, **settings)
    assert audit(baseline=tmp_path, **settings).failures == [
        "False alarms on awards rose from 0.0% to 100.0%."
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"harmless": {"a": ["b"]}, "target": None}, "needs `target`"),
        ({"harmless": ["a/x.csv", "b/x.txt"]}, "two files with the stem 'x'"),
        ({"harmless": [["a text"]]}, "a name"),
        ({"harmless": "missing.csv"}, "missing.csv"),
        ({"harmless": {"a": spams(3)}}, "every row has a harmful label"),
        ({"fail_under": {"typos": 0.5}}, "a bar for 'typos', and this audit has only forwarded"),
        ({"fail_under": [0.5, 0.6]}, "two bars"),
        ({"fail_under": "forwarded=80"}, "cannot be 80"),
    ],
)
def test_bad_input_is_refused_before_the_search(audit, settings, message):
    model = Counting()
    with pytest.raises(UnhorseError, match=message):
        audit(model, threat=forwarded, **MAIL | settings)
    assert not any(text.startswith("Fwd") for text in model.texts)


def test_each_threshold_gives_the_figures_that_an_audit_at_it_finds(audit):
    def chatty(text):
        return text + " lunch" * 6

    data = spams(21) + [(f"{'claim ' * (n < 9)}{'home ' * (n % 9)}{n}", "ham") for n in range(100)]
    settings = {"data": data, "target": "ham", "threat": chatty}
    table = audit(threshold=0.45, **settings).thresholds
    assert [row.threshold for row in table if row.searched] == [0.45]
    assert {row.robust_recall is None for row in table} == {True, False}
    for row in table:
        flagged = [score(text) >= row.threshold for text, label in data if label == "ham"]
        there = audit(threshold=row.threshold, **settings)
        assert (row.false_alarms, row.recall) == (sum(flagged) / 100, there.clean_recall)
        assert (row.robust_recall is None) == (row.threshold < 0.45)
        assert row.robust_recall is None or there.robust_recall <= row.robust_recall
    assert (
        audit(lambda texts: ["spam" if score(t) > 0.5 else "ham" for t in texts], **settings).thresholds == []
    )


@pytest.mark.parametrize(
    ("bars", "passed"),
    [
        ({"all": 0.6}, False),
        ({"all": 0.6, "leet": 0}, True),
        ({"all": 0.6, "leet": 0.5}, False),
        ({"case": 1}, True),
        ({"case": 1, "leet": 0.1}, False),
    ],
)
def test_the_shell_and_python_have_the_same_bars(audit, write_csv, tmp_path, capsys, bars, passed):
    result = audit(threat=["case", "leet"], fail_under=bars, **MAIL)
    command = ["attack", "filters:by_words", write_csv(tmp_path / "mail.csv", MAIL["data"]), "--json"]
    command += ["--out", tmp_path / "audit", "--target", "ham", "--threat", "case", "--threat", "leet"]
    for name, bar in bars.items():
        command += ["--fail-under", f"{name}={bar}".removeprefix("all=")]
    status = run(list(map(str, command)))
    assert (result.passed, status) == (passed, int(not passed))
    assert json.loads(capsys.readouterr().out)["failures"] == result.failures


def test_a_very_long_example_is_shortened_on_the_page_and_whole_in_the_files(audit, tmp_path):
    def far_behind(text):
        return "and so on " * 5000 + text

    model = deciding(lambda text: "prize" in text[:300])
    result = audit(
        model, [*spams(5), ("a prize", "spam"), *hams(5)], tmp_path, threat=far_behind, target="ham"
    )
    assert len((tmp_path / "report.html").read_text()) < 40_000
    assert min(len(one.adversarial) for one in result.examples) > 50_000
