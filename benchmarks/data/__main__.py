"""Builds the folder of public data sets that the benchmarks take as --data, or verifies one.

Each file is checked against the row count and SHA-256 in manifest.json; one that is right is not fetched.
The sets belong to their authors, under their own terms.
"""

import argparse
import functools
import gzip
import hashlib
import json
import sys
import tempfile
from pathlib import Path
from urllib.request import urlopen

import duckdb

from benchmarks.data.sources import SOURCES

MANIFEST = json.loads(Path(__file__).with_name("manifest.json").read_bytes())
TYPES = {str: "VARCHAR", list: "VARCHAR[]"}


def fingerprint(path):
    """Of the content, since the bytes of Parquet and gzip files vary with the writer."""
    if path.suffix == ".parquet":
        table = duckdb.read_parquet(str(path), hive_partitioning=False)
        rows = table.fetchall()
        count, content = len(rows), json.dumps([table.columns, *rows]).encode()
    else:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        count = len(json.loads(content)) if ".json" in path.suffixes else content.count(b"\n")
    return {"rows": count, "sha256": hashlib.sha256(content).hexdigest()}


def is_right(path, expected):
    try:
        return fingerprint(path) == expected
    except Exception:  # Missing, or damaged in any way.
        return False


def download(url):
    try:
        with urlopen(url, timeout=60) as response:
            return response.read()
    except OSError as error:
        raise OSError(f"cannot fetch {url}: {error}") from error


def write_parquet(rows, path):
    if not rows:
        raise ValueError("the source has no rows")
    lines = path.with_suffix(".jsonl")
    lines.write_text("".join(json.dumps(row) + "\n" for row in rows))
    columns = {name: TYPES[type(value)] for name, value in rows[0].items()}
    table = duckdb.read_json(str(lines), columns=columns, format="newline_delimited", hive_partitioning=False)
    table.write_parquet(str(path), compression="zstd")


def save(content, folder, file):
    """The file gets its place only once it has passed the check."""
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / file
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        draft = Path(scratch, target.name)
        if draft.suffix == ".parquet":
            write_parquet(content, draft)
        else:
            draft.write_bytes(content)
        if (found := fingerprint(draft)) != MANIFEST[file]:
            describe = "{rows} rows with SHA-256 {sha256}".format_map
            raise ValueError(f"expected {describe(MANIFEST[file])}, but the source gives {describe(found)}")
        target.parent.mkdir(exist_ok=True)
        draft.replace(target)


def build(folder, name):
    """Returns the set's files that could not be built."""
    fetch, failed = functools.cache(download), []
    for part, (convert, *urls) in SOURCES[name].items():
        file = f"{name}/{part}"
        if is_right(folder / file, MANIFEST[file]):
            print(f"{file}: verified", flush=True)
            continue
        try:
            save(convert(*map(fetch, urls)), folder, file)
        except Exception as error:  # A source may have changed in any way, and must not stop the others.
            print(f"{file}: {type(error).__name__}: {error}", file=sys.stderr)
            failed.append(file)
        else:
            print(f"{file}: built", flush=True)
    return failed


def main(words=None):
    arguments = argparse.ArgumentParser(prog="python -m benchmarks.data", description=__doc__)
    arguments.add_argument("folder", type=Path)
    arguments.add_argument(
        "--only", nargs="+", choices=SOURCES, default=SOURCES, metavar="NAME", help="some of: %(choices)s"
    )
    given = arguments.parse_args(words)
    if failed := [file for name in given.only for file in build(given.folder, name)]:
        sys.exit(f"Not built: {', '.join(failed)}")


if __name__ == "__main__":
    main()
