"""Several tables of predictions, put together: whose runs they hold, and whether their rows agree."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unhorse.data.readers.opening import exists
from unhorse.data.readers.tables import Source, as_path
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.settings.verdict import VerdictOptions
from unhorse.stats.predictions.arrays import Column, column_of, joined
from unhorse.stats.predictions.evidence import Evidence, Truth
from unhorse.stats.predictions.tables import Piece, Rows, read_table
from unhorse.stats.predictions.targets import class_name

_MARKED = re.compile(r"(?:^|[-_. ])(seed|run|fold)[-_= ]?(\d+)(?=$|[-_. ])", re.IGNORECASE)
_AFTER_A_GAP, _AT_THE_END = re.compile(r"(?:^|[-_ ])s?(\d+)$"), re.compile(r"(\d+)$")
_SUFFIXES = re.compile(r"\.[a-zA-Z]\w*(\.gz)?$")


@dataclass(frozen=True)
class _Key:
    arm: str
    seed: tuple[int, ...]
    fold: int | None


def from_tables(sources: Sequence[Source], options: VerdictOptions) -> Evidence:
    notes: list[str] = []
    pieces: list[Piece] = []
    answers: list[Rows] = []  # A file without predictions may hold the labels.
    told: list[str | None] = []
    for given in sources:
        arm, source = _split(given)
        rows, found = read_table(source, options, notes)
        path = as_path(source)
        parts = [*path.absolute().parts[:-1], _SUFFIXES.sub("", path.name)] if path else []
        pieces += [replace(piece, names=[*parts, *piece.names]) for piece in found]
        told += [arm] * len(found)
        if not found and rows.label is None:
            raise UnhorseError(
                f"{path or 'The data'} has neither labels nor predictions. Check `--prediction-column`."
            )
        answers += [] if found else [rows]
    runs: dict[str, dict[tuple[int, ...], dict[int | None, Piece]]] = defaultdict(lambda: defaultdict(dict))
    for key, piece in zip(_keys(pieces, told), pieces, strict=True):
        if (twin := runs[key.arm][key.seed].setdefault(key.fold, piece)) is not piece:
            raise UnhorseError(
                f"One run of the arm {key.arm!r} is given twice: as {twin.predictions.name}, and as "
                f"{piece.predictions.name}. Leave one out, or name the arms as ARM=FILE."
            )
    if len(runs) < 2:
        found_arms = f"only the arm {next(iter(runs))!r}" if runs else "no predictions"
        raise UnhorseError(
            f"A verdict needs two arms, and this data has {found_arms}. Give each run a file or a column, "
            "such as old-1 and new-1, or name the files as ARM=FILE."
        )
    if len({tuple(sorted(seeds)) for seeds in runs.values() if len(seeds) > 1}) > 1:
        notes.append("The arms' seeds differ, so their runs were paired in order.")
    arms = {arm: [_whole(seeds[seed]) for seed in sorted(seeds)] for arm, seeds in runs.items()}
    every = [*answers, *(piece.rows for own in arms.values() for piece in own)]
    if (first := next((rows for rows in every if rows.label is not None), None)) is None:
        raise UnhorseError("No column of true labels was found. Name it with `--label-column`.")
    known = first.given()
    for rows in answers:
        _order(rows, rows.given()["label"], known)
    columns = {
        arm: [piece.predictions.take(_order(piece.rows, piece.predictions, known)) for piece in own]
        for arm, own in arms.items()
    }
    if (
        options.group_column is not None
        and options.group_column.casefold() not in getattr(known.get("group"), "name", "").casefold()
    ):
        raise UnhorseError(f"No file has a column {options.group_column!r}. Check {option('group_column')}.")
    groups = known.get("group") if options.groups is None else options.groups
    truth = Truth.of(known["label"], groups, known.get("fold") if options.folds is None else options.folds)
    return Evidence(truth, columns, list(dict.fromkeys(notes)))


def _split(source: Source) -> tuple[str | None, Source]:
    """Take ARM=FILE apart, unless a file has that very name."""
    path = as_path(source)
    if path is None or exists(path) or not (found := re.fullmatch(r"([^=/\\]+)=(.+)", str(path))):
        return None, source
    return found[1], user_path(found[2])


def _keys(pieces: list[Piece], told: list[str | None]) -> list[_Key]:
    """Find each piece's arm, seed and fold in the names of its folders, file and column.

    A bare number at the end of a name is a seed only if that leaves two arms, and groups some runs.
    """

    def keys(bare: re.Pattern[str] | None) -> list[_Key]:
        named = [_parsed([name for name in piece.names if name not in shared], bare) for piece in pieces]
        common = set.intersection(*(set(words) for words, _, _ in named))
        found, counts = [], Counter[tuple[str | None, int | None]]()
        for (words, seed, fold), arm in zip(named, told, strict=True):
            own = [word for word in words if word not in common] or words
            found.append(_Key(arm or "/".join(dict.fromkeys(own)) or "unnamed", seed, fold))
            if arm and found[-1] in found[:-1]:  # The user's order then numbers the runs.
                counts[arm, fold] += 1
                found[-1] = replace(found[-1], seed=(*seed, counts[arm, fold]))
        return found

    if not pieces:
        return []
    shared = set.intersection(*(set(piece.names) for piece in pieces))
    for bare, enough in ((_AFTER_A_GAP, any), (_AT_THE_END, all)):
        counts = Counter(key.arm for key in keys(bare))
        if len(counts) > 1 and enough(count > 1 for count in counts.values()):
            return keys(bare)
    return keys(None)


def _parsed(names: list[str], bare: re.Pattern[str] | None) -> tuple[list[str], tuple[int, ...], int | None]:
    words, seed, fold = [], [], None
    for name in names:
        marks = _MARKED.findall(name)
        fold = next((int(number) for kind, number in marks if kind.lower() == "fold"), fold)
        seed += [int(number) for kind, number in marks if kind.lower() != "fold"]
        word = _MARKED.sub("", name)
        if bare and not marks and (found := bare.search(word)):
            word = word[: found.start()]
            seed.append(int(found[1]))
        words += [word.strip("-_. ")] if word.strip("-_. ") else []
    return words, tuple(seed), fold


def _whole(folds: dict[int | None, Piece]) -> Piece:
    """Join the files of a run's folds."""
    if list(folds) == [None]:
        return folds[None]
    order = sorted(folds, key=lambda fold: fold or 0)
    parts = [folds[fold] for fold in order]
    name = f"{parts[0].predictions.name} and its other folds"
    roles = set.intersection(*(set(part.rows.given()) for part in parts))
    given = {role: joined(name, [part.rows.given()[role] for part in parts]) for role in roles - {"text"}}
    given["fold"] = column_of(
        name, [str(fold) for fold in order for _ in range(len(folds[fold].predictions))]
    )
    return Piece(Rows(**given), joined(name, [part.predictions for part in parts]))


