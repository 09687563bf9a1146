"""`unhorse certify`."""

from collections import Counter
from dataclasses import replace

import numpy as np

from unhorse.api.command import command
from unhorse.api.predict import cut_notes
from unhorse.attacks.assembly import all_rows, sampled
from unhorse.attacks.built_in import characters_read
from unhorse.attacks.classes import matched
from unhorse.attacks.runner import groups_among
from unhorse.attacks.targets import label_mapping
from unhorse.data.reading import Reader
from unhorse.data.tokenizer import blank_tokenizer
from unhorse.defences.certificates import CertificateStatus, Certifier, can_certify
from unhorse.defences.defence import defences_of
from unhorse.errors import UnhorseError
from unhorse.models.loading import opened_model
from unhorse.models.neural import NeuralClassifier
from unhorse.report.progress import Progress
from unhorse.report.summary import triviality_notes
from unhorse.results import Certification
from unhorse.runtime.devices import choose_device
from unhorse.settings.audit import AuditSettings
from unhorse.settings.commands import CertifyOptions
from unhorse.settings.data import reading_options
from unhorse.stats.intervals import accuracy_interval
from unhorse.stats.trivial import majority_score, triviality
from unhorse.tasks.robustness import swap_flags
from unhorse.threats.assembly import constraints_for, threat_notes
from unhorse.threats.constraints import WordConstraints

_TEXTS_AT_ONCE = 500


@command(CertifyOptions)
def certify(options: CertifyOptions) -> Certification:
    """Find the share of `data` on which a CNN provably stays right, whichever of its words are swapped.

    The same arguments as for `attack` give the same rows and the same substitutes.
    """
    asked, opened = options.part(AuditSettings), opened_model(options.model, options.device)
    if not can_certify(opened):
        raise UnhorseError(
            "Only the built-in CNN can be certified. Train one with `--model cnn` and `--defence certified`, "
            "or measure this model with `unhorse attack`."
        )
    reading = Reader(**reading_options(options)).labelled(options.data, known=opened.text_columns)
    mapping = label_mapping(options.label_map)
    reading = reading.spelt_as([*opened.classes, *mapping])
    numbers = matched(list(reading.examples.class_counts()), opened.classes, mapping)
    rows = sampled(all_rows(reading, numbers), asked.limit, asked.seed)
    constraints = constraints_for(asked, choose_device(options.device))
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
    located = blank_tokenizer().locate(text, model.max_length + 1)
    read = characters_read(text, located, model.max_length)
    return bool(replace(constraints, max_changed=1).space(text, located, read).budget)
