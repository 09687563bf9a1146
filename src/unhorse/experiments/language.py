"""`lm train`, `lm compare` and `lm study`, and the language model that a classifier can start from."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import torch

from unhorse.adversary.objectives import FGM, Objective
from unhorse.data.corpora import lines_of, name_of
from unhorse.data.readers.tables import as_path
from unhorse.data.reading import Reader
from unhorse.data.streams import Ids, Stream, is_tokenised, repeated_share, unknown_words
from unhorse.experiments.fits import Fit, FittedArm, Outcome, Save
from unhorse.experiments.paired import Contrasts, paired_arms, paired_conclusion
from unhorse.experiments.recipes import Objectives, Recipes, idle_notes, late_start_notes, shared_settings
from unhorse.experiments.results.language import CorpusSummary, LMArm, LMComparison, LMRun, LMTraining
from unhorse.experiments.results.study import LMStudy
from unhorse.experiments.run import PRETRAINING, Origin, open_run
from unhorse.experiments.tuning.arms import Tuning
from unhorse.experiments.tuning.study import findings_of, is_answered, tune, winning_arms
from unhorse.models.kinds import kind_of
from unhorse.models.language.recurrent import LanguageModel, Shape, token_losses
from unhorse.models.language.softmax import AdvSoft
from unhorse.notes import Note
from unhorse.report.progress import Progress
from unhorse.results import LMEpoch
from unhorse.runtime.devices import choose_device
from unhorse.runtime.machine import cpu_settings
from unhorse.runtime.pools import Report
from unhorse.settings.commands import LMCompareOptions, LMOptions, LMStudyOptions, LMTrainOptions
from unhorse.settings.data import reading_options
from unhorse.settings.language import LMRecipe, LMSettings
from unhorse.settings.resolving import validated
from unhorse.settings.space import Range, Space, log_range
from unhorse.settings.training import Recipe
from unhorse.stats.metrics import PERPLEXITY, in_blocks
from unhorse.stats.verdict import contrast
from unhorse.text.tokenizer import Tokenizer
from unhorse.training.fit import Trained, TrainingRows
from unhorse.training.language_model import LanguageModelTraining
from unhorse.training.loop import GiveUp, train

_TOKEN_BUDGET = 7.5e6
_FEWEST_STEPS = 50  # An epoch has at least this many, so a short text gets smaller batches.
_PRETRAINING_DEV_TEXTS = 200  # They only pick the epoch, and an exact softmax is slow.
_NOTED_OVERLAP = 0.05
_RANGES: Space = {"dropout": Range(low=0.0, high=0.5), "weight_decay": log_range(0.1, 10, 5)}


@dataclass(frozen=True)
class SplitCorpus:
    tokenizer: Tokenizer
    train: Ids
    dev: Ids
    test: Ids
    settled: dict[str, object]
    """The settings that reading the text has decided."""


class LMOutcome(Outcome):
    epochs: list[LMEpoch]
    blocks: list[float]
    """The loss on each block of the test text."""


def lm_train(options: LMTrainOptions) -> LMTraining:
    corpus, origin, recipes = read_language(options)
    with open_run("lm train", options, options.out, origin, recipes, {}) as run:
        if stored := run.folder.finished(LMTraining):
            return run.reprint(stored, [""])
        run.start(fits=1)
        trainer = LMTrainer(corpus, threads=True)
        (arm,) = run.fit(trainer.fit_and_test, LMOutcome, {"model": recipes.arm(recipes.main)}).values()
        run.keep({"": arm})
        return run.finish(run.result(LMTraining, *_figures(arm).runs))


def lm_compare(options: LMCompareOptions) -> LMComparison:
    corpus, origin, recipes = read_language(options)
    specs, seeds = paired_arms(recipes, options.seeds), {"seeds": options.seeds}
    with open_run("lm compare", options, options.out, origin, recipes, seeds) as run:
        if stored := run.folder.finished(LMComparison):
            return run.reprint(stored, stored.arms)
        run.start(fits=len(specs) * options.seeds)
        arms = run.fit(LMTrainer(corpus).fit_and_test, LMOutcome, specs)
        run.keep(arms)
        conclusion = paired_conclusion(_contrasts(arms), PERPLEXITY, arms)
        figures = {name: _figures(arm) for name, arm in arms.items()}
        return run.finish(run.result(LMComparison, conclusion, arms=figures))


def lm_study(options: LMStudyOptions) -> LMStudy:
    corpus, origin, recipes = read_language(options)
    tuning = Tuning(recipes, options)
    plan = tuning.plan(origin.summary.name, PERPLEXITY, guessing=origin.summary.vocabulary)
    with open_run("lm study", options, options.out, origin, recipes, *tuning.identity(plan)) as run:
        if (stored := run.folder.finished(LMStudy)) and is_answered(stored, plan, run):
            return run.reprint(stored, stored.arms)
        run.start(fits=math.inf)
        trainer = LMTrainer(corpus)
        searched = tune(run, tuning, plan, trainer.train)
        arms = run.fit(trainer.fit_and_test, LMOutcome, winning_arms(tuning, searched))
        findings = findings_of(run, tuning, searched, arms, _contrasts(arms), "lm train")
        run.keep(arms)
        figures = {name: _figures(arm) for name, arm in arms.items()}
        return run.finish(run.result(LMStudy, findings, arguments=tuning.arguments, arms=figures))


def pretrain(
    recipe: Recipe,
    rows: TrainingRows,
    device: torch.device,
    progress: Progress,
    checkpoint: Path | None = None,
) -> LanguageModel:
    """Train a language model on a classifier's own texts, for that classifier to start from."""
    dev = rows.dev.texts[:_PRETRAINING_DEV_TEXTS]
    sizes = kind_of(recipe.model).inherited_sizes(recipe)
    shared = recipe.model_dump(include={"seed", "vocabulary_size", *sizes})
    options = LMOptions(corpus=rows.texts, dev=dev, test=dev[:1], objective="none", tokens="words", **shared)
    corpus, _, recipes = read_language(options)
    progress.say(
        f"Pretraining a language model on {len(corpus.train):,} tokens. "
        "--pretraining vectors is much quicker, and gains less."
    )
    progress.expect({PRETRAINING: 1.0}, recipes.main.epochs, recipes.main.epochs)
    fit = Fit(PRETRAINING, PRETRAINING, recipes.arm(recipes.main), recipe.seed, checkpoint=checkpoint)
    trained = LMTrainer(corpus, threads=True).train(fit, str(device), partial(progress.advance, fit.name))
    return LanguageModel(trained.model.network.cpu(), corpus.tokenizer)


