"""The metric of a run, checked against its task and its rows before any training."""

import numpy as np

from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.data import ClassifierRows
from unhorse.settings.training import Settings
from unhorse.settings.types import listed
from unhorse.stats.catalogue import metric_in, of_class
from unhorse.stats.metrics import Metric


def metric_for(settings: Settings, rows: ClassifierRows) -> Metric:
    metric, classes = metric_in(settings), rows.splits.classes
    if metric.name not in rows.problem.metrics:
        other = (
            " To predict the labels as numbers, give `--task regression`."
            if metric.reads == "numbers"
            else ""
        )
        raise UnhorseError(
            f"{option('metric', metric.name)} is not for {rows.task}. "
            f"Give {listed(rows.problem.metrics)}.{other}"
        )
    if settings.positive is not None:
        if metric.reads != "scores":
            raise UnhorseError(
                f"`--positive` names a class, and {metric.label} has no use for one. Leave it out."
            )
        if settings.positive not in classes:
            raise UnhorseError(
                f"{option('positive', settings.positive)} is none of the classes, {classes[:20]}."
            )
        metric = of_class(metric, classes.index(settings.positive))
    if not (rows.problem.exclusive and metric.reads == "classes"):
        _check_varied(metric, settings.positive, rows)
    return metric


def metric_notes(settings: Settings, rows: ClassifierRows) -> list[str]:
    classes = rows.splits.classes
    is_assumed = (
        metric_in(settings).reads == "scores" and settings.positive is None and rows.problem.exclusive
    )
    if is_assumed and len(classes) == 2 and classes != ["0", "1"]:
        return [f"The positive class was taken to be {classes[1]!r}. --positive names another."]
    return []


def _check_varied(metric: Metric, positive: str | None, rows: ClassifierRows) -> None:
    for number, splits in enumerate(rows.folds or [rows.splits], 1):
        for name, part in (("dev", splits.dev), ("test", splits.test)):
            labels = rows.encoded(part)
            if positive is not None:
                column = splits.classes.index(positive)
                labels = labels == column if labels.ndim == 1 else labels[:, column]
            if np.all(labels == labels[0]) and (metric.reads != "numbers" or metric.bounds[0]):
                where, cure = (
                    (f" of fold {number}", "fewer `--folds`")
                    if rows.folds
                    else ("", f"other `--{name}` data")
                )
                raise UnhorseError(
                    f"The {name} rows{where} are all alike in their labels, and so have no {metric.label}. "
                    f"Give more rows, {cure} or another `--metric`."
                )
