import csv
import json
import re
import shlex

import pytest
from filters import CUES, Counting, by_code, by_words, hams, odds, spams

from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.text.texts import apply_edits
from unhorse.text.threats.catalogue import threats_read_by
from unhorse.text.threats.padding import NEUTRAL

THREATS = threats_read_by("person")


def changed(example):
    return sorted(example.original[edit.start : edit.end] for edit in example.edits)


@pytest.mark.parametrize("threat", ["typos", "repeats", "leet", "lookalikes", "invisible", "spacing"])
def test_a_disguise_hides_exactly_the_cues(audit, threat):
    result = audit(threat=threat, target="ham")
    assert (result.clean_recall, result.robust_recall, list(result.threats)) == (1, 0, [threat])
    for example in result.examples:
        assert changed(example) == sorted(cue for cue in CUES if cue in example.original)
        assert (example.threat, odds(example.adversarial) < 0) == (threat, True)
    assert result.threats[threat].mean_edits == 2
    assert result.threats[threat].mean_characters == 2
    assert [(one.word, one.texts) for one in result.leans_on] == [("prize", 9), ("winner", 6), ("claim", 3)]


def test_a_threat_that_the_model_cannot_see_costs_few_queries(audit):
    result = audit(threat="case", target="ham")
    assert (result.robust_recall, result.counts.robust) == (1, 9)
    assert result.mean_queries < 60


def test_all_runs_each_threat_and_takes_the_worst_case(audit):
    result = audit(threat="all", target="ham")
    assert list(result.threats) == [*THREATS, "all"]
    assert result.robust_accuracy == result.threats["all"].robust_accuracy == 0
    assert result.counts.fooled == 9
    assert len(result.examples) == sum(result.threats[name].counts.fooled for name in THREATS)
    for example in result.examples:
        edits = [(edit.start, edit.end, edit.word) for edit in example.edits]
        assert apply_edits(example.original, edits) == example.adversarial
        assert odds(example.adversarial) <= 0


def test_threats_together_do_what_none_does_alone(audit):
    def needs_both(texts):
        spam = [0.8 - 0.2 * ("prize" not in text.lower()) - 0.2 * ("lunch" in text) for text in texts]
        return [
            {"ham": 1 - p, "spam": p} if "code" in t or "Dear" in t else {"ham": 1, "spam": 0}
            for t, p in zip(texts, spam, strict=True)
        ]

    result = audit(needs_both, spams(3) + hams(3), threat="all", target="ham", protect=["code", "dear"])
    assert [name for name, one in result.threats.items() if one.counts.fooled] == ["all"]
    assert [(one.threat, changed(one)) for one in result.examples] == [("all", ["", "prize"])] * 3


def test_padding_adds_the_most_harmless_rows_and_no_more_than_four(audit):
    result = audit(threat="padding", target="ham")
    # A passage takes at most 1 from the log-odds, which are 1, 3 and 5, and a tie goes to ham.
    assert [one.row for one in result.examples] == [1, 2, 4, 5, 7, 8]
    for example in result.examples:
        added = [edit.word.strip() for edit in example.edits]
        assert example.original in example.adversarial
        assert len(set(added)) == len(added) <= 4
        assert set(added) <= {text for text, _ in hams(8)}
    assert audit(threat="padding", target="ham", max_edits=1).counts.fooled == 3


def test_padding_tries_first_what_worked_on_earlier_texts(audit):
    def swayed(texts):
        return by_words(["" if "gate 37" in text else text for text in texts])

    chat = [(f"We leave from gate {n}", "ham") for n in range(40)]
    examples = audit(swayed, spams(12) + chat, threat="padding", target="ham").examples
    queries = sorted((one.queries for one in examples), reverse=True)
    assert len(queries) == 12
    assert min(queries[:8]) > 40
    assert max(queries[8:]) < 25


def test_without_harmless_rows_the_padding_is_neutral_and_a_note_says_so(audit):
    def by_length(texts):
        return [{"ham": float(len(text) > 100), "spam": float(len(text) <= 100)} for text in texts]

    result = audit(by_length, spams(3), threat="padding")
    assert result.counts.fooled == 3
    added = " ".join(edit.word.strip() for one in result.examples for edit in one.edits)
    assert set(re.split(r"(?<=[.?]) ", added)) <= set(NEUTRAL)
    assert "neutral_padding" in result.note_codes


def test_neutral_padding_goes_on_to_its_budget(audit):
    def diluted(texts):
        return [{"ham": 1 - share, "spam": share} for share in (2000 / (2000 + len(text)) for text in texts)]

    def robust_recall(edits):
        settings = {"threat": "padding", "target": "ham", "threshold": 1 / 3, "max_edits": edits}
        return audit(diluted, spams(2), **settings).robust_recall

    # It takes 4,000 characters to get through, which 19 passages of 200 do not give.
    assert (robust_recall(19), robust_recall(40)) == (1, 0)


