"""Which rows a hardening run trains and tests on. Nothing is trained here."""

import json

import pytest
from messages import made_up_messages

from unhorse import UnhorseError
from unhorse.data.examples import Examples
from unhorse.experiments.hardening.experiment import read_hardening
from unhorse.experiments.hardening.rows import read_pooled
from unhorse.models.training_rows import read_splits, write_splits
from unhorse.settings.commands import HardenOptions
from unhorse.settings.training import Settings

ROWS = made_up_messages(150)


@pytest.fixture
def data(write_csv, tmp_path):
    return write_csv(tmp_path / "data.csv", ROWS)


def splits_of(*sources, **options):
    return read_hardening(HardenOptions(data=list(sources), **options))[0].splits[0]


def audit_of(rows, folder):
    folder.mkdir()
    (folder / "run.json").write_text("{}")
    examples = [
        {"original": text, "adversarial": f"zz {text[::-1]}", "label": label, "edits": []}
        for text, label in rows
    ]
    (folder / "examples.jsonl").write_text("".join(json.dumps(one) + "\n" for one in examples))
    return folder


def test_a_file_for_each_class_is_split_as_one_file_is(data, write_csv, tmp_path):
    files = [
        write_csv(tmp_path / f"{kind}.csv", [row for row in ROWS if row[1] == kind])
        for kind in ("ham", "spam")
    ]
    assert splits_of(*files) == splits_of(data)


@pytest.mark.parametrize("name", ["", "examples.jsonl"])
def test_only_examples_made_from_training_rows_are_trained_on(data, tmp_path, name):
    plain, retrained = splits_of(data), splits_of(data, audit_of(ROWS, tmp_path / "audit") / name)
    assert (retrained.dev, retrained.test) == (plain.dev, plain.test)
    added = retrained.train.take(range(len(plain.train), len(retrained.train)))
    made = [
        (f"zz {text[::-1]}", label) for text, label in zip(plain.train.texts, plain.train.labels, strict=True)
    ]
    assert sorted(zip(added.texts, added.labels, strict=True)) == sorted(made)


def test_an_audit_that_found_nothing_adds_nothing(data, tmp_path):
    assert splits_of(data, audit_of([], tmp_path / "audit")) == splits_of(data)


def test_a_disguised_copy_of_a_held_out_row_is_not_trained_on(data, write_csv, tmp_path):
    cyrillic = str.maketrans("aeo", "аео")
    splits = splits_of(data, write_csv(tmp_path / "new.csv", [(t.translate(cyrillic), c) for t, c in ROWS]))
    train, dev, test = ({text.translate(cyrillic) for text in part.texts} for part in splits.parts)
    assert len(train) > 50
    assert not train & (dev | test)


def test_a_grown_file_is_never_tested_on_what_the_starting_model_learnt(data, tmp_path):
    def grown(init):
        options = HardenOptions(data=ROWS + made_up_messages(90, seed=1))
        return read_pooled(options, Settings(init=init))[0].splits[0]

    first = splits_of(data)
    assert set(first.train.texts) & set(grown(None).test.texts)
    write_splits(tmp_path, first, {})
    second = grown(tmp_path)
    for before, now in zip(first.parts, second.parts, strict=True):
        assert set(before.texts) < set(now.texts)
    assert sum(map(len, second.parts)) == 240

    # A third run still knows the first one's training rows, although the second did not list them.
    other = Examples(["a text"], ["ham"])
    write_splits(tmp_path, type(first)(other, other, other, first.classes), read_splits(tmp_path))
    assert not set(first.train.texts) & set(grown(tmp_path).test.texts)


def test_examples_need_data_and_its_labels(data, tmp_path):
    audit = audit_of([("win a prize", "junk")], tmp_path / "audit")
    with pytest.raises(UnhorseError, match="not enough to train on"):
        splits_of(audit)
    with pytest.raises(UnhorseError, match=r"labels that the data lacks: \['junk'\]"):
        splits_of(data, audit)
    (audit / "examples.jsonl").unlink()
    with pytest.raises(UnhorseError, match="no finished audit"):
        splits_of(data, audit)


def test_plentiful_harmless_rows_help_to_set_the_threshold(data):
    rows = [row for at, row in enumerate(made_up_messages(450)) if row[1] == "ham" or at % 9 == 0]
    plain, topped = (
        read_hardening(HardenOptions(data=rows * 2, target=one))[0].splits[0] for one in (None, "ham")
    )
    moved = topped.dev.labels[len(plain.dev) :]
    assert moved == ["ham"] * len(moved)
    assert (
        len(moved)
        == len(plain.train) - len(topped.train)
        == pytest.approx(plain.train.labels.count("ham") / 5, abs=2)
    )
    assert topped.test == plain.test
    assert not set(topped.dev.texts) & set(topped.train.texts)
    assert splits_of(data, target="spam") == splits_of(data)
