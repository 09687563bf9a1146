import os
from functools import partial

import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.files import RunFolder, write_atomically, writing_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UnhorseError, match="No space left"):
        write_atomically(tmp_path / "a", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_the_users_own_files_are_never_claimed(tmp_path):
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(UnhorseError, match="holds other files"):
        RunFolder(tmp_path, {}).finished()
    with pytest.raises(UnhorseError, match="is a file"):
        RunFolder(tmp_path / "result.json", {}).finished()


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with RunFolder(tmp_path, {}).claimed(), pytest.raises(UnhorseError, match="Another run"):
        RunFolder(tmp_path, {}).claimed().__enter__()


def test_of_two_writers_of_one_file_the_last_wins_whole(tmp_path):
    with writing_atomically(tmp_path / "a") as slow:
        slow.write(b"slow")
        slow.flush()
        write_atomically(tmp_path / "a", "the quick one")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]


def test_what_a_kill_left_half_written_is_cleared(tmp_path):
    (tmp_path / ".run.json.0a1b.partial").write_text("{")
    with RunFolder(tmp_path, {}).claimed():
        assert not list(tmp_path.glob("*.partial"))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("run.json", "run.json is damaged"),
        ("result.json", "result.json is damaged"),
        ("model.safetensors", "is gone"),
    ],
)
def test_a_damaged_run_is_not_passed_off_as_finished(reviews, tmp_path, name, message):
    train = partial(unhorse.train, reviews, tmp_path, epochs=1, objective="none", embedding_size=8)
    train()
    (tmp_path / name).unlink()
    if name.endswith(".json"):
        (tmp_path / name).write_text('{"format": 1}')
    with pytest.raises(UnhorseError, match=message):
        train()
