import os

import pytest

from unhorse import UnhorseError
from unhorse.files import RunFolder, write_atomically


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
