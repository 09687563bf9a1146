"""Writes the recorded figures into the docs' tables.

A page asks for a table with `<!-- figures: NAME ... -->`, and ends the place for it with `<!-- end -->`.
"""

import json
import re

from benchmarks.harness import FIGURES, ROOT, markdown

PLACE = re.compile(r"(<!-- figures: ([\w -]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def table(names, folder):
    records = [json.loads((folder / f"{name}.json").read_bytes()) for name in names]
    sources = dict.fromkeys(
        f"`{record['command']}` ({record['processor']}, commit {record['commit']})" for record in records
    )
    rows = [row for record in records for row in record["rows"]]
    return f"\n{markdown(rows)}\n\nFrom {', and '.join(sources)}.\n"


def with_tables(text, folder=FIGURES):
    return PLACE.sub(lambda found: found[1] + table(found[2].split(), folder) + found[3], text)


if __name__ == "__main__":
    for page in (ROOT / "docs").rglob("*.md"):
        page.write_text(with_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
