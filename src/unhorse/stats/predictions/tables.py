"""One table of predictions: which columns hold what, and the runs that they make."""

import ast
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from unhorse.data.class_names import class_name
from unhorse.data.labels import label_sets
from unhorse.data.readers.layout import plain_name
from unhorse.data.readers.sources import open_table
from unhorse.data.readers.tables import Source, Table
from unhorse.data.reading import Reader
from unhorse.data.relabelling import relabelled
from unhorse.data.summaries import without_summaries
from unhorse.errors import UnhorseError, option
from unhorse.notes import Note
from unhorse.settings.data import LabelOptions
from unhorse.settings.types import as_list
from unhorse.settings.verdict import VerdictOptions
from unhorse.stats.predictions.arrays import Column, column_of

# In each role, an earlier name outranks a later one.
_NAMES = {
    "label": "label labels y_true true_label gold_label true truth gold actual target y class category "
    "sentiment tags",
    "prediction": "prediction predictions predicted predicted_label predicted_labels pred preds "
    "pred_label y_pred",
    "score": "probability probabilities proba prob probs score scores y_score y_prob y_proba logit logits",
    "id": "id example_id row_id row idx",
    "text": "text sentence review message comment tweet content tokens",
    "group": "group",
    "fold": "fold",
    "arm": "arm model system method",
    "seed": "seed run",
}
_PER_CLASS = re.compile(r"(?:probability|proba|prob|p|score|logit)[-_.: ](.+)", re.IGNORECASE)
_ROW_NUMBERS = ("", "index", "unnamed: 0", "__index_level_0__")

Rows = dict[str, Column]
"""What a table says of its rows besides predictions, by role: label, id, text, group, fold or skipped."""


@dataclass(frozen=True)
class Piece:
    """One run's predictions, or those of one of its folds."""

    rows: Rows
    predictions: Column
    names: list[str] = field(default_factory=list)
    """What it is called within its table, which may say its arm and seed."""
    arm: str | None = None
    """Its arm, if that was named outright."""


def read_table(source: Source, options: VerdictOptions, notes: list[Note]) -> tuple[Rows, list[Piece]]:
    layout = Reader(**options.given(LabelOptions)).layout()
    known = [*" ".join(_NAMES.values()).split(), *map(str, as_list(options.prediction_column or []))]
    table = open_table(source, replace(layout, chosen=[*layout.chosen, *known])).read()
    if not table.rows:
        raise UnhorseError(f"{table.name} has no rows. Give it a header, and a row for each prediction.")
    of_texts = list(map(plain_name, layout.texts)) or _NAMES["text"].split()
    texts = [at for at, name in enumerate(table.columns) if plain_name(name) in of_texts]
    table = without_summaries(table, texts)
    found = _Columns(table, options).read()
    notes += table.notes
    return found


