"""The defaults on public data. The floors leave room for one seed's luck."""

import pytest

import unhorse

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "settings", "floor"),
    [("trec6", {"model": "cnn", "objective": "none"}, 0.87), ("sst2_sentences", {}, 0.79)],
)
def test_the_defaults_learn(shared_data, tmp_path, name, settings, floor):
    train, test = (shared_data / name / f"{part}.parquet" for part in ("train", "test"))
    assert unhorse.train(train, tmp_path, test=test, progress=False, **settings).test_accuracy >= floor


def test_imdb_is_read_whole(shared_data):
    result = unhorse.inspect(shared_data / "imdb/train.parquet")
    assert (result.classes, result.skipped) == ({"negative": 12_500, "positive": 12_500}, 0)
