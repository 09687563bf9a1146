"""The flags that change labels before they are read: `--skip-label` and `--label-threshold`."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from unhorse.data.columns import label_key
from unhorse.data.labels import quantities
from unhorse.data.readers.tables import Table, quoted
from unhorse.errors import UnhorseError, option


def relabelled(
    table: Table, columns: Sequence[int], skipped: Collection[str], threshold: float | None
) -> tuple[Table, list[int]]:
    """Return the table without the rows of `skipped` labels and with its scores cut, and the rows kept."""
    kept = list(range(len(table.rows)))
    if keys := set(map(label_key, skipped)):
        kept = [row for row in kept if keys.isdisjoint(label_key(table.rows[row][at]) for at in columns)]
        if not kept:
            raise UnhorseError(f"{table.name}: `--skip-label` leaves no row. Check `--label-column`.")
        if others := set(range(len(table.rows))).difference(kept):
            table.note("labels_skipped", f"skipped {table.locate_rows(others)} labelled {quoted(skipped)}.")
        else:
            table.note("no_labels_skipped", f"no row is labelled {quoted(skipped)}, so none was skipped.")
        table = replace(
            table, rows=[table.rows[row] for row in kept], places=[table.places[row] for row in kept]
        )
    return table if threshold is None else _cut(table, columns, threshold), kept


def _cut(table: Table, columns: Sequence[int], threshold: float) -> Table:
    rows = list(map(list, table.rows))
    for column in columns:
        scores = quantities(table, column, option("label_threshold"))
        for row, score in zip(rows, scores, strict=True):
            row[column] = None if score is None else int(float(score) >= threshold)
    high = sum(any(row[column] for column in columns) for row in rows)
    names = quoted([table.columns[column] for column in columns])
    table.note(
        "labels_cut",
        f"a score of {threshold:g} or more in {names} is 1, and a lower one is 0. "
        f"Rows with a 1: {high:,} of {len(rows):,}.",
    )
    return replace(table, rows=rows, class_names={})
