"""`unhorse certify`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unhorse.audit.classes import label_mapping
from unhorse.audit.rows import LabelledText, all_rows, groups_among, sampled
from unhorse.audit.searches.goals import Goal, harm
from unhorse.audit.threshold import checked_threshold, sample_size
from unhorse.commands.command import command
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader
from unhorse.errors import UnhorseError, option
from unhorse.files import user_path
from unhorse.models.certificates.any_words import edits_survived
from unhorse.models.certificates.bounds import has_swaps
from unhorse.models.certificates.padding import false_alarms_by_length
from unhorse.models.certificates.proofs import BEYOND_BOUNDS
from unhorse.models.certificates.results import (
    AfterEdits,
    Certification,
    EditCertification,
    PaddingCertification,
)
from unhorse.models.opening import Judging, OpenScorer, open_model, open_scorer, without_shield
from unhorse.models.training_rows import training_row_notes
from unhorse.notes import Note
from unhorse.report.page import write_report
from unhorse.report.progress import Progress
from unhorse.results import Interval
from unhorse.runtime.folder import claiming, refuse_taken, stored_command, write_result
from unhorse.runtime.provenance import command_for, versions
from unhorse.settings.audit import AuditSettings, SwapSettings
from unhorse.settings.commands import CertifyOptions
from unhorse.settings.data import reading_options
from unhorse.stats.intervals import accuracy_interval
from unhorse.stats.sentences import triviality_notes
from unhorse.stats.tasks.task import needs_classes
from unhorse.stats.trivial import is_constant, majority_score, triviality
from unhorse.text.synonyms.assembly import constraints_for, threat_notes
from unhorse.training.defences.defence import defences_of
from unhorse.training.fit import swap_flags

_USUAL_EDITS, _MOST_ATTACKED = 10, 30
_OF_PADDING = ("target", "threshold", "false_alarms")
_OF_SYNONYMS = ("substitutes", "preset", "protect")
_NO_PROOF = {
    "edits": "This model has no guarantee against any edits of words. Train one with `--model votes`, or "
    "measure this one with `unhorse attack`.",
    "padding": "This model has no guarantee against padding: added text may lower its score. Train one with "
    "`--model monotone` and `--target`, or measure this one with `unhorse attack --threat padding`.",
    "synonyms": "Only the built-in CNN can be certified. Train one with `--model cnn` and `--defence "
    "certified`, or measure this model with `unhorse attack`. For any words, and not only synonyms, train "
    "with `--model votes` and give `--edits`.",
}
_HOW_TO_ASK = {
    "edits": "This model is certified against any words. Say how many, as in `--edits 3`.",
    "padding": "This model is certified against added text. Give `--threat padding`.",
}

Marks = NDArray[np.bool_]


@dataclass(frozen=True)
class _Job:
    options: CertifyOptions
    opened: OpenScorer
    progress: Progress
    on_the_model: list[Note]

    @property
    def rows(self) -> list[LabelledText]:
        return all_rows(self.opened.reading, self.opened.matched.numbers)

    def sample(self, rows: Sequence[LabelledText]) -> list[LabelledText]:
        return sampled(rows, self.options.limit, self.options.seed)

    def counter(self, rows: int) -> Callable[[int], None]:
        """Start to show progress through so many rows. Return the function that is told how many are done."""
        self.progress.expect({"texts": 1.0}, rows, rows, unit="text")
        return partial(self.progress.advance, "texts")

    def figures(self, rows: list[LabelledText], right: Marks, proved: Marks) -> dict[str, Any]:
        """Return the counts of any certificate, given where the model is right and where its answer holds."""
        clean, certified = _share(right, rows), _share(right & proved, rows)
        return {
            "clean_accuracy": clean.mean,
            "certified_accuracy": certified.mean,
            "clean_interval": clean,
            "certified_interval": certified,
            "rows": len(rows),
            "certified_rows": [rows[at].number for at in np.flatnonzero(right & proved)],
        }

    def notes(self, texts: list[str]) -> list[Note]:
        reading = self.opened.reading
        learnt = training_row_notes(self.opened.model, reading.examples, texts)
        return [*self.on_the_model, *reading.notes, *self.opened.matched.notes, *learnt]

    def provenance(self) -> dict[str, Any]:
        return {
            "model": str(as_path(self.options.model) or "the model"),
            "data": self.opened.reading.name,
            "command": _command(self.options),
            "versions": versions(transformers=False),
        }


@command(CertifyOptions)
def certify(options: CertifyOptions) -> Certification:
    """Find the share of `data` on which a model provably stays right.

    With `edits`, that is under any edits of so many words, and with `threat="padding"` under any text that is
    added before or after. Otherwise it is under any swaps of words, and the same arguments as for `attack`
    give the same rows and the same substitutes.
    """
    asked = _asked_threat(options)
    out = None if options.out is None else user_path(options.out)

    def is_ours(names: set[str]) -> bool:
        return out is not None and stored_command(out) == _command(options)

    if out is not None:
        refuse_taken(out, is_ours)
    model, notes = without_shield(open_model(options.model, options.device))
    _check_certifiable(model, asked)
    reader = Reader(**reading_options(options))
    judging = Judging(label_mapping(options.label_map), options.target)
    prove = {"edits": _against_edits, "padding": _against_padding, "synonyms": _against_synonyms}[asked]
    with (
        open_scorer(model, options.data, reader, judging) as opened,
        Progress(visible=options.progress) as progress,
        nullcontext() if out is None else claiming(out, is_ours),
    ):
        result = prove(_Job(options, opened, progress, notes))
        if out is not None:
            write_result(out, result)
            write_report(result, out, replace=True)
    return result


def _asked_threat(options: CertifyOptions) -> str:
    """Return what the certificate is to hold against, and refuse the options of any other."""
    given = options.model_dump(include={*_OF_PADDING, *_OF_SYNONYMS, "edits"}, exclude_defaults=True)

    def refuse(names: Sequence[str], reason: str) -> None:
        if wrong := [name for name in names if name in given]:
            raise UnhorseError(f"{option(wrong[0])} is for {reason}")

    if options.threat == "padding":
        refuse(["edits", *_OF_SYNONYMS], "another certificate than `--threat padding`. Give only one.")
        return "padding"
    refuse(_OF_PADDING, "`--threat padding`. Give that too, or leave it out.")
    if options.edits is not None:
        refuse(_OF_SYNONYMS, "another certificate than `--edits`. Give only one.")
        return "edits"
    if options.out is not None:
        raise UnhorseError("`--out` is for the report of `--edits` or `--threat padding`. Leave it out.")
    return "synonyms"


def _check_certifiable(model: Any, asked: str) -> None:
    needs_classes(model, "certify")
    offered = getattr(model, "certified_against", None)
    if offered == asked:
        return
    if asked == "synonyms" and offered in _HOW_TO_ASK:  # The user named no certificate.
        raise UnhorseError(_HOW_TO_ASK[offered])
    raise UnhorseError(_NO_PROOF[asked])


def _against_edits(job: _Job) -> Certification:
    model, edits = job.opened.model, job.options.edits
    rows = job.sample(job.rows)
    assert edits is not None
    texts, labels = [row.text for row in rows], np.array([row.label for row in rows])
    found = model.certify(texts, advance=job.counter(len(rows)))
    right = found.decisions == labels
    radii = np.where(right, found.radii, -1)
    most = min(max(edits, _USUAL_EDITS), _MOST_ATTACKED)
    notes = job.notes(texts)
    survived = None
    if job.options.out is not None:
        survived = edits_survived(model, texts, labels, right, most, job.counter(right.sum()))
        if edits > most:
            notes.append(Note("attack_stopped", f"The attack stopped at {most} edits."))
    by_edits = [
        AfterEdits(
            edits=count,
            certified_accuracy=(radii >= count).mean(),
            attacked_accuracy=None if survived is None else (survived >= min(count, most)).mean(),
        )
        for count in sorted({*range(most + 1), edits})
    ]
    median = int(np.sort(radii)[len(radii) // 2])
    return EditCertification(
        **job.figures(rows, right, radii >= edits),
        **job.provenance(),
        edits=edits,
        threshold=model.threshold,
        median_radius=median if median >= 0 else None,
        by_edits=by_edits,
        majority_accuracy=majority_score(labels),
        trivial=triviality(labels, found.decisions),
        notes=notes,
    ).with_summary()


def _against_padding(job: _Job) -> Certification:
    model, options = job.opened.model, job.options
    target = model.network.harmless
    name = model.classes[target]
    if options.target is not None and job.opened.target != target:
        raise UnhorseError(
            f"This model has no guarantee against padding for {option('target', options.target)}, only for "
            f"{option('target', name)}, with which it was trained."
        )
    rate = options.false_alarms
    every = job.rows
    rows = job.sample([row for row in every if row.label != target])
    if not rows:
        raise UnhorseError(f"Every row is {name!r}, so there is nothing to catch. Add rows of another class.")
    harmless = sampled([row for row in every if row.label == target], sample_size(rate), options.seed)
    texts, harmless_texts = [row.text for row in rows], [row.text for row in harmless]
    on_harmless = model.probabilities(harmless_texts)
    threshold = options.threshold or model.threshold
    if rate is not None:
        threshold = checked_threshold(harm(on_harmless, target), rate, name)
    goal = Goal(0, target, threshold)

    model = replace(model, threshold=threshold, target=name)
    found = model.certify(texts, advance=job.counter(len(rows)))
    caught, alarms = found.decisions != target, goal.decisions(on_harmless) != target
    interval = None
    by_length = []
    is_trivial = False
    if harmless:
        interval = _share(alarms, harmless)
        by_length = list(false_alarms_by_length(model, harmless_texts, alarms, goal, options.seed))
        is_harmful = np.repeat([1, 0], [len(rows), len(harmless)])
        is_trivial = is_constant(is_harmful, np.append(caught, alarms).astype(int))
    return PaddingCertification(
        **job.figures(rows, caught, found.radii > 0),
        **job.provenance(),
        target=name,
        threshold=threshold,
        false_alarms=interval.mean if interval else None,
        false_alarms_interval=interval,
        by_length=by_length,
        trivial="constant" if is_trivial else None,
        notes=job.notes(texts + harmless_texts),
    ).with_summary()


def _against_synonyms(job: _Job) -> Certification:
    model = job.opened.model
    rows = job.sample(job.rows)
    swaps = AuditSettings(**job.options.given(SwapSettings))
    constraints = constraints_for(swaps, job.options.device)
    texts, labels = [row.text for row in rows], np.array([row.label for row in rows])
    found = model.certify(texts, constraints, job.counter(len(rows)))
    right, proved = found.decisions == labels, found.radii > 0

    trivial = triviality(labels, found.decisions)
    notes = job.notes(texts) + triviality_notes(trivial) + threat_notes(swaps.substitutes)
    notes += model.truncation_notes(model.truncated(texts))
    notes += _notes_on_bounds(model, swaps, beyond=int(np.sum(right & (found.radii == BEYOND_BOUNDS))))
    unchangeable = sum(not has_swaps(model, constraints, texts[at]) for at in np.flatnonzero(right & proved))
    return Certification(
        **job.figures(rows, right, proved),
        substitutes=swaps.substitutes,
        preset=swaps.preset,
        notes=notes,
        majority_accuracy=majority_score(labels),
        trivial=trivial,
        unchangeable=unchangeable,
    )


def _notes_on_bounds(model: Any, swaps: AuditSettings, beyond: int) -> Iterator[Note]:
    """Say what limits a proof against synonyms. So many texts were `beyond` what its bounds can describe."""
    if beyond:
        yield Note(
            "beyond_bounds",
            "Texts not certified since a swap could change how their other words are read, or since too "
            f"many substitutes are phrases: {beyond:,}.",
        )
    trained = list(model.defended_against)
    if not any(defence.certifies() for defence in defences_of(model.defence)):
        yield Note(
            "loose_bounds", "This model was not trained with --defence certified, so its bounds are loose."
        )
    elif trained and trained != swap_flags(swaps.substitutes, swaps.preset):
        yield Note("other_swaps", f"This model was trained for other swaps than these: {' '.join(trained)}.")
    if model.threshold is not None:
        sentence = "This proof is about the model's likeliest class, and not about its stored threshold."
        yield Note("threshold_not_proved", sentence)


def _share(marks: Marks, rows: Sequence[LabelledText]) -> Interval:
    return accuracy_interval(np.array([marks], float), groups_among(rows))


def _command(options: CertifyOptions) -> str:
    paths = {name: as_path(getattr(options, name)) for name in ("model", "data")}
    arguments = {
        **{name: ... if path is None else str(path) for name, path in paths.items()},
        **reading_options(options),
        **options.model_dump(
            include={"edits", "threat", *_OF_PADDING, "limit", "seed"}, exclude_defaults=True
        ),
        "label_map": [f"{label}={named}" for label, named in label_mapping(options.label_map).items()],
        "out": options.out and str(options.out),
    }
    return command_for("certify", arguments, positional=2)
