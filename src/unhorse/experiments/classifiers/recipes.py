"""A classifier's settings, checked against each other and against its data before any training."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from unhorse.errors import UnhorseError, option
from unhorse.experiments.classifiers.data import Dataset, read_dataset
from unhorse.experiments.fits import ArmSpec
from unhorse.experiments.recipes import Objectives, Recipes, idle_notes, late_start_notes, shared_settings
from unhorse.models.kinds import check_model, kind_of
from unhorse.notes import Note
from unhorse.registry import DEFENCES, LINEAR_MODELS
from unhorse.settings.commands import ClassifierOptions
from unhorse.settings.experiment import StudySettings
from unhorse.settings.resolving import validated, with_preset
from unhorse.settings.space import Space, log_range
from unhorse.settings.training import Recipe, Settings
from unhorse.settings.types import listed
from unhorse.stats.catalogue import metric_in
from unhorse.stats.tasks.task import check_support
from unhorse.text.synonyms.assembly import threat_notes
from unhorse.training.defences.defence import check_defences, check_target_is_used, defence_defaults
from unhorse.training.fit import TrainingRows

_USUAL_BEST_EPOCH = 6
_CHOOSE_LSTM = ("preset", "init", "pretraining", "defence")
_OF_LINEAR_MODELS = ("model", "seed", "task", "metric", "positive", "false_alarms", "shorter_than")


def read_classifier(options: ClassifierOptions, *, one_dev: bool = False) -> tuple[Dataset, Recipes]:
    asked = settings_in(options)
    check_target_is_used(asked)
    if asked.false_alarms is not None and asked.metric != "recall":
        raise UnhorseError("`--false-alarms` is for `--metric recall`. Give that too, or leave it out.")
    data = read_dataset(options, asked, one_dev=one_dev)
    return data, classifier_recipes(options, asked, data)


def settings_in(options: ClassifierOptions) -> Settings:
    """Return the settings that were asked for. Refuse those that could work on no data."""
    if options.model in LINEAR_MODELS:
        return _linear_settings(options)
    asked = validated(Settings, with_preset(shared_settings(options, Settings)))
    Objectives.of(options.own_objectives).check(asked)
    _check(asked)
    if asked.pretrained and _is_unlabelled_idle(options, asked):
        raise UnhorseError(
            "A model that is pretrained already learns from `--unlabelled` texts only with vat or smart. "
            "Give one as `--objective`."
        )
    return asked


def _linear_settings(options: ClassifierOptions) -> Settings:
    given = options.given(Settings) | {"unlabelled": options.unlabelled}
    taken = (*_OF_LINEAR_MODELS, "objective") if options.objective == "none" else _OF_LINEAR_MODELS
    if idle := [option(name) for name, value in given.items() if value is not None and name not in taken]:
        raise UnhorseError(
            f"{option('model', options.model)} is a linear model, with no embeddings, epochs or "
            f"adversary. Leave out {', '.join(idle)}, or train a network."
        )
    return options.part(Settings)


def _check(settings: Settings) -> None:
    check_defences(settings)
    check_model(settings)


def _is_unlabelled_idle(options: ClassifierOptions, asked: Settings) -> bool:
    """Say whether there are unlabelled texts, and no objective that trains on them."""
    names = options.part(StudySettings).objectives or [asked.objective]
    objectives = Objectives.of(options.own_objectives)
    return options.unlabelled is not None and not any(map(objectives.uses_logits, names))


def classifier_recipes(options: ClassifierOptions, asked: Settings, data: Dataset) -> Recipes:
    """Suit the settings to the data, and add to the data's notes."""
    rows, objectives = data.rows[0], Objectives.of(options.own_objectives)
    implied = {}
    if rows.task.usual_model:
        is_chosen = "model" in asked.model_fields_set or any(getattr(asked, name) for name in _CHOOSE_LSTM)
        implied["model"] = asked.model if is_chosen else rows.task.usual_model
        asked = asked.model_copy(update=implied)
        _check(asked)
    recipes = Recipes(
        objectives,
        asked,
        fill=partial(_recipe_for, rows, objectives),
        ranges=_ranges_around,
        check=_check,
        implied=implied,
        large=asked.pretrained,
        usual_best_epoch=_USUAL_BEST_EPOCH,
    )
    recipe = recipes.main
    _check_metric(recipe, data)
    data.origin.notes.extend(_notes(options, asked, recipe, data))
    inherited = list(kind_of(recipe.model).inherited_sizes(recipe))
    if recipe.defence:
        inherited.append("embedding_size")
    return replace(recipes, inherited=inherited)