class _Columns:
    """Gives each column one role. `_free` has those that are left."""

    def __init__(self, table: Table, options: VerdictOptions) -> None:
        self._table = table
        self._options = options
        names = [plain_name(name) for name in table.columns]
        self._free = {name: at for at, name in enumerate(names) if name not in _ROW_NUMBERS}
        if twice := [name for name in self._free if names.count(name) > 1]:
            raise UnhorseError(f"{table.name} has two columns named {twice[0]!r}. Rename one.")

    def read(self) -> tuple[Rows, list[Piece]]:
        chosen, labels = self._chosen("prediction_column"), self._chosen("label_column")
        by_predict = [] if chosen else self._written_by_predict(has_labels=bool(labels))
        rows = self._rows(labels)
        runs = {self._table.columns[at]: self._values([at]) for at in chosen}
        if not self._options.prediction_column and (run := self._named_run(by_predict, rows.get("label"))):
            runs = {"": run}
        roles = ("arm", "seed") if runs else ("seed",)
        keys = [self._names(at, role).values.tolist() for role in roles for at in self._known(role)]
        if not runs and not self._options.prediction_column:
            runs = self._remaining_runs()
        if not keys:
            return rows, [Piece(rows, run, [name]) for name, run in runs.items()]
        places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, key in enumerate(zip(*keys, strict=True)):
            places[key].append(row)
        pieces = []
        for key, own in places.items():
            own_rows = {role: column.take(own) for role, column in rows.items()}
            for name, run in runs.items():
                predictions = replace(run.take(own), name=f"{run.name} ({', '.join(key)})")
                pieces.append(Piece(own_rows, predictions, [*key, name]))
        return rows, pieces

    def _rows(self, labels: list[int]) -> Rows:
        table, are_several = self._table, "predicted_labels" in self._free
        if not self._options.label_column:
            labels = self._known("label") or (self._marks_beside_scores() if are_several else [])
        rows = self._labels(labels, are_several=are_several) if labels else {}
        for at in self._chosen("text_column")[:1] or self._known("text"):
            texts = [" ".join(str(cell).split()) for cell in self._cells(at)]
            rows["text"] = Column(self._title([at]), np.array(texts, dtype=object), table.places)
        groups = self._chosen("group_column") if self._options.group_column else self._known("group")
        roles = {"group": groups, "id": self._known("id"), "fold": self._known("fold")}
        return rows | {role: self._names(at, role) for role, found in roles.items() for at in found}

    def _labels(self, columns: list[int], *, are_several: bool) -> Rows:
        """Read the true labels. A skipped row keeps its place until the files are aligned, with any label."""
        whole, options = self._table, self._options
        skipped = [] if options.skip_label is None else list(map(str, as_list(options.skip_label)))
        table, kept = relabelled(whole, columns, skipped, options.label_threshold)
        if are_several:  # They are read as training reads them.
            sets = [None if one is None else list(one.names) for one in label_sets(table, columns)]
            labels = column_of(f"the labels of {table.name}", sets, table.places)
        else:
            labels = _Columns(table, options)._values(columns)
        if not skipped:
            return {"label": labels}
        places = np.full(len(whole.rows), -1)
        places[kept] = range(len(kept))
        labels = replace(labels.take(places.tolist()), places=whole.places)
        return {"label": labels, "skipped": Column(labels.name, places < 0, whole.places)}

    def _named_run(self, by_predict: list[int], labels: Column | None) -> Column | None:
        """Return the run in columns that are named as predictions or scores, if there are such."""
        if by_predict:
            classes, scores = (self._values([at]) for at in by_predict)
            return replace(classes, confidences=scores.values if scores.values.dtype.kind in "if" else None)
        predicted, scored = self._known("prediction"), self._known("score")
        behind = self._values(scored) if scored else None
        matches = {name: _PER_CLASS.fullmatch(self._table.columns[at]) for name, at in self._free.items()}
        per_class = {name: found[1] for name, found in matches.items() if found}
        if len(per_class) > 1 and (predicted or _are_classes(list(per_class.values()), labels)):
            behind = replace(self._values(self._take(per_class)), header=list(per_class.values()))
        return replace(self._values(predicted), probabilities=behind) if predicted else behind

    def _remaining_runs(self) -> dict[str, Column]:
        hint = "If this column is no run, name those that are with `--prediction-column`."
        try:
            return {
                self._table.columns[at]: replace(self._values([at]), hint=hint) for at in self._free.values()
            }
        except UnhorseError as error:
            raise UnhorseError(f"{error.template} {hint}") from None

    def _chosen(self, setting: str) -> list[int]:
        """Take the columns that a setting names. A file may lack them all, since another may have them."""
        wanted = [plain_name(str(name)) for name in as_list(getattr(self._options, setting) or [])]
        if (lacking := [name for name in wanted if name not in self._free]) and len(lacking) < len(wanted):
            raise UnhorseError(f"{self._table.name} has no column {lacking[0]!r}. Check {option(setting)}.")
        return [] if lacking else self._take(wanted)

    def _known(self, role: str) -> list[int]:
        """Take the column with the role's most usual name, if there is one."""
        names = {name.replace(" ", "_"): name for name in self._free}
        return self._take([names[name] for name in _NAMES[role].split() if name in names][:1])

    def _take(self, names: Iterable[str]) -> list[int]:
        return [self._free.pop(name) for name in dict.fromkeys(names)]

    def _marks_beside_scores(self) -> list[int]:
        """Take the columns of true labels that are named as the columns of their scores are."""
        scored = {found[1] for name in self._free if (found := _PER_CLASS.fullmatch(name))}
        return self._take(name for name in self._free if name in scored)

    def _written_by_predict(self, *, has_labels: bool) -> list[int]:
        """Take the two columns that `unhorse predict` adds: a class, and the probability of that class."""
        others, last = list(self._free)[:-2], list(self._free)[-2:]
        ending = re.fullmatch(r"((?:predicted_)*)label \1probability", " ".join(last))
        is_clear = ending and (ending[1] or has_labels or set(others) & set(_NAMES["label"].split()))
        return self._take(last) if is_clear else []

    def _title(self, places: list[int]) -> str:
        header = ", ".join(repr(self._table.columns[at]) for at in places)
        return f"column {header} of {self._table.name.replace('The data', 'the data')}"

    def _cells(self, at: int) -> list[Any]:
        cells = self._table.cells(at)
        return [
            unicodedata.normalize("NFC", cell.strip()) if isinstance(cell, str) else cell for cell in cells
        ]

    def _names(self, at: int, role: str) -> Column:
        """Read a column of ids, groups, folds, arms or seeds. A row without a group is in one of its own."""
        prefix = "seed " if role == "seed" else ""
        names = [None if cell in (None, "") else prefix + class_name(cell) for cell in self._cells(at)]
        if role == "group":
            names = [name or f"\t{row}" for row, name in enumerate(names)]
        return column_of(self._title([at]), names, self._table.places)

    def _values(self, places: list[int]) -> Column:
        """Read labels or predictions, from one column or as a matrix from several."""
        table = self._table
        parsed = [_parsed(self._cells(at), decimal_comma=table.delimiter == ";") for at in places]
        if len(places) == 1:
            return column_of(self._title(places), parsed[0], table.places)
        column = column_of(self._title(places), list(zip(*parsed, strict=True)), table.places)
        return replace(column, header=[table.columns[at] for at in places])


