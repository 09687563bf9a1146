"""What the `lm` commands return, and print with `--json`."""

from typing import Literal

from unhorse.lm_settings import LMRecipe
from unhorse.results import Interval, Record, Verdict


class LMScore(Record):
    perplexity: float
    tokens: int
    """Those predicted, with one for the end of each line."""
    lines: int
    unknown: int
    """Words that the model lacks, and scores as its one unknown word."""
    word_perplexity: float
    """The same loss shared among words and ends of lines. It differs where tokens are pieces of words."""
    notes: list[str]


class LMEpoch(Record):
    train_loss: float
    dev_perplexity: float


class CorpusSummary(Record):
    name: str
    train_tokens: int
    dev_tokens: int
    test_tokens: int
    vocabulary: int
    """With the unknown word and the end of a line."""
    test_unknown: int


class LMRunResult(Record):
    format: Literal[1] = 1
    data: CorpusSummary
    settings: LMRecipe
    command: str
    versions: dict[str, str]
    notes: list[str]


class LMRun(Record):
    seed: int
    perplexity: float
    """On the test text."""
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


class LMComparison(LMRunResult):
    """Differences are in points of perplexity, so a negative one is a gain."""

    verdict: Verdict
    summary: list[str]
    difference: Interval
    """Adversarial minus vanilla."""
    detectable_difference: float
    noise_difference: Interval
    """Noise minus vanilla."""
    beyond_noise: Interval
    """Adversarial minus noise."""
    arms: dict[str, LMArm]
    best_arm: str
    """The arm with the lowest mean dev perplexity."""
