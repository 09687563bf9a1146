"""The released source and today's give the same results, and today's opens all that the released one left.

Each source runs its commands in one process, and only those that the selected tests need, so `-k` is quick.
The processes' folders and answers stay under pytest's temporary folder, in `side-by-side0`.
"""

import io
import json
import math
import os
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from released.cases import CASES, KILLS, PICKLED_MODELS, PICKLED_OBJECTIVES, TEXT, Case, flag
from released.marks import mark_json, mark_work, remove_marks
from released.own_loop import OwnModel, adversarial_step

import unhorse

# Floats and weights may differ by this much, absolutely or as a share of their size.
TOLERANCE = 1e-5
RELEASE = "021e8f9"
TESTS = Path(__file__).resolve().parents[1]

# The values of these keys may differ, at any depth. The keys themselves must stay.
FREE_KEYS = {"seconds", "versions", "crc32"}
# Notes and summaries must keep their words, but for these.
UNDECIDED = "This data cannot tell whether adversarial training helps"
REWORDED = {
    "naming the commonest class": "predicting the majority class",
    "The model had a fit that": "The model",
    "The nbsvm arm had a fit that": "The nbsvm arm",
    "The nbsvm winner had a fit that": "The nbsvm winner",
    "This text cannot tell whether adversarial training helps": UNDECIDED,
    "This study cannot tell the best adversarial model from the best vanilla one": UNDECIDED,
}
# Arms that never differ now get an interval with a width. These sentences may show any.
NO_WIDTH = {
    "interval +0.0 to +0.0": r"interval −(?P<width>[\d.]+) to \+(?P=width)",
    "Adversarial training made no difference here: both arms got the same test rows right": (
        rf"{UNDECIDED}: \S+ changed by \+0\.0 points \(95% interval −([\d.]+) to \+\1\)"
    ),
}
ADDED_NOTE = "The perturbation is"  # It warns of one that drowns the text.
NEW_CAUTION = re.compile(r"(.+?)( had a fit that)? gives the same answer to all or nearly all texts")

SWAPS = {
    "film": ["movie", "story"],
    "great": ["fine", "plain"],
    "superb": ["okay", "lovely"],
    "awful": ["poor", "uneven"],
    "dull": ["plain", "boring"],
    "average": ["fine", "poor"],
}
SPACE = """
hidden_size = [3, 5]
learning_rate = { low = 0.02, high = 0.1, log = true }
embedding_learning_rate = 0.05

[adversarial]
strength = { low = 0.01, high = 0.3 }
alpha = 0.25
"""
CONFIG = 'epochs = 2\nembedding-size = 6\nhidden_size = 3\nobjective = "freelb"\nseed = 1\n'

RESULT_TYPES = {
    "inspect": "results.Inspection",
    "train-certified": "results.Training",
    "compare": "results.Comparison",
    "attack-network": "results.Audit",
    "certify": "results.Certification",
    "explain": "results.Explanation",
    "predict": "results.Predictions",
    "lm-train": "lm_results.LMTraining",
    "lm-compare": "lm_results.LMComparison",
    "lm-score": "lm_results.LMScore",
    "study": "study_results.Study",
    "study-report-midway": "study_results.Searched",
    "lm-study": "study_results.LMStudy",
}
# Each of these changes makes another run of a case, whether it has ended or was killed.
CHANGES = {
    "train-lstm": {"learning_rate": 0.01, "objective": "vat", "strength": 0.5, "defence": "triplet"},
    "train-certified": {"defence_weight": 3, "attack_preset": "paper"},
    "compare": {"seeds": 3, "audit_rows": 5, "metric": "macro-f1"},
    "study": {"seeds": 3, "select": "robust", "search": "tpe", "dropout": 0.1},
    "lm-train": {"window": 10, "objective": "advsoft"},
    "lm-compare": {"seeds": 3},
    "lm-study": {"epochs": 3},
    "attack-network": {"max_changed": 0.5, "attack": "greedy"},
}