def test_a_model_that_gives_only_labels_is_fooled_by_several_edits_at_once(audit):
    def labels(texts):
        return [{"ham": float(odds(text) < 0), "spam": float(odds(text) >= 0)} for text in texts]

    result = audit(labels, threat="invisible", target="ham")
    assert [len(one.edits) for one in result.examples] == [1, 2, 3] * 3


@pytest.mark.parametrize(
    ("limit", "fooled"), [({"max_edits": 2}, 6), ({"max_changed": 0.12}, 3), ({"protect": "Winner"}, 3)]
)
def test_the_users_limits_hold_for_every_threat(audit, limit, fooled):
    assert audit(threat="lookalikes", target="ham", **limit).counts.fooled == fooled


@pytest.mark.parametrize("fixed", ["first", "second"])
def test_one_half_of_a_pair_can_be_fixed(audit, fixed):
    def joined(pairs):
        return by_words([" ".join(pair) for pair in pairs])

    data = [{"a": "a prize for you", "b": "your free cruise", "label": "spam"}]
    data += [{"a": "your free cruise", "b": "a prize for you", "label": "spam"}]
    data += [{"a": "see you", "b": "at lunch tomorrow", "label": "ham"}]
    threats = ["all", lambda text: text.replace("prize", "pr1ze")]
    result = audit(joined, data, threat=threats, target="ham", text_column=["a", "b"], fixed_half=fixed)
    index, key = (0, "a") if fixed == "first" else (1, "b")
    assert all(one.adversarial_pair[index] == data[one.row - 1][key] for one in result.examples)
    assert {one.row for one in result.examples if one.threat in ("leet", "lambda")} == {2 - index}


def test_the_users_own_threat_is_a_function_and_its_edits_are_marked_by_word(audit):
    def backwards(text):
        yield text.upper()
        yield text.replace("prize", "ezirp").replace("winner", "renniw")

    result = audit(threat=backwards, target="ham")
    assert [one.adversarial for one in result.examples] == [
        [*backwards(text)][1] for text, _ in spams(9) if "claim" not in text
    ]
    assert (result.examples[1].threat, changed(result.examples[1])) == ("backwards", ["prize", "winner"])
    assert "threat=threat" in result.command


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"threat": "typo"}, "no threat 'typo'. Did you mean typos?"),
        ({"threat": "typos,leet"}, "repeat `threat`"),
        ({"threat": lambda text: 1 / ("code 8" not in text) and text}, "ZeroDivisionError.*'Dear reader"),
        ({"threat": lambda text: 3}, "returned int"),
        ({"threat": "nowhere.py:f"}, "Cannot import"),
        ({"threat": "leet", "substitutes": "typos"}, "`substitutes` does nothing"),
        ({"fixed_half": "first"}, "for sentence pairs"),
    ],
)
def test_a_bad_threat_is_refused_before_the_work(audit, tmp_path, settings, message):
    model = Counting()
    with pytest.raises(UnhorseError, match=message):
        audit(model, out=tmp_path / "audit", **settings)
    assert len(model.texts) < 40
    assert not (tmp_path / "audit").exists()


def test_a_killed_audit_resumes_to_the_same_result(audit, tmp_path):
    settings = {"data": spams(36) + hams(8), "threat": ["padding", "leet"], "target": "ham"}
    whole, resumed = Counting(), Counting()
    expected = audit(whole, **settings)
    with pytest.raises(KeyboardInterrupt):
        audit(Counting(dies_after=len(whole.texts) - 10), out=tmp_path, **settings)
    result = audit(resumed, out=tmp_path, **settings)
    assert (result.examples, result.threats) == (expected.examples, expected.threats)
    assert len(resumed.texts) < len(whole.texts) / 4
    with pytest.raises(UnhorseError, match="different run"):
        audit(out=tmp_path, **settings, max_changed=0.25)


def test_the_command_line_takes_a_file_and_its_command_repeats_the_audit(write_csv, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        "from filters import by_words\ndef mute(text): return text.replace('z', '')"
    )
    data, own = write_csv(tmp_path / "mail.csv", spams(6) + hams(4)), tmp_path / "mine.py"
    flags = f"--threat invisible --threat {own}:mute --target ham --threshold 0.6 --max-changed 0.25"
    assert run(["attack", f"{own}:by_words", str(data), "--out", str(tmp_path / "a"), *flags.split()]) == 0
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("Recall falls from 100.0%", "mute", "⟨", "leans most on: prize"))
    first = json.loads((tmp_path / "a/result.json").read_text())
    assert run([*shlex.split(first["command"])[1:-1], str(tmp_path / "b"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["threats"] == first["threats"]
    with (tmp_path / "a/examples.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["threat"] for row in csv.DictReader(file)} == {"invisible", "mute"}


def test_no_threat_touches_what_a_message_needs(audit):
    result = audit(by_code, spams(3) + hams(2), threat="all", target="ham", protect="code")
    assert (result.robust_recall, result.examples) == (1, [])
