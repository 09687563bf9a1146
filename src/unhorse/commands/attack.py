"""`unhorse attack`."""

import math
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from unhorse.audit.baseline import Baseline, open_baseline, with_replayed
from unhorse.audit.campaign import audit, scores_until
from unhorse.audit.classes import label_mapping
from unhorse.audit.figures import NothingTestedError, figures_of, notes_on
from unhorse.audit.foreign.meter import Meter
from unhorse.audit.harmless.alarms import FEWEST_QUERIES, alarms_under_threats, queries_to_keep
from unhorse.audit.harmless.files import HarmlessFile, named_sources, read_harmless
from unhorse.audit.harmless.thresholds import Scored, at_thresholds, flagged_share
from unhorse.audit.outcomes import Attempt, Outcomes
from unhorse.audit.pacing import check_affordable, keep_count
from unhorse.audit.report.gate import check_bars, gate_failures
from unhorse.audit.report.summary import summarise_audit
from unhorse.audit.results import Audit, AuditFigures
from unhorse.audit.rows import LabelledText, Sample, all_rows, sample_of
from unhorse.audit.scheduling.clock import USUAL_MINUTES, Clock, now
from unhorse.audit.scheduling.ledger import has_attempts
from unhorse.audit.scheduling.shortage import queries_in_time, time_notes
from unhorse.audit.scheduling.workers import Workers
from unhorse.audit.searches.goals import harm
from unhorse.audit.searches.runner import Attacker
from unhorse.audit.threats import (
    check_use,
    default_threats,
    own_threats,
    scorecard_names,
    stored_name,
    threats_for,
)
from unhorse.audit.threshold import check_enough, checked_threshold, sample_size
from unhorse.commands.advice import advice_on
from unhorse.commands.command import command, torch_threads
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError
from unhorse.files import digest_of, user_path
from unhorse.migrations import audit_defaults_in, has_stale_fits
from unhorse.models.opening import Judging, OpenScorer, open_scorer
from unhorse.models.training_rows import training_row_notes
from unhorse.notes import Note, code_of
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.results import StoredSettings
from unhorse.runtime.folder import RESULT, RunFolder, run_folder, write_result
from unhorse.runtime.identity import Identity
from unhorse.runtime.provenance import as_argument, command_for, versions
from unhorse.settings.audit import ALL, SYNONYMS_ALONE, AuditSettings
from unhorse.settings.commands import AttackOptions
from unhorse.settings.data import reading_options
from unhorse.settings.gate import GateSettings
from unhorse.settings.resolving import validated
from unhorse.settings.types import as_list
from unhorse.text.evasions.vocabulary import Vocabulary
from unhorse.text.threats.own import OwnThreat
from unhorse.text.threats.threat import Threat

# Harmless texts are scored until these shares of a time limit are spent.
_FOR_HARMLESS_ROWS, _FOR_ALL_HARMLESS_TEXTS = 0.2, 0.3
_FEWEST_HARMLESS = 200


