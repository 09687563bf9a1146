import json
import shutil
from functools import partial

import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.runtime.folder import RunFolder
from unhorse.runtime.identity import Identity

ANY_RUN = Identity({})


def test_the_users_own_files_are_never_claimed(tmp_path):
    (tmp_path / "result.json").write_text("mine")
    with pytest.raises(UnhorseError, match="holds other files"):
        RunFolder(tmp_path, ANY_RUN).finished(unhorse.Training)
    with pytest.raises(UnhorseError, match="is a file"):
        RunFolder(tmp_path / "result.json", ANY_RUN).finished(unhorse.Training)


def test_a_folder_has_one_writer_at_a_time(tmp_path):
    with RunFolder(tmp_path, ANY_RUN).claimed(), pytest.raises(UnhorseError, match="Another run"):
        RunFolder(tmp_path, ANY_RUN).claimed().__enter__()


def test_what_a_kill_left_half_written_is_cleared(tmp_path):
    (tmp_path / ".run.json.0a1b.partial").write_text("{")
    with RunFolder(tmp_path, ANY_RUN).claimed():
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


def test_a_run_from_before_a_setting_existed_goes_on_unless_that_is_given(reviews, quick, tmp_path):
    first = unhorse.train(reviews, tmp_path, **quick)
    stored = json.loads((tmp_path / "run.json").read_text())
    del stored["identity"]["setting.patience"]
    (tmp_path / "run.json").write_text(json.dumps(stored))
    assert unhorse.train(reviews, tmp_path, **quick) == first
    with pytest.raises(UnhorseError, match="`patience` was not given, now 9"):
        unhorse.train(reviews, tmp_path, patience=9, **quick)


@pytest.mark.parametrize("name", ["model.safetensors", "ngrams.safetensors", "tokenizer.json", "config.json"])
def test_a_truncated_model_is_noticed(compared, reviews, quick, tmp_path, capsys, name):
    path = shutil.copytree(compared[1], tmp_path / "run") / "noise" / name
    path.write_bytes(path.read_bytes()[:-9])
    unhorse.compare(reviews, tmp_path / "run", seeds=3, **quick | {"progress": True})
    assert capsys.readouterr().err.count("noise is damaged") == 1


def test_another_label_map_is_refused_by_name():
    now = Identity({"setting.label_map": {"pos": 0, "neg": 1}})
    assert now.differences({"setting.label_map": {"pos": 1, "neg": 0}}) == [
        "`--label-map` was {'pos': 1, 'neg': 0}, now {'pos': 0, 'neg': 1}"
    ]