def read_language(options: LMOptions) -> tuple[SplitCorpus, Origin, Recipes]:
    objectives = Objectives.of(options.own_objectives, fgm=FGM(strength=0.05), advsoft=AdvSoft())
    asked = validated(LMSettings, shared_settings(options, LMSettings))
    objectives.check(asked)
    corpus, origin = read_corpus(options, asked, idle_notes(asked))
    recipes = Recipes(objectives, asked, partial(_recipe_for, corpus, objectives), lambda recipe: _RANGES)
    steps = LMTrainer(corpus).training(recipes.main, None).steps_an_epoch
    return corpus, replace(origin, notes=origin.notes + late_start_notes(recipes.main, steps)), recipes


def read_corpus(options: LMOptions, settings: LMSettings, notes: list[Note]) -> tuple[SplitCorpus, Origin]:
    """Read and split the text. `notes` is added to."""
    sources = {"corpus": options.corpus, "dev": options.dev, "test": options.test}
    given = {name: source for name, source in sources.items() if source is not None}
    readers = Reader(**reading_options(options)).for_each(given)
    lines = {name: lines_of(source, readers[name], notes) for name, source in given.items()}
    spaces = settings.tokens == "spaces"
    if settings.tokens == "auto":
        spaces, lines["corpus"] = is_tokenised(lines["corpus"])
    cutter = Tokenizer.for_lines([], spaces=spaces)
    streams = {name: Stream.of(name_of(given[name]), lines[name], cutter) for name in given}
    hashes = {name: streams[name].digest() if name in given else None for name in sources}
    lacking = [name for name in ("test", "dev") if name not in given]
    parts = streams["corpus"].split(len(lacking), settings.seed) if lacking else [streams["corpus"]]
    streams |= dict(zip(["corpus", *lacking], parts, strict=True))

    words = streams["corpus"].vocabulary(settings.vocabulary_size)
    tokenizer = Tokenizer.for_lines(words, spaces=spaces)
    train, dev, test = (streams[name].read_by(tokenizer) for name in ("corpus", "dev", "test"))
    unknown = unknown_words(streams["test"], test, notes)
    if (repeated := repeated_share(test, [train, dev])) > _NOTED_OVERLAP:
        notes.append(
            Note(
                "test_overlap",
                f"Lines that repeat a training or dev line make up {repeated:.0%} of the test text. "
                "They flatter the perplexity; remove repeats for a clean figure.",
            )
        )
    data = CorpusSummary(
        name=name_of(given["corpus"]),
        train_tokens=len(train),
        dev_tokens=len(dev),
        test_tokens=len(test),
        vocabulary=len(tokenizer.words),
        test_unknown=unknown,
    )
    tokens = "spaces" if spaces else "words"
    paths = {name: ... if as_path(source) is None else name_of(source) for name, source in given.items()}
    description = (
        f"{data.name}: {data.train_tokens:,} training, {data.dev_tokens:,} dev and {data.test_tokens:,} "
        f"test tokens (--tokens {tokens}); a vocabulary of {data.vocabulary:,}."
    )
    corpus = SplitCorpus(tokenizer, train, dev, test, {"tokens": tokens, "vocabulary_size": len(words)})
    return corpus, Origin(data, paths | reading_options(options), hashes, description, notes)


