import pytest

from unhorse import UnhorseError
from unhorse.settings import resolve


def test_arguments_override_the_file_which_overrides_the_defaults(tmp_path):
    (tmp_path / "c.toml").write_text("\ufeffepochs = 7\nmax-length = 50\nstrength = 0.3\n", encoding="utf-8")
    settings = resolve(tmp_path / "c.toml", {"epochs": 2, "epsilon": 1.0})
    assert (settings.epochs, settings.max_length, settings.strength, settings.epsilon) == (2, 50, None, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("epoch = 3", "no setting 'epoch'. Did you mean 'epochs'"),
        ("epochs = 0", "--epochs cannot be 0"),
        ("strength = inf", "--strength cannot be inf"),
        ("model = cnn", "not UTF-8 TOML"),
        ("strength = 1\nepsilon = 1", "not both"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, content, message):
    (tmp_path / "c.toml").write_text(content)
    with pytest.raises(UnhorseError, match=message):
        resolve(tmp_path / "c.toml", {})