def _order(rows: Rows, subject: Column, known: dict[str, Column]) -> list[int]:
    """Return the order that puts these rows beside the `known` ones, which learn what else these tell."""
    own, labels = rows.given(), known["label"]
    order = list(range(len(subject)))
    if "id" in own and "id" in known and not np.array_equal(own["id"].values, known["id"].values):
        here, there = _places(own["id"]), _places(known["id"])
        for one, rest, column, lacking in (
            (there, here, known["id"], subject),
            (here, there, own["id"], labels),
        ):
            if lost := [key for key in one if key not in rest]:
                raise column.refusal(one[lost[0]], f"has the id {lost[0]!r}, which {lacking.name} lacks.")
        order = [here[key] for key in there]
    if len(subject) != len(labels):
        raise UnhorseError(
            f"There are {len(subject):,} rows in {subject.name}, but {len(labels):,} in {labels.name}. "
            "Every run must predict the same rows."
        )
    for role, column in own.items():
        if column is known.get(role):
            continue
        column = column.take(order)
        other = known.setdefault(role, column)
        if np.array_equal(column.values, other.values):
            continue
        for row, (value, wanted) in enumerate(
            zip(column.values.tolist(), other.values.tolist(), strict=True)
        ):
            if value != wanted and class_name(value) != class_name(wanted):
                raise column.refusal(
                    row,
                    f"has the {role} {value!r:.60}, where {other.name} has {wanted!r:.60}. The rows are "
                    "misaligned: put them in one order, or give each file a column named id.",
                )
    return order


def _places(ids: Column) -> dict[str, int]:
    places: dict[str, int] = {}
    for row, key in enumerate(ids.values.tolist()):
        if places.setdefault(key, row) != row:
            raise ids.refusal(row, f"repeats the id {key!r}. Each row needs its own.")
    return places