def linear_arm(recipe: Recipe, model: str) -> ArmSpec:
    return ArmSpec(recipe.model_copy(update={"model": model}), None, [recipe.seed], has_epochs=False)


def _recipe_for(rows: TrainingRows, objectives: Objectives, settings: Settings) -> Any:
    """Fill in the defaults for this data. A linear model has none, and so keeps its plain settings."""
    kind = kind_of(settings.model)
    check_support(kind, option("model", settings.model), rows.task_name)
    for name in settings.defence.split("+") if settings.defence else ():
        check_support(DEFENCES[name], option("defence", name), rows.task_name)
    metric = settings.metric or rows.task.metrics[0]
    settings = settings.model_copy(update={"task": rows.task_name, "metric": metric})
    if settings.model in LINEAR_MODELS:
        return settings.model_copy(update={"objective": "none"})
    values = settings.model_dump(exclude_none=True)
    values |= kind.defaults(settings, rows.train.texts, rows.unlabelled)
    values |= defence_defaults(settings) | objectives.defaults(settings)
    given = settings.model_dump(exclude_none=True, exclude_unset=True)
    if (values | given)["optimizer"] == "adadelta":
        values |= {"learning_rate": 1.0, "embedding_learning_rate": 1.0}
    return validated(Recipe, values | given)


def _ranges_around(recipe: Recipe) -> Space:
    space, weight = kind_of(recipe.model).search_space(recipe), recipe.defence_weight
    return space if weight is None else space | {"defence_weight": log_range(weight, 10, 10)}


def _check_metric(recipe: Recipe, data: Dataset) -> None:
    rows, metric, positive = data.rows[0], metric_in(recipe), recipe.positive
    if metric.name not in rows.task.metrics:
        fault = (
            f"{option('metric', metric.name)} is not for {rows.task_name}. Give {listed(rows.task.metrics)}."
        )
        if metric.reads == "numbers":
            fault += " To predict the labels as numbers, give `--task regression`."
        raise UnhorseError(fault)
    if positive is not None and metric.reads != "scores":
        raise UnhorseError(
            f"`--positive` names a class, and {metric.label} has no use for one. Leave it out."
        )
    if positive is not None and positive not in rows.classes:
        raise UnhorseError(f"{option('positive', positive)} is none of the classes, {rows.classes[:20]}.")
    if (rows.task.exclusive and metric.reads == "classes") or metric.lower_is_better:
        return  # These are defined even where all labels are alike.
    for number, splits in enumerate(data.splits, 1):
        for name, part in (("dev", splits.dev), ("test", splits.test)):
            labels = rows.labels_of(part)
            if positive is not None:
                column = rows.classes.index(positive)
                labels = labels == column if labels.ndim == 1 else labels[:, column]
            if len(labels) and np.all(labels == labels[0]):
                where = f" of fold {number}" if len(data.splits) > 1 else ""
                cure = "fewer `--folds`" if where else f"other `--{name}` data"
                raise UnhorseError(
                    f"The {name} rows{where} are all alike in their labels, and so have no {metric.label}. "
                    f"Give more rows, {cure} or another `--metric`."
                )


def _notes(options: ClassifierOptions, asked: Settings, recipe: Recipe, data: Dataset) -> Iterator[Note]:
    rows = data.rows[0]
    if data.origin.summary.imbalanced and recipe.target is None and recipe.metric == "accuracy":
        yield Note(
            "imbalanced",
            "The classes are imbalanced, and accuracy hides rare ones. --metric macro-f1 weighs all alike.",
        )
    if not asked.preset:
        yield from idle_notes(asked)
    yield from threat_notes(asked.substitutes)
    if (asked.init or asked.embeddings) and _is_unlabelled_idle(options, asked):
        sentence = "From a pretrained start, --unlabelled only adds to the vocabulary. Try vat or smart."
        yield Note("idle_unlabelled", sentence)
    is_assumed = metric_in(recipe).reads == "scores" and recipe.positive is None and rows.task.exclusive
    if is_assumed and len(rows.classes) == 2 and rows.classes != ["0", "1"]:
        sentence = f"The positive class was taken to be {rows.classes[1]!r}. --positive names another."
        yield Note("assumed_positive", sentence)
    if recipe.start:
        yield from late_start_notes(recipe, math.ceil(len(rows.train) / recipe.batch_size))
