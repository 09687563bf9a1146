"""What the `lm` commands return, and print with `--json`."""

from pathlib import Path
from typing import ClassVar

from unhorse.report.blocks import Blocks, Headline, Text, notes
from unhorse.report.result import Result
from unhorse.results import Interval, LMEpoch, Noted, PairedConclusion, Provenance, Record, StoredSettings


class LMScore(Noted, Result):
    perplexity: float
    """The exponential of the mean loss of a token."""
    tokens: int
    """The number of tokens that were predicted, with one for the end of each line."""
    lines: int
    """The number of lines that were read."""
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
    """The corpus's name."""
    train_tokens: int
    """The length of the training text."""
    dev_tokens: int
    """The length of the dev text."""
    test_tokens: int
    """The length of the test text."""
    vocabulary: int
    """The number of words, with the unknown word and the end of a line."""
    test_unknown: int
    """The number of test tokens that the vocabulary lacks."""


class StoredLMSettings(StoredSettings):
    metric: ClassVar = "perplexity"
    defence: ClassVar = None


class LMRunResult(Provenance):
    data: CorpusSummary
    """What was read, and how it was split."""
    settings: StoredLMSettings
    """The values that were used, with every default filled in."""


class LMRun(Record):
    seed: int
    """The seed of its random choices."""
    perplexity: float
    """The perplexity on the test text."""
    dev_perplexity: float
    """The perplexity on the dev text."""
    best_epoch: int
    """The epoch whose weights were kept."""
    epochs: list[LMEpoch]
    """What was recorded of each epoch."""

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
    """The perplexity on the test text."""
    low: float
    """The lower end of its 95% interval."""
    high: float
    """Its upper end."""
    dev_perplexity: float
    """The perplexity on the dev text."""
    runs: list[LMRun]
    """One entry for each seed."""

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
    """Each arm's figures, by its name."""

    def blocks(self, out: Path | None) -> Blocks:
        from unhorse.experiments.reports.comparison import lm_comparison_blocks

        return lm_comparison_blocks(self, out)
