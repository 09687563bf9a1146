import json
import shlex
import shutil
from pathlib import Path

import pytest
import torch
from noted import note_of

import unhorse
from unhorse import UnhorseError
from unhorse.commands.cli.app import run
from unhorse.errors import DivergedError
from unhorse.report.progress import Progress
from unhorse.training.fit import fit, training_for


@pytest.fixture
def study(inline, reviews, tiny_study, tmp_path):
    def call(space=None, data=reviews, out="run", **options):
        if space is not None:
            options["space"] = tmp_path / "space.toml"
            options["space"].write_text(space)
        return inline(unhorse.study, data, tmp_path / out, **tiny_study | options)

    return call


@pytest.fixture
def before_each_fit(monkeypatch):
    """Has a function called with each fit's recipe and seed, whether it is a trial, and what was prepared."""

    def patch(hook):
        def hooked(recipe, rows, prepared, **others):
            hook(recipe, others["seed"], others["seed"] >= 2**31, prepared)
            return fit(recipe, rows, prepared, **others)

        monkeypatch.setattr("unhorse.experiments.classifiers.folds.fit", hooked)

    return patch


@pytest.fixture
def trials_run(before_each_fit):
    """The seeds of the trials that really ran."""
    seeds = []
    before_each_fit(lambda recipe, seed, is_trial, prepared: is_trial and seeds.append(seed))
    return seeds


