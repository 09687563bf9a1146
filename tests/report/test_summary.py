import pytest

from unhorse.experiments.reports.comparison import summarise_baseline
from unhorse.experiments.results.classifiers import Arm
from unhorse.report.progress import Progress
from unhorse.results import Conclusion, Interval
from unhorse.stats.metrics import ACCURACY, points
from unhorse.stats.sentences import summarise
from unhorse.stats.verdict import verdict_of


def summary(adversarial, noise, nbsvm=-0.05):
    """Each arm's gain over vanilla. Every interval reaches one point each way."""

    def interval(mean):
        return Interval(mean=mean, low=mean - 0.01, high=mean + 0.01)

    gains = {"vanilla": 0, "adversarial": adversarial, "noise": noise, "nbsvm": nbsvm}
    arms = {name: Arm.model_construct(test_scores={"accuracy": 0.8 + gain}) for name, gain in gains.items()}
    gain = interval(adversarial)
    found = Conclusion.model_construct(verdict=verdict_of(gain), difference=gain, detectable_difference=0.014)
    sentences = summarise(ACCURACY, found, interval(noise), interval(adversarial - noise))
    sentences += summarise_baseline(ACCURACY, arms, "nbsvm", interval(nbsvm - adversarial))
    return " ".join(sentences)


@pytest.mark.parametrize(
    ("gains", "says", "never"),
    [
        ((0.02, 0), "helped: accuracy changed by +2.0 points (95% interval +1.0 to +3.0)", "as much"),
        ((0.02, 0.025), "noise of the same size gains as much (+2.5 points)", "linear"),
        ((0.02, 0.015), "noise of the same size may gain as much", "does not explain"),
        ((-0.02, 0), "hurt: accuracy changed by −2.0 points", "noise"),
        ((-0.02, 0.02), "noise of the same size did help", "as much"),
        ((0.005, 0), "shown a gain of 1.4 points", "helped"),
        ((0.02, 0, 0.05), "A linear model wins: NB-SVM scores 85.0%", "may do"),
        ((0.02, 0, 0.025), "A linear model may do as well", "wins"),
    ],
)
def test_the_sentences_follow_the_figures(gains, says, never):
    assert says in summary(*gains)
    assert never not in summary(*gains)


def test_a_bound_near_zero_shows_its_side():
    assert (points(0.0003), points(-0.0003)) == ("+0.03", "−0.03")


def test_the_time_estimate_learns_from_finished_fits_and_skips_resumed_work():
    progress = Progress(visible=False)
    progress.expect({"dear": 2, "resumed": 1, "waiting": 1}, usual=9, most=30)
    for name, epochs in (("dear", 0), ("dear", 4), ("resumed", 2), ("resumed", 3)):
        progress.advance(name, epochs)
    progress.finish("dear", 4, "")
    assert progress._work() == (2 * 4 + 1, 1 + 4)
