"""`shield`: fit a shield to the user's model, and attack the model with it and without."""

import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any, TypeVar

from unhorse.audit.classes import label_mapping, spread
from unhorse.audit.scorer import Scorer
from unhorse.audit.searches.victim import VictimError
from unhorse.audit.threshold import rough_threshold_notes
from unhorse.data.examples import Examples
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader, Reading
from unhorse.data.splits import Splits
from unhorse.errors import UnhorseError
from unhorse.experiments.classifiers.leakage import split_rows
from unhorse.experiments.classifiers.scoring import TestSet
from unhorse.experiments.hardening.evasions import Evaluation, EvasionAudit
from unhorse.experiments.hardening.scorecard import BeforeAndAfter
from unhorse.experiments.reports.hardening import summarise_hardening
from unhorse.experiments.results.classifiers import DataSummary
from unhorse.experiments.results.hardening import BARE, SHIELDED, ShieldCost, Shielding
from unhorse.files import write_atomically
from unhorse.models.opening import Judging, OpenScorer, open_model, open_scorer
from unhorse.models.shielding import Shield
from unhorse.models.training_rows import training_row_notes
from unhorse.notes import Note
from unhorse.registry import REGRESSION
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.results import Record, StoredSettings
from unhorse.runtime.folder import RunFolder, run_folder
from unhorse.runtime.identity import Identity
from unhorse.runtime.provenance import as_argument, command_for, versions
from unhorse.settings.data import reading_options
from unhorse.settings.shield import ShieldOptions, ShieldSettings
from unhorse.shields.reader import Reader as TextReader
from unhorse.stats.metrics import ACCURACY, is_imbalanced
from unhorse.stats.tasks.task import task_of

Kept = TypeVar("Kept", bound=Record)

_MODEL = "model"
_DEV_ROWS, _TIMED_ROWS = 200, 500
_USUAL_CHARACTERS = 200
_FEWEST_ROWS = 20
_SLOW = 2e-5  # A model that takes longer for a character, in seconds, gets a smaller audit.


def shield(options: ShieldOptions) -> Shielding:
    settings = options.part(ShieldSettings)
    judging = Judging(
        label_mapping(options.label_map), settings.target, settings.threshold, settings.false_alarms
    )
    reader = Reader(**reading_options(options))
    model, replaced = _to_shield(options)
    with open_scorer(model, options.data, reader, judging, device=options.device) as opened:
        if opened.reading.task == REGRESSION:
            raise UnhorseError("The verdict is for classes and labels. For a regression, use unhorse.Shield.")
        if opened.target is None and judging.sets_threshold:
            raise UnhorseError("A threshold needs `--target`, the harmless class.")
        notes = [*replaced, *opened.reading.notes, *opened.notes]
        parts = _split(options, reader, opened, notes)
        audit = _audit(opened, parts, settings)
        hashes = {
            "data": opened.reading.examples.digest()[:16],
            "victim": opened.matched.digest,
            "test": parts.test.digest()[:16],
        }
        identity = Identity.of(
            "shield", hashes, settings.model_dump() | {"label_map": opened.matched.numbers}, options
        )
        with run_folder(options.out, identity) as folder:
            progress = Progress(visible=options.progress)
            if stored := folder.finished(Shielding):
                progress.say(folder.replay_notice)
                return stored
            with folder.claimed(), progress:
                try:
                    result = _run(options, opened, parts, audit, notes, folder, progress)
                except UnhorseError:
                    if not folder.work.exists():
                        folder.abandon()
                    raise
                except VictimError as error:
                    raise UnhorseError(
                        f"The model failed on a text ({error}). Mend it, and run again."
                    ) from error
                if folder.kept:
                    write_report(result, folder.path, replace=True)
                folder.finish(result)
    return result


def _to_shield(options: ShieldOptions) -> tuple[Any, list[Note]]:
    """Return the model as it was given or, if it has a shield already, the one behind that."""
    given = options.model
    is_folder = (path := as_path(given)) is not None and path.is_dir()
    opened = open_model(given, options.device) if is_folder else getattr(given, "model_", given)
    if not isinstance(opened, Shield):
        return given, []
    return opened.bare, [
        Note("shield_replaced", "The model has a shield already. The new one takes its place.")
    ]