def _are_classes(names: list[str], labels: Column | None) -> bool:
    """Tell a score for each class from a score for each arm, as in score_old and score_new."""
    if labels is None or all(map(str.isdecimal, names)):
        return True
    first = labels.values[0]
    some = labels.header or (first if isinstance(first, list | np.ndarray) else [first])
    return set(map(class_name, some)) <= set(map(class_name, names))


def _parsed(cells: list[Any], *, decimal_comma: bool) -> list[Any]:
    """Turn a column of written numbers or lists into those. Any other column stays as it is."""

    def number(cell: Any) -> Any:
        if isinstance(cell, list | tuple):
            return list(map(number, cell))
        if cell is None or cell == "" or isinstance(cell, int):
            return cell
        written = str(cell).replace("−", "-")
        written = written.replace(",", ".") if decimal_comma else written
        written = {"true": "1", "false": "0"}.get(written.lower(), written)
        if "_" in written:  # Python would read 1_0 as ten.
            raise ValueError
        return int(written) if re.fullmatch(r"-?\d{1,18}", written) else float(written)

    if all(isinstance(cell, str) and (not cell or (cell[0], cell[-1]) == ("[", "]")) for cell in cells):
        cells = [cell and _written_list(cell) for cell in cells]
    with suppress(ValueError):
        return list(map(number, cells))
    return cells


def _written_list(cell: str) -> Any:
    """Read a list as JSON and Python write it, or as NumPy does, with no commas."""
    if "," in cell:
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell)
        return [item.strip(" '\"") for item in cell[1:-1].split(",")]
    return [item.strip("'\"") for item in re.findall(r"""'[^']*'|"[^"]*"|\S+""", cell[1:-1])]
