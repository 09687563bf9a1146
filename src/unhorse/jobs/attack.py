"""`unhorse attack`."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from unhorse.attacks.assembly import runner_for, sampled_rows, with_defaults
from unhorse.attacks.built_in import BuiltInVictim
from unhorse.attacks.runner import LabelledText, Runner, in_batches
from unhorse.audit_settings import resolve_audit
from unhorse.data.readers.tables import Source, as_path
from unhorse.data.reading import Names, Reader
from unhorse.errors import UnhorseError
from unhorse.files import RunFolder, read_versioned, user_path, write_atomically
from unhorse.jobs.recipes import digest_of
from unhorse.jobs.repeating import command_for, reader_arguments, versions
from unhorse.jobs.replaying import replayed
from unhorse.jobs.tally import tally
from unhorse.jobs.targets import class_number, evaluating, label_mapping, open_model, target_of
from unhorse.report.exports import examples_csv, examples_json_lines
from unhorse.report.page import render_audit
from unhorse.report.progress import Progress
from unhorse.report.summary import summarise_audit
from unhorse.results import Attempt, Audit
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.settings import flag

_FORMAT = 1
_FEW_FAILURES = 8  # Fewer may be bad texts. More, and most of a part, mean that the model is down.


def attack(
    model: Any,
    data: Source,
    out: str | os.PathLike[str],
    *,
    label_map: Mapping[Any, Any] | Sequence[str] | None = None,
    text_column: Names = None,
    label_column: Names = None,
    encoding: str = "utf-8",
    device: str = "auto",
    progress: bool = True,
    **settings: Any,
) -> Audit:
    """Search `data` for small edits that fool `model`, and leave the examples and a report in `out`.

    `model` is a folder, a hub name, what `load` returns, a function from texts to probabilities, or an object
    with `predict_proba`. `settings` are the attack flags, such as `limit=200`. `label_map` takes the data's
    labels to the model's classes. The same call again resumes, or returns the stored result.
    """
    asked, where, mapping = resolve_audit(settings), choose_device(device), label_mapping(label_map)
    opened, reader = open_model(model, device), Reader(text_column, label_column, encoding)
    reading = reader.labelled(data, usual=getattr(opened, "text_columns", ()))
    examples = reading.examples
    labels = list(examples.class_counts())
    with evaluating(opened):
        target = target_of(model, opened, examples.texts, labels, mapping)
    numbers, chosen = target.numbers, with_defaults(asked, target.victim)
    aim = (
        None
        if asked.target is None
        else numbers.get(asked.target, class_number(asked.target, target.classes))
    )
    if asked.target is not None and aim is None:
        raise UnhorseError(f"The model has no class {asked.target!r}. Give --target one of {target.classes}.")
    rows = sampled_rows(reading, numbers, asked)

    identity = {
        "command": "attack",
        "the hash of the data": examples.digest()[:16],
        "the hash of the model": target.digest,
        **{flag(name): value for name, value in chosen.model_dump().items()},
        "--label-map": numbers,
        "the hash of --substitutes": [digest_of(user_path(name)) for name in chosen.substitutes],
    }
    folder = RunFolder(user_path(out), identity)
    if stored := folder.finished():
        result = replayed(folder.path, stored, Audit, visible=progress)
        _write_pages(folder.path, result, replace=False)
        return result

    runner = runner_for(chosen, target.victim, target.classes, aim, where)
    notes = reading.notes + target.notes
    with (
        folder.claimed(),
        evaluating(opened),
        cpu_settings(where, threads=not isinstance(target.victim, BuiltInVictim)),
    ):
        with Progress({"texts": 1.0}, len(rows), len(rows), visible=progress, unit="text") as shown:
            shown.say(
                f"{reading.name}: attacking {len(rows):,} of {len(examples):,} rows.",
                *(f"Note: {n}" for n in notes),
            )
            attempts = _attempts(runner, rows, folder, shown)
        if all(one.outcome == "skipped" for one in attempts):
            folder.abandon()
            raise UnhorseError(
                f"No text could be attacked. The first was skipped for this: {attempts[0].reason}."
            )
        figures = tally(attempts, unread=reading.skipped)
        named = {"model": model if isinstance(model, str) else as_path(model), "data": as_path(data)}
        arguments = {key: ... if value is None else str(value) for key, value in named.items()}
        options = reader_arguments(reader) | asked.model_dump(exclude_defaults=True)
        options["label_map"] = [f"{label}={name}" for label, name in mapping.items()]
        result = Audit(
            **figures,
            summary=summarise_audit(
                figures["counts"], figures["clean_interval"], figures["robust_interval"], chosen
            ),
            model=str(named["model"] or getattr(model, "__name__", type(model).__name__)),
            data=reading.name,
            settings=chosen,
            command=command_for("attack", arguments, options | {"out": str(folder.path)}),
            versions=versions(
                pretrained=target.victim.has_gradient and not isinstance(target.victim, BuiltInVictim)
            ),
            notes=notes + _cautions(attempts, chosen.max_queries, len(target.classes)),
        )
        _write_pages(folder.path, result, replace=True)
        folder.finish(result.model_dump_json(indent=2))
    return result


def _attempts(runner: Runner, rows: list[LabelledText], folder: RunFolder, shown: Progress) -> list[Attempt]:
    """Part by part, each kept in a file as soon as it is done."""
    attempts: list[Attempt] = []

    def report(done: float) -> None:
        shown.advance("texts", len(attempts) + done)

    for part in in_batches(rows, runner.victim):
        path = folder.work / f"{len(attempts)}-{len(part)}.json"
        if path.exists():
            attempts += map(Attempt.model_validate, read_versioned(path, _FORMAT)["attempts"])
            continue
        found = runner.attempts(part, report)
        failed = [one for one in found if one.failed]
        if len(failed) >= _FEW_FAILURES and 2 * len(failed) > sum(one.outcome != "wrong" for one in found):
            if not attempts:
                folder.abandon()
            raise UnhorseError(
                f"On {len(failed)} of {len(part)} texts {failed[0].reason}. "
                "Once it works, the same command goes on."
            )
        write_atomically(
            path, json.dumps({"format": _FORMAT, "attempts": [one.model_dump() for one in found]})
        )
        attempts += found
    return attempts


def _cautions(attempts: list[Attempt], max_queries: int | None, classes: int) -> list[str]:
    notes = []
    if failed := [one for one in attempts if one.failed]:
        notes.append(
            f"Texts left out of every figure: {len(failed):,}. On row {failed[0].row}, {failed[0].reason}."
        )
    if cut := sum(one.truncated for one in attempts):
        notes.append(
            f"Texts longer than the model or the attack reads: {cut:,}. Only their start was attacked."
        )
    if spent := sum(one.outcome == "robust" and one.queries == max_queries for one in attempts):
        notes.append(
            f"Texts that held until the queries ran out: {spent:,}. A larger --max-queries may fool them."
        )
    scored = [one.outcome != "wrong" for one in attempts if one.outcome != "skipped"]
    if len(scored) >= 20 and sum(scored) < len(scored) / classes:
        notes.append(
            "The model does worse than guessing. If its classes are matched wrongly, give --label-map."
        )
    return notes


def _write_pages(folder: Path, result: Audit, *, replace: bool) -> None:
    pages = {"report.html": render_audit, "examples.csv": examples_csv, "examples.jsonl": examples_json_lines}
    for name, render in pages.items():
        if replace or not (folder / name).exists():
            write_atomically(folder / name, render(result))