@command(AttackOptions)
def attack(options: AttackOptions) -> Audit:
    """Search `data` for small edits that fool `model`.

    `model` may also be what `load` returns, a function from texts to probabilities, scores or labels, or a
    scikit-learn classifier. A `threat` may be a function from a text to its evasive versions. `label_map` may
    be a dict from the data's labels to the model's classes. With `out`, the examples and a report are kept
    there, and the same call again resumes or returns the stored result. With `fail_under` or `baseline`,
    the result says whether the audit `passed`, and lists its `failures`. `fail_under` may be a dict from
    threats to their bars, with "all" for the worst case. `harmless` may be a dict from names to texts.
    If time ran out, the result has those `minutes`, and the same call with more goes on from there.
    """
    began = now()
    if options.baseline and options.minutes:
        raise UnhorseError(
            "`--minutes` would leave out texts of the `--baseline`. For fewer, give `--limit`."
        )
    baseline = open_baseline(options.baseline, options.out, options.limit) if options.baseline else None
    asked, own = _asked_for(options, baseline)
    meter = Meter(asked.total_queries, options.queries_per_second)
    mapping = label_mapping(options.label_map)
    judging = Judging(mapping, asked.target, asked.threshold, asked.false_alarms, asked.tolerance)
    reader = Reader(**reading_options(options))
    with open_scorer(
        options.model, options.data, reader, judging, meter, options.device, options.behind
    ) as opened:
        job = _Job(options, asked, own, opened, baseline, meter, began)
        job.check()
        with run_folder(options.out, job.identity()) as folder:
            progress = Progress(visible=options.progress)
            if (stored := folder.finished(Audit)) and not job.goes_on_from(stored):
                progress.say(folder.replay_notice)
                result = job.gated(stored)
                write_report(result, folder.path, replace=result != stored)
                return result
            # The threats come first, so that a bad file of substitutes leaves no folder behind.
            threats = threats_for(
                job.settings, Vocabulary(opened.reading.examples.texts), options.device, own
            )
            if has_stale_fits(folder.path):
                progress.say("An earlier release began this audit, so its texts start again.")
            with folder.claimed(), progress, _freed_if_hopeless(folder):
                with torch_threads(one=opened.victim.is_quick):
                    found = job.run(threats, folder.work, progress)
                result = job.gated(job.result(*found, str(folder.path) if folder.kept else None))
                if folder.kept:
                    write_report(result, folder.path, replace=True)
                if result.minutes is None:
                    folder.finish(result)
                else:  # The work stays, for a call with more time.
                    write_result(folder.path, result)
    return result


def _asked_for(options: AttackOptions, baseline: Baseline | None) -> tuple[AuditSettings, list[OwnThreat]]:
    """Return the settings that the user gave, now or for the baseline, and their own threats."""
    given = options.given(AuditSettings)
    if baseline:
        given = baseline.settings(given)
    if options.out is not None:
        given = audit_defaults_in(user_path(options.out)) | given
    threats = given.get("threat", default_threats(given))
    own = own_threats(threats)
    return validated(AuditSettings, given | {"threat": list(map(stored_name, threats))}), own


