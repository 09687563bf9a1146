"""The reviews that the demo and the tutorial show."""

import re
from collections import Counter

import pytest

from unhorse import demo


def test_the_reviews_are_balanced_apart_and_fit_for_work():
    files = demo.samples()
    counts = {name: Counter(label for _, label in rows) for name, rows in files.items()}
    assert counts == {
        "short-reviews.csv": {"negative": 300, "positive": 300},
        "reviews.csv": {"negative": 1000, "positive": 1000},
    }
    texts = [text for rows in files.values() for text, _ in rows]
    assert len(set(texts)) == 2600
    assert not [text for text in texts if re.search(r"(?i)\b(damn|crap|sex|hell)\b|\w\*\*|<br", text)]


def test_a_file_of_the_user_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "samples", lambda: {f"{one}.csv": [("Fine.", "positive")] for one in "ab"})
    demo.write_samples(tmp_path)
    demo.write_samples(tmp_path)
    assert (tmp_path / "a.csv").read_text() == "text,label\nFine.,positive\n"
    (tmp_path / "a.csv").unlink()
    (tmp_path / "b.csv").write_text("mine")
    with pytest.raises(SystemExit, match="holds other data"):
        demo.main(tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
