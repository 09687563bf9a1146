"""What each released format version left behind must keep opening.

`python tests/stored/test_samples.py NAME` writes today's samples. Released ones are never rewritten.
"""

import json
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest

import unhorse

TEXTS = ["a superb film", "a dull plot"]
SMALL = {"epochs": 2, "embedding_size": 4, "hidden_size": 2, "device": "cpu", "progress": False}
SEVERAL = SMALL | {"seeds": 2, "workers": 1}
JOBS = {
    "train": lambda: unhorse.train(
        "data.csv", "train", model="cnn", defence="certified", substitutes="table.json", **SMALL
    ),
    "compare": lambda: unhorse.compare("data.csv", "compare", audit_rows=5, **SEVERAL),
    "attack": lambda: unhorse.attack("compare/nbsvm", "data.csv", "attack", limit=5, progress=False),
    "study": lambda: unhorse.study("data.csv", "study", trials=2, audit_rows=0, **SEVERAL),
    "lm": lambda: unhorse.lm_train("data.csv", "lm", **SMALL),
    "lm-compare": lambda: unhorse.lm_compare("data.csv", "lm-compare", **SEVERAL),
}
MODELS = ("train", "compare/vanilla", "compare/nbsvm", "fine-tuned")
LATER_MODELS = {
    "votes": {},
    "monotone": {"target": "good"},
    "hybrid": {"defence": "evasions", "target": "good", "embedding_size": 4, "hidden_size": 2},
}
TINY = {"model": "cnn", "embedding_size": 4, "hidden_size": 2}
LATER_TASKS = {"multi-label": "labelled", "regression": "priced"}
SPARSE = Path(__file__).parent / "sparse-nbsvm"


def unfinished():
    return unhorse.compare("data.csv", "unfinished", audit_rows=5, **SEVERAL)


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v[0-9]*")), ids=lambda folder: folder.name)
def expected(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return json.loads(Path("expected.json").read_text())


def holds(whole, part):
    """Later releases may add keys."""
    if isinstance(part, dict):
        return all(holds(whole[key], value) for key, value in part.items())
    return (
        all(map(holds, whole, part)) and len(whole) == len(part) if isinstance(part, list) else whole == part
    )


def test_models_answer_as_they_did(expected):
    for name in MODELS:
        assert unhorse.load(name, device="cpu").probabilities(TEXTS)[:, 0] == pytest.approx(
            expected[name], abs=1e-5
        )
    assert unhorse.lm_score("lm", TEXTS).perplexity == pytest.approx(expected["lm"], rel=1e-4)
    assert unhorse.explain("train", TEXTS[0]).perplexity == pytest.approx(expected["trigrams"])


def test_finished_runs_reprint_and_an_unfinished_one_goes_on(expected):
    for name, job in JOBS.items():
        stored = json.loads(Path(name, "result.json").read_text())
        assert holds(job().model_dump(), stored | {"format": 2}), name
    Path("study/result.json").unlink()
    assert [len(search.trials) for search in unhorse.study_report("study").searches.values()] == [2, 2, 2]
    assert unfinished().arms == unhorse.compare("data.csv", audit_rows=5, **SEVERAL).arms


def test_a_verdict_whose_models_were_deleted_reprints_and_names_them(expected, capsys):
    unhorse.compare("data.csv", "compare", audit_rows=5, **SEVERAL | {"progress": True})
    gone = [line.split()[-3] for line in capsys.readouterr().err.splitlines() if line.endswith("is gone.")]
    assert sorted(Path(folder).name for folder in gone) == ["adversarial", "noise"]


def test_a_model_with_sparse_weights_answers_as_it_did():
    assert json.loads((SPARSE / "config.json").read_text())["format"] == 2
    expected = json.loads((SPARSE / "expected.json").read_text())
    assert unhorse.load(SPARSE).probabilities(TEXTS) == pytest.approx(np.array(expected), abs=1e-5)


@pytest.mark.parametrize("name", LATER_MODELS)
def test_a_later_kind_of_model_answers_and_proves_as_it_did(name):
    folder = Path(__file__).parent / name
    expected = json.loads((folder / "expected.json").read_text())
    found = unhorse.predict(folder, text=TEXTS, device="cpu").model_dump()["predictions"]
    assert found == [pytest.approx(one) for one in expected]


@pytest.mark.parametrize("name", LATER_TASKS)
def test_a_model_of_a_later_task_answers_as_it_did(name):
    folder = Path(__file__).parent / name
    found = unhorse.predict(folder, text=TEXTS, device="cpu").predictions
    for one, expected in zip(found, json.loads((folder / "expected.json").read_text()), strict=True):
        assert one.label == expected["label"]
        for key in expected.keys() & {"probabilities", "value"}:
            assert getattr(one, key) == pytest.approx(expected[key], rel=1e-4)


def write_model(name, rows, **settings):
    unhorse.train(rows, name, epochs=2, progress=False, **settings)
    found = unhorse.predict(name, text=TEXTS).model_dump()["predictions"]
    Path(name, "expected.json").write_text(json.dumps(found, indent=2))
    for spare in ("run.json", "result.json", "ngrams.safetensors", ".unhorse.lock"):
        Path(name, spare).unlink()


def write_later_tasks():
    import topics

    for task, made in LATER_TASKS.items():
        write_model(task, getattr(topics, made)(90), task=task, **TINY)


def write_sparse(rows):
    """Lower the limits, so that three classes are stored as thousands would be."""
    with patch.multiple("unhorse.models.linear.fits", MOST_WEIGHTS=100, _COMMON_WEIGHTS=30):
        unhorse.train(rows, SPARSE.name, model="nbsvm", progress=False)
    answers = unhorse.load(SPARSE.name).probabilities(TEXTS).tolist()
    Path(SPARSE.name, "expected.json").write_text(json.dumps(answers, indent=2))


def write_samples(folder):
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    import conftest
    import tiny

    folder.mkdir()
    os.chdir(folder)
    rows = conftest.made_up_reviews(45)
    conftest.save_csv(Path("data.csv"), rows)
    Path("table.json").write_text('{"film": ["movie"]}')
    for job in JOBS.values():
        job()
    write_sparse(rows)
    write_later_tasks()
    for name, settings in LATER_MODELS.items():
        write_model(name, rows, model=name, **settings)
    tiny.save_base(Path("base"), "bert", [text for text, _ in rows])
    unhorse.train("data.csv", "fine-tuned", model="base", epochs=1, progress=False)

    def stop(shown, name, epochs):
        if name == "noise-0" and epochs > 1:
            raise KeyboardInterrupt

    with patch("unhorse.report.progress.Progress.advance", stop), suppress(KeyboardInterrupt):
        unfinished()
    answers = {name: unhorse.load(name).probabilities(TEXTS)[:, 0].tolist() for name in MODELS}
    answers |= {
        "lm": unhorse.lm_score("lm", TEXTS).perplexity,
        "trigrams": unhorse.explain("train", TEXTS[0]).perplexity,
    }
    Path("expected.json").write_text(json.dumps(answers, indent=2))
    # Further copies of one format, and what is drawn from the rest.
    for spare in [
        Path("base"),
        *Path().glob("*/adversarial"),
        *Path().glob("*/noise"),
        *Path().glob("[sl]*/vanilla"),
        Path("study/nbsvm"),
    ]:
        shutil.rmtree(spare)
    for spare in [*Path().rglob("*.html"), *Path().rglob("*.lock"), *Path().glob("attack/examples.*")]:
        spare.unlink()


if __name__ == "__main__":
    write_samples(Path(__file__).resolve().parent / sys.argv[1])
