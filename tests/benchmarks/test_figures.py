"""The benchmarks' caches, their kept labels, and the docs' tables."""

import argparse
import json
from types import SimpleNamespace

import pytest

from benchmarks import harness, labelling
from benchmarks.tables import PLACE, with_tables
from unhorse.results import Edit

PAGES = sorted((harness.ROOT / "docs").rglob("*.md"))


def test_a_cache_is_another_folder_once_the_code_has_changed(tmp_path):
    (tmp_path / "src").mkdir()
    keys = []
    for code in ("x = 1", "x = 2", "x = 1"):
        (tmp_path / "src/a.py").write_text(code)
        keys.append(harness.code_key.__wrapped__(tmp_path))
    assert keys[0] == keys[2] != keys[1]
    arguments = argparse.ArgumentParser()
    harness.add_cache(arguments, "fits")
    assert {arguments.parse_args(words).out.name for words in ([], ["--out", "x"])} == {harness.code_key()}


def test_a_table_is_written_from_its_rows(tmp_path):
    record = {"command": "run", "processor": "CPU", "commit": "abc", "rows": [{"set": "a", "ratio": 1.2345}]}
    (tmp_path / "speed.json").write_text(json.dumps(record))
    page = with_tables("<!-- figures: speed -->\nstale\n<!-- end -->", tmp_path)
    assert "| Set | Ratio |\n| --- | --- |\n| a | 1.23 |\n\nFrom `run` (CPU, commit abc)." in page
    assert "stale" not in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_docs_show_the_recorded_figures(page):
    text = page.read_text(encoding="utf-8")
    assert with_tables(text) == text, "run python -m benchmarks.tables"


def test_every_record_is_shown_once():
    shown = [
        name for page in PAGES for _, names, _ in PLACE.findall(page.read_text()) for name in names.split()
    ]
    assert sorted(shown) == sorted(file.stem for file in harness.FIGURES.glob("*.json"))


def test_labels_are_kept_without_their_texts_and_lapse_with_their_edits(tmp_path, monkeypatch):
    monkeypatch.setattr(labelling, "ROOT", tmp_path)
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "answers.json").write_text('{"0": true}')

    def labels(word, answers=None):
        one = labelling.item("kind", 7, "Secret. Dull film.", [Edit(start=8, end=12, word=word)], (7, 18))
        done = labelling.labelled("set", [one], SimpleNamespace(answers=answers, sheet=None))
        return [(one["text"], one["labels"]) for one in done]

    assert labels("Fine", tmp_path / "answers.json") == labels("Fine") == [("Fine film.", True)]
    assert labels("Good") == []
    assert "film" not in (tmp_path / "benchmarks/labelled/set.json").read_text()