def _recipe_for(corpus: SplitCorpus, objectives: Objectives, settings: LMSettings) -> LMRecipe:
    tokens = len(corpus.train)
    epochs = settings.epochs or min(20, max(1, round(_TOKEN_BUDGET / tokens)))
    most_rows = max(1, tokens // (settings.window * _FEWEST_STEPS))
    defaults = {
        "epochs": epochs,
        "dropout": 0.1 if epochs > 1 else 0.0,
        "batch_size": min(64 if tokens > _TOKEN_BUDGET else 32, most_rows),
        "embedding_learning_rate": settings.learning_rate,
    }
    given = settings.model_dump(exclude_none=True) | objectives.defaults(settings)
    return LMRecipe.model_validate(defaults | given | corpus.settled)


@dataclass(frozen=True)
class LMTrainer:
    """What a worker needs to fit language models."""

    corpus: SplitCorpus
    threads: bool = False
    """Whether a fit may use several threads. Its last digits then depend on how many there are."""

    def training(self, recipe: LMRecipe, objective: Objective | None) -> LanguageModelTraining:
        corpus = self.corpus
        shape = Shape(len(corpus.tokenizer.words), recipe.embedding_size, recipe.hidden_size, recipe.dropout)
        if isinstance(objective, AdvSoft):  # It is part of the loss, and needs no adversary.
            return LanguageModelTraining(corpus.train, corpus.dev, shape, recipe, advsoft=objective)
        return LanguageModelTraining(corpus.train, corpus.dev, shape, recipe, objective)

    def train(self, fit: Fit, device: str, report: Report, give_up: GiveUp = lambda curve: False) -> Trained:
        training = self.training(fit.spec.recipe, fit.spec.objective)
        chosen = choose_device(device)
        with cpu_settings(threads=self.threads):
            network, epochs = train(training, fit.seed, chosen, fit.checkpoint, report, give_up)
        return Trained(LanguageModel(network, self.corpus.tokenizer), epochs, training.best(epochs))

    def fit_and_test(self, fit: Fit, device: str, report: Report) -> tuple[LMOutcome, Save]:
        model, epochs, best = self.train(fit, device, report)
        with cpu_settings(threads=self.threads):
            blocks = in_blocks(token_losses(model.network, self.corpus.test))
        dev_score = epochs[best - 1].dev_score
        return LMOutcome(dev_score=dev_score, epochs=epochs, best_epoch=best, blocks=blocks), model.write


def _contrasts(arms: Mapping[str, FittedArm[LMOutcome]]) -> Contrasts:
    scores = {name: -np.array([fit.blocks for fit in arm.outcomes]) for name, arm in arms.items()}
    return partial(contrast, scores, PERPLEXITY, np.arange(scores["vanilla"].shape[1]))


def _figures(arm: FittedArm[LMOutcome]) -> LMArm:
    losses = np.array([fit.blocks for fit in arm.outcomes])
    test = PERPLEXITY.interval(-losses, np.arange(losses.shape[1]))
    runs = [
        LMRun(
            seed=seed,
            perplexity=np.exp(np.mean(fit.blocks)),
            dev_perplexity=fit.dev_score,
            best_epoch=fit.best_epoch,
            epochs=fit.epochs,
        )
        for seed, fit in zip(arm.spec.seeds, arm.outcomes, strict=True)
    ]
    dev = geometric_mean(fit.dev_score for fit in arm.outcomes)
    return LMArm(perplexity=test.mean, low=test.low, high=test.high, dev_perplexity=dev, runs=runs)
