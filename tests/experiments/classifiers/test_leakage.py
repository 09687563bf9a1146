import json
import random
import re
from types import SimpleNamespace

import pytest
from noted import note_of

import unhorse
from unhorse import UnhorseError
from unhorse.data import duplicates
from unhorse.data.examples import Examples
from unhorse.data.splits import split
from unhorse.experiments.classifiers import leakage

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
    assert ": 800." in note_of(result, "near_duplicates")
    found = unhorse.inspect([*COPIES, COPIES[0]])
    assert (found.duplicates, found.near_duplicates, found.groups) == (1, 800, None)


def test_given_files_are_used_whole_and_their_copies_counted(train):
    result = train(COPIES[::5], dev=COPIES[:1], test=[*COPIES[1:50:5], COPIES[0], ("new", "a")], epochs=1)
    assert (result.data.test_rows, result.data.test_overlap) == (12, 1)
    assert "10 of 12" in note_of(result, "test_near_duplicates")


@pytest.mark.parametrize("groups", [{}, {"hash.groups": None}])
def test_a_finished_run_with_no_hash_of_its_groups_reprints(train, tmp_path, groups):
    before = train(COPIES)
    record = json.loads((tmp_path / "run.json").read_text())
    del record["identity"]["hash.groups"]
    (tmp_path / "run.json").write_text(json.dumps({"format": 2, "identity": record["identity"] | groups}))
    assert train(COPIES) == before


def test_a_class_of_one_template_is_split_up_with_a_note(train):
    rows = [(f"Your code is {100_000 + number}", "code") for number in range(30)]
    result = train(rows + [(text, "other") for text in TEXTS], epochs=1)
    assert "near_duplicates_split" in result.note_codes
    assert "6 of 46" in note_of(result, "test_near_duplicates")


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
    result = train(rows, group_column="by", epochs=1)
    assert "'30', has 170 rows" in note_of(result, "untested_group")


def test_a_given_file_without_the_group_column_is_ungrouped(train):
    rows = [{"text": text, "label": "ab"[row % 2], "by": row // 4} for row, text in enumerate(TEXTS)]
    test = [(row["text"], row["label"]) for row in rows[160:]]
    result = train(rows[:160], test=test, group_column="by", epochs=1)
    z, share = 1.959964, result.test_accuracy
    wilson = z * (share * (1 - share) / 40 + z**2 / 6400) ** 0.5 / (1 + z**2 / 40)
    assert result.test_interval.high - result.test_interval.low == pytest.approx(2 * wilson)
    assert any("no column 'by', so its rows are taken as ungrouped" in note for note in result.notes)
    with pytest.raises(UnhorseError, match="has no column 'by'"):
        train(test, test=rows, group_column="by")


@pytest.mark.parametrize(
    ("author", "short"),
    [
        (lambda row: row, []),
        (lambda row: row // 4, []),
        (lambda row: min(row, 2), [("dev", "2", "16"), ("test", "2", "40")]),
        (lambda row: min(row // 33, 3) % 3, [("training", "68", "144")]),
    ],
)
def test_a_split_that_groups_leave_far_too_small_is_named(author, short):
    groups, notes = [f"{label} {author(row)}" for label in "ab" for row in range(100)], []
    data = Examples(TEXTS, [group[0] for group in groups], groups)
    leakage.split_rows({"data": data}, 0, notes)
    assert re.findall(r"the (\w+) split (\d+) rows in place of (\d+)", " ".join(notes)) == short


def test_each_text_is_cut_into_words_once_and_test_rows_have_no_say_in_the_split(monkeypatch):
    cut, words = [], duplicates._words
    monkeypatch.setattr(duplicates, "_words", lambda text: cut.append(text) or words(text))
    labels = ["ab"[row % 2] for row in range(200)]
    data = Examples(TEXTS, labels, [str(row) for row in range(200)])
    linking = Examples([f"{text}!" for text in TEXTS[:50]], labels[:50], ["199"] * 50)
    (splits,), _ = leakage.split_rows({"data": data, "test": linking}, 0, leaks := [])
    assert sorted(cut) == sorted(TEXTS + linking.texts)
    assert "50 of 50" in leaks[-1]
    assert splits.dev == split(data, None, data.take([0]), 0).dev


class Dataset(list):
    """Stands in for a `datasets.Dataset` whose label is a `ClassLabel`."""

    features = {"label": SimpleNamespace(names=["pos", "neg"])}  # noqa: RUF012


NUMBERED = [{"text": text, "label": row % 2} for row, text in enumerate(TEXTS)]


@pytest.mark.parametrize(
    ("training", "test", "classes"),
    [(Dataset, list, ["0", "1"]), (list, Dataset, ["0", "1"]), (Dataset, Dataset, ["neg", "pos"])],
)
def test_a_dataset_goes_with_a_file_that_has_only_its_numbers(tmp_path, training, test, classes):
    result = unhorse.train(training(NUMBERED), tmp_path, test=test(NUMBERED[:20]), model="nbsvm")
    assert result.data.classes == classes
    assert result.test_accuracy > 0.8  # They are training rows, so swapped classes would score near 0.
