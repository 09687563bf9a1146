"""`unhorse attack`."""

import json
from typing import TypeVar

import torch

from unhorse.api.command import command
from unhorse.attacks.assembly import runner_for, sampled_rows, with_defaults
from unhorse.attacks.runner import LabelledText, Runner, in_batches
from unhorse.attacks.tally import baseline, cautions, tally
from unhorse.attacks.targets import Target, evaluating, label_mapping, open_model, target_of
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError
from unhorse.experiments.folder import RunFolder, run_folder
from unhorse.experiments.identity import Identity
from unhorse.experiments.provenance import command_for, versions
from unhorse.files import digest_of, read_versioned, user_path, write_atomically
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.report.summary import summarise_audit
from unhorse.results import Attempt, Audit, AuditFigures
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.settings.audit import AuditSettings
from unhorse.settings.commands import AttackOptions
from unhorse.settings.data import reading_options
from unhorse.threats.assembly import threat_notes

_FORMAT = 1
_NO_EDITS: dict[str, object] = dict.fromkeys(["target", "min_similarity", "max_perplexity_ratio"]) | {
    "substitutes": []
}
Figures = TypeVar("Figures", bound=AuditFigures)
_FEW_FAILURES = 8  # Fewer may be bad texts. More, and most of a batch, mean that the model is down.


@command(AttackOptions)
def attack(options: AttackOptions) -> Audit:
    """Search `data` for small edits that fool `model`.

    `model` may also be what `load` returns, a function from texts to probabilities, or an object with
    `predict_proba`. `label_map` may be a dict from the data's labels to the model's classes. With `out`, the
    examples and a report are kept there, and the same call again resumes or returns the stored result.
    """
    asked, device = options.part(AuditSettings), choose_device(options.device)
    mapping, model = label_mapping(options.label_map), open_model(options.model, options.device)
    reading = Reader(**reading_options(options)).labelled(
        options.data, known=getattr(model, "text_columns", ())
    )
    with evaluating(model):
        target = target_of(options.model, model, reading.examples, mapping, asked.target)
    victim, aim = target.victim, target.class_named(asked.target)
    settings, rows = with_defaults(asked, victim), sampled_rows(reading, target.numbers, asked)
    hashes = {
        "data": reading.examples.digest()[:16],
        "victim": target.digest,
        "substitutes": [digest_of(user_path(name)) for name in settings.substitutes],
    }
    others = {"label_map": target.numbers, "group_column": options.group_column}
    identity = Identity.of("attack", hashes, settings.model_dump() | others, options)
    with run_folder(options.out, identity) as folder:
        progress, notes = Progress(visible=options.progress), reading.notes + threat_notes(asked.substitutes)
        if stored := folder.finished(Audit):
            progress.say(folder.replay_notice)
            if stored.majority_accuracy is None:  # An earlier release stored none, and the gate needs it.
                with evaluating(model), cpu_settings(threads=not victim.is_quick):
                    stored = _with_baseline(stored, rows, [], target, settings, device)
                if stored.trivial:
                    stored = stored.model_copy(update={"summary": summarise_audit(stored, settings)})
                    write_report(stored, folder.path, replace=True)
            write_report(stored, folder.path, replace=False)
            return stored
        runner = runner_for(settings, victim, target.classes, aim, device)
        with folder.claimed(), evaluating(model), cpu_settings(threads=not victim.is_quick), progress:
            progress.say(f"{reading.name}: attacking {len(rows):,} of {len(reading.examples):,} rows.")
            progress.say(*(f"Note: {note}" for note in notes + target.notes))
            attempts = _attempts(runner, rows, folder, progress)
            figures = tally(attempts, reading.skipped, {row.number: row.group for row in rows})
            figures = _with_baseline(figures, rows, attempts, target, settings, device)
            name = options.model if isinstance(options.model, str) else as_path(options.model)
            paths = {"model": name, "data": as_path(options.data)}
            arguments = {
                **{key: ... if path is None else str(path) for key, path in paths.items()},
                **reading_options(options),
                **asked.model_dump(exclude_defaults=True),
                "label_map": [f"{label}={named}" for label, named in mapping.items()],
                "out": str(folder.path) if folder.kept else None,
            }
            result = Audit(
                **dict(figures),
                summary=summarise_audit(figures, settings),
                model=str(name or getattr(options.model, "__name__", type(options.model).__name__)),
                data=reading.name,
                settings=settings,
                command=command_for("attack", arguments, positional=2),
                versions=versions(transformers=victim.has_gradient and not victim.is_quick),
                notes=notes + target.notes + cautions(attempts, settings.max_queries, len(target.classes)),
            )
            if folder.kept:
                write_report(result, folder.path, replace=True)
            folder.finish(result)
    return result


def _with_baseline(
    figures: Figures,
    rows: list[LabelledText],
    attempts: list[Attempt],
    target: Target,
    settings: AuditSettings,
    device: torch.device,
) -> Figures:
    """Add the baseline. The model is asked about the rows of the target class, and any without an attempt."""
    aim, known = target.class_named(settings.target), dict(zip(rows, attempts, strict=False))
    if unasked := [row for row in rows if row.label == aim or row not in known]:
        runner = runner_for(
            settings.model_copy(update=_NO_EDITS), target.victim, target.classes, None, device
        )
        for batch in in_batches(unasked, target.victim):
            known |= zip(batch, runner.attempts(batch), strict=True)
    found = baseline(rows, [known[row] for row in rows], target.classes, aim, figures.counts.fooled)
    return figures.model_copy(update=dict(found))


def _attempts(
    runner: Runner, rows: list[LabelledText], folder: RunFolder, progress: Progress
) -> list[Attempt]:
    """Attack the rows batch by batch, and keep each batch in a file as soon as it is done."""
    attempts: list[Attempt] = []
    progress.expect({"texts": 1.0}, len(rows), len(rows), unit="text")
    for batch in in_batches(rows, runner.victim):
        path = folder.work / f"{len(attempts)}-{len(batch)}.json"
        if path.exists():
            attempts.extend(map(Attempt.model_validate, read_versioned(path, _FORMAT)["attempts"]))
            continue
        new = runner.attempts(batch, lambda done: progress.advance("texts", len(attempts) + done))
        failed = [attempt for attempt in new if attempt.failed]
        if len(failed) >= _FEW_FAILURES and 2 * len(failed) > sum(
            attempt.outcome != "wrong" for attempt in new
        ):
            if not attempts:
                folder.abandon()
            raise UnhorseError(
                f"On {len(failed)} of {len(batch)} texts {failed[0].reason}. Mend it, and run again to go on."
            )
        write_atomically(
            path, json.dumps({"format": _FORMAT, "attempts": [attempt.model_dump() for attempt in new]})
        )
        attempts.extend(new)
    if all(attempt.outcome == "skipped" for attempt in attempts):
        folder.abandon()
        raise UnhorseError(
            f"No text could be attacked. The first was skipped for this: {attempts[0].reason}."
        )
    return attempts
