import csv
import json
import subprocess
import sys

import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.files import writing_atomically

TEXTS = ["=1+1 a dull, lazy film with a boring plot", "superb witty", "", "-5", "average\nand middling"]


@pytest.fixture
def model(compared):
    return compared[1] / "adversarial"


def test_rows_keep_their_order_and_their_own_predictions(model):
    result = unhorse.predict(model, TEXTS)
    alone = [unhorse.predict(model, text=TEXTS[row]).predictions[0] for row in (0, 1, 4)]
    assert [result.predictions[row].label for row in (0, 1, 4)] == [one.label for one in alone]
    assert [result.predictions[row].probability for row in (0, 1, 4)] == pytest.approx(
        [one.probability for one in alone]
    )
    assert "1 row (row 3) with an empty text" in result.notes[0]
    alone = unhorse.predict(model, text=TEXTS[1]).predictions[0]
    assert alone.probability == pytest.approx(result.predictions[1].probability, abs=1e-6)


def test_a_csv_is_safe_in_a_spreadsheet_and_json_lines_are_exact(model, tmp_path):
    result = unhorse.predict(model, TEXTS, out=tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == ["'" + TEXTS[0], *TEXTS[1:]]
    assert [row["label"] for row in rows] == [p.label for p in result.predictions]
    unhorse.predict(model, TEXTS, out=tmp_path / "a.jsonl")
    assert [json.loads(line)["text"] for line in (tmp_path / "a.jsonl").read_text().splitlines()] == TEXTS


def test_blank_rows_of_a_file_keep_their_places(model, tmp_path):
    (tmp_path / "a.csv").write_text('text\nsuperb witty\n""\ndull lazy\n\n')
    assert len(unhorse.predict(model, tmp_path / "a.csv").predictions) == 3
    (tmp_path / "b.csv").write_text("1,good film\n2,bad film\n3,fine plot\n")
    assert "line 1 was taken as the header" in unhorse.predict(model, tmp_path / "b.csv").notes[0]


@pytest.mark.parametrize("name", ["~$open.csv", "A fine film. " * 30])
def test_odd_paths_are_just_missing(model, name):
    with pytest.raises(UnhorseError, match="no file or folder"):
        unhorse.predict(model, name)


def test_an_existing_file_is_never_overwritten(model, reviews):
    before = reviews.read_bytes()
    with pytest.raises(UnhorseError, match="exists already"):
        unhorse.predict(model, reviews, out=reviews)
    assert reviews.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "content", "texts"),
    [
        ("a.txt", "superb, witty\n\ndull film\n\n", ["superb, witty", "", "dull film"]),
        ("a.csv", "text\r\nsuperb\r\n\r\ndull\r\n", ["superb", "", "dull"]),
        ("a.csv", "text\r\r\nsuperb\r\r\ndull\r\r\n", ["superb", "dull"]),
        ("a.csv", "id,text,\n1,so,dull lazy\n" + "2,superb,\n" * 9, ["so,dull lazy", *["superb"] * 9]),
    ],
)
def test_each_text_of_a_file_is_scored_whole_and_in_its_place(model, tmp_path, name, content, texts):
    (tmp_path / name).write_bytes(content.encode())
    assert unhorse.predict(model, tmp_path / name).predictions == unhorse.predict(model, texts).predictions


def test_lines_that_look_like_rows_get_a_note(model, tmp_path):
    (tmp_path / "a.txt").write_text("good\tsuperb film\nbad\tdull film\n")
    assert "one text a line" in unhorse.predict(model, tmp_path / "a.txt").notes[0]


def test_a_spreadsheet_gets_its_mark_and_its_semicolons(model, tmp_path):
    (tmp_path / "in.csv").write_text('id;text\n"a;=1";café\n', "utf-8")
    unhorse.predict(model, tmp_path / "in.csv", out=tmp_path / "out.csv")
    assert (
        (tmp_path / "out.csv").read_text("utf-8").startswith('\ufeffid;text;label;probability\n"a;=1";café;')
    )


def test_other_columns_stay_across_parts_and_a_cut_text_is_counted(model, write_csv, tmp_path, monkeypatch):
    monkeypatch.setattr("unhorse.data.reading._ROWS_AT_ONCE", 2)
    rows = [("007", "superb witty", "x"), ("@id", "dull lazy " * 600, ""), ("-1.5", "average middling", "z")]
    result = unhorse.predict(
        model, write_csv(tmp_path / "in.csv", rows, ("=id", "text", "Label")), out=tmp_path / "out.csv"
    )
    header, *written = csv.reader((tmp_path / "out.csv").read_text("utf-8-sig").splitlines())
    assert header == ["'=id", "text", "Label", "predicted_label", "predicted_probability"]
    assert [(row[0], *row[2:4]) for row in written] == [
        ("007", "x", "good"),
        ("'@id", "", "bad"),
        ("-1.5", "z", "so-so"),
    ]
    assert result.note_codes == ["truncated"]
    assert "1,000 tokens: 1." in result.notes[0]


def test_json_values_keep_their_kind_and_a_bad_row_leaves_no_file(model, tmp_path):
    record = {"text": "superb", "price": 1.5, "sold": True, "tags": [0.5, None]}
    (tmp_path / "in.jsonl").write_text(json.dumps(record))
    unhorse.predict(model, tmp_path / "in.jsonl", out=tmp_path / "out.jsonl")
    assert record.items() < json.loads((tmp_path / "out.jsonl").read_text()).items()
    unhorse.predict(model, tmp_path / "in.jsonl", out=tmp_path / "flat.tsv")
    assert "\t[0.5, null]\t" in (tmp_path / "flat.tsv").read_text()
    (tmp_path / "in.csv").write_text('text,label\nfine,a\n"open')
    with pytest.raises(UnhorseError, match="line 3"):
        unhorse.predict(model, tmp_path / "in.csv", out=tmp_path / "out.csv")
    assert not list(tmp_path.glob("*out.csv*"))


def test_what_a_killed_run_left_is_cleared_but_not_what_another_is_writing(model, tmp_path):
    killed = (
        "import os, pathlib, sys; from unhorse.files import writing_atomically\n"
        "with writing_atomically(pathlib.Path(sys.argv[1])): os._exit(9)"
    )
    for name in ("out.csv", "other.jsonl"):
        subprocess.run([sys.executable, "-c", killed, tmp_path / name], check=False)
    (tmp_path / ".mine.partial").touch()
    assert len(list(tmp_path.glob(".*.partial"))) == 3
    with writing_atomically(tmp_path / "slow.csv"):
        unhorse.predict(model, TEXTS, out=tmp_path / "out.csv")
    assert {path.name for path in tmp_path.iterdir()} == {".mine.partial", "out.csv", "slow.csv"}


def test_a_delimiter_keeps_labels_out_of_the_texts(model, tmp_path):
    (tmp_path / "a.txt").write_text("text@id\nsuperb, witty@1\ndull film@2\n")
    found = unhorse.predict(model, tmp_path / "a.txt", delimiter="@").predictions
    assert found == unhorse.predict(model, ["superb, witty", "dull film"]).predictions