@dataclass(frozen=True)
class Visit:
    """A command that today's source runs on a copy of a folder that the released source wrote."""

    name: str
    case: Case
    stored: str
    marked: str | None = None
    """What gets marks first: the `result`, the unfinished `work`, or nothing."""


@dataclass(frozen=True)
class Answer:
    """What a command printed, and the working folder that it ran in."""

    folder: Path
    status: int | str
    stdout: str
    stderr: str
    steps: int
    seconds: float
    steps_before_kill: dict = field(default_factory=dict)

    def result(self):
        if self.status != 0:
            pytest.fail(f"The command in {self.folder} ended with status {self.status}:\n{self.stderr}")
        return json.loads(self.stdout)


def selected(request, name):
    """Return the values of a parameter over those tests in this file that are going to run."""
    items = [item for item in request.session.items if item.path == Path(__file__)]
    calls = [item.callspec.params for item in items if hasattr(item, "callspec")]
    return [call[name] for call in calls if name in call]


def with_needs(names):
    """Return the named cases and all that they need, in the order in which they must run."""
    names = set(names)
    for case in reversed(CASES.values()):
        if case.name in names:
            names |= case.needs
    return [case for case in CASES.values() if case.name in names]


def param(case, *values, name=None, slow=None):
    marks = [pytest.mark.hf] if case.hf else []
    if case.slow if slow is None else slow:
        marks.append(pytest.mark.slow)
    return pytest.param(*values, id=name or case.name, marks=marks)


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("side-by-side").resolve()


@pytest.fixture(scope="session")
def released_source(root):
    try:
        archive = subprocess.run(
            ["git", "archive", "--format=zip", RELEASE, "src"], cwd=TESTS.parent, capture_output=True
        )
    except FileNotFoundError:
        pytest.skip("git is not installed, so the released source cannot be extracted")
    if archive.returncode:
        pytest.skip(f"this checkout lacks the released commit {RELEASE}: {archive.stderr.decode().strip()}")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(root / "source")
    return root / "source" / "src"


@pytest.fixture(scope="session")
def wanted(request):
    """The cases that the released source has to run."""
    names = [case.name for case in selected(request, "case")] + selected(request, "maker")
    names += [visit.case.name for visit in selected(request, "visit")]
    return with_needs(names + [KILLS[kill].case for name in names for kill in CASES[name].reads("killed")])


@pytest.fixture(scope="session")
def inputs(root, wanted, make_reviews, write_csv):
    folder, rows = root / "inputs", make_reviews(150)
    folder.mkdir()
    write_csv(folder / "reviews.csv", rows)
    write_csv(folder / "held-out.csv", make_reviews(20, seed=1))
    write_csv(folder / "imbalanced.csv", [row for at, row in enumerate(rows) if at < 45 or row[1] == "good"])
    (folder / "corpus.txt").write_text("\n".join(text for text, _ in make_reviews(150, seed=2)))
    (folder / "table.json").write_text(json.dumps(SWAPS))
    (folder / "space.toml").write_text(SPACE)
    (folder / "settings.toml").write_text(CONFIG)
    if any(case.hf for case in wanted):
        import tiny

        tiny.save_base(folder / "base", "bert", [text for text, _ in rows])
    return folder


def command(name, case, folder, *, extends=None):
    return {"name": name, "arguments": case.arguments, "out": case.out, "folder": folder, "extends": extends}


def afresh(cases, folder):
    return [
        command(case.name, case, folder, extends=case.extends and CASES[case.extends].out) for case in cases
    ]


