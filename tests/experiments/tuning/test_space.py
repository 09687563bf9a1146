import pytest

from unhorse import UnhorseError
from unhorse.experiments.classifiers.recipes import read_classifier
from unhorse.experiments.tuning.arms import Tuning
from unhorse.settings.commands import StudyOptions
from unhorse.settings.resolving import resolve
from unhorse.settings.space import Range
from unhorse.stats.metrics import ACCURACY


@pytest.fixture
def spaces(reviews, tmp_path):
    def read(toml="", encoding="utf-8", **given):
        (tmp_path / "space.toml").write_text(toml, encoding)
        options = resolve(StudyOptions, given | {"data": reviews, "space": tmp_path / "space.toml"})
        return Tuning(read_classifier(options)[1], options).plan("", ACCURACY, 0.5).spaces

    return read


def test_vanilla_tunes_all_that_the_others_do_but_the_radius(spaces):
    found = spaces(objectives=["fgm", "vat"])
    assert list(found) == ["none", "fgm", "vat", "noise"]
    assert {"dropout", "weight_decay"} <= found["none"].keys()
    for objective in ("fgm", "vat", "noise"):
        del found[objective]["strength"]
        assert found[objective] == found["none"]


def test_a_given_setting_is_not_searched_even_at_its_default(spaces):
    assert spaces(dropout=0.2, weight_decay=0, epsilon=1)["fgm"].keys() == {
        "learning_rate",
        "embedding_learning_rate",
        "embedding_dropout",
    }


def test_a_preset_is_searched_around(spaces):
    assert spaces("", preset="poster")["fgsm"]["epsilon"] == Range(low=0.005, high=1.0, log=True)
    assert "epsilon" not in spaces("", preset="poster", epsilon=0.5)["fgsm"]
    found = spaces("epsilon = [0.1, 0.5]", preset="poster")
    assert ("dropout" in found["none"], found["fgsm"]["epsilon"]) == (True, [0.1, 0.5])


def test_the_narrower_table_wins_and_each_arm_gets_only_what_it_takes(spaces):
    toml = """
        hidden-size = [8, 16]
        dropout = { low = 0, high = 0.5 }
        [adversarial]
        epsilon = { low = 1, high = 5, log = true }
        steps = { low = 2, high = 4 }
        [pgd]
        dropout = 0.1
    """
    found = spaces(toml.replace("\n", "\r\n"), "utf-8-sig", objectives=["fgm", "pgd"])
    assert [space["hidden_size"] for space in found.values()] == [[8, 16]] * 4
    assert (found["pgd"]["dropout"], found["pgd"]["steps"]) == ([0.1], Range(low=2, high=4))
    assert isinstance(found["fgm"]["epsilon"].high, float)
    assert not found["fgm"].keys() & {"steps", "strength"}
    assert "strength" in found["noise"]


@pytest.mark.parametrize(
    ("toml", "given", "message"),
    [
        ("max_length = [10, 20]", {}, "'max_length' cannot be searched"),
        ("dropout = [0.1]", {"dropout": 0.3}, "`dropout` fixes it"),
        ("dropout = { low = 0.1, high = 2 }", {}, "`dropout` cannot be 2"),
        ("dropout = { low = 0.4, high = 0.1 }", {}, "low below its high"),
        ("dropout = { low = 0, high = 0.1, log = true }", {}, "above 0 on a log scale"),
        ("dropout = { min = 0, max = 0.1 }", {}, "dropout must be a number, a list"),
        ("steps = [2, 3]", {}, "no arm of this study has steps"),
        ("dropout = []", {}, "dropout must be a number, a list"),
        ("[vanilla]\nstrength = 1", {}, "vanilla arm has no strength"),
        ("[vat]\nstrength = 1", {}, r"has a table \[vat\]"),
        ("strength = 1\nepsilon = 1", {}, "not both"),
        ("dropout: 1", {}, "`space=.*` is not UTF-8 TOML"),
        ("", {"objectives": ["fmg"]}, "cannot be fmg"),
        ("", {"objective": "none"}, "by itself"),
        ("", {"objectives": ["fgm", "vat"], "steps": 2}, "`steps` is for pgd"),
        ("", {"trials": 3, "minutes": 3}, "not both"),
        ("", {"trails": 3}, "Did you mean 'trials'"),
    ],
)
def test_a_mistake_is_named(spaces, toml, given, message):
    with pytest.raises(UnhorseError, match=message):
        spaces(toml, **given)