@dataclass(frozen=True)
class _Job:
    """The steps of `attack`, in their order, once the model and the data are open."""

    options: AttackOptions
    asked: AuditSettings
    own: list[OwnThreat]
    opened: OpenScorer
    baseline: Baseline | None
    meter: Meter
    began: float

    @cached_property
    def clock(self) -> Clock | None:
        """Without `--minutes`, only a slow model has one, and only if nothing else sets the audit's size."""
        settings = self.asked
        is_open_ended = not (settings.limit or settings.total_queries or self.baseline)
        usual = USUAL_MINUTES if is_open_ended and not self.opened.victim.is_quick else None
        minutes = self.options.minutes or usual
        return Clock(minutes, self.began) if minutes else None

    @cached_property
    def workers(self) -> Workers | None:
        options = self.options
        return Workers.of(options.workers, options.ray, [options.model, *self.asked.threat])

    def goes_on_from(self, stored: Audit) -> bool:
        """Say whether the stored audit ran out of time, and this call has more."""
        return stored.minutes is not None and (self.clock is None or self.clock.minutes > stored.minutes)

    @cached_property
    def settings(self) -> AuditSettings:
        """What was asked for, with the model's own target and threshold where none was given."""
        judging = self.opened.judging
        own = {"target": judging.target, "threshold": judging.threshold}
        return self.asked.model_copy(update={name: value for name, value in own.items() if value is not None})

    @property
    def recorded(self) -> AuditSettings:
        """The same, with the defaults that depend on the preset and on the model's speed."""
        max_queries = self.asked.max_queries or self.opened.victim.default_queries
        return self.settings.with_preset().model_copy(update={"max_queries": max_queries})

    @cached_property
    def sample(self) -> Sample:
        every = all_rows(self.opened.reading, self.opened.matched.numbers)
        pool = self.baseline.among(every) if self.baseline else every
        return sample_of(every, pool, self.opened.target, self.settings)

    @cached_property
    def files(self) -> list[HarmlessFile]:
        """The further harmless texts. Under a total of queries, all of them together take at most a tenth."""
        opened, settings = self.opened, self.settings
        if not (sources := named_sources(self.options.harmless)):
            return []
        if opened.target is None:
            raise UnhorseError("`--harmless` needs `--target`, the harmless class.")
        files = [
            read_harmless(
                name, source, opened.reading, opened.matched.numbers, opened.target, self.options.encoding
            )
            for name, source in sources.items()
        ]
        most = min(sample_size(None), max(1, (settings.total_queries or sys.maxsize) // (10 * len(files))))
        return [file.sample(most, settings.seed) for file in files]

    @cached_property
    def notes(self) -> list[Note]:
        reading = self.opened.reading
        texts = [row.text for row in self.sample.attacked]
        notes = reading.notes + training_row_notes(self.options.model, reading.examples, texts)
        notes += [note for file in self.files for note in file.notes]
        if self.settings.threshold != self.asked.threshold:
            sentence = (
                f"The threshold and the target, {self.settings.target!r}, are those stored with the model."
            )
            notes.append(Note("stored_threshold", sentence))
        return notes

    def check(self) -> None:
        """Refuse an audit that cannot succeed, before any of its work."""
        settings, baseline = self.settings, self.baseline
        rows, harmless = self.sample.attacked, self.sample.harmless
        check_use(settings, self.opened.reading.examples.texts[0], self.opened.victim)
        names = scorecard_names(settings, self.own)
        check_bars(self.options.part(GateSettings), names)
        if self.workers:
            self.workers.check(self.meter)
        if baseline:
            baseline.check(rows, harmless, names)
        if not rows:
            raise UnhorseError(f"No text could be attacked: every row is {Attempt.HARMLESS}.")
        if settings.false_alarms is not None:
            check_enough(len(harmless), settings.false_alarms, str(settings.target))
        if self.options.max_false_alarms is not None and not (harmless or self.files):
            raise UnhorseError("`--max-false-alarms` needs `--target`, and rows of that class in the data.")
        replays = len(baseline.audit.examples) if baseline else 0
        further = sum(len(file.rows) for file in self.files)
        changed = 0 if self.opened.target is None else FEWEST_QUERIES * len(names)
        check_affordable(self.meter, len(rows), len(names), len(harmless) + further + changed + replays)

    def identity(self) -> Identity:
        options, settings, matched = self.options, self.settings, self.opened.matched
        texts = [row.text for row in self.sample.attacked]
        of_threats = [*(one.tried_on(texts) for one in self.own), "max_changed" in settings.model_fields_set]
        hashes = {
            "data": self.opened.reading.examples.digest()[:16],
            "victim": matched.digest,
            "substitutes": [digest_of(user_path(name)) for name in self.recorded.substitutes],
            "threat": None if settings.threat == SYNONYMS_ALONE else of_threats,
            "baseline": options.baseline and digest_of(user_path(options.baseline) / RESULT),
            "harmless": [file.digest for file in self.files] or None,
        }
        values = self.recorded.model_dump() | {
            "label_map": matched.numbers,
            "group_column": options.group_column,
        }
        identity = Identity.of("attack", hashes, values, options.model_copy(update=dict(settings)))
        return identity.with_optional({"hash.answers": matched.further_digest})

    def run(
        self, threats: list[Threat], work: Path, progress: Progress
    ) -> tuple[AuditFigures, list[Note], float | None]:
        """Set the threshold, replay the baseline's examples, search, and count.

        Also return the notes, and the minutes if they ran out.
        """
        opened, settings, baseline, rows = self.opened, self.settings, self.baseline, self.sample.attacked
        victim, classes, reading = opened.victim, opened.matched.scorer.classes, opened.reading
        clock = self.clock
        within = f", or as many as fit in {clock.minutes:g} min" if clock else ""
        progress.say(f"{reading.name}: attacking {len(rows):,} of {len(reading.examples):,} rows{within}.")
        progress.say(*(f"Note: {note}" for note in self.notes + opened.notes))
        progress.expect({"texts": 1.0}, len(rows), len(rows), unit="text")
        keep_count(self.meter, work)
        if clock:
            clock.go_on_from(work)
            progress.seconds_allowed = clock.left
        harmless, asked = self._scores_in_time(self.sample.harmless, work, _FOR_HARMLESS_ROWS)
        threshold = self._threshold(harmless, asked)
        further = {
            file.name: self._scores_of(file, work / f"harmless-{at}") for at, file in enumerate(self.files)
        }
        replayed = (
            baseline.replay(Attacker(victim, classes, opened.target, threshold), rows) if baseline else []
        )
        with self._keeping_queries(len(scorecard_names(settings, self.own))):
            outcomes = audit(
                victim,
                classes,
                rows,
                threats,
                together=ALL in settings.threat,
                target=opened.target,
                threshold=threshold,
                harmless=harmless,
                spare=self.sample.spare,
                max_queries=settings.max_queries,
                thorough=settings.max_queries is not None,
                seed=settings.seed,
                meter=self.meter,
                work=work,
                clock=clock,
                workers=self.workers,
                report=lambda done: progress.advance("texts", int(done)),
            )
        outcomes = with_replayed(outcomes, replayed)
        left_out = {"empty text or label": reading.skipped, Attempt.HARMLESS: self.sample.left_out}
        notes = notes_on(outcomes, has_total=self.meter.total is not None)
        figures = figures_of(outcomes, left_out)
        if clock and not (len(outcomes.rows) == len(rows) and outcomes.in_sample.all()):
            queries = min(self.meter.left, queries_in_time(outcomes, clock))
            figures = self._with_harmless_side(figures, outcomes, further, queries, None)
            clock.save()
            is_kept = self.options.out is not None
            return (
                figures,
                time_notes(outcomes, len(rows), clock, is_kept=is_kept) + self.notes + opened.notes + notes,
                clock.minutes,
            )
        figures = self._with_harmless_side(figures, outcomes, further, self.meter.left, work)
        if baseline:
            figures = figures.model_copy(update={"baseline": baseline.change(outcomes, replayed, figures)})
        return figures, self.notes + opened.notes + notes, None

    def _scores_in_time(self, rows: Sequence[LabelledText], work: Path, share: float) -> tuple[Scored, int]:
        """Score harmless rows until this `share` of the time is spent. Also return how many were asked."""
        clock, fewest = self.clock, max(_FEWEST_HARMLESS, math.ceil(1 / (self.settings.false_alarms or 1)))

        def is_enough(count: int) -> bool:
            return clock is not None and count >= fewest and clock.left(share) < 0

        return scores_until(is_enough, self.opened.victim, rows, work)

    def _scores_of(self, file: HarmlessFile, work: Path) -> Scored:
        scored, asked = self._scores_in_time(file.rows, work, _FOR_ALL_HARMLESS_TEXTS)
        if 2 * len(scored) <= asked:
            raise UnhorseError(
                f"The model fails on {asked - len(scored):,} of the {asked:,} harmless texts in {file.name}."
            )
        return scored

    @contextmanager
    def _keeping_queries(self, threats: int) -> Iterator[None]:
        """Keep a part of a limited total from the searches, which would spend it all."""
        total, rows = self.meter.total, len(self.sample.attacked)
        if total is not None and self.opened.target is not None:
            self.meter.total = total - queries_to_keep(total, rows, threats)
        try:
            yield
        finally:
            self.meter.total = total

    def _with_harmless_side(
        self,
        figures: AuditFigures,
        outcomes: Outcomes,
        further: Mapping[str, Scored],
        queries: float,
        work: Path | None,
    ) -> AuditFigures:
        """Add the false alarms under each threat, on the further texts, and at other thresholds."""
        alarms = alarms_under_threats(outcomes, seed=self.settings.seed, queries=queries, work=work)
        shares = {name: flagged_share(outcomes, scored) for name, scored in further.items()}
        # Where an object's own `predict` decides, the audit's probabilities are not those that it thresholds.
        has_scores = self.opened.matched.has_scores and "follows_predict" not in map(
            code_of, self.opened.notes
        )
        found = {
            "threats": figures.threats
            | {name: one.added_to(figures.threats[name]) for name, one in alarms.items()},
            "harmless": {name: share.mean for name, share in shares.items()},
            "harmless_intervals": shares,
            "thresholds": at_thresholds(outcomes, further) if has_scores else [],
        }
        return figures.model_copy(update=found)

    def _threshold(self, harmless: Scored, wanted: int) -> float | None:
        rate = self.settings.false_alarms
        target = self.opened.target
        if rate is None or target is None:
            return self.settings.threshold
        if 2 * len(harmless) <= wanted:
            raise UnhorseError(f"The model fails on {wanted - len(harmless):,} of {wanted:,} harmless rows.")
        return checked_threshold(
            harm(np.stack(list(harmless.values())), target), rate, str(self.settings.target)
        )

    def result(
        self, figures: AuditFigures, notes: list[Note], minutes: float | None, out: str | None
    ) -> Audit:
        opened, model = self.opened, self.options.model
        name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        rate = self.settings.false_alarms or opened.own_false_alarms
        to_train = self.settings.model_copy(update={"false_alarms": rate})
        advice, cure = advice_on(figures, to_train, opened.model, name, opened.reading.task, out)
        # A later audit against this one must take its own model's threshold.
        given = self.asked.model_fields_set | (self.settings.model_fields_set - {"threshold"})
        return Audit(
            **dict(figures),
            summary=summarise_audit(figures, self.recorded),
            model=name or getattr(model, "__name__", type(model).__name__),
            data=opened.reading.name,
            settings=StoredSettings.of(self.recorded),
            given=sorted(given),
            total_queries=self.meter.spent or None,
            minutes=minutes,
            advice=advice,
            cure=cure,
            command=self._command(minutes, out),
            versions=versions(transformers=opened.victim.has_gradient and not opened.victim.is_quick),
            notes=notes,
        )

    def _command(self, minutes: float | None, out: str | None) -> str:
        options, settings = self.options, self.settings
        arguments = {
            "model": as_argument(options.model),
            "data": as_argument(options.data),
            **reading_options(options),
            "threat": ... if any(name.startswith("<") for name in settings.threat) else settings.threat,
            **settings.model_dump(exclude_defaults=True, exclude={"threat"}),
            "label_map": [f"{label}={named}" for label, named in self.opened.judging.label_map.items()],
            "behind": options.behind and as_argument(options.behind),
            "baseline": options.baseline,
            "harmless": _as_arguments(options.harmless),
            "queries_per_second": options.queries_per_second,
            "minutes": minutes,
        }
        if "max_changed" in settings.model_fields_set:  # Once given, even its default holds for every threat.
            arguments["max_changed"] = settings.max_changed
        return command_for("attack", arguments | {"out": out}, positional=2)

    def gated(self, result: Audit) -> Audit:
        gate = self.options.part(GateSettings)
        failures = gate_failures(result, gate, self.opened.own_false_alarms)
        has_gate = result.baseline or gate.model_dump(exclude_none=True)
        return result.model_copy(update={"passed": not failures if has_gate else None, "failures": failures})


def _as_arguments(files: object) -> object:
    return ... if isinstance(files, Mapping) else files and list(map(as_argument, as_list(files)))


@contextmanager
def _freed_if_hopeless(folder: RunFolder) -> Iterator[None]:
    """Free the folder for a mended command, unless it holds work that the same command can go on from."""
    try:
        yield
    except UnhorseError as error:
        if isinstance(error, NothingTestedError) or not has_attempts(folder.work):
            folder.abandon()
        raise
