import csv
import gzip
import io
import json

import duckdb
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unhorse import UnhorseError
from unhorse.data.reading import Reader
from unhorse.notes import code_of
from unhorse.text.texts import bare

ROWS = [
    ('"Fine", she said; a café\nof a film', "pos"),
    ("'tis dull, #1 bore\x85 isn't it'", "neg"),
    ("NA", "null"),
    ("back\\slash\tand tab", "01"),
]
PLAIN = [("a fine film", "pos"), ("dull and slow", "neg"), ("what a joy", "pos"), ("not for me", "neg")]
BODY = "".join(f"{text},{label}\n" for text, label in PLAIN)


def read(source, **options):
    examples = Reader(**options).labelled(source).examples
    return list(zip(examples.texts, examples.labels, strict=True))


def notes(source):
    """Return the notes by their codes."""
    return {code_of(note): note for note in Reader().labelled(source).notes}


def delimited(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([("text", "label"), *rows])
    return file.getvalue()


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", delimited(ROWS)),
        ("a.CSV", "\ufeff" + delimited(ROWS, delimiter=";", quoting=csv.QUOTE_ALL)),
        ("a.json", json.dumps([{"text": t, "label": x} for t, x in ROWS], indent=2)),
        ("a.csv.GZ", gzip.compress(delimited(ROWS).encode(), mtime=0)),
        ("a.tsv", delimited(ROWS, delimiter="\t", lineterminator="\n")),
        ("a.jsonl", "\n".join(json.dumps({"text": t, "label": x}, ensure_ascii=False) for t, x in ROWS)),
    ],
)
def test_text_formats_keep_every_character(file, name, content):
    assert read(file(content, name)) == ROWS


def test_parquet_with_pattern_signs_in_its_name(tmp_path):
    for name, rows in (("a[1].parquet", ROWS), ("a1.parquet", PLAIN)):
        duckdb.from_df(pd.DataFrame(rows, columns=["text", "label"], dtype=object)).write_parquet(
            str(tmp_path / name)
        )
    assert read(tmp_path / "a[1].parquet") == ROWS


def test_imdbs_own_layout(tmp_path):
    for index, (text, label) in enumerate([*PLAIN, ("no label", "unsup")]):
        for part in ("train", "test"):
            (tmp_path / part / label).mkdir(parents=True, exist_ok=True)
            (tmp_path / part / label / f"{index}_7.txt").write_text(text + "!" * (part == "test"))
    (tmp_path / "train" / "urls_pos.txt").write_text("not a review")
    (tmp_path / "train" / "pos" / ".DS_Store").write_bytes(b"\xff")
    assert sorted(read(tmp_path)) == sorted(read(tmp_path / "train")) == sorted(PLAIN)
    assert "unsup" in notes(tmp_path)["folder_skipped"]


COLUMNS = {"text": [text for text, _ in ROWS], "label": [label for _, label in ROWS]}


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        COLUMNS,
        tuple(COLUMNS.values()),
        tuple(zip(*ROWS, strict=True)),
        [{"text": text, "label": label} for text, label in ROWS],
        pd.DataFrame(COLUMNS, index=[9, 3, 5, 1]),
        pl.DataFrame(COLUMNS),
    ],
)
def test_data_in_memory(data):
    assert read(data) == ROWS


@pytest.mark.parametrize("dtype", ["float64", "float32", "Int64"])
def test_a_missing_label_in_a_frame_leaves_whole_numbers_whole(dtype):
    frame = pd.DataFrame({"text": ["a", "b", "c"], "label": pd.array([1, None, 5], dtype=dtype)})
    assert read(frame) == read((frame.text, frame.label)) == [("a", "1"), ("c", "5")]


def test_tensors_and_numbered_frames():
    assert read((["a", "b"], torch.tensor([3, 4]))) == [("a", "3"), ("b", "4")]
    assert read(pd.DataFrame(ROWS), text_column=0, label_column=1) == ROWS


def test_json_labels_stay_as_written(file):
    lines = "".join(f'{{"text": "x", "label": {label}}}\n' for label in ("1.1", "1.10", "true"))
    assert [label for _, label in read(file(lines, "a.jsonl"))] == ["1.1", "1.10", "true"]


