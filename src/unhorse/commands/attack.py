"""`unhorse attack`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from unhorse.audit.baseline import Baseline, with_replayed
from unhorse.audit.campaign import audit, has_attempts, scores_of
from unhorse.audit.classes import label_mapping
from unhorse.audit.figures import NothingTestedError, figures_of, notes_on
from unhorse.audit.foreign.meter import Meter, OutOfBudget
from unhorse.audit.outcomes import Attempt
from unhorse.audit.pacing import check_affordable, keep_count
from unhorse.audit.report.gate import gate_failures
from unhorse.audit.report.summary import summarise_audit
from unhorse.audit.results import Audit
from unhorse.audit.rows import all_rows, sampled
from unhorse.audit.searches.goals import harm
from unhorse.audit.searches.runner import Attacker
from unhorse.audit.threats import (
    built_in_names,
    check_use,
    default_threats,
    own_threats,
    stored_name,
    threats_for,
)
from unhorse.audit.threshold import check_enough, checked_threshold, sample_size
from unhorse.commands.advice import advice_on
from unhorse.commands.command import command
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError, option
from unhorse.files import digest_of, user_path
from unhorse.migrations import audit_defaults_in, has_stale_fits
from unhorse.models.opening import Judging, OpenScorer, open_scorer
from unhorse.models.training_rows import training_row_notes
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.results import StoredSettings
from unhorse.runtime.folder import RunFolder, run_folder, stored_result
from unhorse.runtime.identity import Identity
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.provenance import command_for, versions
from unhorse.settings.audit import ALL, SYNONYMS_ALONE, AuditSettings, GateSettings
from unhorse.settings.commands import AttackOptions
from unhorse.settings.data import reading_options
from unhorse.settings.resolving import validated
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.threats.own import OwnThreat


@command(AttackOptions)
def attack(options: AttackOptions) -> Audit:
    """Search `data` for small edits that fool `model`.

    `model` may also be what `load` returns, a function from texts to probabilities, scores or labels, or a
    scikit-learn classifier. A `threat` may be a function from a text to its evasive versions. `label_map` may
    be a dict from the data's labels to the model's classes. With `out`, the examples and a report are kept
    there, and the same call again resumes or returns the stored result. With `fail_under` or `baseline`,
    the result says whether the audit `passed`, and lists its `failures`.
    """
    baseline = _baseline(options)
    given = baseline.settings(options.given(AuditSettings)) if baseline else options.given(AuditSettings)
    if options.out is not None:
        given = audit_defaults_in(user_path(options.out)) | given
    given = {"threat": default_threats(given)} | given
    own = own_threats(given["threat"])
    asked = validated(AuditSettings, given | {"threat": list(map(stored_name, given["threat"]))})
    mapping, meter = label_mapping(options.label_map), Meter(asked.total_queries, options.queries_per_second)
    judging = Judging(mapping, asked.target, asked.threshold, asked.false_alarms, asked.tolerance)
    reader = Reader(**reading_options(options))
    with open_scorer(options.model, options.data, reader, judging, meter, options.device) as opened:
        return _attack(options, opened, asked, own, baseline, meter)


def _attack(
    options: AttackOptions,
    opened: OpenScorer,
    asked: AuditSettings,
    own: list[OwnThreat],
    baseline: Baseline | None,
    meter: Meter,
) -> Audit:
    victim, reading, matched, aim = opened.victim, opened.reading, opened.matched, opened.target
    filled = {"target": opened.judging.target, "threshold": opened.judging.threshold}
    stored_with = {"threshold"} if asked.threshold != opened.judging.threshold else set()
    asked = asked.model_copy(update={name: value for name, value in filled.items() if value is not None})
    check_use(asked, reading.examples.texts[0], victim)
    names = [*built_in_names(asked), *(one.name for one in own), *([ALL] if ALL in asked.threat else [])]
    every = all_rows(reading, matched.numbers)
    pool = baseline.among(every) if baseline else every
    rows = sampled([row for row in pool if row.label != aim], asked.limit, asked.seed)
    harmless = [row for row in every if row.label == aim]
    left_out = {"empty text or label": reading.skipped, Attempt.HARMLESS: 0 if asked.limit else len(harmless)}
    harmless = sampled(harmless, sample_size(asked.false_alarms, asked.total_queries), asked.seed)
    if baseline:
        baseline.check(rows, harmless, names)
    if not rows:
        raise UnhorseError(f"No text could be attacked: every row is {Attempt.HARMLESS}.")
    if asked.false_alarms is not None:
        check_enough(len(harmless), asked.false_alarms, str(asked.target))
    check_affordable(
        meter, len(rows), len(names), len(harmless) + (len(baseline.audit.examples) if baseline else 0)
    )
    gate = options.part(GateSettings)
    if gate.max_false_alarms is not None and not harmless:
        raise UnhorseError("`--max-false-alarms` needs `--target`, and rows of that class in the data.")
    own_rate = opened.own_false_alarms
    settings = asked.with_preset().model_copy(
        update={"max_queries": asked.max_queries or victim.default_queries}
    )
    versions_of_own = [
        *(one.tried_on([row.text for row in rows]) for one in own),
        "max_changed" in asked.model_fields_set,
    ]
    hashes = {
        "data": reading.examples.digest()[:16],
        "victim": matched.digest,
        "substitutes": [digest_of(user_path(name)) for name in settings.substitutes],
        "threat": None if names == ["synonyms"] else versions_of_own,
        "baseline": options.baseline and digest_of(user_path(options.baseline) / "result.json"),
    }
    others = {"label_map": matched.numbers, "group_column": options.group_column}
    identity = Identity.of(
        "attack", hashes, settings.model_dump() | others, options.model_copy(update=dict(asked))
    ).with_optional({"hash.answers": matched.further_digest})
    with (
        run_folder(options.out, identity) as folder,
        cpu_settings(threads=not victim.is_quick),
    ):
        progress, notes = Progress(visible=options.progress), list(reading.notes)
        notes += training_row_notes(options.model, reading.examples, [row.text for row in rows])
        if "threshold" in stored_with:
            notes.append(f"The threshold and the target, {asked.target!r}, are those stored with the model.")
        if stored := folder.finished(Audit):
            progress.say(folder.replay_notice)
            result = _gated(stored, gate, own_rate)
            write_report(result, folder.path, replace=result != stored)
            return result
        # A bad file of substitutes must leave no folder behind.
        threats = threats_for(asked, Vocabulary(reading.examples.texts), options.device, own)
        if has_stale_fits(folder.path):
            progress.say("An earlier release began this audit, so its texts start again.")
        with folder.claimed(), progress, _freed_if_hopeless(folder):
            keep_count(meter, folder.work)
            progress.say(f"{reading.name}: attacking {len(rows):,} of {len(reading.examples):,} rows.")
            progress.say(*(f"Note: {note}" for note in notes + opened.notes))
            progress.expect({"texts": 1.0}, len(rows), len(rows), unit="text")
            try:
                scored = scores_of(victim, harmless, folder.work)
            except OutOfBudget:
                raise UnhorseError(
                    "`--total-queries` was spent on the harmless rows alone. Raise it."
                ) from None
            threshold = asked.threshold
            if asked.false_alarms is not None and aim is not None:
                if 2 * len(scored) < len(harmless):
                    failed = len(harmless) - len(scored)
                    raise UnhorseError(f"The model fails on {failed:,} of {len(harmless):,} harmless rows.")
                scores = harm(np.stack(list(scored.values())), aim)
                threshold = checked_threshold(scores, asked.false_alarms, str(asked.target))
            replayed = (
                baseline.replay(Attacker(victim, matched.scorer.classes, aim, threshold), rows)
                if baseline
                else []
            )
            outcomes = audit(
                victim,
                matched.scorer.classes,
                rows,
                threats,
                together=ALL in asked.threat,
                target=aim,
                threshold=threshold,
                harmless=scored,
                spare=sorted({row.text for row in every if row.label != aim} - {row.text for row in rows}),
                max_queries=asked.max_queries,
                thorough=asked.max_queries is not None,
                seed=asked.seed,
                meter=meter,
                work=folder.work,
                report=lambda done: progress.advance("texts", int(done)),
            )
            outcomes = with_replayed(outcomes, replayed)
            figures = figures_of(outcomes, left_out)
            cautions = notes_on(outcomes, has_total=meter.total is not None)
            if baseline:
                figures = figures.model_copy(
                    update={"baseline": baseline.change(outcomes, replayed, figures)}
                )
            name = options.model if isinstance(options.model, str) else as_path(options.model)
            paths = {"model": name, "data": as_path(options.data)}
            arguments = {
                **{key: ... if path is None else str(path) for key, path in paths.items()},
                **reading_options(options),
                **_repeating(asked),
                "label_map": [f"{label}={named}" for label, named in opened.judging.label_map.items()],
                "baseline": options.baseline,
                "queries_per_second": options.queries_per_second,
                "out": str(folder.path) if folder.kept else None,
            }
            advice, cure = advice_on(
                figures,
                asked.model_copy(update={"false_alarms": asked.false_alarms or own_rate}),
                opened.model,
                str(name) if name else None,
                reading.task,
                str(folder.path) if folder.kept else None,
            )
            result = Audit(
                **dict(figures),
                summary=summarise_audit(figures, settings),
                model=str(name or getattr(options.model, "__name__", type(options.model).__name__)),
                data=reading.name,
                settings=StoredSettings.of(settings),
                # A later audit against this one must take its own model's threshold.
                given=sorted(asked.model_fields_set - stored_with),
                total_queries=meter.spent or None,
                advice=advice,
                cure=cure,
                command=command_for("attack", arguments, positional=2),
                versions=versions(transformers=victim.has_gradient and not victim.is_quick),
                notes=notes + opened.notes + cautions,
            )
            result = _gated(result, gate, own_rate)
            if folder.kept:
                write_report(result, folder.path, replace=True)
            folder.finish(result)
    return result


def _baseline(options: AttackOptions) -> Baseline | None:
    if options.baseline is None:
        return None
    path, given = user_path(options.baseline), option("baseline", options.baseline)
    if options.out is not None and path.resolve() == user_path(options.out).resolve():
        raise UnhorseError(f"{given} is also `--out`. Name a new folder for this audit.")
    if not (path / "examples.jsonl").exists() or (audit := stored_result(path, Audit)) is None:
        raise UnhorseError(f"{given} holds no finished audit. Name the `--out` folder of an earlier attack.")
    return Baseline(options.baseline, audit, options.limit)


def _repeating(asked: AuditSettings) -> dict[str, Any]:
    """Return the arguments that ask for these settings. Other threats heed a share only if it is given."""
    arguments = {"threat": asked.threat} | asked.model_dump(exclude_defaults=True)
    if asked.threat != SYNONYMS_ALONE and "max_changed" in asked.model_fields_set:
        arguments["max_changed"] = asked.max_changed
    if any(name.startswith("<") for name in asked.threat):
        arguments["threat"] = ...
    return arguments


def _gated(audit: Audit, gate: GateSettings, own_rate: float | None) -> Audit:
    failures = gate_failures(audit, gate, own_rate)
    if gate.fail_under and audit.majority_accuracy is None:
        failures.append(
            "This stored audit does not say whether the model ignores the text. Give a new --out."
        )
    has_gate = audit.baseline or gate.model_dump(exclude_none=True)
    return audit.model_copy(update={"passed": not failures if has_gate else None, "failures": failures})


@contextmanager
def _freed_if_hopeless(folder: RunFolder) -> Iterator[None]:
    """Free the folder for a mended command, unless it holds work that the same command can go on from."""
    try:
        yield
    except UnhorseError as error:
        if isinstance(error, NothingTestedError) or not has_attempts(folder.work):
            folder.abandon()
        raise
