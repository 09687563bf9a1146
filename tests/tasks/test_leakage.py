import json
import random

import pytest

import unhorse
from unhorse import UnhorseError
from unhorse.data.examples import Examples
from unhorse.data.splits import split
from unhorse.tasks import leakage

DRAW = random.Random(0)
TEXTS = [" ".join(f"w{DRAW.randrange(3000)}" for _ in range(6)) for _ in range(200)]
COPIES = [
    (text + ending, label)
    for text, label in zip(TEXTS, DRAW.choices("ab", k=200), strict=True)
    for ending in ("", ".", "!", " RT", f" https://t.co/{DRAW.randrange(999)}")
]


@pytest.fixture
def train(quick, tmp_path):
    return lambda data, **options: unhorse.train(data, tmp_path, objective="none", **quick | options)


def test_copies_with_random_labels_teach_nothing(train):
    result = train(COPIES)
    assert result.test_interval.low < 0.5 < result.test_interval.high
    assert result.test_interval.high - result.test_interval.low > 0.25  # There are 40 texts, not 200.
    assert any("that it copies: 800." in note for note in result.notes)
    found = unhorse.inspect([*COPIES, COPIES[0]])
    assert (found.duplicates, found.near_duplicates, found.groups) == (1, 800, None)


def test_given_files_are_used_whole_and_their_copies_counted(train):
    result = train(COPIES[::5], dev=COPIES[:1], test=[*COPIES[1:50:5], COPIES[0], ("new", "a")], epochs=1)
    assert (result.data.test_rows, result.data.test_overlap) == (12, 1)
    assert any("near-duplicates of a training or dev text: 10 of 12" in note for note in result.notes)


def test_a_run_that_began_without_groups_keeps_its_splits(train, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(leakage, "_began_without_groups", lambda out: True)
        before = train(COPIES)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["identity"]["hash.groups"]
    (tmp_path / "run.json").write_text(json.dumps(record))
    for _ in range(2):
        (tmp_path / "result.json").unlink()
        assert train(COPIES) == before
    (tmp_path / "result.json").write_text(before.model_copy(update={"notes": []}).model_dump_json())
    assert train(COPIES).notes[-1].startswith("Test rows that are near-duplicates")
    assert before.test_accuracy > 0.9
    assert any(note.startswith("Test rows that are near-duplicates") for note in before.notes)


def test_a_class_of_one_template_is_split_up_with_a_note(train):
    rows = [(f"Your code is {100_000 + number}", "code") for number in range(30)]
    notes = train(rows + [(text, "other") for text in TEXTS], epochs=1).notes
    assert any("had to be split up" in note for note in notes)
    assert any("near-duplicates of a training or dev text: 6 of 46" in note for note in notes)


@pytest.mark.parametrize("seed", range(5))
def test_groups_never_straddle_though_a_class_leads_in_none(seed):
    authors = [f"author {row % 20}" for row in range(200)]
    data = Examples(TEXTS, ["spam" if row < 12 else "ham" for row in range(200)], authors)
    parts = split(data, None, None, seed).parts
    assert sum(len(set(part.groups)) for part in parts) == 20
    assert sorted(text for part in parts for text in part.texts) == sorted(TEXTS)
    assert all(set(part.labels) == {"spam", "ham"} for part in parts)


def test_the_interval_counts_groups_and_other_groups_are_another_run(train):
    rows = [{"text": text, "label": "ab"[row % 2], "author": row % 20} for row, text in enumerate(TEXTS)]
    result = train(rows, group_column="author", epochs=1)
    z, share = 1.959964, result.test_accuracy
    wilson = z * (share * (1 - share) / 4 + z**2 / 64) ** 0.5 / (1 + z**2 / 4)
    assert result.test_interval.high - result.test_interval.low == pytest.approx(2 * wilson)
    assert unhorse.inspect(rows, group_column="author").groups == 20
    with pytest.raises(UnhorseError, match=r"different run: `group_column` was author, now not given\. Name"):
        train(rows, epochs=1)
    with pytest.raises(UnhorseError, match="groups, as `group_column` and near-duplicates make them, was"):
        train([row | {"author": row["author"] % 10} for row in rows], group_column="author", epochs=1)
    with pytest.raises(UnhorseError, match="at least 3 different groups in `group_column`"):
        train([row | {"author": row["author"] % 4} for row in rows], group_column="author")


def test_an_audits_interval_counts_groups():
    rows = [
        {"text": f"a {word} film {row}", "label": word, "author": row % 2}
        for row in range(20)
        for word in "ab"
    ]

    def width(**options):
        audit = unhorse.attack(lambda texts: [[0.9, 0.1]] * len(texts), rows, progress=False, **options)
        return audit.clean_interval.high - audit.clean_interval.low

    assert width(group_column="author") > 0.8 > 0.35 > width()


def test_a_group_too_large_to_test_is_named(train):
    rows = [{"text": text, "label": "ab"[row % 2], "by": min(row, 30)} for row, text in enumerate(TEXTS)]
    notes = train(rows, group_column="by", epochs=1).notes
    assert any("'30', has 170 rows. That is too many" in note for note in notes)
