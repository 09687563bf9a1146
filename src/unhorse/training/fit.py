"""`fit`: from a recipe and its training and dev rows to one classifier. It never sees a test row."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import torch

from unhorse.adversary.objectives import NAMED_OBJECTIVES, Objective, comparing_squares
from unhorse.data.examples import Examples
from unhorse.files import user_path
from unhorse.models.kinds import kind_of
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.linear.fits import fit_linear
from unhorse.models.networks import logits_of
from unhorse.models.neural import NeuralClassifier, describe
from unhorse.models.starts import VECTORS, BuiltInStart, Start, TrainingTexts
from unhorse.notes import Note
from unhorse.registry import LINEAR_MODELS, TASKS
from unhorse.runtime.machine import CPU, cpu_settings
from unhorse.settings.audit import AuditSettings
from unhorse.settings.resolving import resolve
from unhorse.settings.training import Recipe
from unhorse.stats.catalogue import metric_in
from unhorse.stats.tasks.task import Array, Floats, Task
from unhorse.text.batches import Encoded, Sequences
from unhorse.text.synonyms.assembly import constraints_for
from unhorse.text.synonyms.constraints import WordConstraints
from unhorse.text.texts import Columns
from unhorse.training.classifier import ClassifierTraining
from unhorse.training.defences.defence import Defence, DefenceSetup, defences_of
from unhorse.training.defences.synonyms import Swap, synonym_matrix, synonym_table, widen_vocabulary
from unhorse.training.loop import GiveUp, train

_WIDEST = 60_000  # The most words, with substitutes. Every step updates the whole embedding matrix.
_LATE_START = {"start": 1 / 3, "warmup": 2 / 3}


@dataclass(frozen=True)
class TrainingRows:
    train: Examples
    dev: Examples
    classes: list[str]
    task_name: str
    text_columns: Columns
    unlabelled: list[str] = field(default_factory=list)

    @cached_property
    def task(self) -> Task:
        task = TASKS[self.task_name]()
        return task.fitted(task.encode(self.train.labels, self.classes))

    @property
    def texts(self) -> list[str]:
        """Every text that a model may learn from."""
        return self.train.texts + self.unlabelled

    def labels_of(self, rows: Examples) -> Array:
        return self.task.encode(rows.labels, self.classes)


@dataclass(frozen=True)
class Prepared:
    """The slow work that all networks with the same defences share: their start, and the rows as ids."""

    training: ClassifierTraining
    classifier: Callable[..., NeuralClassifier]
    """Takes a network, and its `perturbation`."""
    notes: list[Note]

    def encoded(self, texts: list[str], labels: Array) -> Encoded:
        return Encoded(self.training.start.tokenizer.encode(texts, self.training.settings.max_length), labels)


class Trained(NamedTuple):
    model: Any
    epochs: list[Any]
    best_epoch: int
    """The epoch that was kept, from 1. A linear model has no epochs, and 0."""


def fit(
    recipe: Recipe,
    rows: TrainingRows,
    prepared: Prepared | None = None,
    *,
    objective: Objective | None = None,
    seed: int | None = None,
    device: torch.device = CPU,
    checkpoint: Path | None = None,
    report: Callable[[float], None] = lambda epochs: None,
    give_up: GiveUp = lambda curve: False,
) -> Trained:
    """Train one classifier, going on from `checkpoint` if it exists. The dev rows pick its epoch.

    Several fits on the same rows should share what `prepare` returns. The `seed` is the recipe's by default.
    """
    with cpu_settings(threads=recipe.pretrained):
        if recipe.model in LINEAR_MODELS:
            return Trained(fit_linear_on(recipe, rows), [], 0)
        prepared = prepared or prepare(recipe, rows, start_for(recipe, rows, None, []))
        training = training_for(recipe, prepared, objective)
        seed = recipe.seed if seed is None else seed
        network, epochs = train(training, seed, device, checkpoint, report, give_up)
        model = prepared.classifier(network, perturbation=describe(objective))
        if not rows.task.exclusive:
            outputs = outputs_of(model, training.dev.sequences)
            model = replace(model, task=rows.task.tuned(outputs, training.dev.labels, training.metric))
        return Trained(model, epochs, training.best(epochs))


def fit_linear_on(recipe: Recipe, rows: TrainingRows, *, tfidf: bool = False) -> Any:
    metric = metric_in(recipe, rows.classes)
    return fit_linear(
        rows.train, rows.dev, rows.classes, rows.task, metric, tfidf=tfidf, text_columns=rows.text_columns
    )


def outputs_of(model: NeuralClassifier, sequences: Sequences) -> Floats:
    """Return what `probabilities` would for texts that are encoded already."""
    return model.task.outputs(logits_of(model.network, sequences).double().numpy())


def start_for(recipe: Recipe, rows: TrainingRows, lm: LanguageModel | None, notes: list[Note]) -> Start:
    """Return the tokenizer and the first weights. `lm` was pretrained on the rows' texts, if on any."""
    kind = kind_of(recipe.model)
    if recipe.init is not None and kind.reads_words:
        lm = LanguageModel.read(user_path(recipe.init), CPU)
    with cpu_settings(threads=recipe.pretrained):
        return kind.start(recipe, TrainingTexts(rows.texts, rows.train.labels, rows.classes, lm, notes))