def _split(options: ShieldOptions, reader: Reader, opened: OpenScorer, notes: list[Note]) -> Splits:
    """Hold out the test rows, unless they are given. The shield is fitted on all the others."""
    reading = opened.reading
    rows = {"data": reading.examples}
    if options.test is not None:
        test = replace(reader, task=reading.task).labelled(options.test, known=reading.text_columns)
        rows["test"] = test.matched_to(reading.examples.class_counts()).examples
        notes += test.notes
    if len(set(reading.examples.labels)) < 2:
        raise UnhorseError(
            f"Every row of {reading.name} has one label, and the audit needs harmful and harmless ones. "
            "Add some, or fit a shield with no audit: unhorse.Shield(model, target).fit(texts)."
        )
    (parts,), _ = split_rows(rows, options.seed, notes)
    notes += training_row_notes(options.model, reading.examples, reading.examples.texts)
    return replace(parts, train=Examples.joined([parts.train, parts.dev]))


def _audit(opened: OpenScorer, parts: Splits, settings: ShieldSettings) -> EvasionAudit:
    """Plan the audit, on rows whose labels are spelt as the model's classes are."""
    scorer, numbers = opened.matched.scorer, opened.matched.numbers

    def renamed(rows: Examples) -> Examples:
        if not numbers:
            return rows
        return replace(rows, labels=[scorer.classes[numbers.get(label, 1)] for label in rows.labels])

    train, test = renamed(parts.train), renamed(parts.test)
    dev = train.take(range(0, len(train), 1 + len(train) // _DEV_ROWS))
    tests = TestSet([Splits(train, dev, test, scorer.classes)], task_of(scorer), ACCURACY)
    tests.check_has_draws()
    target = None if opened.target is None else scorer.classes[opened.target]
    audit = EvasionAudit(tests, target, settings.false_alarms, 1, 1, settings.seed, settings.reader)
    return replace(audit, thorough=settings.max_queries is not None, threats=settings.threat)


def _sized(audit: EvasionAudit, scorer: Scorer, settings: ShieldSettings) -> EvasionAudit:
    """Choose as many rows and queries as this model scores in some minutes."""
    texts = spread(audit.splits.test.texts, 32)
    start = time.perf_counter()
    scorer.probabilities(texts)
    is_slow = time.perf_counter() - start > 0.1 + _SLOW * sum(map(len, texts))
    rows, queries = (30, 100) if is_slow else (100, 500)
    affordable = max(_FEWEST_ROWS, round(rows * _USUAL_CHARACTERS / mean(map(len, audit.splits.test.texts))))
    return replace(
        audit, count=settings.audit_rows or min(rows, affordable), max_queries=settings.max_queries or queries
    )


def _run(
    options: ShieldOptions,
    opened: OpenScorer,
    parts: Splits,
    audit: EvasionAudit,
    notes: list[Note],
    folder: RunFolder,
    progress: Progress,
) -> Shielding:
    settings, scorer, reading = options.part(ShieldSettings), opened.matched.scorer, opened.reading
    progress.say(
        f"{reading.name}: fitting a shield on {len(parts.train):,} rows.",
        *(f"Note: {note}" for note in notes),
    )
    shielded = Shield(
        options.model, threshold=settings.threshold, false_alarms=settings.false_alarms, seed=settings.seed
    )
    shielded.fit_opened(opened, parts.train, keep_classes=True)
    cost = _cost(shielded, [row.text for row in audit.harmless] or audit.splits.test.texts)
    if folder.kept:
        shutil.rmtree(folder.path / _MODEL, ignore_errors=True)
        shielded.save(folder.path / _MODEL)
        progress.say(f"The shield is ready, in {folder.path / _MODEL}. What follows only measures it.")
    sized = _kept(folder.work / "size.json", _Size, lambda: _Size.of(_sized(audit, scorer, settings)))
    audit = replace(audit, count=sized.count, max_queries=sized.max_queries)
    models = {}
    attacked: list[tuple[str, Any, float | None]] = [
        (BARE, _Attacked(opened), shielded.fitted.bare_threshold),
        (SHIELDED, shielded, shielded.threshold),
    ]
    for name, model, threshold in attacked:
        progress.say(f"Attacking the {name} model on {len(audit.rows):,} test rows.")
        models[name] = _kept(
            folder.work / f"{name}.json",
            Evaluation,
            partial(audit.evaluate_in, folder.work, progress, name, model, threshold),
        )
    harmless = 0 if audit.target is None else audit.splits.train.labels.count(audit.target)
    notes += [*models[SHIELDED].notes, *rough_threshold_notes(harmless, shielded.false_alarms, "Data")]
    path = os.fspath(options.model) if isinstance(options.model, str | os.PathLike) else None
    used = settings.model_dump() | {"audit_rows": audit.count, "max_queries": audit.max_queries}
    used["model"] = path or getattr(options.model, "__name__", type(options.model).__name__)
    arguments = {
        "model": as_argument(options.model),
        "data": as_argument(options.data),
        "test": options.test and as_argument(options.test),
        **reading_options(options),
        **settings.model_dump(exclude_defaults=True),
        "label_map": [f"{label}={named}" for label, named in opened.judging.label_map.items()],
        "out": str(folder.path) if folder.kept else None,
    }
    result = Shielding(
        **BeforeAndAfter(audit, models, BARE, after=SHIELDED).findings(shielded),
        summary=[],
        cost=cost,
        languages=shielded.fitted.reader.lexicon.languages,
        holds_model=hasattr(opened.model, "victim"),
        data=_summary(reading, parts),
        settings=StoredSettings.model_validate(
            used | {"metric": ACCURACY.name, "task": audit.tests.task.name}
        ),
        command=command_for("shield", arguments, positional=2),
        versions=versions(transformers=False),
        notes=notes,
    )
    return result.model_copy(update={"summary": summarise_hardening(result, [])})


class _Size(Record):
    """The audit's size rests on a timing, so a resumed run must take the same."""

    count: int
    max_queries: int

    @classmethod
    def of(cls, audit: EvasionAudit) -> "_Size":
        return cls(count=audit.count, max_queries=audit.max_queries)


class _Attacked:
    """The bare model, with the victim that `attack` would make of it."""

    def __init__(self, opened: OpenScorer) -> None:
        scorer = opened.matched.scorer
        self.classes, self.probabilities, self.task = scorer.classes, scorer.probabilities, task_of(scorer)
        self.victim = lambda: opened.victim


def _kept(file: Path, kind: type[Kept], work_out: Callable[[], Kept]) -> Kept:
    """Return what an interrupted run left in the file, or else work it out and leave it there."""
    if file.exists():
        return kind.model_validate_json(file.read_bytes())
    found = work_out()
    write_atomically(file, found.model_dump_json())
    return found


def _cost(shielded: Shield, texts: list[str]) -> ShieldCost:
    """Count the model's queries, and time a reader that has not met these texts."""
    fitted, texts = shielded.fitted, texts[:_TIMED_ROWS]
    fresh = replace(fitted, reader=TextReader(fitted.reader.lexicon))
    scores = fitted.harms(fitted.model.probabilities(texts)).tolist()
    start = time.process_time()
    counts = [1 + len(fresh.views(text, score)) for text, score in zip(texts, scores, strict=True)]
    seconds = time.process_time() - start
    counts = counts if fitted.takes_worst else [1]
    return ShieldCost(
        second_queries=mean(count > 1 for count in counts),
        queries=mean(counts),
        milliseconds=1000 * seconds / len(texts),
    )


def _summary(reading: Reading, parts: Splits) -> DataSummary:
    return DataSummary(
        name=reading.name,
        **reading.columns,
        classes=parts.classes,
        imbalanced=is_imbalanced(list(parts.train.class_counts().values())),
        train_rows=len(parts.train),
        dev_rows=0,
        test_rows=len(parts.test),
        unlabelled_rows=0,
        skipped=reading.skipped,
        truncated=0,
        test_overlap=len(set(parts.train.keys) & set(parts.test.keys)),
    )
