from dataclasses import dataclass

import pytest

import unhorse
from unhorse import FGM, PGD, IAdvT, Objective, UnhorseError


@dataclass(frozen=True)
class Mine(Objective):
    """It is FGM under another name, unless it takes only the signs."""

    signs: bool = False

    default_strength = FGM.default_strength

    def direction(self, gradient, batch):
        return gradient.sign() if self.signs else gradient


@pytest.fixture
def train(reviews, quick, tmp_path):
    return lambda name, **settings: unhorse.train(reviews, tmp_path / name, **quick | settings)


def test_an_objective_is_the_same_run_as_its_name_and_settings(train):
    given = train("run", objective=PGD(strength=0.1, steps=2))
    assert "--objective pgd --strength 0.1 --alpha 0.5 --steps 2" in given.command
    assert train("run", objective="pgd", strength=0.1, steps=2) == given


def test_a_users_own_is_trained_with_and_a_changed_one_is_another_run(train, tmp_path):
    assert train("mine", objective=Mine()).epochs == train("fgm").epochs
    assert train("signs", objective=Mine(signs=True)).epochs != train("fgm").epochs
    assert unhorse.explain(tmp_path / "mine", "A superb film.").label == "good"
    with pytest.raises(UnhorseError, match="the hash of `objective`"):
        train("mine", objective=Mine(signs=True))


@pytest.mark.slow
def test_workers_get_one_that_they_cannot_import(compared, reviews, quick):
    class Local(FGM):
        pass

    result = unhorse.compare(reviews, objective=Local(), seeds=3, workers=2, **quick)
    assert (result.settings.objective, result.arms) == ("local", compared[0].arms)


@pytest.mark.slow
def test_a_study_tunes_it_beside_a_built_in_one(reviews, quick):
    result = unhorse.study(reviews, objectives=["fgm", Mine()], trials=2, seeds=2, audit_rows=0, **quick)
    scores = {one.objective: [trial.score for trial in one.trials] for one in result.searches.values()}
    assert scores["mine"] == scores["fgm"]


def test_a_language_model_takes_it(corpus, small_lm, tmp_path):
    mine = unhorse.lm_train(corpus, tmp_path / "mine", objective=Mine(strength=0.5), **small_lm)
    fgm = unhorse.lm_train(corpus, tmp_path / "fgm", objective="fgm", strength=0.5, **small_lm)
    assert mine.epochs == fgm.epochs


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"objective": FGM}, r"as in FGM\(\)"),
        ({"objective": abs}, "a name or an Objective"),
        ({"config": 3}, "must be a path"),
    ],
)
def test_mistakes_are_named(train, given, message):
    with pytest.raises(UnhorseError, match=message):
        train("run", **given)


def test_its_fields_outrank_a_file_and_its_printed_call_repeats_the_run(train, quick, tmp_path):
    (config := tmp_path / "c.toml").write_text("steps = 5")
    objective = PGD(steps=3, step_size=0.8)
    result = train("run", objective=objective, config=config, epochs=1)
    assert result.settings.steps == 3
    assert eval(result.command, {"unhorse": unhorse, "objective": objective}) == result


def test_a_field_that_repr_hides_still_tells_two_runs_apart(train):
    train("run", objective=IAdvT(exclude=(5,)), epochs=1)
    with pytest.raises(UnhorseError, match="the hash of `objective`"):
        train("run", objective=IAdvT(exclude=(6,)), epochs=1)