def prepare(recipe: Recipe, rows: TrainingRows, start: Start) -> Prepared:
    """Adapt the start to the recipe's defences, encode the rows, and set the defences up."""
    constraints = swap_constraints(recipe.substitutes, recipe.attack_preset) if recipe.defence else None
    substitutes = None
    left_out: list[Swap] = []
    if constraints and kind_of(recipe.model).reads_words:  # Its vocabulary can take in the substitutes.
        assert isinstance(start, BuiltInStart)
        synonyms, left_out = synonym_table(constraints, start.tokenizer.words, rows.train.texts)
        known = start.weights[VECTORS].numpy()
        words, vectors = widen_vocabulary(start.tokenizer.words, known, synonyms, _WIDEST)
        start = start.with_vocabulary(words, vectors)
        substitutes = synonym_matrix(words, synonyms)
    if recipe.target is not None:
        rows.task.target_in(recipe.target, rows.classes)

    encode = partial(start.tokenizer.encode, max_length=recipe.max_length)
    train, dev = (Encoded(encode(part.texts), rows.labels_of(part)) for part in (rows.train, rows.dev))
    classifier = partial(
        NeuralClassifier,
        tokenizer=start.tokenizer,
        classes=rows.classes,
        max_length=recipe.max_length,
        perturbation=describe(None),
        text_columns=rows.text_columns,
        defence=recipe.defence,
        defended_against=swap_flags(recipe.substitutes, recipe.attack_preset),
        task=rows.task,
    )
    defences = []
    if constraints:
        setup = DefenceSetup(
            rows.train.texts, train, constraints, substitutes, classifier, recipe, rows.classes, rows.task
        )
        defences = [defence(setup) for defence in defences_of(recipe.defence)]
    training = ClassifierTraining(
        train=train,
        dev=dev,
        unlabelled=encode(rows.unlabelled),
        start=start,
        settings=recipe,
        defences=defences,
        task=rows.task,
        metric=metric_in(recipe, rows.classes),
    )
    return Prepared(training, classifier, _notes_on(left_out, defences))


def training_for(recipe: Recipe, prepared: Prepared, objective: Objective | None) -> ClassifierTraining:
    """Return what the loop trains, for any recipe that has the same defences as the prepared one."""
    base = prepared.training
    start = base.start.for_recipe(recipe, base.train.sequences + base.unlabelled)
    defences = base.defences
    if recipe.defend_against != base.settings.defend_against:
        defences = [type(defence)(replace(defence.setup, settings=recipe)) for defence in defences]
    if objective is not None and not base.task.exclusive:
        objective = comparing_squares(objective)
    # This goes by the recipe's name for the objective, so that a comparison's control arms start as late.
    named = NAMED_OBJECTIVES.get(recipe.objective, objective)
    has_schedule = recipe.start is not None or recipe.warmup is not None
    if recipe.pretrained and named and named.holds_back_new_head and not has_schedule:
        recipe = recipe.model_copy(update=_LATE_START)
    return replace(base, start=start, settings=recipe, objective=objective, defences=defences)


def swap_constraints(substitutes: list[str] | None, preset: str | None) -> WordConstraints:
    """Return the constraints of an attack with these settings. None stands for the default."""
    return constraints_for(resolve(AuditSettings, {"substitutes": substitutes, "preset": preset}))


def swap_flags(substitutes: list[str] | None, preset: str | None) -> list[str]:
    """Return the flags that identify which swaps a defence was trained on, without the folders of files."""
    names = sorted(PurePath(name).name for name in substitutes or ())
    return [*(f"--substitutes {name}" for name in names), f"--preset {preset}"] if names else []


def _notes_on(left_out: list[Swap], defences: list[Defence]) -> list[Note]:
    """Count the swaps that are not of one token for one token, unless some defence trains on them."""
    trained = {defence.swaps for defence in defences}
    if not left_out or "tokens" not in trained or "any" in trained:
        return []
    word, other = left_out[0]
    sentence = (
        f"Substitutes that the defence did not train on, since they or their words are not one token: "
        f"{len(left_out):,}, such as {other!r} for {word!r}. The model may be weaker against them than an "
        "undefended one. Add --defence augment, which trains on any substitute."
    )
    return [Note("untrained_substitutes", sentence)]