def test_a_row_of_known_words_is_no_header(file):
    rows = [("a fine day", "other"), ("Comment", "question")]
    assert (
        read(file("utterance,intent\n" + "".join(f"{t},{x}\n" for t, x in rows)), text_column="utterance")
        == rows
    )
    assert len(read(file("is it so,question\nit is,other\nwhy not,question\nit was,other\n"))) == 4


@pytest.mark.parametrize(
    "content",
    [
        " Review , Sentiment \n" + BODY.replace(",", ", "),
        "My export\n\ntext,label\n" + BODY,
        "sep=;\ntext;label\n" + BODY.replace(",", ";"),
        "text,label,,\n,,,\n" + BODY.replace("\n", ",,\n") + "\n\n",
        ",text,label\n" + "".join(f"{i},{line}" for i, line in enumerate(BODY.splitlines(True))),
        ("text,label\n" + BODY).replace("\n", "\r"),
        "v1,v2\n" + "".join(f"{label},{text}\n" for text, label in PLAIN),
        BODY,
        "Reviews of May,\n,\nKommentar,Bewertung\n" + BODY,
        "My reviews\n\nReview Text,Stars\n" + BODY,
        "Export of reviews, May 2024\ntext,stars\n" + BODY,
        "text,pos\n" + BODY,
    ],
)
def test_files_as_people_save_them(file, content):
    assert read(file(content)) == PLAIN


def test_quotes_in_a_tab_separated_file_merge_no_rows(file):
    rows = [('"it opens', "a"), ("goes on", "b"), ('and closes"', "a")]
    assert read(file("text\tlabel\n" + "".join(f"{t}\t{x}\n" for t, x in rows), "a.tsv")) == rows


@given(
    st.lists(st.text("ab ,;\"'\n\\#|é", max_size=12).map(lambda s: "x" + s), min_size=1, max_size=6),
    st.sampled_from(",;\t"),
)
def test_any_text_survives_a_csv_writer(tmp_path_factory, texts, delimiter):
    rows, path = [(text, "yes") for text in texts], tmp_path_factory.mktemp("csv") / "a.csv"
    path.write_bytes(delimited(rows, delimiter=delimiter).encode())
    assert read(path) == rows


def test_an_accent_typed_two_ways_is_one_class():
    assert read([("x", "caf\u00e9"), ("y", " cafe\u0301")]) == [("x", "café"), ("y", "café")]


def test_empty_rows_are_counted_and_located(file):
    reading = Reader().labelled(file('text,label\n"two\nlines",a\n  ,b\n<br />,b\nno label,\nfine,b\n'))
    assert (reading.examples.labels, reading.skipped) == (["a", "b"], 3)
    assert list(map(code_of, reading.notes)) == ["empty_texts", "empty_labels"]
    assert "2 rows (line 4, line 5)" in reading.notes[0]
    assert "1 row (line 6)" in reading.notes[1]


def test_columns_are_asked_for_when_not_obvious(file):
    path = file("title,story,stars,shop\n" + "".join(f"on {t},{t},{x},{x[0]}\n" for t, x in PLAIN))
    with pytest.raises(UnhorseError, match=r"'title', 'story'.*`text_column`"):
        read(path)
    with pytest.raises(UnhorseError, match="`label_column`"):
        read(path, text_column="story")
    assert read(path, text_column="Story", label_column="stars") == PLAIN


