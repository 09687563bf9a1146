from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

from unhorse import UnhorseError
from unhorse.data.corpora import lines_of
from unhorse.data.reading import Reader
from unhorse.data.streams import Stream
from unhorse.experiments.language import read_corpus
from unhorse.notes import code_of
from unhorse.settings.commands import LMOptions
from unhorse.text.tokenizer import Tokenizer


def read(corpus, dev=None, test=None, **settings):
    options = LMOptions(corpus=corpus, dev=dev, test=test, **settings)
    split, origin = read_corpus(options, options, [])
    return SimpleNamespace(**vars(split), summary=origin.summary, hashes=origin.hashes, notes=origin.notes)


def spelt(inputs, ids):
    return " ".join(inputs.tokenizer.words[one] for one in ids)


def test_every_form_gives_the_same_streams(corpus, lines, write_csv, tmp_path):
    (tmp_path / "windows").write_bytes(("\ufeff" + "\r\n \r\n".join(lines)).encode())
    (tmp_path / "mac.txt").write_bytes("\r".join(lines).encode())
    (tmp_path / "wide.txt").write_text("\n".join(lines), encoding="utf-16")
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.txt").write_text("\n".join(lines[:100]))
    (tmp_path / "parts/b.txt").write_text("\n".join(lines[100:]))
    table = write_csv(tmp_path / "table.csv", [(line, "x") for line in lines])
    found = [
        read(source) for source in (lines, table, *(tmp_path / n for n in ("windows", "mac.txt", "parts")))
    ]
    for one in [*found, read(tmp_path / "wide.txt", encoding="utf-16")]:
        assert one.hashes == read(corpus).hashes


def test_the_splits_share_out_whole_lines():
    lines = [f"a{number % 20} b{number // 20} c" for number in range(400)]
    inputs = read(lines)
    parts = [spelt(inputs, ids) for ids in (inputs.train, inputs.dev, inputs.test)]
    assert Counter(" ".join([*parts, ""]).split(" <eos> ")[:-1]) == Counter(lines)
    assert [part.count("<eos>") for part in parts] == [320, 40, 40]
    assert not np.array_equal(read(lines, seed=1).test, inputs.test)


def test_a_corpus_on_one_line_is_split_too():
    data = read(["one two three four " * 5000]).summary
    assert (data.train_tokens, data.dev_tokens) == pytest.approx((16_000, 2000), abs=1000)


def test_tokenised_text_is_kept_and_plain_text_is_cut():
    tokenised, plain = [" Mr. <unk> wo n't pay $ N "], ["Well, he won't pay."] * 2
    kept, cut = read(tokenised, tokenised, tokenised), read(plain, plain, ["Well, she won't."])
    assert spelt(kept, kept.test) == "Mr. <unk> wo n't pay $ N <eos>"
    assert spelt(cut, cut.test) == "well , <unk> won't . <eos>"
    assert (kept.summary.test_unknown, cut.summary.test_unknown) == (0, 1)
    assert "does not know 20%" in cut.notes[0]
    assert (code_of(kept.notes[0]), "100%" in kept.notes[0]) == ("test_overlap", True)


def test_the_penn_treebank_has_its_published_counts(shared_data):
    data = read(*(shared_data / f"ptb/{part}.txt" for part in ("train", "valid", "test"))).summary
    assert (data.train_tokens, data.dev_tokens, data.test_tokens) == (929_589, 73_760, 82_430)
    assert data.vocabulary == 10_000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "holds no text"),
        (b" \n\n\t\n", "holds no text"),
        (b"one\ntwo\nthree\nfour\n", "No word occurs twice"),
        (b"a\n", "too few lines"),
        ("café\n".encode("cp1252"), "encoding='cp1252'"),
        ("some text\n".encode("utf-16-le"), "encoding='utf-16-le'"),
    ],
)
def test_what_cannot_be_learnt_from_is_refused(tmp_path, content, message):
    (tmp_path / "c.txt").write_bytes(content)
    with pytest.raises(UnhorseError, match=message):
        read(tmp_path / "c.txt")


def test_a_folder_of_splits_is_not_mixed(tmp_path):
    for name in ("ptb.train.txt", "ptb.test.txt"):
        (tmp_path / name).write_text("a b\n" * 50)
    with pytest.raises(UnhorseError, match="would be mixed"):
        read(tmp_path)


def test_a_stray_unknown_mark_does_not_settle_the_vocabulary():
    lines = ["a b c d"] * 100 + ["rare", "the <unk> mark"]
    assert Stream.of("", lines, Tokenizer.for_lines([], spaces=True)).vocabulary(None) == list("abcd")


def test_files_that_were_joined_are_checked_on_every_line(tmp_path):
    (path := tmp_path / "joined.txt").write_bytes("one\n".encode("utf-8-sig") * 2)
    assert list(lines_of(path, Reader(), [])) == ["one\n", "one\n"]
    path.write_bytes(b"one\n" + "two\n".encode("utf-16-le"))
    with pytest.raises(UnhorseError, match="encoding='utf-16-le'"):
        list(lines_of(path, Reader(), []))
