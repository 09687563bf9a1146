import gzip
import hashlib
import io
import json
import tarfile

import duckdb
import pytest

from benchmarks.data import __main__ as command
from benchmarks.data.sources import SOURCES


def archive(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(f"aclImdb/{name}")
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return packed.getvalue()


REVIEWS = archive(
    {
        "train/pos/0_9.txt": "Fine.<br />Yes\x85 ",
        "train/neg/10_1.txt": "Tenth",
        "train/neg/2_3.txt": "Second",
        "train/unsup/0_0.txt": "Unrated",
        "train/urls_neg.txt": "not a review",
        "test/neg/0_2.txt": "Held out",
    }
)
TEXT_LABEL = ["text", "label"]
# A file -> its upstream files, and then its columns and rows, or its row count and content.
CASES = {
    "ag_news/test.parquet": (
        [b'"3","Oats, up","A ""big"" rise\\now "\n"4","Moon","Seen"\n"1","a","b"\n"2","c","d"\n'],
        TEXT_LABEL,
        [
            ('Oats, up A "big" rise\\now ', "Business"),
            ("Moon Seen", "Sci/Tech"),
            ("a b", "World"),
            ("c d", "Sports"),
        ],
    ),
    "banking77/train.parquet": (
        [b'text,category\r\n"\nLost, I fear",lost_card\r\n2020-01-01,date\r\n'],
        TEXT_LABEL,
        [("\nLost, I fear", "lost_card"), ("2020-01-01", "date")],
    ),
    "german_tweets/dev.parquet": (
        ['Öde \n"Naja\u2028so\nSüß 😊'.encode(), b"0\n1\n2"],
        TEXT_LABEL,
        [("Öde", "negative"), ('"Naja\u2028so', "neutral"), ("Süß 😊", "positive")],
    ),
    "imdb/train.parquet": (
        [REVIEWS],
        TEXT_LABEL,
        [("Second", "negative"), ("Tenth", "negative"), ("Fine.<br />Yes\x85 ", "positive")],
    ),
    "imdb/test.parquet": ([REVIEWS], TEXT_LABEL, [("Held out", "negative")]),
    "misspellings/english.json": ([b'{\n"oat": ["ote"]\n}'], 1, b'{\n"oat": ["ote"]\n}'),
    "mr/all.parquet": (
        [b" warm \x85 caf\xe9 . \nfun\n", b"flat . \n"],
        TEXT_LABEL,
        [("warm … café .", "positive"), ("fun", "positive"), ("flat .", "negative")],
    ),
    "offensive/test.parquet": (
        [b"@user hello  \n@user go away \n", b"0\n1\n"],
        TEXT_LABEL,
        [("@user hello", "not-offensive"), ("@user go away", "offensive")],
    ),
    "ptb/valid.txt": ([b" a <unk> \n N oats \n"], 2, b" a <unk> \n N oats \n"),
    "sms_spam/all.parquet": (
        ['ham\t"See you \nspam\tWin £5\n'.encode()],
        TEXT_LABEL,
        [('"See you ', "ham"), ("Win £5", "spam")],
    ),
    "sst2_sentences/dev.parquet": (
        ["1 a fine soufflé .\n0 it is n't .\n".encode()],
        TEXT_LABEL,
        [("a fine soufflé .", "positive"), ("it is n't .", "negative")],
    ),
    "synonyms/counterfitted_neighbors.json.gz": ([b'{"a": [], "b": ["c"]}'], 2, b'{"a": [], "b": ["c"]}'),
    "trec6/train.parquet": (
        [b"0 Why \xf0 ?\n1 What ?\n2 Short for ?\n3 Who ?\n4 Where ?\n5 When ?\n"],
        TEXT_LABEL,
        [
            ("Why ð ?", "description"),
            ("What ?", "entity"),
            ("Short for ?", "abbreviation"),
            ("Who ?", "human"),
            ("Where ?", "location"),
            ("When ?", "numeric"),
        ],
    ),
    "wnut17/train.parquet": (
        [b'Ann\tB-person\n"\tO\n\t\nHi\tO\n\nOslo\tB-location\n\n'],
        ["tokens", "tags"],
        [(["Ann", '"'], ["B-person", "O"]), (["Hi"], ["O"]), (["Oslo"], ["B-location"])],
    ),
}
SMS, PTB = "sms_spam/all.parquet", "ptb/valid.txt"


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Leaves the command only the sources that a test adds, which are local. Returns the upstream files."""
    monkeypatch.setattr(command, "SOURCES", {})
    monkeypatch.setattr(command, "MANIFEST", {})

    def add(file):
        upstream, shape, expected = CASES[file]
        name, part = file.split("/")
        convert, *urls = SOURCES[name][part]
        paths = [tmp_path / f"{name}-{index}" for index in range(len(urls))]
        for path, content in zip(paths, upstream, strict=True):
            path.write_bytes(content)
        command.SOURCES.setdefault(name, {})[part] = (convert, *(path.as_uri() for path in paths))
        if part.endswith(".parquet"):
            shape, expected = len(expected), json.dumps([shape, *expected]).encode()
        command.MANIFEST[file] = {"rows": shape, "sha256": hashlib.sha256(expected).hexdigest()}
        return paths

    return add


@pytest.fixture
def out(tmp_path):
    return tmp_path / "size=full" / "data"  # DuckDB can take such a name for a column.


def listing(folder):
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))


@pytest.mark.parametrize("file", CASES)
def test_a_file_is_built_from_its_upstream_format(file, serve, out):
    serve(file)
    command.main([str(out)])
    _, columns, expected = CASES[file]
    if file.endswith(".parquet"):
        table = duckdb.read_parquet(str(out / file), hive_partitioning=False)
        assert (table.columns, table.fetchall()) == (columns, expected)
    else:
        content = (out / file).read_bytes()
        assert (gzip.decompress(content) if file.endswith(".gz") else content) == expected
    assert listing(out) == [file.split("/")[0], file]


def test_every_file_has_a_manifest_entry_and_every_set_a_case():
    assert set(command.MANIFEST) == {f"{name}/{part}" for name in SOURCES for part in SOURCES[name]}
    assert {file.split("/")[0] for file in CASES} == set(SOURCES)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"ham\tOne\n", "expected 2 rows with SHA-256"),
        (b"ham\tOne\nspam\tTwo\n", "the source gives 2 rows with SHA-256"),
        (b"<html>Moved</html>", "ValueError"),
        (None, "cannot fetch file:"),
    ],
)
def test_a_bad_source_is_named_leaves_nothing_and_spares_the_others(content, reason, serve, out, capsys):
    (source,), _ = serve(SMS), serve(PTB)
    source.unlink()
    if content:
        source.write_bytes(content)
    with pytest.raises(SystemExit, match=f"^Not built: {SMS}$"):
        command.main([str(out)])
    error = capsys.readouterr().err
    assert error.startswith(f"{SMS}: ")
    assert reason in error
    assert listing(out) == ["ptb", PTB]


def test_a_right_file_is_not_fetched_and_a_damaged_one_is_replaced(serve, out, capsys):
    _, (source,) = serve(SMS), serve(PTB)
    command.main([str(out)])
    source.unlink()
    (out / SMS).write_bytes(b"cut short")
    command.main([str(out)])
    assert capsys.readouterr().out.splitlines()[2:] == [f"{SMS}: built", f"{PTB}: verified"]
    assert command.fingerprint(out / SMS) == command.MANIFEST[SMS]


def test_only_the_named_sets_are_built(serve, out):
    serve(SMS), serve(PTB)
    command.main([str(out), "--only", "ptb"])
    assert listing(out) == ["ptb", PTB]


def test_files_that_share_a_source_fetch_it_once(serve, out, monkeypatch):
    (source,), _ = serve("imdb/train.parquet"), serve("imdb/test.parquet")
    fetched, real = [], command.download
    monkeypatch.setattr(command, "download", lambda url: fetched.append(url) or real(url))
    command.main([str(out)])
    assert fetched == [source.as_uri()]


@pytest.mark.slow
def test_the_manifest_matches_the_data_sets(shared_data):
    assert {file: command.fingerprint(shared_data / file) for file in command.MANIFEST} == command.MANIFEST
