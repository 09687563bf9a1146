"""Columns whose type a file or a data frame declares."""

import csv
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import unhorse
from unhorse.data.reading import Reader

TEXTS, NARROW = ["a film", "the plot"], np.array([0.1, 12345.6], np.float32)


def labels_of(data):
    return Reader("text", "label").labelled(data).examples.labels


@pytest.mark.parametrize(
    "labels",
    [NARROW, torch.tensor(NARROW), pd.Series(NARROW), pd.Series(NARROW, dtype="Float32"), pl.Series(NARROW)],
    ids=lambda labels: type(labels).__module__,
)
def test_a_float32_in_memory_is_read_as_it_was_written(labels):
    assert labels_of((TEXTS, labels)) == ["0.1", "12345.6"]


@pytest.mark.parametrize(
    ("labels", "read"),
    [(NARROW, ["0.1", "12345.6"]), (NARROW.astype(float), list(map(str, NARROW.tolist())))],
)
def test_parquet_floats_keep_their_own_precision(labels, read, tmp_path):
    pl.DataFrame({"text": TEXTS, "label": labels}).write_parquet(tmp_path / "a.parquet")
    assert labels_of(tmp_path / "a.parquet") == read


def test_parquet_times_with_a_zone_are_read_and_kept(tmp_path):
    noon = datetime(2024, 1, 2, 12, tzinfo=UTC)
    nested = {"all": [[noon], []], 'a "b"': [{"FLOAT": 0.5, "at": noon}] * 2}
    pl.DataFrame({"text": TEXTS, "at": [noon, None], **nested}).write_parquet(tmp_path / "a.parquet")
    model = Path(__file__).parents[1] / "stored/release-0.2/nbsvm"
    unhorse.predict(model, tmp_path / "a.parquet", out=tmp_path / "out.csv")
    first, second = csv.DictReader((tmp_path / "out.csv").read_text(encoding="utf-8-sig").splitlines())
    assert (datetime.fromisoformat(first["at"]), second["at"]) == (noon, "")
    assert '"FLOAT": 0.5' in first['a "b"']
