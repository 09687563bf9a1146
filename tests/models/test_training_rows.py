"""`certify` says when a model trained on the rows, and a note on cut texts names the model's own unit."""

import shutil
from pathlib import Path

import pytest
from messages import SMALL, made_up_messages

import unhorse
from unhorse.notes import code_of

RELEASED = Path(__file__).parents[1] / "stored/release-0.2"
ROWS = list(dict(made_up_messages(150)).items())
FRESH = [(f"{text} and more", label) for text, label in ROWS[:20]]
QUIET = {"device": "cpu", "progress": False}
ASKED = {"votes": {"edits": 1}, "monotone": {"threat": "padding"}, "cnn": {}}


def notes_on(model, rows, kind="votes"):
    notes = unhorse.certify(model, rows, **ASKED[kind], **QUIET).notes
    return [note for note in notes if code_of(note) == "trained_on_data"]


@pytest.mark.parametrize("kind", ASKED)
def test_training_rows_are_counted_in_a_subset_and_after_a_move(kind, tmp_path):
    own = {"target": "ham"} if kind == "monotone" else SMALL if kind == "cnn" else {}
    held_out = {"dev": ROWS[100:125], "test": ROWS[125:]}
    unhorse.train(ROWS[:100], tmp_path / "run", model=kind, **held_out, **QUIET | own | {"epochs": 1})
    (tmp_path / "run/run.json").unlink()
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    unhorse.load(moved).save(tmp_path / "saved")
    for model in (moved, unhorse.load(tmp_path / "saved")):
        (note,) = notes_on(model, ROWS[:7] + FRESH, kind)
        assert "7 of these 27" in note
    assert notes_on(moved, FRESH, kind) == []


def test_training_on_from_a_model_counts_the_test_rows_that_it_trained_on(tmp_path):
    given = {"model": "hybrid", "dev": ROWS[100:125]} | SMALL | QUIET | {"epochs": 1}
    unhorse.train(ROWS[:100], tmp_path / "first", test=ROWS[125:], **given)
    for name, test, expected in (("met", ROWS[:7] + ROWS[130:140], 1), ("unmet", ROWS[125:], 0)):
        result = unhorse.train(ROWS[50:100], tmp_path / name, test=test, init=tmp_path / "first", **given)
        notes = [note for note in result.notes if code_of(note) == "start_trained_on_test"]
        assert len(notes) == sum("7 of the 17 test texts" in note for note in notes) == expected


def test_a_released_model_is_known_by_the_hash_of_its_run():
    assert len(notes_on(RELEASED / "votes", RELEASED / "sms.csv")) == 1
    assert len(notes_on(RELEASED / "compare/adversarial", RELEASED / "sms.csv", "cnn")) == 1
    assert notes_on(RELEASED / "votes", FRESH) == []


def test_the_hybrid_notes_the_texts_that_it_cuts(tmp_path):
    trained = unhorse.train(ROWS, tmp_path, model="hybrid", max_length=7, **SMALL | QUIET | {"epochs": 1})
    long = "claim your prize " * 3
    for result in (trained, unhorse.predict(tmp_path, text=long), unhorse.explain(tmp_path, long)):
        assert any(" 7 tokens" in note for note in result.notes)
