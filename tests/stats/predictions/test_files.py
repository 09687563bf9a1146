"""`unhorse verdict` on tables, and on what a run has stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import unhorse
from unhorse import UnhorseError, verdict
from unhorse.commands.cli.app import run

RANDOM, ROWS = np.random.default_rng(0), 60
LABELS = np.array(["ham", "spam"])[np.arange(ROWS) % 2]
RUNS = {
    arm: (1 / (1 + np.exp(-gain * ((LABELS == "spam") - 0.5) - RANDOM.normal(size=(2, ROWS))))).round(3)
    for arm, gain in (("old", 1), ("new", 3))
}
EACH = [(arm, seed, runs[seed]) for arm, runs in RUNS.items() for seed in (0, 1)]
STORED = Path(__file__).parents[2] / "stored"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, rows=slice(None), **columns):
    Path(name).parent.mkdir(exist_ok=True)
    frame = pd.DataFrame(columns).iloc[rows]
    if name.endswith(".jsonl"):
        frame.to_json(name, orient="records", lines=True)
    else:
        frame.to_csv(name, index=False, **({"sep": ";", "decimal": ","} if "german" in name else {}))
    return name


def wide(name="all.csv", **more):
    return [save(name, label=LABELS, **{f"{arm}_{seed}": run for arm, seed, run in EACH}, **more)]


def long():
    parts = [
        pd.DataFrame({"model": arm, "seed": seed, "y_true": LABELS, "score": run}) for arm, seed, run in EACH
    ]
    pd.concat(parts, ignore_index=True).to_csv("long.csv")
    return ["long.csv"]


def decided(run):
    return np.where(run > 0.5, "spam", "ham")


LAYOUTS = {
    "a column a run": wide,
    "decimal commas": lambda: wide("german.csv"),
    "a row a prediction": long,
    "a file a run": lambda: [save(f"{a}-{s}.csv", label=LABELS, score=r) for a, s, r in EACH],
    "any name for the column": lambda: [save(f"{a}_{s}.csv", label=LABELS, output=r) for a, s, r in EACH],
    "a folder an arm": lambda: [
        save(f"{a}/seed{s}.jsonl", label=LABELS, logits=np.log([1 - r, r]).T.tolist()) for a, s, r in EACH
    ],
    "written lists": lambda: [
        save(f"{a}-{s}/p.csv", label=LABELS, probs=list(np.array([1 - r, r]).T)) for a, s, r in EACH
    ],
    "a file an arm": lambda: [
        save(f"{a}.csv", label=LABELS, seed_0=r[0], seed_1=r[1]) for a, r in RUNS.items()
    ],
    "a file a seed": lambda: [
        save(f"seed{s}.csv", label=LABELS, old=RUNS["old"][s], new=RUNS["new"][s]) for s in (0, 1)
    ],
    "a column a class": lambda: [
        save(f"{a}-{s}.csv", label=LABELS, p_spam=r, p_ham=1 - r) for a, s, r in EACH
    ],
    "named arms": lambda: [
        f"{a}=" + save(f"{'wxyz'[at]}.csv", label=LABELS, score=r) for at, (a, _, r) in enumerate(EACH)
    ],
    "labels apart, rows by id": lambda: [
        save("test.csv", id=range(ROWS), text="a text", label=LABELS),
        *(save(f"{a}-{s}.csv", RANDOM.permutation(ROWS), id=range(ROWS), score=r) for a, s, r in EACH),
    ],
    "from predict": lambda: [
        save(
            f"{a}-{s}.csv",
            label=LABELS,
            predicted_label=decided(r),
            predicted_probability=np.maximum(r, 1 - r),
        )
        for a, s, r in EACH
    ],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_verdict_of_the_arrays(layout):
    files = LAYOUTS[layout]()
    for metric in ("accuracy", "auc"):
        found, expected = verdict(files, metric=metric), verdict(LABELS, RUNS, metric=metric)
        assert list(found.arms) == ["old", "new"]
        assert dict(found.difference) == pytest.approx(dict(expected.difference), abs=1e-3)


def test_groups_and_folds_come_from_columns_or_names():
    groups, folds = np.arange(ROWS) // 4, np.arange(ROWS) // 20
    expected = dict(verdict(LABELS, RUNS, metric="auc", groups=groups, folds=folds).difference)
    assert dict(
        verdict(wide(author=groups, fold=folds), metric="auc", group_column="author").difference
    ) == pytest.approx(expected)
    files = [
        save(f"{arm}-seed{seed}-fold{fold}.csv", folds == fold, label=LABELS, group=groups, score=run)
        for arm, seed, run in EACH
        for fold in range(3)
    ]
    assert dict(verdict(files, metric="auc").difference) == pytest.approx(expected)
    with pytest.raises(UnhorseError, match="No file has a column 'thread'"):
        verdict(files, group_column="thread")


def test_the_command_prints_and_keeps_a_report(capsys):
    words = ["verdict", *wide(), "--metric", "auc", "--out", "kept"]
    assert run(words) == 0
    assert "'new' is better than 'old': AUC changed" in capsys.readouterr().out
    assert run([*words[:-2], "--json"]) == 0
    printed, kept = json.loads(capsys.readouterr().out), json.loads(Path("kept/result.json").read_text())
    assert printed["difference"] == kept["difference"]
    assert sorted(kept["command"].split()) == sorted(["unhorse", *words])
    assert "<svg" in Path("kept/report.html").read_text()
    assert run([*words[:-1], "."]) == 2
    assert "holds other files" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("rows", "columns", "message"),
    [
        (slice(None, None, -1), {}, r"new.csv, line 2 has the label 'spam', where .*old.csv has 'ham'"),
        (slice(2, None), {}, r"58 rows in .*new.csv, but 60 in .*old.csv"),
        (slice(1, None), {"id": range(ROWS)}, r"old.csv, line 2 has the id '0', which .*new.csv lacks"),
        (slice(None), {"id": [0, *range(ROWS - 1)]}, r"new.csv, line 3 repeats the id '0'"),
        (slice(None), {"score": [0.5, None, *RUNS["new"][0][2:]]}, r"'score' of new.csv, line 3 is missing"),
        (slice(None), {"score": [0.5, "NA", *RUNS["new"][0][2:]]}, r"'score' of new.csv, line 3 is 'NA'"),
    ],
)
def test_misaligned_and_missing_rows_are_refused_by_file_and_line(rows, columns, message):
    save("old.csv", id=range(ROWS), label=LABELS, score=RUNS["old"][0])
    save("new.csv", rows, **{"label": LABELS, "score": RUNS["new"][0]} | columns)
    with pytest.raises(UnhorseError, match=message):
        verdict(["old.csv", "new.csv"], metric="auc")


def test_one_word_among_scores_is_named_by_its_line():
    files = wide(other=[*RUNS["new"][0][:5], "#DIV/0!", *RUNS["new"][0][6:]])
    with pytest.raises(UnhorseError, match="line 7 is '#DIV/0!'"):
        verdict(files)


def test_a_last_number_is_a_seed_only_after_a_gap_and_where_it_groups_runs():
    for names in (["old0", "old1", "new0", "new1"], ["gpt-2", "gpt-3"], ["gpt-2", "llama-3"]):
        files = [save(f"{name}.csv", label=LABELS, score=RUNS["old"][0]) for name in names]
        found = verdict(files)
        assert list(found.arms) == names
        assert ("numbered_arms" in found.note_codes) == (len(names) == 4)


def test_a_lone_arm_or_a_repeated_run_is_refused():
    file = save("old.csv", label=LABELS, score=RUNS["old"][0])
    with pytest.raises(UnhorseError, match="needs two arms"):
        verdict(file)
    with pytest.raises(UnhorseError, match="given twice"):
        verdict([file, file])


def test_a_comparison_is_scored_again_alike_or_by_another_metric(compared):
    result, folder = compared
    again = verdict(folder)
    for key in ("verdict", "difference", "detectable_difference", "beyond_noise", "withheld"):
        assert getattr(again, key) == getattr(result, key)
    assert again.summary == result.summary[: len(again.summary)]
    assert again.contrasts["noise"].difference == result.noise_difference
    for name, arm in result.arms.items():
        assert (again.arms[name].mean, again.arms[name].low) == (arm.accuracy, arm.low)
    saved = json.loads((folder / "predictions.json").read_text())
    chances = unhorse.load(folder / "nbsvm").probabilities(saved["texts"])
    expected = roc_auc_score(saved["labels"], chances, multi_class="ovr")
    assert verdict(folder / "predictions.json", metric="auc").arms["nbsvm"].mean == pytest.approx(expected)


@pytest.mark.slow
def test_a_study_is_scored_again_with_the_luck_of_its_search(reviews, quick):
    small = {key: quick[key] for key in ("embedding_size", "hidden_size", "device", "progress")}
    result = unhorse.study(
        reviews, "run", trials=2, seeds=2, epochs=2, audit_rows=0, workers=1, metric="macro-f1", **small
    )
    again = verdict("run")
    assert result.difference != result.contrasts["adversarial"].winners_difference
    assert (again.verdict, again.difference) == (result.verdict, result.difference)
    assert again.detectable_difference == result.detectable_difference
    assert "search_not_covered" in verdict("run", metric="accuracy").note_codes


def test_stored_predictions_keep_opening():
    for name in ("compare", "function"):
        stored = json.loads((STORED / "predictions-1" / name / "result.json").read_text())
        assert dict(verdict(STORED / "predictions-1" / name).difference) == pytest.approx(
            stored["difference"]
        )
    with pytest.raises(UnhorseError, match=r"those of release 0\.1 did not"):
        verdict(STORED / "v1/compare")
    file = Path(shutil.copy(STORED / "predictions-1/compare/predictions.json", "."))
    saved = json.loads(file.read_text())
    del saved["arms"]["noise"][0]["probabilities"]  # So it is with a fit that an earlier release finished.
    file.write_text(json.dumps(saved))
    with pytest.raises(UnhorseError, match="stored no scores for the arm 'noise'"):
        verdict(file, metric="auc")
    file.write_text(file.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(UnhorseError, match="newer release"):
        verdict(file)
