"""What the `lm` commands return, and print with `--json`."""

from typing import ClassVar

from unhorse.results import PairedConclusion, Provenance, Record, Scored, StoredSettings


class LMScore(Record):
    perplexity: float
    tokens: int
    """The number of tokens that were predicted, with one for the end of each line."""
    lines: int
    unknown: int
    """Words that the model lacks, and scores as its one unknown word."""
    word_perplexity: float
    """The same loss shared among words and ends of lines. It differs where tokens are pieces of words."""
    notes: list[str]


class LMEpoch(Scored):
    dev_perplexity: float

    @property
    def dev_score(self) -> float:
        return self.dev_perplexity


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


class LMTraining(LMRun, LMRunResult):
    pass


class LMArm(Record):
    """Perplexities are geometric means over the seeds."""

    perplexity: float
    low: float
    high: float
    dev_perplexity: float
    runs: list[LMRun]


class LMComparison(PairedConclusion, LMRunResult):
    arms: dict[str, LMArm]
