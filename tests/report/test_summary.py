import pytest

from unhorse.report.progress import Estimate
from unhorse.report.summary import points, summarise
from unhorse.results import Arm, Interval


def summary(adversarial, noise, nbsvm=-0.05):
    """Each arm's gain over vanilla. Every interval reaches one point each way."""

    def interval(mean):
        return Interval(mean=mean, low=mean - 0.01, high=mean + 0.01)

    gains = {"vanilla": 0, "adversarial": adversarial, "noise": noise, "nbsvm": nbsvm}
    sentences = summarise(
        difference=interval(adversarial),
        detectable_difference=0.014,
        noise_difference=interval(noise),
        beyond_noise=interval(adversarial - noise),
        linear_difference=interval(nbsvm - adversarial),
        arms={name: Arm.model_construct(accuracy=0.8 + gain) for name, gain in gains.items()},
    )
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
    estimate = Estimate({"dear": 2, "resumed": 1, "waiting": 1}, epochs=30, patience=3)
    for name, epochs in (("dear", 0), ("dear", 4), ("resumed", 2), ("resumed", 3)):
        estimate.advance(name, epochs)
    estimate.finished["dear"] = 4
    assert estimate.work() == (2 * 4 + 1, 1 + 4)
