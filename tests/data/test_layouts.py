"""Files whose layout needs a flag, and the other shapes that labelled data comes in."""

import csv
import gzip
import io
import json
import re
import subprocess
import sys
import tempfile
import tracemalloc
from types import SimpleNamespace

import openpyxl
import pandas as pd
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.commands.command import COMMANDS, options_of
from unhorse.data import limits
from unhorse.data.corpora import lines_of
from unhorse.data.readers import opening
from unhorse.data.readers.sources import named_splits
from unhorse.data.reading import Reader
from unhorse.notes import code_of

ROWS = [("a fine film", "pos"), ("dull and slow", "neg"), ("what a joy", "pos"), ("not for me", "neg")]
OTHER = [("worth it", "pos"), ("a waste", "neg")]
TEXTS = [text for text, _ in ROWS]
NEWS = [
    ("Sales rose , and so did profit .", "positive"),
    ("The plant will close , sadly .", "negative"),
    ("Orders grew , as hoped .", "positive"),
    ("Costs rose , again .", "negative"),
]


def read(source, **options):
    examples = Reader(**options).labelled(source).examples
    return list(zip(examples.texts, examples.labels, strict=True))


def notes(source, **options):
    """Return the notes by their codes."""
    return {code_of(note): note for note in Reader(**options).labelled(source).notes}


def refusal(source, **options):
    with pytest.raises(UnhorseError) as caught:
        read(source, **options)
    return caught.value.with_flags()


