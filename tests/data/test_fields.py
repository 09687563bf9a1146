"""Joined and nested columns, skipped labels and cut scores."""

import json
import re
import shlex

import duckdb
import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.data.reading import Reader
from unhorse.notes import code_of

MAIL = "subject,body,label\nHello,See you at six,ham\n,Win a prize now,spam\nCall me,,ham\n"
JOINED = [("Hello\n\nSee you at six", "ham"), ("Win a prize now", "spam"), ("Call me", "ham")]
CHATS = [("Win a prize now", "spam"), ("See you at six", "ham"), ("Lunch at one then", "ham")]
MARKS = "text,toxic,insult\nSee the talk page,-1,-1\nThanks for the fix,0,0\nYou utter clown,1,1\n"
SCORES = "text,toxicity\nThanks for the fix,0.0\nYou utter clown,0.83\nI see your point,0.17\n"


@pytest.fixture
def write(tmp_path):
    def written(content, name="data.csv"):
        (tmp_path / name).write_text(
            content if isinstance(content, str) else "\n".join(map(json.dumps, content))
        )
        return tmp_path / name

    return written


def rows_of(source, **flags):
    examples = Reader(**flags).labelled(source).examples
    return list(zip(examples.texts, examples.labels, strict=True))


def notes_of(source, **flags):
    return {code_of(note): note for note in Reader(**flags).labelled(source).notes}


def advice(source, **flags):
    """Return the flags with values that the refusal of the data advises."""
    with pytest.raises(UnhorseError) as raised:
        rows_of(source, **flags)
    return {
        flag.replace("-", "_"): value
        for flag, value in re.findall(r"`--([a-z-]+) ([^`]+)`", raised.value.template)
    }


def chat(text, label, *before):
    turns = [*before, ("user", text), ("assistant", label)]
    return {"messages": [{"role": role, "content": content} for role, content in turns]}


def test_columns_are_joined_as_the_notes_advise(write):
    path = write(MAIL)
    assert "--text-column subject+body" in notes_of(path)["text_left_out"]
    assert "--text-column subject+body" in notes_of(path, text_column=["subject", "body"])["empty_texts"]
    assert (rows_of(path, text_column="Subject + body"), notes_of(path, text_column="subject+body")) == (
        JOINED,
        {},
    )
    assert [texts for _, texts in Reader().parts(path, [], ["subject+body"])] == [
        [text for text, _ in JOINED]
    ]
    assert rows_of(write(MAIL.partition("\n")[2]), text_column="1+2", label_column="3") == JOINED
    spilling = write("label,subject,body,\nham,Hi,See you,at six\nspam,Hey,Win now,\n")
    assert "unnamed_columns" in notes_of(spilling, text_column="subject+body")
    with pytest.raises(UnhorseError, match=r"no column 'subject\+bdoy'"):
        rows_of(write(MAIL), text_column="subject+bdoy")


def test_a_real_column_outranks_a_join_and_a_field():
    row = {"a": "x", "b": {"c": "y"}, "a+a": "own text", "b.c": "own"}
    assert rows_of([row], text_column="a+a", label_column="b.c") == [("own text", "own")]


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("flags", [{}, {"records": "messages"}])
def test_a_chat_is_refused_with_advice_that_reads_it(write, flags, count):
    path = write([chat(*row) for row in CHATS[:count]], "chats.jsonl")
    advised = advice(path, **flags)
    assert advised == {"text_column": "messages.0.content", "label_column": "messages.1.content"}
    assert rows_of(path, **advised) == CHATS[:count]


def test_turns_that_shift_are_refused_and_found_by_role():
    rows = [chat(*CHATS[0]), chat(*CHATS[1], ("system", "Sort mail"))]
    with pytest.raises(UnhorseError, match=r"row 2: .* as in messages\.user\.content"):
        rows_of(rows, text_column="messages.0.content", label_column="messages.-1.content")
    assert rows_of(rows, text_column="messages.user.content", label_column="messages.-1.content") == CHATS[:2]


def test_nested_fields_in_json_and_parquet(write, tmp_path):
    rows = [
        {"post": {"title": "Hi", "parts": [text]}, "meta": {"is.spam": label == "spam"}}
        for text, label in CHATS
    ]
    path, parquet = (
        write([*rows, {"post": None, "meta": {"is.spam": True}}], "posts.jsonl"),
        tmp_path / "a.parquet",
    )
    duckdb.read_json(str(path)).write_parquet(str(parquet))
    flags = {"text_column": "post.title+post.parts.0", "label_column": "meta.is.spam"}
    expected = [(f"Hi\n\n{text}", str(label == "spam").lower()) for text, label in CHATS]
    assert rows_of(path, **flags) == rows_of(parquet, **flags) == expected
    with pytest.raises(UnhorseError, match=r"Nested fields .* 'post.parts.0'"):
        rows_of(path)
    with pytest.raises(UnhorseError, match=r"no row has the field 'post.titel'. .* 'post.title'"):
        rows_of(path, **flags | {"text_column": "post.titel+post.parts.0"})


