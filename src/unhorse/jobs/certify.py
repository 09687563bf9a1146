"""`unhorse certify`."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from unhorse.attacks.assembly import sampled_rows
from unhorse.audit_settings import resolve_audit
from unhorse.data.readers.tables import Source
from unhorse.data.reading import Names, Reader
from unhorse.defences.certificates import Certifier, Finding, can_certify
from unhorse.errors import UnhorseError
from unhorse.jobs.defending import swap_flags
from unhorse.jobs.predict import cut_notes
from unhorse.jobs.tally import groups_of
from unhorse.jobs.targets import label_mapping, matched
from unhorse.models.loading import load
from unhorse.models.storage import Classifier
from unhorse.report.progress import Progress
from unhorse.results import Certification
from unhorse.runtime.devices import choose_device
from unhorse.stats.intervals import accuracy_interval
from unhorse.threats.assembly import constraints_for

_TEXTS_AT_ONCE = 500


def certify(
    model: str | os.PathLike[str] | Classifier,
    data: Source,
    *,
    limit: int | None = None,
    substitutes: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    preset: Literal["strict", "paper"] | None = None,
    protect: Sequence[str] | None = None,
    seed: int | None = None,
    label_map: Mapping[Any, Any] | Sequence[str] | None = None,
    text_column: Names = None,
    label_column: Names = None,
    encoding: str = "utf-8",
    device: str = "auto",
    progress: bool = True,
) -> Certification:
    """The share of `data` on which a CNN provably stays right, whichever of its words are swapped.

    The other arguments are as for `attack`, and the same ones give the same rows and candidates.
    """
    asked = resolve_audit(
        {"limit": limit, "substitutes": substitutes, "preset": preset, "protect": protect, "seed": seed}
    )
    opened = load(model, device=device) if isinstance(model, str | os.PathLike) else model
    if not can_certify(opened):
        raise UnhorseError(
            "Only the built-in CNN can be certified. Train one with --model cnn --defence certified, or "
            "measure this model with `unhorse attack`."
        )
    reading = Reader(text_column, label_column, encoding).labelled(data, usual=opened.text_columns)
    numbers = matched(list(reading.examples.class_counts()), opened.classes, label_mapping(label_map))
    rows = sampled_rows(reading, numbers, asked)
    certifier = Certifier(opened, constraints_for(asked, choose_device(device)))
    found: list[Finding] = []
    with Progress({"texts": 1.0}, len(rows), len(rows), visible=progress, unit="text") as shown:
        for first in range(0, len(rows), _TEXTS_AT_ONCE):
            shown.advance("texts", first)
            found += certifier.findings(rows[first : first + _TEXTS_AT_ONCE])

    groups, counts = groups_of([row.text for row in rows]), Counter(found)
    clean, certified = (
        accuracy_interval(np.array([right], float), groups)
        for right in (np.not_equal(found, "wrong"), np.equal(found, "certified"))
    )
    notes = reading.notes + cut_notes(opened, certifier.cut)
    if counts["beyond"]:
        notes.append(
            f"Texts not certified since a swap could change how their other words are read, or since too "
            f"many substitutes are phrases: {counts['beyond']:,}."
        )
    if opened.defence != "certified":
        notes.append("This model was not trained with --defence certified, so its bounds are loose.")
    elif (trained := list(opened.defended_against)) not in ([], swap_flags(asked.substitutes, asked.preset)):
        notes.append(f"This model was trained for other swaps than these: {' '.join(trained)}.")
    return Certification(
        clean_accuracy=clean.mean,
        certified_accuracy=certified.mean,
        clean_interval=clean,
        certified_interval=certified,
        rows=len(rows),
        certified_rows=[row.number for row, one in zip(rows, found, strict=True) if one == "certified"],
        substitutes=asked.substitutes,
        preset=asked.preset,
        notes=notes,
    )
