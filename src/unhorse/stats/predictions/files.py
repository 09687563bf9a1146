"""Several tables of predictions, put together: whose runs they hold, and whether their rows agree."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unhorse.data.class_names import class_name
from unhorse.data.readers.opening import exists
from unhorse.data.readers.tables import Source, as_path
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.notes import Note
from unhorse.settings.verdict import VerdictOptions
from unhorse.stats.predictions.arrays import Column, column_of, joined
from unhorse.stats.predictions.evidence import Evidence, Truth
from unhorse.stats.predictions.tables import Piece, Rows, read_table

_MARKED = re.compile(r"(?:^|[-_. ])(seed|run|fold)[-_= ]?(\d+)(?=$|[-_. ])", re.IGNORECASE)
_LAST_NUMBER = re.compile(r"(?:^|[-_ ])s?(\d+)$")
_SUFFIXES = re.compile(r"\.[a-zA-Z]\w*(\.gz)?$")


class _Key(NamedTuple):
    arm: str
    seed: tuple[int, ...]
    fold: int | None


def from_tables(sources: Sequence[Source], options: VerdictOptions) -> Evidence:
    notes: list[Note] = []
    pieces: list[Piece] = []
    labels_apart: list[Rows] = []
    for arm, source in map(_arm_and_source, sources):
        rows, found = read_table(source, options, notes)
        path = as_path(source)
        parts = [*path.absolute().parts[:-1], _SUFFIXES.sub("", path.name)] if path else []
        pieces += [replace(piece, names=[*parts, *piece.names], arm=arm) for piece in found]
        if not found and "label" not in rows:
            name = path or "The data"
            raise UnhorseError(f"{name} has neither labels nor predictions. Check `--prediction-column`.")
        if not found:
            labels_apart.append(rows)
    arms = _arms(pieces, notes)
    every = [*labels_apart, *(piece.rows for runs in arms.values() for piece in runs)]
    if (known := next((dict(rows) for rows in every if "label" in rows), None)) is None:
        raise UnhorseError("No column of true labels was found. Name it with `--label-column`.")
    for rows in labels_apart:
        _order(rows, rows["label"], known)
    columns = {
        arm: [piece.predictions.take(_order(piece.rows, piece.predictions, known)) for piece in runs]
        for arm, runs in arms.items()
    }
    if options.group_column is not None and "group" not in known:
        raise UnhorseError(f"No file has a column {options.group_column!r}. Check {option('group_column')}.")
    groups = known.get("group") if options.groups is None else options.groups
    labels, folds = known["label"], known.get("fold") if options.folds is None else options.folds
    if "skipped" in known:
        if options.groups is not None or options.folds is not None:
            raise UnhorseError("With `--skip-label`, give groups and folds as columns of the files.")
        kept = np.flatnonzero(~known["skipped"].values).tolist()
        columns = {arm: [run.take(kept) for run in runs] for arm, runs in columns.items()}
        labels, groups, folds = labels.take(kept), groups and groups.take(kept), folds and folds.take(kept)
    return Evidence(Truth.of(labels, groups, folds), columns, list(dict.fromkeys(notes)))


def _arm_and_source(source: Source) -> tuple[str | None, Source]:
    """Take ARM=FILE apart, unless a file has that very name."""
    path = as_path(source)
    if path is None or exists(path) or not (found := re.fullmatch(r"([^=/\\]+)=(.+)", str(path))):
        return None, source
    return found[1], user_path(found[2])


def _arms(pieces: list[Piece], notes: list[Note]) -> dict[str, list[Piece]]:
    """Return each arm's runs, in the order of their seeds and with their folds joined."""
    runs: dict[str, dict[tuple[int, ...], dict[int | None, Piece]]] = defaultdict(lambda: defaultdict(dict))
    keys = _keys(pieces, has_seeds=True)
    if len({key.arm for key in keys}) in (1, len(keys)):  # As in gpt-2 and gpt-3, the numbers are no seeds.
        keys = _keys(pieces, has_seeds=False)
    for key, piece in zip(keys, pieces, strict=True):
        if (twin := runs[key.arm][key.seed].setdefault(key.fold, piece)) is not piece:
            raise UnhorseError(
                f"One run of the arm {key.arm!r} is given twice: as {twin.predictions.name}, and as "
                f"{piece.predictions.name}. Leave one out, or name the arms as ARM=FILE."
            )
    if len(runs) < 2:
        found = f"only the arm {next(iter(runs))!r}" if runs else "no predictions"
        raise UnhorseError(
            f"A verdict needs two arms, and this data has {found}. Give each run a file or a column, "
            "such as old-1 and new-1, or name the files as ARM=FILE."
        )
    stems = {arm.rstrip("0123456789") for arm in runs}
    if 1 < len(stems) < len(runs):
        sentence = (
            "Names that differ only in a last digit are separate arms. Write seeds as in old-1, or ARM=FILE."
        )
        notes.append(Note("numbered_arms", sentence))
    if len({tuple(sorted(seeds)) for seeds in runs.values() if len(seeds) > 1}) > 1:
        notes.append(Note("seeds_differ", "The arms' seeds differ, so their runs were paired in order."))
    return {arm: [_whole(seeds[seed]) for seed in sorted(seeds)] for arm, seeds in runs.items()}


