"""The task of predicting the next word."""

from statistics import geometric_mean
from typing import Literal

import numpy as np

from unhorse.adversary.objectives import FGM, Objective
from unhorse.experiments.language.corpus import read_corpus
from unhorse.experiments.objectives import Objectives, idle_notes, shared_settings
from unhorse.experiments.results.language import LMArm, LMComparison, LMEpoch, LMRun, LMRunResult, LMTraining
from unhorse.experiments.results.study import Findings, LMStudy
from unhorse.experiments.task import Fit, FittedArm, FittedArms, Task, composed
from unhorse.models.language.recurrent import LanguageModel, LanguageNetwork, Shape, token_losses
from unhorse.models.language.softmax import AdvSoft
from unhorse.results import PairedConclusion, Provenance, Record
from unhorse.settings.commands import LMOptions
from unhorse.settings.language import LMRecipe, LMSettings
from unhorse.settings.space import Range, Space, log_range
from unhorse.stats.intervals import Groups, Scores
from unhorse.stats.metrics import PERPLEXITY
from unhorse.stats.perplexity import in_blocks, perplexity_interval
from unhorse.training.language_model import LanguageModelTraining

_TOKEN_BUDGET = 7.5e6
_FEWEST_STEPS = 50  # An epoch has at least this many, so a short text gets smaller batches.


class LMOutcome(Record):
    format: Literal[1] = 1
    run: LMRun
    blocks: list[float]
    """The loss on each block of the test text."""

    @property
    def dev_score(self) -> float:
        return self.run.dev_perplexity

    @property
    def epochs(self) -> list[LMEpoch]:
        return self.run.epochs


class LanguageModelling(Task[LMRecipe, LMOutcome]):
    """A fit that runs `alone` may use every thread."""

    settings_type, outcome_type, metric = LMSettings, LMOutcome, PERPLEXITY

    def __init__(self, options: LMOptions, *, alone: bool = False) -> None:
        self.objectives = Objectives.of(options.own_objectives, fgm=FGM(strength=0.05), advsoft=AdvSoft())
        self.asked, self.threads = self.settings_from(shared_settings(options, LMSettings)), alone
        self.corpus, self.origin = read_corpus(options, self.asked, idle_notes(self.asked))
        self.recipe, self.chance = self.recipe_for(self.asked), self.corpus.summary.vocabulary

    def recipe_for(self, settings: LMSettings) -> LMRecipe:
        tokens = len(self.corpus.train)
        epochs = settings.epochs or min(20, max(1, round(_TOKEN_BUDGET / tokens)))
        most_rows = max(1, tokens // (settings.window * _FEWEST_STEPS))
        defaults = {
            "epochs": epochs,
            "dropout": 0.1 if epochs > 1 else 0.0,
            "batch_size": min(64 if tokens > _TOKEN_BUDGET else 32, most_rows),
            "embedding_learning_rate": settings.learning_rate,
        }
        given = settings.model_dump(exclude_none=True) | self.objectives.defaults(settings)
        return LMRecipe.model_validate(defaults | given | self.corpus.settled)

    def search_space(self, recipe: LMRecipe) -> Space:
        return {"dropout": Range(low=0.0, high=0.5), "weight_decay": log_range(0.1, 10, 5)}

    def training(self, recipe: LMRecipe, objective: Objective | None) -> LanguageModelTraining:
        corpus = self.corpus
        shape = Shape(corpus.summary.vocabulary, recipe.embedding_size, recipe.hidden_size, recipe.dropout)
        if isinstance(objective, AdvSoft):  # It is part of the loss, and needs no adversary.
            return LanguageModelTraining(corpus.train, corpus.dev, shape, recipe, advsoft=objective)
        return LanguageModelTraining(corpus.train, corpus.dev, shape, recipe, objective)

    def test(self, fit: Fit, network: LanguageNetwork, epochs: list[LMEpoch], best: int) -> LMOutcome:
        LanguageModel(network, self.corpus.tokenizer).write(fit.folder.path)
        blocks = in_blocks(token_losses(network, self.corpus.test))
        test, dev = np.exp(np.mean(blocks)), epochs[best - 1].dev_perplexity
        run = LMRun(seed=fit.seed, perplexity=test, dev_perplexity=dev, best_epoch=best, epochs=epochs)
        return LMOutcome(run=run, blocks=blocks)

    def scores(self, arms: FittedArms) -> tuple[dict[str, Scores], Groups]:
        scores = {name: -np.array([fit.blocks for fit in arm.outcomes]) for name, arm in arms.items()}
        return scores, np.arange(scores["vanilla"].shape[1])

    def trained(self, run: Provenance, arm: FittedArm) -> LMTraining:
        return composed(LMTraining, self._record(run), arm.outcomes[0].run)

    def compared(self, run: Provenance, arms: FittedArms, conclusion: PairedConclusion) -> LMComparison:
        return composed(LMComparison, self._record(run), conclusion, arms=_figures(arms))

    def studied(self, run: Provenance, arms: FittedArms, findings: Findings) -> LMStudy:
        return composed(LMStudy, self._record(run), findings, arms=_figures(arms))

    def _record(self, run: Provenance) -> LMRunResult:
        notes = self.origin.notes + run.notes
        return composed(
            LMRunResult,
            run,
            data=self.corpus.summary,
            settings=self.recipe.model_dump(mode="json"),
            notes=notes,
        )


def _figures(arms: FittedArms) -> dict[str, LMArm]:
    def figures(outcomes: list[LMOutcome]) -> LMArm:
        test = perplexity_interval(np.array([outcome.blocks for outcome in outcomes]))
        dev, runs = geometric_mean(fit.dev_score for fit in outcomes), [fit.run for fit in outcomes]
        return LMArm(perplexity=test.mean, low=test.low, high=test.high, dev_perplexity=dev, runs=runs)

    return {name: figures(arm.outcomes) for name, arm in arms.items()}