@pytest.mark.parametrize("flags", [{"task": "multi-label"}, {"label_column": ["toxic", "insult"]}])
@pytest.mark.parametrize("minus", ["-1", "-1.0", "−1", "-1.00E+00"])
def test_unlabelled_rows_are_named_and_skipped(write, flags, minus):
    path = write(MARKS.replace("-1", minus))
    assert advice(path, **flags) == {"skip_label": "-1"}
    reading = Reader(**flags, skip_label=-1).labelled(path)
    assert [label.names for label in reading.examples.labels] == [(), ("insult", "toxic")]
    assert (reading.rows, reading.skipped) == ([2, 3], 1)
    assert "line 2" in notes_of(path, **flags, skip_label=-1)["labels_skipped"]


def test_scores_are_cut(write):
    path = write(SCORES)
    assert advice(path)["label_threshold"] == "0.5"
    assert "--label-threshold" in notes_of(path, label_column="toxicity")["numbers_as_classes"]
    for threshold, labels in ((0.5, "010"), (0.17, "011"), (0, "111")):
        assert [label for _, label in rows_of(path, label_threshold=threshold)] == list(labels)
    assert rows_of(write(SCORES + "Total,1.0\n", "sum.csv"), label_threshold=0) == rows_of(
        path, label_threshold=0
    )
    several = write("id;text;rude;odd\n1;a b;0,9;0,6\n2;c d;0,1;0,7\n3;e f;-1;-1\n4;g h;;\n")
    flags = {"task": "multi-label", "label_threshold": 0.5, "skip_label": "-1"}
    assert rows_of(several, **flags) == [("a b", "odd, rude"), ("c d", "odd")]
    with pytest.raises(UnhorseError, match=r"line 3: .* 'high'. `label_threshold` needs a plain number"):
        rows_of(write(SCORES.replace("0.83", "high")), label_threshold=0.5)


@pytest.mark.parametrize("flags", [{}, {"label_column": "toxicity"}, {"task": "regression"}])
def test_harden_names_the_flag_for_scores(write, flags, tmp_path):
    with pytest.raises(UnhorseError, match="label_threshold"):
        unhorse.harden(write(SCORES), tmp_path / "out", progress=False, **flags)


def test_a_run_repeats_its_flags_and_refuses_others(write, tmp_path):
    lines = (f"Offer {n},a prize {n},{-1 if n < 3 else n / 20}\n" for n in range(20))
    path, out = write("subject,body,score\n" + "".join(lines)), tmp_path / "audit"
    flags = {"text_column": "subject+body", "skip_label": -1, "threat": "case", "progress": False}
    result = unhorse.attack(
        "filters:by_words", path, out, label_threshold=0.5, **flags, label_map={0: "ham", 1: "spam"}
    )
    assert result.clean_accuracy == 10 / 17
    assert run(shlex.split(result.command)[1:]) == 0
    with pytest.raises(UnhorseError, match="different run"):
        unhorse.attack(
            "filters:by_words", path, out, label_threshold=0.7, **flags, label_map={0: "ham", 1: "spam"}
        )


@pytest.mark.parametrize("name", ["rows.yaml", "rows.yml", "rows.txt", "rows"])
@pytest.mark.parametrize("start", ["", "# Rows\n---\nrows:\n"])
def test_yaml_is_refused_by_name(write, name, start):
    with pytest.raises(UnhorseError, match=r"YAML is not read\. .* CSV, TSV, JSON"):
        rows_of(write(start + "- text: a fine film\n  label: pos\n- text: dull\n  label: neg\n", name))


def predictions(rows=40):
    return "".join(f"{n},{n % 2},{int(n % 3 == 0)},{n % 2 if n % 7 else 0}\n" for n in range(rows))


@pytest.mark.parametrize(
    "last", ["Total,20,14,17\n", "TOTAL:,,,\n", "Sum,20,14,17\n,,,\nAverage,0.5,0.35,0.4\n"]
)
def test_a_total_row_is_named_and_left_out(write, last):
    plain, totalled = (
        unhorse.verdict(write("id,label,old,new\n" + predictions() + end)) for end in ("", last)
    )
    assert totalled.model_dump(exclude={"notes", "note_codes"}) == plain.model_dump(
        exclude={"notes", "note_codes"}
    )
    assert any(code_of(note) == "summary_row" and "line 42" in note for note in totalled.notes)


@pytest.mark.parametrize(
    "rows",
    [
        "label,old,new\n" + "good,good,average\naverage,good,average\n" * 9,
        "text,label,old,new\n" + predictions() + "total,1,0,1\n",
    ],
    ids=["class", "text"],
)
def test_a_class_or_a_text_is_no_total(write, rows):
    assert "summary_row" not in map(code_of, unhorse.verdict(write(rows)).notes)


def test_a_verdict_skips_and_cuts_true_labels_that_lie_apart(write):
    truth = "".join(f"{n},{-1 if n >= 40 else 0.2 + n % 2 / 2}\n" for n in reversed(range(50)))
    runs = re.sub(r"(?m)^(\d+),\d", r"\1", predictions(50))
    files = [write("id,label\n" + truth, "truth.csv"), write("id,old,new\n" + runs, "runs.csv")]
    found = unhorse.verdict(files, skip_label=-1, label_threshold=0.5)
    expected = unhorse.verdict(write("id,label,old,new\n" + predictions()))
    assert found.summary == expected.summary