def _keys(pieces: list[Piece], *, has_seeds: bool) -> list[_Key]:
    """Find each piece's arm, seed and fold in the names of its folders, file and column."""
    shared = _in_all([piece.names for piece in pieces])
    parsed = [_parsed([name for name in one.names if name not in shared], has_seeds) for one in pieces]
    common = _in_all([words for words, _, _ in parsed])
    keys: list[_Key] = []
    for piece, (words, seed, fold) in zip(pieces, parsed, strict=True):
        own = [word for word in words if word not in common] or words
        key = _Key(piece.arm or "/".join(dict.fromkeys(own)) or "unnamed", seed, fold)
        if piece.arm and key in keys:  # The user's order then numbers the runs.
            earlier = sum((other.arm, other.fold) == (key.arm, fold) for other in keys)
            key = key._replace(seed=(*seed, earlier))
        keys.append(key)
    return keys


def _in_all(lists: list[list[str]]) -> set[str]:
    return set.intersection(*map(set, lists)) if lists else set()


def _parsed(names: list[str], has_seeds: bool) -> tuple[list[str], tuple[int, ...], int | None]:
    """Split names into words, seeds and a fold. With `has_seeds`, a last number as in old-1 is a seed."""
    words, seeds, fold = [], [], None
    for name in names:
        marks = [(kind.lower(), int(number)) for kind, number in _MARKED.findall(name)]
        fold = dict(marks).get("fold", fold)
        seeds += [number for kind, number in marks if kind != "fold"]
        word = _MARKED.sub("", name)
        if has_seeds and not marks and (found := _LAST_NUMBER.search(word)):
            word = word[: found.start()]
            seeds.append(int(found[1]))
        words.append(word.strip("-_. "))
    return list(filter(None, words)), tuple(seeds), fold


def _whole(folds: dict[int | None, Piece]) -> Piece:
    """Join the files of a run's folds."""
    if list(folds) == [None]:
        return folds[None]
    order = sorted(folds, key=lambda fold: fold or 0)
    parts = [folds[fold] for fold in order]
    name = f"{parts[0].predictions.name} and its other folds"
    roles = _in_all([list(part.rows) for part in parts]) - {"text"}
    rows = {role: joined(name, [part.rows[role] for part in parts]) for role in roles}
    rows["fold"] = column_of(name, [str(fold) for fold in order for _ in range(len(folds[fold].predictions))])
    return Piece(rows, joined(name, [part.predictions for part in parts]))


def _order(rows: Rows, subject: Column, known: Rows) -> list[int]:
    """Return the order that puts these rows beside the `known` ones, which learn what else these tell."""
    labels, order = known["label"], list(range(len(subject)))
    if "id" in rows and "id" in known and not np.array_equal(rows["id"].values, known["id"].values):
        here, there = _places(rows["id"]), _places(known["id"])
        if lost := [key for key in there if key not in here]:
            raise known["id"].refusal(there[lost[0]], f"has the id {lost[0]!r}, which {subject.name} lacks.")
        if extra := [key for key in here if key not in there]:
            raise rows["id"].refusal(here[extra[0]], f"has the id {extra[0]!r}, which {labels.name} lacks.")
        order = [here[key] for key in there]
    if len(subject) != len(labels):
        raise UnhorseError(
            f"There are {len(subject):,} rows in {subject.name}, but {len(labels):,} in {labels.name}. "
            "Every run must predict the same rows."
        )
    for role, column in rows.items():
        if column is not known.get(role):
            ordered = column.take(order)
            _check_agreement(role, ordered, known.setdefault(role, ordered))
    return order


def _check_agreement(role: str, column: Column, other: Column) -> None:
    if np.array_equal(column.values, other.values):
        return
    for row, (value, wanted) in enumerate(zip(column.values.tolist(), other.values.tolist(), strict=True)):
        if value != wanted and class_name(value) != class_name(wanted):
            raise column.refusal(
                row,
                f"has the {role} {value!r:.60}, where {other.name} has {wanted!r:.60}. The rows are "
                "misaligned: put them in one order, or give each file a column named id.",
            )


def _places(ids: Column) -> dict[str, int]:
    places: dict[str, int] = {}
    for row, key in enumerate(ids.values.tolist()):
        if places.setdefault(key, row) != row:
            raise ids.refusal(row, f"repeats the id {key!r}. Each row needs its own.")
    return places
