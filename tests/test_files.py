import os

import pytest

from unhorse import UnhorseError
from unhorse.files import write_atomically, writing_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    write_atomically(tmp_path / "a", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UnhorseError, match="No space left"):
        write_atomically(tmp_path / "a", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]


def test_of_two_writers_of_one_file_the_last_wins_whole(tmp_path):
    with writing_atomically(tmp_path / "a") as slow:
        slow.write(b"slow")
        slow.flush()
        write_atomically(tmp_path / "a", "the quick one")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["slow"]
