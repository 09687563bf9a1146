"""What the `lm` commands return, and print with `--json`."""

from pathlib import Path
from typing import ClassVar

from unhorse.report.blocks import Blocks, Headline, Text, notes
from unhorse.report.result import Result
from unhorse.results import Interval, LMEpoch, Noted, PairedConclusion, Provenance, Record, StoredSettings


class LMScore(Noted, Result):
    perplexity: float
    tokens: int
    """The number of tokens that were predicted, with one for the end of each line."""
    lines: int
    unknown: int
    """Words that the model lacks, and scores as its one unknown word."""
    word_perplexity: float
    """The same loss shared among words and ends of lines. It differs where tokens are pieces of words."""

    def blocks(self, out: Path | None) -> Blocks:
        yield Headline([f"Perplexity {self.perplexity:,.1f}"])
        yield Text(
            f"Tokens: {self.tokens:,}, with one for each of {self.lines:,} line ends. "
            f"Unknown words: {self.unknown:,}."
        )
        if self.word_perplexity != self.perplexity:
            yield Text(
                f"The model reads pieces of words. For whole words, that is {self.word_perplexity:,.1f}."
            )
        yield from notes(self.notes)


class CorpusSummary(Record):
    name: str
    train_tokens: int
    dev_tokens: int
    test_tokens: int
    vocabulary: int
    """The number of words, with the unknown word and the end of a line."""
    test_unknown: int


class StoredLMSettings(StoredSettings):
    metric: ClassVar = "perplexity"
    defence: ClassVar = None


class LMRunResult(Provenance):
    data: CorpusSummary
    settings: StoredLMSettings


class LMRun(Record):
    seed: int
    perplexity: float
    """The perplexity on the test text."""
    dev_perplexity: float
    best_epoch: int
    epochs: list[LMEpoch]

    @property
    def test_score(self) -> float:
        return self.perplexity


class LMTraining(LMRun, LMRunResult, Result):
    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.comparison import lm_training_blocks

        return lm_training_blocks(self, out)


class LMArm(Record):
    """Perplexities are geometric means over the seeds."""

    perplexity: float
    low: float
    high: float
    dev_perplexity: float
    runs: list[LMRun]

    @property
    def test_score(self) -> Interval:
        return Interval(mean=self.perplexity, low=self.low, high=self.high)

    @property
    def dev_score(self) -> float:
        return self.dev_perplexity


class LMComparison(PairedConclusion, LMRunResult, Result):
    main_table: ClassVar = "arms"
    index_name: ClassVar = "arm"

    arms: dict[str, LMArm]

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.comparison import lm_comparison_blocks

        return lm_comparison_blocks(self, out)