def drive(source, folder, commands, *, released):
    """Run the commands in one process that imports unhorse from `source`, and return the answers by name."""
    plan = folder.with_suffix(".json")
    plan.write_text(json.dumps({"source": source, "released": released, "commands": commands}, default=str))
    inherited = [Path(part).resolve() for part in os.environ.get("PYTHONPATH", "").split(os.pathsep) if part]
    path = os.pathsep.join(map(str, [source, TESTS, *inherited]))
    ended = subprocess.run(
        [sys.executable, "-m", "released.driver", plan],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    if ended.returncode:
        pytest.fail(f"The driver failed with the source in {source}:\n{ended.stderr}")
    answers = json.loads(plan.with_suffix(".answers.json").read_text())
    return {one["name"]: Answer(one["folder"], **answers[one["name"]]) for one in commands}


@pytest.fixture(scope="session")
def released(root, released_source, inputs, wanted):
    folder = shutil.copytree(inputs, root / "released")
    return drive(released_source, folder, afresh(wanted, folder), released=True)


@pytest.fixture(scope="session")
def marks(request, root, released, inputs):
    """Lay out a working folder for each visit, and return how many marks its stored run got."""
    counts = {}
    for visit in selected(request, "visit"):
        folder = shutil.copytree(inputs, root / "visits" / visit.name)
        for name in visit.case.needs:
            shutil.copytree(root / "released" / CASES[name].out, folder / CASES[name].out)
        out = shutil.copytree(root / "released" / visit.stored, folder / visit.case.out)
        if visit.marked:
            counts[visit.name] = mark_work(out) if visit.marked == "work" else mark_json(out / "result.json")
    return counts


@pytest.fixture(scope="session")
def today(request, root, released, inputs, marks):
    folder = shutil.copytree(inputs, root / "today")
    if (root / "released" / "killed").exists():
        shutil.copytree(root / "released" / "killed", folder / "killed")
    commands = afresh(with_needs(case.name for case in selected(request, "case")), folder)
    commands += [
        command(one.name, one.case, root / "visits" / one.name) for one in selected(request, "visit")
    ]
    return drive(Path(unhorse.__file__).resolve().parents[1], folder, commands, released=False)


@pytest.fixture(scope="session")
def unpickle(root, released):
    return lambda name: pickle.loads((root / "released" / "pickles" / f"{name}.pickle").read_bytes())


def reworded(text):
    for before, now in REWORDED.items():
        text = text.replace(before, now)
    return text


def sentences_of(summary):
    text = summary if isinstance(summary, str) else " ".join(summary)
    return re.split(r"(?<=\.) ", reworded(text))


def lost_sentences(old, new):
    """Yield each sentence of the old summary that the new one lacks, or has out of order. It may say more."""
    rest = sentences_of(new)
    for sentence in sentences_of(old):
        pattern = re.escape(sentence)
        for words, widened in NO_WIDTH.items():
            pattern = pattern.replace(re.escape(words), widened)
        if places := [at for at, one in enumerate(rest) if one == sentence or re.fullmatch(pattern, one)]:
            rest = rest[places[0] + 1 :]
        else:
            yield sentence


def differences(old, new, key):
    """Yield a line for each place where `new` lacks or changes something in `old`. It may have more keys."""
    if key.endswith("summary"):
        yield from (f"{key} has lost {lost!r}, and is now {new!r}" for lost in lost_sentences(old, new))
    elif isinstance(old, dict) and isinstance(new, dict):
        if old.get("low", 1) == old.get("high") == 0:  # Arms that never differ now get an interval.
            old = old | {"low": -new["high"], "high": new["high"]}
        for name, value in old.items():
            if name not in new:
                yield f"{key}.{name} is missing"
            elif name not in FREE_KEYS:
                yield from differences(value, new[name], f"{key}.{name}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield f"{key} had {len(old)} entries and now has {len(new)}: {old!r:.300} became {new!r:.300}"
        else:
            for index, pair in enumerate(zip(old, new, strict=True)):
                yield from differences(*pair, f"{key}[{index}]")
    elif isinstance(old, np.ndarray):
        if (old.shape, old.dtype) != (new.shape, new.dtype):
            yield f"{key} was {old.dtype} {old.shape} and is now {new.dtype} {new.shape}"
        elif old.dtype.kind != "f" and not np.array_equal(old, new):
            yield f"{key} has other whole numbers"
        elif not np.allclose(new, old, rtol=TOLERANCE, atol=TOLERANCE):
            yield f"{key} differs by up to {np.abs(old - new).max():.2g}"
    elif type(old) is not type(new) or not (close(old, new) if isinstance(old, float) else old == new):
        yield f"{key} was {old!r} and is now {new!r}"


def close(old, new):
    return math.isclose(old, new, rel_tol=TOLERANCE, abs_tol=TOLERANCE)


def comparable(result):
    """Return the result with its commands' flags in one order, and its notes in today's words."""

    def flags_of(command):
        return sorted(re.split(r" (?=--)|, (?=\w+=)", command.removesuffix(")")))

    result = dict(result)
    if "command" in result:
        result["command"] = flags_of(result["command"])
    if "rebuild" in result:
        result["rebuild"] = {arm: flags_of(command) for arm, command in result["rebuild"].items()}
    if "notes" in result:
        result["notes"] = [reworded(note) for note in result["notes"] if not note.startswith(ADDED_NOTE)]
    return result


def result_differences(case, old, new):
    old, new = comparable(old), comparable(new)
    for subject in [found[1] for found in map(NEW_CAUTION.match, new.get("notes", [])) if found]:
        for result in (old, new):  # It takes the place of any other caution about those fits.
            result["notes"] = [note for note in result["notes"] if not note.startswith(subject)]
    if old.get("difference") == {"mean": 0, "low": 0, "high": 0}:
        # The interval now has a width, and the smallest detectable gain follows from it.
        gains = old["detectable_difference"], max(old["detectable_difference"], new["detectable_difference"])
        before, now = (f"a gain of {100 * gain:.1f} points" for gain in gains)
        old["detectable_difference"] = gains[1]
        old["summary"] = [sentence.replace(before, now) for sentence in old["summary"]]
    if case.name == "lm-study" and "summary" in old:  # The release called a lower perplexity a gain.
        for result in (old, new):  # A reprinted result keeps its old words.
            result["summary"] = [one.replace("a gain of", "a fall of") for one in result["summary"]]
    return differences(old, new, f"{case.name}: result")


def content_of(path):
    """Return what must stay the same in a file of a run's folder. Some files need only exist."""
    if path.suffix == ".safetensors":
        return safetensors.numpy.load_file(path)
    if path.suffix == ".jsonl":
        lines = [json.loads(line) for line in path.read_bytes().splitlines()]
        remove_marks(lines)
        return lines
    if path.name in ("config.json", "tokenizer.json"):
        return json.loads(path.read_bytes())
    return None


def file_differences(case, old, new):
    if case.out is None:
        return
    old, new = old / case.out, new / case.out
    if (new / ".work").exists() and not (old / ".work").exists():
        yield f"{case.name}: .work was left behind"
    for name in sorted(path.relative_to(old) for path in old.rglob("*") if path.is_file()):
        if name.parts[0].startswith("."):
            continue
        if (new / name).exists():
            yield from differences(content_of(old / name), content_of(new / name), f"{case.name}: {name}")
        else:
            yield f"{case.name}: {name} is missing"


def assert_none(*found):
    if lines := [line for group in found for line in group]:
        pytest.fail("\n".join([f"{len(lines)} differences from the release:", *lines[:30]]), pytrace=False)


def assert_as_released(case, old, new, *, marks=0):
    result = new.result()
    found = remove_marks(result)
    assert_none(
        result_differences(case, old.result(), result), file_differences(case, old.folder, new.folder)
    )
    assert found == marks, f"{case.name}: of {marks} stored figures, {found} were reused"


def snapshot(out):
    """Return the bytes of all that a run has computed, which leaves out its record and its lock."""
    files = [path for path in out.rglob("*") if path.is_file()]
    kept = [path for path in files if path.name not in ("run.json", "report.html", ".unhorse.lock")]
    return {str(path.relative_to(out)): path.read_bytes() for path in kept}


@pytest.mark.parametrize(
    ("new", "lost"),
    [
        (["It helped, by 2%. So did noise.", "More.", "It took 3 s."], 0),
        (["It hurt, by 2%.", "So did noise.", "It took 3 s."], 1),
        (["It helped, by 3%.", "So did noise.", "It took 2 s."], 2),
        (["So did noise.", "It helped, by 2%.", "It took 3 s."], 1),
    ],
)
def test_a_summary_may_say_more_but_nothing_else(new, lost):
    old = ["It helped, by 2%.", "So did noise.", "It took 3 s."]
    assert len(list(differences(old, new, "summary"))) == lost


# A study takes seconds to start its worker. Among the quick tests, the killed studies stand in for new ones.
@pytest.mark.parametrize(
    "case",
    [param(case, case, slow=case.slow or "study" in {case.name, *case.needs}) for case in CASES.values()],
)
def test_a_command_gives_the_released_result_and_files(case, released, today):
    assert_as_released(case, released[case.name], today[case.name])


@pytest.mark.parametrize(
    "visit",
    [
        param(case, Visit(f"reprint-{case.name}", case, case.out, marked="result"))
        for case in CASES.values()
        if case.out
    ],
)
def test_a_finished_run_is_reprinted_without_training(visit, released, today, marks):
    assert_as_released(visit.case, released[visit.case.name], today[visit.name], marks=marks[visit.name])
    assert today[visit.name].steps == 0


@pytest.mark.parametrize(
    ("visit", "kill"),
    [
        param(case, Visit(f"resume-{name}", case, f"killed/{name}", "work"), kill, name=name, slow=kill.slow)
        for name, kill in KILLS.items()
        for case in [CASES[kill.case]]
    ],
)
def test_a_killed_run_goes_on_to_the_result_of_an_uninterrupted_one(visit, kill, released, today, marks):
    whole, resumed = released[kill.case], today[visit.name]
    done = whole.steps_before_kill[kill.name]
    assert marks[visit.name] or done, "The run was killed before it had stored anything."
    assert_as_released(visit.case, whole, resumed, marks=marks[visit.name])
    assert resumed.steps <= whole.steps - done


@pytest.mark.parametrize(
    "visit", [param(CASES["study-extended"], Visit("extend", CASES["study-extended"], "runs/study", "work"))]
)
def test_a_finished_study_is_extended_by_more_trials(visit, released, today, marks):
    assert marks[visit.name] == 6
    assert_as_released(visit.case, released[visit.case.name], today[visit.name], marks=6)
    assert today[visit.name].result()["plan"]["concluded"] == [2]


def refusals():
    """Try every change on the finished run, and the first one on each killed run too."""
    for name, changes in CHANGES.items():
        case, first = CASES[name], next(iter(changes))
        tries = [(setting, case.out) for setting in changes]
        tries += [(first, f"killed/{kill.name}") for kill in KILLS.values() if kill.case == name]
        for setting, stored in tries:
            label = f"{Path(stored).name}-{setting}"
            visit = Visit(f"refuse-{label}", case.changed(**{setting: changes[setting]}), stored)
            yield param(case, visit, flag(setting), name=label)


@pytest.mark.parametrize(("visit", "changed"), list(refusals()))
def test_a_changed_setting_is_refused_by_name_and_spoils_nothing(visit, changed, root, today):
    answer = today[visit.name]
    assert answer.status == 2, answer.stderr
    assert changed in answer.stderr
    assert visit.case.out in answer.stderr
    assert snapshot(answer.folder / visit.case.out) == snapshot(root / "released" / visit.stored)


@pytest.mark.parametrize(
    "visit",
    [
        param(case, Visit(f"other-data-{case.name}", case.changed(dev="held-out.csv"), case.out))
        for case in (CASES["train-lstm"], CASES["compare"], CASES["study"], CASES["lm-train"])
    ],
)
def test_other_data_is_refused(visit, root, today):
    answer = today[visit.name]
    assert answer.status == 2, answer.stderr
    assert visit.case.out in answer.stderr
    assert snapshot(answer.folder / visit.case.out) == snapshot(root / "released" / visit.stored)


def read_attributes(value, like):
    """Return an object as JSON values, by reading each attribute that the JSON value `like` has."""
    if isinstance(like, dict):
        read = value.__getitem__ if isinstance(value, dict) else lambda name: getattr(value, name)
        return {name: read_attributes(read(name), entry) for name, entry in like.items()}
    if isinstance(like, list):
        return [read_attributes(*pair) for pair in zip(value, like, strict=True)]
    return value


@pytest.mark.filterwarnings("error:Pydantic serializer warnings")
@pytest.mark.parametrize("maker", [param(CASES[name], name) for name in RESULT_TYPES])
def test_a_pickled_result_keeps_its_type_and_values(maker, released, unpickle):
    module, name = RESULT_TYPES[maker].split(".")
    result, printed = unpickle(f"result-{maker}"), released[maker].result()
    assert isinstance(result, getattr(import_module(f"unhorse.{module}"), name))
    assert_none(
        differences(printed, json.loads(result.model_dump_json()), f"{maker}: JSON"),
        differences(printed, read_attributes(result, printed), f"{maker}: attributes"),
    )
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


@pytest.mark.parametrize(
    ("maker", "kind"),
    [param(CASES[case], case, kind, name=kind) for kind, (case, _) in PICKLED_MODELS.items()],
)
def test_a_pickled_model_does_all_that_a_loaded_one_does(maker, kind, released, unpickle, tmp_path):
    model, classes, probabilities = unpickle(f"model-{kind}")
    folder = released[maker].folder
    loaded = unhorse.load(folder / PICKLED_MODELS[kind][1], device="cpu")
    model.save(tmp_path / "saved")
    for one in (model, loaded, unhorse.load(tmp_path / "saved", device="cpu")):
        assert (one.classes, list(one.text_columns)) == (classes, ["text"])
        assert_none(differences(probabilities, one.probabilities([TEXT]).tolist(), f"{kind}: probabilities"))

    def uses(one, out):
        data, options = folder / "held-out.csv", {"substitutes": folder / "table.json", "device": "cpu"}
        audit = unhorse.attack(one, data, tmp_path / out, progress=False, **options)
        found = {"attack": audit.model_dump(include={"counts", "examples"})}
        found["predict"] = unhorse.predict(one, [TEXT], device="cpu").model_dump()
        if kind != "nbsvm":
            found["explain"] = unhorse.explain(one, TEXT, device="cpu").model_dump()
        if kind.endswith("cnn"):
            found["certify"] = unhorse.certify(one, data, progress=False, **options).model_dump()
        return found

    assert_none(differences(uses(loaded, "loaded"), uses(model, "unpickled"), kind))


@pytest.mark.parametrize("name", PICKLED_OBJECTIVES)
def test_a_pickled_objective_equals_a_new_one_and_trains_alike(name, unpickle):
    old, new = unpickle(f"objective-{name}"), getattr(unhorse, name)(**PICKLED_OBJECTIVES[name])
    assert (old, old.scaled(0.5)) == (new, new.scaled(0.5))
    model = OwnModel()
    steps = [adversarial_step(model, unhorse.Adversary(model, objective)) for objective in (new, old)]
    assert_none(differences(*steps, name))


@pytest.mark.parametrize("name", PICKLED_OBJECTIVES)
def test_an_adversary_pickled_with_its_model_takes_the_released_next_step(name, unpickle):
    pickled, next_step = unpickle(f"adversary-{name}")
    model, adversary = pickle.loads(pickled)
    assert isinstance(adversary, unhorse.Adversary)
    assert adversary.embedding is model.embedding
    assert_none(differences(next_step, adversarial_step(model, adversary), name))
