"""One table of predictions: which columns hold what, and the runs that they make."""

import ast
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from unhorse.data.label_forms import label_sets
from unhorse.data.readers.layout import plain_name
from unhorse.data.readers.sources import open_table
from unhorse.data.readers.tables import Source, Table
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError, option
from unhorse.settings.data import LabelOptions
from unhorse.settings.types import as_list
from unhorse.settings.verdict import VerdictOptions
from unhorse.stats.predictions.arrays import Column, column_of
from unhorse.stats.predictions.targets import class_name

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


@dataclass(frozen=True)
class Rows:
    """What a table says of its rows, besides predictions."""

    label: Column | None = None
    id: Column | None = None
    text: Column | None = None
    group: Column | None = None
    fold: Column | None = None

    def given(self) -> dict[str, Column]:
        return {one.name: column for one in fields(self) if (column := getattr(self, one.name)) is not None}

    def take(self, rows: Sequence[int]) -> "Rows":
        return Rows(**{role: column.take(rows) for role, column in self.given().items()})


@dataclass(frozen=True)
class Piece:
    """One run's predictions, or those of one of its folds."""

    rows: Rows
    predictions: Column
    names: list[str] = field(default_factory=list)
    """What it is called within its table, which may say its arm and seed."""


def read_table(source: Source, options: VerdictOptions, notes: list[str]) -> tuple[Rows, list[Piece]]:
    layout = Reader(**options.given(LabelOptions)).layout()
    known = [*" ".join(_NAMES.values()).split(), *map(str, _wanted(options.prediction_column))]
    table = open_table(source, replace(layout, chosen=[*layout.chosen, *known])).read()
    if not table.rows:
        raise UnhorseError(f"{table.name} has no rows. Give it a header, and a row for each prediction.")
    notes += table.notes
    return _Columns(table, options).read()


def _wanted(names: Any) -> list[Any]:
    return [] if names is None else as_list(names)


