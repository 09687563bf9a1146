"""The additions that `docs/development.md` shows, each made as one file and one line."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from filters import by_words, hams, spams

import unhorse
from unhorse import UnhorseError, registry
from unhorse.commands.cli.app import run
from unhorse.experiments.classifiers.recipes import read_classifier
from unhorse.settings.commands import CompareOptions

GUIDE = (Path(__file__).parents[1] / "docs/development.md").read_text()


@pytest.fixture
def add(tmp_path, monkeypatch):
    def from_the_guide(table):
        pattern = rf'^```python\n(#[^\n]* In {table}: (\w+)="[\w.]+:(\w+)"\n.*?)^```'
        source, name, attribute = re.search(pattern, GUIDE, re.DOTALL | re.MULTILINE).groups()
        (tmp_path / f"toy_{name}.py").write_text(source)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setitem(getattr(registry, table).paths, name, f"toy_{name}:{attribute}")

    return from_the_guide


@pytest.mark.slow
def test_a_new_model_works_in_every_command(add, reviews, quick, tmp_path):
    with pytest.raises(UnhorseError, match="lstm"):
        unhorse.compare(reviews, model="bag", **quick)
    add("MODELS")
    settings = {name: value for name, value in quick.items() if name != "embedding_size"}
    result = unhorse.compare(reviews, tmp_path / "run", model="bag", seeds=2, workers=1, **settings)
    assert result.settings.embedding_size == 32
    assert result.arms["adversarial"].accuracy > 0.75
    model = unhorse.load(tmp_path / "run/adversarial")
    assert type(model.network.encoder).__name__ == "Bag"
    audit = unhorse.attack(model, reviews, limit=30, progress=False)
    assert audit.robust_accuracy < audit.clean_accuracy
    assert unhorse.explain(model, "A superb and witty film.").label == "good"
    with pytest.raises(UnhorseError, match="cnn"):
        unhorse.certify(model, reviews)


def test_a_new_defence_trains_alone_and_with_another(add, reviews, quick, tmp_path):
    add("DEFENCES")

    def length_of_a_common_word(name, **settings):
        result = unhorse.train(reviews, tmp_path / name, objective="none", **settings, **quick)
        model = unhorse.load(tmp_path / name)
        assert model.defence == result.settings.defence == settings.get("defence")
        return torch.linalg.norm(model.network.embedding.weight[model.tokenizer.words.index("plot")])

    plain = length_of_a_common_word("plain")
    assert length_of_a_common_word("alone", defence="shrink", defence_weight=100) < plain / 3
    assert length_of_a_common_word("both", defence="augment+shrink", defence_weight=100) < plain / 3


def test_the_help_lists_new_names():
    script = (
        "from unhorse.registry import *; MODELS.paths['bag'] = DEFENCES.paths['shrink'] = '';"
        "from unhorse.commands.cli.app import run; run(['train', '--help'])"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert {"bag", "shrink"} <= set(re.findall(r"\w+", shown))


def test_a_models_defaults_hold_in_every_arm_unless_given(reviews, monkeypatch):
    monkeypatch.setattr(registry.MODELS["cnn"].encoder, "defaults", {"patience": 9, "weight_decay": 0.1})
    _, recipes = read_classifier(CompareOptions(data=reviews, model="cnn", defence="augment", weight_decay=0))
    for recipe in (recipes.main, recipes.fill(recipes.asked.undefended())):
        assert (recipe.patience, recipe.weight_decay) == (9, 0)


def test_the_printed_command_of_combined_defences_runs(reviews, quick, tmp_path):
    result = unhorse.train(reviews, tmp_path, defence=["triplet", "augment"], **quick | {"epochs": 2})
    assert run(shlex.split(result.command)[1:]) == 0


@pytest.mark.parametrize(
    ("table", "settings"),
    [("SEARCHES", {"attack": "single", "threat": "leet"}), ("TRANSFORMATIONS", {"substitutes": "plurals"})],
)
def test_a_new_search_or_source_of_substitutes_finds_examples(add, table, settings):
    add(table)
    assert unhorse.attack(by_words, spams(1) + hams(2), target="ham", progress=False, **settings).examples


def test_a_new_threat_gets_its_row_in_the_scorecard(add):
    add("THREATS")
    audit = unhorse.attack(by_words, spams(1) + hams(2), threat="backwards", target="ham", progress=False)
    assert "ezirp" in audit.threats["backwards"].example.adversarial
