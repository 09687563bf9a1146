"""Models by hub name, from a cache that the tests fill themselves."""

import json
import shutil
from pathlib import Path

import huggingface_hub.constants
import pytest
import tiny
import transformers

import unhorse
from unhorse import UnhorseError
from unhorse.models.hugging_face import hub
from unhorse.training import fit

pytestmark = pytest.mark.hf
COMMIT = "0123456789abcdef" * 2 + "01234567"


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    for name, value in {"_is_offline_mode": True, "TRANSFORMERS_CACHE": str(tmp_path / "cache")}.items():
        monkeypatch.setattr(transformers.utils.hub, name, value, raising=False)  # Transformers 4 has copies.


@pytest.fixture(scope="module")
def bert(lines, tmp_path_factory):
    return tiny.save_base(tmp_path_factory.mktemp("bert"), "bert", lines)


def publish(model, commit):
    cached = Path("cache/models--owner--name")
    shutil.copytree(model, cached / "snapshots" / commit, dirs_exist_ok=True)
    (cached / "refs").mkdir(exist_ok=True)
    (cached / "refs/main").write_text(commit)


@pytest.mark.parametrize(
    ("setting", "out"), [("model", "run"), ("model", "owner/name"), ("embeddings", "run")]
)
def test_a_run_does_not_go_on_from_another_commit(setting, out, bert, make_reviews, interrupt):
    options = {setting: "owner/name", "epochs": 1, "device": "cpu", "progress": False}
    publish(bert, COMMIT)
    interrupt(fit, "train", at=1)
    with pytest.raises(KeyboardInterrupt):
        unhorse.train(make_reviews(60), out, **options)
    publish(bert, "f" * 40)
    with pytest.raises(UnhorseError, match=f"commit of owner/name was {COMMIT}, now f{{40}}"):
        unhorse.train(make_reviews(60), out, **options)
    publish(bert, COMMIT)
    assert unhorse.train(make_reviews(60), out, **options).versions["owner/name"] == COMMIT


@pytest.mark.parametrize("out", ["owner", "owner/name"])
def test_a_runs_folder_does_not_hide_a_hub_model_whose_commit_is_recorded(out, bert, make_reviews):
    publish(bert, COMMIT)
    options = {"epochs": 1, "device": "cpu", "progress": False}
    result = unhorse.train(make_reviews(60), out, model="owner/name", **options)
    assert result.versions["owner/name"] == COMMIT
    assert unhorse.load(out).classes == ["bad", "good", "so-so"]
    if out == "owner":
        assert unhorse.train(make_reviews(60), out, model="owner/name", **options) == result
    assert "owner/name" not in unhorse.train(make_reviews(60), "other", **options).versions


def test_a_mistyped_arm_is_not_looked_for_on_the_hub(compared, monkeypatch):
    monkeypatch.chdir(compared[1].parent)
    with pytest.raises(UnhorseError, match="There is no model in run/vanila"):
        unhorse.load("run/vanila")


@pytest.mark.parametrize(
    "key", ["_attn_implementation_internal", "_attn_implementation", "attn_implementation"]
)
def test_a_config_cannot_name_code_to_run(key, bert, monkeypatch):
    config = Path(shutil.copytree(bert, "model"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {key: "owner/kernel"}))
    assert hub.open_config("model")._attn_implementation in (None, "eager")
    assert hub.open_trained("model", "AutoModel")[0].config._attn_implementation in ("sdpa", "eager")


def test_a_classifier_is_used_by_its_hub_name(bert, make_reviews):
    rows, quiet = make_reviews(60), {"device": "cpu", "progress": False}
    unhorse.train(rows, "tuned", model=str(bert), epochs=1, **quiet)
    publish("tuned", COMMIT)
    texts = [text for text, _ in rows[:3]]
    expected = unhorse.load("tuned").probabilities(texts)
    assert unhorse.load("owner/name").probabilities(texts) == pytest.approx(expected)
    assert unhorse.predict("owner/name", texts).predictions == unhorse.predict("tuned", texts).predictions
    assert unhorse.attack("owner/name", rows, threat="case", limit=2, **quiet).model == "owner/name"
    unhorse.Shield("owner/name").fit(texts).save("shielded")
    assert unhorse.load("shielded").bare.probabilities(texts) == pytest.approx(expected)
