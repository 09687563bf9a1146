import gzip
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from unhorse import UnhorseError
from unhorse.text.synonyms.assembly import threat_notes
from unhorse.text.synonyms.english import english
from unhorse.text.synonyms.transformations import CloseSynonyms, SynonymTable

WORDS = json.dumps({"Café": ["bistro"]}, ensure_ascii=False)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", WORDS.encode()),
        ("t.json", WORDS.encode("utf-8-sig") + b"\r\n"),
        ("t.json", WORDS.encode("utf-16")),
        ("t.json", b'{"caf\\u00e9 ": [" bistro "]}'),
        ("t.json", json.dumps({"café": ["bistro"], "café\x85": []}).encode()),
        ("T.JSON.GZ", gzip.compress(WORDS.encode(), mtime=0)),
    ],
)
def test_a_table_as_people_save_it(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    proposals = SynonymTable.read(tmp_path / name).propose("CAFÉ tea", [(0, 4), (5, 8)])
    assert dict(proposals) == {(0, 4): ["bistro"], (5, 8): ()}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.json", b"good,fine", "cannot be read"),
        ("t.json", WORDS.encode("cp1252"), "UTF-8"),
        ("t.json.gz", gzip.compress(WORDS.encode(), mtime=0)[:-9], "cannot be read"),
        ("t.json", b'{"good": ["\\ud83d"]}', "surrogates"),
        ("t.json", b"[]", "holds no table"),
        ("t.json", b'{"good": "fine"}', "'good' has no list of words"),
    ],
)
def test_a_bad_table_names_its_fault(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnhorseError, match=message):
        SynonymTable.read(tmp_path / name)


@pytest.mark.parametrize(
    ("word", "close", "far"),
    [("movies", "films", "pictures"), ("began", "started", "got"), ("awful", "terrible", "awesome")],
)
def test_synonyms_are_inflected_and_the_close_ones_keep_to_the_common_sense(word, close, far):
    assert {close, far} <= set(english().synonyms[word])
    assert {close, far} & set(english().close_to(word, "so", "")) == {close}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("I love it", ["adore"]),
        ("their love grew", []),
        ("to film it", []),
        ("a film student.", []),
        ("a long film", ["movie"]),
    ],
)
def test_the_word_before_tells_the_part_of_speech(text, found):
    span = re.search("love|film", text).span()
    assert dict(CloseSynonyms().propose(text, [span]))[span][:1] == found


@pytest.mark.slow
def test_the_script_derives_the_tables_that_ship(tmp_path):
    if not Path("/usr/share/wordnet").is_dir():
        pytest.skip("install Debian's wordnet-base")
    root, tables = Path(__file__).parents[2], "src/unhorse/text/synonyms/english.json.gz"
    for part in ("scripts", "src/unhorse/text/synonyms"):
        shutil.copytree(root / part, tmp_path / part)
    (tmp_path / tables).unlink()
    subprocess.run([sys.executable, tmp_path / "scripts/derive_english.py"], check=True)
    made, shipped = (gzip.decompress((folder / tables).read_bytes()) for folder in (tmp_path, root))
    assert json.loads(made) == json.loads(shipped)


def test_only_a_masked_model_comes_with_a_warning(tmp_path):
    (tmp_path / "config.json").touch()
    assert threat_notes(None) == threat_notes(["wordnet", "typos", "tables/mine.json"]) == []
    for name in ("mlm", "owner/name", str(tmp_path)):
        (note,) = threat_notes(["wordnet", name])
        assert note.startswith(f"--substitutes {name} ")
        assert "change the meaning" in note
