"""From a classifier's split texts to what its fits start from and train on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from unhorse.experiments.classifiers.data import ClassifierRows
from unhorse.experiments.classifiers.robustness import constraints_of, swap_flags
from unhorse.experiments.language.task import LanguageModelling
from unhorse.experiments.task import ArmSpec, Fit, FitFolder, Workplace
from unhorse.files import user_path
from unhorse.models.kinds import kind_of
from unhorse.models.language.recurrent import LanguageModel
from unhorse.models.neural import AnyNetwork, NeuralClassifier, describe
from unhorse.models.starts import VECTORS, BuiltInStart, Start
from unhorse.settings.commands import LMOptions
from unhorse.settings.training import Recipe
from unhorse.stats.metrics import Metric
from unhorse.text.batches import Encoded
from unhorse.training.classifier import ClassifierTraining
from unhorse.training.defences.augment import Augment
from unhorse.training.defences.clustering import Clustering
from unhorse.training.defences.defence import Defence, Setup, defences_of
from unhorse.training.defences.synonyms import synonym_matrix, synonym_table, widen_vocabulary

PRETRAINING = "pretraining"
_WIDEST = 60_000  # The most words, with substitutes. Every step updates the whole embedding matrix.
_DEV_TEXTS = 200  # In pretraining they only pick the epoch, and an exact softmax is slow.


@dataclass(frozen=True)
class Prepared:
    """The rows as ids, for the fits that have the same defences."""

    training: ClassifierTraining
    test: Encoded
    classifier: Callable[[AnyNetwork], NeuralClassifier]
    truncated: int
    notes: list[str]


def prepare(rows: ClassifierRows, recipe: Recipe, start: Start, metric: Metric) -> Prepared:
    splits, substitutes = rows.splits, None
    left_out: list[tuple[str, str]] = []
    constraints = constraints_of(recipe.substitutes, recipe.attack_preset) if recipe.defence else None
    if constraints and kind_of(recipe.model).reads_words:  # Its vocabulary can take in the substitutes.
        assert isinstance(start, BuiltInStart)
        synonyms = synonym_table(constraints, start.tokenizer.words, splits.train.texts, left_out)
        words, vectors = widen_vocabulary(
            start.tokenizer.words, start.weights[VECTORS].numpy(), synonyms, _WIDEST
        )
        start, substitutes = start.with_vocabulary(words, vectors), synonym_matrix(words, synonyms)
    for defence in defences_of(recipe.defence):
        start = defence.adapted(start, splits.train.texts)
    tokenizer, longest = start.tokenizer, recipe.max_length
    sequences = [tokenizer.encode(part.texts, longest) for part in splits.parts]
    full = [
        text
        for part, encoded in zip(splits.parts, sequences, strict=True)
        for text, ids in zip(part.texts, encoded, strict=True)
        if len(ids) == longest
    ]
    train, dev, test = rows.labelled(sequences)
    classifier = partial(
        NeuralClassifier,
        tokenizer=tokenizer,
        classes=splits.classes,
        max_length=longest,
        perturbation=describe(None),
        text_columns=rows.text_columns,
        defence=recipe.defence,
        defended_against=swap_flags(recipe.substitutes, recipe.attack_preset),
        problem=rows.problem,
    )
    if recipe.target is not None:
        rows.problem.target_in(recipe.target, splits.classes)
    setup = constraints and Setup(
        splits.train.texts, train, constraints, substitutes, classifier, recipe, splits.classes, rows.problem
    )
    defences = [defence(setup) for defence in defences_of(recipe.defence)] if setup else []
    unlabelled, non_word_ids = tokenizer.encode(rows.unlabelled, longest), tokenizer.non_word_ids(start.words)
    training = ClassifierTraining(
        train, dev, unlabelled, start, non_word_ids, recipe, defences, None, rows.problem, metric
    )
    truncated = tokenizer.longer_than(full, longest)
    return Prepared(training, test, classifier, truncated, _notes_on(left_out, defences))


def _notes_on(left_out: list[tuple[str, str]], defences: list[Defence]) -> list[str]:
    """Count the swaps that are not of one token for one token, unless some defence trains on them."""
    pulls, augments = (any(isinstance(one, kind) for one in defences) for kind in (Clustering, Augment))
    if not left_out or not pulls or augments:
        return []
    word, other = left_out[0]
    return [
        f"Substitutes that the defence did not train on, since they or their words are not one token: "
        f"{len(left_out):,}, such as {other!r} for {word!r}. The model may be weaker against them than an "
        "undefended one. Add --defence augment, which trains on any substitute."
    ]


def pretrained_lm(rows: ClassifierRows, recipe: Recipe, workplace: Workplace) -> LanguageModel | None:
    """Return the language model to start from: the user's, or one that is trained on the run's own texts."""
    if not kind_of(recipe.model).reads_words:
        return None
    if recipe.init is not None:
        return LanguageModel.read(user_path(recipe.init), torch.device("cpu"))
    if recipe.pretraining != "lm":
        return None
    folder, progress = FitFolder(workplace.work / PRETRAINING), workplace.progress
    if not folder.outcome.exists():
        texts, dev = rows.texts_to_learn_from, rows.splits.dev.texts[:_DEV_TEXTS]
        sizes = kind_of(recipe.model).inherited_sizes(recipe)
        shared = recipe.model_dump(include={"seed", "vocabulary_size", *sizes})
        options = LMOptions(corpus=texts, dev=dev, test=dev[:1], objective="none", tokens="words", **shared)
        task = LanguageModelling(options, alone=True)
        with workplace.claimed():
            progress.say(
                f"Pretraining a language model on {task.corpus.summary.train_tokens:,} tokens. "
                "--pretraining vectors is much quicker, and gains less."
            )
            progress.expect({PRETRAINING: 1.0}, task.recipe.epochs, task.recipe.epochs)
            fit = Fit(PRETRAINING, ArmSpec(task.recipe, None), recipe.seed, folder)
            task.fit(fit, workplace.device, partial(progress.advance, fit.name))
    return LanguageModel.read(folder.path, torch.device("cpu"))