def test_its_own_command_reprints_the_contract(studied, capsys):
    result, folder = studied
    assert run([*shlex.split(result.command)[1:], "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert printed == result.model_dump()
    assert list(printed["arms"]) == ["vanilla", "adversarial", "noise", "nbsvm"]
    gain = printed["arms"]["adversarial"]["accuracy"] - printed["arms"]["vanilla"]["accuracy"]
    assert printed["difference"]["mean"] == pytest.approx(gain)
    assert {arm: one["objective"] for arm, one in printed["best"].items()} == {
        "vanilla": "none",
        "adversarial": "fgm",
        "noise": "noise",
    }
    assert all(unhorse.load(folder / arm).classes == result.data.classes for arm in result.arms)


@pytest.mark.parametrize("arm", ["vanilla", "adversarial", "noise"])
def test_the_printed_command_rebuilds_the_winner(studied, arm, tmp_path, capsys):
    result, _ = studied
    search = result.searches[arm]
    assert search.winner.score == max(one.score for one in search.trials)
    assert search.winner.settings.items() <= result.best[arm].items()
    assert run([*shlex.split(result.rebuild[arm])[1:-1], str(tmp_path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["epochs"] == result.arms[arm].runs[0].model_dump()["epochs"]


@pytest.mark.slow
def test_test_labels_change_no_choice_and_winners_get_fresh_seeds(study, make_reviews, timeless, trials_run):
    rows = make_reviews(60, seed=5)
    true = study(test=rows, trials=2)
    false = study(test=[(text, "good") for text, _ in rows], trials=2, out="other")
    assert timeless(true)[0] == timeless(false)[0]
    assert true.best == false.best
    assert true.arms != false.arms
    seeds = [*set(trials_run), *(one.seed for one in true.arms["vanilla"].runs)]
    first_draws = {torch.rand(1, generator=torch.Generator().manual_seed(seed)).item() for seed in seeds}
    assert len(first_draws) == len(seeds) == 4


@pytest.mark.slow
def test_a_larger_budget_runs_only_the_new_trials(study, studied, timeless, trials_run):
    study(trials=1)
    extended = study(trials=3)
    assert len(trials_run) == 9
    assert timeless(extended) == timeless(studied[0])
    assert "--trials 1" in note_of(extended, "extended_study")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"trials": 2}, "`trials` was 3, now 2"),
        ({"epochs": 3}, "`epochs` was 2, now 3"),
        ({"dropout": 0.2}, r"run: `dropout` was not given, now 0.2\. Name"),
        ({"seeds": 3}, "`seeds` was 2, now 3"),
        ({"search": "tpe"}, "`search` was random, now tpe"),
        ({"trials": None, "minutes": 5}, "unit was trials, now minutes"),
        (
            {"space": "[noise]\ndropout = [0.1]"},
            r"run: dropout in the space of the noise arm was 0 to 0.6, now \[0.1\]\. Name",
        ),
        ({"data": [(f"text {n}", str(n % 2)) for n in range(40)]}, "the hash of the data"),
    ],
)
def test_another_study_is_refused_by_name(study, studied, tmp_path, change, message):
    shutil.copytree(studied[1], tmp_path / "run")
    with pytest.raises(UnhorseError, match=message):
        study(**change)


def test_an_interrupted_study_has_a_report_and_goes_on(study, studied, timeless, tmp_path, before_each_fit):
    calls = []

    def interrupted(recipe, seed, is_trial, prepared):
        if is_trial:
            calls.append(seed)
        if len(calls) == 5:
            raise KeyboardInterrupt

    before_each_fit(interrupted)
    with pytest.raises(KeyboardInterrupt):
        study()
    assert run(["study-report", str(tmp_path / "run")]) == 0
    assert "Trials so far: 4." in (tmp_path / "run" / "report.html").read_text()
    assert timeless(study()) == timeless(studied[0])
    assert len(calls) == 10


@pytest.mark.slow
def test_failed_trials_are_recorded_and_stop_nothing(study, before_each_fit):
    def brittle(recipe, *others):
        if recipe.objective == "noise":
            raise MemoryError("<b>too big")

    before_each_fit(brittle)
    result = study("[fgm]\nlearning_rate = [0.01, 1e6]", trials=4)
    trials = result.searches["adversarial"].trials
    assert {(one.settings["learning_rate"], one.state) for one in trials} == {
        (0.01, "complete"),
        (1e6, "diverged"),
    }
    assert len(trials) == 4
    assert "noise" not in result.arms
    assert all(fact in note_of(result, "failed_trials") for fact in ("noise", "4 of 4", "MemoryError"))
    with pytest.raises(UnhorseError, match=r"Every trial of the vanilla arm failed.*diverged"):
        study("learning_rate = 1e6", trials=1, out="other")


@pytest.mark.slow
def test_a_winner_that_diverges_on_a_fresh_seed_is_scored_untrained(study, before_each_fit):
    def brittle(recipe, seed, *others):
        if (recipe.objective, seed) == ("fgm", 1):
            raise DivergedError

    before_each_fit(brittle)
    result = study(trials=1, learning_rate=0.02, epochs=4)
    good, bad = result.arms["adversarial"].runs
    assert bad.test_accuracy < 0.6 < good.test_accuracy
    assert ": 1." in note_of(result, "diverged_fits")


@pytest.mark.slow
def test_of_several_objectives_the_best_on_dev_is_the_adversarial_arm(study, tmp_path):
    space = "[fgm]\nlearning_rate = 1e-6\n[pgd]\nlearning_rate = 0.02\nembedding_size = 8"
    result = study(space, objectives=["fgm", "pgd"], steps=2, trials=1, embedding_size=None)
    assert {arm: search.objective for arm, search in result.searches.items()} == {
        "vanilla": "none",
        "adversarial": "pgd",
        "fgm": "fgm",
        "noise": "noise",
    }
    assert list(result.contrasts) == ["adversarial", "fgm", "noise"]
    assert (result.best["adversarial"]["steps"], "steps" in result.best["fgm"]) == (2, False)
    assert unhorse.load(tmp_path / "run" / "adversarial").network.embedding.embedding_dim == 8


@pytest.mark.slow
def test_selecting_by_robust_accuracy_scores_dev_rows_under_attack(study, make_reviews, tmp_path):
    dev = make_reviews(30, seed=9)
    result = study(select="robust", audit_rows=30, trials=1, dev=dev, learning_rate=0.02)
    held = result.robustness.arms
    assert result.difference.mean == pytest.approx(held["adversarial"].mean - held["vanilla"].mean)
    assert "accuracy under attack" in result.summary[1]
    winners = [search.winner for search in result.searches.values()]
    assert sum(one.score for one in winners) < sum(one.curve[-1] for one in winners)


@pytest.mark.slow
def test_tpe_cuts_poor_trials_short(study):
    result = study(
        "learning_rate = { low = 0.001, high = 0.05, log = true }",
        search="tpe",
        trials=9,
        epochs=4,
        batch_size=64,
    )
    pruned = [one for search in result.searches.values() for one in search.trials if one.state == "pruned"]
    assert {len(one.curve) for one in pruned} == {3}


@pytest.mark.slow
def test_one_trial_gives_no_verdict_and_noise_takes_the_objectives_norm(study, capsys):
    result = study(
        "[vanilla]\nlearning_rate = 1e-9", objectives=["fgsm"], epsilon=0.01, trials=1, seeds=3, epochs=5
    )
    assert result.contrasts["adversarial"].winners_difference.low > 0
    assert (result.verdict, "Raise --trials" in result.summary[0]) == ("undecided", True)
    assert (result.best["noise"]["norm"], result.best["noise"]["epsilon"]) == ("sign", 0.01)
    assert run(shlex.split(result.command)[1:]) == 0


def test_a_config_file_holds_the_search_too(study, studied, tmp_path, timeless):
    shutil.copytree(studied[1], tmp_path / "run")
    (tmp_path / "all.toml").write_text("trials = 3\nseeds = 2\nepochs = 2\naudit-rows = 0\nselect = 'robust'")
    filed = {"config": tmp_path / "all.toml"} | dict.fromkeys(["trials", "seeds", "epochs", "audit_rows"])
    assert study(**filed, select="accuracy") == studied[0]
    with pytest.raises(UnhorseError, match="`select='robust'` needs rows"):
        study(**filed)


@pytest.mark.slow
def test_language_models(inline, make_reviews, tmp_path, capsys):
    (corpus := tmp_path / "corpus.txt").write_text("\n".join(text for text, _ in make_reviews(300)))
    options = {"embedding_size": 8, "hidden_size": 8, "epochs": 2, "batch_size": 8, "trials": 2, "seeds": 2}
    result = inline(unhorse.lm_study, corpus, tmp_path / "run", progress=False, **options)
    search, arms = result.searches["adversarial"], result.arms
    assert search.winner.score == min(one.score for one in search.trials)
    assert result.difference.mean == pytest.approx(
        arms["adversarial"].perplexity - arms["vanilla"].perplexity
    )
    assert result.difference.low < result.difference.mean < result.difference.high
    assert (result.verdict, "shown a fall of" in result.summary[1]) == ("undecided", True)
    assert run([*shlex.split(result.rebuild["adversarial"])[1:], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["perplexity"] == pytest.approx(
        arms["adversarial"].runs[0].perplexity
    )
    assert run(shlex.split(result.command)[1:]) == 0
    assert result.summary[0] in capsys.readouterr().out


@pytest.mark.hf
@pytest.mark.slow
def test_a_local_hugging_face_model_travels_with_the_data(inline, make_reviews, tmp_path, before_each_fit):
    import tiny

    rows = make_reviews(90)
    base = Path(tiny.save_base(tmp_path / "base", "bert", [text for text, _ in rows]))

    def elsewhere(recipe, seed, is_trial, prepared):
        if not is_trial:
            return
        hidden = base.rename(base.with_name("hidden"))
        network = training_for(recipe, prepared, None).build()
        hidden.rename(base)
        assert network.model.config.hidden_dropout_prob == recipe.dropout

    before_each_fit(elsewhere)
    result = inline(
        unhorse.study,
        rows,
        tmp_path / "run",
        model=base,
        trials=1,
        seeds=2,
        epochs=1,
        audit_rows=0,
        progress=False,
    )
    assert result.best["vanilla"]["dropout"] == result.searches["vanilla"].winner.settings["dropout"]
    assert unhorse.load(tmp_path / "run" / "adversarial").classes == result.data.classes


@pytest.mark.slow
def test_a_defence_alone_is_an_arm_with_its_own_settings(study, tmp_path, capsys):
    result = study(objective="none", defence="triplet", trials=1, audit_rows=10)
    assert {arm: one.get("defence") for arm, one in result.best.items()} == {
        "vanilla": None,
        "adversarial": "triplet",
        "noise": None,
    }
    assert "defence_weight" in result.searches["adversarial"].winner.settings
    assert run(shlex.split(result.command)[1:]) == 0
    for arm in ("vanilla", "adversarial"):
        capsys.readouterr()
        assert run([*shlex.split(result.rebuild[arm])[1:], "--json"]) == 0
        assert json.loads(capsys.readouterr().out)["test_accuracy"] == result.arms[arm].runs[0].test_accuracy


def test_progress_is_shown_inside_a_trial(study, monkeypatch):
    seen = []
    monkeypatch.setattr(Progress, "advance", lambda self, name, epochs: seen.append((name, epochs)))
    study(trials=1)
    assert any("trial" in name and 0 < epochs < 1 for name, epochs in seen)
