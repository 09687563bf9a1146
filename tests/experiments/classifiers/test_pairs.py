"""Sentence pairs, and labels that are several."""

import csv
import json
import shlex

import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run

HEADER = ("claim", "evidence", "label")
BOTH = ["--text-column", "claim", "--text-column", "evidence"]


@pytest.fixture(scope="module")
def pairs(make_reviews, write_csv, quick, tmp_path_factory):
    """Only the second sentence tells the class."""
    folder = tmp_path_factory.mktemp("pairs")
    rows = [(f"the film of {n}", text, label) for n, (text, label) in enumerate(make_reviews(300))]
    data = write_csv(folder / "pairs.csv", [*rows, ("half a pair", "", "bad")], HEADER)
    return (
        unhorse.compare(data, folder / "run", text_column=HEADER[:2], seeds=2, workers=1, **quick),
        data,
        folder / "run",
    )


def command(capsys, *arguments):
    assert run([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_both_sentences_are_read_and_the_command_repeats_the_run(pairs, capsys):
    result, data, _ = pairs
    assert min(arm.accuracy for arm in result.arms.values()) > 0.7
    assert command(capsys, *shlex.split(result.command)[1:]) == result.model_dump()
    read = command(capsys, "inspect", data, *BOTH)
    assert (read["text_column"], read["second_text_column"], read["rows"], read["skipped"]) == (
        *HEADER[:2],
        300,
        1,
    )


@pytest.mark.parametrize("arm", ["vanilla", "nbsvm"])
def test_predict_takes_texts_two_by_two_and_finds_the_training_columns(
    pairs, capsys, write_csv, tmp_path, arm
):
    rows = [("the film", "a dull, lazy plot"), ("the film", "a superb, witty plot")]
    typed = command(
        capsys,
        "predict",
        pairs[2] / arm,
        *(word for row in rows for text in row for word in ("--text", text)),
    )
    assert [p["label"] for p in typed["predictions"]] == ["bad", "good"]
    data = write_csv(tmp_path / "new.csv", [row[::-1] for row in rows], ("evidence", "claim"))
    assert command(capsys, "predict", pairs[2] / arm, data, "--out", tmp_path / "out.csv") == typed
    with (tmp_path / "out.csv").open(newline="", encoding="utf-8-sig") as file:
        assert [(row["claim"], row["evidence"]) for row in csv.DictReader(file)] == rows


def test_explain_edits_both_sentences_and_never_the_mark_between(pairs, capsys):
    result = command(
        capsys,
        "explain",
        pairs[2] / "vanilla",
        "--text",
        "the ‖ film",
        "--text",
        "witty plot",
        "--strength",
        9,
    )
    assert [push["word"] for push in result["views"]["word_table"]] == ["the", "‖", "film", "witty", "plot"]
    decoded = tuple(result["views"]["nearest_words"]["text"].rsplit(" ‖ ", 1))
    assert decoded[1] != "witty plot"
    (expected,) = unhorse.predict(pairs[2] / "vanilla", text=[decoded]).predictions
    assert result["decoded"] == pytest.approx(expected.model_dump())


def test_pairs_and_single_texts_are_not_mixed_up(pairs, compared, reviews):
    cases = [
        (lambda: unhorse.predict(pairs[2] / "vanilla", reviews), "reads sentence pairs"),
        (lambda: unhorse.predict(pairs[2] / "vanilla", text="one"), "needs two texts"),
        (lambda: unhorse.explain(pairs[2] / "vanilla", "one"), "reads sentence pairs"),
        (
            lambda: unhorse.predict(compared[1] / "nbsvm", pairs[1], text_column=HEADER[:2]),
            "trained on single texts",
        ),
        (lambda: unhorse.inspect(pairs[1]), "For sentence pairs, name two columns"),
        (lambda: unhorse.inspect(pairs[1], text_column=HEADER), "two different ones for sentence pairs"),
    ]
    for attempt, message in cases:
        with pytest.raises(UnhorseError, match=message):
            attempt()


@pytest.mark.parametrize(
    "labels",
    [
        [["a"], ["a", "b"]],
        ["a", "b", "a,b"],
        ["a", "b", "b | a"],
        ["0", "7", "0;7"],
        ["['a']", "['a', 'b']"],
        ["[0 1]", "[1 1]"],
    ],
)
def test_as_classes_multi_label_data_is_refused_by_name(labels):
    with pytest.raises(UnhorseError, match="multi-label"):
        unhorse.inspect(
            [{"text": f"text {n}", "label": label} for n, label in enumerate(labels)], task="classification"
        )


@pytest.mark.parametrize("named", [None, ["rude", "false"]])
def test_so_is_a_column_for_each_label(named):
    with pytest.raises(UnhorseError, match="multi-label"):
        unhorse.inspect(
            [{"text": f"text {n}", "rude": n % 2, "false": n % 3 // 2} for n in range(9)],
            label_column=named,
            task="classification",
        )


def test_labels_that_share_a_part_get_a_note():
    (note,) = unhorse.inspect([("one", "a|b"), ("two", "b|c")]).notes
    assert "'a|b' is taken as one class" in note


def test_a_comma_in_a_class_name_is_no_second_label():
    labels = ["Home, Garden", "Home", "Toys; Games"]
    assert list(unhorse.inspect([(f"text {n}", label) for n, label in enumerate(labels)]).classes) == sorted(
        labels
    )
