import io
import json
import subprocess
import sys

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unhorse import UnhorseError
from unhorse.data import limits, reading
from unhorse.data.corpora import lines_of
from unhorse.data.reading import Reader
from unhorse.notes import code_of
from unhorse.text.texts import is_empty

ROWS = [("a fine film", "1"), ("dull,\nand slow", "0"), ("what a joy", "1"), ("NA", "0")]


def read(source):
    examples = Reader().labelled(source).examples
    return list(zip(examples.texts, examples.labels, strict=True))


def notes(source):
    """Return the notes by their codes."""
    return {code_of(note): note for note in Reader().labelled(source).notes}


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


CELLS = [(text, float(label)) for text, label in ROWS]


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": [("text", "label"), *CELLS]},
        {
            "data": [
                ("Reviews of May",),
                (),
                (None, " Review", "LABEL"),
                *((None, *row) for row in CELLS),
                (),
                (),
            ]
        },
        {"data": CELLS},
        {"data": [("Export", "May 2024"), ("text", "stars"), *CELLS]},
        {"about": [("Exported on", "Monday")], "data": [("text", "label"), *CELLS]},
    ],
)
def test_workbooks_as_people_save_them(tmp_path, sheets):
    assert read(workbook(tmp_path / "a.XLSX", **sheets)) == ROWS


def test_a_workbook_shows_cells_as_a_spreadsheet_does_and_asks_which_sheet(tmp_path):
    rows = [("text", "label"), (2024, True), (0.1 + 0.2, False), (1234567890123457, True)]
    assert read(workbook(tmp_path / "a.xlsx", data=rows)) == [
        ("2024", "TRUE"),
        ("0.3", "FALSE"),
        ("1234567890123457", "TRUE"),
    ]
    with pytest.raises(UnhorseError, match="sheets 'train', 'test'"):
        read(workbook(tmp_path / "b.xlsx", train=rows, test=rows))


def test_fasttext_labels_stand_anywhere_and_never_reach_a_text(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(
        b"\xef\xbb\xbf__label__a , one, two\r\n\r\nthree __label__b\r\n__label__a\tfour\r\nfive"
    )
    assert read(path) == [("one, two", "a"), ("three", "b"), ("four", "a")]
    assert "1 row (line 5)" in notes(path)["empty_labels"]
    assert (
        Reader().unlabelled(path)[0]
        == list(lines_of(path, Reader(), []))
        == ["one, two", "three", "four", "five"]
    )


@pytest.mark.parametrize(
    "content",
    [
        "text;label\nfine;a\n",
        '[{"text": "fine", "label": "a"}]',
        '{"text": "fine", "label": "a"}',
        "__label__a fine",
    ],
)
def test_standard_input_is_known_by_its_content(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.encode())))
    assert read("-") == [("fine", "a")]


@given(st.lists(st.text().filter(lambda text: not is_empty(text)), min_size=1, max_size=5), st.booleans())
def test_any_text_survives_json(tmp_path_factory, texts, as_array):
    records, path = (
        [json.dumps({"text": text, "label": "a"}) for text in texts],
        tmp_path_factory.mktemp("json") / "a.json",
    )
    path.write_text(f"[{','.join(records)}]" if as_array else "\n".join(records))
    assert read(path) == [(text, "a") for text in texts]


def test_a_text_that_runs_on_into_unnamed_columns_is_joined(tmp_path):
    (path := tmp_path / "a.csv").write_text(
        "label,text,,\n" + "".join(f"a,text {n},,\n" for n in range(20)) + "b,well,no,\n"
    )
    assert read(path)[-1] == ("well,no", "b")
    assert "1 row (line 22)" in notes(path)["text_joined"]


def test_kaggles_sms_file_reads_whole(shared_data):
    path = shared_data / "sms_spam/raw/spam.csv"
    with pytest.raises(UnhorseError, match="`encoding="):
        read(path)
    found = Reader(encoding="latin-1").labelled(path)
    assert found.examples.class_counts() == {"ham": 4825, "spam": 747}
    assert any("50 rows" in note and code_of(note) == "text_joined" for note in found.notes)


def test_parts_come_before_the_rest_of_the_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_ROWS_AT_ONCE", 2)
    (path := tmp_path / "a.csv").write_text('id,text,label\n1,a,x\n2,b,x\n3,"open')
    parts = Reader().parts(path, [])
    assert next(parts)[1] == ["a", "b"]
    with pytest.raises(UnhorseError, match="line 4"):
        next(parts)


def test_limits_are_named(tmp_path, monkeypatch):
    with pytest.raises(UnhorseError, match="5,001 different labels"):
        read([("x", str(label)) for label in range(5001)])
    with pytest.raises(UnhorseError, match="row 2 has a text past the limit of 10,000,000"):
        read([("x", "a"), ("x" * (limits.CHARACTERS + 1), "b")])
    (tmp_path / "a.txt").write_text("x\n" + "x" * (limits.CHARACTERS + 1))
    with pytest.raises(UnhorseError, match="line 2 has a text past"):
        list(lines_of(tmp_path / "a.txt", Reader(), []))
    monkeypatch.setattr(limits, "BYTES", 10)
    (tmp_path / "a.csv").write_bytes(b"\xff" * 11)
    for source in (tmp_path / "a.csv", ROWS):
        with pytest.raises(UnhorseError, match="more than the limit"):
            read(source)


@pytest.mark.parametrize("header", ["text\tlabel", '"id","Review"', "text"])
def test_a_table_named_txt_is_no_corpus_of_lines(tmp_path, header):
    row = {"text\tlabel": "{}\tx", "text": "{}"}.get(header, "1,{}")
    (path := tmp_path / "a.txt").write_text("\n".join([header, row.format("one"), row.format("two")]))
    assert Reader().unlabelled(path)[0] == list(lines_of(path, Reader(), [])) == ["one", "two"]


def test_prose_with_a_known_name_stays_lines_and_an_idle_column_is_noted(tmp_path):
    (path := tmp_path / "a.txt").write_text("Question, anyone?\nNo.\n")
    assert list(lines_of(path, Reader("story"), said := [])) == ["Question, anyone?\n", "No.\n"]
    assert code_of(said[0]) == "read_as_lines"


def test_reading_a_text_file_loads_no_heavy_library(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,label\nfine,a\n")
    check = (
        "import sys, unhorse.data.reading as data; data.Reader().labelled(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", check, path], text=True).split()
    assert {"torch", "scipy", "duckdb", "python_calamine", "pydantic"}.isdisjoint(loaded)
