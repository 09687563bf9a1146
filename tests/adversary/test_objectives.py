import math

import pytest
import torch

from unhorse import FGM, FGSM, Noise, UnhorseError
from unhorse.adversary import norms

MASK = torch.tensor([[1.0, 1.0, 0.0]])
EMBEDDINGS = torch.tensor([[[1.0, 2.0], [2.0, 4.0], [50.0, 50.0]]])  # The real tokens' norm is 5.
GRADIENT = torch.tensor([[[3.0, 0.0], [0.0, -4.0], [9.0, 9.0]]])


def step(objective, gradient=GRADIENT):
    return norms.step(gradient, objective.size(EMBEDDINGS, MASK), MASK, objective.norm)[0]


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (FGM(epsilon=10), [[6, 0], [0, -8], [0, 0]]),
        (FGM(strength=0.2), [[0.6, 0], [0, -0.8], [0, 0]]),
        (FGSM(epsilon=0.5), [[0.5, 0], [0, -0.5], [0, 0]]),
        (FGSM(strength=0.1), [[0.25, 0], [0, -0.25], [0, 0]]),  # The root mean square is 5 / 2.
    ],
)
@pytest.mark.parametrize("scale", [1e-35, 1, 1e30])
def test_steps_worked_by_hand_at_any_scale_of_the_loss(objective, expected, scale):
    torch.testing.assert_close(step(objective, GRADIENT * scale), torch.tensor(expected).float())


def test_half_precision_norms_do_not_overflow():
    assert step(FGM(epsilon=2), (GRADIENT * 5000).half()).norm() == pytest.approx(2)


@pytest.mark.parametrize("objective", [FGM(), FGSM()])
def test_a_zero_gradient_gives_a_zero_step(objective):
    assert step(objective, GRADIENT * 0).eq(0).all()


@pytest.mark.parametrize("objective", [FGM(), FGSM(), FGM(epsilon=3, alpha=0.1), FGSM(epsilon=0.5)])
def test_noise_is_as_large_as_the_adversary(objective):
    torch.manual_seed(0)
    noise = objective.as_noise()
    assert step(noise, torch.randn(1, 3, 2)).norm() == pytest.approx(step(objective, GRADIENT + 1).norm())
    assert noise.alpha == objective.alpha


def test_scaling_keeps_the_kind_of_radius():
    assert FGSM(epsilon=0.5).scaled(0.5) == FGSM(epsilon=0.25)
    assert Noise(strength=0.2, norm="sign").scaled(2) == Noise(strength=0.4, norm="sign")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"strength": 0.1, "epsilon": 1}, "not both"),
        ({"strength": -1}, "`strength` must be"),
        ({"epsilon": math.nan}, "`epsilon` must be"),
        ({"alpha": 1.5}, "alpha"),
        ({"norm": "l1"}, "`norm` must be"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(UnhorseError, match=message):
        Noise(**arguments)
