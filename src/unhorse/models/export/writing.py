"""The steps of `export`: convert the model, put any shield back in front, set the threshold, and write."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from unhorse.errors import UnhorseError
from unhorse.files import files_in
from unhorse.models.export import thresholds
from unhorse.models.export.folder import check_shield, converted, publish, refusing
from unhorse.models.export.layout import CONFIG, ExportError
from unhorse.models.export.quantising import quantised
from unhorse.models.export.results import Export, Quantisation
from unhorse.models.export.scorer import Exported
from unhorse.models.export.session import Session
from unhorse.models.opening import open_model
from unhorse.models.shielding import Shield, load_shield
from unhorse.notes import Note
from unhorse.settings.serving import ExportOptions
from unhorse.shields import SHIELD
from unhorse.shields.scorer import Shielded
from unhorse.shields.storage import read_shield, write_shield

_MOST_CHANGED = 0.03
_SAME_NUMBER = 0.1  # A regression's answer has changed if it moves by this share of its tolerance.
_NO_SHIELD = Note(
    "no_shield",
    "This export has no shield. Nothing undoes a disguise or looks at the parts of a long text, so the "
    "shield's figures under attack do not hold for it. Audit it with unhorse attack.",
)
_NOTHING_TO_QUANTISE = Note("nothing_to_quantise", "The model has no large matrix, so it stays as it was.")


@dataclass(frozen=True)
class _Draft:
    """An export that is not written yet."""

    bare: Exported
    shield: Shield | None
    """The original's, which will stand in front of `bare`."""
    served: Any
    """What `unhorse.load` will score with: `bare`, or a `Shielded` around it."""

    @classmethod
    def of(cls, bare: Exported, shield: Shield | None) -> "_Draft":
        if shield is None:
            return cls(bare, None, bare)
        with tempfile.TemporaryDirectory() as folder:
            shield.save(folder, model=bare)
            return cls(bare, shield, load_shield(Path(folder), bare, "cpu").fitted)

    def files(self) -> dict[str, bytes]:
        """Return each file's content. The one that marks the folder as whole comes last."""
        if self.shield is None:
            return dict(self.served.files())
        with tempfile.TemporaryDirectory() as name:
            self.shield.save(folder := Path(name), model=self.bare)
            if self.served.threshold != self.shield.threshold:
                write_shield(folder, self.served, read_shield(folder)[2])
            files = sorted(files_in(folder).items(), key=lambda one: one[0] == SHIELD)
            return {name: file.read_bytes() for name, file in files}


def write_export(model: Any, name: str, out: Path, options: ExportOptions, texts: list[str]) -> Export:
    """Export the model to `out`. Errors call it by `name`. `texts` are those of `--data`."""
    shield = model if isinstance(model, Shield) else None
    inner = open_model(shield.model, "cpu") if shield else model
    kept = None if options.no_shield else shield
    _check(inner, name, options, shield)
    with refusing(name):
        bare, found, notes = converted(inner)
        if shield and not kept:
            bare, notes = thresholds.without_shield(bare, shield.fitted), [*notes, _NO_SHIELD]
        draft, quantisation = _Draft.of(bare, kept), None
        if kept:
            found += check_shield(draft.served, kept, bare)
        if options.int8 and (graph := quantised(bare.session.graph)):
            smaller = _Draft.of(replace(bare, session=Session(graph, bare.session.tokenizer)), kept)
            draft, quantisation = _compared(draft, smaller, texts, options)
        else:
            draft = _with_own_threshold(draft, options)
            notes += [_NOTHING_TO_QUANTISE] if options.int8 else []
    files, served = draft.files(), draft.served
    publish(files, out)
    return Export(
        task=served.task.name,
        output=served.task.output_name,
        thresholds=None if served.task.exclusive else (bare if kept else served).thresholds,
        classes=served.classes,
        threshold=served.threshold,
        target=served.target,
        inputs=bare.session.inputs,
        pairs=bare.pairs,
        size=sum(len(content) for file, content in files.items() if file != CONFIG),
        checked_texts=len(found),
        largest_difference=max(found, default=0),
        shielded=kept is not None,
        int8=quantisation,
        notes=notes,
    )


def _check(model: Any, name: str, options: ExportOptions, shield: Shield | None) -> None:
    """Refuse what cannot succeed, before the slow conversion."""
    if not isinstance(model, Exported) and not hasattr(model, "export_parts"):
        raise UnhorseError(f"Cannot export {name}: only unhorse's and Hugging Face's classifiers can be.")
    if options.int8 and (proof := getattr(model, "certified_against", None)):
        raise UnhorseError(f"Rounding would void this model's proofs against {proof}. Leave int8 out.")
    if options.threshold is None:
        return
    judged: Shielded | Any = shield.fitted if shield and not options.no_shield else model
    inherited = shield.target if shield and shield.target in judged.classes and model.task.exclusive else None
    thresholds.check_threshold(judged, inherited if options.target is None else options.target)


def _with_own_threshold(draft: _Draft, options: ExportOptions) -> _Draft:
    if options.threshold is None:
        return draft
    return replace(
        draft, served=thresholds.with_own_threshold(draft.served, options.threshold, options.target)
    )


def _compared(
    whole: _Draft, smaller: _Draft, texts: list[str], options: ExportOptions
) -> tuple[_Draft, Quantisation]:
    """Set the threshold of the export in 8 bits, and refuse it if too many of its decisions differ."""
    whole, smaller = _with_own_threshold(whole, options), _with_own_threshold(smaller, options)
    before, after = whole.served.probabilities(texts), smaller.served.probabilities(texts)
    if options.threshold is None:
        smaller = replace(smaller, served=thresholds.flagging_as_many(smaller.served, before, after))
    moves = np.abs(thresholds.decisions(whole.served, before) - thresholds.decisions(smaller.served, after))
    task = whole.served.task
    slack = _SAME_NUMBER * (getattr(task, "tolerance", None) or getattr(task, "scale", 0))
    changed = int((moves > slack).any(1).sum())
    if changed > max(1, _MOST_CHANGED * len(texts)):
        raise ExportError(
            f"in 8 bits it decides {changed:,} of the {len(texts):,} texts otherwise, which is over "
            f"{_MOST_CHANGED:.0%}. Leave int8 out"
        )
    return smaller, Quantisation(
        texts=len(texts),
        changed=changed,
        largest_difference=float(np.abs(before - after).max()),
        threshold_before=whole.served.threshold,
    )
