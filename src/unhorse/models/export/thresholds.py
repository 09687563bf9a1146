"""The threshold of an export: the user's own, that of a model without its shield, or one for 8 bits."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from unhorse.audit.scorer import Floats
from unhorse.audit.searches.goals import decisions_of, harm
from unhorse.audit.sigmoids import Sigmoids
from unhorse.data.class_names import class_number
from unhorse.errors import UnhorseError, option
from unhorse.models.export.scorer import Exported
from unhorse.shields.scorer import Shielded
from unhorse.stats.tasks.multi_label import MultiLabel
from unhorse.stats.tasks.task import task_of

Served = TypeVar("Served", Exported, Shielded)
_MARGIN = 0.02  # A threshold keeps this share of the gap from a score, which varies a little by runtime.


def check_threshold(model: Any, target: str | None) -> None:
    """Refuse a `--threshold` that this model, or this shield, could not have."""
    is_shielded, task = isinstance(model, Shielded), task_of(model)
    own = getattr(model, "target", None)
    if is_shielded and (own is None or (target is not None and class_number(target, [own]) is None)):
        raise UnhorseError(
            "A shield's threshold is for the `--target` that it was fitted with. Fit it again."
        )
    if not task.exclusive and not isinstance(task, MultiLabel):
        raise UnhorseError("A regression has no `--threshold`. Leave it out.")
    if not task.exclusive and target is not None:
        raise UnhorseError("Every label of this model gets the `--threshold`. Leave `--target` out.")
    if task.exclusive and target is None and own is None:
        raise UnhorseError(f"`--threshold` needs `--target`, the harmless one of {model.classes[:20]}.")
    if target is not None and class_number(target, model.classes) is None:
        raise UnhorseError(f"{option('target', target)} is none of the classes, {model.classes[:20]}.")


def with_own_threshold(model: Served, threshold: float, target: str | None) -> Served:
    model = replace(model, false_alarms=None)
    if not model.task.exclusive:
        return replace(model, task=MultiLabel([threshold] * len(model.classes)))
    if target is not None:
        model = replace(model, target=model.classes[class_number(target, model.classes) or 0])
    return _with_threshold(model, threshold)


def _with_threshold(model: Served, threshold: float) -> Served:
    if isinstance(model, Shielded):
        return replace(model, threshold=threshold, surely_caught=max(model.surely_caught, threshold))
    return replace(model, threshold=threshold)


def without_shield(bare: Exported, shield: Shielded) -> Exported:
    """Give the bare model the threshold at which it alone has the shield's false alarms."""
    if (threshold := shield.bare_threshold) is None or shield.target is None:
        return bare
    bare, inner = replace(bare, false_alarms=shield.false_alarms), shield.model
    if not isinstance(inner, Sigmoids):
        return replace(bare, threshold=threshold, target=shield.target)
    # The shield flags by the largest of some sigmoids, so each of those gets the threshold.
    if shield.classes.index(shield.target) == 1:  # A high score is harmless.
        threshold = 1 - threshold
    thresholds = np.array(bare.thresholds)
    thresholds[inner.columns] = threshold if inner.cuts is None else expit(inner.cuts + logit(threshold))
    return replace(bare, task=MultiLabel(thresholds.tolist()))


def flagging_as_many(model: Served, before: Floats, after: Floats) -> Served:
    """Move the thresholds, which were for the outputs `before`, to flag as many texts with those `after`."""
    if model.threshold is not None:
        target = model.classes.index(str(model.target))
        return _with_threshold(model, _moved(model.threshold, harm(before, target), harm(after, target)))
    if isinstance(model, Exported) and model.thresholds:
        moved = [_moved(*column) for column in zip(model.thresholds, before.T, after.T, strict=True)]
        return replace(model, task=MultiLabel(moved))
    return model


def _moved(threshold: float, before: Floats, after: Floats) -> float:
    """Move the threshold no further than into the gap that leaves as many scores above it."""
    count = int((before >= threshold).sum())
    if (after >= threshold).sum() == count:
        return threshold
    flagged, passed = np.concatenate([[1.0], np.sort(after)[::-1], [0.0]])[count : count + 2]
    margin = _MARGIN * (flagged - passed)
    return float(np.clip(threshold, passed + margin, flagged - margin)) or threshold


def decisions(model: Any, outputs: Floats) -> NDArray[Any]:
    """Return a row for each text: its class at the model's threshold, its labels or its number."""
    task = task_of(model)
    decided = decisions_of(model, outputs) if task.exclusive else task.decisions(outputs)
    return decided.reshape(len(outputs), -1)
