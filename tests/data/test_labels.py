import numpy as np
import pandas as pd
import pytest

import unhorse
from unhorse.data.reading import Reader

TEXTS = ["first one", "second one", "third one", "fourth one"]
LABELS = [("a", "b"), ("b",), (), ("a", "c")]


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_text(content, encoding="utf-8")
    return Reader(**options).labelled(tmp_path / name)


def column(cells, delimiter=","):
    return f"text{delimiter}label\n" + "".join(
        f'{text}{delimiter}"{cell}"\n' for text, cell in zip(TEXTS, cells, strict=False)
    )


@pytest.mark.parametrize(
    "cells",
    [
        ["a,b", "b", "", "c, a"],
        ["a;b", "b", "", "a; c;"],
        ["a|b|a", "b", "(none)", "a|c"],
        ["['a', 'b']", "['b']", "[]", "['a', 'c']"],
        ['[""a"",""b""]', '[""b""]', "[]", '[""a"",""c""]'],
        ["['a' 'b']", "['b']", "[]", "['a' 'c']"],
        ["{a,b}", "{b}", "{}", "{a,c}"],
    ],
)
def test_a_cell_may_list_labels_as_any_tool_writes_them(tmp_path, cells):
    reading = read(tmp_path, "rows.csv", column(cells), task="multi-label")
    assert [label.names for label in reading.examples.labels] == LABELS


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        (
            "rows.jsonl",
            "".join(
                f'{{"text": "{text}", "labels": {list(labels)}}}\n'.replace("'", '"')
                for text, labels in zip(TEXTS, LABELS, strict=True)
            ),
            {},
        ),
        (
            "rows.txt",
            "__label__a __label__b first one\n__label__b second one\nthird one\n"
            "__label__c __label__a fourth one",
            {},
        ),
        (
            "rows.csv",
            "id,text,a,b,c\n7,first one,1,1,0\n8,second one,0,1,0\n9,third one,0,0,0\n"
            "10,fourth one,1,0,1.0\n",
            {"task": "multi-label"},
        ),
        (
            "rows.csv",
            "text,a,b,c\nfirst one,True,True,False\nsecond one,,1,\nthird one,0,0,0\nfourth one,1,0,1\n",
            {"label_column": ["a", "b", "c"]},
        ),
    ],
)
def test_lists_fasttext_lines_and_columns_of_marks_agree(tmp_path, name, content, options):
    reading = read(tmp_path, name, content, **options)
    assert (reading.task, reading.examples.texts) == ("multi-label", TEXTS)
    assert [label.names for label in reading.examples.labels] == LABELS


def test_a_data_frame_may_hold_arrays_of_marks():
    frame = pd.DataFrame(
        {"text": TEXTS, "labels": list(np.array([[1, 1, 0], [0, 1, 0], [0, 0, 0], [1, 0, 1]]))}
    )
    names = [label.names for label in Reader().labelled(frame).examples.labels]
    assert names == [("0", "1"), ("1",), (), ("0", "2")]


@pytest.mark.parametrize("cells", [["1", "2", "3", "1.5"], ["a,b", "c,d", "a,b", "c,d"]])
def test_what_was_a_class_stays_one(tmp_path, cells):
    reading = read(tmp_path, "rows.csv", column(cells))
    assert (reading.task, reading.examples.labels) == ("classification", cells)


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", ".5", "3e2"],
        ["1,234.5", "−2", "0.5", "300"],
        ["1.234,5", "-2", "0,5", "300"],
        ["1 234,5", " -2 ", "0,5", "+300"],
    ],
)
def test_numbers_may_be_written_as_in_any_locale(tmp_path, cells):
    reading = read(tmp_path, "rows.csv", column(cells, ";").replace("label", "price"), task="regression")
    assert list(map(float, reading.examples.labels)) == [1234.5, -2, 0.5, 300]


def test_a_row_without_a_number_is_skipped(tmp_path):
    reading = read(tmp_path, "rows.csv", column(["1", "NA", "", "4"]), task="regression")
    assert (reading.examples.texts, reading.skipped) == ([TEXTS[0], TEXTS[3]], 2)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "high", "4"], r"line 4: column 'label' holds 'high'"),
        (["1,234", "2", "3", "4"], "comma may mark decimals or thousands"),
        (["1", "inf", "3", "4"], "line 3"),
    ],
)
def test_a_doubtful_number_is_refused_by_its_line(tmp_path, cells, message):
    with pytest.raises(unhorse.UnhorseError, match=message):
        read(tmp_path, "rows.csv", column(cells), task="regression")


def test_inspect_describes_each_task(tmp_path):
    (path := tmp_path / "rows.csv").write_text(column(["1,2", "2", "", "1,3"]))
    several = unhorse.inspect(path, task="multi-label")
    assert (several.classes, several.labels_a_row) == ({"1": 2, "2": 2, "3": 1}, {0: 1, 1: 1, 2: 2})
    path.write_text(column(["1", "2", "3", "10"]))
    spread = unhorse.inspect(path, task="regression").values
    assert (spread.least, spread.median, spread.mean, spread.most) == (1, 2.5, 4, 10)