class _Columns:
    """Gives each column one role. `_free` has those that are left."""

    def __init__(self, table: Table, options: VerdictOptions) -> None:
        self._table, self._options = table, options
        self._free = {at: plain_name(name) for at, name in enumerate(table.columns)}
        self._free = {at: name for at, name in self._free.items() if name not in _ROW_NUMBERS}
        names = list(self._free.values())
        if twice := [name for name in names if names.count(name) > 1]:
            raise UnhorseError(f"{table.name} has two columns named {twice[0]!r}. Rename one.")

    def read(self) -> tuple[Rows, list[Piece]]:
        options, table = self._options, self._table
        chosen = self._chosen("prediction_column")
        labels = self._chosen("label_column")
        labelled = [] if chosen else self._written_by_predict(has_labels=bool(labels))
        several = "predicted_labels" in self._free.values()
        if not labels and not options.label_column:
            labels = self._known("label") or (self._marks_beside_scores() if several else [])
        roles = {
            "label": [] if several else labels,
            "group": self._chosen("group_column") or self._known("group"),
            "text": self._chosen("text_column")[:1] or self._known("text"),
            "id": self._known("id"),
            "fold": self._known("fold"),
        }
        rows = Rows(**{role: self._column(found, role) for role, found in roles.items() if found})
        if several and labels:
            rows = replace(rows, label=self._label_sets(labels))
        runs = {table.columns[at]: self._column([at]) for at in chosen} or self._named_run(labelled, rows)
        keys = [
            self._column(found, role)
            for role in ("arm", "seed")
            if (runs or role == "seed") and (found := self._known(role))
        ]
        if not runs and not options.prediction_column:
            hint = "If this column is no run, name those that are with `--prediction-column`."
            try:
                runs = {table.columns[at]: replace(self._column([at]), hint=hint) for at in self._free}
            except UnhorseError as error:
                raise UnhorseError(f"{error.template} {hint}") from None
        if not keys:
            return rows, [Piece(rows, run, [name]) for name, run in runs.items()]
        places: dict[tuple[str, ...], list[int]] = defaultdict(list)
        for row, key in enumerate(zip(*(column.values.tolist() for column in keys), strict=True)):
            places[key].append(row)
        return rows, [
            Piece(rows.take(own), replace(run.take(own), name=f"{run.name} ({', '.join(key)})"), [*key, name])
            for key, own in places.items()
            for name, run in runs.items()
        ]

    def _chosen(self, setting: str) -> list[int]:
        """Take the columns that a setting names. A file may lack them all, since another may have them."""
        wanted = [plain_name(str(name)) for name in _wanted(getattr(self._options, setting))]
        places = {name: at for at, name in self._free.items()}
        if (lacking := [name for name in wanted if name not in places]) and len(lacking) < len(wanted):
            raise UnhorseError(f"{self._table.name} has no column {lacking[0]!r}. Check {option(setting)}.")
        return self._take([] if lacking else [places[name] for name in wanted])

    def _known(self, role: str) -> list[int]:
        places = {name.replace(" ", "_"): at for at, name in self._free.items()}
        return self._take([places[name] for name in _NAMES[role].split() if name in places][:1])

    def _take(self, places: list[int]) -> list[int]:
        for at in places:
            self._free.pop(at, None)
        return places

    def _marks_beside_scores(self) -> list[int]:
        """Take the columns of true labels that are named as the columns of their scores are."""
        scored = {found[1] for name in self._free.values() if (found := _PER_CLASS.fullmatch(name))}
        return self._take([at for at, name in self._free.items() if name in scored])

    def _label_sets(self, places: list[int]) -> Column:
        """Read several labels a row as training does."""
        found = [one and list(one.names) for one in label_sets(self._table, places, [])]
        return column_of(f"the labels of {self._table.name}", found, self._table.places)

    def _written_by_predict(self, *, has_labels: bool) -> list[int]:
        """Take the two columns that `unhorse predict` adds: a class, and the probability of that class."""
        last = list(self._free)[-2:]
        ending = re.fullmatch(
            r"((?:predicted_)*)label \1probability", " ".join(self._free[at] for at in last)
        )
        others = {name for at, name in self._free.items() if at not in last}
        is_clear = ending and (ending[1] or has_labels or others & set(_NAMES["label"].split()))
        return self._take(last) if is_clear else []

    def _named_run(self, by_predict: list[int], rows: Rows) -> dict[str, Column]:
        """Return the run in columns that are named as predictions or scores, if there are such."""
        if self._options.prediction_column:
            return {}
        if by_predict:
            return {"": _with_probabilities(*(self._column([at]) for at in by_predict))}
        classes, scores = self._known("prediction"), self._known("score")
        per_class = {
            at: found[1] for at in self._free if (found := _PER_CLASS.fullmatch(self._table.columns[at]))
        }
        behind = self._column(scores) if scores else None
        if len(per_class) > 1 and (classes or _are_classes(list(per_class.values()), rows.label)):
            behind = replace(self._column(self._take(list(per_class))), header=list(per_class.values()))
        run = replace(self._column(classes), probabilities=behind) if classes else behind
        return {} if run is None else {"": run}

    def _column(self, places: list[int], role: str = "") -> Column:
        table = self._table
        header = [table.columns[at] for at in places]
        cells = [[_tidied(row[at]) for row in table.rows] for at in places]
        name = f"column {', '.join(map(repr, header))} of {table.name.replace('The data', 'the data')}"
        if role == "text":
            return Column(
                name, np.array([" ".join(str(cell).split()) for cell in cells[0]], dtype=object), table.places
            )
        if role not in ("label", ""):
            prefix = "seed " if role == "seed" else ""
            # A row without a group is in one of its own.
            spelt = [
                f"\t{row}"
                if role == "group" and cell in (None, "")
                else cell
                if cell in (None, "")
                else prefix + class_name(cell)
                for row, cell in enumerate(cells[0])
            ]
            return column_of(name, spelt, table.places)
        parsed = [_parsed(own, decimal_comma=table.delimiter == ";") for own in cells]
        if len(places) == 1:
            return column_of(name, parsed[0], table.places)
        return replace(column_of(name, list(zip(*parsed, strict=True)), table.places), header=header)


def _are_classes(names: list[str], labels: Column | None) -> bool:
    """Tell a score for each class from a score for each arm, as in score_old and score_new."""
    if labels is None or all(map(str.isdecimal, names)):
        return True
    first = labels.values[0]
    some = labels.header or (first if isinstance(first, list | np.ndarray) else [first])
    return set(map(class_name, some)) <= set(map(class_name, names))


def _with_probabilities(classes: Column, confidence: Column) -> Column:
    """Of two classes, the probability of the predicted one gives that of the other."""
    if len(names := np.unique(classes.values)) != 2 or confidence.values.dtype.kind not in "if":
        return classes
    chances = np.where(
        classes.values[:, None] == names,
        *(own[:, None] for own in (confidence.values, 1 - confidence.values)),
    )
    return replace(classes, probabilities=replace(confidence, values=chances, header=names.tolist()))


def _tidied(cell: Any) -> Any:
    return unicodedata.normalize("NFC", cell.strip()) if isinstance(cell, str) else cell


def _parsed(cells: list[Any], *, decimal_comma: bool) -> list[Any]:
    """Turn a column of written numbers or lists into those. Any other column stays as it is."""

    def number(cell: Any) -> Any:
        if isinstance(cell, list | tuple):
            return list(map(number, cell))
        if cell is None or cell == "" or isinstance(cell, int):
            return cell
        spelt = str(cell).replace("−", "-")
        spelt = {"true": "1", "false": "0"}.get(
            spelt.lower(), spelt.replace(",", ".") if decimal_comma else spelt
        )
        if "_" in spelt:  # Python would read 1_0 as ten.
            raise ValueError
        return int(spelt) if re.fullmatch(r"-?\d{1,18}", spelt) else float(spelt)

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
    return [
        single or double or bare
        for single, double, bare in re.findall(r"""'([^']*)'|"([^"]*)"|(\S+)""", cell[1:-1])
    ]