def test_another_encoding_is_asked_for_and_then_works(file):
    path = file("text,label\nit’s a café,a\n".encode("cp1252"))
    with pytest.raises(UnhorseError, match="as in `encoding='cp1252'` for") as refusal:
        read(path)
    assert "as in --encoding cp1252 for" in refusal.value.with_flags()
    assert read(path, encoding="cp1252") == [("it’s a café", "a")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv", "text\nonly text\n", "`label_column`"),
        ("a.csv", "text,label\nfine,a\nwell, no,b\n", "line 3 has 3 fields"),
        ("a.csv", 'text,label\nfine,a\n"open,b\nfine,a\n', "line 3 has a stray or unclosed quote"),
        ("a.csv", "text,label\n,a\n ,b\n", "every text in column 'text' is empty"),
        ("a.csv", "text,label\nx,\ny,\n", "every label"),
        ("a.csv", "text,label\nx,Pos\ny,pos\n", "'Pos' and 'pos'"),
        ("a.csv", "text,label\nx,pos\ny,pos.\n", "'pos' and 'pos.'"),
        ("a.csv", "text,label\nx,pos\ny,pos\u200b\n", "spell them alike"),
        ("a.json", pd.DataFrame(COLUMNS).to_json(), 'orient="records"'),
        ("a.csv", gzip.compress(BODY.encode(), mtime=0), "needs its own ending"),
        ("a.csv", "text,label\nx,1\ny,1.0\n", "'1' and '1.0'"),
        ("a.csv", "text,label\nx,a\n".encode("utf-16-le"), "`encoding='utf-16'`"),
        ("a.jsonl", '{"text": "x", "label": 1}\n{"text"', "line 2 is not JSON"),
        ("a.parquet", "text,label", "cannot be read as Parquet"),
        ("a.xlsx", "PK", "cannot be read as a workbook"),
        ("a.zip", "PK", "Unpack it"),
        ("a.csv.gz", gzip.compress(BODY.encode(), mtime=0)[:-9], "not a whole gzip file"),
        ("a.json", '[\n{"text": "x"},\n]', "line [23] is not JSON"),
        ("a.json", "[[1, 2]]", "item 1 is not a JSON object"),
    ],
)
def test_bad_files_name_their_fault(file, name, content, message):
    with pytest.raises(UnhorseError, match=message):
        read(file(content, name))


def test_duplicates_ignore_case_spacing_and_markup_only():
    assert bare("A  fine<br />Film") == bare("a fine film") != bare("a fine film!")


def test_the_raw_sms_collection_reads_whole(shared_data):
    examples = Reader().labelled(shared_data / "sms_spam/raw/SMSSpamCollection").examples
    assert examples.class_counts() == {"ham": 4827, "spam": 747}


@pytest.mark.parametrize("above", ["Reviews of May,\n,\n", "Reviews of May\n", "sep=,\n"])
def test_a_title_above_a_header_with_one_known_name_is_passed_over(file, above):
    path = file(above + "id,text\n" + "".join(f"{row},{text}\n" for row, (text, _) in enumerate(PLAIN)))
    texts, said = Reader().unlabelled(path)
    assert texts == [text for text, _ in PLAIN]
    assert code_of(said[0]) == "title_skipped"


def test_a_known_name_inside_a_text_makes_no_header(file):
    texts = ["fine", "one more; review", "dull; slow", "long; loud"]
    assert Reader().unlabelled(file("\n".join(["text", *texts])))[0] == texts


def test_an_empty_text_file_is_not_asked_for_a_header(tmp_path):
    (tmp_path / "more.txt").write_text("\n")
    with pytest.raises(UnhorseError, match="a text on each line"):
        Reader().unlabelled(tmp_path / "more.txt")


@pytest.mark.parametrize("header", ["text,label", '\ufeff"Kommentar","Bewertung"'])
def test_joined_exports_bring_no_class_of_their_header(file, header):
    path = file(f"{header}\n{BODY}{header}\nso so,neg\n")
    assert read(path) == [*PLAIN, ("so so", "neg")]
    assert "1 row (line 6)" in notes(path)["header_repeated"]


@pytest.mark.parametrize(
    ("content", "merged"),
    [
        ('text,label\n"Best ever,pos\nso so,neg\na 12",pos\n', True),
        ('label,text\npos,"Best ever\nneg,a 12"\n', True),
        ('text\tlabel\n"Best ever\tpos\na 12"\tneg\nshort\n', True),
        ('text,label\n"Dear all, hello\nand goodbye",pos\n', False),
        ('text,label\n"one\ntwo",pos\n', False),
    ],
)
def test_rows_that_stray_quotes_may_have_merged_are_located(file, content, merged):
    assert ("1 row (line 2)" in notes(file(content)).get("rows_merged", "")) == merged


def test_without_a_header_commas_in_the_texts_do_not_hide_the_delimiter(file):
    for ends in ([", really"] * 4, [",really", "", "", ""]):
        rows = [(text + end, label) for (text, label), end in zip(PLAIN, ends, strict=True)]
        assert read(file("".join(f"{text};{label}\n" for text, label in rows))) == rows


def test_a_fasttext_label_in_a_cell_takes_no_word_of_the_text(file):
    rows = [(text, f"__label__{label}") for text, label in PLAIN]
    assert read(file("".join(f"{label},{text}\n" for text, label in rows))) == rows
