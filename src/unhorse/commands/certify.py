"""`unhorse certify`."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from unhorse.audit.classes import label_mapping, numbers_of
from unhorse.audit.rows import LabelledText, all_rows, groups_among, sampled
from unhorse.commands import guarantees
from unhorse.commands.command import command
from unhorse.commands.predict import cut_notes
from unhorse.data.class_names import class_number
from unhorse.data.reading import Reader, Reading
from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.robustness import swap_flags
from unhorse.models.certificates.edits import has_radii
from unhorse.models.certificates.results import Certification
from unhorse.models.certificates.synonyms import CertificateStatus, Certifier, can_certify, characters_read
from unhorse.models.loading import opened_model
from unhorse.models.neural import NeuralClassifier
from unhorse.models.storage import Classifier
from unhorse.models.training_rows import training_row_notes
from unhorse.models.victims.neural import harmless_class
from unhorse.report.progress import Progress
from unhorse.settings.audit import AuditSettings, SwapSettings
from unhorse.settings.commands import CertifyOptions
from unhorse.settings.data import reading_options
from unhorse.stats.intervals import accuracy_interval
from unhorse.stats.sentences import triviality_notes
from unhorse.stats.tasks.task import needs_classes
from unhorse.stats.trivial import majority_score, triviality
from unhorse.text.synonyms.assembly import constraints_for, threat_notes
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.training.defences.defence import defences_of

_TEXTS_AT_ONCE = 500
_OF_PADDING, _OF_SWAPS = ("target", "threshold", "false_alarms"), ("substitutes", "preset", "protect")


@command(CertifyOptions)
def certify(options: CertifyOptions) -> Certification:
    """Find the share of `data` on which a model provably stays right.

    With `edits`, that is under any edits of so many words, and with `threat="padding"` under any text that is
    added before or after. Otherwise it is under any swaps of words, and the same arguments as for `attack`
    give the same rows and the same substitutes.
    """
    _check_use(options)
    guarantees.report_folder(options)
    opened = opened_model(options.model, options.device)
    needs_classes(opened, "certify")
    if options.threat == "padding":
        target = _harmless_class(options, opened)
        assert isinstance(opened, NeuralClassifier)
        prove = partial(guarantees.certify_padding, options, opened, *_read(options, opened), target)
        return guarantees.kept(options, prove)
    if options.edits is None:
        return _certify_swaps(options, opened)
    if not has_radii(opened):
        raise UnhorseError(
            "This model has no guarantee against any edits of words. Train one with `--model votes`, or "
            "measure this one with `unhorse attack`."
        )
    return guarantees.kept(
        options, partial(guarantees.certify_edits, options, opened, *_read(options, opened))
    )


def _check_use(options: CertifyOptions) -> None:
    """Refuse the options of another certificate than the one that is asked for."""
    given = options.model_dump(include={*_OF_PADDING, *_OF_SWAPS, "edits", "threat"}, exclude_defaults=True)
    idle: tuple[str, ...]
    if "threat" in given:
        asked, idle = option("threat", options.threat), ("edits", *_OF_SWAPS)
    elif wrong := [name for name in _OF_PADDING if name in given]:
        raise UnhorseError(f"{option(wrong[0])} is for `--threat padding`. Give that too, or leave it out.")
    elif "edits" in given:
        asked, idle = option("edits"), _OF_SWAPS
    elif options.out is not None:
        raise UnhorseError("`--out` is for the report of `--edits` or `--threat padding`. Leave it out.")
    else:
        return
    if wrong := [name for name in idle if name in given]:
        raise UnhorseError(f"{option(wrong[0])} is for another certificate than {asked}. Give only one.")


def _harmless_class(options: CertifyOptions, model: Classifier) -> int:
    """Return the class that padding provably cannot reach, if it is the one that was asked for."""
    if (harmless := harmless_class(model)) is None:
        raise UnhorseError(
            "This model has no guarantee against padding: added text may lower its score. Train one with "
            "`--model monotone` and `--target`, or measure this one with `unhorse attack --threat padding`."
        )
    named = label_mapping(options.label_map).get(str(options.target), options.target)
    if (
        named is not None
        and class_number(str(named), model.classes, by_number=named != options.target) != harmless
    ):
        raise UnhorseError(
            f"This model has no guarantee against padding for {option('target', options.target)}, only for "
            f"{option('target', model.classes[harmless])}, with which it was trained."
        )
    return harmless


def _read(options: CertifyOptions, model: Classifier) -> tuple[Reading, list[LabelledText]]:
    reading = Reader(**reading_options(options)).labelled(options.data, known=model.text_columns)
    mapping = label_mapping(options.label_map)
    reading = reading.spelt_as([*model.classes, *mapping])
    return reading, all_rows(
        reading, numbers_of(list(reading.examples.class_counts()), model.classes, mapping)
    )


def _certify_swaps(options: CertifyOptions, opened: Classifier) -> Certification:
    if has_radii(opened):
        raise UnhorseError("This model is certified against any words. Say how many, as in `--edits 3`.")
    if harmless_class(opened) is not None:
        raise UnhorseError("This model is certified against added text. Give `--threat padding`.")
    if not can_certify(opened):
        raise UnhorseError(
            "Only the built-in CNN can be certified. Train one with `--model cnn` and `--defence certified`, "
            "or measure this model with `unhorse attack`. For any words, and not only synonyms, train with "
            "`--model votes` and give `--edits`."
        )
    asked, (reading, every) = AuditSettings(**options.given(SwapSettings)), _read(options, opened)
    rows = sampled(every, asked.limit, asked.seed)
    constraints = constraints_for(asked, options.device)
    certifier = Certifier(opened, constraints)
    findings: list[CertificateStatus] = []
    with Progress(visible=options.progress) as progress:
        progress.expect({"texts": 1.0}, len(rows), len(rows), unit="text")
        for first in range(0, len(rows), _TEXTS_AT_ONCE):
            progress.advance("texts", first)
            findings += certifier.findings(rows[first : first + _TEXTS_AT_ONCE])

    groups, counts = groups_among(rows), Counter(findings)
    clean, certified = (
        accuracy_interval(np.array([right], float), groups)
        for right in (np.not_equal(findings, "wrong"), np.equal(findings, "certified"))
    )
    labels = [row.label for row in rows]
    trivial = triviality(labels, opened.probabilities([row.text for row in rows]).argmax(1))
    proved = [row for row, finding in zip(rows, findings, strict=True) if finding == "certified"]
    notes = reading.notes + triviality_notes(trivial) + cut_notes(opened, certifier.truncated)
    notes += training_row_notes(opened, reading.examples, (row.text for row in rows))
    notes += threat_notes(asked.substitutes)
    if counts["beyond"]:
        notes.append(
            f"Texts not certified since a swap could change how their other words are read, or since too "
            f"many substitutes are phrases: {counts['beyond']:,}."
        )
    if not any(defence.certifies() for defence in defences_of(opened.defence)):
        notes.append("This model was not trained with --defence certified, so its bounds are loose.")
    elif (trained := list(opened.defended_against)) not in ([], swap_flags(asked.substitutes, asked.preset)):
        notes.append(f"This model was trained for other swaps than these: {' '.join(trained)}.")
    return Certification(
        clean_accuracy=clean.mean,
        certified_accuracy=certified.mean,
        clean_interval=clean,
        certified_interval=certified,
        rows=len(rows),
        certified_rows=[row.number for row in proved],
        substitutes=asked.substitutes,
        preset=asked.preset,
        notes=notes,
        majority_accuracy=majority_score(labels),
        trivial=trivial,
        unchangeable=sum(not _may_change(row.text, opened, constraints) for row in proved),
    )


def _may_change(text: str, model: NeuralClassifier, constraints: WordConstraints) -> bool:
    located = model.tokenizer.locate(text, model.max_length + 1)
    read = characters_read(text, located, model.max_length)
    return bool(replace(constraints, max_changed=1).space(text, located, read).budget)
