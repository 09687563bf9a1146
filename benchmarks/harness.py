"""What the benchmark scripts share: their arguments, their caches, and how they print and record rows."""

import argparse
import hashlib
import json
import platform
import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIGURES = ROOT / "benchmarks" / "figures"
_NOT_OF_THE_FIGURE = {
    "--data",
    "--out",
    "--victims",
    "--textattack",
    "--record",
    "--workers",
    "--sheet",
    "--answers",
}


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    usual = ROOT.parent / "shared" / "data"
    arguments.add_argument("--data", type=Path, default=usual, help="the folder that benchmarks.data built")
    arguments.add_argument("--json", action="store_true", help="print the rows as JSON")
    arguments.add_argument("--record", metavar="NAME", help="keep the rows as benchmarks/figures/NAME.json")
    return arguments


@cache
def code_key(root=ROOT):
    """Return a hash of all the code and tables that a figure can depend on."""
    digest = hashlib.sha256()
    for file in sorted([*root.glob("src/**/*"), *root.glob("benchmarks/**/*.py")]):
        if file.is_file() and "__pycache__" not in file.parts:
            digest.update(file.relative_to(root).as_posix().encode() + b"\0" + file.read_bytes())
    return digest.hexdigest()[:12]


def add_cache(arguments, name, flag="--out"):
    """Add the folder that keeps finished work. Each state of the code has its own, so none is stale."""
    arguments.add_argument(
        flag,
        type=lambda folder: Path(folder, code_key()),
        default=str(ROOT / "runs" / name),
        help="keeps finished work, so that the same command on the same code goes on",
    )


def show(rows, given):
    """Print the rows as JSON or as a Markdown table, and record them if that was asked for."""
    print(json.dumps(rows, indent=2) if given.json else markdown(rows))
    if given.record:
        figures = {"format": 1, "command": _command(), "processor": _processor(), "commit": _commit()}
        FIGURES.mkdir(exist_ok=True)
        text = json.dumps(figures | {"rows": rows}, indent=1, ensure_ascii=False)
        (FIGURES / f"{given.record}.json").write_text(text + "\n", encoding="utf-8")


def markdown(rows):
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[_cell(row.get(column, "")) for column in columns] for row in rows]
    headings = [column[:1].upper() + column[1:] if column[:7] != "unhorse" else column for column in columns]
    return "\n".join(f"| {' | '.join(line)} |" for line in [headings, ["---"] * len(columns), *cells])


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if type(value) is int else str(value)


def _command():
    words = sys.argv[1:]
    pairs = zip(["", *words], words, strict=False)
    kept = [word for before, word in pairs if not {before, word} & _NOT_OF_THE_FIGURE]
    return shlex.join(["python", "-m", sys.modules["__main__"].__spec__.name, *kept])


def _processor():
    described = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    return named[1] if named else platform.processor()


def _commit():
    """Return the commit, with a plus sign if the code differs from it."""

    def git(*words):
        return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True, check=True).stdout

    changed = git("status", "--porcelain", "src", "benchmarks/*.py")
    return git("rev-parse", "--short=7", "HEAD").strip() + "+" * bool(changed)
