"""What the benchmark scripts share: their arguments, and how they print rows."""

import argparse
import json
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def parser(description):
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data", help="the data sets")
    arguments.add_argument("--json", action="store_true", help="print the rows as JSON")
    return arguments


def show(rows, as_json):
    """As JSON, or as a Markdown table."""
    if as_json:
        print(json.dumps(rows, indent=2))
        return
    columns = list(dict.fromkeys(key for row in rows for key in row))
    cells = [[row.get(column, "") for column in columns] for row in rows]
    for line in [columns, ["---"] * len(columns), *cells]:
        print("|", " | ".join(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in line), "|")