def lines(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


def records(rows):
    return [{"text": text, "label": label} for text, label in rows]


@pytest.fixture
def file(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def workbook(path, hidden=(), cells=(), **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
        for address in cells:
            sheet[address] = "stray"
    book.save(path)
    return path


def parquet(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(records(rows)).write_parquet(path)


@pytest.mark.parametrize("at", [1, 2, 15, 29, 30])
@pytest.mark.parametrize("title", [[], [("My reviews",)]])
def test_a_header_that_was_sorted_into_the_rows_costs_none(file, tmp_path, at, title):
    rows = [("ham" if number < 15 else "spam", f"text {number}") for number in range(30)]
    title = title if at < 15 else []
    grid = [*title, *rows[:at], ("label", "text"), *rows[at:]]
    for path in (file(lines(grid)), workbook(tmp_path / "a.xlsx", data=grid)):
        assert read(path) == [(text, label) for label, text in rows]
        assert "header_among_rows" in notes(path)


@pytest.mark.parametrize("delimiter", ["@", "\t", "::", " +++ ", "§", "-"])
def test_a_delimiter_is_asked_for_and_then_works(file, delimiter):
    path = file(lines(NEWS, delimiter), "news.txt")
    assert delimiter == "\t" or re.search("split at ','.*--delimiter", refusal(path))
    given = {"delimiter": delimiter.replace("\t", "tab")}
    assert read(path, **given) == NEWS
    assert "delimiter_guessed" not in notes(path, **given)
    assert Reader(**given).unlabelled(path)[0] == [text for text, _ in NEWS]
    assert list(lines_of(path, Reader(**given), [])) == [text for text, _ in NEWS]


def test_numbered_columns_say_that_there_is_no_header(file):
    path = file(lines(NEWS[:2], "@"))
    assert "by their numbers" in refusal(path, delimiter="@")
    assert read(path, delimiter="@", text_column="1", label_column="2") == NEWS[:2]


def test_a_guessed_delimiter_is_stated(file):
    assert not notes(file(lines([("text", "label"), *ROWS])))
    assert "';'" in notes(file(lines([("text", "label"), *ROWS], ";")))["delimiter_guessed"]
    assert "','" in notes(file(lines(ROWS)))["delimiter_guessed"]


def test_a_flag_that_a_file_has_no_use_for_is_noted(file):
    assert "--sheet" in notes(file(lines(ROWS)), sheet="a")["idle_flags"]
    prose = file("Well, no\nYes\n", "more.txt")
    texts, said = Reader(delimiter=",").unlabelled(prose)
    assert texts == ["Well, no", "Yes"]
    assert code_of(said[0]) == "idle_flags"


@pytest.mark.parametrize(
    ("quote", "written", "text"),
    [
        ("single", "'well, it''s \"so\"'", 'well, it\'s "so"'),
        ("backslash", r'"a \"good\" film, in C:\films"', r'a "good" film, in C:\films'),
        ("none", '"Jaws" is fine', '"Jaws" is fine'),
        ("none", "well, no, thanks", "well, no, thanks"),
    ],
)
def test_quoting_is_asked_for_and_then_works(file, quote, written, text):
    path = file(lines([("id", "text", "label"), ("1", written, "pos"), ("2", "dull", "neg")]))
    assert f"--quote {quote}" in refusal(path)
    assert read(path, quote=quote) == [(text, "pos"), ("dull", "neg")]


def test_without_quotes_or_a_header_the_named_text_keeps_its_delimiters(file):
    rows = [("mail me@home", "pos"), *ROWS]
    assert read(file(lines(rows, "@")), delimiter="@", quote="none", text_column=1) == rows


@given(
    st.lists(st.text("ab ,@\"'~\n\\", max_size=12).map(lambda text: "x" + text), min_size=1, max_size=5),
    st.sampled_from(",@\t "),
    st.sampled_from(["'", "~", '"', '\\"', "\\'"]),
)
def test_any_text_survives_any_dialect_of_a_csv_writer(tmp_path_factory, texts, delimiter, quote):
    rows, path = [(text, "yes") for text in texts], tmp_path_factory.mktemp("csv") / "a.csv"
    escapes = {"escapechar": "\\", "doublequote": False} if len(quote) > 1 else {}
    with path.open("w", newline="") as out:
        writer = csv.writer(out, delimiter=delimiter, quotechar=quote[-1], **escapes)
        writer.writerows([("text", "label"), *rows])
    assert read(path, delimiter=delimiter, quote=quote) == rows


@pytest.mark.parametrize(
    "options", [{"delimiter": ""}, {"delimiter": "\n"}, {"delimiter": '"'}, {"quote": "both"}, {"quote": ","}]
)
def test_impossible_signs_are_refused(options):
    assert f"--{next(iter(options))}" in refusal(ROWS, **options)


def test_a_long_field_leaves_the_hosts_csv_limit_alone(file):
    path = file(f"text,label\n{'x' * 200_000},a\n")
    check = (
        "import csv, sys, unhorse.data.reading as reading; csv.field_size_limit(1000)\n"
        "print(len(reading.Reader().labelled(sys.argv[1]).examples.texts[0]), csv.field_size_limit())"
    )
    assert subprocess.check_output([sys.executable, "-c", check, path]).split() == [b"200000", b"1000"]


def test_sheets_are_chosen_by_name_and_hidden_ones_passed_over(tmp_path):
    sheets = {"May": [("text", "label"), *ROWS], "2024": [("text", "label"), *OTHER]}
    path = workbook(tmp_path / "two.xlsx", **sheets)
    assert re.search("'May', '2024'.*--sheet", refusal(path))
    assert (read(path, sheet="may"), read(path, sheet=2024)) == (ROWS, OTHER)
    assert "'May', '2024'" in refusal(path, sheet="June")
    path = workbook(tmp_path / "copy.xlsx", hidden=["May"], **sheets)
    assert (read(path), read(path, sheet="May")) == (OTHER, ROWS)
    assert "'2024'" in notes(path)["one_sheet"]
    assert "--sheet" in refusal(workbook(tmp_path / "hidden.xlsx", hidden=sheets, **sheets))


@pytest.mark.parametrize("stray", ["C1048576", "XFD2"])
def test_a_stray_cell_costs_no_rows_of_nothing(tmp_path, stray):
    path = workbook(tmp_path / "a.xlsx", cells=[stray], data=[("text", "label"), *ROWS])
    assert read(path) == ROWS
    assert f"(row {stray.lstrip('CXFD')})" in " ".join(notes(path).values())
    ((table, texts),) = Reader().parts(path, [])
    assert texts[:4] == TEXTS
    assert len(table.rows) * len(table.columns) <= 5 * 51


def test_a_stray_cell_past_the_limit_is_named_and_an_empty_one_does_no_harm(tmp_path):
    path = workbook(tmp_path / "a.xlsx", cells=["XFD1048576"], data=[("text", "label"), *ROWS])
    assert "column XFD and row 1048576" in refusal(path)
    book = openpyxl.load_workbook(path)
    book["data"]["XFD1048576"].value = None
    book["data"]["XFD1048576"].number_format = "0.0"
    book.save(path)
    assert read(path) == ROWS


def test_a_table_away_from_the_corner_keeps_its_numbers(tmp_path):
    path = workbook(tmp_path / "a.xlsx", data=[(), (), *((None, *row) for row in [*ROWS, ("alone", None)])])
    assert read(path, text_column=2, label_column=3) == ROWS
    assert "(row 7)" in notes(path)["empty_labels"]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", ["a.json", "export"])
def test_the_list_inside_a_json_object_is_read(file, indent, name):
    def written(**content):
        return file(json.dumps(content, indent=indent), name)

    assert read(written(name="demo", classes=["pos", "neg"], rows=records(ROWS))) == ROWS
    assert read(written(message="ok", data={"rows": records(ROWS)})) == ROWS
    assert read(written(text="fine", label="a", spans=records(OTHER))) == [("fine", "a")]
    path = written(train=records(ROWS), more={"test": records(OTHER)})
    assert re.search(r"'train', 'more\.test'.*--records", refusal(path))
    assert (read(path, records="train"), read(path, records="more.test")) == (ROWS, OTHER)
    assert "Its lists are 'train'" in refusal(path, records="dev")
    assert read(file("\n".join(json.dumps(row, indent=indent) for row in records(ROWS)), name)) == ROWS


def test_pages_of_json_are_read_by_their_list(file):
    path = file("".join(json.dumps({"page": 1, "rows": records(rows)}) + "\n" for rows in (ROWS, OTHER)), "a")
    assert "--records" in refusal(path)
    assert read(path, records="rows") == ROWS + OTHER


@pytest.mark.parametrize(
    ("value", "fault"),
    [("[" * 5000 + "]" * 5000, "deep"), ('{"a":' * 5000 + "1" + "}" * 5000, "deep"), ("9" * 5000, "digits")],
    ids=["lists", "objects", "integer"],
)
def test_json_past_the_parsers_limits_is_located(file, value, fault):
    good = '{"text": "[[ \\" 12", "label": "a"}'
    bad = f'{{"text": "x", "label": "a", "unused": {value}}}'
    contents = {1: f"{bad}\n{good}", 2: f"{good}\n{bad}", 3: f'{{"rows": [\n{good},\n{bad}]}}'}
    for line, content in contents.items():
        assert re.search(f"(line {line}|item 2) .*{fault}", refusal(file(content, "a.json")))


def test_json_that_could_be_read_but_not_written_back_is_located(file):
    assert "line 1 nests" in refusal(file(f'{{"text": "x", "unused": {"[" * 600}{"]" * 600}}}', "a.jsonl"))


@pytest.mark.parametrize("name", ["a.csv.gz", "a.jsonl.gz", "a.json.gz", "a.txt.gz"])
def test_a_huge_line_is_refused_without_being_held(file, monkeypatch, name):
    for limit, value in {"CHARACTERS": 1000, "LINE": 10_000, "BYTES": 2**21}.items():
        monkeypatch.setattr(limits, limit, value)
    start = {"a.csv.gz": b"text,label\n", "a.jsonl.gz": b'{"text": "x"}\n', "a.json.gz": b"["}.get(name, b"")
    path = file(gzip.compress(start + b"x" * 2**25, 1), name)
    tracemalloc.start()
    try:
        for reading in (Reader().labelled, lambda path: list(Reader().parts(path, []))):
            with pytest.raises(UnhorseError, match="the limit of"):
                reading(path)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


def test_a_json_array_may_be_longer_than_a_line(file, monkeypatch):
    monkeypatch.setattr(limits, "LINE", 50)
    assert read(file(json.dumps(records(ROWS)), "a.json")) == ROWS


def test_the_copy_of_standard_input_is_closed_before_it_is_reopened(monkeypatch):
    """Windows opens no temporary file that is still open."""
    copies, create = [], tempfile.NamedTemporaryFile

    def recorded(**options):
        copies.append(create(**options))
        return copies[-1]

    monkeypatch.setattr(tempfile, "NamedTemporaryFile", recorded)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"piped")))
    assert opening.seekable(opening.STDIN).read_bytes() == b"piped"
    assert all(copy.closed for copy in copies)


def test_a_text_file_for_each_class(file, tmp_path):
    for label in ("pos", "neg"):
        for split, rows in (("train", ROWS), ("test", OTHER * 2)):
            file("\r\n\r\n".join(text for text, x in rows if x == label), f"{split}/{label}.txt")
    file("About\nthis data", "train/README.txt")
    assert sorted(read(tmp_path / "train")) == sorted(read(tmp_path)) == sorted(ROWS)
    assert "README.txt" in notes(tmp_path / "train")["files_skipped"]
    assert sorted(read(named_splits(tmp_path)["test"])) == sorted(OTHER * 2)


def test_other_text_files_are_no_classes(file, tmp_path):
    for name in ("texts/1.txt", "texts/2.txt", "texts/3.txt"):
        file("one review\n", name)
    assert "CLASS.txt" in refusal(tmp_path / "texts")
    for name in ("splits/train.txt", "splits/test.txt"):
        file("one\ntwo\n", name)
    assert "--test" in refusal(tmp_path / "splits")


def test_parquet_parts_are_one_table(file, tmp_path):
    parquet(tmp_path / "spark/part-1.snappy.parquet", ROWS[2:])
    parquet(tmp_path / "spark/part-0.snappy.parquet", ROWS[:2])
    parquet(tmp_path / "spark/_temporary/part-2.parquet", OTHER)
    file("", "spark/_SUCCESS")
    file("About this data", "spark/README.txt")
    assert read(tmp_path / "spark") == ROWS
    assert Reader().unlabelled(tmp_path / "spark")[0] == TEXTS
    assert not named_splits(tmp_path / "spark")
    for label in ("01", "02"):
        (folder := tmp_path / f"hive/label={label}").mkdir(parents=True)
        pl.DataFrame({"text": [f"of {label}"]}).write_parquet(folder / "0.parquet")
    assert read(tmp_path / "hive") == [("of 01", "01"), ("of 02", "02")]


@pytest.mark.parametrize("pattern", ["{}-0000{}-of-00002.parquet", "data/{}/{}.parquet", "split={}/{}.pq"])
def test_parquet_splits_are_never_mixed(tmp_path, pattern):
    parts = {("train", 0): ROWS[:2], ("train", 1): ROWS[2:], ("test", 0): OTHER, ("validation", 0): OTHER[:1]}
    for (split, number), rows in parts.items():
        parquet(tmp_path / pattern.format(split, number), rows)
    assert read(tmp_path) == ROWS
    splits = {name: read(source) for name, source in named_splits(tmp_path).items()}
    assert splits == {"train": ROWS, "test": OTHER, "dev": OTHER[:1]}


def test_texts_stored_as_bytes_are_decoded(tmp_path):
    texts = ["un café", "très bon"]
    for encoding in ("utf-8", "cp1252"):
        columns = {"text": [text.encode(encoding) for text in texts], "label": [b"a", b"b"]}
        pl.DataFrame(columns | {"image": [b"\x81"] * 2}).write_parquet(path := tmp_path / "a.parquet")
        assert (
            read(path, encoding=encoding)
            == read(columns, encoding=encoding)
            == [*zip(texts, "ab", strict=True)]
        )
    assert "--encoding" in refusal(path)


def test_a_list_of_one_label_is_that_label(file, tmp_path):
    listed = [{"text": text, "label": [label]} for text, label in ROWS]
    pl.DataFrame(listed).write_parquet(tmp_path / "a.parquet")
    for source in (listed, file(json.dumps(listed), "a.json"), tmp_path / "a.parquet"):
        assert read(source) == ROWS
    assert read(pd.read_json(tmp_path / "a.json")) == ROWS
    several = [*listed, {"text": "both", "label": ["pos", "neg"]}]
    assert "multi-label" in refusal(several, task="classification")
    assert "1 of 81" in notes(listed * 19 + several)["few_multi_label"]


@pytest.mark.parametrize(("one", "zero"), [("1", "0"), ("1.00E+00", "0.0"), ("TRUE", "FALSE"), ("1", "")])
def test_a_column_for_each_class_gives_one_label(file, one, zero):
    rows = [(text, *((one, zero) if label == "pos" else (zero, one))) for text, label in ROWS]
    path = file(lines([("text", "pos", "neg"), *rows]))
    assert read(path) == ROWS
    main = Reader().labelled(path)
    test = file(lines([("text", "neg", "pos"), ("fine", zero, one)]), "test.csv")
    assert Reader().labelled(test, like=main).examples.labels == ["pos"]
    several = file(lines([("text", "pos", "neg"), *rows, ("both", one, one)]))
    assert "--label-column" in refusal(several)
    assert re.search(
        "line 6.*multi-label", refusal(several, label_column=["pos", "neg"], task="classification")
    )


def test_columns_of_classes_beside_another_possible_label_are_asked_for(file):
    rows = [(text, *("10" if label == "pos" else "01"), label[0]) for text, label in ROWS]
    path = file(lines([("text", "pos", "neg", "shop"), *rows]))
    assert "name them all" in refusal(path)
    assert read(path, label_column=["pos", "neg"]) == ROWS


class Dataset:
    """Stands in for `datasets.Dataset`, which is no dependency: it has features, and yields rows."""

    def __init__(self, rows, names=("neg", "pos")):
        self.features = {"text": SimpleNamespace(dtype="string"), "label": SimpleNamespace(names=list(names))}
        self.column_names = list(self.features)
        self.rows = [{"text": text, "label": names.index(label) if label else -1} for text, label in rows]

    def __iter__(self):
        return iter(self.rows)


def test_a_dataset_gives_the_names_of_its_classes_and_a_dict_of_them_its_splits():
    assert read(Dataset([*ROWS, ("unlabelled", None)])) == ROWS
    splits = {"test": Dataset(OTHER), "train": Dataset(ROWS), "validation": Dataset(OTHER[:1])}
    assert read(splits) == ROWS
    assert "training_split" in notes(splits)
    found = {name: read(source) for name, source in named_splits(splits).items()}
    assert found == {"train": ROWS, "test": OTHER, "dev": OTHER[:1]}
    assert read({"test": splits["test"]}) == OTHER
    assert "'a', 'b'" in refusal({"a": splits["test"], "b": splits["train"]})
    assert not named_splits(ROWS)
    assert not named_splits({"train": TEXTS, "label": TEXTS})


def test_labels_may_be_scalar_tensors():
    labels = list(torch.tensor([3, 4]))
    assert read((["a", "b"], labels)) == read([*zip("ab", labels, strict=True)]) == [("a", "3"), ("b", "4")]


def test_one_message_asks_for_both_columns(file):
    path = file(lines((f"on {text}", text, label, label[0]) for text, label in ROWS))
    assert "--text-column and --label-column" in refusal(path)
    assert read(path, text_column="2", label_column="3") == ROWS


@pytest.mark.parametrize(
    ("labels", "noted"),
    [
        ([half / 2 for half in range(2, 11)], True),
        (["0,25", "0,5", "0,75"], True),
        (range(18, 90, 3), True),
        (range(1, 6), False),
        (range(77), False),
        ([0, 2, 4], False),
    ],
)
def test_labels_that_look_like_quantities_get_a_note(labels, noted):
    assert ("numbers_as_classes" in notes([(f"text {label}", label) for label in labels])) == noted


def test_the_flags_reach_every_command_that_reads_data(file, capsys):
    for options in map(options_of, COMMANDS):
        if options.model_fields.keys() & {"data", "corpus"}:
            assert options.model_fields.keys() >= {"delimiter", "quote", "sheet", "records"}
    path = file(lines([('"Jaws" is - fine', "positive"), *NEWS], "-"), "news.txt")
    flags = ["--delimiter", "-", "--quote", "none", "--text-column", "1"]
    assert run(["inspect", str(path), *flags, "--json"]) == 0
    classes = unhorse.inspect(path, delimiter="-", quote="none", text_column="1").classes
    assert json.loads(capsys.readouterr().out)["classes"] == classes == {"positive": 3, "negative": 2}


def test_an_unquoted_last_text_is_whole_though_every_one_holds_the_delimiter(tmp_path):
    (path := tmp_path / "rows.txt").write_text("pos I loved it\nneg it was not good\n")
    reading = Reader("2", "1", delimiter="space", quote="none").labelled(path)
    assert reading.examples.texts == ["I loved it", "it was not good"]


def test_single_quotes_with_backslashes_have_a_name(tmp_path):
    (path := tmp_path / "rows.csv").write_text("text,label\n'it\\'s good, yes',pos\n'bad',neg\n")
    with pytest.raises(UnhorseError, match="single-backslash"):
        Reader(quote="single").labelled(path)
    assert Reader(quote="single-backslash").labelled(path).examples.texts == ["it's good, yes", "bad"]


@pytest.mark.parametrize(
    ("typed", "delimiter"),
    [(r"\x01", "\1"), (r"\001", "\1"), (r"\u00a6", "¦"), (r"\x1F", "\x1f"), (r"|\t|", "|\t|"), ("Pipe", "|")],
)
def test_a_delimiter_may_be_typed_as_an_escape(file, typed, delimiter):
    assert read(file(lines([("text", "label"), *NEWS], delimiter)), delimiter=typed) == NEWS


def test_a_quote_may_be_an_escape_and_a_backslash_a_delimiter(file):
    path = file("text\\label\nþa\\bþ\\pos\n")
    assert read(path, delimiter="\\", quote=r"\xfe") == [("a\\b", "pos")]
    assert "between the fields of a line" in refusal(path, delimiter=r"\n")


def test_an_array_of_pages_is_read_by_their_list(file):
    pages = [{"page": 1, "data": {"rows": records(rows)}} for rows in (ROWS, [], OTHER)]
    path = file(json.dumps(pages, indent=1), "a.json")
    assert re.search(r"'data\.rows'.*--records", refusal(path))
    assert read(path, records="data.rows") == ROWS + OTHER
    assert read(file(json.dumps(pages[:1]), "a.json"), records="data.rows") == ROWS
    assert "item 1 has no list" in refusal(file(json.dumps([{}, *pages]), "a.json"), records="data.rows")
    assert "idle_flags" in notes(file(json.dumps(records(ROWS)), "a.json"), records="data.rows")


def test_json_with_a_list_for_each_column_is_read(file):
    def written(**content):
        return file(json.dumps(content), "a.json")

    labels = [label for _, label in ROWS]
    assert read(written(name="demo", classes=["pos", "neg"], texts=TEXTS, labels=labels)) == ROWS
    assert read(written(text=TEXTS, mood=labels)) == ROWS
    assert "'text' has 4, 'label' has 3" in refusal(written(text=TEXTS, label=labels[:3]))
    assert "If its lists are columns" in refusal(path := written(x=TEXTS, y=labels))
    assert read(path, text_column="x", label_column="y") == ROWS
    path = written(train={"text": TEXTS, "label": labels}, test={"text": TEXTS[:1], "label": labels[:1]})
    assert re.search("'train', 'test'.*--records", refusal(path))
    assert (read(path, records="train"), read(path, records="test")) == (ROWS, ROWS[:1])
    assert "idle_flags" not in notes(path, records="train")


@pytest.mark.parametrize("orient", ["columns", "index", "split"])
def test_other_shapes_of_json_are_not_sent_to_a_flag_that_cannot_read_them(file, orient):
    message = refusal(file(pd.DataFrame(records(ROWS)).to_json(orient=orient), "a.json"))
    assert 'orient="records"' in message
    assert "--records" not in message


def test_a_list_of_labels_is_not_taken_for_a_list_of_rows(file):
    assert read(file('{"text": "x", "label": ["a", "b"]}\n' * 2, "a.jsonl")) == [("x", "a, b")] * 2


@pytest.fixture(params=["sheet", "records"])
def two_parts(request, file, tmp_path):
    """Return a file with the parts `fit` and `held`, and the option that chooses between them."""
    parts = {"fit": ROWS * 2 + [("so good", "pos"), ("so bad", "neg")], "held": OTHER}
    if request.param == "records":
        return file(json.dumps({name: records(rows) for name, rows in parts.items()}), "a.json"), "records"
    sheets = {name: [("text", "label"), *rows] for name, rows in parts.items()}
    return workbook(tmp_path / "a.xlsx", **sheets), "sheet"


@pytest.mark.parametrize("role", ["dev", "test"])
def test_one_file_for_two_splits_needs_a_part_for_each(two_parts, role, tmp_path, capsys):
    path, key = two_parts
    (tmp_path / "sub").mkdir()
    given = [str(path), f"--{role}", str(tmp_path / "sub" / ".." / path.name), "--out", str(tmp_path / "out")]
    for command in (["train"], ["lm", "train"]):
        assert run([*command, *given, f"--{key}", "fit"]) == 2
        assert f"Add --{key} {role}=NAME" in capsys.readouterr().err
    own = [f"--{key}", "fit", f"--{key}", f"{role}=held"]
    assert run(["train", *given, *own, "--model", "nbsvm", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    sizes = {split: result["data"][f"{split}_rows"] for split in ("train", "dev", "test")}
    assert (sizes[role], sum(sizes.values()), result["data"]["test_overlap"]) == (2, 12, 0)
    assert " ".join(own) in result["command"]


def test_each_file_is_asked_for_its_own_part(two_parts, file):
    path, key = two_parts
    other = file(lines(ROWS))

    def held_out(*names):
        reader = Reader(**{key: names}).for_each({"data": other, "test": path})["test"]
        return reader.labelled(path).examples.texts

    assert held_out("held") == held_out("fit", "test=held") == [text for text, _ in OTHER]
    for names, message in {
        (): f"`{key}='test=NAME'`",
        ("absent",): f"`{key}='test=NAME'`",
        ("dev=held",): "needs a file as `dev`",
        ("fit", "held"): "names both",
    }.items():
        with pytest.raises(UnhorseError, match=message):
            held_out(*names)


def test_a_dict_of_a_datasets_columns_is_no_dict_of_splits():
    class Column(list):
        features = SimpleNamespace(dtype="string")

    assert read({"text": Column(TEXTS), "label": Column(label for _, label in ROWS)}) == ROWS


@pytest.mark.parametrize(
    ("names", "classes", "label"),
    [
        (("pos", "neg"), ["NEG", "POS"], "neg"),
        (("pos", "neg"), ["0", "1"], "1"),
        (("pos", "neg"), ["LABEL_0", "LABEL_1"], "1"),
        (("pos", "neg"), [], "1"),
        (("1", "2", "3"), ["0", "1", "2"], "1"),
        (("1", "2", "3"), ["1", "2", "3"], "2"),
    ],
)
def test_a_datasets_classes_are_spelt_as_a_model_spells_them(names, classes, label):
    reading = Reader().labelled(Dataset([("a text", names[1])], names)).matched_to(classes)
    assert reading.examples.labels == [label]
    assert ("numbered_classes" in map(code_of, reading.notes)) == (label != names[1])


@pytest.mark.parametrize("name", ["000001_0", "part-1.PARQUET", "part-1.parq"])
def test_no_parquet_part_is_lost_for_its_name(file, tmp_path, name):
    parquet(tmp_path / "0.parquet", ROWS)
    parquet(tmp_path / name, OTHER)
    file("PAR1 is how the parts start", "NOTICE")
    assert (read(tmp_path), read(tmp_path / name)) == (ROWS + OTHER, OTHER)
    assert Reader().unlabelled(tmp_path / name)[0] == [text for text, _ in OTHER]


def test_a_list_of_one_label_may_hold_bytes():
    assert read([(text, [label.encode()]) for text, label in ROWS]) == ROWS


@pytest.mark.parametrize("header", [[], [("id", "text", "label")]])
def test_single_quotes_that_break_no_row_get_a_note(file, header):
    rows = [*header, *(("7", text, label) for text, label in ROWS)]
    path = file(lines([cell if cell.isdigit() else f"'{cell}'" for cell in row] for row in rows))
    assert "single_quotes" in notes(path)
    assert (read(path, quote="single"), "single_quotes" in notes(path, quote="single")) == (ROWS, False)
    assert "single_quotes" not in notes(file(lines([("'Jaws'", "pos"), *ROWS])))


def test_an_empty_file_of_a_class_is_named(file, tmp_path):
    for name, content in {"pos.txt": "good\nfine", "neg.txt": "bad", "meh.txt": "\n"}.items():
        file(content, name)
    assert "meh.txt" in notes(tmp_path)["empty_files"]
